"""Print what two datasets share."""

from itertools import groupby
from typing import Annotated

from shardlens import Overlap, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.options import Option

_USUAL_LIMIT, _LONGEST_SHOWN = 20, 300  # matches; characters


def _short(text: str) -> str:
    return wording.one_line(text[:_LONGEST_SHOWN]) + "…" * (len(text) > _LONGEST_SHOWN)


def overlap(
    call: Call[Overlap],
    limit: Annotated[int | None, Option("Matches to list (default 20; in JSON, 10,000). All are counted.")] = None,
    json: Json = False,
) -> int:
    found = call(limit=_USUAL_LIMIT if limit is None and not json else limit)
    terminal.notes(found.notes)
    if json:
        terminal.print_json(found)
        return int(found.found > 0)
    for item, group in groupby(found.matches, lambda match: match.item):
        matches = list(group)
        where = (
            f" of {wording.one_line(matches[0].item_path)}, in {wording.count(matches[0].item_documents, 'document')}"
        )
        say((f"Item {item}", "bold"), where, wrap=False)
        for match in matches:
            place = f"{wording.one_line(match.path)}, document {match.document}, {wording.count(match.words, 'word')}: "
            say((place, "cyan"), _short(match.text), indent=2)
    if found.boilerplate:
        say(found.on_boilerplate)
        for example in found.boilerplate_examples:
            say((f"In {example.documents:,}: ", "cyan"), _short(example.text), indent=2)
    listed = f" Of {found.count:,} matches, {len(found.matches):,} are listed." * (found.count > len(found.matches))
    say((found.headline, "yellow" if found.found or found.warnings or found.boilerplate_items else "green"), listed)
    return int(found.found > 0)


PRINTERS = {"overlap": overlap}
