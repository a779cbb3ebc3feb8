"""A lost sector beside padding of zeros passes for more padding. It has taken the row's mark, and ends on its edge."""

import numpy as np

from shardlens.checks.evidence.frames import Frame
from shardlens.dataset.passes import Span
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

_MOST_HOLES = 3  # more rows were cut to a round length by their writer


@frozen
class Unmarked:
    """The runs of padding that lack the mark at their inner end. Those of the parts add up."""

    count: int = 0
    on_sector_edges: tuple[Span, ...] = ()  # the first few

    def __add__(self, other: "Unmarked") -> "Unmarked":
        return Unmarked(self.count + other.count, (self.on_sector_edges + other.on_sector_edges)[:_MOST_HOLES])

    @property
    def holes(self) -> tuple[Span, ...]:
        """Where other rows lack their mark too, some end on a sector's edge by chance."""
        return self.on_sector_edges if len(self.on_sector_edges) == self.count else ()


def among(shard: Shard, frame: Frame, ids: Array, start: int, runs: Array) -> Unmarked:
    if frame.padding is None or frame.padding.id != 0 or shard.layout.decoded:
        return Unmarked()
    marks = [mark for mark in ((frame.opener,) if frame.padding.left else frame.closers) if mark is not None]
    runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < len(ids))]
    edges, sizes = runs[:, int(frame.padding.left)], np.diff(runs).ravel()
    is_marked = np.isin(ids[edges - (not frame.padding.left)], marks)
    if 0 in marks or not is_marked.any():
        return Unmarked()
    lack = ~is_marked & (sizes > sizes[is_marked].min())  # the longest texts may have been cut
    fitting = runs[lack & shard.on_sector_edges(start + edges)][:_MOST_HOLES] + start
    return Unmarked(int(lack.sum()), tuple(Span(*run) for run in fitting.tolist()))
