"""Did a download start again, or resume too early? Then a range of bytes comes twice in a row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.evidence import likely_marks
from shardlens.checks.faults.sizes import byte_counts
from shardlens.findings import Range, Severity, finding
from shardlens.shards.ragged import true_runs
from shardlens.storage import Source
from shardlens.storage.derived import Joined, Piece

_CHUNK = 1 << 22
_SHORTEST_REPEAT, _FEWEST_VALUES = 256, 16  # bytes of the head or ids elsewhere, and distinct bytes: text repeats too
_HEAD_BYTES, _MOST_HEADS = 1024, 64  # a shared prompt can start many documents, so few are followed up
_MOST_ATTEMPTS = 8
_NEAR_IDS = 4  # a newline or two may lie between a mark and a document's edge; so many equal ids are padding
_GLANCES, _GLANCE_BYTES = 16, 4096  # in a quick check, instead of comparing every byte
_STARTED_AGAIN = "started again, and was added to its first part"
_ADVICE = "Download it again, or leave one copy out:"


def _comes_again(data: Source, first: int, size: int, place: int, thorough: bool = True) -> bool:
    """Whether `size` bytes come again at a later place, as far as the file goes."""
    length, step = min(size, data.size - place), _CHUNK if thorough else _GLANCE_BYTES
    starts = range(0, length, step if thorough else max(step, length // _GLANCES))
    counts = ((start, min(step, length - start)) for start in starts)
    return all(np.array_equal(data.read(first + at, count), data.read(place + at, count)) for at, count in counts)


def _heads(data: Source, reach: int) -> Iterator[int]:
    head = data.head(_HEAD_BYTES)
    for start in range(0, reach, _CHUNK):
        content, place = data.read(start, _CHUNK + _HEAD_BYTES - 1).tobytes(), -1
        while (place := content.find(head, place + 1)) >= 0:
            yield start + place


def _attempts(data: Source, reach: int) -> list[int]:
    """The sizes of the parts before the file's last start, each of which is a beginning of what follows them."""
    if not _is_varied(data, 0, _HEAD_BYTES):
        return []
    starts = [0, *(place for place in islice(_heads(data, reach), _MOST_HEADS) if place >= _HEAD_BYTES)]
    several = (starts[:count] for count in range(min(len(starts), _MOST_ATTEMPTS + 1), 2, -1))
    for edges in (*several, *([0, start] for start in starts[1:])):
        sizes, last = np.diff(edges).tolist(), edges[-1]
        if last + max(sizes) <= data.size and all(map(partial(_comes_again, data, place=last), edges, sizes)):
            return list(sizes)
    return []


def _overlap(data: Source, size: int) -> int | None:
    """Where `size` bytes start that come again at once."""
    since = 0
    for start in range(0, data.size - size, _CHUNK):
        later = data.read(start + size, _CHUNK)
        runs = true_runs(data.read(start, len(later)) == later) + start
        if len(runs) and runs[0, 0] == start:
            runs[0, 0] = since
        for first in runs[runs[:, 1] - runs[:, 0] >= size, 0].tolist():
            if _is_varied(data, first, size):
                return int(first)
        since = runs[-1, 0] if len(runs) and runs[-1, 1] == start + len(later) else start + len(later)
    return None


def _is_varied(data: Source, start: int, size: int) -> bool:
    return len(np.unique(data.read(start, min(size, _CHUNK)))) >= _FEWEST_VALUES


def _repeat(data: Source, extra: int, id_width: int, thorough: bool) -> tuple[int, int] | None:
    """The start and size of the first copy."""
    if (
        _SHORTEST_REPEAT <= extra <= data.size / 2
        and _is_varied(data, 0, extra)
        and _comes_again(data, 0, extra, extra, thorough)
    ):
        return 0, extra
    if not thorough:
        return None
    if extra >= _SHORTEST_REPEAT * id_width and (start := _overlap(data, extra)) is not None:
        return start, extra
    return (0, size) if (size := sum(_attempts(data, data.size))) else None


def _without_repeat(case: Case, start: int, size: int, cause: str, severity: Severity = "error") -> Case:
    shard, data = case.shard, case.shard.data
    expected = data.size - (size if shard.is_bare else shard.extra_bytes or size)
    pieces = [Piece(data, 0, start), Piece(data, start + size, data.size - start - size)]
    mended = shard.with_ids(data=Joined.of(data.name, pieces))
    case = replace(
        case, shard=replace(mended, tokens=mended.stored_tokens) if shard.is_bare and shard.tokens else mended
    )
    message = f"{shard.data_name} repeats its bytes {start:,} to {start + size:,} further on: a download {cause}."
    first = case.shard.boundaries.ended_by(max(start + size - shard.header_bytes, 0) // shard.width)
    ranges = [Range((start + size, data.size), (first, shard.boundaries.count))]
    sizes = {"extra_bytes": size, **byte_counts(data.size, expected)}
    found = finding("bin-trailing-bytes", message, _ADVICE, case.repair(), ranges=ranges, severity=severity, **sizes)
    return case.with_finding(found)


def undo(case: Case) -> Case:
    shard, data = case.shard, case.shard.data
    extra = 0 if shard.is_bare else shard.extra_bytes
    if shard.layout.decoded or shard.gaps or not (extra or shard.tokens is None):
        return case
    if (repeat := _repeat(data, extra, shard.width, not case.settings.quick and not data.seeks)) is None:
        return case
    cause = "resumed from too early a place" if repeat[0] else _STARTED_AGAIN
    return _without_repeat(case, *repeat, cause)


def _ends_amid_a_document(examined: Case, first: int, length: int) -> bool:
    """For some ids that repeat the file's first. By design they would be whole documents, rows or epochs."""
    shard, end = examined.shard, first + length
    following = shard.ids(end, end + _HEAD_BYTES // shard.width)
    if np.array_equal(following, shard.ids(0, len(following))):
        return False
    found = examined.conventions
    marks = [mark for mark in (found.eos, found.bos) if mark is not None and mark in examined.sample.ids]
    if not examined.profile:
        marks += [mark.id for mark in likely_marks.at_the_edges(examined)]
    around = shard.ids(end - _NEAR_IDS, end + 1)
    is_padded = np.all(around[:-1] == shard.ids(shard.stored_tokens - 1, shard.stored_tokens))
    return bool(marks and not is_padded and not np.isin(around, marks).any())


def undo_in_bare_ids(opened: Case, examined: Case) -> Case | None:
    """They have no size to give it away. A long first part causes other findings, so only then is all searched."""
    shard = opened.shard
    if not shard.is_bare or shard.tokens is None or shard.data.seeks or opened.settings.quick:
        return None
    has_faults = any(found.severity != "note" for found in examined.findings)
    sizes = _attempts(shard.data, shard.data.size if has_faults else _CHUNK)
    if any(size % shard.width for size in sizes):
        return _without_repeat(opened, 0, sum(sizes), _STARTED_AGAIN)
    if sizes and _ends_amid_a_document(examined, sum(sizes) // shard.width, max(sizes) // shard.width):
        return _without_repeat(opened, 0, sum(sizes), f"probably {_STARTED_AGAIN}", "warning")
    return None
