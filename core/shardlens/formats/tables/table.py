"""A table as a shard: each list that goes with the ids reads as a flat file, and the other columns as fields."""

import json
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shardlens.formats.tables import lists
from shardlens.formats.tables.rows import RowSet, Values
from shardlens.frozen import frozen
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, StoredArray

if TYPE_CHECKING:
    from shardlens.formats.tables.pieces import Pieces

_TINY_TABLE = 1 << 14  # tokens; up to here, totals may agree by chance
_DECODED_SEEKS = 4  # each costs a decoded group


def _without_views(field: Any) -> Any:
    """pyarrow can't pick rows from the views of text and bytes that Polars writes."""
    import pyarrow as pa

    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_without_views, kind)))
    if listed := {pa.ListType: pa.list_, pa.LargeListType: pa.large_list}.get(type(kind)):
        return field.with_type(listed(_without_views(kind.value_field)))
    return field.with_type({pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind))


def _conformed(table: Any, schema: Any) -> Any:
    """Where each group has its types inferred, one may lack a column, or have a narrower type for it."""
    import pyarrow as pa

    def column(wanted: Any) -> Any:
        if wanted.name not in table.schema.names:
            return pa.nulls(len(table), wanted.type)
        found = table.column(wanted.name)
        if found.type == wanted.type:
            return found
        if pa.types.is_string(wanted.type) and not pa.types.is_large_string(found.type):  # the rows differ in type
            return pa.array([None if value is None else json.dumps(value) for value in found.to_pylist()], wanted.type)
        try:
            return found.cast(wanted.type, safe=False)
        except pa.ArrowException:
            return pa.array(found.to_pylist(), wanted.type)

    return pa.Table.from_arrays([column(wanted) for wanted in schema], schema=schema)


@frozen
class RowTable:
    rows: RowSet
    fields: tuple[str, ...]
    lists: tuple[str, ...]
    schema: Any = field(compare=False, repr=False)

    def with_fields(self, fields: tuple[str, ...]) -> "RowTable":
        return replace(self, fields=fields)

    def read(self, start: int, stop: int) -> Any:
        import pyarrow as pa

        schema = pa.schema([self.schema.field(name) for name in self.fields], self.schema.metadata)
        found = [_conformed(part, schema) for part in self.rows.fields(self.fields, int(start), int(stop))]
        return pa.concat_tables(found) if found else schema.empty_table()


def _joined(parts: list[Values], dtype: Dtype) -> Array:
    if len(parts) == 1:
        (part,) = parts
        return part.read(0, len(part)) if isinstance(part, StoredArray) else part.astype(dtype, copy=False)
    found, start = np.empty(sum(map(len, parts)), dtype), 0
    for part in parts:
        out, start = found[start : start + len(part)], start + len(part)
        if isinstance(part, StoredArray):
            part.source.read_into(part.offset, out.view(np.uint8))
        else:
            out[:] = part
    return found


@frozen
class ListValues(Source):
    """The values of a column of lists, as if they were a flat file."""

    rows: RowSet = field(repr=False)
    column: str
    dtype: Dtype
    most_seeks: int | None
    unverified: "Pieces | None" = field(default=None, repr=False)  # where its files were only glanced at

    @property
    def seeks(self) -> int | None:
        return self.most_seeks

    def _read(self, offset: int, count: int) -> Array:
        width, offset = self.dtype.itemsize, int(offset)
        found = list(self.rows.values(self.column, offset // width, -(-(offset + int(count)) // width)))
        content = _joined(found, self.dtype).view(np.uint8)[offset % width :][:count]
        content.flags.writeable = False  # it may be the cache's own
        return content


@frozen
class ListBoundaries(Boundaries):
    rows: RowSet = field(repr=False)
    column: str

    def offsets(self, start: int, stop: int) -> Array:
        return self.rows.offsets(self.column, int(start), int(stop))

    def ended_by(self, token: int) -> int:
        return min(self.rows.ended_by(self.column, int(token)), self.count)


def seeks_of(files: tuple[Source, ...], is_in_place: bool) -> int | None:
    """`is_in_place` where the values lie in the files as they are used."""
    remote = next((file.seeks for file in files), None)
    return remote if is_in_place else 1 if remote else _DECODED_SEEKS


def shard_of(
    path: str, layout: Layout, files: tuple[Source, ...], rows: RowSet, schema: Any, ids: str, seeks: int | None
) -> Shard:
    import pyarrow as pa

    schema = pa.schema(map(_without_views, schema), schema.metadata)
    (count, tokens), dtypes, integers = rows.sizes, lists.number_lists(schema), lists.integer_lists(schema)
    total = tokens.get(ids, 0)

    def lines_up(name: str) -> bool:
        if tokens.get(name, None if count else 0) != total:
            return False
        return total > _TINY_TABLE or np.array_equal(rows.offsets(name, 0, count), rows.offsets(ids, 0, count))

    def column(name: str) -> Column:
        values = ListValues(path, total * dtypes[name].itemsize, rows, name, dtypes[name], seeks)
        return Column(values, dtypes[name], name=name, index=ListBoundaries(count, rows, name))

    names = [ids, *lists.companions(ids, list(dtypes), integers, lines_up)]
    table = RowTable(rows, tuple(name for name in schema.names if name not in names), integers, schema)
    columns = tuple(map(column, names))
    return Shard(path, layout, columns, files, total, count, columns[0].index, table=table)
