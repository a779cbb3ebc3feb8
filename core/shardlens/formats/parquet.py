"""Parquet with a column of token lists. The lists that go with it token for token are its other columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats.format import File, Format
from shardlens.formats.kinds import Kind, Nature, layout
from shardlens.formats.row_groups import ListBoundaries, ListValues, RowGroups, open_file
from shardlens.formats.staged import Staged, Writer, column_kind
from shardlens.phrases import phrase
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.ragged import Array, offsets_of
from shardlens.shards.shard import Dtype, Shard

MAGIC = b"PAR1"
_USUAL_COLUMNS = ("input_ids", "tokens", "token_ids", "ids")
_TINY_TABLE = 1 << 14  # tokens
_COUNTED_ROWS = 1024  # at a time, where the footer has no count
_ROW_GROUP_TOKENS = 1 << 21  # small enough to fetch for one row
_LAYOUT = Layout("parquet", rewritten_as="parquet", decoded=True)


def _lists(schema: Any) -> dict[str, Dtype]:
    """The columns that hold a list of numbers in each row."""
    import pyarrow as pa

    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    numbers = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    items = {field.name: field.type.value_type for field in schema if isinstance(field.type, kinds)}
    return {
        name: np.dtype(item.to_pandas_dtype()) for name, item in items.items() if any(test(item) for test in numbers)
    }


def _id_column(lists: dict[str, Dtype], wanted: str | None) -> str | None:
    integers = [name for name, dtype in lists.items() if dtype.kind in "iu"]
    if wanted is None and len(integers) == 1:
        return integers[0]
    return next((name for name in ([wanted] if wanted else _USUAL_COLUMNS) if name in integers), None)


def _counts(table: Any, column: str) -> list[tuple[int, int | None]]:
    """The footer's entries for each row group, and how many of them are nulls or empty lists."""
    leaf = next(number for number, leaf in enumerate(table.schema) if leaf.path.rsplit(".", 2)[0] == column)
    chunks = [table.metadata.row_group(group).column(leaf) for group in range(table.num_row_groups)]
    return [(chunk.num_values, chunk.statistics.null_count if chunk.statistics else None) for chunk in chunks]


def _lines_up(table: Any, column: str, ids: str) -> bool:
    """By the footer's counts, which only in a tiny table agree by chance."""
    counts = _counts(table, ids)
    if _counts(table, column) != counts or sum(entries for entries, _ in counts) > _TINY_TABLE:
        return _counts(table, column) == counts
    ours, theirs = (found.combine_chunks().value_lengths() for found in table.read([column, ids]).columns)
    return bool(ours.to_pylist() == theirs.to_pylist())


def _tokens(table: Any, column: str) -> Iterator[int]:
    for group, (entries, nulls) in enumerate(_counts(table, column)):
        batches = table.iter_batches(row_groups=[group], columns=[column], batch_size=_COUNTED_ROWS)
        yield entries if nulls == 0 else sum(len(batch.column(0).flatten()) for batch in batches)


def _shard(file: File) -> Shard:
    data, table = file.source, open_file(file.source)
    schema, lists = table.schema_arrow, _lists(table.schema_arrow)
    ids = _id_column(lists, file.column)
    if ids is None:
        lacking = f"column of token lists called {file.column}" if file.column else "one column of token lists"
        kind = f"a Parquet table with no {lacking} (it has {', '.join(schema.names)})"
        advice = phrase("Name the column of ids input_ids or tokens; to make a shard from text, use {$tokenize}.")
        if file.column is None and any(str(field.type).endswith(("binary", ">")) for field in schema):  # bytes or lists
            raise layout(kind, advice).refusal(data.name)
        return Shard.unreadable(data.name, Kind(kind, Nature.IMPOSTOR, advice).fault(data), _LAYOUT)
    names = [ids, *(name for name in lists if name != ids and _lines_up(table, name, ids))]
    rows = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    tokens = list(_tokens(table, ids))
    starts = (tuple(offsets_of(np.array(counts, np.int64)).tolist()) for counts in (rows, tokens))
    fields = tuple(name for name in schema.names if name not in names)
    groups = RowGroups(data, fields, tuple(name for name in lists if lists[name].kind in "iu"), schema, *starts)

    def column(name: str) -> Column:
        values = ListValues(data.name, sum(tokens) * lists[name].itemsize, groups, name, lists[name])
        return Column(values, lists[name], name=name, index=ListBoundaries(sum(rows), groups, name))

    columns = tuple(map(column, names))
    return Shard(data.name, _LAYOUT, columns, (data,), sum(tokens), sum(rows), columns[0].index, table=groups)


def _read(file: File) -> Shard:
    import pyarrow as pa

    try:
        return _shard(file)
    except (pa.ArrowException, OSError, ValueError):
        message = (
            f"{storage.file_name(file.source.name)} starts as Parquet but has no readable footer: "
            "it is cut short, and nothing in it can be found."
        )
        return Shard.unreadable(file.source.name, finding("bin-truncated", message, "Download it again."), _LAYOUT)


def _schema(lists: dict[str, Dtype], source: Any) -> Any:
    import pyarrow as pa

    types = {name: pa.list_(pa.from_numpy_dtype(dtype)) for name, dtype in lists.items()}
    if source is None:
        return pa.schema(types)
    schema = pa.schema([old.with_type(types.get(old.name, old.type)) for old in source])
    return source if schema.equals(source) else schema  # the source's metadata describes its own types


def _row_groups(staged: Staged) -> Iterator[Array]:
    """The token offsets of each one's rows."""
    for lengths, ends in staged.sequences():
        for rows in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends // _ROW_GROUP_TOKENS)) + 1):
            yield np.append(ends[rows[0]] - lengths[rows[0]], ends[rows])


def _finish(staged: Staged) -> dict[str, Path]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    carried = staged.carried
    lists = {carried.id_column: staged.dtype, **carried.columns}
    schema, fields = _schema(lists, carried.schema), staged.fields()
    waiting = schema.empty_table().select(carried.fields)
    with pq.ParquetWriter(staged.file("parquet"), schema) as out:
        for offsets in _row_groups(staged):
            rows, start = len(offsets) - 1, offsets[0]
            while carried.fields and len(waiting) < rows:
                waiting = pa.concat_tables([waiting, next(fields)], promote_options="default")
            found = {name: waiting.column(name)[:rows] for name in carried.fields}
            waiting = waiting[rows:]
            for name, dtype in lists.items():
                file = staged.file("ids" if name == carried.id_column else column_kind(name))
                values = np.fromfile(file, dtype, offsets[-1] - start, offset=start * dtype.itemsize)
                found[name] = pa.ListArray.from_arrays((offsets - start).astype(np.int32), values)
            out.write_table(pa.table(found, schema=schema))
    return {".parquet": staged.file("parquet")}


_DTYPES = ("int32", "int64", "uint16", "uint32", "int16", "uint8")
_WRITER = Writer("parquet", (".parquet",), _finish, _DTYPES, ("sequences", "any column"))
FORMAT = Format(_read, (".parquet",), (MAGIC,), writers=(_WRITER,))
