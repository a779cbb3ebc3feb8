"""Packed shards read end to end, and cut into documents at their marks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from itertools import accumulate

import numpy as np

from shardlens.dataset import padding
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Span, spans
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Shard

LONGEST_DOCUMENT = 1 << 25  # tokens; a long novel has under a million
_FIRST_LOOK, _LONGEST_LOOK = 1 << 14, 1 << 22  # for the next mark: most documents end within the first
_LONGEST_PADDED_ROW = 1 << 20  # a longer one is no model's context, and is not read whole
_COUNTED_TOKENS = 1 << 18  # a count of documents is kept for so many, and they are read again to find one


@frozen
class Stream:
    """Shards end to end, without their fill, and without the BOS or the repeated id that their rows start with."""

    shards: tuple[Shard, ...]
    conventions: Conventions

    @property
    def _lead(self) -> int:
        return int(self.conventions.row_bos) + int(self.conventions.row_overlap)

    @property
    def _first(self) -> int:
        """The first row of all has no row before it to repeat."""
        return int(self.conventions.row_overlap)

    def _length_of(self, shard: Shard) -> int:
        if not self._lead:
            return shard.readable_tokens - self.conventions.fill_of(shard)
        rows = shard.readable_sequences
        return shard.boundaries.offset(rows) - self._lead * rows

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(map(self._length_of, self.shards), initial=self._first))

    @property
    def length(self) -> int:
        return self._starts[-1]

    def _in_file(self, shard: Shard, position: Array) -> Array:
        """Where a position, counted from the shard's first id that is no lead, lies in its file."""
        if not self._lead:
            return position
        row = shard.row_length or shard.boundaries.offset(1)
        return np.asarray(position + (position // (row - self._lead) + 1) * self._lead)

    def stored(self, position: Array, number: int = 0) -> Array:
        """Where positions that lie in one of its shards lie in that one's file."""
        in_file = self._in_file(self.shards[number], position - self._starts[number])
        return np.where(position < self._first, int(self.conventions.row_bos), in_file)

    def span_of(self, number: int) -> Span:
        """The positions that lie in one of its shards."""
        return Span(self._starts[number] if number else 0, self._starts[number + 1])

    def shard_at(self, position: Array) -> Array:
        """The number of the shard that holds each."""
        return np.asarray(np.searchsorted(self._starts[1:-1], position, side="right"))

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[Shard, int, int]]:
        for number in range(max(0, bisect_right(self._starts, start) - 1), len(self.shards)):
            first, end = self._starts[number : number + 2]
            if first >= stop:
                return
            if first < end and start < stop:
                yield self.shards[number], max(start - first, 0), min(stop, end) - first

    def ids(self, start: int, stop: int) -> Array:
        found = [self.shards[0].ids(self._lead - 1, self._lead)] if start < self._first <= stop else []
        for shard, low, high in self._pieces(start, stop):
            if self._lead:
                places = self._in_file(shard, np.arange(low, high))
                found.append(shard.ids(places[0], places[-1] + 1)[places - places[0]])
            else:
                found.append(shard.ids(low, high))
        return found[0] if len(found) == 1 else np.concatenate([self.shards[0].ids(0, 0), *found])

    def columns(self, start: int, stop: int) -> dict[str, Array]:
        """Beside the ids. They line up only where no row starts with extra ids."""
        found = defaultdict(list)
        for shard, low, high in list(self._pieces(start, stop)) or [(self.shards[0], 0, 0)]:
            for column in () if self._lead else shard.columns[1:]:
                found[column.name].append(column.read(low, high))
        return {name: np.concatenate(pieces) for name, pieces in found.items()}

    def padding(self, start: int, stop: int) -> Array:
        """True for the ids that only fill a row up."""
        conventions, found = self.conventions, [np.zeros(self._first if start == 0 else 0, bool)]
        for shard, low, high in self._pieces(start, stop):
            found.append(is_padding := np.zeros(high - low, bool))
            if shard.row_length and shard.row_length <= _LONGEST_PADDED_ROW:
                body, eos = shard.row_length - self._lead, None if conventions.separator_leads else conventions.eos
                first, stop = low // body, min(-(-high // body), shard.readable_tokens // shard.row_length)
                rows = padding.in_packed_rows(shard, first, stop, conventions.usual_pads, eos)
                known = rows[:, self._lead :].ravel()[low - first * body : high - first * body]
                is_padding[: len(known)] = known
        return np.concatenate(found)

    def without_padding(self, start: int, batch: Batch) -> Batch:
        """For the documents that were read from a position on."""
        is_padding = self.padding(start, start + len(batch.ids))
        return batch.keep_tokens(~is_padding) if is_padding.any() else batch

    def cuts(self, start: int, stop: int) -> Array:
        """The positions after `start`, up to and including `stop`, where a new document begins."""
        if self.conventions.separator is None:
            return np.zeros(0, np.int64)
        low, opening = max(0, start - 1), self.conventions.opening
        cuts = self.conventions.cuts_in(self.ids(low, stop + (len(opening.ids) if opening else 1))) + low
        if (shard := self.shards[0]).layout.shuffled and shard.row_length:  # the next row goes on with another text
            body = shard.row_length - self._lead
            cuts = np.union1d(cuts, np.arange(start // body * body, min(stop, self.length) + 1, body))
        return np.asarray(cuts[(cuts > start) & (cuts <= stop)])

    def document_ends(self, span: Span) -> Array:
        """The cuts in a span, and the end of the stream, which closes the last document whatever its last id."""
        ends = self.cuts(*span)
        closes = span.start < span.stop == self.length and span.stop not in ends[-1:]
        return np.append(ends, span.stop) if closes else ends

    def boundary(self, position: int) -> int:
        """The first document boundary from here on; the position itself where none is near."""
        if self.conventions.separator is None or not 0 < position < self.length:
            return min(position, self.length)
        start, step = position - 1, _FIRST_LOOK
        while start < position + LONGEST_DOCUMENT:
            if len(cuts := self.cuts(start, start + step)):
                return int(cuts[0])
            if (start := start + step) >= self.length:
                return self.length
            step = min(2 * step, _LONGEST_LOOK)
        return position

    def parts(self, size: int) -> Iterator["StreamPart"]:
        if self.conventions.separator is None and self.length <= LONGEST_DOCUMENT:
            size = LONGEST_DOCUMENT
        return (StreamPart(self, *span) for span in spans(self.length, size))

    @cached_property
    def documents(self) -> Boundaries:
        """Reads the whole stream, to count them."""
        counts = (len(self.document_ends(span)) for span in spans(self.length, _COUNTED_TOKENS))
        before = tuple(accumulate(counts, initial=0))
        return _MarkedDocuments(before[-1], self, before)

    def document(self, number: int) -> Batch:
        start, stop = self.documents.span(number)
        return self.without_padding(start, Batch.of(Ragged.of_arrays([self.ids(start, stop)])))


@frozen
class _MarkedDocuments(Boundaries):
    stream: Stream
    before: tuple[int, ...] = field(repr=False)  # the documents that end before each counted span

    def offsets(self, start: int, stop: int) -> Array:
        first = bisect_right(self.before, max(start - 1, 0)) - 1
        last = bisect_right(self.before, stop - 1)
        span = Span(first * _COUNTED_TOKENS, min(last * _COUNTED_TOKENS, self.stream.length))
        return np.append(0, self.stream.document_ends(span))[start - self.before[first] : stop - self.before[first] + 1]

    def ended_by(self, token: int) -> int:
        token = min(token, self.stream.length)
        first = max(token - 1, 0) // _COUNTED_TOKENS
        return self.before[first] + len(self.stream.document_ends(Span(first * _COUNTED_TOKENS, token)))


@frozen
class StreamPart:
    """The documents that start between two positions."""

    stream: Stream
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def conventions(self) -> Conventions:
        return self.stream.conventions

    def between(self, start: int, stop: int) -> "StreamPart":
        return StreamPart(self.stream, start, stop)

    def located(self) -> tuple[int, Batch]:
        span = Span(self.stream.boundary(self.start), self.stream.boundary(self.stop))
        ends = self.stream.document_ends(span) - span.start
        return span.start, Batch(self.stream.ids(*span), ends, np.arange(1, len(ends) + 1), self.stream.columns(*span))
