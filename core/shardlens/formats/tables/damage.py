"""The findings about one file of a table, and one for many files that have the same fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.findings import Finding, finding
from shardlens.formats.recognition import other_files
from shardlens.storage import Source

_AGAIN = "Download or copy it again."
_COMPARED_BYTES = 1 << 24
_ENDING_BYTES = 16  # enough to see past the last line end
_NAMED_FILES, _RECORDED_FILES = 4, 1000  # in the message and in the evidence


def fault(code: str, name: str, what: str, **evidence: Any) -> Finding:
    return finding(code, f"{name} {what}.", _AGAIN, file=name, **evidence)


def inconsistent(name: str, what: str) -> Finding:
    return fault("idx-inconsistent", name, what)


def missing(name: str, why: str) -> Finding:
    return finding("file-missing", f"{name} is missing: {why}.", _AGAIN, missing=[name])


def cut(name: str, size: int, where: str) -> Finding:
    return fault("bin-truncated", name, f"ends after {size:,} bytes, {where}", actual_bytes=size)


def wrong_size(name: str, actual: int, expected: int, record: str) -> Finding:
    sizes = {"actual_bytes": actual, "expected_bytes": expected}
    if actual < expected:
        what = f"holds {actual:,} of the {expected:,} bytes in {record} ({wording.percent(actual, expected)})"
        return fault("bin-truncated", name, what, **sizes)
    what = f"has {actual:,} bytes, {actual - expected:,} more than the {expected:,} in {record}"
    return fault("bin-trailing-bytes", name, what, extra_bytes=actual - expected, **sizes)


def joined(name: str, file: Source, end: int) -> Finding:
    """Another file starts where this one ends. If that is a copy, nothing is lost with it."""
    extra, compared = file.size - end, min(end, _COMPARED_BYTES)
    what = f"has {extra:,} bytes after its end, which no reader sees"
    sizes: dict[str, Any] = {"extra_bytes": extra, "actual_bytes": file.size}
    if extra <= end and np.array_equal(file.read(0, min(compared, extra)), file.read(end, compared)):
        return fault("bin-trailing-bytes", name, f"{what}: a second copy of it", **sizes)
    advice = f"Files of this layout can't be joined with cat. Use the originals, or cut it after {end:,} bytes."
    return finding("bin-trailing-bytes", f"{name} {what}: another file.", advice, file=name, joined_at=end, **sizes)


def failed_download(name: str, file: Source) -> Finding | None:
    """For a pointer or an error page in place of the file."""
    found = other_files.failed_download(file)
    return found and replace(found, evidence={**found.evidence, "file": name})


def _is_cut(record: Source) -> bool:
    ending = record.read(max(record.size - _ENDING_BYTES, 0), _ENDING_BYTES).tobytes()
    return not ending.rstrip().endswith(b"}")


def unusable(name: str, record: Source | None, effect: str) -> Finding:
    """For a record in JSON that is missing, or that can't be parsed."""
    if record is None:
        return missing(name, effect)
    code, what = ("idx-truncated", "is cut short") if _is_cut(record) else ("idx-inconsistent", "is damaged")
    return failed_download(name, record) or fault(code, name, f"{what}: {effect}")


def _names(found: Finding) -> list[str]:
    return [*found.evidence.get("missing", ()), *filter(None, [found.evidence.get("file")])]


def by_cause(findings: Iterable[Finding]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for found in findings:
        groups[found.code].append(found)
    for code, (first, *others) in groups.items():
        names = list(dict.fromkeys(name for found in (first, *others) for name in _names(found)))
        if more := names[1:]:
            listed = ", ".join(more[:_NAMED_FILES]) + (", …" if len(more) > _NAMED_FILES else "")
            message = f"{first.message} Likewise {wording.count(len(more), 'other file')}: {listed}."
            evidence = {**first.evidence, "missing" if code == "file-missing" else "files": names[:_RECORDED_FILES]}
            first = replace(first, message=message, evidence=evidence)
        yield first
