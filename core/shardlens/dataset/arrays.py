"""A list of arrays that are read when they are asked for: a dataset's sequences, documents or columns."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, SupportsIndex, overload

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.ragged import Array, Ragged, batches_of
from shardlens.shards.shard import Shard

BATCH_TOKENS = 1 << 20  # a few MB, over which the cost of a read no longer shows


@frozen
class Track:
    """The values of one shard or stream, and where they are cut."""

    shard: Shard
    boundaries: Boundaries
    values: Callable[[int, int], Array]

    def read(self, start: int, stop: int) -> Array:
        found = self.values(start, stop)
        in_gap = self.shard.gaps and any(start < last and first < stop for first, last in self.shard.gaps)
        if in_gap or len(found) != stop - start:
            raise ShardlensError(
                f"{self.shard.path} is damaged: some of its tokens {start:,} to {stop:,} are missing.",
                self.shard.see_why,
            )
        return found

    def batches(self, tokens: int) -> Iterator[Array]:
        """The offsets of whole rows, about so many tokens at a time."""
        for _, offsets in self.boundaries.chunks():
            yield from (offsets[low : high + 1] for low, high in batches_of(offsets, tokens))


class Arrays(Sequence[Array]):
    """It pickles as `tracks` does, which should be a method of something small."""

    def __init__(self, tracks: Callable[[], Sequence[Track]]) -> None:
        self._make_tracks = tracks

    def __reduce__(self) -> tuple[Any, ...]:
        return Arrays, (self._make_tracks,)

    @cached_property
    def tracks(self) -> Sequence[Track]:
        return self._make_tracks()

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((track.boundaries.count for track in self.tracks), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def locate(self, index: SupportsIndex) -> tuple[int, int]:
        """The number of the track, and of the row in it."""
        starts, row = self._starts, operator.index(index)
        if not -starts[-1] <= row < starts[-1]:
            raise IndexError(f"index {row} is out of range for {starts[-1]:,} rows")
        number = bisect_right(starts, row := row % starts[-1]) - 1
        return number, row - starts[number]

    @overload
    def __getitem__(self, index: SupportsIndex) -> Array: ...

    @overload
    def __getitem__(self, index: slice) -> list[Array]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Array | list[Array]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        number, row = self.locate(index)
        track = self.tracks[number]
        return track.read(*track.boundaries.span(row))

    def __iter__(self) -> Iterator[Array]:
        for track in self.tracks:
            for offsets in track.batches(BATCH_TOKENS):
                yield from Ragged(track.read(offsets[0], offsets[-1]), offsets - offsets[0])
