"""Rows that are read on demand: a group of them, and groups or files back to back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of
from shardlens.storage import StoredArray

Values = Array | StoredArray  # the latter where they lie in a file as they are, and are not read yet
GLANCE = 1024  # rows whose offsets are cheaper to read than to bisect


class Sizes(NamedTuple):
    rows: int
    tokens: Mapping[str, int]  # in each list of numbers that was counted


@frozen
class RowSet:
    """Rows and tokens are counted from its own start, and no range that it is asked for is empty or past its end."""

    sizes: Sizes = field(compare=False, repr=False)

    def offsets(self, column: str, start: int, stop: int) -> Array:
        """Of rows `start` to `stop`, both included, so these two may be equal."""
        raise NotImplementedError

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        raise NotImplementedError

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        """As Arrow tables."""
        raise NotImplementedError

    def ended_by(self, column: str, token: int) -> int:
        """The row that holds a token."""
        low, high = 0, self.sizes.rows
        while high - low > GLANCE:
            middle = (low + high) // 2
            low, high = (middle, high) if self.offsets(column, middle, middle)[0] <= token else (low, middle)
        return low + int(np.searchsorted(self.offsets(column, low, high)[1:], token, side="right"))


@frozen(eq=False)
class Starts:
    """Where each of some parts starts, and where the last one ends."""

    rows: Array
    tokens: Mapping[str, Array]

    @staticmethod
    def of(parts: Sequence[Sizes]) -> "Starts":
        names = dict.fromkeys(name for part in parts for name in part.tokens)
        tokens = {name: offsets_of(np.array([it.tokens.get(name, 0) for it in parts], np.int64)) for name in names}
        return Starts(offsets_of(np.array([part.rows for part in parts], np.int64)), tokens)

    def between(self, first: int, stop: int) -> Sizes:
        tokens = {name: int(starts[stop] - starts[first]) for name, starts in self.tokens.items()}
        return Sizes(int(self.rows[stop] - self.rows[first]), tokens)

    @property
    def total(self) -> Sizes:
        return self.between(0, -1)


def _holder(starts: Array, position: int) -> int:
    return int(starts.searchsorted(position, side="right")) - 1


def _touched(starts: Array, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each part that holds some of a range, with the range counted from that part's start."""
    while start < min(stop, starts[-1]):
        part = _holder(starts, start)
        first, end = int(starts[part]), int(starts[part + 1])
        yield part, start - first, min(stop, end) - first
        start = end


@frozen
class Chain(RowSet):
    """Parts back to back. They are made when they are needed, so that a part costs only a few numbers."""

    starts: Starts = field(compare=False, repr=False)

    def part(self, number: int, sizes: Sizes) -> RowSet:
        raise NotImplementedError

    def _part(self, number: int) -> RowSet:
        return self.part(number, self.starts.between(number, number + 1))

    def offsets(self, column: str, start: int, stop: int) -> Array:
        rows, number = self.starts.rows, _holder(self.starts.rows, start)
        if (tokens := self.starts.tokens.get(column)) is None:
            return np.zeros(stop - start + 1, np.int64)
        if start == stop and rows[number] == start:  # known without a read
            return tokens[number : number + 1]
        touched = list(_touched(rows, start, stop)) or [(number, start - int(rows[number]), stop - int(rows[number]))]
        found = [self._part(part).offsets(column, *span).astype(np.int64) + tokens[part] for part, *span in touched]
        return np.concatenate([found[0], *(offsets[1:] for offsets in found[1:])])

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        for part, *span in _touched(self.starts.tokens[column], start, stop):
            yield from self._part(part).values(column, *span)

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        for part, *span in _touched(self.starts.rows, start, stop):
            yield from self._part(part).fields(names, *span)

    def ended_by(self, column: str, token: int) -> int:
        """Looks in one part only, since each look may decode."""
        if token >= self.sizes.tokens.get(column, 0):
            return self.sizes.rows
        tokens = self.starts.tokens[column]
        part = _holder(tokens, token := max(token, 0))
        return int(self.starts.rows[part]) + self._part(part).ended_by(column, token - int(tokens[part]))


@frozen
class Series(Chain):
    parts: tuple[RowSet, ...]

    @staticmethod
    def of(parts: Sequence[RowSet]) -> "Series":
        starts = Starts.of([part.sizes for part in parts])
        return Series(starts.total, starts, tuple(parts))

    def _part(self, number: int) -> RowSet:
        return self.parts[number]


@frozen
class View(RowSet):
    """Other rows, or the first of them."""

    def viewed(self) -> RowSet:
        raise NotImplementedError

    def offsets(self, column: str, start: int, stop: int) -> Array:
        return self.viewed().offsets(column, start, stop)

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        return self.viewed().values(column, start, stop)

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        return self.viewed().fields(names, start, stop)

    def ended_by(self, column: str, token: int) -> int:
        return self.viewed().ended_by(column, token)


@frozen
class Head(View):
    whole: RowSet

    @staticmethod
    def of(whole: RowSet, rows: int) -> "Head":
        tokens = {name: int(whole.offsets(name, rows, rows)[0]) for name in whole.sizes.tokens}
        return Head(Sizes(rows, tokens), whole)

    def viewed(self) -> RowSet:
        return self.whole
