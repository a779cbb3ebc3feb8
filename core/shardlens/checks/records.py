"""A shard against what lies beside it (labels, a manifest) and against the trainers that will read it."""

from collections.abc import Iterator

import numpy as np

from shardlens import storage, wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.boundaries import Boundaries
from shardlens.storage import manifest


def _first_difference(ours: Boundaries, theirs: Boundaries) -> int | None:
    count = min(ours.count, theirs.count)
    for (start, offsets), (_, others) in zip(ours.chunks(count), theirs.chunks(count), strict=True):
        if not np.array_equal(offsets, others):
            return start + int(np.argmax(offsets != others)) - 1
    return None if ours.count == theirs.count else count


def diagnose_companions(case: Case) -> Iterator[Conclusion]:
    shard, advice = case.shard, "They are from different runs, or one is cut. Copy or write both again."
    if shard.tokens is None:
        return
    for column in shard.companions:
        name, tokens = storage.file_name(column.data.name), wording.count(shard.tokens, "token")
        if column.index is None:
            if column.stored != shard.tokens:
                message = f"{name} has {column.stored:,} entries for {tokens}."
                yield Conclusion(finding("labels-mismatch", message, advice, labels=column.stored, tokens=shard.tokens))
            continue
        first = _first_difference(shard.boundaries, column.index)
        if first is None and column.stored < shard.tokens:
            first = column.index.ended_by(column.stored)
        if first is not None:
            message = (
                f"{name} has other lengths than its token shard from sequence {first:,} on "
                f"({column.stored:,} labels for {tokens})."
            )
            yield Conclusion(finding("labels-mismatch", message, advice, first_sequence=first, labels=column.stored))


def diagnose_checksums(case: Case) -> Iterator[Conclusion]:
    """Reports only a change that no other error accounts for."""
    record, shard = case.manifest, case.declared
    errors = [found for found in case.findings if found.severity == "error"]
    if record is None or any(not found.ranges for found in errors) or case.shard.data != shard.data:
        return
    explained = [place.bytes for found in errors for place in found.ranges]
    for file in shard.files:
        name = storage.file_name(file.name)
        is_data = file == shard.data
        if name not in record.sizes or (errors and (not is_data or file.size != record.sizes[name])):
            continue
        blocks = []
        if file.size == record.sizes[name]:
            if case.settings.quick and (is_data or file.size > manifest.BLOCK_BYTES):
                continue
            scanned = is_data and len(case.facts.checksums) == len(record.checksums[name])
            actual = case.facts.checksums if scanned else manifest.checksums(file)
            changed = (
                number
                for number, pair in enumerate(zip(actual, record.checksums[name], strict=False))
                if len(set(pair)) > 1
            )
            blocks = [
                (number * manifest.BLOCK_BYTES, min((number + 1) * manifest.BLOCK_BYTES, file.size))
                for number in changed
            ]
            blocks = [(low, high) for low, high in blocks if not any(a < high and low < b for a, b in explained)]
            if not blocks:
                continue
        spans = merged(
            Span(max(0, low - shard.header_bytes) // shard.width, (high - shard.header_bytes) // shard.width)
            for low, high in blocks
            if is_data
        )
        where = (
            f"in bytes {blocks[0][0]:,} to {blocks[0][1]:,}"
            if blocks
            else f"in size ({record.sizes[name]:,} bytes then)"
        )
        message = f"{name} has changed {where} since shardlens wrote it."
        advice = f"Copy it again. If it was changed on purpose, delete {storage.file_name(record.name)}."
        yield Conclusion(finding("checksum-mismatch", message, advice, file=name), spans, claims=spans)
        return


def diagnose_readers(case: Case) -> Iterator[Conclusion]:
    shard = case.declared
    if shard.layout.refusal is None or any(found.severity == "error" for found in case.findings):
        return
    message = f"Megatron-core will refuse this shard: {shard.layout.refusal}."
    action = shard.action("convert", "megatron", format="megatron")
    yield Conclusion(
        finding(
            "reader-incompatible",
            message,
            "For that trainer only, convert it:",
            action,
            reader="Megatron-core",
        )
    )
