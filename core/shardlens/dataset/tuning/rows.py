"""Some rows of a shard, read with the columns that a scheme names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardlens.dataset.tuning.scheme import Scheme
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, batches_of
from shardlens.shards.shard import Shard

_LONGEST_ROW = 1 << 22  # tokens; a longer one is no model's context, and is read in pieces
_PIECE = 1 << 12


@frozen
class Rows:
    """Some rows of a shard in succession. Where it has no usable ones, even pieces stand in."""

    shard: Shard
    offsets: Array
    first: int | None  # the number of the first; None for pieces

    @staticmethod
    def ending_in(shard: Shard, start: int, stop: int) -> "Rows":
        stop = min(stop, shard.readable_tokens)
        if shard.index is None or shard.longest > _LONGEST_ROW:
            return Rows(shard, np.append(np.arange(start, stop, _PIECE), max(start, stop)), None)
        first, last = shard.index.ended_by(start) if start else 0, shard.index.ended_by(stop)
        return Rows(shard, shard.index.offsets(first, max(first, last)), first)

    @staticmethod
    def around(shard: Shard, start: int, stop: int) -> "Rows":
        if shard.index and shard.longest <= _LONGEST_ROW and start < stop:
            stop = shard.index.offset(min(shard.index.ended_by(stop - 1) + 1, shard.readable_sequences))
        return Rows.ending_in(shard, start, stop)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def start(self) -> int:
        return int(self.offsets[0])

    @property
    def size(self) -> int:
        return int(self.offsets[-1]) - self.start

    def parts(self, tokens: int) -> Iterator["Rows"]:
        for low, high in batches_of(self.offsets, tokens):
            yield Rows(self.shard, self.offsets[low : high + 1], None if self.first is None else self.first + low)

    def differ_in(self, name: str) -> Array:
        """Which have another length in a column that has an index of its own."""
        column = self.shard.column(name)
        if column is None or column.index is None or self.first is None:
            return np.zeros(len(self), bool)
        if self.first + len(self) > column.index.count:
            return np.ones(len(self), bool)
        return np.asarray(np.diff(column.index.offsets(self.first, self.first + len(self))) != np.diff(self.offsets))

    def read(self, scheme: Scheme, ids: Array | None = None) -> Batch:
        """With what the scheme names, as far as that is all there. `ids` saves reading those again."""
        shard, span = self.shard, (self.start, self.start + self.size)
        batch = Batch.of(Ragged(shard.ids(*span) if ids is None else ids, self.offsets - self.start))
        read = {name: column.read(*span) for name in scheme.columns if (column := shard.column(name))}
        batch = replace(batch, columns={name: values for name, values in read.items() if len(values) == self.size})
        if shard.table and scheme.fields and self.first is not None:
            return replace(
                batch, fields=shard.table.with_fields(scheme.fields).read(self.first, self.first + len(self))
            )
        return batch
