"""A hash of any stretch of letters, in constant time."""

from functools import lru_cache

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array

_BASE, _SPREAD = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93  # odd, so that they have inverses in 64 bits
_USUAL_LETTERS = 1 << 21


def _powers(count: int) -> tuple[Array, Array]:
    found = np.full((2, count), np.array([[_BASE], [pow(_BASE, -1, 1 << 64)]], np.uint64))
    found[:, 0] = 1, _SPREAD
    np.cumprod(found, axis=1, out=found)
    return found[0], found[1]


_usual_powers = lru_cache(1)(_powers)


def powers_for(letters: int) -> tuple[Array, Array]:
    """Of the base, and of its inverse. The latter also carry a stretch's first letter into the high bits."""
    return _powers(letters) if letters > _USUAL_LETTERS else _usual_powers(_USUAL_LETTERS)


@frozen
class Hashes:
    sums: Array  # of the letters before each place, each times a power
    inverses: Array

    @staticmethod
    def of(codes: Array) -> "Hashes":
        powers, inverses = powers_for(len(codes))
        sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(codes * powers[: len(codes)], out=sums[1:])
        return Hashes(sums, inverses)

    def at(self, starts: Array, lengths: Array | int) -> Array:
        """A stretch is cut at the last letter."""
        found: Array = self.sums.take(np.add(starts, lengths), mode="clip")
        found -= self.sums.take(starts)
        found *= self.inverses.take(starts)
        return found
