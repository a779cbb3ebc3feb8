"""A frame is what shows, in the ids themselves, where a sequence begins and ends: its marks and its padding.

It is the only evidence that the data lies where the index says. Packed rows have none.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards import sample
from shardlens.shards.ragged import Array, offsets_of, true_runs
from shardlens.shards.shard import Shard

CONTRADICTED, UNSAID, CONFIRMED = -1, 0, 1  # what the ids say of a boundary
FREQUENT = 0.15  # a share of all ids that no mark or full stop has
_SHORTEST_PAD_RUN, LONG_PAD_RUN = 3, 8  # the pad's id may also be text, or a mark
_LONGEST_READ, _ENDS_READ = 1 << 16, 1024  # ids of a sequence; no padded row is longer


@frozen
class Frame:
    opener: int | None = None
    closers: tuple[int, ...] = ()
    padding: Padding | None = None
    cap: int | None = None  # a sequence of so many ids was cut to that length, and may lack its closer

    def __bool__(self) -> bool:
        return self.sign_count > 0

    @property
    def sign_count(self) -> int:
        return (self.opener is not None) + bool(self.closers) + (self.padding is not None)

    def contents(self, ids: Array, offsets: Array) -> tuple[Array, Array]:
        """The starts and stops of the sequences without their padding."""
        starts, stops = offsets[:-1], offsets[1:]
        if self.padding is None or not len(runs := true_runs(ids == self.padding.id)):
            return starts, stops
        edge = starts if self.padding.left else stops - 1
        low, high = runs[np.maximum(np.searchsorted(runs[:, 0], edge, side="right") - 1, 0)].T
        is_padded = (low <= edge) & (edge < high)
        if self.padding.left:
            return np.where(is_padded, np.minimum(high - (self.padding.id == self.opener), stops), starts), stops
        return starts, np.where(is_padded, np.maximum(low + (self.padding.id in self.closers), starts), stops)

    def _runs_astray(self, token: int, ids: Array, begins: Array, ends: Array, far: bool = False) -> Array:
        """Where the runs of a mark or pad start that lie at no edge that their role allows.

        With `far`, without the runs of the pad's id that a few empty documents or a `!` beside the padding explain.
        """
        is_pad = self.padding is not None and token == self.padding.id
        pads_left = self.padding is not None and self.padding.left
        opens = token == self.opener or (is_pad and pads_left)
        closes = token in self.closers or (is_pad and not pads_left)
        low, high = true_runs(ids == token).T
        at_start, at_end = np.isin(low, begins), np.isin(high, ends)
        in_place = (at_start if pads_left else at_end) if is_pad else (opens & at_start) | (closes & at_end)
        overhang = _SHORTEST_PAD_RUN if is_pad and far else int(opens and closes)  # into the neighbouring sequence
        for ids_over in range(1, overhang + 1):
            in_place |= np.isin(low + ids_over, begins) | np.isin(high - ids_over, ends)
        counts = high - low >= (LONG_PAD_RUN if far else _SHORTEST_PAD_RUN) if is_pad else True
        is_seen = ((low > 0) | (not opens)) & ((high < len(ids)) | (not closes))  # the edge that matters is in `ids`
        return np.asarray(low[~in_place & counts & is_seen])

    def strays(self, ids: Array, offsets: Array) -> Array:
        """For each sequence, how many marks and runs of padding it has out of place."""
        starts, stops = self.contents(ids, offsets)
        tokens = {self.opener, *self.closers, self.padding.id if self.padding else None}
        edges = np.append(offsets, starts), np.append(offsets, stops)
        places = [self._runs_astray(token, ids, *edges, far=True) for token in tokens if token is not None]
        return np.asarray(np.diff(np.searchsorted(np.sort(np.concatenate([offsets[:0], *places])), offsets)))

    def judge(self, ids: Array, offsets: Array) -> Array:
        """Of the boundary after each sequence. The first may start before `ids` does, and `ids` may go on."""
        starts, stops = self.contents(ids, offsets)

        def has(tokens: tuple[int | None, ...], places: Array) -> Array:
            known = [token for token in tokens if token is not None]
            if not known:
                return np.zeros(len(places), bool)
            is_known = np.isin(ids.take(places, mode="clip"), known, kind="sort")  # for so few, that compares each
            return np.asarray(is_known & (places >= 0) & (places < len(ids)))

        closed, lacks_closer = has(self.closers, stops - 1), bool(self.closers) & (stops - starts != self.cap)
        if self.padding is None:
            lacks_opener = (self.opener is not None) & (stops < len(ids))
            confirmed = closed | has((self.opener,), stops)
            missed = np.flatnonzero(((lacks_closer & (stops > 0)) | lacks_opener) & ~confirmed)
            # A run on either side may be padding that is too rare to have been seen.
            sides = ids.take(stops[missed, None] + np.arange(-_SHORTEST_PAD_RUN, _SHORTEST_PAD_RUN), mode="clip")
            missed = missed[np.ptp(sides.reshape(-1, 2, _SHORTEST_PAD_RUN), axis=2).all(axis=1)]
            states = confirmed * CONFIRMED
            states[missed] = CONTRADICTED
            return np.asarray(states)
        astray = np.diff(np.searchsorted(self._runs_astray(self.padding.id, ids, offsets, offsets), offsets)) > 0
        pads, next_row = (self.padding.id,), offsets[1:]
        in_run = [has(pads, next_row + step if self.padding.left else next_row - 1 - step) for step in range(3)]
        confirmed = np.all(in_run, axis=0) | closed | (has((self.opener,), next_row) & (not self.padding.left))
        contradicted = astray | (lacks_closer & ~closed & (stops > 1))
        return np.select([contradicted, confirmed], [CONTRADICTED, CONFIRMED], UNSAID)

    def excerpt(self, shard: Shard, first: int, stop: int) -> "Excerpt":
        """Of some sequences of a shard. Of a very long one, only the two ends are read."""
        offsets = shard.boundaries.offsets(first, stop)
        end = min(int(offsets[-1]) + _SHORTEST_PAD_RUN + 1, shard.boundaries.offset(shard.boundaries.count))
        lengths, is_long = np.diff(offsets), np.diff(offsets) > _LONGEST_READ
        skips = np.column_stack([offsets[:-1] + _ENDS_READ + (lengths == self.cap), offsets[1:] - _ENDS_READ])[is_long]
        reads = np.concatenate([offsets[:1], skips.ravel(), [max(end, offsets[0] + 1)]]).reshape(-1, 2).tolist()
        ids = np.concatenate([sample.text_ids(shard, *read) for read in reads])
        read_lengths = lengths.copy()
        read_lengths[is_long] -= np.diff(skips).ravel()
        frame = replace(self, cap=2 * _ENDS_READ + 1) if self.cap and self.cap > _LONGEST_READ else self
        offsets = offsets_of(read_lengths)
        return Excerpt(frame, ids, offsets, lengths, sample.document_flags(shard, first, stop)[1:])


@frozen
class Excerpt:
    """Some sequences in a row, and what their frame says of them."""

    frame: Frame
    ids: Array
    offsets: Array
    lengths: Array
    closes_document: Array

    @cached_property
    def states(self) -> Array:
        return np.asarray(self.frame.judge(self.ids, self.offsets) * self.closes_document)

    @cached_property
    def strays(self) -> Array:
        return self.frame.strays(self.ids, self.offsets)

    @cached_property
    def last_ids(self) -> Array:
        return self.ids.take(self.frame.contents(self.ids, self.offsets)[1] - 1, mode="clip")
