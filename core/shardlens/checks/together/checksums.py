"""A shard's files against the hashes that were published for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardlens import formats, storage
from shardlens.checks.report import Checksum
from shardlens.checks.together.publications import Publications, PublishedHash
from shardlens.findings import Finding, Range, finding
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.hash_lists import HashList
from shardlens.storage.hashing import hashing

HashesByFile = Mapping[Source, Sequence[PublishedHash]]
Comparison = tuple[Source, PublishedHash, Checksum]
_OF_INDEX = ("idx-truncated", "idx-inconsistent", "pointer-overflow", "doc-index-invalid", "labels-mismatch")
_OF_EITHER = ("pair-mismatch", "dtype-mismatch", "text-mode-transfer")
_OF_NO_FILE = ("file-missing", "tokenizer-mismatch")  # these don't say that bytes have changed
_SHOWN_DIGITS = 12


def algorithms(by_file: HashesByFile) -> dict[Source, set[str]]:
    return {file: {name for one in found for name, _ in one.alternatives} for file, found in by_file.items() if found}


def compared(by_file: HashesByFile, digests: Mapping[Source, Mapping[str, str]]) -> Iterator[Comparison]:
    for file, actual in digests.items():
        for published in by_file[file]:
            name, expected = max(published.alternatives, key=lambda pair: pair in actual.items())
            result = Checksum(file.name, name, published.source, expected, actual[name], expected == actual[name])
            yield file, published, result


def _explains(error: Finding, file: Source, shard: Shard) -> bool:
    if named := [*error.evidence.get("files", ()), *filter(None, [error.evidence.get("file")])]:
        return storage.file_name(file.name) in map(storage.file_name, named)
    if error.code in _OF_NO_FILE:
        return False
    return error.code in _OF_EITHER or formats.holds_ids(file, shard) != (error.code in _OF_INDEX)


def mismatches(results: Iterable[Comparison], shard: Shard, findings: Sequence[Finding]) -> Iterator[Finding]:
    """One for each file that differs, unless another error says how."""
    errors, reported = [found for found in findings if found.severity == "error"], set[Source]()
    for file, published, result in results:
        if result.matches or file in reported or any(_explains(error, file, shard) for error in errors):
            continue
        reported.add(file)
        name = storage.file_name(file.name)
        actual, expected = (f"{digest[:_SHOWN_DIGITS]}…" for digest in (result.actual, result.expected))
        how = f"its {result.algorithm} is {actual}, not {expected} as in {published.source}"
        message = f"{name} is not the published file: {how}."
        anywhere = [Range((0, file.size), (0, shard.boundaries.count))] if file == shard.data else []
        on_purpose = f" If it was changed on purpose, {published.record} is out of date." if published.record else ""
        evidence: dict[str, Any] = {"algorithm": result.algorithm, "expected": result.expected, "actual": result.actual}
        yield finding(
            "checksum-mismatch", message, f"Download it again.{on_purpose}", ranges=anywhere, file=name, **evidence
        )


def differing(shard: Shard, published: Publications, workers: int) -> list[Finding]:
    """Reads the files for which a hash was published."""
    by_file = {file: published.hashes_of(file) for file in shard.files}
    with hashing(algorithms(by_file), workers) as hashes:
        return list(mismatches(compared(by_file, hashes.digests()), shard, ()))


def absence(listed_in: Mapping[str, str]) -> Finding:
    """For the files of one shard, each with the list that has it."""
    names = [storage.file_name(path) for path in listed_in]
    message = f"{' and '.join(names)}: listed in {next(iter(listed_in.values()))}, but not here."
    return finding("file-missing", message, "Download what is missing.", missing=names)


def trouble(listed: HashList) -> Finding:
    """A list that merely lies there fails no check."""
    message = f"{storage.file_name(listed.path)} {listed.trouble}, so a file may have gone unverified."
    return finding("checksum-mismatch", message, "Download the list again.", severity="note")
