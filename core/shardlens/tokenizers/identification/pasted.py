"""From pasted garbage back to the ids that were printed, and to the tokenizer that wrote them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import extensions, fingerprint, scores
from shardlens.tokenizers.identification.fingerprint import Fingerprint
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.ranking import Ranking, same_text
from shardlens.tokenizers.identification.scores import Score

LOST = -1  # stands for ids that left no trace in the text
_BROKEN_CHARACTERS = re.compile("\ufffd+")
_SEARCHED_BYTES, _LONGEST_PIECE, _RANKED_IDS = 20_000, 32, 8192  # bound the time that a long paste takes
_SKIP = -22.0  # the log-likelihood of a byte that belongs to no id
_SHUFFLES, _DISPERSION, _LEAST_VARIANCE = 8, 3, 10  # chance is a mean over shuffles, and its variance grows with it
_CONVINCING = 5.5  # standard deviations above chance
_CLEAR_LEAD = 2.0  # over the runner-up: a short paste gives little evidence, but all of it for one
_READABLE = 4.0  # the printer's own log-odds, above which the text needs no recovering


def _parts(text: str) -> list[str]:
    return _BROKEN_CHARACTERS.split(text.replace("\r\n", "\n").strip("\n"))


def encoded_again(text: str, printer: Tokenizer) -> Array:
    """About half of the ids come back so: neighbours merge, and control characters are gone."""
    return printer.encode(_parts(text), parse_specials=True).wrap([], [LOST]).values[:-1].astype(np.int64)


def _viterbi(content: bytes, ids_of: dict[bytes, list[int]], bigrams: Fingerprint) -> list[int]:
    """Of all ways to cut the bytes into the printer's pieces, the one whose ids read best to the fingerprint."""
    tokens, arcs = [LOST], []  # a lattice: each node's id, and the pairs of nodes that meet
    ending_at = defaultdict(list, {0: [0]})
    for start in range(len(content)):
        stops = range(start + 1, min(start + _LONGEST_PIECE, len(content)) + 1)
        matches = [(stop, token) for stop in stops for token in ids_of.get(content[start:stop], ())]
        for stop, token in [(start + 1, LOST), *matches]:
            arcs += [(before, len(tokens)) for before in ending_at[start]]
            ending_at[stop].append(len(tokens))
            tokens.append(token)
    first, second = np.array(tokens)[np.array(arcs, int).reshape(-1, 2).T]
    gains = np.where(second == LOST, _SKIP, bigrams.log_frequency(second)) + bigrams.weights(first, second)
    best, previous = [0.0] + [-np.inf] * (len(tokens) - 1), [0] * len(tokens)
    for (before, node), gain in zip(arcs, gains.tolist(), strict=True):
        if best[before] + gain > best[node]:
            best[node], previous[node] = best[before] + gain, before
    path, node = [], max(ending_at[len(content)], key=best.__getitem__)
    while node:
        path.append(tokens[node])
        node = previous[node]
    return path[::-1]


def recovered(text: str, printer: Tokenizer, real: Profile) -> Array:
    """The ids, as well as the real tokenizer's fingerprint can tell them from the text."""
    if real.family is None or len(text.encode()) > _SEARCHED_BYTES:
        return encoded_again(text, printer)
    ids_of: dict[bytes, list[int]] = {}
    for token, piece in enumerate(printer.pieces):
        ids_of.setdefault(piece, []).append(token)
    parts = [part.encode() for part in _parts(text)]
    if printer.engine.adds_space:
        parts[0] = b" " + parts[0]
    paths = [[*_viterbi(part, ids_of, fingerprint.load(real.family)), LOST] for part in parts]
    return np.concatenate(paths, dtype=np.int64)[:-1]


def _surplus(profile: Profile, ids: Array) -> Score:
    """How far the strongly linked pairs outnumber chance. The pairs that were lost count for nothing."""
    first, second = scores.distinct_pairs(ids)

    def strength(seconds: Array) -> float:
        listed, weights = fingerprint.load(profile.label).lookup(first, seconds)
        return float(np.maximum(weights[listed], 0).sum())

    rng = np.random.default_rng(0)
    chance = np.mean([strength(rng.permutation(second)) for _ in range(_SHUFFLES)])
    deviations = (strength(second) - chance) / np.sqrt(_DISPERSION * chance + _LEAST_VARIANCE)
    return Score(profile, float(deviations) - _CONVINCING + scores.FITS, len(first), 0.0)


def rank(text: str, printer: Tokenizer, candidates: Sequence[Profile]) -> Ranking:
    ids, own = encoded_again(text, printer)[:_RANKED_IDS], Profile.of_tokenizer(printer)
    blank = [token == LOST or not printer.pieces[token].strip() for token in ids.tolist()]
    # One of each family. Encoding again makes up stray ids, so it takes more than those to name an extension.
    families = {entry.name: entry for entry in CATALOGUE.values() if not entry.extends}
    for entry in CATALOGUE.values():
        if entry.extends and extensions.is_in_use(entry, CATALOGUE[entry.extends], ids, on_little=False):
            families[entry.extends] = entry
    found = [_surplus(Profile.of_entry(entry), np.where(blank, LOST, ids)) for entry in families.values()]
    found += [scores.judge(profile, ids) for profile in candidates if profile.family is None]
    # Encoding again leaves the printer's own splits, so it is named only if the text needs no recovering.
    if scores.judge(own, ids).value < _READABLE:
        found = [replace(s, value=min(s.value, -_CONVINCING)) if same_text(s.profile, own) else s for s in found]
    found.sort(key=lambda score: -score.value)
    if found[0].value - found[1].value >= _CLEAR_LEAD:
        found[0] = replace(found[0], value=found[0].value + _CLEAR_LEAD)
    if not found[0].fits:
        return Ranking(None, found.copy)
    alike = (
        entry.name for entry in CATALOGUE.values() if entry.seldom_differs and entry.extends == found[0].profile.label
    )
    return Ranking(found[0], found.copy, tuple(alike))
