"""The order in which one shard is examined. A new check is a function and a line in `_DIAGNOSES`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from shardlens import wording
from shardlens.checks import advice, columns, text
from shardlens.checks.case import Case, Conclusion, Settings
from shardlens.checks.evidence import doubts, placement
from shardlens.checks.faults import (
    damaged_ranges,
    duplicates,
    id_range,
    marks,
    model_marks,
    noise,
    records,
    runs,
    sizes,
)
from shardlens.checks.labels import mismatches, scan as label_scan, training
from shardlens.checks.probing import probe, restarts
from shardlens.checks.scanning import scan
from shardlens.checks.scanning.facts import Facts, Rules
from shardlens.dataset.passes import Pass, Pool, Progress, Span, no_progress
from shardlens.dataset.tuning import observation
from shardlens.dataset.tuning.masks import Seams
from shardlens.errors import Undecodable
from shardlens.findings import finding
from shardlens.phrases import phrase
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import true_runs
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard
from shardlens.storage import manifest
from shardlens.tokenizers.identification.profiles import Profile

_HASHED_UNITS = 30_000  # sequences or documents compared for repeats, so that memory stays flat
_ANCHOR_SPACING = 500  # tokens; an id this rare cuts a stream into units as long as short documents
_QUICK_READS, _QUICK_BYTES = 48, 1 << 18  # 13 MB in all
_USUAL_PERCENTILE = 80  # of the windows' largest ids, so that a few damaged windows don't count
_CEILING_FACTOR, _CEILING_MARGIN = 1.15, 256  # room for the rare ids that a sample misses


def _ceiling(case: Case) -> int:
    """With no vocabulary to go by, ids well above the sample's are worth a second look."""
    limit = min(id_range.effective_limit(case), case.profile.size if case.profile else LARGEST_VOCABULARY)
    windows = case.sample.usable().windows
    if case.profile or not len(windows):
        return limit
    windows = windows[~noise.noisy(windows)] if case.shard.width == 2 else windows
    return min(limit, int(np.percentile(windows.max(axis=1), _USUAL_PERCENTILE) * _CEILING_FACTOR) + _CEILING_MARGIN)


def _rules(case: Case) -> Rules:
    shard, found, ids, tuning = case.shard, case.conventions, case.sample.ids, case.tuning
    anchor = found.separator
    if anchor is None and len(ids):  # any id of middling frequency cuts repeats alike
        values, counts = np.unique(ids, return_counts=True)
        anchor = int(values[np.abs(counts - max(2, len(ids) / _ANCHOR_SPACING)).argmin()])
    units = shard.boundaries.count
    if shard.is_stream:  # by runs, since the end mark may also be the pad
        units = max(units, int(len(true_runs(ids == anchor)) / max(len(ids), 1) * case.extent))
    end_marks = {found.eos, *(case.profile.end_marks if case.profile else ())}
    own_pad = case.profile.roles.pad if case.profile else None
    is_one_file = not shard.layout.decoded and shard.byte_at(case.extent) == shard.data.size
    return Rules(
        ceiling=_ceiling(case),
        allowed=id_range.allowed_ids(case),
        eos=found.eos,
        bos=found.bos,
        packed=found.packed,
        end_marks=tuple(mark for mark in end_marks if mark is not None),
        frame=case.frame,
        harmless_runs=(IGNORED_LABEL, own_pad) if own_pad else (IGNORED_LABEL,),  # a run of 0 may be a hole
        anchor=anchor,
        hash_one_in=0 if case.settings.quick or found.are_labels else max(1, units // _HASHED_UNITS),
        checksum=is_one_file and bool(case.manifest) and not case.settings.quick,
        labels=label_scan.Rules(tuning.scheme, Seams.of(tuning.sample)) if tuning.scheme else None,
    )


def _ranges(case: Case) -> Iterator[Span]:
    """For a full scan, the manifest's blocks, so that one read serves the checksum too."""
    shard, extent = case.shard, case.extent
    reads, size = shard.data.seeks or _QUICK_READS, _QUICK_BYTES // shard.width
    if case.settings.quick and extent > reads * size:
        yield from (Span(int(start), int(start) + size) for start in np.linspace(0, extent - size, reads))
    elif extent:
        block, skip = manifest.BLOCK_BYTES // shard.width, shard.header_bytes // shard.width
        yield from (Span(max(start, 0), min(start + block, extent)) for start in range(-skip, extent, block))


def _diagnose_limits(case: Case) -> Iterator[Conclusion]:
    """What the check had to assume or leave out."""
    shard = case.declared
    if shard.is_bare and not shard.defects and shard.tokens:
        why = f": {shard.width_evidence}" if shard.width_evidence else ", as given or recorded"
        message = f"There is no index or header, so this is read as bare ids ({shard.dtype.name}{why})."
        yield Conclusion(
            finding("no-index", message, phrase("If that is wrong, give {@dtype}."), dtype=shard.dtype.name)
        )
    if case.settings.quick and case.extent:
        share = case.facts.tokens / case.extent
        unseen = "a bad id, hole or shifted stretch in the rest would be missed, and " if share < 1 else ""
        message = (
            f"Quick check: it read the sizes, the index and {wording.percent(share, 1)} of the ids; "
            f"{unseen}repeats and checksums were not looked at."
        )
        yield Conclusion(
            finding("quick-check", message, phrase("For those, check without {@quick}."), share_read=share)
        )


def _with_tuning(case: Case) -> Case:
    model = case.settings.model
    if not (case.extent and (model or observation.is_tuning_data(case.shard, case.conventions))):
        return case
    has_encoder = model.has_encoder if model else None
    return replace(
        case, tuning=observation.observe(case.shard, case.conventions, case.profile, case.tokenizer, has_encoder)
    )


def _scanned(case: Case, pool: Pool, progress: Progress) -> Case:
    work, width = partial(scan.scan, case.shard, _rules(case)), case.shard.width
    scanning = Pass(work, Facts.absorb, Facts())
    facts = scanning.run(_ranges(case), case.extent, pool, lambda done, total: progress(done * width, total * width))
    return replace(case, facts=facts)


# Each sees the conclusions of the probe and of those above it. The comments say which of them it needs.
_DIAGNOSES: tuple[Callable[[Case], Iterator[Conclusion]], ...] = (
    runs.diagnose_runs,
    runs.diagnose_padded_holes,
    noise.diagnose_noise,
    damaged_ranges.diagnose_damaged_ranges,  # skips holes, filler and noise
    doubts.diagnose_stray_boundaries,  # skips the claimed tokens, which have lost their end marks too
    sizes.diagnose_size,  # unless a shift or stray boundaries explain it
    id_range.diagnose_added_ids,  # skips the claimed tokens
    id_range.diagnose_id_range,  # skips the claimed tokens and the added ids
    id_range.diagnose_placeholders,
    records.diagnose_companions,
    mismatches.diagnose_lengths,
    mismatches.diagnose_values,  # skips the claimed tokens
    mismatches.diagnose_masks,
    records.diagnose_checksums,  # skips what any error above explains
    sizes.diagnose_emptiness,  # calls a shard empty only if there is no other finding
    marks.diagnose_doubled_marks,
    marks.diagnose_missing_marks,  # unless the tokenizer changes
    marks.diagnose_unknowns,  # skips the claimed tokens
    *text.DIAGNOSES,  # skip the claimed tokens, and may explain missing marks
    mismatches.diagnose_shift,  # this and the next five need labels that line up
    training.diagnose_untrained,
    training.diagnose_bare_marks,
    training.diagnose_end_marks,  # may explain missing marks, unless they are spelled out
    training.diagnose_padding,
    training.diagnose_prompts,
    mismatches.diagnose_hidden_lookalikes,  # unless they are the untrained end marks
    training.note_some_masked_marks,
    model_marks.diagnose_model_marks,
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


def _diagnosed(opened: Case, pool: Pool, progress: Progress) -> Case:
    case = _scanned(_with_tuning(probe.probe(opened)), pool, progress)
    for diagnose in _DIAGNOSES:
        case = reduce(_fold, diagnose(case), case)
    return case


def examine(
    shard: Shard, settings: Settings, candidates: Sequence[Profile], pool: Pool, progress: Progress = no_progress
) -> Case:
    opened = probe.open_case(shard, settings, candidates)
    try:
        case = _diagnosed(opened, pool, progress)
        if mended := restarts.undo_in_bare_ids(opened, case):
            case = _diagnosed(mended, pool, progress)
    except Undecodable as error:
        found = finding("idx-inconsistent", error.message, error.fix)
        return replace(opened, stated=settings.stated).with_finding(found)
    for file in shard.files:  # a pair that is replaced between the opening of its halves would look broken
        file.require_unchanged()
    case = columns.without_natural(case)
    return advice.revised(replace(case, unplaced=tuple(placement.unplaced(case))))
