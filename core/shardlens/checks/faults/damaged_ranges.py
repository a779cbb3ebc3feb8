"""Ranges that read properly only when shifted, swapped or taken for another tokenizer's.

A damaged range is the run of tokens around a suspect over which an explanation's gains add up to most.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.faults import noise
from shardlens.checks.faults.explanations import Explanation, byte_explanations, tokenizer_explanation
from shardlens.checks.probing.tokenizer_fit import POOR_FIT
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, true_runs
from shardlens.shards.sample import WINDOW, text_ids
from shardlens.tokenizers.identification import fingerprint, ranking, scores
from shardlens.tokenizers.identification.profiles import Profile

_REACH = 512  # tokens examined on each side of a suspect or an edge
_MARGIN, _LONGEST_MARGIN = 14.0, 32  # an edge is widened until the evidence against is so strong, or by so many tokens
_MARK_REACH = 24  # tokens; an end mark further in than this is taken for part of the damage
_LEAST_GAIN, _LEAST_MEAN_GAIN, _SHORTEST = 30.0, 1.2, 5  # so that neither a few odd ids nor a long drift will do
_POOR_PAIRS = -0.3  # a mean weight of pairs: text can be a little below 0, and token soup is lower
_CLEAR_FIT, _NO_FIT = 3, -8  # log-odds well to either side of `scores.FITS`
_FEWEST_CONFIRMING, _CONFIRMING_IDS = 200, 8 * WINDOW  # to name another tokenizer, and to allege an unknown one
_PARTS, _PART_WINDOWS = 8, 8  # of the sample, of which one lies outside even a large foreign range
_EXTENSION_SHARE = 0.05  # a smaller share of ids past the vocabulary may be added tokens
_DECODED_WINDOWS = 12  # without a fingerprint, each takes a round trip through the tokenizer
_MOST_FOUND, _MOST_UNEXPLAINED = 300, 12  # bound the time spent on a ruined shard
_MOST_COSTLY_FOUND, _MOST_COSTLY_UNEXPLAINED = 4, 3  # and the requests to a remote one
_STRIDE, _COSTLY_STRIDE = 6, 2  # a step is the distance so far over this, so that a long range takes few reads


def _reach(gains: Array) -> int:
    """How far along the gains the range goes, erring on the long side."""
    totals = np.append(0.0, np.cumsum(gains))
    best = int(totals.argmax())
    beyond = np.flatnonzero(totals[best:] < totals[best] - _MARGIN)
    return best + (int(beyond[0]) if len(beyond) else min(len(gains) - best, _LONGEST_MARGIN))


def _edge(case: Case, explanation: Explanation, seed: int, direction: int) -> int:
    """Stride outwards while the explanation holds, bisect, then place the edge token by token."""
    room = case.extent - seed if direction > 0 else seed

    def outward(near: int, far: int) -> Array:
        start, stop = sorted((seed + direction * near, seed + direction * min(far, room)))
        return explanation.gains(start, stop)[::direction] if stop > start else np.zeros(0)

    def holds(distance: int) -> bool:
        return bool(outward(distance, distance + WINDOW).sum() > 0)

    inside, outside = 0, 0
    stride = _COSTLY_STRIDE if case.shard.data.seeks else _STRIDE
    while outside < room and holds(outside):
        inside, outside = outside, outside + max(WINDOW, outside // stride)
    outside = min(outside, room)
    while outside - inside > WINDOW:
        middle = (inside + outside) // 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return seed + direction * (inside + _reach(outward(inside, inside + 2 * _REACH)))


def _best_byte_explanation(case: Case, explanations: list[Explanation], seed: int) -> Explanation | None:
    start, stop = max(0, seed - _REACH), min(case.extent, seed + _REACH)
    best, most = None, _LEAST_GAIN
    for explanation in explanations:
        gains = explanation.gains(start, stop)
        sides = [np.append(0.0, np.cumsum(side)) for side in (gains[seed - start :], gains[: seed - start][::-1])]
        total, length = sum(side.max() for side in sides), sum(int(side.argmax()) for side in sides)
        if total > most and length >= _SHORTEST and total > _LEAST_MEAN_GAIN * length:
            best, most = explanation, total
    return best


def _other_tokenizer(case: Case, seed: int) -> Explanation | None:
    ours = case.profile
    if ours is None:
        return None
    for before, after in ((WINDOW // 2, WINDOW // 2), (0, 4 * WINDOW)):
        ids = text_ids(case.shard, max(0, seed - before), min(case.extent, seed + after))
        own = scores.judge(ours, ids)
        if own.fits and not own.beyond:
            return None
        best = ranking.rank(ids, case.candidates).best
        other = best.profile if best and best.value > _CLEAR_FIT else None
        if other and other.label != ours.label and (other.family or ours.family):
            return tokenizer_explanation(case, other)
    return tokenizer_explanation(case, None) if own.soup and ours.family else None


def _clearly_fits_somewhere(case: Case, profile: Profile) -> bool:
    """If not, it may only resemble the one tokenizer that wrote it all."""
    parts = np.array_split(case.sample.spread(_PARTS * _PART_WINDOWS).ids, _PARTS)
    return any(scores.judge(profile, ids).value > _CLEAR_FIT for ids in parts)


def _confirms_mixture(case: Case, explanation: Explanation, span: Span) -> bool:
    """A second look at the whole range, since a wrong tokenizer is a grave thing to allege."""
    middle = (span.start + span.stop) // 2
    ids = text_ids(case.shard, max(span.start, middle - _CONFIRMING_IDS), min(span.stop, middle + _CONFIRMING_IDS))
    if case.profile is None or len(ids) < _FEWEST_CONFIRMING or noise.is_random(ids):
        return False
    own, best = scores.judge(case.profile, ids), ranking.rank(ids, case.candidates).best
    if explanation.evidence["tokenizer"] is None:
        unmarked = case.conventions.eos is not None and case.conventions.eos not in ids
        foreign = best is None and len(ids) >= _CONFIRMING_IDS and (unmarked or own.value < _NO_FIT)
        return foreign and scores.is_soup(own, ids) and _clearly_fits_somewhere(case, case.profile)
    if best is None or best.profile.label != explanation.evidence["tokenizer"] or best.value < _CLEAR_FIT:
        return False
    if ranking.same_text(case.profile, best.profile):  # anyone's extension uses these ids; the end mark tells whose
        return own.beyond > _EXTENSION_SHARE and best.profile.roles.eos in ids
    return own.value < POOR_FIT


def _range_around(case: Case, explanation: Explanation, seed: int) -> Span | None:
    shard, eos = case.shard, case.conventions.eos
    start, stop = _edge(case, explanation, seed, -1), _edge(case, explanation, seed, 1)
    if shard.index is not None and eos is not None and not case.conventions.packed:
        opening = shard.index.offset(min(shard.index.ended_by(start) + 1, shard.index.count))
        if opening - start < _MARK_REACH and opening < stop and shard.ids(opening - 1, opening).tolist() == [eos]:
            start = opening  # an intact end mark just inside the margin shows that the damage lies beyond it
    span = Span(start, stop)
    return span if explanation.code != "tokenizer-mixed" or _confirms_mixture(case, explanation, span) else None


def _poorly_fitting(case: Case) -> Array:
    """The middle of each run of windows that the tokenizer explains badly, longest first."""
    profile, sample = case.profile, case.sample
    if profile is None or case.identified is None:
        return np.zeros(0, np.int64)
    if profile.family is None:
        few = sample.spread(_DECODED_WINDOWS)
        return few.starts[[scores.judge(profile, ids).soup for ids in few.windows]] + WINDOW // 2
    weights = fingerprint.load(profile.family).weights(sample.windows[:, :-1:2], sample.windows[:, 1::2])
    low, high = true_runs(weights.mean(axis=1) < _POOR_PAIRS).T
    return np.asarray(sample.starts[(low + high) // 2][np.argsort(low - high)] + WINDOW // 2)


def _suspects(case: Case) -> list[tuple[Array | list[int], bool]]:
    """Where to look, by kind of evidence, the weightiest first; and whether misplaced bytes could be the cause."""
    bad_bytes = case.sample.starts[case.sample.is_inverted] + WINDOW // 2
    clusters = sorted(case.facts.clusters, key=lambda cluster: -cluster.suspects)
    out_of_range = [cluster.start for cluster in clusters if cluster.suspects > 1]
    doubts = sorted(case.facts.doubts, key=lambda doubt: -doubt.missed)[:_MOST_FOUND]
    unmarked = [case.shard.boundaries.offset((doubt.first + doubt.stop) // 2) for doubt in doubts if doubt.missed]
    return [(bad_bytes, True), (out_of_range, True), (_poorly_fitting(case), False), (unmarked, False)]


def _find(case: Case) -> list[tuple[Explanation, Span]]:
    found: list[tuple[Explanation, Span]] = []
    by_bytes, costly = cache(partial(byte_explanations, case)), case.shard.data.seeks is not None
    most_found = _MOST_COSTLY_FOUND if costly else _MOST_FOUND
    for seeds, try_bytes in _suspects(case):
        waiting = np.minimum(np.array(seeds, np.int64), case.extent - 1)
        patience = _MOST_COSTLY_UNEXPLAINED if costly else _MOST_UNEXPLAINED
        while patience and len(found) < most_found and len(waiting := waiting[~case.claimed(waiting)]):
            seed, waiting = int(waiting[0]), waiting[1:]
            explanation = _best_byte_explanation(case, by_bytes(), seed) if try_bytes else None
            explanation = explanation or _other_tokenizer(case, seed)
            if explanation and (span := _range_around(case, explanation, seed)):
                found.append((explanation, span))
                case = case.with_claims(explanation.code, span)
            else:
                patience -= 1
    return found


def diagnose_damaged_ranges(case: Case) -> Iterator[Conclusion]:
    found = _find(case) if case.extent else []
    for code in dict.fromkeys(explanation.code for explanation, _ in found):
        spans = merged(span for explanation, span in found if explanation.code == code)
        evidence = next(explanation.evidence for explanation, _ in found if explanation.code == code)
        where, advice, explains_size = case.where(spans), "Copy it again, or drop the sequences touched:", False
        if code == "misaligned":
            message = f"The bytes are shifted by part of an id at {where}, so the ids there are garbage."
            # A byte lost or gained shifts all that follows, and is the same fault as the odd size.
            odd = (case.shard.data.size - case.shard.header_bytes) % case.shard.width
            explains_size = bool(odd) and spans[-1].stop >= case.extent - 1
        elif code == "byte-swapped":
            message = f"The ids have their bytes in the wrong order at {where}."
        else:
            ours, other = case.profile.label if case.profile else None, evidence["tokenizer"]
            message = (
                f"The tokenizer changes: the ids are from {other or 'an unknown tokenizer'} "
                f"at {where}, and from {ours} elsewhere."
            )
            advice = f"Tokenize that part again, or keep only what {ours} wrote:"
            evidence = {"tokenizers": [ours, other]}
        fault = finding(code, message, advice, case.repair(), **evidence)
        yield Conclusion(fault, spans, claims=spans, explains_size=explains_size, is_new=not case.has(code))
