"""A tokenizer's fingerprint: which ids follow which in ordinary text. It holds no text and no pieces."""

import threading
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import GOLDEN_RATIO, Array
from shardlens.tokenizers.catalogue import CATALOGUE

DATA = Path(__file__).with_name("data")
ID_BITS = 18  # enough for the largest vocabulary in the catalogue
STEP = 0.5  # nats per stored unit
NO_SCRIPT = 0
# The kinds of character at a piece's edges. A special token's kind says nothing about its neighbours.
LOWER, UPPER, UNCASED, DIGIT, PUNCTUATION, SPACE, NEWLINE, SPACE_LETTER, SPACE_OTHER = range(9)
KINDS, SPECIAL = 16, 15
_AS_STORED = ("pair_weights", "rarity", "coverage", "script", "edge_weights")
_SLOT_BITS, _WORTH_A_TABLE = 20, 1 << 15  # five slots for each pair; fewer pairs are quicker to bisect for
_SCRIPT_CHANGE = -1.5  # nats: text seldom changes script from one piece to the next
_LOWEST_WEIGHT = -4.0  # nats: one odd pair must not outweigh many good ones
_ABSENT_ID = -25.0  # the log frequency of an id outside the vocabulary, below that of any inside it


@frozen
class Fingerprint:
    pairs: Array  # sorted: first id << ID_BITS | second id
    pair_weights: Array  # pointwise mutual information, in STEPs
    rarity: Array  # per id: minus its log frequency, in STEPs
    coverage: Array  # per id: minus the log share of its followers that `pairs` lacks, in STEPs
    script: Array  # per id
    edge_weights: Array  # by the kinds that meet, for pairs that are not listed
    first_kind: Array  # per id
    last_kind: Array

    @property
    def size(self) -> int:
        return len(self.rarity)

    @cached_property
    def _is_ordinary(self) -> Array:
        return np.append(self.last_kind != SPECIAL, False)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """A hash table of places in `pairs`, and which of its slots several pairs fall in."""
        slots, places = _slots(self.pairs), np.arange(len(self.pairs), dtype=np.int32)
        table, is_shared = np.zeros(1 << _SLOT_BITS, np.int32), np.zeros(1 << _SLOT_BITS, bool)
        table[slots] = places
        is_shared[slots[table[slots] != places]] = True
        return table, is_shared

    def _nearest(self, keys: Array) -> Array:
        """The place of each pair that is listed, and any place for the others."""
        if len(keys) < _WORTH_A_TABLE:
            return np.minimum(np.searchsorted(self.pairs, keys), len(self.pairs) - 1)
        (table, is_shared), slots = self._places, _slots(keys)
        places = table.take(slots).astype(np.intp)
        unsure = np.flatnonzero(is_shared.take(slots) & (self.pairs.take(places) != keys))
        places[unsure] = np.minimum(np.searchsorted(self.pairs, keys[unsure]), len(self.pairs) - 1)
        return places

    def knows(self, ids: Array) -> Array:
        """Which ids are ordinary pieces of this vocabulary."""
        return np.asarray(self._is_ordinary.take(ids, mode="clip") & (ids >= 0))

    def known_pairs(self, first: Array, second: Array) -> tuple[Array, Array]:
        known = self.knows(first) & self.knows(second)
        return first[known], second[known]

    def log_frequency(self, ids: Array) -> Array:
        inside = (ids >= 0) & (ids < self.size)
        return np.where(inside, -STEP * self.rarity[np.clip(ids, 0, self.size - 1)], _ABSENT_ID)

    def lookup(self, first: Array, second: Array) -> tuple[Array, Array]:
        """For each pair: whether it is listed, and its weight, the nats by which it is likelier than by chance."""
        shape, (first, second) = first.shape, (ids.astype(np.int64).ravel() for ids in (first, second))
        known, keys = self.knows(first) & self.knows(second), first << ID_BITS | second
        places = self._nearest(keys)
        listed = known & (self.pairs.take(places) == keys)
        weights = STEP * (self.pair_weights.take(places) * listed)
        others = np.flatnonzero(known & ~listed)
        first, second = first.take(others), second.take(others)
        left, right = self.script.take(first), self.script.take(second)
        kinds = self.last_kind.take(first) * KINDS + self.first_kind.take(second)
        backoff = self.edge_weights.take(kinds) - STEP * self.coverage.take(first)
        backoff += _SCRIPT_CHANGE * ((left != right) & (left != NO_SCRIPT) & (right != NO_SCRIPT))
        weights[others] = np.maximum(backoff, _LOWEST_WEIGHT)
        return listed.reshape(shape), weights.reshape(shape)

    def weights(self, first: Array, second: Array) -> Array:
        return self.lookup(first, second)[1]

    def log_likelihoods(self, ids: Array) -> Array:
        """Of each id, given the one before."""
        return np.asarray(self.log_frequency(ids) + np.append(0.0, self.weights(ids[:-1], ids[1:]))[: len(ids)])


def _slots(keys: Array) -> Array:
    return np.asarray(keys.view(np.uint64) * GOLDEN_RATIO >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _from_planes(planes: Array) -> Array:
    """Numbers are stored as one row of bytes for each significance, which compresses far better."""
    numbers = np.zeros((planes.shape[1], 4), np.uint8)
    for place, plane in enumerate(planes):
        numbers[:, place] = plane
    return numbers.view("<u4").ravel()


@cache
def load(name: str) -> Fingerprint:
    with np.load(DATA / f"{name}.npz", allow_pickle=False) as stored:
        followers = _from_planes(stored["followers"])
        # Second ids are stored as steps, which wrap round at each new first id.
        seconds = np.cumsum(steps := _from_planes(stored["steps"]), dtype=np.uint32, out=steps)
        seconds &= (1 << ID_BITS) - 1
        firsts = np.flatnonzero(followers)
        pairs = np.repeat(firsts << ID_BITS, followers[firsts])
        pairs |= seconds
        arrays, edges = {key: stored[key] for key in _AS_STORED}, stored["edges"]
        return Fingerprint(pairs, first_kind=edges // KINDS, last_kind=edges & (KINDS - 1), **arrays)


def load_all_soon() -> None:
    """Unpacking them releases the GIL, so it can go on while the others are scored."""
    if load.cache_info().currsize < len(CATALOGUE):
        threading.Thread(target=lambda: [load(name) for name in reversed(CATALOGUE)]).start()


@cache
def vocabulary_digest(name: str) -> str:
    with np.load(DATA / f"{name}.npz", allow_pickle=False) as stored:
        return str(stored["vocabulary_digest"])
