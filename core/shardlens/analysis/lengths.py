"""Distributions of lengths, in memory that doesn't grow with their number, and what training makes of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shardlens import wording
from shardlens.frozen import frozen
from shardlens.shards.boundaries import CHUNK, Boundaries
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage.memory import remembering

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
_EXTREMES = 5


@frozen
class Place:
    length: int
    path: str
    sequence: int
    offset: int


@frozen(eq=False)
class Distribution:
    values: Array  # the distinct lengths, ascending
    counts: Array  # of a sample, scaled up to the whole, so that shards of any sizes can be added
    shortest: tuple[Place, ...]
    longest: tuple[Place, ...]
    sampled: bool = False

    @property
    def count(self) -> int:
        return int(self.counts.sum().round())

    @property
    def tokens(self) -> int:
        return int(np.round(self.values @ self.counts))

    def percentile(self, percent: float) -> int | float:
        """As `numpy.percentile` gives it."""
        rank = percent / 100 * (self.count - 1)
        places = np.searchsorted(np.cumsum(self.counts), [np.floor(rank), np.ceil(rank)], side="right")
        low, high = self.values.take(places, mode="clip")
        value = float(low + (high - low) * (rank % 1))
        return int(value) if value.is_integer() else round(value, 2)

    def summary(self) -> dict[str, int | float | None]:
        if not self.count:
            return dict.fromkeys(("min", "median", "max", "mean"))
        mean = round(self.tokens / self.count, 2)
        others = {f"p{percent}": self.percentile(percent) for percent in PERCENTILES if percent != 50}
        return {
            "min": int(self.values[0]),
            "median": self.percentile(50),
            "max": int(self.values[-1]),
            "mean": mean,
            **others,
        }

    def histogram(self, edges: Array) -> Array:
        return np.histogram(self.values, edges, weights=self.counts)[0]


def bin_edges(distributions: Iterable[Distribution], logarithmic: bool, bins: int = 60) -> Array:
    """Whole-number edges that several distributions share."""
    filled = [found for found in distributions if found.count]
    low, high = (
        min((int(f.values[0]) for f in filled), default=0),
        max((int(f.values[-1]) for f in filled), default=0) + 1,
    )
    if logarithmic:
        return np.unique(
            np.concatenate([[low, high], np.geomspace(max(low, 1), max(high, 2), bins + 1).astype(np.int64)])
        )
    step = -(-(high - low) // bins)
    return np.arange(low, high + step, step)


def _summed(values: Iterable[Array], counts: Iterable[Array]) -> tuple[Array, Array]:
    distinct, which = np.unique(np.concatenate(list(values)), return_inverse=True)
    weights = np.concatenate(list(counts))
    return distinct, np.bincount(which, weights).astype(weights.dtype)


def together(parts: Sequence[Distribution]) -> Distribution:
    shortest = sorted((place for part in parts for place in part.shortest), key=lambda place: place.length)
    longest = sorted((place for part in parts for place in part.longest), key=lambda place: -place.length)
    values, counts = _summed((part.values for part in parts), (part.counts for part in parts))
    sampled = any(part.sampled for part in parts)
    return Distribution(values, counts, tuple(shortest[:_EXTREMES]), tuple(longest[:_EXTREMES]), sampled)


class Tally:
    """Of one shard. What is not all there is left out."""

    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self.values = self.counts = np.zeros(0, np.int64)
        self.extremes = np.zeros((0, 2), np.int64)  # rows of length and start

    def add(self, starts: Array, stops: Array, lengths: Array) -> None:
        """Where some lie in the file, and how long they are without what is no part of them."""
        if not (present := self.shard.are_present(starts, stops)).all():
            starts, lengths = starts[present], lengths[present]
        distinct, number = np.unique(lengths, return_counts=True)
        self.values, self.counts = _summed((self.values, distinct), (self.counts, number))
        chosen = np.arange(len(lengths))
        if len(lengths) > 2 * _EXTREMES:
            low, high = distinct[np.searchsorted(np.cumsum(number), [_EXTREMES, len(lengths) - _EXTREMES + 1])]
            masks = (lengths < low, lengths == low, lengths == high, lengths > high)
            chosen = np.unique(np.concatenate([np.flatnonzero(mask)[:_EXTREMES] for mask in masks]))
        self.extremes = np.concatenate([self.extremes, np.column_stack([lengths[chosen], starts[chosen]])])

    def add_neighbours(self, offsets: Array) -> None:
        self.add(offsets[:-1], offsets[1:], np.diff(offsets))

    def _places(self, order: Array) -> Iterator[Place]:
        index = self.shard.boundaries
        for length, start in self.extremes[np.argsort(order, kind="stable")[:_EXTREMES]].tolist():
            sequence = min(index.ended_by(start), index.count - 1)
            if length == 0 and sequence and index.offset(sequence - 1) == start:
                sequence -= 1
            yield Place(length, self.shard.path, sequence, start - index.offset(sequence))

    def distribution(self) -> Distribution:
        shortest, longest = (tuple(self._places(sign * self.extremes[:, 0])) for sign in (1, -1))
        return Distribution(self.values, self.counts, shortest, longest)


def of_index(shard: Shard, index: Boundaries) -> Distribution:
    tally = Tally(shard)
    for _, offsets in index.chunks(index.ended_by(shard.stored_tokens)):
        tally.add_neighbours(offsets)
    return tally.distribution()


@remembering(32)
def of_sequences(shard: Shard) -> Distribution:
    index, row, count = shard.boundaries, shard.row_length, shard.readable_sequences
    if not row or count <= CHUNK or shard.gaps:
        return of_index(shard, index)
    tally = Tally(shard)  # equal rows need no second reading
    for first, stop in ((0, _EXTREMES), (count - 1, count)):
        tally.add_neighbours(index.offsets(first, stop))
    tally.counts += (tally.values == row) * (count - tally.counts.sum())
    return tally.distribution()


@dataclass(frozen=True)
class Training:
    """What a sequence length and a batch size make of a shard."""

    seq_len: int
    batch_size: int
    steps_packed: int  # an epoch, with the documents joined end to end
    # The rest are None where the documents could not be told apart.
    steps_padded: int | None = None  # with one document in each row
    padding_share: float | None = None  # of those rows' slots
    truncated_share: float | None = None  # of the tokens
    truncated_documents: int | None = None
    # These are None where nothing says which tokens are trained.
    trained_tokens_cut: int | None = None
    answers_shortened: int | None = None  # examples that lose some of their trained tokens
    answers_lost: int | None = None  # those of them that lose all

    @property
    def answers_cut_off(self) -> str:
        """In words."""
        if self.trained_tokens_cut is None:
            return ""
        if not self.answers_shortened:
            return f"A maximum length of {self.seq_len:,} cuts off no trained token."
        return (
            f"A maximum length of {self.seq_len:,} cuts off {wording.count(self.trained_tokens_cut, 'trained token')}: "
            f"{wording.count(self.answers_shortened, 'example')} would lose the end of the answer, and "
            f"{self.answers_lost:,} of those all of it."
        )


def training(documents: Distribution | None, tokens: int, seq_len: int, batch_size: int) -> Training:
    """`tokens` are those of the documents, without padding."""
    packed = Training(seq_len, batch_size, tokens // (seq_len * batch_size))
    if documents is None:
        return packed
    kept, slots = int(np.minimum(documents.values, seq_len) @ documents.counts), documents.count * seq_len
    return replace(
        packed,
        steps_padded=documents.count // batch_size,
        padding_share=round(1 - kept / slots, 4) if slots else 0.0,
        truncated_share=round(1 - kept / tokens, 4) if tokens else 0.0,
        truncated_documents=int(documents.counts[documents.values > seq_len].sum()),
    )
