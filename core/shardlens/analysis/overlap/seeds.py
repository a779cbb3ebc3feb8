"""A run's first letters are its *seed*, which rules out most of a text's words, and gives the lengths to try."""

from collections.abc import Sequence

import numpy as np

from shardlens.analysis.letters import Letters
from shardlens.analysis.overlap.hashes import Hashes
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, distinct, positions_of

_SIZES = np.array([1, 4, 12, 24])  # letters; each size that is in use costs a look at every word
_LENGTHS = np.uint64((1 << 27) - 1)  # the bits of a key that hold a length; no record has more letters
_SEEDS_IN_A_SLOT, _FEWEST_SLOTS = 4, 1 << 12  # at most one word in fifty then passes a sieve by chance


def _size_of(lengths: Array) -> Array:
    return np.asarray(_SIZES[np.searchsorted(_SIZES, lengths, side="right") - 1])


def keys_of(hashes: Hashes, starts: Array, lengths: Array) -> Array:
    """Of some runs: the high bits of the seed's hash, and the length."""
    return np.asarray(hashes.at(starts, _size_of(lengths)) & ~_LENGTHS | lengths.astype(np.uint64))


def _bits(seeds: Array) -> Array:
    """The two that a seed sets in its slot. The kernel takes the same."""
    one, places = np.uint64(1), np.uint64(63)
    return np.asarray(one << (seeds >> np.uint64(27) & places) | one << (seeds >> np.uint64(33) & places))


@frozen
class Seeds:
    """Those of one size."""

    size: int
    keys: Array  # sorted
    sieve: Array  # a Bloom filter, small enough for the processor's cache
    shift: int  # from a hash to its slot

    @staticmethod
    def of(size: int, keys: Array) -> "Seeds":
        bits = max(len(keys) // _SEEDS_IN_A_SLOT, _FEWEST_SLOTS).bit_length()
        sieve = np.zeros(1 << bits, np.uint64)
        np.bitwise_or.at(sieve, (keys >> np.uint64(64 - bits)).view(np.int64), _bits(keys))
        return Seeds(size, keys, sieve, 64 - bits)

    def likely(self, hashes: Hashes, starts: Array) -> Array:
        bits = _bits(seeds := hashes.at(starts, self.size))
        return np.asarray(starts[self.sieve.take((seeds >> np.uint64(self.shift)).view(np.int64)) & bits == bits])

    def candidates(self, hashes: Hashes, starts: Array) -> tuple[Array, Array]:
        """Starts and lengths."""
        seeds = hashes.at(starts, self.size) & ~_LENGTHS
        order = np.argsort(seeds)  # a search for sorted keys stays in the processor's cache
        first = np.searchsorted(self.keys, seeds[order])
        counts = np.searchsorted(self.keys, seeds[order] | _LENGTHS, side="right") - first
        return np.repeat(starts[order], counts), (self.keys[positions_of(first, counts)] & _LENGTHS).view(np.int64)


def by_size(keys: Array) -> list[Seeds]:
    keys = distinct(keys)
    sizes = _size_of((keys & _LENGTHS).view(np.int64))
    return [Seeds.of(size, keys[sizes == size]) for size in np.flatnonzero(np.bincount(sizes)).tolist()]


@frozen
class Scan:
    """Of some texts' letters."""

    hashes: Hashes
    offsets: Array
    is_edge: Array
    likely: Sequence[Array]  # for the seeds of each size, the words that pass their sieves

    @staticmethod
    def of(texts: Sequence[str], every: Sequence[Seeds]) -> "Scan":
        letters = Letters.of(texts)
        hashes, words = Hashes.of(letters.codes), np.flatnonzero(letters.is_edge[:-1])
        return Scan(hashes, letters.offsets, letters.is_edge, [seeds.likely(hashes, words) for seeds in every])
