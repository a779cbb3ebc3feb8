from functools import partial

import streamlit as st

import shardlens
from pages import _forms, _inputs, _widgets
from shardlens import VocabResult
from shardlens.commands.registry import COMMANDS


def show_written(result: VocabResult) -> None:
    _widgets.banner("ok", f"Wrote {result.summary}", "\n".join([*result.files, *result.notes]))


def check_and_repair() -> None:
    file = _inputs.path("vocab.txt", "file", shards_only=False, placeholder="The file that your loader stumbles over")
    if not file:
        hint = "KeyError: '[UNK]', although grep finds [UNK] in the file? This is the place."
        _widgets.banner("note", "Choose a vocabulary file.", hint)
        return
    report = shardlens.vocab_check(file)
    _widgets.banner(report.verdict, _widgets.VERDICTS[report.verdict], f"{report.pieces:,} pieces")
    for number, found in enumerate(report.findings):
        _widgets.finding(found, f"fix {number}")
    if action := next((found.action for found in report.findings if found.action), None):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            output = _inputs.text("Write the repaired file to", "output", str(action.options["output"]))
            overwrite = st.checkbox("Replace it")
            wanted = st.button("Write it", type="primary")
        if wanted:
            show_written(shardlens.vocab_repair(file, output, overwrite=overwrite))


def train() -> None:
    command = COMMANDS["vocab train"]
    values = _forms.fields(command)
    if st.button("Train", type="primary", icon=":material/play_arrow:", disabled=bool(_forms.lacking(command, values))):
        call = partial(shardlens.vocab_train, **command.values(values))
        show_written(_widgets.awaited("Training:", object(), call))


_widgets.header("Vocabulary", "Check, repair or train a WordPiece vocab.txt.")
if _inputs.choice("Task", "task", ["Check and repair", "Train"], label_visibility="collapsed") == "Train":
    train()
else:
    check_and_repair()
