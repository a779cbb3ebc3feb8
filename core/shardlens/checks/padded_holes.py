"""A lost sector beside padding of zeros passes for more padding. It has taken the row's mark, and ends on its edge."""

import numpy as np

from shardlens.checks.frames import Frame
from shardlens.dataset.passes import Span
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage.source import SECTOR_BYTES

_MOST_ROWS = 0.02  # a share; more are a habit of the writer


def among(shard: Shard, frame: Frame, ids: Array, start: int, runs: Array) -> list[tuple[Span, bool]]:
    """The runs of padding in some ids that lack the mark at their inner end, and whether a sector ends there."""
    if frame.padding is None or frame.padding.id != 0 or shard.layout.decoded:
        return []
    marks = [mark for mark in ((frame.opener,) if frame.padding.left else frame.closers) if mark is not None]
    runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < len(ids))]
    edges, sizes = runs[:, int(frame.padding.left)], np.diff(runs).ravel()
    is_marked = np.isin(ids[edges - (not frame.padding.left)], marks)
    if 0 in marks or not is_marked.any():
        return []
    lack = ~is_marked & (sizes > sizes[is_marked].min())  # the longest texts may have been cut
    fit = (shard.byte_at(start) + edges[lack] * shard.width) % SECTOR_BYTES == 0
    return [(Span(*run), fits) for run, fits in zip((runs[lack] + start).tolist(), fit.tolist(), strict=True)]


def holes(unmarked: list[tuple[Span, bool]], rows: int) -> list[Span]:
    """Of many rows that lack their mark, a few end on a sector's edge by chance."""
    found = [span for span, fits in unmarked if fits]
    return found if len(unmarked) <= 2 * len(found) <= 2 * max(1, _MOST_ROWS * rows) else []
