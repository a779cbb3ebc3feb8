"""Showing results. Most of Streamlit's elements render Markdown, so untrusted text goes through here."""

import html
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import streamlit as st

from pages import _state
from shardlens import Finding, ShardlensError
from shardlens.commands.reports import as_csv
from shardlens.commands.show import Token
from shardlens.dataset.passes import Progress
from shardlens.hosting import server
from shardlens.wording import one_line, visible

Result = TypeVar("Result")
SIGNS = {"ok": "✓", "warning": "!", "broken": "✕", "error": "✕", "refusal": "✕", "note": "i"}
VERDICTS = {"ok": "Healthy", "warning": "Usable, with warnings", "broken": "Broken"}
_FORMS = {
    "repair": "repair",
    "retokenize": "retokenize",
    "convert": "convert",
    "identify": "identify",
    "vocab repair": "vocabulary",
}


def add_styles() -> None:
    st.html(Path(__file__).with_name("styles.css"))


def escaped(text: object) -> str:
    return html.escape(visible(str(text)))


def plain(text: str, style: str = "") -> None:
    st.html(f'<div class="sl-plain {style}" dir="auto">{escaped(text)}</div>')


def notes(lines: Sequence[str]) -> None:
    for line in lines:
        plain(line, "sl-faint")


def header(title: str, purpose: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        st.header(title, anchor=False, width="content")
        st.caption(purpose, width="content")


def banner(level: str, title: str, detail: str = "") -> None:
    more = f'<div class="sl-plain">{escaped(detail)}</div>' if detail else ""
    st.html(
        f'<div class="sl-banner sl-{level}" role="status"><span class="sl-sign">{SIGNS[level]}</span>'
        f"<div><b>{escaped(title)}</b>{more}</div></div>"
    )


@contextmanager
def errors() -> Iterator[None]:
    try:
        yield
    except ShardlensError as error:
        banner("refusal", error.message, error.fix)


def facts(values: Mapping[str, object]) -> None:
    def shown(value: object) -> str:
        return "–" if value is None else f"{value:,}" if isinstance(value, int) else escaped(value)

    items = "".join(f"<div><dt>{escaped(name)}</dt><dd>{shown(value)}</dd></div>" for name, value in values.items())
    st.html(f'<dl class="sl-facts">{items}</dl>')


def command(line: str) -> None:
    st.code(visible(line), language=None, wrap_lines=True)


def finding(found: Finding, key: str) -> None:
    with st.container(border=True):
        badge = f'<span class="sl-badge sl-{found.severity}">{SIGNS[found.severity]} {found.severity}</span>'
        advice = f'<div class="sl-plain sl-faint">{escaped(found.advice)}</div>' if found.advice else ""
        st.html(
            f'<div class="sl-finding">{badge} <b>{escaped(found.code)}</b><div '
            f'class="sl-plain">{escaped(found.message)}</div>{advice}</div>'
        )
        if action := found.action:
            line, button = st.columns([6, 1], vertical_alignment="center")
            with line:
                command(str(action))
            label = action.command.split()[-1].title() + "…"
            if button.button(
                label, key=key, type="primary" if found.severity == "error" else "secondary", width="stretch"
            ):
                options = {{"tokenizer": "t"}.get(name, name): value for name, value in action.options.items()}
                _state.go(
                    _FORMS[action.command],
                    {"file" if "vocab" in action.command else "path": action.path, **options},
                )


def token_html(tokens: Sequence[Token]) -> str:
    def span(token: Token) -> str:
        ids = " ".join(map(str, token.ids))
        style = f"sl-{token.kind}" + " sl-masked" * token.masked
        return (
            f'<span class="{style}" title="id '
            f'{ids}{" (masked)" * token.masked}">{escaped(token.text).replace(chr(10), "↵" + chr(10))}</span>'
        )

    return "".join(map(span, tokens))


def passage(tokens: Sequence[Token], coloured: bool = True) -> None:
    st.html(
        '<div class="sl-passage '
        f'{"sl-tokens" * coloured}">{token_html(tokens) if coloured else _uncoloured(tokens)}</div>'
    )


def _uncoloured(tokens: Sequence[Token]) -> str:
    return "".join(
        escaped(token.text) if token.kind == "text" and not token.masked else token_html([token]) for token in tokens
    )


def table(name: str, columns: Mapping[str, Sequence[Any]], selectable: bool = False, **options: Any) -> int | None:
    """With a download beside it. Gives the row that was clicked, if any."""
    shown = {
        title: pd.array([one_line(v) if isinstance(v, str) else v for v in values]) for title, values in columns.items()
    }
    numbers = {
        title: st.column_config.NumberColumn(format="localized")
        for title in shown
        if shown[title].dtype.kind in "if" and title[:2] != "id"
    }
    if selectable:
        options |= {"on_select": "rerun", "selection_mode": "single-row"}
    event: Any = st.dataframe(
        pd.DataFrame(shown),
        hide_index=True,
        key=f"table {name}",
        column_config=numbers,
        placeholder="–",
        **options,
    )
    content = lambda: as_csv(list(columns), zip(*columns.values(), strict=True))  # noqa: E731
    st.download_button(
        "Download CSV",
        content,
        f"{name}.csv",
        "text/csv",
        key=f"download {name}",
        icon=":material/download:",
        type="tertiary",
        on_click="ignore",
    )
    return event.selection.rows[0] if selectable and event.selection.rows else None


def awaited(
    label: str,
    key: Hashable,
    work: Callable[[Progress], Result],
    meanwhile: Callable[[], None] = lambda: None,
) -> Result:
    """Long work runs in the background with a progress bar, and outlives a reload."""
    task = server.in_background(key, work)
    if not task.wait(0.3):
        bar = st.empty()
        while not task.wait(0.25):
            bar.progress(min(task.share, 1.0), f"{label} {task.share:.0%}")
            meanwhile()
        bar.empty()
    return task.result()
