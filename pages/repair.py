from pages import _forms, _inputs, _jobs, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header("Repair", "Write what can be saved as a new, healthy shard. The original is not touched.")
path = _inputs.path()
_inputs.require_shard(path)
_jobs.finish_form("repair", _forms.fields(COMMANDS["repair"], paths=[path]))
