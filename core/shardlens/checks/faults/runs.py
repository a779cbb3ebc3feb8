"""Long runs of one id: a hole of zeros, or filler."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import compress

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.evidence import likely_marks
from shardlens.checks.faults.natural_runs import FILLER, SHORT_RUN, fill_sectors, repeats_by_nature, without_padding
from shardlens.dataset.passes import Span
from shardlens.findings import Severity, finding
from shardlens.phrases import phrase
from shardlens.storage.source import SECTOR_BYTES

_EMPTY_SHARE = 0.9  # where nearly each zero is a sequence, it is the end mark of an empty document
_IDS_NAMED, _IDS_RECORDED = 5, 20  # in the message and the evidence, which must stay short


def _by_id(case: Case) -> dict[int, list[Span]]:
    spans, extent = defaultdict(list), case.extent
    for start, stop, token in case.facts.runs:
        if start < extent:
            spans[token].append(Span(start, min(stop, extent)))
    return {token: merged(found) for token, found in spans.items()}


def _lost_sectors(case: Case, spans: list[Span]) -> list[Span]:
    """Amid natural zeros, which may lengthen a hole a little. Of many natural runs, a few fit sectors by chance."""
    edges = np.array(spans, np.int64).reshape(-1, 2) * case.shard.width + case.shard.header_bytes
    overhangs = edges * [-1, 1] % SECTOR_BYTES
    fit = np.all(overhangs < SHORT_RUN * case.shard.width, axis=1) & (np.diff(edges).ravel() >= SECTOR_BYTES)
    return list(compress(spans, fit)) if 2 * fit.sum() >= len(spans) else []


def _suspects(case: Case, token: int, spans: list[Span]) -> set[Span]:
    """The runs that are a fault, unless they are padding."""
    long = {span for span in spans if span.size >= FILLER}
    if token != -case.shard.layout.id_offset:
        return long
    return long.union(_lost_sectors(case, spans)) if repeats_by_nature(case, token) else set(spans)


def _exact_edges(case: Case, start: int, stop: int) -> Span:
    """A hole can begin inside an id, and an end mark of 0 beside it is no part of it."""
    shard, marks = case.shard, (case.conventions.eos, case.conventions.bos)
    if case.conventions.eos == 0 and shard.index and not case.conventions.packed:
        ends_sequence = shard.index.offset(shard.index.ended_by(start + 1)) == start + 1
        return Span(start + 1 if ends_sequence else start, stop)
    before, after = shard.ids(start - 1, start).tolist(), shard.ids(stop, stop + 1).tolist()
    if shard.byte_at(start) % SECTOR_BYTES and before and before[0] < 256 and before[0] not in marks:
        start -= 1  # only its low byte is left
    if shard.byte_at(stop) % SECTOR_BYTES and after and after[0] % 256 == 0 and after[0] not in marks:
        stop += 1
    return Span(start, min(stop, case.extent))


def _are_empty_documents(case: Case, span: Span) -> bool:
    first, last = case.shard.range(*span).sequences
    return last - first >= _EMPTY_SHARE * span.size


def _zero_filled(case: Case, spans: list[Span]) -> Conclusion:
    zeros = sum(span.size for span in spans) * case.shard.width
    message = f"{case.shard.data_name} has {zeros:,} bytes of zeros at {case.where(spans)}."
    advice = "An interrupted download or writer leaves this. Download it again, or drop the sequences touched:"
    severity: Severity = "error"
    may_be_marks = case.conventions.packed and case.conventions.eos == 0
    if may_be_marks and max(span.size for span in spans) < FILLER and not fill_sectors(case, np.array(spans)).any():
        message, severity = f"{message} That is a hole, or the end marks of as many empty documents.", "warning"
    elif max(span.size for span in spans) < FILLER and repeats_by_nature(case, -case.shard.layout.id_offset):
        message, severity = f"{message} That is a hole or, since 0 often repeats here, a blank stretch.", "warning"
    found = finding("zero-filled", message, advice, case.repair(), severity=severity, zero_bytes=zeros)
    writer_killed = spans[-1].stop >= case.extent and case.shard.layout.preallocated  # which also left the table cut
    return Conclusion(found, spans, claims=spans, replaces="idx-truncated" if writer_killed else None)


def _filler_run(case: Case, spans: list[Span], ids: list[int]) -> Conclusion:
    longest, named = max(span.size for span in spans), ", ".join(map(str, ids[:_IDS_NAMED]))
    message = f"One id ({named}) is repeated up to {wording.count(longest, 'time')} in a row, at {case.where(spans)}."
    advice = phrase("Look at it with {$show}. If it is not meant, drop those sequences:")
    action = case.repair(drop_filler=True)
    found = finding("filler-run", message, advice, action, ids=ids[:_IDS_RECORDED], longest=longest)
    return Conclusion(found, spans, claims=spans)


def diagnose_runs(case: Case) -> Iterator[Conclusion]:
    if not case.facts.runs:
        return
    profile, extent, fill = case.profile, case.extent, case.conventions.fill_of(case.shard)
    fillers, filler_ids, likely_mark = [], [], cache(partial(likely_marks.best, case))
    for token, spans in _by_id(case).items():
        is_zero = token == -case.shard.layout.id_offset
        if not is_zero and profile and profile.is_whitespace(token):
            continue
        spans = [span for span in spans if span not in case.shard.gaps and (span.stop < extent or span.size - 1 > fill)]
        if not (suspects := _suspects(case, token, spans)):
            continue
        spans = case.unclaimed([span for span in without_padding(case, token, spans, likely_mark) if span in suspects])
        if is_zero and (holes := [span for span in spans if not _are_empty_documents(case, span)]):
            holes = [_exact_edges(case, *span) for span in holes]
            yield _zero_filled(case, holes)
            case = case.with_claims("zero-filled", *holes)  # an edge may have taken an id from a run beside it
        elif (spans := [span for span in spans if span.size >= FILLER]) and (not profile or 0 <= token < profile.size):
            fillers += spans
            filler_ids.append(token)
    if fillers:
        yield _filler_run(case, sorted(fillers), filler_ids)


def diagnose_padded_holes(case: Case) -> Iterator[Conclusion]:
    if spans := case.unclaimed(case.facts.unmarked_padding.holes):
        message = (
            f"The padding of zeros at {case.where(spans)} ends where a sector does, and the mark that the other rows "
            "have there is missing: probably a hole."
        )
        advice = "Download it again, or drop the sequences touched:"
        found = finding("zero-filled", message, advice, case.repair(), severity="warning")
        yield Conclusion(found, spans, claims=spans, is_new=not case.has("zero-filled"))
