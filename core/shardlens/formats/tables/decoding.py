"""Rows that must be decoded, a group at a time, so that memory doesn't follow the size of a file."""

from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Any, Protocol

import numpy as np

from shardlens.errors import ShardlensError, Undecodable
from shardlens.formats.tables import cache, lists
from shardlens.formats.tables.rows import Chain, RowSet, Sizes, Starts, Values
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array

GROUP_BYTES = 1 << 22  # as stored; few enough to decode for one row
LARGEST_DECODED = 1 << 31  # bytes at once; writers keep their files and rows far below


def unforeseen(name: str) -> ShardlensError:
    message = f"The rows of {name} have other lengths than its records suggest, so they can't be found at a glance."
    return ShardlensError(message, phrase("To read all of it, run {$check} without {@quick}."))


class Block:
    """A decoded group. `faults` say where it had damaged rows, which it leaves out."""

    def __init__(self, table: Any, faults: Sequence[Any] = ()) -> None:
        self.table, self.faults, self.nbytes = table.combine_chunks(), faults, table.get_total_buffer_size()
        self._lists: dict[str, tuple[Array, Array]] = {}

    def flat(self, name: str) -> tuple[Array, Array]:
        """The offsets and the values of a list. The rows of a group that lacks it are empty."""
        if name not in self._lists:
            if name in lists.number_lists(self.table.schema) and len(self.table):
                column = self.table.column(name).chunk(0)
                self._lists[name] = lists.row_offsets(column), lists.flat_values(column.flatten())
            else:
                self._lists[name] = np.zeros(len(self.table) + 1, np.int64), np.zeros(0, np.int64)
        return self._lists[name]

    @property
    def sizes(self) -> Sizes:
        names = lists.number_lists(self.table.schema)
        return Sizes(len(self.table), {name: len(self.flat(name)[1]) for name in names})


class Decoder(Protocol):
    """Hashable, and equal only to one that decodes the same. It chooses whether a span counts bytes or rows."""

    @property
    def name(self) -> str: ...  # of its file

    def __hash__(self) -> int: ...

    def decode(self, start: int, stop: int) -> Block: ...


def block(decoder: Decoder, start: int, stop: int) -> Block:
    return cache.kept((decoder, start, stop), lambda: decoder.decode(start, stop))


@frozen
class Decoded(RowSet):
    decoder: Decoder
    span: tuple[int, int]

    def _block(self) -> Block:
        """Its sizes may have been foreseen."""
        if len((found := block(self.decoder, *self.span)).table) < self.sizes.rows:
            raise Undecodable(f"Some rows of {self.decoder.name} can't be decoded.", "Download or copy it again.")
        return found

    def _flat(self, column: str) -> tuple[Array, Array]:
        if len((found := self._block().flat(column))[1]) != self.sizes.tokens.get(column, 0):
            raise unforeseen(self.decoder.name)
        return found

    def offsets(self, column: str, start: int, stop: int) -> Array:
        return self._flat(column)[0][start : stop + 1]

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        yield self._flat(column)[1][start:stop]

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        table = self._block().table
        yield table.select([name for name in names if name in table.schema.names])[start:stop]


@frozen
class Groups(Chain):
    decoder: Decoder
    edges: Array = field(compare=False, repr=False)  # of the groups' spans

    @staticmethod
    def of(decoder: Decoder, edges: Sequence[int], sizes: Sequence[Sizes]) -> "Groups":
        starts = Starts.of(sizes)
        return Groups(starts.total, starts, decoder, np.array(edges, np.int64))

    def part(self, number: int, sizes: Sizes) -> RowSet:
        return Decoded(sizes, self.decoder, (int(self.edges[number]), int(self.edges[number + 1])))
