from pages import _forms, _inputs, _previews, _widgets
from shardlens.commands.registry import COMMANDS
from shardlens.commands.tokenize import RECIPES

_widgets.header("Tokenize", "Build shards from text, byte for byte as the upstream script would.")
name = f"tokenize {_inputs.choice('Recipe', 'recipe', list(RECIPES))}"
values = _forms.fields(COMMANDS[name])
_previews.finish_form(name, values, uploads="push_to_hub" in values)
