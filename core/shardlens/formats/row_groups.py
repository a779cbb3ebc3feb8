"""A Parquet file's columns, decoded a batch of rows at a time, so that memory doesn't follow a row group's size."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shardlens.errors import Undecodable
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.ragged import Array, offsets_of
from shardlens.shards.shard import Dtype
from shardlens.storage import Source
from shardlens.storage.memory import remembering
from shardlens.storage.reader import SourceReader

_BATCH_TOKENS = 1 << 20
_KEPT_BATCHES = 12  # covers the parts that threads have under way, so that none decodes its group again
_KEPT_CURSORS = 8  # two row groups of ids, labels, mask and fields
_LOCAL_SEEKS = 4  # each costs a decoded batch
_GLANCE = 1024  # rows
_decoding = threading.Lock()


def open_file(source: Source) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(SourceReader(source), buffer_size=1 << 20, pre_buffer=False)


def _touched(starts: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each row group that a range touches, with the range counted from that group's start."""
    for group in range(bisect_right(starts, start) - 1, len(starts) - 1):
        if starts[group] >= stop:
            return
        yield group, max(start - starts[group], 0), min(stop, starts[group + 1]) - starts[group]


@dataclass(frozen=True)
class RowGroups:
    file: Source
    fields: tuple[str, ...]
    lists: tuple[str, ...]
    schema: Any = field(compare=False)
    row_starts: tuple[int, ...] = field(compare=False)  # of each group, and the total
    token_starts: tuple[int, ...] = field(compare=False)

    def with_fields(self, fields: tuple[str, ...]) -> "RowGroups":
        return replace(self, fields=fields)

    def read(self, start: int, stop: int) -> Any:
        import pyarrow as pa

        with _decoding:
            touched = _touched(self.row_starts, start, stop)
            batches = [rows for group, *span in touched for rows in _cursor(self, group, self.fields).rows(*span)]
        return pa.Table.from_batches(batches) if batches else self.schema.empty_table().select(self.fields)


class _Cursor:
    """Reads some columns of one row group forwards, and keeps the last few batches."""

    def __init__(self, groups: RowGroups, group: int, columns: tuple[str, ...]) -> None:
        self._groups, self._group, self._columns = groups, group, columns
        rows = groups.row_starts[group + 1] - groups.row_starts[group]
        tokens = groups.token_starts[group + 1] - groups.token_starts[group]
        self._batch_rows = max(1, _BATCH_TOKENS * rows // max(tokens, 1))
        self._offsets: list[Array] = []  # of the rows in each batch seen, counted from the group's start
        self._kept: dict[int, Any] = {}
        self._batches: Iterator[Any] = iter(())
        self._next = -1

    def _batch(self, number: int) -> Any:
        import pyarrow as pa

        file = self._groups.file
        if number not in self._kept and not 0 <= self._next <= number:
            self._batches = open_file(file).iter_batches(self._batch_rows, [self._group], self._columns, False)
            self._next = 0
        while number not in self._kept:
            try:
                self._kept = dict([*self._kept.items(), (self._next, next(self._batches))][-_KEPT_BATCHES:])
            except (pa.ArrowException, OSError, StopIteration) as error:
                self._next = -1
                message = f"Row group {self._group} of {file.name} can't be decoded."
                raise Undecodable(message, "Download the file again.") from error
            except BaseException:  # a failed read ends the batches too, and the next would pass for damage
                self._next = -1
                raise
            self._next += 1
        return self._kept[number]

    def _row_offsets(self, number: int) -> Array:
        while len(self._offsets) <= number:
            lengths = self._batch(len(self._offsets)).column(0).value_lengths().fill_null(0).to_numpy()
            self._offsets.append(offsets_of(lengths) + (self._offsets[-1][-1] if self._offsets else 0))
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
                yield (values.fill_null(-1) if values.null_count else values).to_numpy(zero_copy_only=False)
                start += len(values)
            number += 1


_cursor = remembering(_KEPT_CURSORS)(_Cursor)


@dataclass(frozen=True)
class ListValues(Source):
    """The values of a column of lists, as if they were a flat file."""

    groups: RowGroups
    column: str
    dtype: Dtype

    @property
    def seeks(self) -> int:
        return 1 if self.groups.file.seeks else _LOCAL_SEEKS

    def _read(self, offset: int, count: int) -> Array:
        width, groups = self.dtype.itemsize, self.groups
        touched = _touched(groups.token_starts, offset // width, -(-(offset + count) // width))
        with _decoding:
            found = [part for group, *span in touched for part in _cursor(groups, group, (self.column,)).values(*span)]
        return np.concatenate(found, dtype=self.dtype).view(np.uint8)[offset % width :][:count]


@dataclass(frozen=True)
class ListBoundaries(Boundaries):
    groups: RowGroups
    column: str

    def offsets(self, start: int, stop: int) -> Array:
        groups = self.groups
        group = bisect_right(groups.row_starts, start) - 1
        at_group = groups.row_starts[group] == start  # then the footer knows the first offset
        found = [np.array([groups.token_starts[group]])] if at_group else []
        with _decoding:
            for group, *span in _touched(groups.row_starts, start if at_group else start - 1, stop):
                ends = _cursor(groups, group, (self.column,)).ends(*span)
                found += [part + groups.token_starts[group] for part in ends]
        return np.concatenate(found)

    def ended_by(self, token: int) -> int:
        """Looks in one row group only, since each look decodes."""
        if token >= self.groups.token_starts[-1]:
            return self.count
        group = bisect_right(self.groups.token_starts, token) - 1
        low, last = self.groups.row_starts[group : group + 2]
        while (ends := self.offsets(low, min(low + _GLANCE, last))[1:])[-1] <= token:
            low += len(ends)
        return low + int(np.searchsorted(ends, token, side="right"))
