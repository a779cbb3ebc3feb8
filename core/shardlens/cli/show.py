"""Print decoded sequences."""

import sys

from shardlens import Shown, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.show import Decoding, ShownSequence

_SCREENFUL = 4096  # tokens; a terminal should not scroll through a million


def _heading(decoding: Decoding) -> str:
    if decoding.reads_as_language is None:
        return decoding.tokenizer
    return f"{decoding.tokenizer} ({'reads as language' if decoding.reads_as_language else 'token soup'})"


def _print_sequence(sequence: ShownSequence) -> None:
    title = f"Sequence {sequence.index:,}: {wording.count(sequence.length, 'token')}"
    if len(sequence.ids) != sequence.length or sequence.offset:
        stop = sequence.offset + len(sequence.ids)
        title += f", showing {sequence.offset:,} to {stop:,} (see --offset, --max-tokens)"
    if sequence.masked:
        title += f", {len(sequence.masked):,} masked"
    say((title, "bold"))
    if not sequence.decodings or not sequence.is_text:
        say("" if sequence.is_text else "Not text (an image, say): ", " ".join(map(str, sequence.ids)))
    elif len(sequence.decodings) > 1 and terminal.console().is_terminal:
        from rich.table import Table

        grid = Table(expand=True)
        for decoding in sequence.decodings:
            grid.add_column(terminal.text(_heading(decoding)), ratio=1, overflow="fold")
        grid.add_row(*(terminal.text(decoding.text) for decoding in sequence.decodings))
        terminal.console().print(grid)
    else:
        for decoding in sequence.decodings:
            say((f"{_heading(decoding)}:", "cyan"))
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
