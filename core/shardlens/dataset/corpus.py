"""A dataset as whole documents in order, and the numbers that they go by."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from shardlens.dataset import parts, splits
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.dataset.sections import Documents, Packing, Section
from shardlens.dataset.streams import Stream
from shardlens.dataset.tuning.conversations import dividing_conversations
from shardlens.frozen import frozen
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard

Result = TypeVar("Result")
PART_TOKENS = 1 << 21
_PLACE_BITS = 44  # of a token's position in its file; the others number the shard


def packing_of(member: Member) -> Packing:
    shard, conventions = member.shard, member.conventions
    if member.has_examples:
        return Packing.FITTED if member.tuning.has_inner_starts else Packing.NONE
    if shard.index and shard.layout.shuffled:
        return Packing.NONE
    if conventions.packed:
        return Packing.NONE if shard.index and conventions.separator is None else Packing.RUN_ON
    if not member.contents.by_marks:
        return Packing.NONE
    return Packing.FITTED if member.contents.rows_are_closed else Packing.RUN_ON


def needed(member: Member, columns: Sequence[str] = (), fields: Sequence[str] = ()) -> Shard:
    """With what tells its documents and what is trained, and some more."""
    scheme = member.tuning.scheme
    every = dict.fromkeys([*fields, *(scheme.fields if member.has_examples else ())])
    return member.shard.with_columns([ATTENTION_MASK, *scheme.columns, *columns], tuple(every))


def _sections(
    members: Sequence[Member], first: int, with_text: bool, view: Callable[[Member], Shard]
) -> Iterator[Section]:
    def section(member: Member, leader: Member, segment: parts.Segment, number: int) -> Section:
        shows_padding = leader.conventions.truncated or member.shard.column(ATTENTION_MASK)
        known = leader.profile.loaded() if leader.profile and shows_padding else None
        tokenizer = leader.tokenizer if with_text else known
        spec = tokenizer.spec if tokenizer else None
        return Section(
            segment, number, packing_of(leader), member.tuning.scheme, member.has_examples, spec, member.origin
        )

    done = 0
    for leader, shards in parts.joined(members):
        group, done = list(enumerate(members[done : done + len(shards)], first + done)), done + len(shards)
        by_marks = (packing := packing_of(leader)) is not Packing.NONE and not leader.has_examples
        conventions = dividing_conversations(leader) if by_marks else leader.conventions
        if packing is not Packing.RUN_ON:
            yield from (section(it, leader, Indexed(view(it), conventions), number) for number, it in group)
            continue
        conventions = replace(conventions, packed=True, padding=None)
        views = [(number, member, view(member)) for number, member in group]
        for _, alike in groupby(views, lambda it: [column.name for column in it[2].columns[1:]]):
            numbers, own, streamed = zip(*alike, strict=True)
            yield section(own[0], leader, Stream(streamed, conventions), numbers[0])


class Head(NamedTuple):
    """The first of a part's documents that start in one shard."""

    shard: int
    document: int  # in the part
    number: int  # in the shard, if no earlier part has one: a piece of the document before counts


class Count(NamedTuple):
    documents: int
    heads: list[Head]

    @staticmethod
    def of(documents: Documents) -> "Count":
        stream, first = documents.section.segment, documents.section.first_shard
        if not isinstance(stream, Stream):
            return Count(len(documents), [Head(first, 0, 0)])
        shards, firsts = (it.tolist() for it in np.unique(stream.shard_at(documents.starts), return_index=True))
        heads = zip(shards, firsts, strict=True)
        return Count(
            len(documents),
            [Head(first + n, at, int(documents.starts[at] > stream.span_of(n).start)) for n, at in heads],
        )


def place_of(shard: int | Array, token: int | Array) -> Array:
    """One number for a position in a shard's file, which grows along the corpus."""
    return np.asarray((np.int64(1) << _PLACE_BITS) * shard + token)


def in_files(section: Section, positions: Array) -> tuple[Array, Array]:
    """The shard of each position of a section, and where it lies in that one's file."""
    stream = section.segment
    if not isinstance(stream, Stream):
        return np.full(len(positions), section.first_shard), positions
    shards, stored = stream.shard_at(positions), positions.copy()
    for number in np.unique(shards).tolist():
        stored[shards == number] = stream.stored(positions[shards == number], number)
    return shards + section.first_shard, stored


@frozen
class Corpus:
    sections: tuple[Section, ...]

    @staticmethod
    def of(members: Sequence[Member], with_text: bool, view: Callable[[Member], Shard] = needed) -> "Corpus":
        """No document runs on from one split, or path of a blend, into the next. `view` picks the columns to read."""
        sections, first = list[Section](), 0
        for _, group in groupby(
            members, lambda it: (it.origin, it.shard.layout.split or splits.named_in(it.shard.stem))
        ):
            sections += _sections(alike := list(group), first, with_text, view)
            first += len(alike)
        return Corpus(tuple(sections))

    @property
    def shards(self) -> list[Shard]:
        return [shard for section in self.sections for shard in section.segment.shards]

    @cached_property
    def tokens(self) -> int:
        return sum(shard.readable_tokens for shard in self.shards)

    @property
    def local_files(self) -> list[str]:
        """That a worker must see."""
        files = (path for shard in self.shards for path in shard.local_paths)
        specs = (section.spec.location for section in self.sections if section.spec)
        return list(dict.fromkeys([*files, *filter(None, specs)]))

    def parts(self, size: int | None = None) -> Iterator[tuple[Section, parts.Part]]:
        return ((section, part) for section in self.sections for part in section.segment.parts(size or PART_TOKENS))

    def each(
        self,
        work: Callable[[Documents], Result],
        pool: Pool,
        census: "Census",
        progress: Progress = no_progress,
        size: int | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Each part's result in order, with the index of its first document. `census` counts along."""
        done = 0
        for (section, part), (count, result) in pool.each(partial(_counted, work), self.parts(size)):
            yield census.add(section, part, count), result
            progress(min(done := done + part.size, self.tokens), self.tokens)


def common_dtype(shards: Sequence[Shard]) -> Dtype:
    """One that holds the ids of all."""
    found = np.result_type(*(shard.ids(0, 0).dtype for shard in shards))
    return found if found.kind in "iu" else np.dtype(np.int64)


def _counted(work: Callable[[Documents], Result], place: tuple[Section, parts.Part]) -> tuple[Count, Result]:
    documents = place[0].read(place[1])
    return Count.of(documents), work(documents)


@dataclass
class Census:
    """A document's *index* counts through the corpus. Its *number* counts in the shard where it starts, as it would if
    that were opened alone."""

    documents: int = 0
    _firsts: list[int] = field(default_factory=list)  # the index of each part's first document
    _parts: list[tuple[Section, parts.Part]] = field(default_factory=list)
    _heads: list[Head] = field(default_factory=list)  # one for each shard, with an index

    def add(self, section: Section, part: parts.Part, count: Count) -> int:
        first, last_shard = self.documents, self._heads[-1].shard if self._heads else -1
        self._heads += [it._replace(document=it.document + first) for it in count.heads if it.shard > last_shard]
        self._firsts.append(first)
        self._parts.append((section, part))
        self.documents += count.documents
        return first

    def named(self, indexes: Array) -> tuple[Array, Array]:
        """The shard and the number of each."""
        shards, firsts, numbers = np.array(self._heads, np.int64).reshape(-1, 3).T
        which = np.searchsorted(firsts, indexes, side="right") - 1
        return shards[which], indexes - firsts[which] + numbers[which]

    def numbers_in(self, shard: int) -> tuple[range, int]:
        """Those of a shard, and what to add to one for its index. A piece of an earlier document is number 0."""
        at = bisect_right(self._heads, shard, key=lambda head: head.shard)
        stop = self._heads[at].document if at < len(self._heads) else self.documents
        if not at or (head := self._heads[at - 1]).shard != shard:
            return range(int(at > 0)), stop - 1
        return range(stop - head.document + head.number), head.document - head.number

    def section_of(self, index: int) -> Section:
        return self._parts[bisect_right(self._firsts, index) - 1][0]

    def read(self, index: int) -> tuple[Documents, int]:
        """The part that holds a document, and which of its own it is."""
        section, part = self._parts[number := bisect_right(self._firsts, index) - 1]
        return section.read(part), index - self._firsts[number]


def _places(documents: Documents) -> Array:
    return place_of(*in_files(documents.section, documents.starts))


class Locator:
    """Finds the documents that hold some places, which come in order. It reads only as far as they go."""

    def __init__(self, corpus: Corpus, pool: Pool) -> None:
        self.census = Census()
        self._parts = (found for found in corpus.each(_places, pool, self.census) if len(found[1]))
        self._first, self._starts = 0, np.zeros(0, np.int64)

    def indexes(self, places: Array) -> Array:
        found = np.full(len(places), max(self._first - 1, 0))
        while len(places):
            within = np.searchsorted(self._starts, places, side="right")
            found = np.where(within > 0, self._first + within - 1, found)
            if within[-1] < len(self._starts) or (more := next(self._parts, None)) is None:
                break
            self._first, self._starts = more
        return found
