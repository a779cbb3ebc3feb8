"""A command's options as fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from pages import _inputs, _state
from shardlens.options import REQUIRED, Command, Option

_ROW = 5  # narrow fields that fit side by side on a laptop


def _url(option: Option) -> str:
    return option.url or option.name


def _words(text: str) -> list[str]:
    """Separated by spaces or commas, though a token in A=B may itself be a comma."""
    return text.split() if "=" in text else text.replace(",", " ").split()


def field(option: Option, **widget: Any) -> Any:
    """Gives the option's value, or None where the field is empty."""
    label, url = option.title, _url(option)
    usual = option.suggested or (None if option.default is REQUIRED else option.default)
    if option.takes is bool:
        if option.url is None:
            return st.checkbox(label)
        return not _inputs.switch(label, url) if option.default else _inputs.switch(label, url, help=option.help)
    if option.kind == "input":
        hint = option.placeholder or option.help.removesuffix(".")
        return _inputs.path(label, url, shards_only=False, placeholder=hint) or None
    widget |= {"help": option.help, "placeholder": option.placeholder or None}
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
        return st.text_input(label, **widget).strip() or None
    if option.many:
        return _words(_inputs.text(label, url, " ".join(usual or ()), **widget)) or None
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
    values = {o.name: field(o) for o in options if o.kind == "input" and o.default is REQUIRED}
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
    leading = [replace(command.option(name), suggested=value) for name, value in (first or {}).items()]
    others = [option for option in command.settable if option.name not in {*given, *(first or ())}]
    shown = [option for option in (*leading, *others) if not option.hidden]
    values = given | _grid([option for option in shown if not option.advanced])
    if advanced := [option for option in shown if option.advanced]:
        with st.expander("More options", expanded=any(_state.get(_url(option)) for option in advanced)):
            values |= _grid(advanced)
    return values


def lacking(command: Command, values: Mapping[str, Any]) -> list[str]:
    """The labels of the fields that must still be filled in."""
    return [option.title for option in command.settable if option.default is REQUIRED and not values[option.name]]
