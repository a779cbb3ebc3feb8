from pages import _forms, _inputs, _jobs, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Convert", "The same ids in another layout, merged or split; or the documents as text.")
paths = _inputs.paths("Source", "Merge with another")
_inputs.require_shard(paths)
layout = _inputs.choice("Write as", "format", [*COMMANDS["convert"].option("format").choices, "text"])
if layout == "text":
    _jobs.finish_form("export", _forms.fields(COMMANDS["export"], paths=paths))
else:
    _jobs.finish_form("convert", _forms.fields(COMMANDS["convert"], paths=paths, format=layout))
