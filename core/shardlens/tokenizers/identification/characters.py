"""Character statistics: does decoded text read as language where one token meets the next?"""

from functools import cache

import numpy as np

from shardlens.shards.ragged import GOLDEN_RATIO, Array, offsets_of
from shardlens.tokenizers.identification.fingerprint import DATA

FILE = DATA / "characters.npz"
_SLOT_BITS = 22
TABLE_SIZE = 1 << _SLOT_BITS
_NGRAM = 5  # bytes


def slots(content: Array) -> Array:
    """The table slot of each byte n-gram."""
    count = max(0, len(content) - _NGRAM + 1)
    ngrams = sum(content[place : place + count].astype(np.uint64) << 8 * place for place in range(_NGRAM))
    return np.asarray((ngrams * GOLDEN_RATIO) >> (64 - _SLOT_BITS), np.int64)


@cache
def _common() -> Array:
    with np.load(FILE, allow_pickle=False) as stored:
        return np.unpackbits(stored["common"])


def familiarity(pieces: list[bytes]) -> Array:
    """For each boundary between pieces, the share of the n-grams across it that real text has."""
    content = np.frombuffer(b"".join(pieces).lower(), np.uint8)
    common = np.pad(_common()[slots(content)], _NGRAM)
    boundaries = offsets_of(np.fromiter(map(len, pieces), np.int64, len(pieces)))[1:-1]
    across = np.minimum(boundaries[:, None] + np.arange(1, _NGRAM), len(common) - 1)
    return np.asarray(common[across].mean(axis=1))
