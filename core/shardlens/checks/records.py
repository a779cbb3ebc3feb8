"""A shard against what lies beside it (labels, a manifest) and against the trainers that will read it."""

import numpy as np

from shardlens import storage, wording
from shardlens.checks.case import Case, merged
from shardlens.findings import finding
from shardlens.shards.shard import Shard
from shardlens.storage import manifest


def _first_difference(shard: Shard, labels: Shard) -> int | None:
    count = min(shard.boundaries.count, labels.boundaries.count)
    for (start, ours), (_, theirs) in zip(shard.boundaries.chunks(count), labels.boundaries.chunks(count), strict=True):
        if not np.array_equal(ours, theirs):
            return start + int(np.argmax(ours != theirs)) - 1
    return None if shard.boundaries.count == labels.boundaries.count else count


def diagnose_companions(case: Case) -> None:
    shard, advice = case.shard, "They are from different runs, or one is cut. Copy or write both again."
    if shard.tokens is None:
        return
    if shard.loss_mask and shard.loss_mask.size != shard.tokens:
        name = storage.file_name(shard.loss_mask.name)
        message = f"{name} has {shard.loss_mask.size:,} entries for {wording.count(shard.tokens, 'token')}."
        case.report(finding("labels-mismatch", message, advice, labels=shard.loss_mask.size, tokens=shard.tokens))
    elif labels := shard.labels:
        first = _first_difference(shard, labels)
        if first is None and labels.stored_tokens < shard.tokens:
            first = labels.readable_sequences
        if first is not None:
            message = (
                f"{storage.file_name(labels.path)} has other lengths than its token shard from sequence {first:,} on "
                f"({labels.stored_tokens:,} labels for {wording.count(shard.tokens, 'token')})."
            )
            case.report(finding("labels-mismatch", message, advice, first_sequence=first, labels=labels.stored_tokens))


def diagnose_checksums(case: Case) -> None:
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
            (max(0, low - shard.header_bytes) // shard.width, (high - shard.header_bytes) // shard.width)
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
        case.report(finding("checksum-mismatch", message, advice, file=name), spans)
        for span in spans:
            case.claim("checksum-mismatch", span)
        return


def diagnose_readers(case: Case) -> None:
    shard = case.declared
    if shard.format not in ("mmididx", "tntidx") or any(found.severity == "error" for found in case.findings):
        return
    table = shard.document_starts
    if shard.format == "tntidx":
        reason = "it has the older TNTIDX index, which Megatron-LM dropped in 2023"
    elif shard.dialect == "fairseq":
        reason = "it has fairseq's index ('buffer is smaller than requested size')"
    elif shard.dtype.name in ("uint32", "uint64"):
        reason = f"it has no dtype code for {shard.dtype.name} ('is not a valid DType')"
    elif table and table.declared == 1 and shard.boundaries.count:
        reason = "it records no documents, as MiniLLM's and Yuan's shards don't (a bare AssertionError)"
    else:
        return
    message = f"Megatron-core will refuse this shard: {reason}."
    action = shard.action("convert", "megatron", format="megatron")
    case.report(
        finding(
            "reader-incompatible",
            message,
            "For that trainer only, convert it:",
            action,
            reader="Megatron-core",
        )
    )
