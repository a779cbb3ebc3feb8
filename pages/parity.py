from pages import _comparisons, _forms, _results, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Parity", "Does a SentencePiece model's Hugging Face conversion encode every line as the model does?")
command = COMMANDS["parity"]
values = _forms.fields(command)
call = _forms.completed(command, {**values, "overwrite": _forms.overwrite(command, values)}, "run it")
found = _results.written(call, "Run", "Training and encoding")
detail = "A is SentencePiece and B is tokenizers. Wrote " + " and ".join(found.files)
if found.different:
    _widgets.banner("error", f"{found.different:,} of {found.lines:,} lines are encoded differently", detail)
else:
    _widgets.banner("ok", "Every line is identical or an exact tie", detail)
_comparisons.encodings(found)
