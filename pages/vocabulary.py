from collections.abc import Mapping
from typing import Any

from pages import _forms, _inputs, _results, _widgets
from shardlens.commands.registry import COMMANDS
from shardlens.hosting.calls import Call
from shardlens.options import Command


def write(command: Command, values: Mapping[str, Any], button: str) -> None:
    call = _forms.completed(command, {**values, "overwrite": _forms.overwrite(command, values)}, "go on")
    result = _results.written(call, button, "Working")
    _widgets.banner("ok", f"Wrote {result.summary}", "\n".join([*result.files, *result.notes]))


def check_and_repair() -> None:
    if not (file := _forms.fields(COMMANDS["vocab check"])["path"]):
        hint = "KeyError: '[UNK]', although grep finds [UNK] in the file? This is the place."
        _widgets.banner("note", "Choose a vocabulary file.", hint)
        return
    report = _results.read(Call.of(COMMANDS["vocab check"], {"path": file}), "Reading")
    _widgets.banner(report.verdict, _widgets.VERDICTS[report.verdict], f"{report.pieces:,} pieces")
    actions = [found.action for found in report.findings if found.action]
    for found in report.findings:
        _widgets.finding(found, is_planned=bool(found.action))
    if actions:
        command = COMMANDS["vocab repair"]
        write(command, _forms.fields(command, {"output": actions[0].output}, path=file), "Write it")


_widgets.header("Vocabulary", "Check, repair or train a WordPiece vocab.txt.")
tasks = ["Check and repair", "Train"]
if _inputs.choice("Task", "task", tasks, label_visibility="collapsed") == "Train":
    write(COMMANDS["vocab train"], _forms.fields(COMMANDS["vocab train"]), "Train")
else:
    check_and_repair()
