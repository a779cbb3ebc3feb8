"""What the ids of many samples show at once, with no decoding. Each function takes a row for each sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens.shards.ragged import Array
from shardlens.shards.sample import distinct_per_row
from shardlens.tokenizers.identification.fingerprint import Fingerprint

_WINDOW = 256  # ids that are judged together
_NGRAM, _LOOPING = 8, 0.8  # ids; and the share of a window's n-grams that are repeats where it loops
_MIX = np.uint32(0x9E3779B1)
_SCREENED_PAIRS, _FEWEST_PAIRS = 16, 48  # of a window
# Nats for each pair. Text is near 1.5, a list of names or numbers near 0, and another tokenizer's ids near -1.
_DOUBTFUL, _UNLIKE_TEXT, _SOUP = 0.3, -0.1, -0.6
_RANDOM_RARITY = 11.5  # nats; random ids are near -0.4, and far rarer than those of any list
_DOMINANT = 0.42  # of a window, as where every second id is the same
_FEWEST_DISTINCT = 0.45  # of a window; a script that the fingerprint lacks is spelled in a few dozen bytes


def _window_starts(length: int) -> Array:
    return np.linspace(0, length - min(length, _WINDOW), -(-length // _WINDOW), dtype=np.int64)


def windows(rows: Array) -> Array:
    """Of each row, enough to cover it."""
    length = rows.shape[1] - 1
    return np.asarray(sliding_window_view(rows, min(length, _WINDOW) + 1, axis=1)[:, _window_starts(length)])


def offset_of(of_windows: Array, ids: Array) -> int:
    """Where the first of a row's highest windows starts."""
    return int(_window_starts(len(ids) - 1)[of_windows.argmax()])


def _repeats(hashes: Array) -> Array:
    ordered = np.sort(hashes)
    return np.asarray(np.count_nonzero(ordered[..., 1:] == ordered[..., :-1], axis=-1) / hashes.shape[-1])


def repetition(rows: Array) -> tuple[Array, Array]:
    """The share of the n-grams that have come before, and which windows loop. Runs of one id don't count."""
    if (count := rows.shape[1] - _NGRAM + 1) < _NGRAM:
        return np.zeros(len(rows)), np.zeros((len(rows), 1), bool)
    ids, hashes, is_run = rows.astype(np.uint32), np.zeros((len(rows), count), np.uint32), True
    for place in range(_NGRAM):
        hashes = (hashes ^ ids[:, place : place + count]) * _MIX
        hashes ^= hashes >> 15
        is_run &= ids[:, place : place + count] == ids[:, :count]
    hashes = np.where(is_run, np.arange(count, dtype=np.uint32), hashes)
    return _repeats(hashes), _repeats(windows(hashes)) >= _LOOPING


def commonest(rows: Array) -> Array:
    """For each window, the id that makes up nearly half of it or more; -1 where there is none."""
    ordered = np.sort(windows(rows))
    reach = int(_DOMINANT * ordered.shape[2])
    is_dominant = ordered[..., reach:] == ordered[..., : ordered.shape[2] - reach]
    found = np.take_along_axis(ordered, is_dominant.argmax(axis=2)[..., None], axis=2)[..., 0]
    return np.where(is_dominant.any(axis=2) & (ordered.shape[2] > _FEWEST_PAIRS), found, -1)


def disorder(rows: Array, known: Fingerprint) -> tuple[Array, Array]:
    """Which windows are soup, and which are at least unlike text. A few pairs of each show which are worth a look."""
    every = windows(rows)
    if (width := every.shape[2]) <= _FEWEST_PAIRS:
        return np.zeros(every.shape[:2], bool), np.zeros(every.shape[:2], bool)

    def weights(some: Array, step: int) -> Array:
        first, second = some[..., :-1:step], some[..., 1::step]
        found = known.weights(first.ravel(), second.ravel()).reshape(first.shape)
        return np.asarray(np.where(first == second, 0, found).mean(axis=-1))

    is_doubtful = weights(every, width // _SCREENED_PAIRS) < _DOUBTFUL
    some, (is_soup, is_unlike) = every[is_doubtful], np.zeros((2, *is_doubtful.shape), bool)
    weight, rarity = weights(some, 1), -known.log_frequency(some).mean(axis=-1)
    is_random = (weight < _UNLIKE_TEXT) & (rarity > _RANDOM_RARITY)
    is_soup[is_doubtful] = ((weight < _SOUP) | is_random) & (distinct_per_row(some) > _FEWEST_DISTINCT * width)
    is_unlike[is_doubtful] = weight < _UNLIKE_TEXT
    return is_soup, is_unlike
