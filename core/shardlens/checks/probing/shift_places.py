"""Among which sequences did a shift of a given size begin? A frame holds in place before them, and shifted after."""

from typing import NamedTuple

import numpy as np

from shardlens.checks.evidence import frames
from shardlens.checks.evidence.frames import CONFIRMED, CONTRADICTED, Frame
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage.derived import Joined, Piece

_LONGEST_LOOK = 96  # boundaries judged together, since cut documents leave many of them unsaid
_MOST_SENTENCES = 256  # for each document, so that a look stays small
_LOOKED_AT_TOKENS = 1 << 22  # likewise
_FEWEST_MOVED = 2  # boundaries that only the shift explains
_FIRST_TOKENS = 1 << 18  # show how few rows are padded


class Place(NamedTuple):
    """Of a shift, in sequences."""

    touched: range
    doubted: range  # up to the next marks out, since a large shift may have brought one onto either edge by chance


def shifted(shard: Shard, shift: int) -> Shard:
    """With all the data so many bytes nearer the start."""
    before = [Piece(None, 0, -shift)] if shift < 0 else []
    rest = Piece(shard.data, max(shift, 0), shard.data.size - max(shift, 0))
    return shard.with_ids(data=Joined.of(shard.data.name, [*before, rest]))


def _look(frame: Frame, shard: Shard) -> int:
    """In sequences. Only those that end a document have a mark, and only some may be padded."""
    count = shard.boundaries.count
    spacing = count // (shard.documents or count)
    if frame.padding and not frame.closers and not shard.data.seeks:
        first = min(shard.readable_sequences, max(_FIRST_TOKENS // shard.longest, 1))
        said = int(np.count_nonzero(frame.excerpt(shard, 0, first).states)) if first else 0
        spacing = max(spacing, min(first // max(said, 1), _LOOKED_AT_TOKENS // (_LONGEST_LOOK * shard.longest)))
    return _LONGEST_LOOK * int(np.clip(spacing, 1, _MOST_SENTENCES))


def _confirmed(frame: Frame, shard: Shard, start: int, stop: int) -> Array:
    return np.asarray(frame.excerpt(shard, start, stop).states == CONFIRMED)


def _first_moved(frame: Frame, still: Shard, moved: Shard) -> Array | None:
    """The first two sequences whose ends are confirmed only in the shifted data, if the last ones are."""
    low, high, look = 0, moved.readable_sequences, _look(frame, still)
    last = frame.excerpt(moved, max(0, high - look), high).states
    if np.any((last := last[last != frames.UNSAID][-_FEWEST_MOVED:]) == CONTRADICTED) or len(last) < _FEWEST_MOVED:
        return None
    while high - low > look:
        middle = (low + high) // 2
        stop = middle + look // 4
        there = _confirmed(frame, moved, middle, stop) & ~_confirmed(frame, still, middle, stop)
        low, high = (low, stop) if there.sum() >= _FEWEST_MOVED else (middle, high)
    states = frame.excerpt(moved, low, high).states
    there, missed = (states == CONFIRMED) & ~_confirmed(frame, still, low, high), np.flatnonzero(states == CONTRADICTED)
    if len(missed) and there[missed[-1] :].any():  # before that, marks were met by chance
        there[: missed[-1]] = False
    return low + np.flatnonzero(there)[:_FEWEST_MOVED] if there.sum() >= _FEWEST_MOVED else None


def _after_last_proofs(frame: Frame, still: Shard, before: int) -> tuple[int, int]:
    """The sequences after the last two, up to `before`, whose ends are confirmed where the index has them."""
    low, high, look = 0, before, _look(frame, still)
    while high - low > look:
        middle = (low + high) // 2
        is_still = _confirmed(frame, still, middle, middle + look // 4).sum() >= _FEWEST_MOVED
        low, high = (middle, high) if is_still else (low, middle)
    states = frame.excerpt(still, low, high).states if high > low else np.zeros(0)
    said = np.flatnonzero(states != frames.UNSAID)
    is_confirmed = states[said] == CONFIRMED
    here = said[is_confirmed & np.append(True, is_confirmed)[:-1]]  # after a miss, a mark is met by chance
    earlier, later = [low, low, *(low + here[-2:] + 1).tolist()][-2:]
    return earlier, later


def _mostly_holds(frame: Frame, still: Shard, moved: Shard, first: int, last: int) -> bool:
    """Around a shift. Silence in speech can pass for padding, but is out of place under any shift."""
    look = _look(frame, still)
    sides = ((still, max(first - look, 0), first), (moved, last, min(last + look, moved.readable_sequences)))
    states = [frame.excerpt(shard, start, stop).states for shard, start, stop in sides if start < stop]
    return bool(sum(map(np.sum, states)) > 0)


def _is_contradicted(frame: Frame, still: Shard, first: int, sure: int) -> bool:
    count, look = still.readable_sequences, _look(frame, still)
    looks = ((start, min(start + look, count)) for start in (first, sure) if start < count)
    return any(CONTRADICTED in frame.excerpt(still, *edges).states for edges in looks)


def _fit_proves(frame: Frame, shard: Shard, shift: int) -> bool:
    """Sound rows also fit when they are shifted by whole rows, and padding when it is shifted a little."""
    is_out_of_row = shard.row_length is not None and shift % (shard.row_length * shard.width) != 0
    return shift % shard.width != 0 or (is_out_of_row and frame.padding is None)


def _ends_in_zeros(shard: Shard, sequence: int) -> bool:
    end = shard.boundaries.offset(sequence + 1)
    return not shard.ids(max(end - frames.LONG_PAD_RUN, 0), end).any()


def place_of(frame: Frame, shard: Shard, shift: int) -> Place | None:
    moved, index = shifted(shard, shift), shard.boundaries
    is_plausible = abs(shift) <= shard.data.size  # more lost than is left means a damaged index
    if not (frame and is_plausible and moved.readable_sequences) or (ends := _first_moved(frame, shard, moved)) is None:
        return None
    last, sure = ends.tolist()
    if not frame.padding and _ends_in_zeros(moved, sure):  # where 0 is the mark, appended zeros meet any boundary
        return None
    earlier, first = _after_last_proofs(frame, shard, last)
    start = index.offset(first)
    last = max(last, index.ended_by(start - shift // shard.width - 1))  # to hold all that was lost
    if start > shard.stored_tokens or last >= index.count or not _mostly_holds(frame, shard, moved, first, last):
        return None
    if not _fit_proves(frame, shard, shift) and not _is_contradicted(frame, shard, first, sure):
        return None
    doubted = range(min(earlier, max(first - 1, 0)), min(max(last + 1, sure) + 1, index.count))
    return Place(range(first, last + 1), doubted)
