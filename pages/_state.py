"""The URL holds each view's state. The shard and the tokenizers also follow the user between pages."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

Value = TypeVar("Value")
_FOLLOWS = ("path", "t", "with", "dtype")
_MOST_RECENT = 8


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
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else default


def put(changes: Mapping[str, object]) -> None:
    for name, value in changes.items():
        if value is None or value is False or value in ("", []):
            st.query_params.pop(name, None)
        else:
            st.query_params[name] = value if isinstance(value, list) else "1" if value is True else str(value)
    _carry()


def bound(
    widget: Callable[..., Value],
    label: str,
    name: str,
    value: object,
    resets: Sequence[str] = (),
    **options: Any,
) -> Value:
    """A widget that shows `value`, read from the URL, and writes its changes back there."""
    key = f"{st.session_state['page']}:{name}"
    st.session_state[key] = value
    return widget(
        label,
        key=key,
        on_change=lambda: put({name: st.session_state[key], **dict.fromkeys(resets)}),
        **options,
    )


def go(page: str, changes: Mapping[str, object]) -> None:
    params = {
        name: value if isinstance(value, list) else "1" if value is True else str(value)
        for name, value in changes.items()
        if value
    }
    st.switch_page(Path(__file__).with_name(f"{page}.py"), query_params=params)


def recent(kind: str, used: str | None = None) -> list[str]:
    known: list[str] = st.session_state.setdefault(f"recent {kind}", [])
    if used:
        known[:] = [used, *(item for item in known if item != used)][:_MOST_RECENT]
    return known
