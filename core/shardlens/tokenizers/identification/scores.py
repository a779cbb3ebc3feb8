"""How well one tokenizer explains some ids: by its fingerprint or, lacking one, by the text they decode to."""

from collections.abc import Callable

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, distinct
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification import characters, fingerprint
from shardlens.tokenizers.identification.fingerprint import Fingerprint
from shardlens.tokenizers.identification.profiles import Profile

FITS = -1.0  # log-odds above which a tokenizer is named
FEWEST_PAIRS = 20  # with fewer, a fit may be luck
UINT16_IDS = 1 << 16
_KEY_SHIFT = 31  # two ids make one int64 key

# A logistic regression on `features`. Verdicts depend on it; scripts/fit_identification.py compares a new fit.
COEFFICIENTS = {"lift": 13.7, "deficit": 10.0, "high_ids": 10.5, "weight": 0.9, "intercept": -12.3, "scarcity": -12.0}
FEWEST_SCORED, _UNSCORED = 5, -20.0  # too few pairs to shuffle get log-odds far below any fit
_SHARED_IDS = 300  # many vocabularies begin with the same 256 bytes, so these prove little
_BYTES_AND_MARKS = 400  # with no id past these, it is a byte-level vocabulary: any other has pieces that it would use
_MOST_LIFT, _MOST_WEIGHT = 1.0, 0.5  # nats: capped, so that neither can outvote the other features
_PRIOR_PAIRS = 4  # of weight zero, which damp the mean of a few
_AMPLE_PAIRS = 60  # a handful of pairs can't give strong odds
_TELLING_PAIRS, _FEWEST_LISTED = 150, 0.005  # of so many, the true tokenizer lists a share even in an unseen script

_SOUP_PAIRS, _SOUP_PAIRS_BY_TEXT = 200, 100  # to call ids soup takes more evidence than to name a tokenizer
_SOUP_ODDS, _SOUP_LIFT, _SOUP_WEIGHT = -4, 0.3, -0.35  # soup is unlikely text, and hardly better than its shuffle
_FEW_WORD_STARTS, _MANY_WORD_STARTS = 0.15, 0.8  # base64 and word lists lack order too, but keep to one kind of piece
_STRONG_PAIR = 1.0  # nats: a weaker pair is no sign of wrapping
_LUCK_FACTOR, _LUCK_PAIRS = 2, 5  # some strong pairs turn up in the shuffle too, and must be well outnumbered

# Round-trip losses: the more that text gains in familiarity, the more it may lose; past the last it is soup.
_NO_LOSS, _SMALL_LOSS, _FAIR_LOSS, _SOUP_LOSS = 0.02, 0.08, 0.15, 0.3
_CUT_PAIRS = 4  # a sample may start and end inside a word, which then encodes differently
_SHUFFLE_LOSES_MORE, _LIKE_SHUFFLE = 3, 0.4  # ratios of losses, since some tokenizers encode any ids back
_NO_GAIN, _SMALL_GAIN, _LARGE_GAIN = 0.03, 0.04, 0.2  # in familiarity over the shuffle; the first two plus noise


@frozen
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


def _pair_keys(ids: Array) -> Array:
    """Each pair counts once, so that runs of spaces and boilerplate can't outvote the rest."""
    valid, ids = (ids >= 0) & (ids < 1 << (_KEY_SHIFT - 1)), ids.astype(np.int64)
    return distinct((ids[:-1] << _KEY_SHIFT | ids[1:])[valid[:-1] & valid[1:]])


def distinct_pairs(ids: Array) -> tuple[Array, Array]:
    return np.divmod(_pair_keys(ids), 1 << _KEY_SHIFT)


def _shuffled(values: Array) -> Array:
    return np.random.default_rng(0).permutation(values)


def _have_high_id(first: Array, second: Array) -> Array:
    return np.asarray((first >= _SHARED_IDS) | (second >= _SHARED_IDS))


def features(weigh: Callable[[Array, Array], Array], first: Array, second: Array) -> dict[str, float]:
    """The regression's inputs for some distinct pairs. `weigh` gives the pairs' pointwise mutual information."""
    weights, chance = weigh(first, second), weigh(first, _shuffled(second))
    high = _have_high_id(first, second)
    return {
        "lift": min(weights.mean() - chance.mean(), _MOST_LIFT),
        "deficit": min(0.0, weights[high].sum()) / (high.sum() + _PRIOR_PAIRS),
        "high_ids": high.mean(),
        "weight": min(weights.mean(), _MOST_WEIGHT),
        "intercept": 1.0,
        "scarcity": max(0.0, 1 - len(first) / _AMPLE_PAIRS),
    }


def _log_odds(evidence: dict[str, float]) -> float:
    return float(sum(COEFFICIENTS[name] * value for name, value in evidence.items()))


def _share_beyond(profile: Profile, ids: Array) -> float:
    return float(np.mean(ids >= profile.size)) if len(ids) else 0.0


def _only_kinds_agree(bigrams: Fingerprint, first: Array, second: Array) -> bool:
    """Code points keep to bands of ids, and so do a vocabulary's scripts. That gives a lift, but no listed pairs."""
    listed = bigrams.lookup(first, second)[0][_have_high_id(first, second)]
    return bool(len(listed) >= _TELLING_PAIRS and listed.mean() < _FEWEST_LISTED)


def by_fingerprint(profile: Profile, ids: Array, pairs: tuple[Array, Array] | None = None) -> Score:
    bigrams, beyond = fingerprint.load(profile.label), _share_beyond(profile, ids)
    first, second = bigrams.known_pairs(*(pairs or distinct_pairs(ids)))
    if len(first) < FEWEST_SCORED or second.max() < _BYTES_AND_MARKS:
        return Score(profile, _UNSCORED, len(first), beyond)
    evidence = features(bigrams.weights, first, second)
    value = _log_odds(evidence)
    if value > FITS and _only_kinds_agree(bigrams, first, second):
        value = FITS
    word_starts = np.mean(bigrams.first_kind[distinct(second)] == fingerprint.SPACE_LETTER)
    mixed = word_starts > _FEW_WORD_STARTS and (word_starts < _MANY_WORD_STARTS or profile.label.startswith("bert"))
    unordered = value < _SOUP_ODDS and evidence["lift"] < _SOUP_LIFT and evidence["weight"] < _SOUP_WEIGHT
    return Score(profile, value, len(first), beyond, soup=bool(len(first) >= _SOUP_PAIRS and unordered and mixed))


def _unwrapped(bigrams: Fingerprint, first: Array, second: Array) -> tuple[Array, int]:
    """Each pair's weight averaged over the ids that it may have been, and how many are listed only unwrapped."""
    offsets = range(0, bigrams.size, UINT16_IDS)
    frequencies = [np.exp([bigrams.log_frequency(ids + offset) for offset in offsets]) for ids in (first, second)]
    left, right = (frequency / frequency.sum(axis=0) for frequency in frequencies)
    total, strong = np.zeros(len(first)), np.zeros(len(first), bool)
    for i, j in np.ndindex(len(offsets), len(offsets)):
        listed, weights = bigrams.lookup(first + offsets[i], second + offsets[j])
        total += left[i] * right[j] * np.exp(weights)
        strong |= listed & (weights >= _STRONG_PAIR)
    return np.log(total), int(np.sum(strong & ~bigrams.lookup(first, second)[0]))


def as_wrapped(profile: Profile, ids: Array) -> Score | None:
    """The score of a large vocabulary stored in 16 bits, where the ids show signs of that."""
    bigrams = fingerprint.load(profile.label)
    first, second = distinct_pairs(ids)
    hits, lucky_hits = (_unwrapped(bigrams, first, order)[1] for order in (second, _shuffled(second)))
    if len(first) < FEWEST_PAIRS or second.max() < _BYTES_AND_MARKS or hits < _LUCK_FACTOR * lucky_hits + _LUCK_PAIRS:
        return None
    evidence = features(lambda left, right: _unwrapped(bigrams, left, right)[0], first, second)
    return Score(profile, _log_odds(evidence), len(first), 0.0, wrapped=True)


def _is_text(tokenizer: Tokenizer, ids: Array) -> Array:
    return np.asarray((ids >= 0) & (ids < tokenizer.size) & ~np.isin(ids, list(tokenizer.specials)))


def round_trip_losses(tokenizer: Tokenizer, ids: Array) -> float:
    """The share of the distinct pairs that are gone once the ids are decoded and encoded again."""
    is_text = _is_text(tokenizer, ids)
    cuts = np.concatenate([[0], np.flatnonzero(~is_text), [len(ids)]])
    texts = [text.decode(errors="replace") for text in tokenizer.decode_bytes(Ragged(ids, cuts).keep(is_text))]
    kept = np.isin(_pair_keys(np.where(is_text, ids, -1)), _pair_keys(tokenizer.encode(texts).values))
    return float(1 - kept.mean()) if len(kept) else 1.0


def _familiarity(tokenizer: Tokenizer, ids: Array) -> float:
    _, once = np.unique(ids[:-1] << _KEY_SHIFT | ids[1:], return_index=True)
    return float(characters.familiarity([tokenizer.pieces[token] for token in ids.tolist()])[once].mean())


def by_text(profile: Profile, tokenizer: Tokenizer, ids: Array) -> Score:
    """The right tokenizer gives text that reads better, and encodes back better, than its ids shuffled."""
    text_ids = ids[_is_text(tokenizer, ids)]
    pairs, beyond = len(_pair_keys(text_ids)), _share_beyond(profile, ids)
    if pairs < FEWEST_PAIRS:
        return Score(profile, _UNSCORED, pairs, beyond)
    shuffled, noise = _shuffled(text_ids), pairs**-0.5
    gain = _familiarity(tokenizer, text_ids) - _familiarity(tokenizer, shuffled)
    loss, chance_loss = round_trip_losses(tokenizer, ids), round_trip_losses(tokenizer, shuffled)
    encodes_back = loss < _NO_LOSS + _CUT_PAIRS / pairs and chance_loss > _SHUFFLE_LOSES_MORE * loss + noise
    reads_better = (gain > _SMALL_GAIN + noise and loss < _SMALL_LOSS) or (gain > _LARGE_GAIN and loss < _FAIR_LOSS)
    # The rules decide. The two formulas only rank, the first always above FITS and the second always below.
    if encodes_back or reads_better:
        return Score(profile, 8 + 10 * max(gain, 0.0) - 20 * loss, pairs, beyond)
    loses_like_shuffle = (loss > _SMALL_LOSS or tokenizer.engine.lossy) and loss > _LIKE_SHUFFLE * chance_loss
    unordered = (gain < _NO_GAIN + noise and loses_like_shuffle) or loss > _SOUP_LOSS
    value = min(-2.0, -4 + 20 * gain - 30 * loss)
    return Score(profile, value, pairs, beyond, soup=pairs >= _SOUP_PAIRS_BY_TEXT and unordered)


def judge(profile: Profile, ids: Array) -> Score:
    if profile.family is None and profile.tokenizer:
        return by_text(profile, profile.tokenizer, ids.astype(np.int64))
    return by_fingerprint(profile, ids)


def is_soup(score: Score, ids: Array) -> bool:
    """Where the tokenizer is at hand, text that encodes back to the same ids clears it."""
    if not score.soup or score.profile.family is None:
        return score.soup
    tokenizer = score.profile.loaded()
    return tokenizer is None or round_trip_losses(tokenizer, ids.astype(np.int64)) > _NO_LOSS
