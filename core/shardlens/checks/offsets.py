"""Probe: were bytes lost or added inside the file? Then the end marks after them are off by as many."""

from dataclasses import replace

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.checks.sizes import byte_counts
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, commonest
from shardlens.shards.shard import Shard
from shardlens.storage.derived import Joined, Piece

_LOOK = 6  # boundaries judged together, since a healthy shard may lack the odd end mark
_MOVED_SHARE, _USUAL_END = 0.8, 0.7  # of those boundaries: not all, for the same reason
_FEWEST_SEQUENCES = 3  # with fewer, an ordinary id can pass for the end mark
_PADDED_SHARE = 0.5  # where the id before the mark is so often the same, it is padding and shows no place


def _hits(shard: Shard, start: int, stop: int, shift: int, mark: bytes) -> Array:
    ends = shard.boundaries.offsets(start, min(stop, shard.boundaries.count))[1:]
    return np.array([shard.data.read(shard.byte_at(end - 1) + shift, len(mark)).tobytes() == mark for end in ends])


def _first_shifted(shard: Shard, shift: int, mark: bytes) -> int:
    """The first sequence whose end mark lies `shift` bytes from where the index has it."""
    low, high = 0, shard.boundaries.count
    while high - low > 2 * _LOOK:
        middle = (low + high) // 2
        moved, still = (_hits(shard, middle, middle + _LOOK, by, mark) for by in (shift, 0))
        low, high = (low, middle + _LOOK - 1) if np.any(moved & ~still) else (middle, high)
    moved, still = (_hits(shard, low, high + 1, by, mark) for by in (shift, 0))
    return low + int(np.argmax(moved & ~still))


def _first_misplaced(shard: Shard, before: int, mark: bytes) -> int:
    """The sequence after the last, up to `before`, that ends where the index says."""
    low, high = 0, before
    while high - low > 2 * _LOOK:
        middle = (low + high) // 2
        low, high = (middle, high) if _hits(shard, middle, middle + _LOOK, 0, mark).any() else (low, middle)
    still = np.flatnonzero(_hits(shard, low, high, 0, mark))
    return low + (int(still[-1]) + 1 if len(still) else 0)


def realign(case: Case) -> Case:
    shard, count = case.shard, case.shard.boundaries.count
    shift = shard.data.size - shard.byte_at(shard.tokens or 0)
    if not shift or shard.index is None or not shard.tokens or shard.gaps or count < _FEWEST_SEQUENCES:
        return case
    mark = shard.data.read(shard.data.size - shard.width, shard.width).tobytes()
    tail = max(0, count - _LOOK)
    moved, still, beside = (_hits(shard, tail, count, by, mark) for by in (shift, 0, shift - shard.width))
    in_last_only = shift > 0 and not still[-1] and still[:-1].all()
    all_moved = np.sum(~still) > 1 and moved[~still].mean() > _MOVED_SHARE
    if beside.mean() >= _PADDED_SHARE or not (in_last_only or all_moved):
        return case

    ends = shard.index.offsets(tail, count)[1:]
    usual = commonest(np.concatenate([shard.ids(end - 1, end) for end in ends]))[1] > _USUAL_END
    if usual and not in_last_only and not _hits(shard, 0, _LOOK, 0, mark).any():
        return case  # the real end marks are in place, and the file was cut just after a full stop

    last = _first_shifted(shard, shift, mark)
    first = _first_misplaced(shard, last, mark)
    start, stop = shard.index.offset(first), shard.index.offset(last + 1)
    resumes = shard.byte_at(stop) + shift
    pieces = [
        Piece(shard.data, 0, shard.byte_at(start)),
        Piece(None, 0, (stop - start) * shard.width),
        Piece(shard.data, resumes, shard.data.size - resumes),
    ]
    if shard.byte_at(start) > shard.data.size:
        return case
    mended = replace(shard, gaps=((start, stop),)).with_ids(data=Joined.of(shard.data.name, pieces))
    code, amount = ("bin-truncated", "few") if shift < 0 else ("bin-trailing-bytes", "many")
    if shift % shard.width:
        code = "misaligned"
    message = (
        f"{shard.data_name} has {wording.count(abs(shift), 'byte')} too {amount} inside {shard.range(start, stop)}, "
        f"so the {wording.count(count - first, 'sequence')} from there on "
        f"({wording.percent(count - first, count)}) are misread."
    )
    advice = f"Copy it again, or drop {wording.count(last + 1 - first, 'sequence')} and put the rest back in step:"
    sizes = byte_counts(shard.data.size, shard.data.size - shift)
    found = finding(code, message, advice, case.repair(), shift_bytes=shift, first_sequence=first, **sizes)
    case = replace(case, shard=mended).with_finding(found, Span(start, shard.tokens))
    return case.with_claims(code, Span(start, stop))
