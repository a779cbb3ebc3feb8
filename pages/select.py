from pages import _forms, _inputs, _previews, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Select", "Filter, sample, shuffle and mix whole documents, without retokenizing.")
paths = _inputs.paths("Source", more="Mix with another. For weights, paste a blend: 0.7 web 0.3 books")
_inputs.require_shard(paths)
command = COMMANDS["select"]
filters = {name: _forms.field(command.option(name)) for name in ("drop_overlap", "drop_documents", "drop_matching")}
_previews.finish_form("select", _forms.fields(command, paths=paths, **filters))
