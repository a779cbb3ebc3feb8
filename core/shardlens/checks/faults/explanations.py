"""Other ways to read a range: shifted, swapped, or as another tokenizer's.

Each gives every token a gain: how many nats likelier the token is under it than as stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.faults import id_range
from shardlens.checks.probing.reading import has_byte_order
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.sample import text_ids
from shardlens.shards.shard import Shard
from shardlens.tokenizers.catalogue import MOST_ADDED
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile

_LIMIT = 8.0  # no single token proves more than this
_BYTE_COST, _TOKENIZER_COST = 0.3, 0.05  # off each gain, so that a range ends where nothing speaks for it
_PAIR_BONUS = 0.2  # since the mean weight of pairs in text can be a little below 0
_PRIOR_WEIGHT, _UNSEEN = 0.3, 1e-8  # so that an id which the sample lacks is unlikely, not impossible
_ALLOWED, _UNLIKELY, _IMPOSSIBLE = -6.0, -17.0, -30.0  # log-likelihoods; the second is just above that of _UNSEEN
_FEWEST_EXTENDED, _EXTENDED_SHARE = 8, 0.3  # ids past the vocabulary in so many windows are added ones, not damage


@frozen
class Explanation:
    code: str
    gains: Callable[[int, int], Array]
    evidence: dict[str, Any]


def _likelihood_model(case: Case) -> Callable[[Array], Array]:
    """Log-likelihood per id, learnt from the shard's own sound windows and its fingerprint, if any."""
    sound = case.sample.usable()
    ids, limit = sound.ids, max(id_range.effective_limit(case), case.profile.size if case.profile else 0)
    beyond = np.any(sound.windows >= limit, axis=1)
    if case.shard.width == 2 and beyond.sum() >= max(_FEWEST_EXTENDED, _EXTENDED_SHARE * len(beyond)):
        limit = 1 << 16
    ids = ids[(ids >= 0) & (ids < limit)]
    counts = np.append(np.bincount(ids, minlength=256), 0)
    seen = np.maximum(counts - 1, 0) / max(len(ids), 1)  # an id seen once may itself be damage
    by_high_byte = np.append(np.bincount(ids >> 8), 0) / (256 * max(len(ids), 1))
    known = fingerprint.load(case.profile.family) if case.profile and case.profile.family else None
    added, uses = np.unique(case.sample.ids[(case.sample.ids - limit) // MOST_ADDED == 0], return_counts=True)
    allowed = [*id_range.allowed_ids(case), *added[uses >= _FEWEST_EXTENDED]]  # an added pad is no sign of a shift

    def likelihoods(values: Array) -> Array:
        inside = (values >= 0) & (values < limit)
        own = seen.take(values, mode="clip") + _PRIOR_WEIGHT * by_high_byte.take(values >> 8, mode="clip") + _UNSEEN
        if known:
            own = own + _PRIOR_WEIGHT * np.exp(known.log_frequency(values))
        result = np.log(own) + (np.append(0.0, known.weights(values[:-1], values[1:])) if known else 0.0)
        return np.select([np.isin(values, allowed), inside], [_ALLOWED, result], _IMPOSSIBLE)

    return likelihoods


def byte_explanations(case: Case) -> list[Explanation]:
    shard = case.shard
    if not has_byte_order(shard):
        return []
    likelihoods, swapped = _likelihood_model(case), shard.with_ids(dtype=shard.dtype.newbyteorder())

    def gains(reading: Shard, shift: int, start: int, stop: int) -> Array:
        other = likelihoods(text_ids(reading, start, stop, shift))
        gain = np.clip(other - likelihoods(text_ids(shard, start, stop)), -_LIMIT, _LIMIT)
        gain[(other < _UNLIKELY) & (gain > 0)] = 0
        return np.where(other <= _IMPOSSIBLE, -_LIMIT - _BYTE_COST, gain - _BYTE_COST)

    shifts = range(1, shard.width)
    shifted = [Explanation("misaligned", partial(gains, shard, by), {"shift_bytes": by}) for by in shifts]
    return [Explanation("byte-swapped", partial(gains, swapped, 0), {}), *shifted]


def tokenizer_explanation(case: Case, other: Profile | None) -> Explanation:
    """At least one of the two tokenizers must have a fingerprint."""
    ours, theirs = (fingerprint.load(p.family) if p and p.family else None for p in (case.profile, other))

    def gains(start: int, stop: int) -> Array:
        ids = text_ids(case.shard, start, stop)
        if ours and theirs:
            gain = theirs.log_likelihoods(ids) - ours.log_likelihoods(ids)
        elif known := theirs or ours:
            in_order = np.append(0.0, known.weights(ids[:-1], ids[1:]) + _PAIR_BONUS)
            gain = in_order if theirs else -in_order
        return np.asarray(np.clip(gain, -_LIMIT, _LIMIT) - _TOKENIZER_COST)

    return Explanation("tokenizer-mixed", gains, {"tokenizer": other.label if other else None})
