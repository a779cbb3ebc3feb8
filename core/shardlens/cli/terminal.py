"""Output for people. Everything printed is plain text: nothing from a shard or a name is ever markup."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shardlens import wording
from shardlens.commands.serialization import json_text
from shardlens.dataset.passes import Progress, no_progress

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

STYLES = {"ok": "green", "warning": "yellow", "unreadable": "magenta", "broken": "red", "error": "red", "note": "cyan"}
_FORCING_STYLE = ("FORCE_COLOR", "TTY_COMPATIBLE")  # with one of these, Rich decides whether a pipe gets it
_PIPE_WIDTH = 10_000  # columns, so that no row is folded
Part = str | tuple[str, str]


def console(errors: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=errors, markup=False, highlight=False, emoji=False)


def text(*parts: Part) -> "Text":
    from rich.text import Text

    return Text.assemble(*(wording.visible(p) if isinstance(p, str) else (wording.visible(p[0]), p[1]) for p in parts))


def say(*parts: Part, indent: int = 0, errors: bool = False, wrap: bool = True) -> None:
    """Wrapped in a terminal. In a pipe, and for commands to paste, a line stays one line."""
    stream = sys.stderr if errors else sys.stdout
    if not (stream.isatty() or any(map(os.environ.get, _FORCING_STYLE))):  # Rich takes a while to import
        words = (wording.visible(part if isinstance(part, str) else part[0]) for part in parts)
        print((" " * indent + "".join(words)).expandtabs(), file=stream, flush=True)
        return
    from rich.padding import Padding

    out = console(errors)
    if wrap and out.is_terminal and parts:
        out.print(Padding(text(*parts), (0, 0, 0, indent), expand=False))
    else:
        out.print(text(" " * indent, *parts), soft_wrap=True)


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        say((line, "dim"), errors=True)


def _cell(value: Part | float | None) -> "Text":
    if value is None:
        return text("-")
    if isinstance(value, int | float):
        return text(f"{value:,}")
    return text(wording.one_line(value) if isinstance(value, str) else value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Numbers go right; a cell may be `(text, style)`."""
    from rich import box
    from rich.table import Table

    listed, out = list(rows), console()
    grid = Table(box=box.SIMPLE_HEAD if out.is_terminal else None, pad_edge=False, show_edge=False)
    for column, title in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in listed)
        grid.add_column(text(title), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric)
    for row in listed:
        grid.add_row(*map(_cell, row))
    if not out.is_terminal:
        out.width = _PIPE_WIDTH
    out.print(grid)


def print_json(result: Any) -> None:
    print(json_text(result), flush=True)


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """A bar with rate and time left on a terminal; silence in a pipe, and for work that has no label."""
    if not label or not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn(label),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[rate]}"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=console(errors=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=None, rate="")

        def advance(done: int, total: int) -> None:
            speed = bar.tasks[0].speed
            bar.update(task, completed=done, total=total, rate=f"{speed / 1e6:,.1f}M/s" if speed else "")

        yield advance
