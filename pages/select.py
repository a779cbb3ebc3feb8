import streamlit as st

from pages import _forms, _inputs, _previews, _widgets
from shardlens.commands.registry import COMMANDS

_ROWS = (  # in the order of the work, with each field's width
    {"drop_overlap": 1, "drop_documents": 1},
    {"drop_matching": 2, "min_length": 1, "max_length": 1},
    {"dedupe": 1, "shuffle": 1, "tokens": 1, "seed": 1},
)

_widgets.header("Select", "Filter, sample, shuffle and mix whole documents, without retokenizing.")
paths = _inputs.paths("Source", more="Mix with another. For weights, paste a blend: 0.7 web 0.3 books")
_inputs.require_shard(paths)
command = COMMANDS["select"]
values: dict[str, object] = {"paths": paths}
for row in _ROWS:
    for column, name in zip(st.columns(list(row.values()), vertical_alignment="bottom"), row, strict=True):
        with column:
            values[name] = _forms.field(command.option(name))
_previews.finish_form("select", _forms.fields(command, None, **values))
