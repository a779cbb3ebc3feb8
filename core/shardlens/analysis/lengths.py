"""How long a shard's sequences and documents are, in memory that doesn't grow with their number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Progress, no_progress
from shardlens.shards.boundaries import CHUNK
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
_EXTREMES = 5
_SAMPLED_PARTS, _PART_TOKENS = 8, 1 << 17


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


def _tally(shard: Shard, chunks: Iterable[Array], sampled: bool = False) -> Distribution:
    """Each chunk holds the token offsets of some neighbours: one more than there are lengths."""
    values, counts, extremes = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
    for offsets in chunks:
        lengths = np.diff(offsets)
        distinct, number = np.unique(lengths, return_counts=True)
        values, which = np.unique(np.append(values, distinct), return_inverse=True)
        counts = np.bincount(which, np.append(counts, number)).astype(np.int64)
        if len(lengths) > 2 * _EXTREMES:
            low, high = distinct[np.searchsorted(np.cumsum(number), [_EXTREMES, len(lengths) - _EXTREMES + 1])]
            masks = (lengths < low, lengths == low, lengths == high, lengths > high)
            chosen = np.unique(np.concatenate([np.flatnonzero(mask)[:_EXTREMES] for mask in masks]))
        else:
            chosen = np.arange(len(lengths))
        extremes = np.concatenate([extremes, np.column_stack([lengths[chosen], offsets[chosen]])])

    def places(sign: int) -> Iterator[Place]:
        for length, start in extremes[np.argsort(sign * extremes[:, 0], kind="stable")[:_EXTREMES]].tolist():
            sequence = min(shard.boundaries.ended_by(start), shard.boundaries.count - 1)
            if length == 0 and sequence and shard.boundaries.offset(sequence - 1) == start:
                sequence -= 1
            yield Place(length, sequence, start - shard.boundaries.offset(sequence))

    return Distribution(values, counts, tuple(places(1)), tuple(places(-1)), sampled)


@lru_cache(maxsize=32)
def of_sequences(shard: Shard) -> Distribution:
    """As the index declares them."""
    index, row = shard.boundaries, shard.row_length
    if row and index.count > CHUNK:  # equal rows need no second reading
        ends = _tally(shard, [index.offsets(0, _EXTREMES), index.offsets(index.count - 1, index.count)])
        return Distribution(
            ends.values,
            ends.counts + (ends.values == row) * (index.count - ends.count),
            ends.shortest,
            ends.longest,
        )
    return _tally(shard, (offsets for _, offsets in index.chunks()))


def _by_table(shard: Shard) -> Iterator[Array]:
    for start in range(0, shard.documents or 0, CHUNK) if (table := shard.document_starts) else ():
        entries = table.read(start, start + CHUNK + 1) if table else np.zeros(0, int)
        yield shard.boundaries.offsets(entries[0], entries[-1])[entries - entries[0]]


def of_documents(shard: Shard, marks: Conventions, sampled: bool, progress: Progress = no_progress) -> Distribution:
    """From the index or, in packed rows and bare files, between the marks. Only those can be sampled."""
    if not marks.is_packed(shard) or marks.separator is None:
        has_table = shard.document_starts and shard.documents not in (None, shard.boundaries.count)
        return _tally(shard, _by_table(shard)) if has_table else of_sequences(shard)
    stream = parts.Stream((shard,), marks)
    reads = min(_SAMPLED_PARTS, shard.data.seeks or _SAMPLED_PARTS)
    if sampled and stream.length > reads * _PART_TOKENS:
        starts = np.linspace(0, stream.length - _PART_TOKENS, reads).astype(np.int64).tolist()
        return _tally(
            shard, (stream.stored(stream.cuts(start, start + _PART_TOKENS)) for start in starts), sampled=True
        )

    def chunks() -> Iterator[Array]:
        last = np.zeros(1, np.int64)
        for start in range(0, stream.length, 1 << 22):
            cuts = np.append(last, stream.stored(stream.cuts(start, min(start + (1 << 22), stream.length - 1))))
            yield cuts
            last = cuts[-1:]
            progress(start, stream.length)
        yield np.append(last, shard.readable_tokens)

    return _tally(shard, chunks())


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
