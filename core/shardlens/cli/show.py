"""Print decoded sequences."""

import sys
from collections.abc import Iterator

from rich.text import Text

from shardlens import Shown, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import Part, say
from shardlens.commands.shown import Decoding, ShownSequence

_SCREENFUL = 4096  # tokens; a terminal should not scroll through a million
_SHOWN_PADDING = 40  # characters
_HEADING_STYLES = {"trained": "bold green", "trained padding": "bold yellow"}


def _heading(decoding: Decoding) -> str:
    if decoding.reads_as_language is None:
        return decoding.tokenizer
    return f"{decoding.tokenizer} ({'reads as language' if decoding.reads_as_language else 'token soup'})"


def _by_stretch(sequence: ShownSequence, decoding: Decoding) -> Iterator[Part]:
    """A heading for each, since colours are lost in a pipe."""
    for stretch, text in zip(sequence.stretches, decoding.passages, strict=True):
        heading = ", ".join(filter(None, [stretch.role, stretch.kind]))
        yield f"── {heading} ({wording.count(stretch.size, 'token')})\n", _HEADING_STYLES.get(stretch.kind, "bold dim")
        if stretch.is_padding and len(text) > _SHOWN_PADDING:
            text = text[:_SHOWN_PADDING] + "…"
        text = text.removesuffix("\n") if text.strip() else wording.one_line(text)
        yield text + "\n", "dim" if stretch.kind in ("masked", "padding") else ""


def _text(sequence: ShownSequence, decoding: Decoding) -> Text:
    if not sequence.token_counts:
        return terminal.text(decoding.text)
    text = terminal.text(*_by_stretch(sequence, decoding))
    text.rstrip()
    return text


def _print_sequence(sequence: ShownSequence) -> None:
    title = f"Sequence {sequence.index:,}: {wording.count(sequence.length, 'token')}"
    if len(sequence.ids) != sequence.length or sequence.offset:
        stop = sequence.offset + len(sequence.ids)
        title += f", showing {sequence.offset:,} to {stop:,} (see --offset, --max-tokens)"
    title += "".join(f", {count:,} {kind}" for kind, count in sequence.token_counts.items())
    say((title, "bold"))
    if not sequence.decodings or not sequence.is_text:
        say("" if sequence.is_text else "Not text (an image, say): ", " ".join(map(str, sequence.ids)))
    elif len(sequence.decodings) > 1 and terminal.console().is_terminal:
        from rich.table import Table

        grid = Table(expand=True)
        for decoding in sequence.decodings:
            grid.add_column(terminal.text(_heading(decoding)), ratio=1, overflow="fold")
        grid.add_row(*(_text(sequence, decoding) for decoding in sequence.decodings))
        terminal.console().print(grid)
    else:
        for decoding in sequence.decodings:
            say((f"{_heading(decoding)}:", "cyan"))
            if sequence.token_counts:
                terminal.console().print(_text(sequence, decoding), soft_wrap=True)
            else:
                print(wording.visible(decoding.text))


def show(call: Call[Shown], max_tokens: int | None = None, json: Json = False) -> None:
    usual = _SCREENFUL if sys.stdout.isatty() and not json else None
    shown = call(max_tokens=max_tokens or usual)
    terminal.notes(shown.notes)
    if json:
        terminal.print_json(shown)
        return
    for sequence in shown.sequences:
        _print_sequence(sequence)


PRINTERS = {"show": show}
