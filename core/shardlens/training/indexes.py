"""The three arrays by which a trainer finds a source's samples: building them, and testing the trainer's own.

`order` lists the sequences of all epochs, shuffled; laid end to end they are the stream. Row m of `table` is the place
in `order`, and the offset, at which the stream's m-th sample starts. `shuffle` lists the samples in the order of use.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardlens import wording
from shardlens.dataset.passes import Span, spans
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array
from shardlens.training.launch import Cache, Draw, Launch

MOST_ENTRIES = (1 << 31) - 1  # of `order` and of `shuffle`, each of which is shuffled in memory: 8 GB
_CHUNK = 1 << 20  # entries
_ROWS_TRIED = 256  # by a quick test


@dataclass(frozen=True, eq=False)
class Indexes:
    order: Array
    table: Array
    shuffle: Array

    @staticmethod
    def load(files: Sequence[Path]) -> "Indexes":
        """Raises ValueError or EOFError for a file that is not whole."""
        return Indexes(*(np.asarray(np.load(path, "r", allow_pickle=False)) for path in files))


def lengths_of(draw: Draw) -> Array:
    """Of its sequences, from the first."""
    lengths, first = np.empty(draw.sequences.size, np.int32), draw.sequences.start
    for start, stop in draw.sequences.parts(_CHUNK):
        lengths[start - first : stop - first] = np.diff(draw.source.opened.boundaries.offsets(start, stop))
    return lengths


def stream_of(draw: Draw, order: Array) -> Iterator[tuple[int, Array, Array]]:
    """In chunks: the first's place in `order`, and where each sequence starts and stops in the stream."""
    lengths, total = lengths_of(draw), 0
    for start, stop in spans(len(order), _CHUNK):
        chunk = lengths.take(order[start:stop] - draw.sequences.start)
        stops = np.cumsum(chunk, dtype=np.int64) + total
        total = int(stops[-1])
        yield start, stops - chunk, stops


def _table_rows(draw: Draw, order: Array) -> Iterator[tuple[Span, Array]]:
    done, length = 0, draw.seq_length
    for first, starts, stops in stream_of(draw, order):
        for rows in Span(done, -(-int(stops[-1]) // length)).parts(_CHUNK):
            positions = np.arange(*rows) * length
            places = np.searchsorted(stops, positions, side="right")
            done = rows.stop
            yield rows, np.column_stack([places + first, positions - starts[places]])


def entries_of(draw: Draw) -> int:
    return draw.epochs * draw.sequences.size + draw.samples


def built(launch: Launch, draw: Draw) -> Indexes:
    count, is_apart = draw.sequences.size, launch.has_last_epoch_apart(draw)
    if (most := max(draw.epochs * count, draw.samples)) > MOST_ENTRIES:
        raise ShardlensError(
            f"{draw.source.path} needs an index of {most:,} entries, over the limit of {MOST_ENTRIES:,}.",
            "Ask again once the trainer has written its own indexes.",
        )
    random = np.random.RandomState(launch.seed)

    def shuffled(values: Array, last_epoch: int) -> Array:
        for part in np.split(values, [last_epoch] if is_apart else []):
            random.shuffle(part)
        return values

    order = shuffled(np.tile(np.arange(*draw.sequences, dtype=np.int32), draw.epochs), (draw.epochs - 1) * count)
    shuffle = shuffled(np.arange(draw.samples, dtype=np.uint32), draw.samples_in(draw.epochs - 1))
    table = np.empty((draw.samples + 1, 2), np.int32)
    for rows, found in _table_rows(draw, order):
        table[slice(*rows)] = found
    return Indexes(order, table, shuffle)


def _has_each(values: Array, numbers: Span, times: int) -> bool:
    """Going by a sum in which no two sets of numbers are likely to agree."""

    def mixed(numbers: Array) -> int:
        spread = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return int(np.sum(spread * (spread >> np.uint64(29))))

    total = -times * sum(mixed(np.arange(*part)) for part in numbers.parts(_CHUNK))
    for chunk in (values[start:stop] for start, stop in spans(len(values), _CHUNK)):
        if not numbers.start <= chunk.min() <= chunk.max() < numbers.stop:
            return False
        total += mixed(chunk)
    return total % (1 << 64) == 0


def _some_rows_fit(draw: Draw, indexes: Indexes) -> bool:
    boundaries = draw.source.opened.boundaries
    if indexes.order[:_CHUNK].max() < draw.sequences.stop - 1 - draw.sequences.size // _ROWS_TRIED:
        return False  # so many of a shuffle would reach nearly to the last
    for row in np.linspace(0, draw.samples - 1, min(_ROWS_TRIED, draw.samples), dtype=np.int64).tolist():
        (first, skipped), (last, kept) = indexes.table[row : row + 2].tolist()
        sequences = indexes.order[first : last + 1].tolist()
        if not sequences or not draw.sequences.start <= min(sequences) <= max(sequences) < draw.sequences.stop:
            return False
        if sum(Span(*boundaries.span(number)).size for number in sequences[:-1]) - skipped + kept != draw.seq_length:
            return False
    return True


def _all_rows_fit(draw: Draw, indexes: Indexes) -> bool:
    """The trainers' first row points at the first sequence even where that is empty."""
    rows = _table_rows(draw, indexes.order)
    return all(np.array_equal(indexes.table[max(low, 1) : high], found[low == 0 :]) for (low, high), found in rows)


def misfit(draw: Draw, cache: Cache, quick: bool = False) -> str | None:
    """How a trainer's cache differs from what it would build now."""
    try:
        indexes = Indexes.load(cache.files)
    except (ValueError, EOFError):
        return "one of its files is cut short or holds no array"
    order, table, shuffle = indexes.order, indexes.table, indexes.shuffle
    if (order.ndim, table.shape[1:], shuffle.ndim) != (1, (2,), 1) or any(
        it.dtype.kind not in "iu" for it in (order, table, shuffle)
    ):
        return "its files hold other arrays"
    if len(order) != draw.epochs * draw.sequences.size:
        now = f"{wording.count(draw.epochs, 'epoch')} of {draw.sequences.size:,}"
        return f"it lists {wording.count(len(order), 'sequence')}, where the data now gives {now}"
    if (len(table) - 1, len(shuffle)) != (draw.samples, draw.samples):
        return f"it has {wording.count(len(shuffle), 'sample')}, where the data now gives {draw.samples:,}"
    quick = quick and entries_of(draw) > _CHUNK
    if not quick and not _has_each(order, draw.sequences, draw.epochs):
        return "it lists other sequences than the split now has"
    if not quick and not _has_each(shuffle, Span(0, draw.samples), 1):
        return "its shuffle does not have each sample once"
    if not (_some_rows_fit if quick else _all_rows_fit)(draw, indexes):
        return "it was made for other sequences"
    return None
