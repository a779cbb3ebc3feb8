"""The pages, and the links between them. A link holds all that its page needs, so nothing follows unseen."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from pages import _state
from shardlens.commands.registry import COMMANDS
from shardlens.phrases import Action, flag_of


class Page(NamedTuple):
    icon: str
    commands: tuple[str, ...]  # by their first words
    takes_shards: bool = True


GROUPS = {
    "Is my data sound?": {
        "check": Page("health_and_safety", ("check",)),
        "run": Page("rocket_launch", ("preflight", "step"), takes_shards=False),
        "identify": Page("fingerprint", ("identify",)),
        "repair": Page("build", ("repair",)),
    },
    "What is in it?": {
        "decode": Page("translate", ("show",)),
        "search": Page("search", ("search",)),
        "overlap": Page("join_inner", ("overlap",)),
        "diff": Page("difference", ("diff",)),
        "lengths": Page("bar_chart", ("stats",)),
        "tokens": Page("tag", ("stats",)),
    },
    "Make new shards": {
        "tokenize": Page("text_fields", ("tokenize",), takes_shards=False),
        "retokenize": Page("swap_horiz", ("retokenize",)),
        "convert": Page("sync_alt", ("convert", "export")),
        "select": Page("filter_alt", ("select",)),
        "jobs": Page("schedule", ("jobs",), takes_shards=False),
    },
    "Test a tokenizer": {
        "compare": Page("compare", ("compare",), takes_shards=False),
        "parity": Page("balance", ("parity",), takes_shards=False),
        "engine": Page("speed", ("verify-engine",), takes_shards=False),
        "vocabulary": Page("menu_book", ("vocab",), takes_shards=False),
    },
}
PAGES = {name: page for group in GROUPS.values() for name, page in group.items()}
_CARRIED = {"path", "shard", "with", *(_state.name_of(option) for option in COMMANDS["check"].settable if option.claim)}
_LEAD_IN = 32  # tokens, so that a place is read in its context


def file_of(page: str) -> Path:
    return Path(__file__).with_name(f"{page}.py")


def page_of(command: str) -> str | None:
    return next((name for name, page in PAGES.items() if command.split()[0] in page.commands), None)


def carried() -> _state.Params:
    """The source, with what the user has said of it."""
    return {name: values for name, values in _state.params().items() if name in _CARRIED}


def sidebar(current: str) -> None:
    """Streamlit's own would empty the URL. Past a page that takes no shards, the links keep the last source."""
    if PAGES[current].takes_shards:
        st.session_state["last source"] = carried()
    for title, group in GROUPS.items():
        st.sidebar.caption(title)
        for name, page in group.items():
            source = st.session_state.get("last source") if page.takes_shards else None
            params = _state.params() if name == current else source
            st.sidebar.page_link(file_of(name), label=name.title(), icon=f":material/{page.icon}:", query_params=params)


def link(label: str, page: str, values: Mapping[str, object], primary: bool = False, help: str | None = None) -> None:
    """Looks like a button. The style sheet knows a primary one by its icon."""
    icon = ":material/arrow_forward:" if primary else None
    params = _state.as_params(values)
    st.page_link(file_of(page), label=label, icon=icon, icon_position="right", help=help, query_params=params)


def to_decode(path: str, sequence: int, offset: int, marked: int = 0) -> dict[str, object]:
    """For a place in one of the source's shards, and so many tokens there to mark."""
    around = {"offset": offset - _LEAD_IN, "mark": offset, "marked": marked, "read_on": True} if marked else {}
    return {**carried(), "shard": path, "seq": sequence, "offset": offset or None, **around}


def switch_to(page: str, values: Mapping[str, object]) -> None:
    """For a click that can't be a link. The browser also remembers the new values under the page that is left,
    so they must show the same there as before."""
    st.switch_page(file_of(page), query_params=_state.as_params({**_state.params(), **values}))


def label_of(action: Action) -> str:
    page = page_of(action.command) or ""
    return "Use these options" if page == st.session_state["page"] else f"{page.title()}…"


def to_action(action: Action, then: Sequence[Action] = (), primary: bool = False) -> None:
    """A repair is told of the retokenization that is to follow it, so that it can lead on."""
    first, *others = COMMANDS[action.command].settable
    names = {flag: _state.name_of(option) for option in others for flag in option.spellings} | {"-o": "suggested"}
    values = {names[flag_of(name)]: value for name, value in action.options.items()}
    if action.command == "repair":
        is_whole = len(_state.get_all("path")) == 1  # or the other sources would be left behind
        after = then[0].options if then else {name: _state.get(name) for name in ("to", "output")}
        values |= {"then": after["to"], "then_output": after["output"]} if after.get("to") and is_whole else {}
    link(label_of(action), page_of(action.command) or "", {_state.name_of(first): action.path, **values}, primary)
