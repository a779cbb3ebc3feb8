"""Showing results. Most of Streamlit's elements render Markdown, so untrusted text goes through here."""

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pages import _links, _messages, _state
from shardlens import Finding, ShardlensError
from shardlens.commands.reports import as_csv
from shardlens.commands.show import Token
from shardlens.errors import NoVerdict, system_errors
from shardlens.hosting.pasting import line_of
from shardlens.phrases import Action, Phrase, actions_in, joined, without_ending
from shardlens.wording import one_line, visible

SIGNS = {"ok": "✓", "warning": "!", "broken": "✕", "error": "✕", "refusal": "✕", "note": "i", "unreadable": "?"}
VERDICTS = {"ok": "Healthy", "warning": "Usable, with warnings", "unreadable": "No verdict", "broken": "Broken"}
_ROW_PIXELS, _HEADER_PIXELS = 35, 38  # of a table, as Streamlit draws it


def add_styles() -> None:
    st.html(Path(__file__).with_name("styles.css"))


def escaped(text: object) -> str:
    return html.escape(visible(_messages.said(text) if isinstance(text, Phrase) else str(text)))


def clock(moment: float) -> str:
    """In the browser's time zone, with the day unless it is today."""
    offset = st.context.timezone_offset
    zone = None if offset is None else timezone(timedelta(minutes=-offset))
    then = datetime.fromtimestamp(moment, zone)
    return then.strftime("%H:%M:%S" if then.date() == datetime.now(zone).date() else "%Y-%m-%d %H:%M")


def plain(text: str, style: str = "") -> None:
    st.html(f'<div class="sl-plain {style}" dir="auto">{escaped(text)}</div>')


def notes(lines: Sequence[str]) -> None:
    if lines:
        plain(joined(lines, "\n"), "sl-faint")


def warnings(lines: Sequence[str]) -> None:
    """Neighbours that lead to the same page share a banner, and its link."""
    for _, same in groupby(lines, actions_in):
        banner("warning", "Read this with care", joined(same, "\n"))


def remarks_on(found: Any) -> None:
    """A result's warnings, and then its other notes."""
    warnings(found.warnings)
    notes([note for note in found.notes if note not in found.warnings])


def remarks(title: str, lines: Sequence[str], level: str) -> None:
    """A short list under a badge, which weighs less than a finding."""
    if lines:
        items = "".join(f"<div>{escaped(line)}</div>" for line in lines)
        st.html(f'<div class="sl-remarks"><div>{badge(level, title)}</div><div class="sl-plain">{items}</div></div>')


def header(title: str, purpose: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        st.header(title, anchor=False, width="content")
        st.caption(purpose)
        end = st.container(horizontal=True, vertical_alignment="center", width="content", key="header-end")
    st.session_state["header end"] = end


def header_end() -> DeltaGenerator:
    end: DeltaGenerator = st.session_state["header end"]
    return end


def banner(level: str, title: str, detail: str = "") -> None:
    more = f'<div class="sl-plain">{escaped(detail)}</div>' if detail else ""
    st.html(
        f'<div class="sl-banner sl-{level}" role="status"><span class="sl-sign">{SIGNS[level]}</span>'
        f"<div><b>{escaped(title)}</b>{more}</div></div>"
    )
    _messages.offer(joined([title, detail]), primary=level == "refusal")


@contextmanager
def errors() -> Iterator[None]:
    try:
        with system_errors():
            yield
    except NoVerdict as error:
        banner("unreadable", "No verdict: " + error.message, error.fix)
    except ShardlensError as error:
        banner("refusal", error.message, error.fix)


def facts(values: Mapping[str, object]) -> None:
    def shown(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else escaped(value)

    items = "".join(f"<div><dt>{escaped(name)}</dt><dd>{shown(value)}</dd></div>" for name, value in values.items())
    st.html(f'<dl class="sl-facts">{items}</dl>')


def command(line: str) -> None:
    st.code(visible(line), language=None, wrap_lines=True)


def badge(level: str, words: str) -> str:
    return f'<span class="sl-badge sl-{level}">{SIGNS[level]} {words}</span>'


def step(action: Action, then: Sequence[Action] = (), primary: bool = False, is_due: bool = True) -> None:
    """Its command line, and a link to its page unless it must wait for another step."""
    line, end = st.columns([5, 1], vertical_alignment="center")
    with line:
        command(line_of(action))
    with end:
        if is_due:
            _links.to_action(action, then, primary)
        else:
            st.caption("After step 1")


def finding(found: Finding, is_planned: bool = False) -> None:
    """One that `is_planned` for elsewhere on the page has no step of its own."""
    with st.container(border=True):
        words = without_ending(found.advice, ":") + "." if is_planned else found.advice
        advice = f'<div class="sl-plain sl-faint">{escaped(words)}</div>' if found.advice else ""
        title = f"{badge(found.severity, found.severity)} <b>{escaped(found.code)}</b>"
        st.html(f'<div class="sl-finding">{title}<div class="sl-plain">{escaped(found.message)}</div>{advice}</div>')
        if found.action and not is_planned:
            step(found.action, primary=found.severity == "error")


def _span(token: Token) -> str:
    style, title = f"sl-{token.kind}", f"id {' '.join(map(str, token.ids))}"
    if token.masked:
        style, title = f"{style} sl-masked", f"{title} (masked)"
    text = escaped(token.text).replace("\n", "↵\n")
    return f'<span class="{style}" title="{title}">{text}</span>'


def token_html(tokens: Sequence[Token]) -> str:
    return "".join(map(_span, tokens))


def passage_html(tokens: Sequence[Token], coloured: bool, marked: range) -> str:
    """`marked` are positions."""

    def drawn(token: Token) -> str:
        return _span(token) if coloured or token.kind != "text" or token.masked else escaped(token.text)

    def is_marked(token: Token) -> bool:
        return token.position < marked.stop and marked.start < token.position + len(token.ids) and bool(marked)

    runs = ((inside, "".join(map(drawn, run))) for inside, run in groupby(tokens, is_marked))
    return "".join(f"<mark>{run}</mark>" if inside else run for inside, run in runs)


def passage(tokens: Sequence[Token], coloured: bool = True, marked: range = range(0)) -> None:
    st.html(f'<div class="sl-passage{" sl-tokens" * coloured}">{passage_html(tokens, coloured, marked)}</div>')


def download(label: str, file: str, content: Callable[[], str | bytes], **options: Any) -> None:
    st.download_button(label, content, file, icon=":material/download:", on_click="ignore", **options)


def download_csv(name: str, columns: Mapping[str, Sequence[Any]]) -> None:
    def content() -> bytes:
        return as_csv(list(columns), zip(*columns.values(), strict=True))

    download("Download CSV", f"{name}.csv", content, mime="text/csv", key=f"download {name}", type="tertiary")


def columns_of(rows: Sequence[object], *same: str, **titled: str) -> dict[str, list[Any]]:
    """A column for each attribute of the rows, under its own name or the given title."""
    titles = {name: name for name in same} | titled
    return {title: [getattr(row, name) for row in rows] for name, title in titles.items()}


def table(name: str, columns: Mapping[str, Sequence[Any]], rows_in_view: int | None = None, **options: Any) -> None:
    """With a download beside it."""
    shown = {
        title: pd.array([one_line(v) if isinstance(v, str) else v for v in values]) for title, values in columns.items()
    }
    numbers = {
        title: st.column_config.NumberColumn(format="localized")
        for title in shown
        if shown[title].dtype.kind in "if" and title.partition(" ")[0] != "id"
    }
    if rows_in_view:
        options["height"] = min(len(next(iter(shown.values()))), rows_in_view) * _ROW_PIXELS + _HEADER_PIXELS
    options.setdefault("key", f"table {name}")
    st.dataframe(pd.DataFrame(shown), hide_index=True, column_config=numbers, placeholder="–", **options)
    download_csv(name, columns)


def chooser(
    name: str, title: str, columns: Mapping[str, Sequence[Any]], values: Sequence[str], **options: Any
) -> int | None:
    """A table with a row for each value, of which the URL holds the ticked one under `name`. Gives its row."""
    row = values.index(_state.get(name)) if _state.get(name) in values else None
    key = _state.key_of(f"{title} {hash(tuple(values))}")

    shown = [] if row is None else [row]

    def ticked() -> None:
        _state.catch_up()
        if (rows := st.session_state[key]["selection"]["rows"]) != shown:  # the table also echoes what it was given
            _state.put({name: [values[number] for number in rows]})

    st.session_state[key] = {"selection": {"rows": shown}}
    table(title, columns, key=key, on_select=ticked, selection_mode="single-row", **options)
    return row
