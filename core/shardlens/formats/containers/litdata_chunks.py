"""One litdata chunk. Its items are bare ids, or several arrays that each item gives the sizes of."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.errors import Undecodable
from shardlens.formats.containers.mds_samples import Encoding, Samples, schema_of
from shardlens.formats.tables import damage, item_files
from shardlens.formats.tables.item_files import INDEX, Copy, numbers_at, sound
from shardlens.formats.tables.pieces import Foreseen, Piece, Survey, surveyed
from shardlens.formats.tables.rows import RowSet, Sizes, Values
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype
from shardlens.storage import Source, StoredArray

_TELLING_ITEMS = 3  # that all start or end with one id, which is then a mark


@frozen
class _BareItems(RowSet):
    content: Source
    first: int  # where the items start
    dtype: Dtype

    def offsets(self, column: str, start: int, stop: int) -> Array:
        found = (item_files.entries(self.content, start, stop) - self.first) // self.dtype.itemsize
        if found[0] < 0 or found[-1] > self.sizes.tokens[column] or (found[1:] < found[:-1]).any():
            raise Undecodable(f"{self.content.name} has a damaged table of offsets.", "Download or copy it again.")
        return np.asarray(found)

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        yield StoredArray(self.content, self.first + start * self.dtype.itemsize, self.dtype, stop - start)

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        return iter(())


def _in_place(content: Source, count: int, present: int, width: int) -> int:
    """How many of the items that a short chunk has room for. If its last ones are there, it lost bytes before them."""
    offsets, data = item_files.entries(content, 0, count), content.read(0, content.size)
    moved = offsets[-_TELLING_ITEMS - 1 :] - (offsets[-1] - content.size)
    if count < _TELLING_ITEMS or moved[0] < offsets[0]:
        return present
    closers, openers = numbers_at(data, moved[1:] - width, width), numbers_at(data, moved[:-1], width)
    if np.ptp(closers) == 0:
        return sound(numbers_at(data, offsets[1 : present + 1] - width, width) != closers[0])
    if np.ptp(openers) == 0:
        return sound(numbers_at(data, offsets[1 : present + 1], width) != openers[0])
    return present


@frozen
class Chunk(Piece):
    copy: Copy
    items: int  # these as the index has them
    size: int
    tokens: int | None
    arrays: tuple[Encoding, ...]
    is_bare: bool

    def _bare(self, content: Source, rows: int, tokens: int) -> RowSet:
        sizes = Sizes(rows, {self.arrays[0].name: tokens})
        return _BareItems(sizes, content, item_files.table_end(self.items), self.arrays[0].dtype)

    @property
    def _adds_up(self) -> bool:
        return self.size == item_files.table_end(self.items) + (self.tokens or 0) * self.arrays[0].dtype.itemsize

    def survey(self) -> Survey:
        opened, schema, first = self.copy.opened(self.size), schema_of(self.arrays), item_files.table_end(self.items)
        items = item_files.items_of(self.name, opened, self.items, self.size, has_sizes=not self.is_bare)
        if opened.content is None or items.offsets is None:
            assert items.defect is not None
            return Survey.lost(items.defect, schema=schema)
        if not self.is_bare:
            return item_files.decoded(items, Samples(self.name, opened.content, self.arrays), schema)
        tokens, rest = np.divmod(items.offsets - first, self.arrays[0].dtype.itemsize)
        if tokens[0] or rest.any() or not (self.tokens is None or self._adds_up):
            what = f"has items that don't fit the dtype and the count of tokens in {INDEX}"
            return Survey.lost(items.defect or damage.inconsistent(self.name, what), schema=schema)
        if not items.is_complete and not self.copy.codec:
            tokens = tokens[: 1 + _in_place(opened.content, self.items, len(tokens) - 1, self.arrays[0].dtype.itemsize)]
        rows = self._bare(opened.content, len(tokens) - 1, int(tokens[-1]))
        return replace(item_files.survey_of(items, rows, schema), is_in_place=not self.copy.codec)

    def glance(self) -> Survey:
        file, schema = self.copy.file, schema_of(self.arrays)
        if self.is_bare and self.tokens is not None and self._adds_up:
            if self.copy.codec:
                return Foreseen.survey_of(self, Sizes(self.items, {self.arrays[0].name: self.tokens}), schema)
            if file.seeks and file.size == self.size:
                return Survey(self._bare(file, self.items, self.tokens), schema, is_thorough=False, is_in_place=True)
        return surveyed(self)
