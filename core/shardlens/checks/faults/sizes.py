"""Faults that the sizes show: too short, too long, empty."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from shardlens import storage, wording
from shardlens.checks.case import Case, Conclusion
from shardlens.findings import Finding, Range, finding
from shardlens.shards.shard import Shard

_GLANCE_BYTES = 4096  # read at the start, middle and end of a tail of zeros, which can be most of the file
_FEWEST_EMPTY, _EMPTY_SHARE = 5, 0.25  # corpora hold the odd empty text
_EMPTY_ROWS_READ, _REMOTE_ROWS_READ = 256, 8  # each may cost a decoded group, or a request


def byte_counts(actual: int, expected: int) -> dict[str, Any]:
    return {"actual_bytes": actual, "expected_bytes": expected}


def _truncated(case: Case, expected: int) -> Finding:
    shard, actual = case.shard, case.shard.data.size
    readable = shard.readable_sequences if shard.index else 0
    message = f"{shard.data_name} holds {actual:,} of {expected:,} bytes ({wording.percent(actual, expected)})."
    advice, action = "Download it again.", None
    if readable or (not shard.index and shard.stored_tokens):
        keep = f"the first {wording.count(readable, 'sequence')}" if shard.index else "the whole documents"
        advice, action = f"Download it again, or keep {keep}:", case.repair()
    ranges, sizes = [Range((actual, expected), (readable, shard.boundaries.count))], byte_counts(actual, expected)
    return finding("bin-truncated", message, advice, action, ranges=ranges, readable_sequences=readable, **sizes)


def _too_long(case: Case, expected: int) -> Finding:
    shard, actual = case.shard, case.shard.data.size
    ranges = [Range((expected, actual), (shard.boundaries.count, shard.boundaries.count))]
    ends = (expected, (expected + actual) // 2, max(expected, actual - _GLANCE_BYTES))
    if shard.layout.preallocated and not any(shard.data.read(offset, _GLANCE_BYTES).any() for offset in ends):
        message = (
            f"The last {actual - expected:,} bytes of {shard.data_name} ({wording.percent(actual - expected, actual)}) "
            "are zeros: Dolma makes the file at full size, and the writer stopped before it trimmed it."
        )
        return finding("zero-filled", message, "Keep what was written:", case.repair(), ranges=ranges)
    message = f"{shard.data_name} has {actual:,} bytes, {actual - expected:,} more than the {expected:,} declared."
    advice = "A resumed download may have appended to it. Copy it again, or keep the declared part:"
    sizes = {"extra_bytes": actual - expected, **byte_counts(actual, expected)}
    return finding("bin-trailing-bytes", message, advice, case.repair(), ranges=ranges, **sizes)


def diagnose_size(case: Case) -> Iterator[Conclusion]:
    shard = case.shard
    if case.size_explained or shard.tokens is None:
        return
    expected = shard.byte_at(shard.tokens)
    if shard.data.size < expected:
        yield Conclusion(_truncated(case, expected))
    elif shard.data.size > expected and shard.is_bare:
        yield Conclusion(_truncated(case, expected + shard.width))  # no size is declared, but the last id is cut
    elif shard.data.size > expected:
        yield Conclusion(_too_long(case, expected))


def _null_row(shard: Shard) -> int | None:
    """Among the first empty rows of a table, one that has no list at all."""
    if shard.table is None or not shard.empty_sequences:
        return None
    ids = shard.table.with_fields((shard.columns[0].name,))
    empty = (start + np.flatnonzero(np.diff(offsets) == 0) for start, offsets in shard.boundaries.chunks())
    most = _REMOTE_ROWS_READ if storage.is_url(shard.path) else _EMPTY_ROWS_READ
    rows = map(int, islice(chain.from_iterable(empty), min(shard.empty_sequences, most)))
    return next((row for row in rows if ids.read(row, row + 1).column(0).null_count), None)


def diagnose_emptiness(case: Case) -> Iterator[Conclusion]:
    shard = case.shard
    if shard.tokens == 0 and not case.findings:
        message = f"{shard.data_name} holds no tokens."
        yield Conclusion(finding("empty-shard", message, "Check the input and the key that the writer was given."))
        return
    count, table = shard.boundaries.count, shard.document_starts
    empty, noun = shard.empty_sequences, "sequence"
    if table and table.declared - 1 > count + empty:  # Megatron writes an empty text as a document with no sequence
        empty, count, noun = table.declared - 1 - count, table.declared - 1, "document"
    null = _null_row(shard)
    if null is not None or (empty >= _FEWEST_EMPTY and empty > _EMPTY_SHARE * count):
        message = f"{empty:,} of the {count:,} {noun}s ({wording.percent(empty, count)}) "
        message += "is empty." if empty == 1 else "are empty."
        if null is not None:
            message += f" Sequence {null:,} has a null in place of its ids, on which a collator crashes."
        advice = "Check the input and the key that the writer was given, or drop them:"
        yield Conclusion(finding("many-empty-sequences", message, advice, case.repair(drop_empty=True), empty=empty))
