"""Rows of unequal length, held as one flat array so that no work needs a loop per token."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise

import numpy as np

from shardlens.frozen import frozen
from shardlens.storage.source import Array as Array

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def positions_of(starts: Array, lengths: Array) -> Array:
    """Every position of every range, in order."""
    offsets = offsets_of(lengths)
    positions: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return positions


def true_runs(mask: Array) -> Array:
    """The (start, stop) of each run of True, as rows."""
    framed = np.zeros(len(mask) + 2, bool)
    framed[1:-1] = mask
    return np.flatnonzero(framed[1:] != framed[:-1]).reshape(-1, 2)


def batches_of(offsets: Array, size: int) -> Iterator[tuple[int, int]]:
    """Rows, as the first and the stop of each batch of about so many values."""
    cuts = offsets.searchsorted(range(offsets[0] + size, offsets[-1], size)).tolist()
    return pairwise(dict.fromkeys([0, *cuts, len(offsets) - 1]))


def occurrences(values: Array, value: int | None) -> int:
    """NumPy would compare with None one element at a time."""
    return 0 if value is None else int(np.count_nonzero(values == value))


def frequency(values: Array, value: int | None) -> float:
    return occurrences(values, value) / max(len(values), 1)


def distinct(values: Array) -> Array:
    """In order. Where most values differ, `numpy.unique` takes many times as long."""
    values = np.sort(values)
    return np.asarray(values[np.append(True, values[1:] != values[:-1])[: len(values)]])


def commonest(values: Array) -> tuple[int, float]:
    """The most frequent value and its share."""
    if not len(values):
        return -1, 0.0
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()]), float(counts.max() / len(values))


@frozen
class Ragged:
    values: Array
    offsets: Array  # one more than there are rows, from 0

    @staticmethod
    def of_lists(rows: Sequence[Sequence[int]]) -> "Ragged":
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return Ragged(np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]), offsets)

    @staticmethod
    def of_arrays(rows: Sequence[Array]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Ragged(np.concatenate(rows) if rows else np.zeros(0, np.int32), offsets_of(lengths))

    @staticmethod
    def join(parts: Sequence["Ragged"]) -> "Ragged":
        if len(parts) <= 1:
            return parts[0] if parts else Ragged.of_lists([])
        lengths = np.concatenate([part.lengths for part in parts])
        return Ragged(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Array]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def between(self, start: int, stop: int) -> "Ragged":
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: Array) -> "Ragged":
        lengths = self.lengths[rows]
        return Ragged(self.values[positions_of(self.offsets[rows], lengths)], offsets_of(lengths))

    def keep(self, mask: Array) -> "Ragged":
        """The same rows without the values where `mask` is False."""
        dropped = np.flatnonzero(~mask)
        return Ragged(self.values[mask], self.offsets - np.searchsorted(dropped, self.offsets))

    def insert(self, rows: Array, columns: Array, values: Array | int) -> "Ragged":
        """Insert a value before each (row, column); those given must be in order."""
        lengths = self.lengths + np.bincount(rows, minlength=len(self))
        return Ragged(np.insert(self.values, self.offsets[rows] + columns, values), offsets_of(lengths))

    def wrap(self, before: Sequence[int], after: Sequence[int]) -> "Ragged":
        """Put ids around every row."""
        if not before and not after:
            return self
        sides = [0] * len(before) + [1] * len(after)
        rows = np.repeat(np.arange(len(self)), len(sides))
        return self.insert(rows, np.outer(self.lengths, sides).ravel(), np.tile([*before, *after], len(self)))

    def rows_with(self, mask: Array) -> Array:
        """The rows that hold a value where `mask` is True."""
        return np.unique(np.searchsorted(self.offsets, np.flatnonzero(mask), side="right") - 1)

    def replace_rows(self, rows: Array, others: "Ragged") -> "Ragged":
        replaced = list(self)
        for row, other in zip(rows.tolist(), others, strict=True):
            replaced[row] = other
        return Ragged.of_arrays(replaced)


def are_among(values: Array, tokens: tuple[int, ...]) -> Array:
    """For a few tokens, which `numpy.isin` would be slower to find."""
    return reduce(np.logical_or, (values == token for token in tokens), np.zeros(values.shape, bool))
