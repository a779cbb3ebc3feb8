"""From pasted garbage back to the ids that were printed, and to the tokenizer that wrote them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import fingerprint, scores
from shardlens.tokenizers.identification.fingerprint import Fingerprint
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.ranking import Ranking
from shardlens.tokenizers.identification.scores import Score

LOST = -1
_UNPRINTABLE = re.compile("\ufffd+")
_SEARCHED_BYTES, _LONGEST_PIECE = 20_000, 32
_SKIP = -22.0  # the log-likelihood of a byte that belongs to no id
_CONVINCING = 5.5  # standard deviations above chance
_CLEAR_LEAD = 2.0
_READABLE = 4.0


def _parts(text: str) -> list[str]:
    return _UNPRINTABLE.split(text.replace("\r\n", "\n").strip("\n"))


def encoded_again(text: str, printer: Tokenizer) -> Array:
    """About half of the ids come back so: neighbours merge, and control characters are gone."""
    return printer.encode(_parts(text), parse_specials=True).wrap([], [LOST]).values[:-1].astype(np.int64)


def _likeliest_split(content: bytes, ids_of: dict[bytes, list[int]], known: Fingerprint) -> list[int]:
    """Of all ways to cut the bytes into the printer's pieces, the one whose ids read best to the fingerprint."""
    edges = [(0, 0, LOST)]
    for start in range(len(content)):
        stops = range(start + 1, min(start + _LONGEST_PIECE, len(content)) + 1)
        edges += [
            (start, start + 1, LOST),
            *((start, stop, t) for stop in stops for t in ids_of.get(content[start:stop], ())),
        ]
    ending: list[list[int]] = [[] for _ in range(len(content) + 1)]
    for number, (_, stop, _) in enumerate(edges):
        ending[stop].append(number)
    links = np.array(
        [(before, number) for number, edge in enumerate(edges) if number for before in ending[edge[0]]], int
    ).reshape(-1, 2)
    first, second = np.array([token for _, _, token in edges])[links.T]
    gains = np.where(second == LOST, _SKIP, known.log_frequency(second)) + known.weights(first, second)
    best, previous = [0.0] + [-np.inf] * (len(edges) - 1), [0] * len(edges)
    for (before, number), gain in zip(links.tolist(), gains.tolist(), strict=True):
        if best[before] + gain > best[number]:
            best[number], previous[number] = best[before] + gain, before
    path, number = [], max(ending[-1], key=best.__getitem__)
    while number:
        path.append(edges[number][2])
        number = previous[number]
    return path[::-1]


def recovered(text: str, printer: Tokenizer, real: Profile) -> Array:
    """The ids, as well as the real tokenizer's fingerprint can tell them from the text."""
    if real.family is None or len(text.encode()) > _SEARCHED_BYTES:
        return encoded_again(text, printer)
    ids_of: dict[bytes, list[int]] = {}
    for token, piece in enumerate(printer.pieces):
        ids_of.setdefault(piece, []).append(token)
    parts = [part.encode() for part in _parts(text)]
    parts[0] = b" " * printer.engine.adds_space + parts[0]
    known = fingerprint.load(real.family)
    return np.array(
        [token for part in parts for token in (*_likeliest_split(part, ids_of, known), LOST)][:-1], np.int64
    )


def _surplus(profile: Profile, ids: Array) -> Score:
    """How far the strongly linked pairs outnumber chance. The pairs that were lost count for nothing."""
    known, (first, second) = fingerprint.load(profile.label), scores.distinct_pairs(ids)

    def strength(seconds: Array) -> float:
        listed, weights = known.lookup(first, seconds)
        return float(np.maximum(weights[listed], 0).sum())

    rng = np.random.default_rng(0)
    chance = np.mean([strength(rng.permutation(second)) for _ in range(8)])
    deviations = (strength(second) - chance) / np.sqrt(3 * chance + 10)
    return Score(profile, float(deviations) - _CONVINCING + scores.FITS, len(first), 0.0)


def rank(text: str, printer: Tokenizer, candidates: Sequence[Profile]) -> Ranking:
    ids, own = encoded_again(text, printer)[:8192], Profile.of_tokenizer(printer)
    blank = np.array([token == LOST or not printer.pieces[token].strip() for token in ids.tolist()], bool)
    found = [
        _surplus(Profile.of_entry(entry), np.where(blank, LOST, ids))
        for entry in CATALOGUE.values()
        if not entry.extends
    ]
    found += [scores.judge(profile, ids) for profile in candidates if profile.family is None]
    # Encoding again leaves the printer's own splits, so it is named only if the text needs no recovering.
    base = CATALOGUE[own.label].extends or own.label if own.family else own.name
    if scores.judge(own, ids).value < _READABLE:
        found = [replace(s, value=min(s.value, -_CONVINCING)) if s.profile.label == base else s for s in found]
    found.sort(key=lambda score: -score.value)
    lead = found[0].value - found[1].value
    if lead >= _CLEAR_LEAD:  # a short paste gives little evidence, but all of it for one
        found[0] = replace(found[0], value=found[0].value + _CLEAR_LEAD)
    return Ranking(found[0] if found[0].fits else None, tuple(found))
