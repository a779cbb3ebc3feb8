"""Parquet with a column of token lists. The lists that go with it token for token are its other columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats.containers.row_groups import RowGroups, open_file
from shardlens.formats.format import File, Format
from shardlens.formats.recognition.kinds import Nature
from shardlens.formats.staged import Staged, Writer
from shardlens.formats.staged_rows import list_types, rows_of
from shardlens.formats.tables import lists, table
from shardlens.formats.tables.rows import Sizes, Starts
from shardlens.shards.layout import Layout
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard

MAGIC = b"PAR1"
_COUNTED_ROWS = 1024  # at a time, where the footer has no count
_ROW_GROUP_TOKENS = 1 << 21  # small enough to fetch for one row
_LAYOUT = Layout("parquet", rewritten_as="parquet", decoded=True, rows_are_parsed=True)


def _counts(footer: Any, column: str) -> list[tuple[int, int | None]]:
    """The footer's entries for each row group, and how many of them are nulls or empty lists."""
    leaf = next(number for number, leaf in enumerate(footer.schema) if leaf.path.rsplit(".", 2)[0] == column)
    chunks = [footer.metadata.row_group(group).column(leaf) for group in range(footer.num_row_groups)]
    return [(chunk.num_values, chunk.statistics.null_count if chunk.statistics else None) for chunk in chunks]


def _tokens(footer: Any, column: str) -> Iterator[int]:
    for group, (entries, nulls) in enumerate(_counts(footer, column)):
        batches = footer.iter_batches(row_groups=[group], columns=[column], batch_size=_COUNTED_ROWS)
        yield entries if nulls == 0 else sum(len(batch.column(0).flatten()) for batch in batches)


def _tokens_by_column(footer: Any, ids: str) -> dict[str, list[int]]:
    """Only of the lists that have as many entries as the ids, since counting can take a decode."""
    usual, found = _counts(footer, ids), {ids: list(_tokens(footer, ids))}
    for name in lists.number_lists(footer.schema_arrow):
        if (counts := _counts(footer, name)) == usual:
            found[name] = found[ids]
        elif [entries for entries, _ in counts] == [entries for entries, _ in usual]:  # one of the two has nulls
            found[name] = list(_tokens(footer, name))
    return found


def _shard(file: File) -> Shard:
    data, footer = file.source, open_file(file.source)
    schema = footer.schema_arrow
    if (ids := lists.id_column(data.name, schema, file.column)) is None:
        kind = lists.without_ids("a Parquet table", schema, Nature.IMPOSTOR)
        if kind.may_hold_ids:
            raise kind.refusal(data.name)
        return Shard.unreadable(data.name, kind.fault(data), _LAYOUT)
    rows = (footer.metadata.row_group(group).num_rows for group in range(footer.num_row_groups))
    tokens = _tokens_by_column(footer, ids)
    sizes = [Sizes(count, {name: it[group] for name, it in tokens.items()}) for group, count in enumerate(rows)]
    starts = Starts.of(sizes)
    groups, seeks = RowGroups(starts.total, starts, data), table.seeks_of((data,), is_in_place=False)
    return table.shard_of(data.name, _LAYOUT, (data,), groups, schema, ids, seeks)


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


def _schema(dtypes: dict[str, Dtype], source: Any) -> Any:
    import pyarrow as pa

    types = {name: pa.list_(pa.from_numpy_dtype(dtype)) for name, dtype in dtypes.items()}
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

    schema = _schema(list_types(staged), staged.carried.schema)
    with pq.ParquetWriter(staged.file("parquet"), schema) as out:
        for rows in rows_of(staged, _row_groups(staged)):
            found = {name: rows.fields.column(name) for name in staged.carried.fields}
            found |= {name: lists.list_array(it.offsets, it.values) for name, it in rows.lists.items()}
            out.write_table(pa.table(found, schema=schema))
    return {".parquet": staged.file("parquet")}


_DTYPES = ("int32", "int64", "uint16", "uint32", "int16", "uint8")
_WRITER = Writer("parquet", (".parquet",), _finish, _DTYPES, ("sequences", "any column"))
FORMAT = Format(_read, (".parquet",), (MAGIC,), writers=(_WRITER,))
