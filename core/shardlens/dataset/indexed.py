"""A shard whose index tells its documents apart."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from shardlens.dataset.conventions import Conventions
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.columns import Column
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard


@frozen
class Indexed:
    shard: Shard
    conventions: Conventions

    @property
    def shards(self) -> tuple[Shard, ...]:
        return (self.shard,)

    @property
    def documents(self) -> Boundaries:
        return self.shard.document_boundaries

    def ids(self, start: int, stop: int) -> Array:
        return self.shard.ids(start, stop)

    def document(self, number: int) -> Batch:
        return IndexedPart(self.shard, self.conventions, number, number + 1).located()[1]

    def parts(self, size: int) -> Iterator["IndexedPart"]:
        index, readable = self.shard.boundaries, self.shard.readable_sequences
        cuts, last = [index.ended_by(token) for token in range(size, index.offset(readable), size)], readable
        if table := self.shard.document_table:
            last = len(table) - 1 if readable == index.count else bisect_left(range(len(table)), readable, key=table.at)
            cuts = [bisect_left(range(last), cut, key=table.at) for cut in cuts]
        return (IndexedPart(self.shard, self.conventions, *span) for span in pairwise(dict.fromkeys([0, *cuts, last])))


@frozen
class IndexedPart:
    shard: Shard
    conventions: Conventions
    start: int  # entries of the document table where there is one, else sequences
    stop: int

    @property
    def _sequences(self) -> tuple[int, int]:
        table = self.shard.document_table
        if table is None:
            return self.start, self.stop
        return table.at(self.start), min(table.at(self.stop), self.shard.readable_sequences)

    @property
    def size(self) -> int:
        first, stop = map(self.shard.boundaries.offset, self._sequences)
        return stop - first

    def between(self, start: int, stop: int) -> "IndexedPart":
        return replace(self, start=start, stop=stop)

    def _values(self, column: Column, offsets: Array) -> Array:
        first, last = self._sequences
        values = column.read(offsets[0], offsets[-1])
        own = column.index.offsets(first, last) if column.index and last <= column.index.count else offsets
        if len(values) != offsets[-1] - offsets[0] or not np.array_equal(own, offsets):
            raise ShardlensError(
                f"{self.shard.path} has other lengths in {column.name} than in its ids, past sequence {first:,}.",
                "They are from different runs, or one is cut. Copy or write both again.",
            )
        return values

    def located(self) -> tuple[int, Batch]:
        shard, (first, last) = self.shard, self._sequences
        start, rows = shard.boundaries.offset(first), shard.sequences(first, last)
        batch = replace(
            Batch.of(rows),
            columns={column.name: self._values(column, rows.offsets + start) for column in shard.columns[1:]},
            modes=shard.modes.read(first, last) if shard.modes else None,
            fields=shard.table.read(first, last) if shard.table and shard.table.fields else None,
        )
        if table := shard.document_table:
            batch = replace(batch, documents=np.minimum(table.read(self.start + 1, self.stop + 1), last) - first)
        return start, batch
