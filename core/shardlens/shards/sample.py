"""A spread of windows from a shard, and the ids at its sequence boundaries."""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens.frozen import frozen
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, distinct
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard

WINDOW = 256
_WINDOWS_PER_SEEK = 32  # 16 kB of narrow ids, which cost a remote file no more than one window
_FEW_SEEKS = 8  # a source that allows no more than these gives longer runs instead
_SWAPPED_RATIO, _SWAPPED_MARGIN = 1.25, 6  # how much more the high bytes must vary, to rule out chance
_FILLER_IDS, _GLANCE = 2, 8  # a window of so few distinct ids is filler, not text
_NEAR_IDS, _LONGEST_READ = 1 << 13, 1 << 20  # skipping fewer ids saves less than another read costs
_FEWEST_TELLING = 2  # ids; amid padding, a window may hold only a mark or two
_TABLE_GLANCE = 1024  # entries of the document table that are cheaper to read than to bisect
_EDGE_RUNS, _SHORTEST_EDGE_RUN = 32, 8  # neighbouring sequences share a read of the index


@frozen(eq=False)
class Sample:
    starts: Array
    windows: Array  # one row each; -1 stands where a token is not text, or the shard has ended
    id_width: int

    @cached_property
    def ids(self) -> Array:
        flat = self.windows.ravel()
        return flat if flat.min(initial=0) >= 0 else np.asarray(flat[flat != -1])

    @cached_property
    def is_inverted(self) -> Array:
        return inverted(self.windows, self.id_width)

    @cached_property
    def is_varied(self) -> Array:
        """For each window, whether it is neither padding nor a hole. Most show that in their first ids."""
        is_varied = distinct_per_row(self.windows[:, :_GLANCE]) > _FILLER_IDS
        is_varied[~is_varied] = distinct_per_row(self.windows[~is_varied]) > _FILLER_IDS
        return is_varied

    def usable(self) -> "Sample":
        """The windows that hold varied ids with their bytes in place."""
        return self.select(self.is_varied & ~self.is_inverted)

    def select(self, rows: Array) -> "Sample":
        is_all = rows.dtype == bool and rows.all()
        return self if is_all else Sample(self.starts[rows], self.windows[rows], self.id_width)

    def spread(self, count: int) -> "Sample":
        if len(self.starts) <= count:
            return self
        return self.select(np.linspace(0, len(self.starts) - 1, count).astype(int))


def distinct_per_row(rows: Array) -> Array:
    return np.asarray(1 + np.count_nonzero(np.diff(np.sort(rows, axis=1), axis=1), axis=1))


def _distinct_bytes(rows: Array) -> Array:
    """Of the lowest byte of each value, in each row."""
    slots = rows & 255
    slots += np.arange(0, 256 * len(rows), 256)[:, None]
    is_seen = np.zeros((len(rows), 256), bool)
    is_seen.ravel()[slots.ravel()] = True
    return np.asarray(np.bitwise_count(is_seen.view(np.uint64)).sum(axis=1, dtype=np.int64))


def inverted(windows: Array, id_width: int) -> Array:
    """Windows whose bytes are out of place. Small ids are the common ones in any vocabulary, so the
    low byte of an id varies more than the next, and the top bytes of a wide id are zero."""
    if id_width == 1 or not len(windows):
        return np.zeros(len(windows), bool)
    if id_width == 2:
        low, high = _distinct_bytes(windows), _distinct_bytes(windows >> 8)
        return np.asarray((high > _SWAPPED_RATIO * low + _SWAPPED_MARGIN) | ((low == 1) & (high > _FEWEST_TELLING)))
    # A run counts once: a pad such as 32,000 is a multiple of 256, as shifted ids are.
    real = (windows != 0) & (windows != -1) & (windows != IGNORED_LABEL)
    real[:, 1:] &= windows[:, 1:] != windows[:, :-1]
    odd = real & ((windows >= LARGEST_VOCABULARY) | (windows < 0) | (windows & 255 == 0))
    return np.asarray(np.count_nonzero(odd, axis=1) > np.maximum(np.count_nonzero(real, axis=1) / 2, _FEWEST_TELLING))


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


def _near_groups(places: Array, gap: int) -> list[Array]:
    """Sorted places, in groups that one read serves."""
    is_apart = (np.diff(places) > gap) | (np.diff(places // _LONGEST_READ) > 0)
    return np.split(places, np.flatnonzero(is_apart) + 1) if len(places) else []


def windows_at(shard: Shard, starts: Array, size: int) -> Array:
    """A row of `text_ids` for each of some sorted starts."""
    rows, done = np.empty((len(starts), size), np.int64), 0
    for group in _near_groups(starts, 0 if shard.data.seeks else size + _NEAR_IDS):
        start, stop = int(group[0]), int(group[-1]) + size
        is_plain = start >= 0 and stop <= shard.stored_tokens and not shard.modes
        ids = shard.ids(start, stop) if is_plain else text_ids(shard, start, stop)
        rows[done : done + len(group)] = ids if len(group) == 1 else sliding_window_view(ids, size)[group - start]
        done += len(group)
    return rows


def take(shard: Shard, count: int, start: int = 0, stop: int | None = None) -> Sample:
    """Up to `count` windows, evenly spread; all of a small range. Costly sources give fewer, in runs."""
    stop = shard.readable_tokens - shard.fill if stop is None else stop
    seeks = min(count, shard.data.seeks or count)
    run = WINDOW * min(count // seeks, _WINDOWS_PER_SEEK * (1 + _FEW_SEEKS // seeks))
    if stop - start <= seeks * run:
        firsts, run = np.array([start]), -(-(stop - start) // WINDOW) * WINDOW
    else:
        firsts = np.linspace(start, stop - run, seeks).astype(np.int64)
    starts = (firsts[:, None] + np.arange(0, run, WINDOW)).ravel()
    windows = windows_at(shard, firsts, run).reshape(-1, WINDOW) if run > 0 else np.zeros((0, WINDOW), np.int64)
    if len(starts):
        windows[-1, stop - starts[-1] :] = -1
    return Sample(starts, windows, shard.width)


@frozen
class Edges:
    """Of some non-empty text sequences: the first two and last two ids (-1 where it has only one)."""

    starts: Array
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


def _texts(shard: Shard, rows: Array) -> Array:
    """Of those among some sequences that hold text: starts, stops, and whether they open and close a document."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    offsets, flags, rows = shard.boundaries.offsets(start, stop), document_flags(shard, start, stop), rows - start
    rows = rows[offsets[rows + 1] > offsets[rows]]
    if shard.modes:
        rows = rows[shard.modes.read(start, stop)[rows] == 0]
    return np.stack([offsets[rows], offsets[rows + 1], flags[rows], flags[rows + 1] | (shard.modes is not None)])


def edges(shard: Shard, count: int = 256) -> Edges:
    """Sampled in runs of neighbours, so that few reads are needed."""
    readable = shard.readable_sequences if shard.index else 0
    runs = min(shard.data.seeks or _EDGE_RUNS, _EDGE_RUNS, -(-readable // _SHORTEST_EDGE_RUN))
    each_id_is_a_request = shard.data.seeks and not shard.layout.decoded
    size = _SHORTEST_EDGE_RUN if each_id_is_a_request else max(_SHORTEST_EDGE_RUN, count // max(runs, 1))
    firsts = np.linspace(0, max(0, readable - size), runs).astype(np.int64)
    rows = distinct(np.minimum(firsts[:, None] + np.arange(size), readable - 1).ravel())
    groups = _near_groups(rows, 1 if shard.data.seeks else _TABLE_GLANCE)
    starts, stops, opens, closes = np.hstack([np.zeros((4, 0), np.int64), *(_texts(shard, it) for it in groups)])
    places = np.column_stack([starts, np.maximum(stops - 2, starts)]).ravel()
    order = np.argsort(places, kind="stable")  # as they are, unless the index is damaged
    first, second, before_last, last = windows_at(shard, places[order], 2)[np.argsort(order)].reshape(-1, 4).T
    is_single = stops - starts == 1
    second[is_single], before_last[is_single], last[is_single] = -1, -1, first[is_single]
    return Edges(starts, first, second, before_last, last, stops - starts, opens > 0, closes > 0)
