"""`search`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np

from shardlens import arguments
from shardlens.analysis import placements, search as searching
from shardlens.checks.columns import left_unread
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.listing import Save, Saving
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all, tokenizer_if_any
from shardlens.dataset import passes
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.members import Member, with_progress
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.wording import one_line, shared_start

if TYPE_CHECKING:  # slow to import, and only some searches need them
    from shardlens.analysis.patterns import Regex
    from shardlens.dataset.corpus import Census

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


def _pattern(query: str | Sequence[int], member: Member, notes: list[str]) -> placements.Pattern:
    seen = placements.sample_of(member.shard)
    if not isinstance(query, str):
        return placements.of_ids(list(map(int, query)), seen)
    tokenizer = member.tokenizer
    if (written := placements.as_written(query, tokenizer).decode(errors="replace")) != query:
        notes.append(f"{tokenizer.name} writes this text as “{one_line(written)}”, so that is what was counted.")
    elif tokenizer.engine.lossy and any(map(str.isspace, query)):
        notes.append(f"{tokenizer.name} does not keep the spacing, so a space here matches any break between words.")
    return placements.of_text(query, tokenizer, seen)


def as_pattern(query: str, regex: bool, ignore_case: bool) -> str:
    """The regular expression that a search comes to."""
    from shardlens.analysis import patterns

    pattern = query if regex else patterns.literal(query)
    return patterns.ignoring_case(pattern) if ignore_case else pattern


@dataclass
class _Search:
    members: Sequence[Member]
    pool: Pool
    progress: Progress
    limit: int
    on_match: Callable[[Match], None]
    is_saved: bool
    count: int = 0
    listed: list[Match] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    documents: list[Array] = field(default_factory=list)  # the indexes of those that match, if they are saved

    @property
    def room(self) -> int:
        return max(0, self.limit - len(self.listed))

    def _list(self, match: Match) -> None:
        self.listed.append(match)
        self.on_match(match)

    def among_ids(self, query: str | Sequence[int]) -> "Census":
        from shardlens.dataset.corpus import Corpus, Locator, place_of

        known, around = dict[str | None, placements.Pattern](), [None, *(it.shard for it in self.members), None]
        locator = Locator(Corpus.of(self.members if self.is_saved else (), with_text=False), self.pool)

        def take(number: int, reader: Tokenizer | None, matches: Array) -> None:
            for start, stop in matches[: self.room].tolist():
                self._list(_match(self.members[number], start, stop, reader))
            if self.is_saved:
                self.documents.append(np.unique(locator.indexes(place_of(number, matches[:, 0]))))

        for number, (member, own) in enumerate(with_progress(self.members, self.progress)):
            reader, name = tokenizer_if_any(member, self.notes), member.profile.name if member.profile else None
            if name not in known:
                tokens = sum(it.shard.readable_tokens for it in self.members)
                known[name] = _pattern(query, member, self.notes).for_tokens(tokens)
            neighbours = (around[number], around[number + 2])
            self.count += searching.find(member, neighbours, known[name], self.pool, own, partial(take, number, reader))
        return locator.census

    def in_text(self, regex: "Regex") -> "Census":
        from shardlens.dataset.corpus import Census, Corpus

        corpus, census = Corpus.of(self.members, with_text=True), Census()
        readers = [tokenizer_if_any(member, self.notes) for member in self.members]
        for first, hits in corpus.each(lambda it: regex.hits(self.room, it), self.pool, census, self.progress):
            self.count += hits.count
            self.documents += [hits.documents + first] * self.is_saved
            for hit in hits.first[: self.room]:
                shard, reader = self.members[hit.shard].shard, readers[hit.shard]
                sequence = shard.boundaries.ended_by(hit.start)
                place = (sequence, hit.start - shard.boundaries.offset(sequence), "".join(hit.excerpt), shard.path)
                self._list(Match(*place, hit.tokens, hit.excerpt, reader.name if reader else None))
        return census


@command("search", 'data/ "the quick brown fox"', "Searching")
def search(
    paths: arguments.Shards,
    query: Annotated[str | Sequence[int], Option("A text, or a run of ids.", flags=None)],
    tokenizer: arguments.Tokenizer = None,
    *,
    limit: arguments.Limit = 20,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
    on_match: Annotated[
        Callable[[Match], None], Option("Called with each listed match, as it is found.", flags=None)
    ] = lambda match: None,
    regex: Annotated[
        bool, Option("The text is a regular expression, in RE2's syntax.", label="Regular expression")
    ] = False,
    ignore_case: Annotated[bool, Option("Letter case doesn't count.", label="Ignore letter case")] = False,
    save: Save = None,
    overwrite: arguments.Overwrite = False,
) -> Matches:
    """Find a text, however it was tokenized; a regular expression; or a run of ids."""
    from shardlens.analysis.patterns import Regex

    if (regex or ignore_case) and not (isinstance(query, str) and query):
        raise ShardlensError(phrase("{@regex} and {@ignore_case} need a text."), "Give one, or leave them out.")
    wanted = Regex.checked(as_pattern(str(query), regex, ignore_case)) if regex or ignore_case else None
    dataset = open_all(paths, tokenizer, dtype, column=column)
    saving = Saving.checked(save, overwrite, [file for it in dataset.shards for file in it.files]) if save else None
    members, unsearched = dataset.readers, list[str]()
    if isinstance(query, str) and any(member.profile for member in members):
        unsearched = [member.shard.path for member in members if member.profile is None]
        members = [member for member in members if member.profile]
    with passes.pool(workers) as pool:
        found = _Search(members, pool, progress, limit, on_match, bool(saving))
        census = found.in_text(wanted) if wanted else found.among_ids(query)
    unknown = [f"Left out {len(unsearched):,} that no known tokenizer fits, such as {it}. " for it in unsearched[:1]]
    warnings = (*warnings_on(dataset, dtype), *(it + phrase("Name one with {@tokenizer}.") for it in unknown))
    warnings += tuple(wanted.warnings if wanted else ())
    notes = [*warnings, *found.notes, *not_entered(dataset), *([] if column else left_unread(dataset.shards))]
    if saving:
        documents = np.unique(np.concatenate([np.zeros(0, np.int64), *found.documents]))
        notes.append(saving.write([member.shard for member in members], census, documents))
    return Matches(found.count, tuple(found.listed), tuple(dict.fromkeys(notes)), warnings)


def parse_ids(text: str) -> list[int]:
    """Ids as people paste them: separated by spaces or commas, perhaps in brackets."""
    words = text.strip(" []()").replace(",", " ").split()
    if not all(word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS for word in words):
        raise ShardlensError(f"'{text}' is not a list of ids.", "Give whole numbers, separated by spaces or commas.")
    return list(map(int, words))
