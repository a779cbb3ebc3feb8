from pages import _forms, _inputs, _previews, _state, _widgets
from shardlens.commands.identify import likely_tokenizer
from shardlens.commands.registry import COMMANDS

_widgets.header("Retokenize", "The same text and structure, under another tokenizer.")
paths = _inputs.paths("Source", more="Several are read as one stream, in order")
_inputs.require_shard(paths)
first = {"source": likely_tokenizer(paths, _state.get("t"), _state.get("dtype")), "target": None}
_previews.finish_form("retokenize", _forms.fields(COMMANDS["retokenize"], first, paths=paths))
