"""Hashes of some of the sequences or documents, by which to find repeats."""

import numpy as np
import xxhash

from shardlens.checks.scanning.facts import Facts, Rules
from shardlens.shards.ragged import GOLDEN_RATIO, Array

SHORTEST_HASHED = 16  # shorter sequences repeat in healthy data


def openings(ids: Array, starts: Array, bos: int | None) -> Array:
    """The first id of the documents that start at some places, after their BOS."""
    first = ids.take(starts, mode="clip")
    return np.asarray((first if bos is None else ids.take(starts + (first == bos), mode="clip")).astype(np.int64))


def _hashed(ids: Array, base: int, starts: Array, stops: Array, bos: int | None) -> Array:
    spans = zip(starts.tolist(), stops.tolist(), strict=True)
    hashes = [xxhash.xxh3_64_intdigest(ids[first:stop].data) >> 1 for first, stop in spans]
    return np.column_stack([starts + base, stops - starts, np.array(hashes, np.int64), openings(ids, stops, bos)])


def hashed_by_content(ids: Array, base: int, starts: Array, stops: Array, rules: Rules) -> Array:
    """A share of the units, chosen so that a unit and its copy are chosen together."""
    usable = (stops - starts >= SHORTEST_HASHED) & (starts >= 0)
    starts, stops = starts[usable], stops[usable]
    if rules.hash_one_in > 1:
        key = (stops - starts).astype(np.uint64)
        for place in (stops - 2, stops - 5, stops - 9):
            key = (key + ids[place].astype(np.uint64)) * GOLDEN_RATIO
        chosen = (key >> np.uint64(32)) % np.uint64(rules.hash_one_in) == 0
        starts, stops = starts[chosen], stops[chosen]
    return _hashed(ids, base, starts, stops, rules.bos)


def note_spread(facts: Facts, ids: Array, base: int, starts: Array, stops: Array, rules: Rules) -> None:
    starts, stops = starts[starts >= 0], stops[starts >= 0]
    random = np.random.default_rng(base)  # a stride could fall in step with a pattern
    chosen = np.sort(random.choice(len(starts), random.binomial(len(starts), 1 / rules.hash_one_in), replace=False))
    facts.spread_documents += len(starts)
    facts.spread_hashes.append(_hashed(ids, base, starts[chosen], stops[chosen], rules.bos))
