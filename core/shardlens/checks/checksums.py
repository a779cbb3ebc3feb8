"""A shard's files against the hashes that were published for them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardlens import formats, storage
from shardlens.checks.publications import Claim, Publications
from shardlens.checks.report import Checksum
from shardlens.findings import Finding, Range, finding
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.hash_lists import HashList
from shardlens.storage.hashing import hashing

Claims = Mapping[Source, Sequence[Claim]]
_OF_INDEX = ("idx-truncated", "idx-inconsistent", "pointer-overflow", "doc-index-invalid", "labels-mismatch")
_OF_EITHER = ("pair-mismatch", "dtype-mismatch", "text-mode-transfer")
_OF_NO_FILE = ("file-missing", "tokenizer-mismatch")  # these don't say that bytes have changed
_SHOWN_DIGITS = 12


def algorithms(claims: Claims) -> dict[Source, set[str]]:
    return {file: {name for claim in found for name, _ in claim.hashes} for file, found in claims.items() if found}


def compared(claims: Claims, digests: Mapping[Source, Mapping[str, str]]) -> Iterator[tuple[Source, Claim, Checksum]]:
    for file, actual in digests.items():
        for claim in claims[file]:
            name, expected = next((pair for pair in claim.hashes if actual[pair[0]] == pair[1]), claim.hashes[0])
            yield file, claim, Checksum(file.name, name, claim.source, expected, actual[name], expected == actual[name])


def _explains(error: Finding, file: Source, shard: Shard) -> bool:
    if named := [*error.evidence.get("files", ()), *filter(None, [error.evidence.get("file")])]:
        return storage.file_name(file.name) in named
    if error.code in _OF_NO_FILE:
        return False
    return error.code in _OF_EITHER or formats.holds_ids(file, shard) != (error.code in _OF_INDEX)


def mismatches(
    results: Sequence[tuple[Source, Claim, Checksum]], shard: Shard, findings: Sequence[Finding]
) -> Iterator[Finding]:
    """One for each file that differs, unless another error says how."""
    errors = [found for found in findings if found.severity == "error"]
    differing = {file: (claim, result) for file, claim, result in reversed(results) if not result.matches}
    for file, (claim, result) in reversed(differing.items()):
        if any(_explains(error, file, shard) for error in errors):
            continue
        name = storage.file_name(file.name)
        actual, expected = (f"{digest[:_SHOWN_DIGITS]}…" for digest in (result.actual, result.expected))
        how = f"its {result.algorithm} is {actual}, not {expected} as in {claim.source}"
        message = f"{name} is not the published file: {how}."
        anywhere = [Range((0, file.size), (0, shard.boundaries.count))] if file == shard.data else []
        on_purpose = f" If it was changed on purpose, {claim.record} is out of date." if claim.record else ""
        evidence: dict[str, Any] = {"algorithm": result.algorithm, "expected": result.expected, "actual": result.actual}
        yield finding(
            "checksum-mismatch", message, f"Download it again.{on_purpose}", ranges=anywhere, file=name, **evidence
        )


def differing(shard: Shard, published: Publications, workers: int) -> list[Finding]:
    """Reads the files for which a hash was published."""
    claims = {file: published.claims(file) for file in shard.files}
    with hashing(algorithms(claims), workers) as hashes:
        return list(mismatches(list(compared(claims, hashes.digests())), shard, ()))


def absence(listed_in: Mapping[str, str]) -> Finding:
    """For the files of one shard, each with the list that has it."""
    names = [storage.file_name(path) for path in listed_in]
    message = f"{' and '.join(names)}: listed in {next(iter(listed_in.values()))}, but not here."
    return finding("file-missing", message, "Download what is missing.", missing=names)


def trouble(listed: HashList) -> Finding:
    """A list that merely lies there fails no check."""
    message = f"{storage.file_name(listed.path)} {listed.trouble}, so a file may have gone unverified."
    return finding("checksum-mismatch", message, "Download the list again.", severity="note")
