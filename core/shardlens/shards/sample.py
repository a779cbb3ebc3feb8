"""A spread of windows from a shard, and the ids at its sequence boundaries."""

import itertools

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard

WINDOW = 256
_WINDOWS_PER_SEEK = 32  # 16 kB of narrow ids, which cost a remote file no more than one window
_FEW_SEEKS = 8  # a source that allows no more than these gives longer runs instead
_SWAPPED_RATIO, _SWAPPED_MARGIN = 1.25, 6  # how much more the high bytes must vary, to rule out chance
_FEWEST_TELLING = 2  # ids; amid padding, a window may hold only a mark or two
_TABLE_GLANCE = 1024  # entries of the document table that are cheaper to read than to bisect
_EDGE_RUNS, _SHORTEST_EDGE_RUN = 32, 8  # neighbouring sequences share a read of the index


@frozen
class Sample:
    starts: Array
    windows: Array  # one row each; -1 stands where a token is not text, or the shard has ended

    @property
    def ids(self) -> Array:
        flat = self.windows.ravel()
        return np.asarray(flat[flat != -1])

    def select(self, rows: Array) -> "Sample":
        return Sample(self.starts[rows], self.windows[rows])

    def spread(self, count: int) -> "Sample":
        if len(self.starts) <= count:
            return self
        return self.select(np.linspace(0, len(self.starts) - 1, count).astype(int))


def distinct_per_row(rows: Array) -> Array:
    return np.asarray(1 + np.count_nonzero(np.diff(np.sort(rows, axis=1), axis=1), axis=1))


def inverted(windows: Array, id_width: int) -> Array:
    """Windows whose bytes are out of place. Small ids are the common ones in any vocabulary, so the
    low byte of an id varies more than the next, and the top bytes of a wide id are zero."""
    if id_width == 1 or not len(windows):
        return np.zeros(len(windows), bool)
    if id_width == 2:
        low, high = (distinct_per_row((windows >> shift).astype(np.uint8)) for shift in (0, 8))
        return np.asarray((high > _SWAPPED_RATIO * low + _SWAPPED_MARGIN) | ((low == 1) & (high > _FEWEST_TELLING)))
    # A run counts once: a pad such as 32,000 is a multiple of 256, as shifted ids are.
    real = ~np.isin(windows, (0, -1, IGNORED_LABEL)) & (np.diff(windows, axis=1, prepend=-1) != 0)
    huge = (windows >= LARGEST_VOCABULARY) | (windows < 0)
    return np.asarray(
        np.sum(real & (huge | (windows % 256 == 0)), axis=1) > np.maximum(np.sum(real, axis=1) / 2, _FEWEST_TELLING)
    )


def in_order(windows: Array, id_width: int) -> Array:
    """Windows with few distinct narrow ids show no order, and are neither this nor `inverted`."""
    return inverted((windows & 255) << 8 | windows >> 8, 2) if id_width == 2 else ~inverted(windows, id_width)


def text_ids(shard: Shard, start: int, stop: int, shift: int = 0) -> Array:
    """Exactly `stop - start` ids as int64, with -1 for images and for what lies outside the data."""
    ids = np.full(stop - start, -1, np.int64)
    first = max(start, 1 if shard.header_bytes + shift < 0 else 0)
    found = shard.ids(first, stop, shift)
    ids[first - start : first - start + len(found)] = found
    mask = shard.text_mask(first, stop) if first < stop else None
    if mask is not None:
        ids[first - start :][~mask] = -1
    return ids


def take(shard: Shard, count: int, start: int = 0, stop: int | None = None) -> Sample:
    """Up to `count` windows, evenly spread; all of a small range. Costly sources give fewer, in runs."""
    stop = shard.readable_tokens - shard.fill if stop is None else stop
    seeks = min(count, shard.data.seeks or count)
    run = WINDOW * min(count // seeks, _WINDOWS_PER_SEEK * (1 + _FEW_SEEKS // seeks))
    if stop - start <= seeks * run:
        reads = [(start, -(-(stop - start) // WINDOW) * WINDOW)]
    else:
        reads = [(int(first), run) for first in np.linspace(start, stop - run, seeks)]
    starts = np.concatenate([np.arange(first, first + size, WINDOW) for first, size in reads])
    windows = np.concatenate([text_ids(shard, first, first + size) for first, size in reads]).reshape(-1, WINDOW)
    windows[starts[:, None] + np.arange(WINDOW) >= stop] = -1
    return Sample(starts, windows)


@frozen
class Edges:
    """Of some non-empty text sequences: the first two and last two ids (-1 where it has only one)."""

    first: Array
    second: Array
    before_last: Array
    last: Array
    lengths: Array
    opens_document: Array
    closes_document: Array


def document_flags(shard: Shard, start: int, stop: int) -> Array:
    """For each sequence boundary from `start` to `stop`, both included, whether it is a document's too."""
    table = shard.document_starts
    if table is None or len(table) < 2:
        return np.ones(stop - start + 1, bool)
    if np.array_equal(table.read(start, stop + 1), np.arange(start, stop + 1)):  # a document for each sequence
        return np.ones(stop - start + 1, bool)
    low, high = 0, len(table)
    while high - low > _TABLE_GLANCE:
        middle = (low + high) // 2
        low, high = (middle, high) if table.at(middle) < start else (low, middle)
    flags = np.zeros(stop - start + 1, bool)
    while len(found := table.read(low, low + stop - start + _TABLE_GLANCE + 1)):
        flags[found[(found >= start) & (found <= stop)] - start] = True
        low = len(table) if found[-1] > stop else low + len(found)
    return flags


def edges(shard: Shard, count: int = 256) -> Edges:
    """Sampled in runs of neighbours, so that few reads are needed."""
    readable = shard.readable_sequences if shard.index else 0
    runs = min(shard.data.seeks or _EDGE_RUNS, _EDGE_RUNS, -(-readable // _SHORTEST_EDGE_RUN))
    each_id_is_a_request = shard.data.seeks and not shard.layout.decoded
    size = _SHORTEST_EDGE_RUN if each_id_is_a_request else max(_SHORTEST_EDGE_RUN, count // max(runs, 1))
    rows: dict[int, list[int]] = {}
    for start in np.linspace(0, max(0, readable - size), runs).astype(int).tolist():
        stop = min(start + size, readable)
        offsets, flags = shard.boundaries.offsets(start, stop).tolist(), document_flags(shard, start, stop)
        for row, (first, end) in enumerate(itertools.pairwise(offsets)):
            if end > first and not (shard.modes and shard.modes.at(start + row)) and start + row not in rows:
                head, tail = shard.ids(first, min(first + 2, end)), shard.ids(max(end - 2, first), end)
                ids = [*head.astype(np.int64).tolist(), -1][:2] + [-1, *tail.astype(np.int64).tolist()][-2:]
                rows[start + row] = [*ids, end - first, flags[row], flags[row + 1] or shard.modes is not None]
    columns = np.array(list(rows.values()), np.int64).reshape(-1, 7).T
    return Edges(columns[0], columns[1], columns[2], columns[3], columns[4], columns[5] > 0, columns[6] > 0)
