"""The order in which one shard is examined. A new check is a function and a line in `_DIAGNOSES`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from shardlens import wording
from shardlens.checks import (
    boundaries,
    damaged_ranges,
    duplicates,
    id_range,
    offsets,
    reading,
    records,
    runs,
    scan,
    sizes,
    tokenizer_fit,
)
from shardlens.checks.case import Case, Conclusion, Settings
from shardlens.dataset import conventions
from shardlens.dataset.passes import Pass, Pool, Progress, Span, no_progress
from shardlens.errors import ShardlensError, Undecodable
from shardlens.findings import finding
from shardlens.formats.mmididx import is_labels
from shardlens.shards import sample as sampling
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard
from shardlens.storage import manifest
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.identification import ranking
from shardlens.tokenizers.identification.profiles import Profile, profile_of

_HASHED_UNITS = 30_000
_QUICK_BYTES = 1 << 18  # per read
_INDEX_FAULTS = ("idx-truncated", "idx-inconsistent", "pointer-overflow", "doc-index-invalid", "file-missing")


def _with_stated_tokenizer(case: Case) -> Case:
    stated, name = case.settings.stated, (case.manifest and case.manifest.tokenizer) or case.shard.stated_tokenizer
    try:
        if name and not stated:
            stated = profile_of(TokenizerSpec(name), download=False)
    except ShardlensError:
        message = f"The shard's metadata names the tokenizer {name}, which is not on this machine."
        advice = "Pass its folder with -t to have the ids checked against it."
        return case.with_finding(finding("tokenizer-unavailable", message, advice))
    return replace(case, stated=stated, profile=stated)


def _resampled(case: Case) -> Case:
    # A change of tokenizer is seen in the sample, so a full check takes a window from every 4 MB or so.
    count = 256 if case.settings.quick else int(np.clip(case.extent >> 21, 1024, 4096))
    sample = sampling.take(case.shard, count, 0, case.extent - case.shard.fill)
    return replace(case, sample=case.unclaimed_windows(sample), edges=sampling.edges(case.shard))


def _open_case(shard: Shard, settings: Settings, candidates: Sequence[Profile]) -> Case:
    """With the damage that was met on opening, and no ids read yet."""
    nothing, gaps = Shard.unreadable(shard.path, finding("empty-shard", "")), [Span(*gap) for gap in shard.gaps]
    case = Case(shard, shard, settings, candidates, sampling.take(nothing, 1), sampling.edges(nothing))
    case = replace(case, size_explained=shard.data.size == 0 and bool(shard.defects)).with_claims("file-missing", *gaps)
    for defect in shard.defects:
        if defect.code in _INDEX_FAULTS and shard.stored_tokens:
            how = "keep the whole sequences" if gaps else "write a sound index"
            defect = replace(defect, fix=f"{defect.fix} Or {how}: {case.repair()}", action=case.repair())
        spans = gaps if defect.code in ("file-missing", "bin-truncated") else []
        case = case.with_finding(defect, *spans)
    try:
        return replace(case, manifest=manifest.read(shard.data.name))
    except ShardlensError as error:
        return case.with_finding(finding("checksum-mismatch", error.message, error.fix, severity="note"))


def _with_conventions(case: Case) -> Case:
    profile, roles = case.profile, case.settings.roles
    if profile and profile is not case.settings.stated and roles:
        profile = profile_of(TokenizerSpec(profile.name, roles=roles))
    found = conventions.observe(case.shard, profile, case.sample, case.edges, roles)
    return replace(case, profile=profile, conventions=replace(found, labels=found.labels or is_labels(case.shard.path)))


def _probe(case: Case) -> Case:
    """Settle, from samples, how the ids are stored, who wrote them and how they mark documents."""
    if not case.extent:
        return case
    case = _resampled(case)
    for step in (reading.settle_width, offsets.realign, reading.settle_byte_order):
        corrected = step(case)
        case = corrected if corrected.shard is case.shard else _resampled(corrected)
    if case.holds_no_ids:
        return case
    case = _with_conventions(tokenizer_fit.settle_tokenizer(case))
    if case.conventions.labels:
        message = "This is a label shard: -100 marks the tokens that are left out of the loss."
        return case.with_finding(finding("label-shard", message))
    return boundaries.detect_foreign_index(case)


def _ceiling(case: Case) -> int:
    """With no vocabulary to go by, ids well above the sample's are worth a second look."""
    limit = min(id_range.effective_limit(case), case.profile.size if case.profile else LARGEST_VOCABULARY)
    windows = ranking.usable(case.sample, case.shard.width).windows
    if case.profile or not len(windows):
        return limit
    return min(limit, int(np.percentile(windows.max(axis=1), 80) * 1.15) + 256)


def _rules(case: Case) -> scan.Rules:
    shard, found, ids = case.shard, case.conventions, case.sample.ids
    anchor = found.separator
    if anchor is None and len(ids):  # any id of middling frequency cuts repeats alike
        values, counts = np.unique(ids, return_counts=True)
        anchor = int(values[np.abs(counts - max(2, len(ids) / 500)).argmin()])
    units = shard.boundaries.count
    if shard.is_stream:
        units = max(units, int(np.sum(ids == anchor) / max(len(ids), 1) * case.extent))
    one_in = 0 if case.settings.quick or found.labels else max(1, units // _HASHED_UNITS)
    end_marks = {found.eos, *(case.profile.end_marks if case.profile else ())}
    verify = bool(case.manifest) and not case.settings.quick and shard.byte_at(case.extent) == shard.data.size
    own_pad = case.profile.roles.pad if case.profile else None
    return scan.Rules(
        ceiling=_ceiling(case),
        allowed=id_range.allowed_ids(case),
        eos=found.eos,
        bos=found.bos,
        pad=found.pad,
        end_marks=tuple(mark for mark in end_marks if mark is not None),
        harmless_runs=(IGNORED_LABEL, own_pad) if own_pad else (IGNORED_LABEL,),  # a run of 0 may be a hole
        anchor=anchor,
        hash_one_in=one_in,
        checksum=verify,
    )


def _ranges(case: Case) -> Iterator[Span]:
    """For a full scan, the manifest's blocks, so that one read serves the checksum too."""
    shard, extent = case.shard, case.extent
    reads, size = shard.data.seeks or 48, _QUICK_BYTES // shard.width
    if case.settings.quick and extent > reads * size:
        yield from (Span(int(start), int(start) + size) for start in np.linspace(0, extent - size, reads))
        return
    block, skip = manifest.BLOCK_BYTES // shard.width, shard.header_bytes // shard.width
    for start in range(-skip, extent, block) if extent else ():
        yield Span(max(start, 0), min(start + block, extent))


def _diagnose_limits(case: Case) -> Iterator[Conclusion]:
    shard = case.declared
    if shard.layout.bare and shard.index is None and not shard.defects and shard.tokens:
        width = (
            f"{shard.dtype.name}: {shard.width_evidence}"
            if shard.width_evidence
            else f"{shard.dtype.name}, as given or recorded"
        )
        message = f"There is no index or header, so this is read as bare ids ({width})."
        yield Conclusion(finding("no-index", message, "If that is wrong, give --dtype.", dtype=shard.dtype.name))
    if case.settings.quick and case.extent:
        share = case.facts.tokens / case.extent
        unseen = "a bad id, hole or shifted stretch in the rest would be missed, and " if share < 1 else ""
        message = (
            f"Quick check: it read the sizes, the index and {wording.percent(share, 1)} of the ids; "
            f"{unseen}repeats and checksums were not looked at."
        )
        yield Conclusion(finding("quick-check", message, "For those, check without --quick.", share_read=share))


def _scanned(case: Case, pool: Pool, progress: Progress) -> Case:
    scanning, width = (
        Pass(partial(scan.scan, case.shard, _rules(case)), scan.Facts.absorb, scan.Facts()),
        case.shard.width,
    )
    facts = scanning.run(_ranges(case), case.extent, pool, lambda done, total: progress(done * width, total * width))
    return replace(case, facts=facts)


# Each sees the conclusions of the probe and of those above it. The comments say which of them it needs.
_DIAGNOSES: tuple[Callable[[Case], Iterator[Conclusion]], ...] = (
    runs.diagnose_runs,
    damaged_ranges.diagnose_stretches,  # skips holes and filler
    boundaries.diagnose_stray_boundaries,  # skips those and the damaged ranges, which have lost their end marks too
    sizes.diagnose_size,  # unless a shift or stray boundaries explain it
    id_range.diagnose_added_ids,  # skips the claimed tokens
    id_range.diagnose_id_range,  # skips the claimed tokens and the added ids
    records.diagnose_companions,
    records.diagnose_checksums,  # skips what any error above explains
    sizes.diagnose_emptiness,  # calls a shard empty only if there is no other finding
    boundaries.diagnose_doubled_marks,
    boundaries.diagnose_missing_marks,  # unless the tokenizer changes
    boundaries.diagnose_unknowns,  # skips the claimed tokens
    duplicates.diagnose_duplicates,  # skips the claimed tokens
    records.diagnose_readers,  # only if there is no error
    _diagnose_limits,
)


def _fold(case: Case, conclusion: Conclusion) -> Case:
    if conclusion.is_new:
        case = case.with_finding(conclusion.finding, *conclusion.spans)
    case = case.with_claims(conclusion.finding.code, *conclusion.claims)
    findings = tuple(found for found in case.findings if found.code != conclusion.replaces)
    return replace(case, findings=findings, size_explained=case.size_explained or conclusion.explains_size)


def examine(
    shard: Shard, settings: Settings, candidates: Sequence[Profile], pool: Pool, progress: Progress = no_progress
) -> Case:
    opened = _open_case(shard, settings, candidates)
    try:
        case = _probe(_with_stated_tokenizer(opened))
        if case.holds_no_ids:
            return case
        case = _scanned(case, pool, progress)
        for diagnose in _DIAGNOSES:
            case = reduce(_fold, diagnose(case), case)
    except Undecodable as error:
        return replace(opened, stated=settings.stated).with_finding(
            finding("idx-inconsistent", error.message, error.fix)
        )
    return case
