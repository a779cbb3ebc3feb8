"""Cut shards into parts of whole documents, which any worker can read by itself.

Parts depend on the input alone, never on the number of workers.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise

import numpy as np

from shardlens.dataset.conventions import Conventions
from shardlens.errors import ShardlensError
from shardlens.shards.batch import Batch
from shardlens.shards.columns import Column
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage import StoredArray

LONGEST_DOCUMENT = 1 << 25  # tokens; a long novel has under a million
_STEP = 1 << 14


@dataclass(frozen=True)
class Stream:
    """Shards end to end, without the BOS or the repeated id that their rows start with."""

    shards: tuple[Shard, ...]
    marks: Conventions

    @property
    def lead(self) -> int:
        return self.marks.row_bos + self.marks.row_overlap

    @cached_property
    def _lengths(self) -> list[int]:
        rows = (shard.readable_sequences if self.lead else 0 for shard in self.shards)
        tokens = (s.boundaries.offset(s.readable_sequences) if self.lead else s.readable_tokens for s in self.shards)
        return [count - self.lead * row for count, row in zip(tokens, rows, strict=True)]

    @property
    def _first(self) -> int:
        """The first row of all has no row before it to repeat."""
        return int(self.marks.row_overlap)

    @property
    def length(self) -> int:
        return sum(self._lengths) + self._first

    def stored_position(self, shard: Shard, position: Array) -> Array:
        """Where a position, counted from the shard's first id that is no lead, lies in its file."""
        if not self.lead or shard.row_length is None:
            return position
        return np.asarray(position + (position // (shard.row_length - self.lead) + 1) * self.lead)

    def stored(self, position: Array) -> Array:
        """For a stream of one shard: where its positions lie in the file."""
        return np.where(
            position < self._first,
            int(self.marks.row_bos),
            self.stored_position(self.shards[0], position - self._first),
        )

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[Shard, int, int]]:
        for shard, length in zip(self.shards, self._lengths, strict=True):
            if max(start, 0) < min(stop, length):
                yield shard, max(start, 0), min(stop, length)
            start, stop = start - length, stop - length

    def ids(self, start: int, stop: int) -> Array:
        found = [self.shards[0].ids(self.lead - 1, self.lead)] if start < self._first <= stop else []
        for shard, low, high in self._pieces(start - self._first, stop - self._first):
            if self.lead:
                places = self.stored_position(shard, np.arange(low, high))
                found.append(shard.ids(places[0], places[-1] + 1)[places - places[0]])
            else:
                found.append(shard.ids(low, high))
        return found[0] if len(found) == 1 else np.concatenate([self.shards[0].ids(0, 0), *found])

    def columns(self, start: int, stop: int) -> dict[str, Array]:
        """Those that all the shards have."""
        pieces = list(self._pieces(start, stop)) or [(self.shards[0], 0, 0)]
        names = [] if self.lead else [column.name for column in self.shards[0].columns[1:]]
        return {
            name: np.concatenate(
                [column.read(low, high) for shard, low, high in pieces if (column := shard.column(name))]
            )
            for name in names
            if all(shard.column(name) for shard in self.shards)
        }

    def cuts(self, start: int, stop: int) -> Array:
        """The positions after `start`, up to and including `stop`, where a new document begins."""
        marks = self.marks
        low = max(0, start - 1)
        is_mark = self.ids(low, stop + 1) == marks.separator
        places = np.flatnonzero(is_mark)
        if marks.separator_leads:
            cuts = places + low
        elif marks.paired:  # between the end mark and the BOS after it
            cuts = places[1:][np.diff(places) == 1] + low
        else:
            cuts = places + low + 1
        return np.asarray(cuts[(cuts > start) & (cuts <= stop)])

    def boundary(self, position: int) -> int:
        """The first document boundary from here on; the position itself where none is near."""
        if self.marks.separator is None or not 0 < position < self.length:
            return min(position, self.length)
        start, step = position - 1, _STEP
        while start < position + LONGEST_DOCUMENT:
            if len(cuts := self.cuts(start, start + step)):
                return int(cuts[0])
            if (start := start + step) >= self.length:
                return self.length
            step = min(2 * step, 1 << 22)
        return position


@dataclass(frozen=True)
class StreamPart:
    stream: Stream
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def marks(self) -> Conventions:
        return self.stream.marks

    def between(self, start: int, stop: int) -> "StreamPart":
        return StreamPart(self.stream, start, stop)

    def located(self) -> tuple[int, Batch]:
        stream = self.stream
        start, stop = stream.boundary(self.start), stream.boundary(self.stop)
        ends = stream.cuts(start, stop) if stream.marks.separator is not None else np.zeros(0, np.int64)
        if start < stop == stream.length and stop not in ends[-1:]:
            ends = np.append(ends, stop)
        return start, Batch(
            stream.ids(start, stop), ends - start, np.arange(1, len(ends) + 1), stream.columns(start, stop)
        )


def _table(shard: Shard) -> StoredArray | None:
    return shard.document_starts if shard.documents else None


@dataclass(frozen=True)
class SequencePart:
    shard: Shard
    marks: Conventions
    start: int  # entries of the document table where there is one, else sequences
    stop: int

    @property
    def sequences(self) -> tuple[int, int]:
        table = _table(self.shard)
        if table is None:
            return self.start, self.stop
        return table.at(self.start), min(table.at(self.stop), self.shard.readable_sequences)

    @property
    def size(self) -> int:
        first, stop = map(self.shard.boundaries.offset, self.sequences)
        return stop - first

    def between(self, start: int, stop: int) -> "SequencePart":
        return replace(self, start=start, stop=stop)

    def _values(self, column: Column, offsets: Array) -> Array:
        first, last = self.sequences
        values = column.read(offsets[0], offsets[-1])
        own = column.index.offsets(first, last) if column.index and last <= column.index.count else offsets
        if len(values) != offsets[-1] - offsets[0] or not np.array_equal(own, offsets):
            raise ShardlensError(
                f"{self.shard.path} has other lengths in {column.name} than in its ids, past sequence {first:,}.",
                "They are from different runs, or one is cut. Copy or write both again.",
            )
        return values

    def located(self) -> tuple[int, Batch]:
        shard, (first, last) = self.shard, self.sequences
        start, rows = shard.boundaries.offset(first), shard.sequences(first, last)
        columns = {column.name: self._values(column, rows.offsets + start) for column in shard.columns[1:]}
        fields = shard.table.read(first, last) if shard.table and shard.table.fields else None
        batch = replace(Batch.of(rows), columns=columns, fields=fields)
        if table := _table(shard):
            batch = replace(batch, documents=np.minimum(table.read(self.start + 1, self.stop + 1), last) - first)
        return start, replace(batch, modes=shard.modes.read(first, last)) if shard.modes else batch


Part = StreamPart | SequencePart
Segment = Callable[[int], Iterator[Part]]


def whole_documents(part: Part) -> Batch:
    """For work that needs each document in one piece."""
    batch = part.located()[1]
    if batch.is_open or batch.rows.lengths.max(initial=0) > LONGEST_DOCUMENT:
        raise ShardlensError(
            f"A document is longer than the limit of {LONGEST_DOCUMENT:,} tokens, or the shard has no end marks.",
            "If another id separates its documents, name it with --eos.",
        )
    return batch


def sequence_parts(shard: Shard, marks: Conventions, size: int) -> Iterator[SequencePart]:
    index, readable = shard.boundaries, shard.readable_sequences
    cuts = [*(index.ended_by(token) for token in range(size, index.offset(readable), size)), readable]
    if table := _table(shard):
        last = len(table) - 1 if readable == index.count else bisect_left(range(len(table)), readable, key=table.at)
        cuts = [*(bisect_left(range(last), cut, key=table.at) for cut in cuts[:-1]), last]
    return (SequencePart(shard, marks, *span) for span in pairwise(dict.fromkeys([0, *cuts])))


def stream_parts(stream: Stream, size: int) -> Iterator[StreamPart]:
    if stream.marks.separator is None and stream.length <= LONGEST_DOCUMENT:
        size = LONGEST_DOCUMENT
    return (StreamPart(stream, start, min(start + size, stream.length)) for start in range(0, stream.length, size))


def segments(shards: Sequence[tuple[Shard, Conventions]], keep_rows: bool = False) -> Iterator[Segment]:
    """Packed neighbours are read as one stream and cut at their marks; the rest follow their index."""

    def kind(item: tuple[Shard, Conventions]) -> tuple[bool, object]:
        shard, marks = item
        packed = marks.is_packed(shard) and (shard.index is None or not (keep_rows or marks.separator is None))
        return packed, (marks.separator, marks.row_bos, shard.dtype) if packed else id(item)

    for (packed, _), group in groupby(shards, kind):
        members = list(group)
        if packed:
            yield partial(stream_parts, Stream(tuple(shard for shard, _ in members), members[0][1]))
        else:
            yield partial(sequence_parts, *members[0])


def parts_of(shards: Sequence[tuple[Shard, Conventions]], size: int) -> Iterator[Part]:
    return (part for segment in segments(shards) for part in segment(size))
