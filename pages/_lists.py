"""From the documents that a page has found to Select."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from pages import _forms, _links, _results, _widgets
from shardlens.commands.registry import COMMANDS
from shardlens.hosting.calls import Call
from shardlens.hosting.pasting import unquoted

UNSAVED: dict[str, Any] = {"save": None, "overwrite": False}  # nothing is written until a button is pressed


def to_select(call: Call, filters: Mapping[str, object], primary: bool = False) -> None:
    """With the call's source, and whatever else it shares with `select`."""
    select = COMMANDS["select"]
    values = {it.name: filters.get(it.name, call.values.get(it.name, it.default)) for it in select.settable}
    params = {**_forms.filled_in(Call(select, values)), **_links.carried()}
    _links.link("Drop these documents…", "select", params, primary, "Opens Select with this filter.")


def saving(call: Call, **more: object) -> None:
    """The page ends here."""
    with st.expander("Save the documents as a list", type="compact"), _widgets.errors():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            path = unquoted(_forms.field(call.command.option("save")) or "")
            overwrite = _forms.overwrite(call.command, {"save": path})
        if path:
            saved = Call.of(call.command, {**call.values, "save": path, "overwrite": overwrite}).given(**more)
            _widgets.notes(_results.written(saved, "Save", "Listing").notes[-1:])
            to_select(call, {"drop_documents": saved.values["save"]})
