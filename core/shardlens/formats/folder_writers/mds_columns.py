"""The MDS encoding of each column, and its bytes."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats.folder_writers import items
from shardlens.formats.folder_writers.items import ItemBytes
from shardlens.formats.staged import Staged
from shardlens.formats.staged_rows import list_types
from shardlens.formats.tables.lists import ragged
from shardlens.frozen import frozen
from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.shards.shard import Dtype

_ONE_DIMENSION = 4  # in an array's first byte, to which the log of its length's width is added
_LENGTH_LIMITS = (1 << 8, 1 << 16)  # of lengths that take one byte, and two
Spelling = tuple[str, int | None] | None  # a column's encoding and size in a source that is MDS too


@frozen
class Encoder:
    name: str
    cells: Callable[[Any], ItemBytes]  # from a column's `Ragged`, or a field's Arrow array
    size: int | None = None


def _arrays(dtype: Dtype, lists: Ragged) -> ItemBytes:
    """Each starts with its length, in the narrowest integer that holds it."""
    log_width = np.searchsorted(_LENGTH_LIMITS, lists.lengths, side="right")
    heads = np.column_stack([_ONE_DIMENSION + log_width, lists.lengths.astype("<u4").view("u1").reshape(-1, 4)])
    used = 1 + (1 << log_width)
    shapes = Ragged(heads[np.arange(heads.shape[1]) < used[:, None]].astype("u1"), offsets_of(used))
    return items.joined([shapes, items.of_lists(Ragged(lists.values.astype(dtype, copy=False), lists.offsets))])


def _typed_arrays(dtype: Dtype, lists: Ragged) -> ItemBytes:
    code = 8 * dtype.itemsize + "uif".index(dtype.kind)
    return items.joined([items.of_numbers(np.full(len(lists), code, np.uint8)), _arrays(dtype, lists)])


def _json_lists(lists: Ragged) -> ItemBytes:
    import pyarrow as pa

    return _as_json(pa.LargeListArray.from_arrays(lists.offsets, lists.values))


def _of_lists(dtype: Dtype, old: Spelling = None) -> Encoder:
    """`old` has a size only if the rows still have it."""
    name, size = old or ("", None)
    if name == "bytes" or size is not None:
        return Encoder(name, items.of_lists, size)
    if name in ("ndarray", "json"):
        return Encoder(name, _json_lists if name == "json" else partial(_typed_arrays, dtype))
    dtype = np.dtype("u1") if dtype.kind == "b" else dtype  # MDS has no arrays of bools
    return Encoder(f"ndarray:{dtype.name}", partial(_arrays, dtype))


def _as_json(array: Any) -> ItemBytes:
    import pyarrow as pa

    return items.of_strings(pa.array(map(json.dumps, array.to_pylist()), pa.large_string()))


def _is_list(kind: Any) -> bool:
    import pyarrow as pa

    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: Any) -> bool:
    import pyarrow as pa

    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _is_bytes(kind: Any) -> bool:
    return str(kind) in ("binary", "large_binary", "binary_view")


def _fits_json(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return all(_fits_json(child.type) for child in kind)
    if _is_list(kind) or pa.types.is_dictionary(kind):
        return _fits_json(kind.value_type)
    return _is_number(kind) or _is_text(kind) or str(kind) in ("bool", "null")


def can_hold(kind: Any) -> bool:
    return _is_bytes(kind) or _fits_json(kind)


def _has_nulls(column: Any) -> bool:
    return any(chunk.null_count or (_is_list(chunk.type) and chunk.flatten().null_count) for chunk in column.chunks)


def _of_field(field: Any, has_nulls: bool, old: Spelling) -> Encoder:
    """Only JSON can say that a value is absent."""
    kind = field.type
    if _is_bytes(kind) and has_nulls:
        raise ShardlensError(
            f"Some rows have no value in {field.name}, which MDS can't store in a column of bytes.",
            "Write Arrow or Parquet, or remove that column first.",
        )
    if not has_nulls and (_is_bytes(kind) or _is_text(kind)):  # a source's JSON, pickles and images come so too
        name, size = old or ("str" if _is_text(kind) else "bytes", None)
        return Encoder(name, items.of_strings, size)
    if not has_nulls and _is_number(kind):
        dtype = np.dtype(kind.to_pandas_dtype())
        name = old[0] if old else "int" if dtype == np.int64 else dtype.name
        return Encoder(name, lambda array: items.of_numbers(array.to_numpy()), dtype.itemsize)
    if not has_nulls and _is_list(kind) and _is_number(kind.value_type):
        lists = _of_lists(np.dtype(kind.value_type.to_pandas_dtype()), old)
        return replace(lists, cells=lambda array: lists.cells(ragged(array)))
    return Encoder("json", _as_json)


def _if_it_fits(old: Spelling, dtype: Dtype, staged: Staged) -> Spelling:
    """A repair may have changed the rows' lengths."""
    if old and old[1] is not None and any((found * dtype.itemsize != old[1]).any() for found, _ in staged.sequences()):
        return None
    return old


def encodings(staged: Staged) -> dict[str, Encoder]:
    names, schema, old = staged.carried.fields, staged.carried.schema, staged.carried.dialect or {}
    tables = staged.fields() if names and staged.count("ends") else ()
    with_nulls = {name for table in tables for name in names if _has_nulls(table.column(name))}
    lists = {name: _of_lists(it, _if_it_fits(old.get(name), it, staged)) for name, it in list_types(staged).items()}
    return lists | {name: _of_field(schema.field(name), name in with_nulls, old.get(name)) for name in names}
