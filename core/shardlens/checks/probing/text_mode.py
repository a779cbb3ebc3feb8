"""Probe: did a transfer translate the line ends in these binary files?"""

from dataclasses import replace

import numpy as np

from shardlens import formats, storage
from shardlens.checks.case import Case
from shardlens.checks.faults import noise
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.formats import audit
from shardlens.formats.format import File
from shardlens.formats.recognition import width
from shardlens.phrases import phrase
from shardlens.shards import sample
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.line_ends import WithoutReturns

_READS, _READ_BYTES = 8, 1 << 16
_FEWEST_LINE_ENDS, _NEARLY_ALL = 8, 0.95  # in ids, one LF in a few dozen follows a CR
_MOST_LOST = 0.005  # the share of a file's bytes that a CR before an LF can be
_FEWEST_SHIFTS, _WINDOWS = 2, 256  # changes between aligned and shifted ids; one lost byte makes one
_HOW = "in binary mode (FTP's `binary`, or `* -text` in .gitattributes)"


def _glance(source: Source) -> bytes:
    if source.size <= _READS * _READ_BYTES:
        return source.head(source.size)
    starts = np.linspace(0, source.size - _READ_BYTES, _READS).astype(int).tolist()
    return b"".join(source.read(start, _READ_BYTES).tobytes().lstrip(b"\n") for start in starts)


def _gained_returns(content: bytes, extra: int | None = None) -> bool:
    pairs = content.count(b"\r\n")
    return pairs >= _NEARLY_ALL * content.count(b"\n") and (pairs >= _FEWEST_LINE_ENDS or pairs == extra != 0)


def _lost_returns(shard: Shard, content: bytes, extra: int) -> bool:
    """A few bytes are missing, each in a place of its own, and no CRLF is left."""
    if not _FEWEST_SHIFTS <= -extra <= _MOST_LOST * shard.data.size or b"\r\n" in content:
        return False
    windows = sample.take(shard, _WINDOWS).windows
    is_shifted = sample.inverted(windows, shard.width)
    is_shifted = is_shifted[is_shifted | sample.in_order(windows, shard.width)]
    return _FEWEST_SHIFTS <= int(np.count_nonzero(np.diff(is_shifted))) <= -extra


def _with_restored_index(shard: Shard) -> Shard:
    index = shard.files[0] if shard.files else shard.data
    layout = formats.by_magic(index) if shard.defects and index != shard.data and not index.seeks else None
    if layout is None or b"\r\n" not in (content := _glance(index)) or content.count(b"\r\n") < content.count(b"\n"):
        return shard
    restored = audit.audited(layout.read(File(shard.path, WithoutReturns.of(index))))
    return shard if restored.defects else replace(restored, files=shard.files)


def _beyond_repair(case: Case, how: str, advice: str) -> Case:
    message = f"{case.shard.data_name} went through a text-mode transfer: {how}, which shifts the ids after it."
    found = finding("text-mode-transfer", message, advice)
    case = case.with_finding(found, Span(0, case.extent))
    return replace(case, shard=Shard.unreadable(case.shard.path, found), size_explained=True)


def undo(case: Case) -> Case:
    shard = case.shard
    if shard.layout.decoded or (shard.is_whole and (shard.width == 1 or not shard.is_bare)):
        return case
    shard, names = _with_restored_index(shard), []
    if shard is not case.shard:
        names.append(storage.file_name(shard.path))
        case = replace(case, shard=shard, findings=tuple(f for f in case.findings if not case.shard.has_defect(f.code)))
    extra, content = shard.extra_bytes, _glance(shard.data)
    content = noise.without_messages(content) if shard.width > 1 else content  # they have line ends of their own
    is_sized = shard.tokens is not None and not shard.is_bare
    if is_sized and _lost_returns(shard, content, extra):
        return _beyond_repair(case, "each CRLF in it became LF", f"That can't be undone. Copy it again {_HOW}.")
    if (extra or not is_sized) and _gained_returns(content, extra if is_sized else None):
        if shard.data.seeks:
            return _beyond_repair(
                case, "each LF in it became CRLF", phrase("Download it, and {$repair} can undo that.")
            )
        shard = shard.with_ids(data=WithoutReturns.of(shard.data))
        if is_sized and 0 < -shard.extra_bytes <= _MOST_LOST * shard.data.size:
            advice = f"The CRLFs that it had before can't be told from the new ones. Copy it again {_HOW}."
            return _beyond_repair(case, "each lone LF in it became CRLF", advice)
        shard = shard if shard.width_evidence is None else width.inferred(shard)
        shard = shard if is_sized or shard.tokens is None else replace(shard, tokens=shard.stored_tokens)
        names.append(shard.data_name)
    if not names:
        return case
    message = (
        f"{' and '.join(names)} went through a text-mode transfer: each LF became CRLF, which shifts all after it."
    )
    advice = f"Copy it again {_HOW}, or take the added bytes out:"
    case = replace(case, shard=shard)
    return case.with_finding(finding("text-mode-transfer", message, advice, case.repair()), Span(0, case.extent))
