"""How long a shard's sequences and documents are, in memory that doesn't grow with their number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pass, Pool, Progress, Span, no_progress, spans
from shardlens.dataset.streams import Stream
from shardlens.shards.boundaries import CHUNK, Boundaries
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
_EXTREMES = 5
_SAMPLED_PARTS, _SAMPLED_TOKENS = 8, 1 << 17  # about a thousand documents
_PART_TOKENS = 1 << 22


@dataclass(frozen=True)
class Place:
    length: int
    sequence: int
    offset: int


@dataclass(frozen=True, eq=False)
class Distribution:
    values: Array  # the distinct lengths, ascending
    counts: Array
    shortest: tuple[Place, ...]
    longest: tuple[Place, ...]
    sampled: bool = False

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    def percentile(self, percent: float) -> int | float:
        """As `numpy.percentile` gives it."""
        rank = percent / 100 * (self.count - 1)
        low, high = self.values[np.searchsorted(np.cumsum(self.counts), [np.floor(rank), np.ceil(rank)], side="right")]
        value = float(low + (high - low) * (rank % 1))
        return int(value) if value.is_integer() else round(value, 2)

    def summary(self) -> dict[str, int | float | None]:
        if not self.count:
            return dict.fromkeys(("min", "median", "max", "mean"))
        mean = round(float(self.values @ self.counts) / self.count, 2)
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


class _Tally:
    def __init__(self) -> None:
        self.values = self.counts = np.zeros(0, np.int64)
        self.extremes = np.zeros((0, 2), np.int64)  # rows of length and start
        self.end = 0

    def add(self, offsets: Array) -> "_Tally":
        """The token offsets of some neighbours: one more than there are lengths."""
        lengths = np.diff(offsets)
        distinct, number = np.unique(lengths, return_counts=True)
        self.values, which = np.unique(np.append(self.values, distinct), return_inverse=True)
        self.counts = np.bincount(which, np.append(self.counts, number)).astype(np.int64)
        chosen = np.arange(len(lengths))
        if len(lengths) > 2 * _EXTREMES:
            low, high = distinct[np.searchsorted(np.cumsum(number), [_EXTREMES, len(lengths) - _EXTREMES + 1])]
            masks = (lengths < low, lengths == low, lengths == high, lengths > high)
            chosen = np.unique(np.concatenate([np.flatnonzero(mask)[:_EXTREMES] for mask in masks]))
        self.extremes = np.concatenate([self.extremes, np.column_stack([lengths[chosen], offsets[chosen]])])
        return self

    def extend(self, ends: Array) -> "_Tally":
        """The ends of those that follow on from the last."""
        offsets = np.append(self.end, ends)
        self.end = offsets[-1]
        return self.add(offsets)

    def _places(self, index: Boundaries, order: Array) -> Iterator[Place]:
        for length, start in self.extremes[np.argsort(order, kind="stable")[:_EXTREMES]].tolist():
            sequence = min(index.ended_by(start), index.count - 1)
            if length == 0 and sequence and index.offset(sequence - 1) == start:
                sequence -= 1
            yield Place(length, sequence, start - index.offset(sequence))

    def distribution(self, shard: Shard, sampled: bool = False) -> Distribution:
        lengths = self.extremes[:, 0]
        shortest, longest = (tuple(self._places(shard.boundaries, order)) for order in (lengths, -lengths))
        return Distribution(self.values, self.counts, shortest, longest, sampled)


def _of_index(shard: Shard, index: Boundaries) -> Distribution:
    return reduce(_Tally.add, (offsets for _, offsets in index.chunks()), _Tally()).distribution(shard)


@lru_cache(maxsize=32)
def of_sequences(shard: Shard) -> Distribution:
    """As the index declares them."""
    index, row = shard.boundaries, shard.row_length
    if row and index.count > CHUNK:  # equal rows need no second reading
        ends = _Tally().add(index.offsets(0, _EXTREMES)).add(index.offsets(index.count - 1, index.count))
        ends.counts += (ends.values == row) * (index.count - ends.counts.sum())
        return ends.distribution(shard)
    return _of_index(shard, index)


def _stored_cuts(stream: Stream, span: Span) -> Array:
    return stream.stored(stream.cuts(*span))


def of_documents(member: Member, sampled: bool, pool: Pool, progress: Progress = no_progress) -> Distribution:
    """From the index or, in packed rows and bare files, between the marks. Only those can be sampled."""
    shard, conventions = member.shard, member.conventions
    if not conventions.packed or conventions.separator is None:
        grouped = shard.documents not in (None, shard.boundaries.count)
        return _of_index(shard, shard.document_boundaries) if grouped else of_sequences(shard)
    stream = Stream((shard,), conventions)
    cuts, reads = partial(_stored_cuts, stream), min(_SAMPLED_PARTS, shard.data.seeks or _SAMPLED_PARTS)
    if sampled and stream.length > reads * _SAMPLED_TOKENS:
        starts = np.linspace(0, stream.length - _SAMPLED_TOKENS, reads).astype(np.int64).tolist()
        parts = [Span(start, start + _SAMPLED_TOKENS) for start in starts]
        return Pass(cuts, _Tally.add, _Tally()).run(parts, stream.length, pool).distribution(shard, sampled=True)
    tally = Pass(cuts, _Tally.extend, _Tally()).run(
        spans(stream.length - 1, _PART_TOKENS), stream.length, pool, progress
    )
    return tally.extend(np.array([shard.readable_tokens - conventions.fill_of(shard)])).distribution(shard)


@dataclass(frozen=True)
class Training:
    """What a sequence length and a batch size make of a shard."""

    seq_len: int
    batch_size: int
    steps_packed: int  # an epoch, with the documents joined end to end
    steps_padded: int  # with one document in each row
    padding_share: float  # of those rows' slots
    truncated_share: float  # of the tokens
    truncated_documents: int


def training(documents: Distribution, seq_len: int, batch_size: int) -> Training:
    tokens, kept = (
        int(documents.values @ documents.counts),
        int(np.minimum(documents.values, seq_len) @ documents.counts),
    )
    slots = documents.count * seq_len
    return Training(
        seq_len=seq_len,
        batch_size=batch_size,
        steps_packed=tokens // (seq_len * batch_size),
        steps_padded=documents.count // batch_size,
        padding_share=round(1 - kept / slots, 4) if slots else 0.0,
        truncated_share=round(1 - kept / tokens, 4) if tokens else 0.0,
        truncated_documents=int(documents.counts[documents.values > seq_len].sum()),
    )
