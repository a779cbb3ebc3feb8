"""Rank every candidate for some ids, and name one only if it fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.sample import Sample, distinct_per_row, inverted
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import extensions, scores
from shardlens.tokenizers.identification.extensions import STRAY
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.scores import UINT16_IDS, Score

_CLEAR = 3.0  # log-odds of 20 to 1, which a wrapped reading or a score by text does not overturn
_VOTERS, _VOTER_WINDOWS, _FEWEST_WINDOWS = 6, 8, 2  # a vote ranks everything again for each part, so they are small
_MOSTLY_BEYOND, _BEYOND_PENALTY = 0.7, 20  # a vocabulary that lacks most ids must not win on the few that it has
_FILLER_IDS = 2  # a window of so few distinct ids is filler, not text


@frozen
class Ranking:
    best: Score | None
    scores: tuple[Score, ...]
    same_ids: tuple[str, ...] = ()  # others that read these ids as the same text
    ruled_out: tuple[str, ...] = ()  # extensions of the best, which would have written other ids


def _standing(score: Score, ids: Array) -> float:
    """Padding with an added token may be most of the ids, and is not held against a vocabulary."""
    size = score.profile.size
    judged = ids[(ids < size) | (ids >= size + catalogue.MOST_ADDED)] if score.beyond > _MOSTLY_BEYOND else ids[:0]
    lacked = float(np.mean(judged >= size)) if len(judged) else 0.0
    return score.value - _BEYOND_PENALTY * max(0, lacked - _MOSTLY_BEYOND)


def _best_wrapped(ids: Array, wider: Array, plain: Score | None) -> Score | None:
    large = [Profile.of_entry(entry) for entry in CATALOGUE.values() if entry.size > UINT16_IDS]
    if plain and plain.value > _CLEAR:
        large = [profile for profile in large if same_text(profile, plain.profile)]
    found = [score for profile in large if (score := scores.as_wrapped(profile, ids)) and score.fits]
    best = max(found, key=lambda score: score.value, default=None)
    if best is None or (plain and best.value <= plain.value - _CLEAR):
        return None

    def marks(score: Score) -> int:
        return int(np.isin(wider, np.array(score.profile.end_marks) % UINT16_IDS).sum())

    # A vocabulary and its extension score alike on English, but their end marks wrap round to different ids.
    relatives = [score for score in found if same_text(score.profile, best.profile)]
    return max(relatives, key=lambda score: (marks(score), score.value))


def rank(ids: Array, candidates: Sequence[Profile] = (), narrow: bool = False, wider: Array | None = None) -> Ranking:
    """`narrow` says that the ids are stored in 16 bits, and so may have wrapped.

    `wider` is the sample that they were taken from. It is only searched for marks and other rare ids.
    """
    pairs, wider = scores.distinct_pairs(ids), ids if wider is None else wider
    by_name = {name: scores.by_fingerprint(Profile.of_entry(entry), ids, pairs) for name, entry in CATALOGUE.items()}
    uncatalogued = {profile.name: profile for profile in candidates if profile.family is None}
    by_text = [scores.judge(profile, ids) for profile in uncatalogued.values()]
    fitting = sorted((score for score in by_text if score.fits), key=lambda s: (s.beyond > STRAY, s.profile.size))

    top = max(by_name.values(), key=lambda score: _standing(score, ids))
    choice = extensions.choose(top.profile.label, ids, wider)
    chosen = replace(
        by_name[choice.name], value=max(top.value, by_name[choice.name].value), pairs=top.pairs, soup=False
    )
    best, same = (chosen, choice.same_ids) if top.fits else (None, ())
    if not fitting and narrow:
        if wrapped := _best_wrapped(ids, wider, best):
            best, same = wrapped, ()
    elif fitting and (best is None or best.value < _CLEAR or best.beyond > fitting[0].beyond + STRAY):
        best, same = fitting[0], tuple(score.profile.name for score in fitting[1:] if score.beyond <= STRAY)
    elif fitting and best:
        equals = [best, *(score for score in fitting if score.beyond <= best.beyond)]
        best, *larger = sorted(equals, key=lambda score: score.profile.size)
        same = (*same, *(score.profile.label for score in larger))
    ranked = sorted([*by_name.values(), *by_text], key=lambda score: -score.value)
    if best:
        ranked = [best, *(score for score in ranked if score.profile != best.profile)]
    return Ranking(best, tuple(ranked), same, choice.ruled_out if best is chosen else ())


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
    whole = rank(sample.spread(2 * _VOTER_WINDOWS).ids, candidates, narrow, sample.ids)
    best = whole.best
    if (
        best
        and best.wrapped
        and prefer
        and prefer.family
        and prefer.size > UINT16_IDS
        and same_text(best.profile, prefer)
    ):
        return replace(whole, best=replace(best, profile=prefer))  # wrapping hides what tells relatives apart
    agrees = whole.best and (prefer is None or same_text(whole.best.profile, prefer))
    voters = min(_VOTERS, len(sample.starts) // _FEWEST_WINDOWS)
    if agrees or voters < 2:
        return whole
    parts = map(sample.select, np.array_split(np.arange(len(sample.starts)), voters))
    votes = [rank(part.spread(_VOTER_WINDOWS).ids, candidates, narrow, part.ids) for part in parts]
    named = [(vote.best.profile, vote) for vote in votes if vote.best and vote.best.value > _CLEAR]
    for profile, vote in named:
        if prefer and same_text(profile, prefer):
            return vote
    labels = [profile.label for profile, _ in named]
    return named[labels.index(max(labels, key=labels.count))][1] if named else whole
