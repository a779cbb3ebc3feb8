from pages import _forms, _inputs, _previews, _state, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Repair", "Write what can be saved as a new, healthy shard. The original is not touched.")
paths = _inputs.paths("Shard", more="Repair several, into a folder")
_inputs.require_shard(paths)
if then := _state.get("then"):
    _widgets.notes([f"Step 1 of 2. When it is done, this page leads on to retokenizing the result for {then}."])
_previews.finish_form("repair", _forms.fields(COMMANDS["repair"], paths=paths))
