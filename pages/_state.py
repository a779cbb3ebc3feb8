"""The URL holds all that a page shows. Each change is one step in the browser's history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

from shardlens.commands.registry import COMMANDS
from shardlens.options import Option

Value = TypeVar("Value")
Params = dict[str, list[str]]
_RENAMED = {"source_dtype": "dtype"}  # in links that an earlier release made
_MOST_RECENT = 8  # more would crowd the lists that they lead
_MOST_UNDER_WAY = 8  # URLs that the browser may not have heard of yet
_MOST_DIGITS = 15  # a browser's numbers are exact up to here


def name_of(option: Option) -> str:
    return option.url or option.name


# What says nothing of another source: the claims about this one, and the places and steps that follow from it.
CLAIMS = {name_of(option) for command in COMMANDS.values() for option in command.settable if option.claim}
PLACES = {
    "shard",
    "seq",
    "offset",
    "mark",
    "marked",
    "with",
    "suggested",
    "then",
    "then_output",
    "exact_plan",
    "job",
    "full",
}


def params() -> Params:
    return {_RENAMED.get(name, name): st.query_params.get_all(name) for name in st.query_params}


def get_all(name: str) -> list[str]:
    return params().get(name, [])


def get(name: str, default: str = "") -> str:
    return (get_all(name) or [default])[-1]


def number(name: str, default: int = 0) -> int:
    digits = get(name).removeprefix("-")
    return int(get(name)) if digits.isascii() and digits.isdigit() and len(digits) <= _MOST_DIGITS else default


def as_params(values: Mapping[str, object]) -> Params:
    def texts(value: object) -> list[str]:
        return ["1"] if value is True else list(map(str, value if isinstance(value, list | tuple) else [value]))

    given = {name: value for name, value in values.items() if value is not False and value not in (None, "", [], ())}
    return {name: texts(value) for name, value in given.items()}


def enter(page: str) -> None:
    """A run that no control began is at the URL that the user wants, even one that was left a moment ago."""
    if not st.session_state.pop("by a control", False):
        st.session_state["trail"] = []
    st.session_state["page"] = page


def catch_up() -> None:
    """Every control calls this first. Over a slow line, a click right after typing still comes from the URL before."""
    st.session_state["by a control"] = True
    trail = st.session_state.get("trail", [])
    if params() in trail[:-1] and params() != trail[-1]:
        st.query_params.from_dict(trail[-1])


def put(changes: Mapping[str, object]) -> None:
    """All at once, since the browser would remember each state on the way."""
    catch_up()
    before, after = params(), as_params({**params(), **changes})
    st.session_state["trail"] = [*st.session_state.get("trail", [])[-_MOST_UNDER_WAY:], before, after]
    st.query_params.from_dict(after)


def button(label: str, key: str | None = None, then: Callable[[], object] = lambda: None, **options: Any) -> bool:
    def pressed() -> None:
        catch_up()
        then()

    return st.button(label, key, on_click=pressed, **options)


def key_of(name: str) -> str:
    return f"{st.session_state['page']}:{name}"


def bound(
    widget: Callable[..., Value], label: str, name: str, value: object, resets: Sequence[str] = (), **options: Any
) -> Value:
    """A widget that shows `value`, read from the URL, and writes its changes back there."""
    key = key_of(name)
    st.session_state[key] = value
    return widget(
        label, key=key, on_change=lambda: put({name: st.session_state[key], **dict.fromkeys(resets)}), **options
    )


def recent(kind: str, used: str | None = None) -> list[str]:
    known: list[str] = st.session_state.setdefault(f"recent {kind}", [])
    if used:
        known[:] = [used, *(item for item in known if item != used)][:_MOST_RECENT]
    return known
