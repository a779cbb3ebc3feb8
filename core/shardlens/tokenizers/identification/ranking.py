"""Rank every candidate for some ids, and name one only if it fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.shards.sample import Sample, distinct_per_row, inverted
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import fingerprint, scores
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.scores import Score

_CLEAR = 3.0
_GROUPS, _WINDOWS = 6, 8
_STRAY = 0.002  # a share of unknown ids that may be damage, not another vocabulary


@dataclass(frozen=True)
class Ranking:
    best: Score | None
    scores: tuple[Score, ...]
    same_ids: tuple[str, ...] = ()  # others that read these ids as the same text


def _uses_extension(name: str, base: str, ids: Array) -> bool:
    """Whether the ids past the base vocabulary are this extension's, and not another's or damage."""
    known, size = fingerprint.load(name), CATALOGUE[base].size
    high = ids >= size
    if not high.any() or np.mean(ids >= known.size) > _STRAY:
        return False
    if np.mean(np.isin(ids[high], CATALOGUE[name].roles.eos or -1)) > 0.5:
        return True
    first, second = scores.distinct_pairs(ids)
    touching = (first >= size) | (second >= size)
    frequency = known.log_frequency(np.unique(ids[high])) + np.log(known.size)
    listed, weights = known.lookup(first[touching], second[touching])
    return bool(
        np.sum(listed & (weights > 0)) > 0.03 * len(listed) or (high.mean() > _STRAY and frequency.mean() > -0.5)
    )


def _choose_in_family(best: Score, by_name: dict[str, Score], ids: Array) -> tuple[Score, tuple[str, ...]]:
    base = CATALOGUE[best.profile.label].extends or best.profile.label
    extensions = [entry.name for entry in CATALOGUE.values() if entry.extends == base]
    if used := next((name for name in extensions if _uses_extension(name, base, ids)), None):
        chosen, same = by_name[used], []
    else:
        chosen, same = by_name[base], extensions if not by_name[base].beyond else []
    value = max(best.value, chosen.value)
    return Score(chosen.profile, value, best.pairs, chosen.beyond), tuple(same)


def _best_wrapped(ids: Array, plain: Score | None) -> Score | None:
    large = [entry for entry in CATALOGUE.values() if entry.size > 1 << 16]
    if plain and plain.value > _CLEAR and plain.profile.size <= 1 << 16:
        large = [entry for entry in large if entry.extends == plain.profile.family]
    elif plain and plain.value > _CLEAR:
        large = [CATALOGUE[plain.profile.label]]
    found = [score for entry in large if (score := scores.as_wrapped(Profile.of_entry(entry), ids))]
    best = max(found, key=lambda score: score.value, default=None)
    return best if best and best.fits and (plain is None or best.value > plain.value - _CLEAR) else None


def rank(ids: Array, candidates: Sequence[Profile] = (), narrow: bool = False) -> Ranking:
    """`narrow` says that the ids are stored in 16 bits, and so may have wrapped."""
    pairs = scores.distinct_pairs(ids)
    by_name = {name: scores.by_fingerprint(Profile.of_entry(e), ids, pairs) for name, e in CATALOGUE.items()}
    own = [scores.judge(profile, ids) for profile in {p.name: p for p in candidates if p.family is None}.values()]
    top = max(by_name.values(), key=lambda score: score.value - 20 * max(0, score.beyond - 0.7))
    best, same = _choose_in_family(top, by_name, ids) if top.fits else (None, ())
    if narrow and not any(score.fits for score in own):
        best = _best_wrapped(ids, best) or best

    fitting = sorted((score for score in own if score.fits), key=lambda s: (s.beyond > _STRAY, s.profile.size))
    if fitting and (best is None or best.value < _CLEAR or best.beyond > fitting[0].beyond + _STRAY):
        best, same = fitting[0], tuple(score.profile.name for score in fitting[1:] if score.beyond <= _STRAY)
    elif fitting and best:
        equals = sorted([best, *(s for s in fitting if s.beyond <= best.beyond)], key=lambda s: s.profile.size)
        best, same = equals[0], (*same, *(score.profile.label for score in equals[1:]))
    others = (score for score in (*by_name.values(), *own) if best is None or score.profile != best.profile)
    return Ranking(best, (*filter(None, [best]), *sorted(others, key=lambda score: -score.value)), same)


def same_text(first: Profile, second: Profile) -> bool:
    if first.family and second.family:
        return catalogue.related(first.family, second.family)
    return first.name == second.name


def usable(sample: Sample, id_width: int) -> Sample:
    """The windows that hold varied ids with their bytes in place."""
    varied = distinct_per_row(sample.windows) > 2
    return sample.select(varied & ~inverted(sample.windows, id_width))


def identify(sample: Sample, candidates: Sequence[Profile], narrow: bool, prefer: Profile | None = None) -> Ranking:
    """Of the whole sample or, where that is unclear, of the most stretches of it."""
    whole = rank(sample.spread(2 * _WINDOWS).ids, candidates, narrow)
    agrees = whole.best and (prefer is None or same_text(whole.best.profile, prefer))
    if (agrees and whole.best and whole.best.value > 6) or len(sample.starts) < 4:
        return whole
    parts = np.array_split(np.arange(len(sample.starts)), min(_GROUPS, len(sample.starts) // 2))
    votes = [rank(sample.select(rows).spread(_WINDOWS).ids, candidates, narrow) for rows in parts]
    named = [(vote.best, vote) for vote in votes if vote.best and vote.best.value > 3]
    labels = [best.profile.label for best, _ in named]
    preferred = [vote for best, vote in named if prefer and same_text(best.profile, prefer)]
    if agrees or not named:
        return whole
    return preferred[0] if preferred else named[labels.index(max(labels, key=labels.count))][1]
