"""Stretches that read properly only when shifted, swapped or taken for another tokenizer's.

Each explanation gives every token a gain: how much likelier the token is under it than as stored.
A stretch is the run of tokens around a suspect over which the gains add up to most.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from shardlens.checks import id_range
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, true_runs
from shardlens.shards.sample import WINDOW, inverted, text_ids
from shardlens.tokenizers.identification import fingerprint, ranking, scores
from shardlens.tokenizers.identification.profiles import Profile

_REACH = 512  # tokens examined on each side of a suspect or an edge
_LIMIT = 8.0  # no single token proves more than this many nats
_MARGIN = 14.0  # an edge is widened until the evidence against is this strong
_MOST_SUSPECTS = 300
_MOST_UNEXPLAINED = 12


@dataclass(frozen=True)
class _Explanation:
    code: str
    gains: Callable[[int, int], Array]
    evidence: dict[str, Any]


def _likelihood_model(case: Case) -> Callable[[Array], Array]:
    """Log-likelihood per id, learnt from the shard's own sound windows and its fingerprint, if any."""
    sound = ranking.usable(case.sample, case.shard.width)
    ids, limit = sound.ids, max(id_range.effective_limit(case), case.profile.size if case.profile else 0)
    beyond = np.any(sound.windows >= limit, axis=1)
    if case.shard.width == 2 and beyond.sum() >= max(8, 0.3 * len(beyond)):  # an extended vocabulary, not damage
        limit = 1 << 16
    ids = ids[(ids >= 0) & (ids < limit)]
    counts = np.append(np.bincount(ids, minlength=256), 0)
    seen = np.maximum(counts - 1, 0) / max(len(ids), 1)  # an id seen once may itself be damage
    by_high_byte = np.append(np.bincount(ids >> 8), 0) / (256 * max(len(ids), 1))
    known = fingerprint.load(case.profile.family) if case.profile and case.profile.family else None
    allowed = id_range.allowed_ids(case)

    def likelihoods(values: Array) -> Array:
        inside = (values >= 0) & (values < limit)
        own = seen.take(values, mode="clip") + 0.3 * by_high_byte.take(values >> 8, mode="clip") + 1e-8
        if known:
            own = own + 0.3 * np.exp(known.log_frequency(values))
        result = np.log(own) + (np.append(0.0, known.weights(values[:-1], values[1:])) if known else 0.0)
        return np.where(np.isin(values, allowed), -6.0, np.where(inside, result, -30.0))

    return likelihoods


def _byte_explanations(case: Case) -> list[_Explanation]:
    shard = case.shard
    if shard.width == 1 or shard.layout.decoded or shard.dtype.kind == "f":
        return []
    likelihoods, swapped = _likelihood_model(case), shard.with_ids(dtype=shard.dtype.newbyteorder())

    def gains_of(read: Callable[[int, int], Array]) -> Callable[[int, int], Array]:
        def gains(start: int, stop: int) -> Array:
            other = likelihoods(read(start, stop))
            gain = np.clip(other - likelihoods(text_ids(shard, start, stop)), -_LIMIT, _LIMIT)
            return np.where(other <= -30, -_LIMIT, np.where(other < -17, np.minimum(gain, 0), gain)) - 0.3

        return gains

    def shifted(by: int) -> _Explanation:
        return _Explanation("misaligned", gains_of(lambda a, b: text_ids(shard, a, b, by)), {"shift_bytes": by})

    whole_bytes = _Explanation("byte-swapped", gains_of(lambda a, b: text_ids(swapped, a, b)), {})
    return [whole_bytes, *map(shifted, range(1, shard.width))]


def _tokenizer_explanation(case: Case, other: Profile | None) -> _Explanation:
    ours, theirs = (fingerprint.load(p.family) if p and p.family else None for p in (case.profile, other))

    def gains(start: int, stop: int) -> Array:
        ids = text_ids(case.shard, start, stop)
        if ours and theirs:
            gain = theirs.log_likelihoods(ids) - ours.log_likelihoods(ids)
        else:
            known = theirs or ours
            gain = np.append(0.0, known.weights(ids[:-1], ids[1:]) + 0.2) * (1 if theirs else -1) if known else 0 * ids
        return np.asarray(np.clip(gain, -_LIMIT, _LIMIT) - 0.05)

    return _Explanation("tokenizer-mixed", gains, {"tokenizer": other.label if other else None})


def _reach(gains: Array) -> int:
    """How far along the gains the stretch goes, erring on the long side."""
    totals = np.append(0.0, np.cumsum(gains))
    best = int(totals.argmax())
    beyond = np.flatnonzero(totals[best:] < totals[best] - _MARGIN)
    return best + (int(beyond[0]) if len(beyond) else min(len(gains) - best, 32))


def _edge(case: Case, explanation: _Explanation, seed: int, direction: int) -> int:
    """Stride outwards while the explanation holds, bisect, then place the edge token by token."""
    room = case.extent - seed if direction > 0 else seed

    def outward(near: int, far: int) -> Array:
        start, stop = sorted((seed + direction * near, seed + direction * min(far, room)))
        return explanation.gains(start, stop)[::direction] if stop > start else np.zeros(0)

    def holds(distance: int) -> bool:
        return bool(outward(distance, distance + WINDOW).sum() > 0)

    inside, outside = 0, 0
    while outside < room and holds(outside):
        inside, outside = outside, outside + max(WINDOW, outside // (2 if case.shard.data.seeks else 6))
    outside = min(outside, room)
    while outside - inside > WINDOW:
        middle = (inside + outside) // 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return seed + direction * (inside + _reach(outward(inside, inside + 2 * _REACH)))


def _snapped(case: Case, start: int, stop: int) -> Span:
    """An intact end mark just inside the margin shows that the damage lies beyond it."""
    shard, eos = case.shard, case.conventions.eos
    if shard.index is None or eos is None or case.conventions.packed:
        return Span(start, stop)
    opening = shard.index.offset(min(shard.index.ended_by(start) + 1, shard.index.count))
    if opening - start < 24 and opening < stop and shard.ids(opening - 1, opening).tolist() == [eos]:
        start = opening
    return Span(start, stop)


def _best_byte_explanation(case: Case, explanations: list[_Explanation], seed: int) -> _Explanation | None:
    start, stop = max(0, seed - _REACH), min(case.extent, seed + _REACH)
    best, most = None, 30.0
    for explanation in explanations:
        gains = explanation.gains(start, stop)
        sides = [np.append(0.0, np.cumsum(side)) for side in (gains[seed - start :], gains[: seed - start][::-1])]
        total, length = sum(side.max() for side in sides), sum(int(side.argmax()) for side in sides)
        if total > most and length >= 5 and total > 1.2 * length:
            best, most = explanation, total
    return best


def _other_tokenizer(case: Case, seed: int) -> _Explanation | None:
    ours = case.profile
    if ours is None:
        return None
    for before, after in ((WINDOW // 2, WINDOW // 2), (0, 4 * WINDOW)):
        ids = text_ids(case.shard, max(0, seed - before), min(case.extent, seed + after))
        own = scores.judge(ours, ids)
        if own.fits and not own.beyond:
            return None
        best = ranking.rank(ids, case.candidates).best
        if best and best.value > 3 and best.profile.label != ours.label and (best.profile.family or ours.family):
            return _tokenizer_explanation(case, best.profile)
    return _tokenizer_explanation(case, None) if own.soup and ours.family else None


def _confirms_mixture(case: Case, explanation: _Explanation, span: Span) -> bool:
    """A second look at the whole stretch, since a wrong tokenizer is a grave thing to allege."""
    middle = (span[0] + span[1]) // 2
    ids = text_ids(case.shard, max(span[0], middle - 8 * WINDOW), min(span[1], middle + 8 * WINDOW))
    if case.profile is None or len(ids) < 200:
        return False
    own, best = scores.judge(case.profile, ids), ranking.rank(ids, case.candidates).best
    if explanation.evidence["tokenizer"] is None:
        unmarked = case.conventions.eos is not None and case.conventions.eos not in ids
        return best is None and len(ids) >= 8 * WINDOW and scores.is_soup(own, ids) and (unmarked or own.value < -8)
    if best is None or best.profile.label != explanation.evidence["tokenizer"] or best.value < 3:
        return False
    if ranking.same_text(case.profile, best.profile):  # anyone's extension uses these ids; the end mark tells whose
        return own.beyond > 0.05 and best.profile.roles.eos in ids
    return own.value < scores.FITS - 1


def _poorly_fitting(case: Case) -> list[int]:
    """The middle of each run of windows that the tokenizer explains badly, longest first."""
    profile, sample = case.profile, case.sample
    if profile is None or case.identified is None:
        return []
    if profile.family is None:
        few = sample.spread(12)
        return [
            int(start) + WINDOW // 2
            for start, ids in zip(few.starts, few.windows, strict=True)
            if scores.judge(profile, ids).soup
        ]
    weights = fingerprint.load(profile.family).weights(sample.windows[:, :-1:2], sample.windows[:, 1::2])
    runs = true_runs(weights.mean(axis=1) < -0.3)
    return [
        int(sample.starts[(low + high) // 2]) + WINDOW // 2 for low, high in runs[np.argsort(runs[:, 0] - runs[:, 1])]
    ]


def _suspects(case: Case) -> list[tuple[list[int], bool]]:
    """Where to look, by kind of evidence, the weightiest first; and whether misplaced bytes could be the cause."""
    bad_bytes = case.sample.starts[inverted(case.sample.windows, case.shard.width)] + WINDOW // 2
    clusters = sorted(case.facts.clusters, key=lambda cluster: -cluster.suspects)
    out_of_range = [cluster.start for cluster in clusters if cluster.suspects > 1]
    unmarked = [(start + stop) // 2 for start, stop, _ in case.facts.unmarked if case.facts.marked_documents]
    return [(bad_bytes.tolist(), True), (out_of_range, True), (_poorly_fitting(case), False), (unmarked, False)]


def _find(case: Case) -> list[tuple[_Explanation, Span]]:
    found: list[tuple[_Explanation, Span]] = []
    by_bytes = cache(lambda: _byte_explanations(case))
    frugal = case.shard.data.seeks is not None
    for seeds, try_bytes in _suspects(case):
        waiting, unexplained = np.minimum(np.array(seeds, np.int64), case.extent - 1), 0
        while len(waiting := waiting[~case.claimed(waiting)]) and len(found) < (4 if frugal else _MOST_SUSPECTS):
            seed, waiting = int(waiting[0]), waiting[1:]
            explanation = _best_byte_explanation(case, by_bytes(), seed) if try_bytes else None
            explanation = explanation or _other_tokenizer(case, seed)
            span = explanation and _snapped(case, _edge(case, explanation, seed, -1), _edge(case, explanation, seed, 1))
            if (
                explanation
                and span
                and (explanation.code != "tokenizer-mixed" or _confirms_mixture(case, explanation, span))
            ):
                found.append((explanation, span))
                case = case.with_claims(explanation.code, span)
            elif (unexplained := unexplained + 1) >= (3 if frugal else _MOST_UNEXPLAINED):
                break
    return found


def diagnose_stretches(case: Case) -> Iterator[Conclusion]:
    found = _find(case) if case.extent else []
    for code in dict.fromkeys(explanation.code for explanation, _ in found):
        spans = merged(span for explanation, span in found if explanation.code == code)
        evidence = next(explanation.evidence for explanation, _ in found if explanation.code == code)
        where, advice = case.where(spans), "Copy it again, or drop the sequences touched:"
        explains_size = False
        if code == "misaligned":
            message = f"The bytes are shifted by part of an id at {where}, so the ids there are garbage."
            # A byte lost or gained shifts all that follows, and is the same fault as the odd size.
            odd = (case.shard.data.size - case.shard.header_bytes) % case.shard.width
            explains_size = bool(odd) and spans[-1][1] >= case.extent - 1
        elif code == "byte-swapped":
            message = f"The ids have their bytes in the wrong order at {where}."
        else:
            ours, other = case.profile.label if case.profile else None, evidence["tokenizer"]
            message = (
                f"The tokenizer changes: the ids are from {other or 'an unknown tokenizer'} "
                f"at {where}, and from {ours} elsewhere."
            )
            advice, evidence = (
                f"Tokenize that part again, or keep only what {ours} wrote:",
                {"tokenizers": [ours, other]},
            )
        fault = finding(code, message, advice, case.repair(), **evidence)
        yield Conclusion(fault, spans, claims=spans, explains_size=explains_size, is_new=not case.has(code))
