from pages import _forms, _inputs, _jobs, _widgets
from shardlens.commands.identify import likely_tokenizer
from shardlens.commands.registry import COMMANDS

_widgets.header("Retokenize", "The same text and structure, under another tokenizer.")
paths = _inputs.paths("Source", "Add a source; they are read as one stream, in order")
_inputs.require_shard(paths)
first = {"source": likely_tokenizer(paths[0]), "target": None}
_jobs.finish_form("retokenize", _forms.fields(COMMANDS["retokenize"], first, paths=paths))
