"""`search`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from shardlens import arguments
from shardlens.analysis import search as searching
from shardlens.checks.columns import left_unread
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all, readers, tokenizer_if_any
from shardlens.dataset import passes
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.members import Member, with_progress
from shardlens.dataset.passes import no_progress
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.wording import one_line, shared_start

_CONTEXT = 14  # tokens on each side of a match, which about fills a line
_MOST_DIGITS = 11  # more than any id has, and too few to overflow


@dataclass(frozen=True)
class Match:
    sequence: int
    offset: int  # in tokens, from the start of the sequence
    context: str
    path: str
    tokens: int
    parts: tuple[str, str, str] = unlisted()  # the context before, at and after it
    tokenizer: str | None = unlisted()  # that it was decoded with


@dataclass(frozen=True)
class Matches:
    count: int  # of all matches, however few are listed
    matches: tuple[Match, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # the notes that put the count in doubt


def _match(member: Member, start: int, stop: int, tokenizer: Tokenizer | None) -> Match:
    shard, sentinel = member.shard, member.conventions.sentinel
    sequence = shard.boundaries.ended_by(start)
    first = shard.boundaries.offset(sequence)
    low, high = member.reach(sequence)
    low = max(low, start - _CONTEXT)
    ids = shard.ids(low, min(high, stop + _CONTEXT))

    def text_until(cut: int | None) -> str:  # always from the same start, so that a split character stays whole
        return marked_text(ids[:cut], tokenizer, sentinel) if tokenizer else " ".join(map(str, ids[:cut]))

    before, through, whole = text_until(start - low), text_until(stop - low), text_until(None)
    left, right = (len(shared_start([text, whole])) for text in (before, through))
    parts = (whole[:left], whole[left:right], whole[right:])
    return Match(sequence, start - first, whole, shard.path, stop - start, parts, tokenizer.name if tokenizer else None)


def _pattern(query: str | Sequence[int], member: Member, notes: list[str]) -> searching.Pattern:
    seen = searching.sample_of(member.shard)
    if not isinstance(query, str):
        return searching.of_ids(list(map(int, query)), seen)
    tokenizer = member.tokenizer
    if (written := searching.as_written(query, tokenizer).decode(errors="replace")) != query:
        notes.append(f"{tokenizer.name} writes this text as “{one_line(written)}”, so that is what was counted.")
    elif tokenizer.engine.lossy and any(map(str.isspace, query)):
        notes.append(f"{tokenizer.name} does not keep the spacing, so a space here matches any break between words.")
    return searching.of_text(query, tokenizer, seen)


@command("search", 'data/ "the quick brown fox"', "Searching")
def search(
    paths: arguments.Shards,
    query: Annotated[str | Sequence[int], Option("A text, or a run of ids.", flags=None)],
    tokenizer: arguments.Tokenizer = None,
    *,
    limit: Annotated[
        int, Option("Matches to list; all are counted.", label="Matches to list", suggested=100, advanced=True)
    ] = 20,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
    on_match: Annotated[
        Callable[[Match], None], Option("Called with each listed match, as it is found.", flags=None)
    ] = lambda match: None,
) -> Matches:
    """Find a text, however it was tokenized, or a run of ids."""
    dataset = open_all(paths, tokenizer, dtype, column=column)
    notes, listed, count = list[str](), list[Match](), 0
    patterns, unsearched = dict[str | None, searching.Pattern](), list[str]()

    def list_some(member: Member, reader: Tokenizer | None, matches: Array) -> None:
        for start, stop in matches[: max(0, limit - len(listed))].tolist():
            listed.append(_match(member, start, stop, reader))
            on_match(listed[-1])

    with passes.pool(workers) as pool:
        every = [None, *dataset.shards, None]
        for (member, own), around in zip(
            with_progress(readers(dataset), progress), zip(every, every[2:], strict=False), strict=True
        ):
            reader, name = tokenizer_if_any(member, notes), member.profile.name if member.profile else None
            if isinstance(query, str) and member.profile is None and any(it.profile for it in dataset.members):
                unsearched.append(member.shard.path)
                continue
            if name not in patterns:
                patterns[name] = _pattern(query, member, notes)
            count += searching.find(member, around, patterns[name], pool, own, partial(list_some, member, reader))
    unknown = [f"Left out {len(unsearched):,} that no known tokenizer fits, such as {it}. " for it in unsearched[:1]]
    warnings = (*warnings_on(dataset, dtype), *(it + phrase("Name one with {@tokenizer}.") for it in unknown))
    notes += [*not_entered(dataset), *([] if column else left_unread(dataset.shards))]
    return Matches(count, tuple(listed), tuple(dict.fromkeys([*warnings, *notes])), warnings)


def parse_ids(text: str) -> list[int]:
    """Ids as people paste them: separated by spaces or commas, perhaps in brackets."""
    words = text.strip(" []()").replace(",", " ").split()
    if not all(word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS for word in words):
        raise ShardlensError(f"'{text}' is not a list of ids.", "Give whole numbers, separated by spaces or commas.")
    return list(map(int, words))
