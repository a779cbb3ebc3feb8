"""The URL holds each view's state. The shard and the tokenizers also follow the user between pages."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

Value = TypeVar("Value")
_FOLLOWS = ("path", "t", "with", "dtype")
_MOST_RECENT = 8  # more would crowd the lists that they lead
_MOST_DIGITS = 15  # a browser's numbers are exact up to here
_LEAD_IN = 32  # tokens, so that a place is read in its context


def enter(page: str) -> None:
    """Streamlit empties the URL at each change of page."""
    if st.session_state.get("page", page) != page:
        for name, values in st.session_state.get("following", {}).items():
            if name not in st.query_params and values:
                st.query_params[name] = values
    st.session_state["page"] = page
    _carry()


def _carry() -> None:
    st.session_state["following"] = {name: st.query_params.get_all(name) for name in _FOLLOWS}


def get(name: str, default: str = "") -> str:
    return st.query_params.get(name, default)


def number(name: str, default: int = 0) -> int:
    text = get(name)
    return int(text) if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS else default


def _as_params(changes: Mapping[str, object]) -> dict[str, str | list[str]]:
    given = {name: value for name, value in changes.items() if value is not False and value not in (None, "", [])}
    switches = {name: "1" for name, value in given.items() if value is True}
    return {name: value if isinstance(value, list) else str(value) for name, value in given.items()} | switches


def put(changes: Mapping[str, object]) -> None:
    params = _as_params(changes)
    for name in changes.keys() - params.keys():
        st.query_params.pop(name, None)
    st.query_params.update(params)
    _carry()


def bound(
    widget: Callable[..., Value], label: str, name: str, value: object, resets: Sequence[str] = (), **options: Any
) -> Value:
    """A widget that shows `value`, read from the URL, and writes its changes back there."""
    key = f"{st.session_state['page']}:{name}"
    st.session_state[key] = value
    return widget(
        label, key=key, on_change=lambda: put({name: st.session_state[key], **dict.fromkeys(resets)}), **options
    )


def go(page: str, changes: Mapping[str, object]) -> None:
    st.switch_page(Path(__file__).with_name(f"{page}.py"), query_params=_as_params(changes))


def decode_at(path: str, sequence: int, offset: int, changes: Mapping[str, object]) -> None:
    go("decode", {"path": path, "seq": sequence, "offset": max(0, offset - _LEAD_IN), **changes})


def recent(kind: str, used: str | None = None) -> list[str]:
    known: list[str] = st.session_state.setdefault(f"recent {kind}", [])
    if used:
        known[:] = [used, *(item for item in known if item != used)][:_MOST_RECENT]
    return known
