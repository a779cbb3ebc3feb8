"""A Parquet file's columns, decoded a batch of rows at a time, so that memory doesn't follow a row group's size."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardlens.errors import Undecodable
from shardlens.formats.tables import lists
from shardlens.formats.tables.rows import GLANCE, Chain, RowSet, Sizes
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import Source
from shardlens.storage.memory import remembering
from shardlens.storage.reader import SourceReader

_BATCH_TOKENS = 1 << 20
_KEPT_BATCHES = 12  # covers the parts that threads have under way, so that none decodes its group again
_KEPT_CURSORS = 8  # two row groups of ids, labels, mask and fields
_decoding = threading.Lock()


def open_file(source: Source) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(SourceReader(source), buffer_size=1 << 20, pre_buffer=False)


@frozen
class RowGroups(Chain):
    file: Source

    def part(self, number: int, sizes: Sizes) -> RowSet:
        return _RowGroup(sizes, self.file, number)


@frozen
class _RowGroup(RowSet):
    file: Source
    number: int

    def offsets(self, column: str, start: int, stop: int) -> Array:
        with _decoding:
            ends = _cursor(self, (column,)).ends(max(start - 1, 0), stop)
        return np.concatenate([np.zeros(int(start == 0), np.int64), *ends])

    def values(self, column: str, start: int, stop: int) -> Iterator[Array]:
        with _decoding:
            return iter(list(_cursor(self, (column,)).values(start, stop)))

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        import pyarrow as pa

        with _decoding:
            batches = _cursor(self, names).rows(start, stop)
        yield pa.Table.from_batches(batches)

    def ended_by(self, column: str, token: int) -> int:
        """Forwards, as the rows are decoded."""
        low = 0
        while (ends := self.offsets(column, low, min(low + GLANCE, self.sizes.rows))[1:])[-1] <= token:
            low += len(ends)
        return low + int(np.searchsorted(ends, token, side="right"))


class _Cursor:
    """Reads some columns of one row group forwards, and keeps the last few batches."""

    def __init__(self, group: _RowGroup, columns: tuple[str, ...]) -> None:
        self._file, self._group, self._columns = group.file, group.number, columns
        rows, tokens = group.sizes
        self._batch_rows = max(1, _BATCH_TOKENS * rows // max([1, *tokens.values()]))
        self._offsets: list[Array] = []  # of the rows in each batch seen, counted from the group's start
        self._kept: dict[int, Any] = {}
        self._batches: Iterator[Any] = iter(())
        self._next = -1

    def _batch(self, number: int) -> Any:
        import pyarrow as pa

        if number not in self._kept and not 0 <= self._next <= number:
            self._batches = open_file(self._file).iter_batches(self._batch_rows, [self._group], self._columns, False)
            self._next = 0
        while number not in self._kept:
            try:
                self._kept = dict([*self._kept.items(), (self._next, next(self._batches))][-_KEPT_BATCHES:])
            except (pa.ArrowException, OSError, StopIteration) as error:
                self._next = -1
                message = f"Row group {self._group} of {self._file.name} can't be decoded."
                raise Undecodable(message, "Download the file again.") from error
            except BaseException:  # a failed read ends the batches too, and the next would pass for damage
                self._next = -1
                raise
            self._next += 1
        return self._kept[number]

    def _row_offsets(self, number: int) -> Array:
        while len(self._offsets) <= number:
            offsets = lists.row_offsets(self._batch(len(self._offsets)).column(0))
            self._offsets.append(offsets + (self._offsets[-1][-1] if self._offsets else 0))
        return self._offsets[number]

    def _batches_of(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        for number in range(start // self._batch_rows, -(-stop // self._batch_rows)):
            yield number, max(start - number * self._batch_rows, 0), stop - number * self._batch_rows

    def rows(self, start: int, stop: int) -> list[Any]:
        return [self._batch(number)[low:high] for number, low, high in self._batches_of(start, stop)]

    def ends(self, start: int, stop: int) -> list[Array]:
        """Of these rows, in tokens."""
        return [self._row_offsets(number)[low + 1 : high + 1] for number, low, high in self._batches_of(start, stop)]

    def values(self, start: int, stop: int) -> Iterator[Array]:
        number = max(0, bisect_right(self._offsets, start, key=lambda offsets: offsets[0]) - 1)
        while start < stop:
            first, end = self._row_offsets(number)[[0, -1]].tolist()
            if start < end:
                values = self._batch(number).column(0).flatten()[start - first : stop - first]
                yield lists.flat_values(values)
                start += len(values)
            number += 1


_cursor = remembering(_KEPT_CURSORS)(_Cursor)
