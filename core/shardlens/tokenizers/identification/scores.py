"""How well one tokenizer explains some ids: by its fingerprint or, lacking one, by the text they decode to."""

from dataclasses import dataclass

import numpy as np

from shardlens.shards.ragged import Array, Ragged
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification import characters, fingerprint
from shardlens.tokenizers.identification.fingerprint import Fingerprint
from shardlens.tokenizers.identification.profiles import Profile

FITS = -1.0  # log-odds above which a tokenizer is named
FEWEST_PAIRS = 20
_SHARED_IDS = 300  # many vocabularies begin with the same 256 bytes, so these prove little
_WORD_START = 7  # the edge kind of a piece that starts with a space and a letter
_WRAP = 1 << 16


@dataclass(frozen=True)
class Score:
    profile: Profile
    value: float  # roughly the log-odds that it wrote the ids
    pairs: int  # distinct pairs judged
    beyond: float  # the share of ids that it lacks
    soup: bool = False  # the ids are in no order under it, though they span its vocabulary
    wrapped: bool = False  # it fits once the ids are given back the bits above 16

    @property
    def fits(self) -> bool:
        return self.value > FITS and self.pairs >= FEWEST_PAIRS


def distinct_pairs(ids: Array) -> tuple[Array, Array]:
    """Each pair counts once, so that runs of spaces and boilerplate can't outvote the rest."""
    ids = np.where((ids >= 0) & (ids < 1 << 30), ids, -1).astype(np.int64)
    keys = np.unique((ids[:-1] << 31 | ids[1:])[(ids[:-1] >= 0) & (ids[1:] >= 0)])
    return keys >> 31, keys & ((1 << 31) - 1)


def _shuffled(values: Array) -> Array:
    return np.random.default_rng(0).permutation(values)


def _log_odds(weights: Array, chance: Array, telling: Array) -> float:
    """Logistic weights, fitted on the tuning half of the held-out text (docs/identify.md)."""
    lift = weights.mean() - chance.mean()
    against = min(0.0, weights[telling].sum()) / (telling.sum() + 4)
    few = min(1.0, len(weights) / 60)  # a handful of pairs can't give strong odds either way
    value = 13.7 * min(lift, 1) + 10 * against + 10.5 * telling.mean() + 0.9 * min(weights.mean(), 0.5) - 12.3
    return float(value - 12 * (1 - few))


def by_fingerprint(profile: Profile, ids: Array, pairs: tuple[Array, Array] | None = None) -> Score:
    known = fingerprint.load(profile.label)
    first, second = pairs or distinct_pairs(ids)
    beyond = float(np.mean(ids >= profile.size)) if len(ids) else 0.0
    usable = known.knows(first) & known.knows(second)
    first, second = first[usable], second[usable]
    if len(first) < 5:
        return Score(profile, -20.0, len(first), beyond)
    weights, chance = known.weights(first, second), known.weights(first, _shuffled(second))
    value = _log_odds(weights, chance, (first >= _SHARED_IDS) | (second >= _SHARED_IDS))
    # Base64, numbers and word lists have no order either, but they keep to one kind of piece.
    word_starts = np.mean(known.edges[np.unique(second)] >> 4 == _WORD_START)
    mixed = word_starts > 0.15 and (word_starts < 0.8 or profile.label.startswith("bert"))
    soup = len(first) >= 200 and value < -4 and weights.mean() - chance.mean() < 0.3 and weights.mean() < -0.35
    return Score(profile, value, len(first), beyond, bool(soup and mixed))


def _unwrapped(known: Fingerprint, first: Array, second: Array) -> tuple[Array, Array]:
    """Each pair's weight averaged over the ids that it may have been, and whether only a wrapped one is listed."""
    lifts = range(0, known.size, _WRAP)
    chances = [np.exp([known.log_frequency(ids + lift) for lift in lifts]) for ids in (first, second)]
    left, right = (chance / chance.sum(axis=0) for chance in chances)
    total, wrapped_only = np.zeros(len(first)), np.zeros(len(first), bool)
    for i, a in enumerate(lifts):
        for j, b in enumerate(lifts):
            listed, weights = known.lookup(first + a, second + b)
            total += left[i] * right[j] * np.exp(weights)
            wrapped_only |= listed & (weights >= 1)
    return np.log(total), wrapped_only & ~known.lookup(first, second)[0]


def as_wrapped(profile: Profile, ids: Array) -> Score | None:
    """The score of a large vocabulary stored in 16 bits, where the ids show signs of that."""
    known = fingerprint.load(profile.label)
    first, second = distinct_pairs(ids)
    if len(first) < FEWEST_PAIRS:
        return None
    (weights, hits), (chance, lucky) = (
        _unwrapped(known, first, second),
        _unwrapped(known, first, _shuffled(second)),
    )
    if hits.sum() < 2 * lucky.sum() + 5:
        return None
    value = _log_odds(weights, chance, (first >= _SHARED_IDS) | (second >= _SHARED_IDS))
    return Score(profile, value, len(first), 0.0, wrapped=True)


def round_trip_losses(tokenizer: Tokenizer, ids: Array) -> float:
    """The share of the distinct pairs that are gone once the ids are decoded and encoded again."""
    is_text = (ids >= 0) & (ids < tokenizer.size)
    is_text[is_text] = ~tokenizer.is_special[ids[is_text]]
    cuts = np.concatenate([[0], np.flatnonzero(~is_text), [len(ids)]])
    texts = [text.decode(errors="replace") for text in tokenizer.decode_bytes(Ragged(ids, cuts).keep(is_text))]
    before, after = (distinct_pairs(side) for side in (np.where(is_text, ids, -1), tokenizer.encode(texts).values))
    kept = np.isin(before[0] << 31 | before[1], after[0] << 31 | after[1])
    return float(1 - kept.mean()) if len(kept) else 1.0


def by_text(profile: Profile, tokenizer: Tokenizer, ids: Array) -> Score:
    """The right tokenizer gives text that reads better, and encodes back better, than its ids shuffled."""
    inside = ids[(ids >= 0) & (ids < tokenizer.size)]
    inside = inside[~tokenizer.is_special[inside]]
    pairs, beyond = len(distinct_pairs(inside)[0]), float(np.mean(ids >= tokenizer.size)) if len(ids) else 0.0
    if pairs < FEWEST_PAIRS:
        return Score(profile, -20.0, pairs, beyond)

    def familiarity(order: Array) -> float:
        _, once = np.unique(order[:-1] << 31 | order[1:], return_index=True)
        return float(characters.familiarity([tokenizer.pieces[token] for token in order.tolist()])[once].mean())

    mixed_up = _shuffled(inside)
    reads_better = familiarity(inside) - familiarity(mixed_up)
    lost, lost_by_chance = round_trip_losses(tokenizer, ids), round_trip_losses(tokenizer, mixed_up)
    noise = pairs**-0.5
    encodes_back = lost < 0.02 + 4 / pairs and lost_by_chance > 3 * lost + noise
    if encodes_back or (reads_better > 0.04 + noise and lost < 0.08) or (reads_better > 0.2 and lost < 0.15):
        return Score(profile, 8 + 10 * max(reads_better, 0.0) - 20 * lost, pairs, beyond)
    in_no_order = (
        reads_better < 0.03 + noise and (lost > 0.08 or tokenizer.engine.lossy) and lost > 0.4 * lost_by_chance
    )
    soup = pairs >= 100 and (in_no_order or lost > 0.3)
    return Score(profile, min(-2.0, -4 + 20 * reads_better - 30 * lost), pairs, beyond, soup)


def judge(profile: Profile, ids: Array) -> Score:
    if profile.family is None and profile.tokenizer:
        return by_text(profile, profile.tokenizer, ids.astype(np.int64))
    return by_fingerprint(profile, ids)


def is_soup(score: Score, ids: Array) -> bool:
    """Where the tokenizer is at hand, text that encodes back to the same ids clears it."""
    if not score.soup or score.profile.family is None:
        return score.soup
    tokenizer = score.profile.loaded()
    return tokenizer is None or round_trip_losses(tokenizer, ids.astype(np.int64)) > 0.02
