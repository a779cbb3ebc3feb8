"""Padding is a matter of position, not of value: GPT-2's id 0 is `!`, and the end mark often doubles as the pad."""

from dataclasses import dataclass

import numpy as np

from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array, commonest, positions_of
from shardlens.shards.sample import Edges
from shardlens.shards.shard import Shard
from shardlens.tokenizers.identification.profiles import Profile

_SHORTEST_RUN = 3  # two in a row may be a doubled mark
_PADDED_SHARE, _FEWEST_PADDED = 0.2, 2  # of the rows; fewer may be holes, or the last row of a packed shard


@dataclass(frozen=True)
class Padding:
    id: int
    left: bool = False
    by_mask: bool = False  # the attention mask says where it is

    def positions(self, batch: Batch, eos: int | None) -> Array:
        """True for the ids that are padding: a run at one end of each sequence."""
        ids, starts, stops = batch.ids, batch.offsets[:-1], batch.offsets[1:]
        is_content = ids != self.id
        if self.by_mask:
            is_content |= batch.columns[ATTENTION_MASK] != 0
        content = np.flatnonzero(is_content)
        if self.left:
            stops = np.minimum(stops, np.append(content, len(ids))[np.searchsorted(content, starts)])
        elif len(ids):
            starts = np.maximum(starts, np.append(0, content + 1)[np.searchsorted(content, stops)])
            unclosed = ids[starts - 1] != eos
            if self.id == eos:  # the first of the run is the end mark
                starts = np.minimum(starts + unclosed, stops)
            elif not self.by_mask and np.any(~unclosed & (stops > starts)):  # a full row may end in the pad's text
                starts = starts + (unclosed & (stops - starts == 1))
        found = np.zeros(len(ids), bool)
        found[positions_of(starts, stops - starts)] = True
        return found


def _may_pad(token: int, profile: Profile | None) -> bool:
    return token != -1 and (profile is None or token in (0, profile.roles.pad) or not profile.is_text(token))


def _by_mask(shard: Shard, rows: list[Array]) -> Padding | None:
    mask = shard.column(ATTENTION_MASK)
    if mask is None or not rows:
        return None
    offsets = shard.boundaries.offsets(0, len(rows))
    ids, hidden = shard.ids(0, offsets[-1]), mask.read(0, offsets[-1]) == 0
    if not hidden.any():
        return None
    filled = np.diff(offsets) > 0
    left = hidden[offsets[:-1][filled]].sum() > hidden[offsets[1:][filled] - 1].sum()
    return Padding(commonest(ids[hidden])[0], bool(left), by_mask=True)


def observe(shard: Shard, rows: list[Array], profile: Profile | None) -> Padding | None:
    """From the first rows of a shard."""
    if found := _by_mask(shard, rows):
        return found
    varied = [row for row in rows if len(row) > _SHORTEST_RUN and np.ptp(row)]
    for left, side in ((False, slice(-_SHORTEST_RUN, None)), (True, slice(_SHORTEST_RUN))):
        runs = np.array([row[side][0] for row in varied if np.ptp(row[side]) == 0 and row[side][0] != -1])
        token, share = commonest(runs)
        if _may_pad(token, profile) and share * len(runs) >= max(_FEWEST_PADDED, _PADDED_SHARE * len(rows)):
            return Padding(token, left)
    return None


def of_cut_documents(edges: Edges, profile: Profile | None) -> Padding | None:
    """Where each row is known to be a document, a single padded one is evidence enough."""
    for left, outer, inner in ((False, edges.last, edges.before_last), (True, edges.first, edges.second)):
        token, _ = commonest(outer[outer == inner])
        if profile and _may_pad(token, profile) and not (left and token == profile.roles.bos):
            return Padding(token, left)
    return None
