"""Did a download start again, or resume too early? Then a range of bytes comes twice in a row."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from shardlens.checks import duplicates
from shardlens.checks.case import Case, Conclusion
from shardlens.checks.sizes import byte_counts
from shardlens.dataset.passes import Span
from shardlens.findings import Range, finding
from shardlens.shards.ragged import true_runs
from shardlens.storage import Source
from shardlens.storage.derived import Joined, Piece

_CHUNK = 1 << 22
_SHORTEST_REPEAT, _FEWEST_VALUES = 256, 16  # bytes of the head or ids elsewhere, and distinct bytes: text repeats too
_HEAD_BYTES, _MOST_HEADS = 1024, 64  # a shared prompt can start many documents, so few are followed up
_GLANCES, _GLANCE_BYTES = 16, 4096  # in a quick check, instead of comparing every byte
_ADVICE = "Download it again, or leave one copy out:"


def _repeats_head(data: Source, size: int, thorough: bool) -> bool:
    """Whether the first `size` bytes come again at once, as far as the file goes."""
    length, step = min(size, data.size - size), _CHUNK if thorough else _GLANCE_BYTES
    starts = range(0, length, step if thorough else max(step, length // _GLANCES))
    counts = ((start, min(step, length - start)) for start in starts)
    return all(np.array_equal(data.read(start, count), data.read(size + start, count)) for start, count in counts)


def _heads(data: Source) -> Iterator[int]:
    head = data.head(_HEAD_BYTES)
    for start in range(0, data.size, _CHUNK):
        content, place = data.read(start, _CHUNK + _HEAD_BYTES - 1).tobytes(), -1
        while (place := content.find(head, place + 1)) >= 0:
            yield start + place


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
        and _repeats_head(data, extra, thorough)
    ):
        return 0, extra
    if not thorough:
        return None
    if extra >= _SHORTEST_REPEAT * id_width and (start := _overlap(data, extra)) is not None:
        return start, extra
    if not _is_varied(data, 0, _HEAD_BYTES):
        return None
    heads = (place for place in islice(_heads(data), _MOST_HEADS) if place >= _HEAD_BYTES)
    return next(((0, size) for size in heads if size <= data.size / 2 and _repeats_head(data, size, True)), None)


def undo(case: Case) -> Case:
    shard, data = case.shard, case.shard.data
    extra = 0 if shard.is_bare else shard.extra_bytes
    if shard.layout.decoded or shard.gaps or not (extra or shard.tokens is None):
        return case
    if (repeat := _repeat(data, extra, shard.width, not case.settings.quick and not data.seeks)) is None:
        return case
    start, size = repeat
    pieces = [Piece(data, 0, start), Piece(data, start + size, data.size - start - size)]
    case = replace(case, shard=shard.with_ids(data=Joined.of(data.name, pieces)))
    cause = "resumed from too early a place" if start else "started again, and was added to its first part"
    message = f"{shard.data_name} has its bytes {start:,} to {start + size:,} twice in a row: a download {cause}."
    first = case.shard.boundaries.ended_by(max(start + size - shard.header_bytes, 0) // shard.width)
    ranges = [Range((start + size, data.size), (first, shard.boundaries.count))]
    sizes = {"extra_bytes": size, **byte_counts(data.size, data.size - (extra or size))}
    return case.with_finding(finding("bin-trailing-bytes", message, _ADVICE, case.repair(), ranges=ranges, **sizes))


def diagnose_bare_restart(case: Case) -> Iterator[Conclusion]:
    """Bare ids have no size to give it away, but their documents repeat. Whole ones may be repeated by design."""
    shard = case.shard
    length = duplicates.usual_distance(case) if shard.is_bare and not shard.data.seeks else 0
    if length * shard.width < _HEAD_BYTES or 2 * length >= shard.stored_tokens:
        return
    first, last = shard.ids(0, 1)[0], shard.ids(case.extent - 1, case.extent)[0]
    before, after = shard.ids(2 * length - 1, 2 * length + 1).tolist()
    size = length * shard.width
    if before not in (last, case.conventions.eos) and after != first and _repeats_head(shard.data, size, True):
        message = (
            f"{shard.data_name} has its first {size:,} bytes twice in a row, and they end amid a document: "
            "a download may have started again, and been added to its first part."
        )
        found = finding("bin-trailing-bytes", message, _ADVICE, case.repair(), severity="warning", extra_bytes=size)
        yield Conclusion(found, [Span(0, length)], claims=[Span(0, length)])
