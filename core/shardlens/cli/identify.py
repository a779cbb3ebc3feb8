"""Print which tokenizer wrote a shard, or pasted garbage."""

import sys
from pathlib import Path
from typing import Annotated

from shardlens import Identification, ShardlensError, identify_text
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.identify import DECODED_WITH, LONGEST_PASTE
from shardlens.options import Option

_LONGEST_CHARACTER = 4  # bytes, in UTF-8
_RUNNERS_UP = 5  # the rest are in --json


def _pasted(file: str) -> str:
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        return stream.read(_LONGEST_CHARACTER * LONGEST_PASTE + 1).decode("utf-8-sig", "replace")


def identify(
    call: Call[Identification],
    path: Annotated[str | None, Option(metavar="[PATH]")] = None,
    candidates: list[str] | None = None,
    text: Annotated[str | None, Option("Pasted garbage, in place of a shard; - for stdin.", metavar="FILE")] = None,
    decoded_with: Annotated[str | None, DECODED_WITH] = None,
    json: Json = False,
) -> None:
    """Example: shardlens identify --text garbage.txt --decoded-with llama2"""
    if text and decoded_with and not path:
        found = identify_text(_pasted(text), decoded_with, candidates or ())
    elif path and not text:
        found = call()
    else:
        raise ShardlensError(
            "There is nothing to identify.", "Give either a shard, or --text FILE with --decoded-with T."
        )
    if json:
        terminal.print_json(found)
        return
    say((found.headline, "bold"))
    for line in (*found.notes, "", *([found.text, ""] if found.text else [])):
        say(line)
    rows = ([one.tokenizer, one.score, "yes" if one.fits else "no"] for one in found.candidates[:_RUNNERS_UP])
    terminal.table(["candidate", "score", "fits"], rows)


PRINTERS = {"identify": identify}
