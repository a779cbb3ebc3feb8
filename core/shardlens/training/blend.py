"""Which source each position of a run draws from.

The trainers go through the positions one by one, and give each to the source that is furthest behind its weight.
The counts so far are that loop's only state, and it forgets a wrong one. So a position is reached by a short run-up
from two guesses that are far apart, which is lengthened until they have become one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from shardlens.dataset.passes import Span, spans
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array

_RUN_UP_TURNS = 4  # of the rarest source
_LONGEST_RUN_UP, _SHORT_RUN_UP = 1 << 24, 1 << 16  # positions: minutes of work, and half a second
_BLOCK = 1024  # positions that are worked out together, at least
_CELLS, _STORED_CHUNK = 1 << 22, 1 << 22  # array entries held at a time
_SOURCE_BITS = 24  # of a key that also holds a sample
_HALVES = float((1 << 27) + 1)  # splits a double in two, so that products of the parts are exact


class Picker(Protocol):
    def picks(self, positions: Span) -> tuple[Array, Array]:
        """For each position its source, and which of that source's samples it is."""

    def positions_of(self, sources: Array, samples: Array, stop: int) -> Array:
        """Where each of some samples comes; -1 if not before `stop`."""


class _Search:
    """For the positions of some samples, among picks that come in parts."""

    def __init__(self, sources: Array, samples: Array) -> None:
        self._keys, self._inverse = np.unique(samples << _SOURCE_BITS | sources, return_inverse=True)
        self._found = np.full(len(self._keys), -1)

    def see(self, positions: Array, sources: Array, samples: Array) -> None:
        is_wanted = np.isin(keys := samples.astype(np.int64) << _SOURCE_BITS | sources, self._keys)
        self._found[np.searchsorted(self._keys, keys[is_wanted])] = positions[is_wanted]

    @property
    def found(self) -> Array:
        return np.asarray(self._found[self._inverse])


def normalized(weights: Array) -> Array:
    total = np.sum(weights)
    return weights / total if total else weights


def _product_error(a: Array, b: Array, product: Array) -> Array:
    a_high, b_high = (x * _HALVES - (x * _HALVES - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return np.asarray(a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)


@dataclass(frozen=True, eq=False)
class Blend:
    """Round weights tie often, so their last bit matters, and so does where the compiled loop rounds."""

    weights: Array
    fused: bool = False  # multiplying and subtracting round once, as in GCC's builds for Arm

    def _advance(self, taken: Array, starts: Array, steps: int) -> Iterator[tuple[Array, Array]]:
        """Each row of `taken` is a state, which changes in place. Gives the picks of each step."""
        rows, position = np.arange(len(taken)), starts.astype(np.float64)[:, None]
        for _ in range(steps):
            scale = np.maximum(position, 1.0)
            behind = (due := self.weights * scale) - taken
            if self.fused:
                behind += _product_error(self.weights, scale, due)
            sources = behind.argmax(axis=1)
            samples = taken[rows, sources]
            taken[rows, sources] = samples + 1
            position += 1
            yield sources, samples

    @property
    def _run_up(self) -> float:
        """A source of weight 0 can win a tie once, which is never forgotten."""
        return float(np.ceil(_RUN_UP_TURNS / least)) if (least := float(self.weights.min())) > 0 else math.inf

    def _rounded(self, positions: Array, sign: int = 1) -> Array:
        """Counts that add up to each position. The largest remainders are rounded up or, with -1, the smallest."""
        remainders, counts = np.modf(self.weights * positions[:, None])
        ranks = np.argsort(np.argsort(-sign * remainders, axis=1), axis=1)
        return np.asarray(counts + (ranks < (positions - counts.sum(axis=1))[:, None]))

    def _taken_before(self, positions: Array, run_up: float) -> Array:
        steps = int(min(run_up, positions.min()))
        if steps > _LONGEST_RUN_UP:
            raise ShardlensError(
                f"With a weight of {self.weights.min():.2g}, the blend can be followed for only "
                f"{_LONGEST_RUN_UP:,} samples.",
                "Ask for an earlier iteration.",
            )
        starts = positions - steps
        taken = np.concatenate([self._rounded(starts), self._rounded(starts, -1)])
        for _ in self._advance(taken, np.tile(starts, 2), steps):
            pass
        first, second = np.split(taken, 2)
        unsure = np.any(first != second, axis=1) | ((steps < run_up) & (starts > 0))
        if unsure.any():
            first[unsure] = self._taken_before(positions[unsure], run_up * (1 + (steps == run_up)))
        return first

    def _picks(self, starts: Array, length: int) -> tuple[Array, Array]:
        sources, samples = np.empty((2, len(starts), length), np.int64)
        for step, picked in enumerate(self._advance(self._taken_before(starts, self._run_up), starts, length)):
            sources[:, step], samples[:, step] = picked
        return sources, samples

    def picks(self, positions: Span) -> tuple[Array, Array]:
        length = positions.size if self._run_up > _BLOCK else min(positions.size, _BLOCK)
        sources, samples = self._picks(np.arange(*positions, length), length)
        return sources.ravel()[: positions.size], samples.ravel()[: positions.size]

    def positions_of(self, sources: Array, samples: Array, stop: int) -> Array:
        length, search = int(min(max(self._run_up, _BLOCK), stop, _CELLS)), _Search(sources, samples)
        earliest = np.clip(samples / np.maximum(self.weights[sources], 1 / stop) - 1, 0, stop)
        blocks, seen = earliest.astype(np.int64) // length, np.zeros(0, np.int64)
        while (is_open := (search.found < 0) & (blocks * length < stop)).any():
            wanted = np.setdiff1d(blocks[is_open], seen)
            for low, high in spans(len(wanted), max(1, _CELLS // max(length, len(self.weights)))):
                starts = wanted[low:high] * length
                search.see(starts[:, None] + np.arange(length), *self._picks(starts, length))
            blocks, seen = blocks + 1, np.union1d(seen, wanted)
        return np.where(search.found < stop, search.found, -1)

    def counts(self, total: int) -> Array:
        """The samples of each source among the first positions. Beside a very small weight, each may be off by one."""
        positions = np.array([total])
        is_quick = min(total, self._run_up) <= _SHORT_RUN_UP
        counts = self._taken_before(positions, self._run_up) if is_quick else self._rounded(positions)
        return np.asarray(counts[0] * self.weights.any(), np.int64)


@dataclass(frozen=True, eq=False)
class StoredBlend:
    """As the trainer wrote it down."""

    sources: Array
    samples: Array

    @staticmethod
    def load(files: Sequence[Path], size: int) -> "StoredBlend":
        """Raises ValueError or EOFError for a file that is not whole."""
        arrays = [np.load(path, "r", allow_pickle=False) for path in files]
        if any(array.shape != (size,) or array.dtype.kind != "i" for array in arrays):
            raise ValueError("not a blend of this size")
        return StoredBlend(*arrays)

    def picks(self, positions: Span) -> tuple[Array, Array]:
        return np.array(self.sources[slice(*positions)]), np.array(self.samples[slice(*positions)])

    def positions_of(self, sources: Array, samples: Array, stop: int) -> Array:
        search = _Search(sources, samples)
        for span in spans(min(stop, len(self.sources)), _STORED_CHUNK):
            search.see(np.arange(*span), *self.picks(span))
        return search.found
