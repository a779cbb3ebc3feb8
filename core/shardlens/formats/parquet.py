"""Parquet with a column of token lists, decoded a batch of rows at a time."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import finding
from shardlens.formats.other_files import not_a_shard
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.ragged import Array, Ragged, offsets_of
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source
from shardlens.storage.reader import SourceReader

MAGIC = b"PAR1"
_USUAL_COLUMNS = ("input_ids", "tokens", "token_ids", "ids")
_BATCH_TOKENS = 1 << 20
_decoding = threading.Lock()


class Undecodable(ShardlensError):
    """A page of the file is damaged."""


def open_file(source: Source) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(SourceReader(source), buffer_size=1 << 20, pre_buffer=False)


@dataclass(frozen=True)
class _Table:
    file: Source
    column: str
    dtype: Dtype
    row_starts: tuple[int, ...] = field(compare=False)  # per row group, and the total
    token_starts: tuple[int, ...] = field(compare=False)


class _Cursor:
    """Reads one row group forwards and keeps the last few batches, so memory doesn't follow its size."""

    def __init__(self, table: _Table, group: int) -> None:
        self._table, self._group = table, group
        rows = table.row_starts[group + 1] - table.row_starts[group]
        tokens = table.token_starts[group + 1] - table.token_starts[group]
        self._batch_rows = max(1, _BATCH_TOKENS * rows // max(tokens, 1))
        self._lengths = [np.zeros(0, np.int64)]
        self._starts = [0]  # the first token of each batch seen
        self._kept: dict[int, Array] = {}
        self._batches: Iterator[Any] = iter(())
        self._next = -1

    def _load(self, number: int) -> Array:
        import pyarrow as pa

        if number not in self._kept and not 0 <= self._next <= number:
            file = open_file(self._table.file)
            self._batches = file.iter_batches(self._batch_rows, [self._group], [self._table.column], use_threads=False)
            self._next = 0
        while number not in self._kept:
            try:
                rows = lists_of(next(self._batches).column(0), self._table.dtype)
            except (pa.ArrowException, OSError, StopIteration) as error:
                self._next = -1
                raise Undecodable(
                    f"Row group {self._group} of {self._table.file.name} can't be decoded.",
                    "Download the file again.",
                ) from error
            if self._next == len(self._starts) - 1:
                self._starts.append(self._starts[-1] + len(rows.values))
                self._lengths.append(rows.lengths)
            self._kept = dict([*self._kept.items(), (self._next, rows.values)][-12:])
            self._next += 1
        return self._kept[number]

    def ids(self, start: int, stop: int) -> Iterator[Array]:
        while start < stop:
            while self._starts[-1] <= start:
                self._load(len(self._starts) - 1)
            number = bisect_right(self._starts, start) - 1
            found = self._load(number)[start - self._starts[number] : stop - self._starts[number]]
            start += len(found)
            yield found

    def offsets(self, start: int, stop: int) -> Array:
        while (len(self._starts) - 1) * self._batch_rows < stop:
            self._load(len(self._starts) - 1)
        first = start // self._batch_rows
        lengths = np.concatenate([self._lengths[0], *self._lengths[first + 1 : stop // self._batch_rows + 2]])
        skip = first * self._batch_rows
        return np.asarray(offsets_of(lengths)[start - skip : stop - skip + 1] + self._starts[first])


@lru_cache(maxsize=4)
def _cursor(table: _Table, group: int) -> _Cursor:
    return _Cursor(table, group)


def _groups(starts: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each row group that a range touches, with the range counted from that group's start."""
    for group in range(bisect_right(starts, start) - 1, len(starts) - 1):
        if starts[group] >= stop:
            return
        yield group, max(start - starts[group], 0), min(stop, starts[group + 1]) - starts[group]


def lists_of(column: Any, dtype: Dtype) -> Ragged:
    lengths = column.value_lengths().fill_null(0).to_numpy()
    values = column.flatten()
    return Ragged((values.fill_null(-1) if values.null_count else values).to_numpy().astype(dtype), offsets_of(lengths))


@dataclass(frozen=True)
class _Ids(Source):
    """The column's values as if they were a flat file."""

    table: _Table

    @property
    def seeks(self) -> int:
        return 1 if self.table.file.seeks else 4

    def _read(self, offset: int, count: int) -> Array:
        width = self.table.dtype.itemsize
        touched = _groups(self.table.token_starts, offset // width, -(-(offset + count) // width))
        with _decoding:
            chunks = [ids for group, start, stop in touched for ids in _cursor(self.table, group).ids(start, stop)]
        return np.concatenate(chunks).view(np.uint8)[offset % width :][:count]


@dataclass(frozen=True)
class RowLists(Boundaries):
    table: _Table

    def offsets(self, start: int, stop: int) -> Array:
        table = self.table
        if start == stop and start in table.row_starts:
            return np.array([table.token_starts[table.row_starts.index(start)]])
        with _decoding:
            found = [
                _cursor(table, group).offsets(first, last) + table.token_starts[group]
                for group, first, last in _groups(table.row_starts, start, max(stop, start + 1))
            ]
        return np.concatenate([found[0][:1], *(part[1:] for part in found)])[: stop - start + 1]

    def ended_by(self, token: int) -> int:
        """Looks in one row group only, since each look decodes."""
        if token >= self.table.token_starts[-1]:
            return self.count
        group = bisect_right(self.table.token_starts, token) - 1
        low, last = self.table.row_starts[group : group + 2]
        while (ends := self.offsets(low, min(low + 1024, last))[1:])[-1] <= token:
            low += len(ends)
        return low + int(np.searchsorted(ends, token, side="right"))


def _tokens_in(file: Any, group: int, leaf: int, column: str) -> int:
    statistics = file.metadata.row_group(group).column(leaf).statistics
    if statistics is not None and statistics.has_null_count and statistics.null_count == 0:
        return int(statistics.num_values)
    return sum(len(batch.column(0).flatten()) for batch in file.iter_batches(1024, [group], [column]))


def read(data: Source) -> Shard:
    import pyarrow as pa

    name = storage.file_name(data.name)
    try:
        file = open_file(data)
        lists = {
            field.name: np.dtype(str(field.type.value_type))
            for field in file.schema_arrow
            if hasattr(field.type, "value_type")
            and "list" in str(field.type)
            and pa.types.is_integer(field.type.value_type)
        }
        column = next((usual for usual in _USUAL_COLUMNS if usual in lists), next(iter(lists), None))
        if column is None or (len(lists) > 1 and column not in _USUAL_COLUMNS):
            kind = f"a Parquet table with no one column of token lists (it has {', '.join(file.schema_arrow.names)})"
            advice = "Name the column of ids input_ids or tokens; to make a shard from text, use shardlens tokenize."
            return Shard.unreadable(data.name, "parquet", not_a_shard(data, kind, advice))
        leaf = [leaf.path.split(".")[0] for leaf in file.schema].index(column)
        groups = range(file.metadata.num_row_groups)
        rows = offsets_of(np.array([file.metadata.row_group(group).num_rows for group in groups], np.int64))
        tokens = offsets_of(np.array([_tokens_in(file, group, leaf, column) for group in groups], np.int64))
    except (pa.ArrowException, OSError, ValueError):
        message = (
            f"{name} starts as Parquet but has no readable footer: it is cut short, and nothing in it can be found."
        )
        return Shard.unreadable(data.name, "parquet", finding("bin-truncated", message, "Download it again."))
    table = _Table(data, column, lists[column], tuple(rows.tolist()), tuple(tokens.tolist()))
    ids = _Ids(data.name, int(tokens[-1]) * table.dtype.itemsize, table)
    count = int(rows[-1])
    return Shard(
        path=data.name,
        format="parquet",
        data=ids,
        dtype=table.dtype,
        tokens=int(tokens[-1]),
        index=RowLists(count, table),
        declared_sequences=count,
        files=(data,),
    )


def _finish(staged: Staged) -> dict[str, Path]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([("tokens", pa.list_(pa.from_numpy_dtype(staged.dtype)))])
    with pq.ParquetWriter(staged.file("parquet"), schema) as out, staged.file("ids").open("rb") as ids:
        for chunk, ends in staged.sequences():
            for lengths in np.split(chunk, np.flatnonzero(np.diff(ends // (2 * _BATCH_TOKENS))) + 1):
                offsets = offsets_of(lengths)
                values = np.fromfile(ids, staged.dtype, offsets[-1])
                out.write_table(pa.table([pa.ListArray.from_arrays(offsets.astype(np.int32), values)], schema=schema))
    return {".parquet": staged.file("parquet")}


WRITER = Writer((".parquet",), _finish, ("int32", "int64", "uint16", "uint32", "int16", "uint8"), "sequences")
