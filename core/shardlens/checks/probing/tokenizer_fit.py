"""Probe: which tokenizer wrote the ids, and is it the stated one?"""

from dataclasses import replace

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, commonest
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.ranking import identify, same_text
from shardlens.tokenizers.identification.scores import Score

_WRAP = 1 << 16
_JUDGED_WINDOWS = 16  # few, since they may be decoded and encoded again
_FEWEST_ENDS, _USUAL_END = 3, 0.8  # no ordinary token ends so many sequences
_WRAPPED_LOSS, _FOREIGN_LOSS = 0.03, 0.01  # of the pairs in a round trip, of which the true tokenizer loses hardly any
_STRAY_SHARE = 0.002  # damage makes a few ids past the vocabulary
POOR_FIT = scores.FITS - 1  # log-odds; a margin below the least at which a tokenizer is named
_GOOD_FIT, _LEAD, _CLEAR_LEAD = 1, 5, 10  # log-odds; to contradict the user, another must fit far better
_FEW_PAIRS = 100  # with fewer distinct pairs, the sample is a likelier cause of no fit than the tokenizer


def _round_trip_loss(profile: Profile, ids: Array) -> float:
    return scores.round_trip_losses(profile.tokenizer, ids) if profile.tokenizer else 0


def _end_mark_wrapped(case: Case, profile: Profile) -> bool:
    token, share = commonest(case.edges.last)
    marks = [mark % _WRAP for mark in profile.end_marks if mark >= _WRAP]
    return len(case.edges.last) >= _FEWEST_ENDS and share > _USUAL_END and token in marks


def _wrapped_tokenizer(case: Case, best: Score | None, ids: Array) -> Profile | None:
    if case.shard.width != 2:
        return None
    if best and best.wrapped:
        return best.profile
    stated = case.stated
    if stated and stated.size > _WRAP and stated.family is None and (best is None or best.profile == stated):
        loses_text = best and _round_trip_loss(stated, ids) > _WRAPPED_LOSS
        if loses_text or _end_mark_wrapped(case, stated):
            return stated
    family = best.profile.family if best else None
    related = (entry for entry in catalogue.CATALOGUE.values() if family and family in (entry.name, entry.extends))
    return next((profile for profile in map(Profile.of_entry, related) if _end_mark_wrapped(case, profile)), None)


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
    real = best.profile.label if best else None
    if best is None:
        message = f"These ids are not from {stated.name}{origin}: under it they are token soup."
        message += " No known tokenizer fits them."
        advice: str = phrase("Find out who wrote the shard, and try their tokenizer with {@candidates}:")
        action = case.declared.action("identify")
    else:
        message = f"These ids are from {real}, not from {stated.name}{origin}: under {stated.name} they are token soup."
        if same_text(stated, best.profile) and stated.size > best.profile.size:
            message = (
                f"These ids are from {real}, not from {stated.name}{origin}: the text is alike, but not the marks."
            )
        elif same_text(stated, best.profile):
            message = f"These ids are from {real}, which extends {stated.name} with ids that {stated.name} lacks."
        advice = f"Train with {real}, or convert the shard:"
        action = case.declared.action("retokenize", "retokenized", **{"from": best.profile.label, "to": stated.name})
    found = finding("tokenizer-mismatch", message, advice, action, stated=stated.name, tokenizer=real)
    return case.with_finding(found, Span(0, case.extent))


def _contradicts(stated: Profile, best: Score | None, ids: Array) -> bool:
    if best and same_text(stated, best.profile):
        uses_added = np.mean(ids >= stated.size) > _STRAY_SHARE or np.isin(ids, best.profile.end_marks[:1]).any()
        return bool(uses_added) and best.profile.size > stated.size + catalogue.MOST_ADDED
    own = scores.judge(stated, ids)
    if best is None:
        return scores.is_soup(own, ids)
    if stated.family is None:
        # A fairseq dictionary can number its words as a known tokenizer does, and reads them back exactly.
        lost = max(_round_trip_loss(stated, ids), own.beyond)
        return not own.fits and best.value > _GOOD_FIT and lost > _FOREIGN_LOSS
    return own.value < min(POOR_FIT, best.value - _LEAD) or own.value < best.value - _CLEAR_LEAD


def settle_tokenizer(case: Case) -> Case:
    stated, sample = case.stated, case.sample.usable()
    candidates = [*filter(None, [stated]), *case.candidates]
    ranked = identify(sample, candidates, case.shard.width == 2, stated, case.settings.likely)
    best, ids = ranked.best, sample.spread(_JUDGED_WINDOWS).ids
    if best and stated and same_text(stated, best.profile) and stated.family is None:
        best = replace(best, profile=stated)
    found = best.profile if best else None
    case = replace(case, profile=stated or found, identified=found.label if found else None, ranking=ranked)
    if wrapped := _wrapped_tokenizer(case, best, ids):
        case = _with_wrapped(case, wrapped)
        if stated and not same_text(stated, wrapped) and _contradicts(stated, best, ids):
            case = _with_mismatch(case, stated, best)
    elif stated and (stated.family in ranked.ruled_out or _contradicts(stated, best, ids)):
        case = replace(_with_mismatch(case, stated, best), profile=found)
    elif best is None and len(ids):
        why = "No known tokenizer clearly fits the ids"
        if len(scores.distinct_pairs(ids)[0]) < _FEW_PAIRS:
            why = f"{wording.count(len(ids), 'id')} are too few to tell"
        rest = f"; nothing speaks against {stated.name}" if stated else ", so they were not compared with a vocabulary"
        advice = "" if stated else phrase("Name the tokenizer with {@tokenizer}, or its size with {@vocab_size}.")
        case = case.with_finding(finding("tokenizer-unknown", f"{why}{rest}.", advice))
    return case
