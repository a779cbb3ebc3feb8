"""Print matches as they are found."""

from typing import Annotated

from shardlens import Matches, ShardlensError, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.search import Match, parse_ids
from shardlens.options import Option


def search(
    call: Call[Matches],
    paths: Annotated[list[str], Option("Shards, then what to find.", metavar="PATH... TEXT")],
    ids: Annotated[bool, Option("TEXT is a run of ids, such as '464 3290'.")] = False,
    json: Json = False,
) -> None:
    *shards, text = paths
    if not shards:
        raise ShardlensError("search needs a path and a text.", 'For example: shardlens search data/ "a phrase"')
    last_path = None

    def print_match(match: Match) -> None:
        nonlocal last_path
        if json:
            return
        if match.path != last_path:
            say((wording.one_line(last_path := match.path), "bold"), wrap=False)
        before, found, after = map(wording.one_line, match.parts)
        place = f"sequence {match.sequence}, offset {match.offset}: "
        say((place, "cyan"), before, (found, "bold underline"), after, indent=2)

    found = call(paths=shards, query=parse_ids(text) if ids else text, on_match=print_match)
    terminal.notes(found.notes)
    if json:
        terminal.print_json(found)
    elif found.count > len(found.matches):
        say(f"{found.count:,} found; the first {len(found.matches):,} are listed.")
    else:
        say(f"{found.count:,} found.")


PRINTERS = {"search": search}
