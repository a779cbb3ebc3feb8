"""Match the documents of two sides: in order, and then in any order."""

import numpy as np

from shardlens.analysis.diff.prints import Level
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, positions_of
from shardlens.storage import spools
from shardlens.storage.spools import Spool, records

_EXAMPLES = 3


@frozen
class Surplus:
    """The documents that one side has and the other lacks. Of copies, the later ones count."""

    count: int = 0
    repeats: int = 0  # of which the other side has a copy
    first: tuple[int, ...] = ()

    def with_more(self, indexes: Array, repeats: int) -> "Surplus":
        first = sorted([*self.first, *np.sort(indexes)[:_EXAMPLES].tolist()])[:_EXAMPLES]
        return Surplus(self.count + len(indexes), self.repeats + repeats, tuple(first))


@frozen
class Matching:
    first_difference: int | None = None  # in order
    a: Surplus = Surplus()
    b: Surplus = Surplus()

    @property
    def is_complete(self) -> bool:
        return not (self.a.count or self.b.count)


def _first_difference(a: Spool, b: Spool, level: Level) -> int | None:
    done = 0
    for ours, theirs in zip(a.chunks(), b.chunks(), strict=False):
        count = min(len(ours), len(theirs))
        if len(unequal := np.flatnonzero(ours[level][:count] != theirs[level][:count])):
            return done + int(unequal[0])
        done += count
    return None if a.count == b.count else done


def match(a: Spool, b: Spool, level: Level) -> Matching:
    if (first := _first_difference(a, b, level)) is None:
        return Matching()
    only = [Surplus(), Surplus()]
    with spools.sorter() as sorter:
        for side, hashes in enumerate((a, b)):
            done = 0
            for chunk in hashes.chunks():
                sorter.add(records(key=chunk[level], index=np.arange(done, done := done + len(chunk)) * 2 + side))
        for chunk in sorter.chunks():
            starts = np.flatnonzero(np.append(True, chunk["key"][1:] != chunk["key"][:-1]))
            in_b = np.add.reduceat(chunk["index"] & 1, starts)
            in_a = np.diff(starts, append=len(chunk)) - in_b
            for side, (own, other, stops) in enumerate(
                [(in_a, in_b, starts + in_a), (in_b, in_a, starts + in_a + in_b)]
            ):
                more = np.maximum(own - other, 0)
                indexes = chunk["index"][positions_of(stops - more, more)] >> 1
                only[side] = only[side].with_more(indexes, int(more[other > 0].sum()))
    return Matching(first, *only)
