"""Settle, from samples, how the ids are stored, who wrote them and how they mark documents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardlens import formats, wording
from shardlens.checks.case import Case, Settings
from shardlens.checks.evidence import framing
from shardlens.checks.probing import foreign_index, offsets, reading, restarts, stated_marks, text_mode, tokenizer_fit
from shardlens.dataset import conventions
from shardlens.dataset.passes import Span
from shardlens.errors import Refused, ShardlensError, Unfetched
from shardlens.findings import finding
from shardlens.phrases import phrase
from shardlens.shards import sample as sampling
from shardlens.shards.shard import Shard
from shardlens.storage import manifest
from shardlens.tokenizers import TokenizerSpec, locating
from shardlens.tokenizers.identification.profiles import Profile, profile_of

_TOKENS_PER_WINDOW = 1 << 21  # a change of tokenizer is seen only in the sample, so that grows with the shard
_QUICK_WINDOWS, _FEWEST_WINDOWS, _MOST_WINDOWS = 256, 1024, 4096  # bounded, so that time and memory stay flat
_INDEX_FAULTS = ("idx-truncated", "idx-inconsistent", "pointer-overflow", "doc-index-invalid", "file-missing")


def open_case(shard: Shard, settings: Settings, candidates: Sequence[Profile]) -> Case:
    """With the damage that was met on opening, and no ids read yet."""
    shard = shard if settings.quick else formats.verified(shard)
    nothing, gaps = Shard.unreadable(shard.path, finding("empty-shard", "")), [Span(*gap) for gap in shard.gaps]
    case = Case(shard, shard, settings, candidates, sampling.take(nothing, 1), sampling.edges(nothing))
    case = replace(case, size_explained=shard.data.size == 0 and bool(shard.defects)).with_claims("file-missing", *gaps)
    for defect in shard.defects:
        if defect.code == "index-unavailable" and not settings.allows_half:
            message = f"{shard.path} may be half of a pair: {defect.evidence['file']} could not be fetched"
            fix = defect.fix + phrase(" If there is no index, download the file; or {+force}, except to repair.")
            raise Refused(f"{message}, since {defect.evidence['why']}.", fix)
        if shard.layout.decoded and shard.stored_tokens and defect.severity == "error":
            whole = wording.count(shard.boundaries.count, "whole sequence")
            defect = defect.with_fix(defect.fix + f" Or keep the {whole}:", case.repair())
        elif defect.code in _INDEX_FAULTS and shard.stored_tokens:
            how = "keep the whole sequences" if gaps else "write a sound index"
            defect = defect.with_fix(defect.fix + f" Or {how}:", case.repair())
        spans = gaps if defect.code in ("file-missing", "bin-truncated") else []
        case = case.with_finding(defect, *spans)
    try:
        return replace(case, manifest=manifest.read(shard.data.name))
    except Unfetched:
        raise
    except ShardlensError as error:
        return case.with_finding(finding("checksum-mismatch", error.message, error.fix, severity="note"))


def _with_stated_tokenizer(case: Case) -> Case:
    stated, name = case.settings.stated, (case.manifest and case.manifest.tokenizer) or case.shard.stated_tokenizer
    try:
        if name and (not stated or locating.refines(name, stated.name)):
            stated = profile_of(TokenizerSpec(name), download=False)
    except ShardlensError:
        message = f"The shard's metadata names the tokenizer {name}, which is not on this machine."
        advice = phrase("Pass its folder with {@tokenizer} to have the ids checked against it.")
        return case.with_finding(finding("tokenizer-unavailable", message, advice, severity="note"))
    return replace(case, stated=stated, profile=stated)


def _resampled(case: Case) -> Case:
    full = int(np.clip(case.extent // _TOKENS_PER_WINDOW, _FEWEST_WINDOWS, _MOST_WINDOWS))
    count = _QUICK_WINDOWS if case.settings.quick else full
    sample = sampling.take(case.shard, count, 0, case.extent - case.shard.fill)
    return replace(case, sample=case.unclaimed_windows(sample), edges=sampling.edges(case.shard))


def _with_conventions(case: Case) -> Case:
    profile, roles = case.profile, case.settings.roles
    if profile and profile is not case.settings.stated and roles:
        profile = profile_of(TokenizerSpec(profile.name, roles=roles))
    found = conventions.observe(case.shard, profile, case.sample, case.edges, roles)
    return replace(case, profile=profile, conventions=found)


def as_written(case: Case) -> Case:
    """With the shard read as it was written, whatever it declares, and with the tokenizer that wrote it."""
    case = text_mode.undo(_with_stated_tokenizer(case))
    if not case.extent:
        return case
    case = _resampled(case)
    for step in (reading.settle_width, restarts.undo, offsets.realign, reading.settle_byte_order):
        corrected = step(case)
        case = corrected if corrected.shard is case.shard else _resampled(corrected)
    return tokenizer_fit.settle_tokenizer(case)


def probe(case: Case) -> Case:
    if not (case := as_written(case)).extent:
        return case
    case = stated_marks.tested(_with_conventions(case))
    case = stated_marks.with_base_model_noted(case)
    if case.conventions.are_labels:
        message = "This is a label shard: -100 marks the tokens that are left out of the loss."
        return case.with_finding(finding("label-shard", message))
    case = replace(case, frame=framing.learn(case.shard, case.edges, case.sample, case.profile))
    return foreign_index.detect(case)
