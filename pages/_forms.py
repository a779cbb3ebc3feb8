"""A command's options as fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from pages import _inputs, _messages, _state, _widgets
from shardlens.commands.running import OVERWRITE
from shardlens.hosting.calls import Call
from shardlens.hosting.pasting import as_words, unquoted, words_in
from shardlens.options import REQUIRED, Command, Option

_READ = ("input", "shards")
_ROW = 5  # narrow fields that fit side by side on a laptop


def field(option: Option, **widget: Any) -> Any:
    """Gives the option's value, or None where the field is empty."""
    label, url = option.title, _state.name_of(option)
    usual = option.suggested or (None if option.default is REQUIRED else option.default)
    if option.takes is bool:
        return not _inputs.switch(label, url) if option.default else _inputs.switch(label, url, help=option.help)
    if option.kind in _READ:
        hint = option.placeholder or option.help.removesuffix(".")
        return (_inputs.paths if option.many else _inputs.path)(label, url, False, hint) or None
    widget |= {"help": option.help, "placeholder": option.placeholder or None}
    if option.kind == "tokenizer" and option.many:
        return _inputs.tokenizers(label, url, usual or (), **widget)
    if option.kind == "tokenizer":
        return _inputs.tokenizer(
            label, url, usual or "", help=option.help, placeholder=option.placeholder or "Choose one"
        )
    if option.kind == "dtype" or option.choices:
        widget["placeholder"] = option.placeholder or usual
        return _inputs.select(label, url, option.choices or _inputs.DTYPES, **widget)
    if option.takes is int:
        return _inputs.number(label, url, usual, option.minimum, **widget)
    if option.url is None:
        return st.text_input(label, on_change=_state.catch_up, **widget).strip() or None
    if option.is_output:  # a link's suggestion is for that link's source only, unlike what is typed
        return unquoted(_inputs.text(label, url, _state.get("suggested") or usual or "", **widget).strip()) or None
    if option.many:
        return words_in(_inputs.text(label, url, as_words(usual or ()), **widget)) or None
    return _inputs.text(label, url, usual or "", **widget) or None


def _width(option: Option) -> int:
    return 2 if option.is_path else 1


def _rows(options: Sequence[Option]) -> list[list[Option]]:
    """As few as will do, and about equally full."""
    total = sum(map(_width, options))
    rows: list[list[Option]] = [[] for _ in range(0, total, _ROW)]
    for number, option in enumerate(options):
        rows[sum(map(_width, options[:number])) * len(rows) // total].append(option)
    return rows


def _grid(options: Sequence[Option]) -> dict[str, Any]:
    """The inputs that must be given, each across the page; then rows of fields; then the switches."""
    values = {o.name: field(o) for o in options if o.kind in _READ and o.default is REQUIRED}
    rows = _rows([option for option in options if option.takes is not bool and option.name not in values])
    widest = max((sum(map(_width, row)) for row in rows), default=0)
    for row in rows:
        widths = list(map(_width, row))
        blanks = [1] * (widest - sum(widths))  # so that the columns of all rows line up
        for column, option in zip(st.columns(widths + blanks), row, strict=False):
            with column:
                values[option.name] = field(option)
    if switches := [option for option in options if option.takes is bool]:
        with st.container(horizontal=True, gap="medium"):
            values |= {option.name: field(option) for option in switches}
    return values


def fields(command: Command, first: Mapping[str, object] | None = None, **given: Any) -> dict[str, Any]:
    """The values of all options: those that the page has `given`, and a field for each of the others.

    `first` names the fields to begin with, each with a value to suggest or None.
    """
    _messages.about.set(command)
    leading = [replace(command.option(name), suggested=value) for name, value in (first or {}).items()]
    others = [option for option in command.settable if option.name not in {*given, *(first or ()), "overwrite"}]
    shown = [option for option in (*leading, *others) if not option.hidden]
    values = given | _grid([option for option in shown if not option.advanced])
    if advanced := [option for option in shown if option.advanced]:
        is_set = any(_state.get(_state.name_of(option)) for option in advanced)
        with st.expander(_messages.FOLD, expanded=is_set, type="compact"):
            values |= _grid(advanced)
    return values


def source(command: Command, label: str, beside: str = "tokenizer", more: str = "") -> dict[str, Any]:
    """The first row of a page that reads shards. With none chosen, the page ends with the samples."""
    _messages.about.set(command)
    left, right = st.columns([3, 1])
    with left:
        paths = _inputs.paths(label, more=more)
    with right:
        values = {command.settable[0].name: paths, beside: field(command.option(beside))}
    _inputs.require_shard(paths)
    return values


def overwrite(command: Command, values: Mapping[str, Any]) -> bool:
    """No link can give this consent. It lapses with the files that it was given for, and once a job has used it."""
    files = [values.get(option.name) for option in command.settable if option.is_path or option.name == "format"]
    key = _state.key_of(f"overwrite {command.name} {files} {st.session_state.get('jobs started', 0)}")
    return st.checkbox(OVERWRITE.title, key=key, on_change=_state.catch_up)


def completed(command: Command, values: Mapping[str, Any], purpose: str) -> Call:
    """The page ends here while a field must still be filled in."""
    required = (option for option in command.settable if option.default is REQUIRED)
    if lacking := [option.title for option in required if not values[option.name]]:
        _widgets.banner("note", f"To {purpose}, fill in: {', '.join(lacking)}.")
        st.stop()
    return Call.of(command, values)


def filled_in(call: Call) -> dict[str, object]:
    """What a link needs to give a form these values."""
    name, _, recipe = call.command.name.partition(" ")
    values: dict[str, object] = {"recipe": recipe, "format": "text" if name == "export" else None}
    for option in call.command.settable:
        if (value := call.values[option.name]) != option.default:
            is_words = option.many and not option.is_path
            values[_state.name_of(option)] = True if option.takes is bool else as_words(value) if is_words else value
    return values
