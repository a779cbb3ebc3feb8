from pages import _forms, _inputs, _previews, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Convert", "The same ids in another layout, merged or split; or the documents as text.")
paths = _inputs.paths("Source", more="Merge with another")
_inputs.require_shard(paths)
formats = COMMANDS["convert"].option("format")
layout = _inputs.choice(formats.title, "format", [*formats.choices, "text"])
if layout == "text":
    _previews.finish_form("export", _forms.fields(COMMANDS["export"], paths=paths))
else:
    _previews.finish_form("convert", _forms.fields(COMMANDS["convert"], paths=paths, format=layout))
