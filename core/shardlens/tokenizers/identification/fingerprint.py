"""A tokenizer's fingerprint: which ids follow which in ordinary text. It holds no text and no pieces."""

import threading
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.tokenizers.catalogue import CATALOGUE

DATA = Path(__file__).with_name("data")
ID_BITS = 18
STEP = 0.5  # nats per stored unit
NO_SCRIPT = 0
SPECIAL = 15  # the edge kind of a mark, which says nothing about its neighbours
_OTHER_SCRIPT, _LOWEST = -1.5, -4.0


def to_planes(values: Array, planes: int) -> Array:
    """Bytes grouped by significance, which compress far better."""
    return np.ascontiguousarray(values.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :planes].T)


def _from_planes(planes: Array) -> Array:
    values = np.zeros((planes.shape[1], 4), np.uint8)
    for place, plane in enumerate(planes):
        values[:, place] = plane
    return values.view("<u4").ravel()


@dataclass(frozen=True)
class Fingerprint:
    pairs: Array  # sorted: first id << ID_BITS | second id
    pair_weights: Array  # pointwise mutual information, in STEPs
    rarity: Array  # per id: minus its log frequency, in STEPs
    coverage: Array  # per id: minus the log share of its followers that `pairs` lacks, in STEPs
    script: Array  # per id
    edges: Array  # per id: the kind of its first character << 4 | the kind of its last
    edge_weights: Array  # by the kinds that meet, for pairs that are not listed

    @property
    def size(self) -> int:
        return len(self.rarity)

    @cached_property
    def is_text(self) -> Array:
        return np.asarray(self.edges & 15 != SPECIAL)

    def knows(self, ids: Array) -> Array:
        """Which ids are ordinary pieces of this vocabulary."""
        return np.asarray((ids >= 0) & (ids < self.size) & self.is_text[np.clip(ids, 0, self.size - 1)])

    def log_frequency(self, ids: Array) -> Array:
        inside = (ids >= 0) & (ids < self.size)
        return np.where(inside, -STEP * self.rarity[np.clip(ids, 0, self.size - 1)], -25.0)

    def lookup(self, first: Array, second: Array) -> tuple[Array, Array]:
        """For each pair: whether it is listed, and how many nats likelier it is than by chance."""
        known = self.knows(first) & self.knows(second)
        first, second = (
            np.where(known, first, 0).astype(np.int64),
            np.where(known, second, 0).astype(np.int64),
        )
        keys = first << ID_BITS | second
        place = np.minimum(np.searchsorted(self.pairs, keys), len(self.pairs) - 1)
        listed = known & (self.pairs[place] == keys)
        left, right = self.script[first], self.script[second]
        guess = self.edge_weights[self.edges[first] & 15, self.edges[second] >> 4] - STEP * self.coverage[first]
        guess += _OTHER_SCRIPT * ((left != right) & (left != NO_SCRIPT) & (right != NO_SCRIPT))
        weights = np.where(listed, STEP * self.pair_weights[place], np.maximum(guess, _LOWEST))
        return listed, weights * known

    def weights(self, first: Array, second: Array) -> Array:
        return self.lookup(first, second)[1]

    def log_likelihoods(self, ids: Array) -> Array:
        """Of each id, given the one before."""
        return np.asarray(self.log_frequency(ids) + np.append(0.0, self.weights(ids[:-1], ids[1:]))[: len(ids)])


@cache
def load(name: str) -> Fingerprint:
    with np.load(DATA / f"{name}.npz", allow_pickle=False) as stored:
        followers = _from_planes(stored["followers"])
        # Second ids are stored as steps, which wrap round at each new first id.
        seconds = np.cumsum(_from_planes(stored["steps"]), dtype=np.uint32) & ((1 << ID_BITS) - 1)
        pairs = np.repeat(np.arange(len(followers)) << ID_BITS, followers) | seconds
        names = ("pair_weights", "rarity", "coverage", "script", "edges", "edge_weights")
        return Fingerprint(pairs, *(stored[name] for name in names))


def load_all_soon() -> None:
    """Unpacking them releases the GIL, so it can go on while a shard's index is read."""
    if load.cache_info().currsize < len(CATALOGUE):
        threading.Thread(target=lambda: [load(name) for name in reversed(CATALOGUE)]).start()


@cache
def vocabulary_digest(name: str) -> str:
    with np.load(DATA / f"{CATALOGUE[name].name}.npz", allow_pickle=False) as stored:
        return str(stored["vocabulary_digest"])
