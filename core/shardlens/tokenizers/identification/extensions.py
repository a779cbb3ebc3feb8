"""A vocabulary and its extension read most ids alike. Which of the two wrote these?"""

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, occurrences
from shardlens.tokenizers.catalogue import CATALOGUE, MOST_ADDED, Entry
from shardlens.tokenizers.identification import fingerprint, scores

STRAY = 0.002  # a share of unknown ids that may be damage, not another vocabulary
_LISTED_SHARE, _NEAR_UNIFORM = 0.03, -0.5  # an extension's own ids form some listed pairs, or are not its rare ones
_CUT_FINER = 2.5  # standard deviations; text to which both give the same ids stayed below 1


@frozen
class Choice:
    name: str
    same_ids: tuple[str, ...] = ()  # extensions that give the same ids
    ruled_out: tuple[str, ...] = ()  # extensions that would have marked or cut the text otherwise


def _base_marks(extension: Entry, base: Entry, ids: Array) -> int:
    """How often the base's end mark occurs, unless it is one of the extension's marks too."""
    return 0 if base.roles.eos in extension.end_marks else occurrences(ids, base.roles.eos)


def _forms_listed_pairs(extension: Entry, ids: Array, is_own: Array) -> bool:
    touching = is_own.copy()
    touching[:-1] |= is_own[1:]
    touching[1:] |= is_own[:-1]
    first, second = scores.distinct_pairs(np.where(touching, ids, -1))
    telling = np.isin(first, ids[is_own]) | np.isin(second, ids[is_own])
    listed, weights = fingerprint.load(extension.name).lookup(first[telling], second[telling])
    return bool(np.sum(listed & (weights > 0)) > _LISTED_SHARE * len(listed))


def _is_cut_finer(extension: Entry, base: Entry, ids: Array) -> bool:
    """Whether many pairs are usual only under the base, because the extension has one piece for them."""
    pairs = scores.distinct_pairs(ids)
    ours, theirs = (np.count_nonzero(fingerprint.load(entry.name).lookup(*pairs)[0]) for entry in (base, extension))
    return bool(ours - theirs > _CUT_FINER * np.sqrt(len(pairs[0])))


def is_in_use(extension: Entry, base: Entry, ids: Array, on_little: bool = True) -> bool:
    """Whether the ids past the base vocabulary are this extension's, and not added tokens, another's or damage.

    Without `on_little`, only its marks and its pairs count.
    """
    # Anyone's pad and chat marks come right after a vocabulary, so ids there prove nothing, however many they are.
    is_own = (ids >= base.size + MOST_ADDED) & (ids < extension.size + MOST_ADDED)
    own, base_marks = ids[is_own], _base_marks(extension, base, ids)
    if base_marks >= len(own) / 2:
        return False
    bigrams, foreign = fingerprint.load(extension.name), np.count_nonzero(ids >= extension.size + MOST_ADDED)
    is_mark = np.isin(own, extension.end_marks) | (own >= extension.base_size)  # tokens added to it count too
    if np.mean(is_mark) > 1 / 2:
        return True
    if on_little and extension.seldom_differs and not base_marks and len(own) > foreign:
        return True
    if _forms_listed_pairs(extension, ids, is_own):
        return True
    above_uniform = bigrams.log_frequency(np.unique(own[own < extension.size])) + np.log(bigrams.size)
    return bool(on_little and foreign <= STRAY * len(ids) < len(own) and above_uniform.mean() > _NEAR_UNIFORM)


def choose(name: str, ids: Array, wider: Array) -> Choice:
    """Among `name`, its base and their extensions. `wider` is a larger sample, for those that seldom differ."""
    base = CATALOGUE[CATALOGUE[name].extends or name]
    same, ruled_out = [], []
    for extension in (entry for entry in CATALOGUE.values() if entry.extends == base.name):
        seen = wider if extension.seldom_differs else ids
        if is_in_use(extension, base, seen):
            return Choice(extension.name)
        if _base_marks(extension, base, seen) or (extension.seldom_differs and _is_cut_finer(extension, base, ids)):
            ruled_out.append(extension.name)
        elif not np.any(seen >= base.base_size):
            same.append(extension.name)
    return Choice(base.name, tuple(same), tuple(ruled_out))
