"""Documents as the rows of an Arrow table, which can be picked, sorted and stored without a look at each id."""

from typing import Any

import numpy as np

from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, offsets_of

KEY = "key"
_COLUMN, _FIELD = "column ", "field "


def as_table(batch: Batch, keys: Array) -> Any:
    """With a key for each document."""
    import pyarrow as pa

    by_sequence, by_token = np.append(0, batch.documents), np.append(0, batch.document_ends)
    lists = {"ids": (batch.ids, by_token), "lengths": (batch.rows.lengths.astype(np.int64), by_sequence)}
    lists |= {_COLUMN + name: (values, by_token) for name, values in batch.columns.items()}
    lists |= {} if batch.modes is None else {"modes": (batch.modes, by_sequence)}
    columns = {pa.field(KEY, pa.from_numpy_dtype(keys.dtype)): pa.array(keys)}
    for name, (values, offsets) in lists.items():
        buffers = (offsets.astype(np.int64) * values.itemsize, np.ascontiguousarray(values).view(np.uint8))
        field = pa.field(name, pa.large_binary(), metadata={"dtype": values.dtype.str})
        columns[field] = pa.Array.from_buffers(field.type, len(keys), [None, *map(pa.py_buffer, buffers)])
    for field in () if batch.fields is None else batch.fields.schema:
        columns[pa.field(_FIELD + field.name, field.type)] = batch.fields.column(field.name)
    return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(list(columns)))


def _values(table: Any, name: str) -> tuple[Array, Array]:
    """And where each document's begin."""
    chunks, dtype = table.column(name), np.dtype(table.schema.field(name).metadata[b"dtype"].decode())
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    offsets = np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column) + 1] // dtype.itemsize
    return np.frombuffer(column.buffers()[2] or b"", dtype, offsets[-1])[offsets[0] :], offsets - offsets[0]


def as_batch(table: Any) -> Batch:
    """For a table that has rows."""
    names = table.column_names
    lengths, documents = _values(table, "lengths")
    fields = [name for name in names if name.startswith(_FIELD)]
    return Batch(
        _values(table, "ids")[0],
        offsets_of(lengths)[1:],
        documents[1:],
        {name.removeprefix(_COLUMN): _values(table, name)[0] for name in names if name.startswith(_COLUMN)},
        _values(table, "modes")[0] if "modes" in names else None,
        table.select(fields).rename_columns([name.removeprefix(_FIELD) for name in fields]) if fields else None,
    )
