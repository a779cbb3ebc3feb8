"""Character statistics: does decoded text read as language where one token meets the next?"""

from functools import cache

import numpy as np

from shardlens.shards.ragged import Array, offsets_of
from shardlens.tokenizers.identification.fingerprint import DATA

FILE = DATA / "characters.npz"
TABLE_SIZE = 1 << 22
_RUN = 5  # bytes


def slots(content: Array) -> Array:
    """The table slot of each run of bytes."""
    count = max(0, len(content) - _RUN + 1)
    runs = sum(content[place : place + count].astype(np.uint64) << np.uint64(8 * place) for place in range(_RUN))
    return np.asarray((runs * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(42), np.int64)


@cache
def _common() -> Array:
    with np.load(FILE, allow_pickle=False) as stored:
        return np.unpackbits(stored["common"])


def familiarity(pieces: list[bytes]) -> Array:
    """For each joint between pieces, the share of the byte runs across it that real text has."""
    content = np.frombuffer(b"".join(pieces).lower(), np.uint8)
    common = np.pad(_common()[slots(content)], _RUN)
    joints = offsets_of(np.fromiter(map(len, pieces), np.int64, len(pieces)))[1:-1]
    across = np.minimum(joints[:, None] + np.arange(1, _RUN), len(common) - 1)
    return np.asarray(common[across].mean(axis=1))
