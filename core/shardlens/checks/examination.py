"""The order in which one shard is examined. A new check is a function and a line in `_DIAGNOSES`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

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
from shardlens.checks.case import Case, Settings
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

_DIAGNOSES: tuple[Callable[[Case], None], ...] = (
    boundaries.diagnose_stray_boundaries,
    sizes.diagnose_size,
    id_range.diagnose_id_range,
    records.diagnose_companions,
    records.diagnose_checksums,
    sizes.diagnose_emptiness,
    boundaries.diagnose_doubled_marks,
    boundaries.diagnose_missing_marks,
    boundaries.diagnose_unknowns,
    duplicates.diagnose_duplicates,
    records.diagnose_readers,
)


def _recorded_profile(case: Case) -> Profile | None:
    name = (case.manifest and case.manifest.tokenizer) or case.shard.stated_tokenizer
    try:
        return profile_of(TokenizerSpec(name), download=False) if name else None
    except ShardlensError:
        message = f"The shard's metadata names the tokenizer {name}, which is not on this machine."
        case.report(
            finding(
                "tokenizer-unavailable",
                message,
                "Pass its folder with -t to have the ids checked against it.",
            )
        )
        return None


def _resample(case: Case) -> None:
    # A change of tokenizer is seen in the sample, so a full check takes a window from every 4 MB or so.
    count = 256 if case.settings.quick else int(np.clip(case.extent >> 21, 1024, 4096))
    sample = sampling.take(case.shard, count, 0, case.extent - case.shard.fill)
    case.sample = sample.select(~case.claimed(sample.starts, sample.starts + sampling.WINDOW))
    case.edges = sampling.edges(case.shard)


def _open_case(shard: Shard, settings: Settings) -> Case:
    nothing = Shard.unreadable(shard.path, finding("empty-shard", ""))
    case = Case(shard, shard, settings, settings.stated, None, sampling.take(nothing, 1), sampling.edges(nothing))
    for gap in shard.gaps:
        case.claim("file-missing", gap)
    for defect in shard.defects:
        mendable = defect.code in _INDEX_FAULTS and shard.stored_tokens
        if mendable:
            how = "keep the whole sequences" if shard.gaps else "write a sound index"
            mend = finding(defect.code, "", f"{defect.fix} Or {how}:", case.repair())
            defect = replace(defect, fix=mend.fix, action=mend.action)
        case.report(defect, shard.gaps if defect.code in ("file-missing", "bin-truncated") else ())
    case.size_explained = shard.data.size == 0 and bool(shard.defects)
    try:
        case.manifest = manifest.read(shard.data.name)
    except ShardlensError as error:
        case.report(finding("checksum-mismatch", error.message, error.fix, severity="note"))
    return case


def probe(shard: Shard, settings: Settings, candidates: Sequence[Profile]) -> Case:
    """Settle, from samples, how the ids are stored, who wrote them and how they mark documents."""
    case = _open_case(shard, settings)
    case.stated = case.profile = settings.stated or _recorded_profile(case)
    if not case.extent:
        return case
    _resample(case)
    for step in (reading.settle_width, offsets.realign, reading.settle_byte_order):
        before = case.shard
        step(case)
        if case.shard is not before:
            _resample(case)
    if case.has("not-a-shard") and shard.layout.bare:
        return case
    tokenizer_fit.settle_tokenizer(case, candidates)
    if case.profile and case.profile is not settings.stated and settings.roles:
        case.profile = profile_of(TokenizerSpec(case.profile.name, roles=settings.roles))
    case.conventions = conventions.observe(case.shard, case.profile, case.sample, case.edges, settings.roles)
    if case.conventions.labels or is_labels(shard.path):
        case.conventions = replace(case.conventions, labels=True)
        case.report(
            finding("label-shard", "This is a label shard: -100 marks the tokens that are left out of the loss.")
        )
    else:
        boundaries.detect_foreign_index(case)
    return case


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


def _notes(case: Case) -> None:
    shard = case.declared
    if shard.layout.bare and shard.index is None and not shard.defects and shard.tokens:
        width = (
            f"{shard.dtype.name}: {shard.width_evidence}"
            if shard.width_evidence
            else f"{shard.dtype.name}, as given or recorded"
        )
        message = f"There is no index or header, so this is read as bare ids ({width})."
        case.report(finding("no-index", message, "If that is wrong, give --dtype.", dtype=shard.dtype.name))
    if case.settings.quick and case.extent:
        share = case.facts.tokens / case.extent
        unseen = "a bad id, hole or shifted stretch in the rest would be missed, and " if share < 1 else ""
        message = (
            f"Quick check: it read the sizes, the index and {wording.percent(share, 1)} of the ids; "
            f"{unseen}repeats and checksums were not looked at."
        )
        case.report(finding("quick-check", message, "For those, check without --quick.", share_read=share))


def examine(
    shard: Shard,
    settings: Settings,
    candidates: Sequence[Profile],
    pool: Pool,
    progress: Progress = no_progress,
) -> Case:
    try:
        case = probe(shard, settings, candidates)
        if case.has("not-a-shard") and shard.layout.bare:
            return case
        scanning = Pass(partial(scan.scan, case.shard, _rules(case)), scan.Facts.absorb, scan.Facts())
        width = case.shard.width
        case.facts = scanning.run(
            _ranges(case), case.extent, pool, lambda done, total: progress(done * width, total * width)
        )
        if case.extent:
            runs.diagnose_runs(case)
            damaged_ranges.diagnose_stretches(case, candidates)
        for diagnose in _DIAGNOSES:
            diagnose(case)
    except Undecodable as error:
        case = _open_case(shard, settings)
        case.report(finding("idx-inconsistent", error.message, error.fix))
        return case
    _notes(case)
    return case
