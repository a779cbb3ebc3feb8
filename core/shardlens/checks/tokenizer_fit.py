"""Probe: which tokenizer wrote the ids, and is it the stated one?"""

from dataclasses import replace

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, commonest
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.ranking import identify, same_text, usable
from shardlens.tokenizers.identification.scores import Score

_WRAP = 1 << 16


def _end_mark_wrapped(case: Case, profile: Profile) -> bool:
    token, share = commonest(case.edges.last)
    marks = [mark % _WRAP for mark in profile.end_marks if mark >= _WRAP]
    return len(case.edges.last) >= 3 and share > 0.8 and token in marks


def _wrapped_tokenizer(case: Case, best: Score | None, ids: Array) -> Profile | None:
    if case.shard.width != 2:
        return None
    if best and best.wrapped:
        return best.profile
    stated = case.stated
    if stated and stated.size > _WRAP and stated.family is None and (best is None or best.profile == stated):
        lost = scores.round_trip_losses(stated.tokenizer, ids) if stated.tokenizer else 0
        if _end_mark_wrapped(case, stated) or (best and lost > 0.03):
            return stated
    family = best.profile.family if best else None
    for entry in catalogue.CATALOGUE.values():
        if family and family in (entry.name, entry.extends) and _end_mark_wrapped(case, Profile.of_entry(entry)):
            return Profile.of_entry(entry)
    return None


def _with_wrapped(case: Case, profile: Profile) -> Case:
    message = (
        f"{profile.label} has {profile.size:,} ids, but {case.shard.data_name} stores them in 16 bits: "
        "every id above 65,535 has wrapped round to another token."
    )
    advice = "The high bits are gone, so this can't be repaired. Tokenize the text again with an int32 or uint32 dtype."
    case = case.with_finding(finding("ids-wrapped", message, advice, tokenizer=profile.label), Span(0, case.extent))
    return replace(case, identified=profile.label, profile=None)


def _with_mismatch(case: Case, stated: Profile, best: Score | None) -> Case:
    origin = "" if case.settings.stated else ", which its metadata names"
    if best is None:
        message = (
            f"These ids are not from {stated.name}{origin}: under it they are token soup. No known tokenizer fits them."
        )
        advice, action = (
            "Find out who wrote the shard, and try their tokenizer with --candidate:",
            case.declared.action("identify"),
        )
    else:
        real = best.profile.label
        message = f"These ids are from {real}, not from {stated.name}{origin}: under {stated.name} they are token soup."
        if same_text(stated, best.profile):
            message = f"These ids are from {real}, which extends {stated.name} with ids that {stated.name} lacks."
        advice = f"Train with {real}, or convert the shard:"
        action = case.declared.action("retokenize", "retokenized", **{"from": real, "to": stated.name})
    real_name = best.profile.label if best else None
    found = finding("tokenizer-mismatch", message, advice, action, stated=stated.name, tokenizer=real_name)
    return case.with_finding(found, Span(0, case.extent))


def _contradicts(stated: Profile, best: Score | None, ids: Array) -> bool:
    if best and same_text(stated, best.profile):
        extends = best.profile.size > stated.size + 1024
        return extends and bool(np.mean(ids >= stated.size) > 0.002 or np.isin(ids, best.profile.end_marks[:1]).any())
    own = scores.judge(stated, ids)
    if best is None:
        return scores.is_soup(own, ids)
    if stated.family is None:
        # A fairseq dictionary can number its words as a known tokenizer does, and reads them back exactly.
        lost = scores.round_trip_losses(stated.tokenizer, ids) if stated.tokenizer else 0
        return not own.fits and best.value > 1 and max(lost, own.beyond) > 0.01
    return own.value < min(scores.FITS - 1, best.value - 5) or own.value < best.value - 10


def settle_tokenizer(case: Case) -> Case:
    stated, sample = case.stated, usable(case.sample, case.shard.width)
    ranked = identify(sample, [*filter(None, [stated]), *case.candidates], case.shard.width == 2, stated)
    best, ids = ranked.best, sample.spread(16).ids
    if best and stated and same_text(stated, best.profile) and stated.family is None:
        best = replace(best, profile=stated)
    found = best.profile if best else None
    case = replace(case, profile=stated or found, identified=found.label if found else None)
    if wrapped := _wrapped_tokenizer(case, best, ids):
        case = _with_wrapped(case, wrapped)
        if stated and not same_text(stated, wrapped) and _contradicts(stated, best, ids):
            case = _with_mismatch(case, stated, best)
    elif stated and _contradicts(stated, best, ids):
        case = replace(_with_mismatch(case, stated, best), profile=found)
    elif best is None and len(ids):
        few = len(scores.distinct_pairs(ids)[0]) < 100
        why = (
            f"{wording.count(len(ids), 'id')} are too few to tell" if few else "No known tokenizer clearly fits the ids"
        )
        rest = (
            f"; nothing speaks against {stated.name}." if stated else ", so they were not compared with a vocabulary."
        )
        advice = "" if stated else "Name the tokenizer with -t, or its size with --vocab-size."
        return case.with_finding(finding("tokenizer-unknown", why + rest, advice))
    return case
