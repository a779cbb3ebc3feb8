"""Rank every candidate for some ids, and name one only if it fits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.sample import Sample
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.catalogue import CATALOGUE, MOST_ADDED
from shardlens.tokenizers.identification import extensions, fingerprint, scores
from shardlens.tokenizers.identification.extensions import STRAY
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.scores import UINT16_IDS, Score

_CLEAR = 3.0  # log-odds of 20 to 1, which a wrapped reading or a score by text does not overturn
_DECISIVE = 9.5  # log-odds that neither tokenizer of a mixed sample reaches unless it is the better
_NEAREST = 4  # so many vocabularies are of about one size
_VOTERS, _VOTER_WINDOWS, _FEWEST_WINDOWS = 6, 8, 2  # a vote ranks everything again for each part, so they are small
_MOSTLY_BEYOND, _BEYOND_PENALTY = 0.7, 20  # a vocabulary that lacks most ids must not win on the few that it has


@frozen
class Ranking:
    best: Score | None
    scores: Callable[[], Sequence[Score]]  # of all the candidates, best first; few callers need so many
    same_ids: tuple[str, ...] = ()  # others that read these ids as the same text
    ruled_out: tuple[str, ...] = ()  # extensions of the best, which would have written other ids


def _standing(score: Score, ids: Array) -> float:
    """Padding with an added token may be most of the ids, and is not held against a vocabulary."""
    size = score.profile.size
    judged = ids[(ids < size) | (ids >= size + MOST_ADDED)] if score.beyond > _MOSTLY_BEYOND else ids[:0]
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


def _by_likelihood(wider: Array) -> list[str]:
    """The catalogue, in the order in which to try it: first those that the ids fill, and that mark them."""
    largest = int(wider.max(initial=0))
    nearest = sorted(CATALOGUE.values(), key=lambda it: (it.size + MOST_ADDED <= largest, abs(it.size - largest)))
    nearest[:_NEAREST] = sorted(nearest[:_NEAREST], key=lambda it: not any(mark in wider for mark in it.end_marks))
    return [entry.name for entry in nearest]


def _contenders(score: Callable[[str], Score], wider: Array, likely: str | None) -> list[Score]:
    """Beside a decisive fit only its relatives count, since to any other vocabulary the ids are in no order."""

    def order() -> Iterator[str]:
        yield from [likely] if likely else []
        yield from (names := _by_likelihood(wider))[:_NEAREST]
        fingerprint.load_all_soon()
        yield from names[_NEAREST:]

    decisive = next((name for name in order() if score(name).value > _DECISIVE and score(name).beyond <= STRAY), None)
    return [score(name) for name in CATALOGUE if decisive is None or catalogue.related(name, decisive)]


def rank(
    ids: Array,
    candidates: Sequence[Profile] = (),
    narrow: bool = False,
    wider: Array | None = None,
    likely: str | None = None,
) -> Ranking:
    """`narrow` says that the ids are stored in 16 bits, and so may have wrapped.

    `wider` is the sample that they were taken from. It is only searched for marks and other rare ids.
    `likely` is a catalogue name to try first, which saves time.
    """
    pairs, wider = scores.distinct_pairs(ids), ids if wider is None else wider
    by_name = cache(lambda name: scores.by_fingerprint(Profile.of_entry(CATALOGUE[name]), ids, pairs))
    uncatalogued = {profile.name: profile for profile in candidates if profile.family is None}
    by_text = [scores.judge(profile, ids) for profile in uncatalogued.values()]
    fitting = sorted((score for score in by_text if score.fits), key=lambda s: (s.beyond > STRAY, s.profile.size))

    top = max(_contenders(by_name, wider, likely), key=lambda score: _standing(score, ids))
    choice = extensions.choose(top.profile.label, ids, wider)
    chosen = replace(
        by_name(choice.name), value=max(top.value, by_name(choice.name).value), pairs=top.pairs, soup=False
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

    def ranked() -> list[Score]:
        every = sorted([*map(by_name, CATALOGUE), *by_text], key=lambda score: -score.value)
        return [best, *(score for score in every if score.profile != best.profile)] if best else every

    return Ranking(best, ranked, same, choice.ruled_out if best is chosen else ())


def same_text(first: Profile, second: Profile) -> bool:
    if first.family and second.family:
        return catalogue.related(first.family, second.family)
    return first.name == second.name


def identify(
    sample: Sample,
    candidates: Sequence[Profile],
    narrow: bool,
    prefer: Profile | None = None,
    likely: str | None = None,
) -> Ranking:
    """Rank the whole sample or, where that names none or not the preferred one, let its parts vote."""
    whole = rank(
        sample.spread(2 * _VOTER_WINDOWS).ids, candidates, narrow, sample.ids, prefer.family if prefer else likely
    )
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
