"""Print how two datasets differ."""

from typing import Annotated

from shardlens import Diff, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.diff import Quoted
from shardlens.options import Option

_LONGEST_MARKED = 200  # characters


def _quote(side: str, quoted: Quoted | None) -> None:
    if quoted is None:
        say((f"{side} has ended.", "cyan"), indent=2)
        return
    before, marked, after = map(wording.one_line, quoted.parts)
    if len(marked) > _LONGEST_MARKED:
        marked, after = marked[:_LONGEST_MARKED] + "…", ""
    place = f"{side}, {wording.one_line(quoted.path)}, document {quoted.document}: "
    say((place, "cyan"), before, (marked, "bold underline"), after, indent=2)


def diff(call: Call[Diff], a: Annotated[str, Option()], b: Annotated[str, Option()], json: Json = False) -> int:
    found = call(a=a, b=b)
    terminal.notes(found.notes)
    status = int(found.relation == "different")
    if json:
        terminal.print_json(found)
        return status
    say((found.relation, "bold yellow" if status or found.warnings else "bold green"), ": ", found.summary)
    sides = (("A", found.a, found.only_a), ("B", found.b, found.only_b))
    rows = [[name, it.path, it.tokenizer, it.sequences, it.documents, it.tokens, only] for name, it, only in sides]
    terminal.table(["", "path", "tokenizer", "sequences", "documents", "tokens", "only here"], rows)
    if first := found.first_difference:
        say((f"The first difference is at document {first.document}:", "bold"))
        _quote("A", first.a)
        _quote("B", first.b)
    for name, side, only in sides:
        if side.examples:
            say((f"Only in {name}{', among others' * (only > len(side.examples))}:", "bold"))
        for example in side.examples:
            _quote(name, example)
    return status


PRINTERS = {"diff": diff}
