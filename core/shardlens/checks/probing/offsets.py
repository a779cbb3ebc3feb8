"""Probe: were bytes lost or added inside the file? Then the marks after them are off by as many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.checks.evidence import framing, surplus
from shardlens.checks.evidence.frames import Frame
from shardlens.checks.faults.sizes import byte_counts
from shardlens.checks.probing.shift_places import Place, place_of, shifted
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards import sample
from shardlens.shards.boundaries import CHUNK
from shardlens.shards.shard import Shard
from shardlens.storage.derived import Joined, Piece

_SMALL_SHIFT = 64  # bytes; a larger one can bring another document's mark onto a boundary
_MATCHED_LENGTHS, _SEARCHED_TOKENS = 4, 1 << 18  # so many lengths in a row occur only once in an index
_SEARCHED_PLACES = (1, 0.5)  # shares of the data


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


def _mended(case: Case, shift: int, place: Place) -> Case:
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
    shard, moved = case.shard, shifted(case.shard, extra)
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
        if place := place_of(frame, shard, shift):
            return _mended(case, shift, place)
    return case
