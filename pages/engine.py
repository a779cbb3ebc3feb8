from pages import _forms, _results, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Engine", "Does the fast engine give your tokenizer's own ids? If so, it is used from then on.")
command = COMMANDS["verify-engine"]
call = _forms.completed(command, _forms.fields(command), "verify it")
found = _results.written(call, "Verify", "Encoding with both engines")
_widgets.banner("ok" if found.agrees else "warning", found.answer, found.reason)
_widgets.notes([*found.notes, f"The result is kept in {found.file}"])
