"""Find the long runs of one id, and the shorter ones of zeros, with a look at few of the ids."""

import numpy as np

from shardlens.shards.ragged import Array, distinct, true_runs

SHORTEST_RUN = 256  # of one id; long enough to fill three blocks wherever it starts
SHORTEST_HOLE = 128  # bytes of zeros
PROBE_STRIDE = 64  # bytes; any hole holds one of the words that lie so far apart
_BLOCK = 64  # ids; runs are looked for by the block, so that most ids need no comparison


def probes_of(ids: Array) -> Array:
    """Eight bytes of each line of the processor's cache. Holes and long runs show in those."""
    return ids[: len(ids) * ids.itemsize // 8 * 8 // ids.itemsize].view(np.uint64)[:: PROBE_STRIDE // 8]


def long_runs(ids: Array, probes: Array) -> tuple[Array, Array]:
    """Starts and stops. A long run fills three blocks at least, whose probes are then equal."""
    blocks, in_block = ids[: len(ids) // _BLOCK * _BLOCK].reshape(-1, _BLOCK), _BLOCK * ids.itemsize // PROBE_STRIDE
    coarse, probes = blocks[:, 0], probes[: len(blocks) * in_block]
    are_equal, equal = probes[1:] == probes[:-1], 2
    while equal < 3 * in_block:  # each stands for so many in a row
        more = min(equal - 1, 3 * in_block - equal)
        are_equal, equal = are_equal[:-more] & are_equal[more:], equal + more
    likely = np.flatnonzero(are_equal)
    likely = likely[likely % in_block == 0] // in_block
    for place in (95, 42):  # any two others; text full of spaces passes the first test often
        likely = likely[ids[likely * _BLOCK + place] == coarse[likely]]
    if not len(likely):
        return likely, likely
    filled = distinct((likely[:, None] + np.arange(3)).ravel())
    filled = filled[np.all(blocks[filled] == coarse[filled, None], axis=1)]
    goes_on = np.zeros(len(blocks), bool)  # in the next block
    goes_on[filled[:-1]] = (np.diff(filled) == 1) & (coarse[filled[:-1]] == coarse[filled[1:]])
    first, last = true_runs(goes_on).T
    reach, token = np.arange(_BLOCK), coarse[first, None]
    before = np.cumprod(ids.take(first[:, None] * _BLOCK - 1 - reach, mode="clip") == token, axis=1).sum(axis=1)
    after = np.cumprod(ids.take((last[:, None] + 1) * _BLOCK + reach, mode="clip") == token, axis=1).sum(axis=1)
    return np.maximum(first * _BLOCK - before, 0), np.minimum((last + 1) * _BLOCK + after, len(ids))


def zero_runs(ids: Array, zero: int) -> Array:
    """As rows of start and stop. Those that are long enough for `long_runs` are left to it."""
    runs = true_runs(ids == zero)
    sizes = np.diff(runs).ravel()
    return np.asarray(runs[(sizes * ids.itemsize >= SHORTEST_HOLE) & (sizes < SHORTEST_RUN)])
