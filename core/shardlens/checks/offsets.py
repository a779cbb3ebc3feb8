"""Probe: were bytes lost or added inside the file? Then the marks after them are off by as many."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens import wording
from shardlens.checks import frames, framing, surplus
from shardlens.checks.case import Case
from shardlens.checks.frames import CONFIRMED, CONTRADICTED, Frame
from shardlens.checks.sizes import byte_counts
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards import sample
from shardlens.shards.boundaries import CHUNK
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage.derived import Joined, Piece

_LONGEST_LOOK = 96  # boundaries judged together, since cut documents leave many of them unsaid
_MOST_SENTENCES = 256  # for each document, so that a look stays small
_LOOKED_AT_TOKENS = 1 << 22  # likewise
_FEWEST_MOVED = 2  # boundaries that only the shift explains
_SMALL_SHIFT = 64  # bytes; a larger one can bring another document's mark onto a boundary
_MATCHED_LENGTHS, _SEARCHED_TOKENS = 4, 1 << 18  # so many lengths in a row occur only once in an index
_SEARCHED_PLACES = (1, 0.5)  # shares of the data


class _Place(NamedTuple):
    """Of a shift, in sequences."""

    touched: range
    doubted: range  # up to the next marks out, since a large shift may have brought one onto either edge by chance


def _shifted(shard: Shard, shift: int) -> Shard:
    """With all the data so many bytes nearer the start."""
    before = [Piece(None, 0, -shift)] if shift < 0 else []
    rest = Piece(shard.data, max(shift, 0), shard.data.size - max(shift, 0))
    return shard.with_ids(data=Joined.of(shard.data.name, [*before, rest]))


def shifts_by_lengths(shard: Shard, mark: int, leads: bool) -> Iterator[int]:
    """In bytes: the shifts under which the distances between some marks are lengths in the index."""
    for share, phase in np.ndindex(len(_SEARCHED_PLACES), shard.width):
        stop = int(shard.stored_tokens * _SEARCHED_PLACES[share])
        start = max(0, stop - _SEARCHED_TOKENS)
        cuts = (np.flatnonzero(shard.ids(start, stop, phase) == mark) + start + (not leads))[-_MATCHED_LENGTHS - 1 :]
        first = max(0, shard.boundaries.ended_by(stop) - CHUNK // 2)
        offsets = shard.boundaries.offsets(first, min(first + CHUNK, shard.boundaries.count))
        if min(len(cuts), len(offsets)) > _MATCHED_LENGTHS:
            lengths = sliding_window_view(np.diff(offsets), _MATCHED_LENGTHS)
            if len(found := np.flatnonzero(np.all(lengths == np.diff(cuts), axis=1))) == 1:
                yield int(cuts[0] - offsets[found[0]]) * shard.width + phase


def _look(frame: Frame, shard: Shard) -> int:
    """In sequences. Only those that end a document have a mark, and only some may be padded."""
    count = shard.boundaries.count
    spacing = count // (shard.documents or count)
    if frame.padding and not frame.closers and not shard.data.seeks:
        first = min(shard.readable_sequences, max(_SEARCHED_TOKENS // shard.longest, 1))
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


def _place_of(frame: Frame, shard: Shard, shift: int) -> _Place | None:
    moved, index = _shifted(shard, shift), shard.boundaries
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
    return _Place(range(first, last + 1), doubted)


def _mended(case: Case, shift: int, place: _Place) -> Case:
    """With the sequences touched left blank, and those after them back in step."""
    shard, count, first = case.shard, case.shard.boundaries.count, place.touched.start
    start, stop = shard.boundaries.offset(first), shard.boundaries.offset(place.touched.stop)
    resumes = shard.byte_at(stop) + shift
    pieces = [
        Piece(shard.data, 0, shard.byte_at(start)),
        Piece(None, 0, (stop - start) * shard.width),
        Piece(shard.data, resumes, shard.data.size - resumes),
    ]
    mended = replace(shard, gaps=((start, stop),)).with_ids(data=Joined.of(shard.data.name, pieces))
    code, amount = ("bin-truncated", "few") if shift < 0 else ("bin-trailing-bytes", "many")
    if shift % shard.width:
        code = "misaligned"
    dropped = place.doubted if abs(shift) > _SMALL_SHIFT else place.touched
    message = (
        f"{shard.data_name} has {wording.count(abs(shift), 'byte')} too {amount} inside {shard.range(start, stop)}, "
        f"so the {wording.count(count - first, 'sequence')} from there on "
        f"({wording.percent(count - first, count)}) are misread."
    )
    advice = f"Copy it again, or drop {wording.count(len(dropped), 'sequence')} and put the rest back in step:"
    sizes = byte_counts(shard.data.size, shard.byte_at(shard.tokens or 0))
    found = finding(code, message, advice, case.repair(), shift_bytes=shift, first_sequence=first, **sizes)
    case = replace(case, shard=mended).with_finding(found, Span(start, shard.tokens or 0))
    return case.with_claims(code, Span(shard.boundaries.offset(dropped.start), shard.boundaries.offset(dropped.stop)))


def _is_artefact(case: Case, moved: Shard, frame: Frame) -> bool:
    """Whether a frame that was learnt from shifted data takes each BOS for an end mark, or leaves the padding out."""
    if frame.padding:
        return False
    end = moved.boundaries.offset(moved.boundaries.count)
    first, last = int(case.shard.ids(0, 1)[0]), moved.ids(end - 1, end)
    is_only_closed = bool(frame.closers) and frame.opener is None
    is_bos = (first in frame.closers and first != frame.opener) or (
        is_only_closed and not np.isin(last, frame.closers).any()
    )
    return is_bos or framing.pad_among(case.sample.ids, None) is not None


def _frame_if_shifted(case: Case, extra: int, in_place: Frame) -> Frame:
    """Where the damage is near the start, the frame shows only in the shifted data."""
    is_settled = in_place.closers and abs(extra) > _SMALL_SHIFT  # a small shift can bring a template's ids into place
    if is_settled or (extra > 0 and surplus.lies_at_the_end(case)):  # appended zeros pass for marks
        return Frame()
    shard, moved = case.shard, _shifted(case.shard, extra)
    frame = framing.learn(moved, sample.edges(moved), case.sample, None, is_shifted=True)
    opens_the_file = frame.opener in shard.ids(0, max(extra, 0) // shard.width + 1)
    shows_more = (opens_the_file and frame.opener != in_place.opener) or (frame.padding and not in_place.padding)
    is_rival = not in_place.closers or shows_more
    return (
        frame
        if is_rival and (frame.closers or in_place.opener is None) and not _is_artefact(case, moved, frame)
        else Frame()
    )


def _candidates(case: Case, extra: int) -> Iterator[tuple[Frame, int]]:
    """Frames and shifts, the fuller frame first: data that is out of place may show a part of one by chance."""
    shard, frame = case.shard, framing.learn(case.shard, case.edges, case.sample, None)
    other = _frame_if_shifted(case, extra, frame)
    if other.sign_count > frame.sign_count:
        yield other, extra
    yield frame, extra
    for mark in frame.closers[:1] or ([] if frame.opener is None else [frame.opener]):
        yield from ((frame, shift) for shift in shifts_by_lengths(shard, mark, not frame.closers) if shift)
    if other.sign_count <= frame.sign_count:
        yield other, extra


def realign(case: Case) -> Case:
    shard = case.shard
    if not shard.extra_bytes or shard.index is None or not shard.tokens or shard.gaps or case.settings.trust_index:
        return case
    for frame, shift in _candidates(case, shard.extra_bytes):
        if place := _place_of(frame, shard, shift):
            return _mended(case, shift, place)
    return case
