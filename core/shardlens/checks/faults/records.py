"""A shard against what lies beside it (labels, a manifest) and against the trainers that will read it."""

from collections.abc import Iterator

import numpy as np

from shardlens import storage, wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.faults import changed_files
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.boundaries import Boundaries
from shardlens.storage import Source, manifest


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
            if column.length != shard.tokens:
                message = f"{name} has {column.length:,} entries for {tokens}."
                yield Conclusion(finding("labels-mismatch", message, advice, labels=column.length, tokens=shard.tokens))
            continue
        first = _first_difference(shard.boundaries, column.index)
        if first is None and column.length < shard.tokens:
            first = column.index.ended_by(column.length)
        if first is not None:
            message = (
                f"{name} has other lengths than its token shard from sequence {first:,} on "
                f"({column.length:,} labels for {tokens})."
            )
            yield Conclusion(finding("labels-mismatch", message, advice, first_sequence=first, labels=column.length))


def _changed_blocks(case: Case, file: Source, recorded: list[str]) -> list[tuple[int, int]]:
    """In bytes, without those that an error accounts for."""
    is_data, size = file == case.declared.data, manifest.BLOCK_BYTES
    if case.settings.quick and (is_data or file.size > size):
        return []
    scanned = is_data and len(case.facts.checksums) == len(recorded)
    pairs = zip(case.facts.checksums if scanned else manifest.checksums(file), recorded, strict=False)
    blocks = [(n * size, min((n + 1) * size, file.size)) for n, (now, then) in enumerate(pairs) if now != then]
    explained = [place.bytes for found in case.errors for place in found.ranges]
    return [(low, high) for low, high in blocks if not any(start < high and low < stop for start, stop in explained)]


def diagnose_checksums(case: Case) -> Iterator[Conclusion]:
    """Reports only the first change that no other error accounts for."""
    record, shard = case.manifest, case.declared
    if record and shard.layout.decoded:
        yield from changed_files.diagnose(case, record)
        return
    if record is None or any(not found.ranges for found in case.errors) or case.shard.data != shard.data:
        return
    for file in shard.files:
        name, spans = storage.file_name(file.name), []
        if name not in record.sizes or (case.errors and (file != shard.data or file.size != record.sizes[name])):
            continue
        if file.size != record.sizes[name]:
            where = f"in size ({record.sizes[name]:,} bytes then)"
        elif blocks := _changed_blocks(case, file, record.checksums[name]):
            where = "in bytes {:,} to {:,}".format(*blocks[0])
            if file == shard.data:
                tokens = np.maximum(np.array(blocks) - shard.header_bytes, 0) // shard.width
                spans = merged(Span(*block) for block in tokens.tolist())
        else:
            continue
        message = f"{name} has changed {where} since shardlens wrote it."
        advice = f"Copy it again. If it was changed on purpose, delete {storage.file_name(record.name)}."
        yield Conclusion(finding("checksum-mismatch", message, advice, file=name), spans, claims=spans)
        return


def diagnose_readers(case: Case) -> Iterator[Conclusion]:
    shard = case.declared
    if shard.layout.refusal is None or case.errors:
        return
    message = f"Megatron-core will refuse this shard: {shard.layout.refusal}."
    advice, action = "For that trainer only, convert it:", shard.action("convert", "megatron", format="megatron")
    yield Conclusion(finding("reader-incompatible", message, advice, action, reader="Megatron-core"))
