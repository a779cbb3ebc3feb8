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
from shardlens.tokenizers.identification.scores import UINT16_IDS, Score

_CLEAR = 3.0  # log-odds of 20 to 1, which a wrapped reading or a score by text does not overturn
_VOTERS, _VOTER_WINDOWS, _FEWEST_WINDOWS = 6, 8, 2  # a vote ranks everything again for each part, so they are small
_STRAY = 0.002  # a share of unknown ids that may be damage, not another vocabulary
_MOSTLY_BEYOND, _BEYOND_PENALTY = 0.7, 20  # a vocabulary that lacks most ids must not win on the few that it has
_LISTED_SHARE, _NEAR_UNIFORM = 0.03, -0.5  # an extension's own ids form some listed pairs, or are not its rare ones
_FILLER_IDS = 2  # a window of so few distinct ids is filler, not text


@dataclass(frozen=True)
class Ranking:
    best: Score | None
    scores: tuple[Score, ...]
    same_ids: tuple[str, ...] = ()  # others that read these ids as the same text


def _uses_extension(name: str, base: str, ids: Array) -> bool:
    """Whether the ids past the base vocabulary are this extension's, and not another's or damage."""
    bigrams, size = fingerprint.load(name), CATALOGUE[base].size
    added = ids[ids >= size]
    if not len(added) or np.mean(ids >= bigrams.size) > _STRAY:
        return False
    if np.sum(added == CATALOGUE[name].roles.eos) > len(added) / 2:
        return True
    first, second = scores.distinct_pairs(ids)
    touching = (first >= size) | (second >= size)
    listed, weights = bigrams.lookup(first[touching], second[touching])
    if np.sum(listed & (weights > 0)) > _LISTED_SHARE * len(listed):
        return True
    above_uniform = bigrams.log_frequency(np.unique(added)) + np.log(bigrams.size)
    return bool(len(added) / len(ids) > _STRAY and above_uniform.mean() > _NEAR_UNIFORM)


def _choose_in_family(top: Score, by_name: dict[str, Score], ids: Array) -> tuple[Score, tuple[str, ...]]:
    """The base vocabulary or the extension in use, and the extensions that give the same ids."""
    base = CATALOGUE[top.profile.label].extends or top.profile.label
    extensions = tuple(entry.name for entry in CATALOGUE.values() if entry.extends == base)
    used = next((name for name in extensions if _uses_extension(name, base, ids)), None)
    chosen = by_name[used or base]
    same = () if used or chosen.beyond else extensions
    return Score(chosen.profile, max(top.value, chosen.value), top.pairs, chosen.beyond), same


def _best_wrapped(ids: Array, plain: Score | None) -> Score | None:
    large = [entry for entry in CATALOGUE.values() if entry.size > UINT16_IDS]
    if plain and plain.value > _CLEAR:
        large = [entry for entry in large if plain.profile.family in (entry.name, entry.extends)]
    found = [score for entry in large if (score := scores.as_wrapped(Profile.of_entry(entry), ids))]
    best = max(found, key=lambda score: score.value, default=None)
    return best if best and best.fits and (plain is None or best.value > plain.value - _CLEAR) else None


def rank(ids: Array, candidates: Sequence[Profile] = (), narrow: bool = False) -> Ranking:
    """`narrow` says that the ids are stored in 16 bits, and so may have wrapped."""
    pairs = scores.distinct_pairs(ids)
    by_name = {name: scores.by_fingerprint(Profile.of_entry(entry), ids, pairs) for name, entry in CATALOGUE.items()}
    uncatalogued = {profile.name: profile for profile in candidates if profile.family is None}
    by_text = [scores.judge(profile, ids) for profile in uncatalogued.values()]
    fitting = sorted((score for score in by_text if score.fits), key=lambda s: (s.beyond > _STRAY, s.profile.size))

    top = max(by_name.values(), key=lambda score: score.value - _BEYOND_PENALTY * max(0, score.beyond - _MOSTLY_BEYOND))
    best, same = _choose_in_family(top, by_name, ids) if top.fits else (None, ())
    if not fitting and narrow:
        best = _best_wrapped(ids, best) or best
    elif fitting and (best is None or best.value < _CLEAR or best.beyond > fitting[0].beyond + _STRAY):
        best, same = fitting[0], tuple(score.profile.name for score in fitting[1:] if score.beyond <= _STRAY)
    elif fitting and best:
        equals = [best, *(score for score in fitting if score.beyond <= best.beyond)]
        best, *larger = sorted(equals, key=lambda score: score.profile.size)
        same = (*same, *(score.profile.label for score in larger))
    ranked = sorted([*by_name.values(), *by_text], key=lambda score: -score.value)
    if best:
        ranked = [best, *(score for score in ranked if score.profile != best.profile)]
    return Ranking(best, tuple(ranked), same)


def same_text(first: Profile, second: Profile) -> bool:
    if first.family and second.family:
        return catalogue.related(first.family, second.family)
    return first.name == second.name


def usable(sample: Sample, id_width: int) -> Sample:
    """The windows that hold varied ids with their bytes in place."""
    varied = distinct_per_row(sample.windows) > _FILLER_IDS
    return sample.select(varied & ~inverted(sample.windows, id_width))


def identify(sample: Sample, candidates: Sequence[Profile], narrow: bool, prefer: Profile | None = None) -> Ranking:
    """Rank the whole sample or, where that names none or not the preferred one, let its parts vote."""
    whole = rank(sample.spread(2 * _VOTER_WINDOWS).ids, candidates, narrow)
    agrees = whole.best and (prefer is None or same_text(whole.best.profile, prefer))
    voters = min(_VOTERS, len(sample.starts) // _FEWEST_WINDOWS)
    if agrees or voters < 2:
        return whole
    parts = np.array_split(np.arange(len(sample.starts)), voters)
    votes = [rank(sample.select(rows).spread(_VOTER_WINDOWS).ids, candidates, narrow) for rows in parts]
    named = [(vote.best.profile, vote) for vote in votes if vote.best and vote.best.value > _CLEAR]
    for profile, vote in named:
        if prefer and same_text(profile, prefer):
            return vote
    labels = [profile.label for profile, _ in named]
    return named[labels.index(max(labels, key=labels.count))][1] if named else whole
