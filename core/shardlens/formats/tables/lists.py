"""Arrow's lists of numbers as NumPy arrays, and which of a table's lists are the ids and go with them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats.recognition.kinds import Kind, Nature, layout
from shardlens.phrases import phrase
from shardlens.shards import roles
from shardlens.shards.ragged import Array, Ragged, offsets_of
from shardlens.shards.shard import Dtype

PER_TOKEN = re.compile(r"(?i).*(labels|mask|masks|position_ids|token_type_ids)(_chosen|_rejected)?")
NOT_IDS = re.compile(r"(?i).*(mask|position|token_type|segment|weight|length|_lens?\b|seq_start).*")
NAME_THE_COLUMN = phrase("Name the column of ids with {@column}; to make a shard from text, use {$tokenize}.")


def number_lists(schema: Any) -> dict[str, Dtype]:
    """The columns that hold a list of numbers in each row."""
    import pyarrow as pa

    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    numbers = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    items = {field.name: field.type.value_type for field in schema if isinstance(field.type, kinds)}
    return {
        name: np.dtype(item.to_pandas_dtype()) for name, item in items.items() if any(test(item) for test in numbers)
    }


def integer_lists(schema: Any) -> tuple[str, ...]:
    return tuple(name for name, dtype in number_lists(schema).items() if dtype.kind in "iu")


def schema_of(lists: Mapping[str, Dtype]) -> Any:
    import pyarrow as pa

    return pa.schema({name: pa.list_(pa.from_numpy_dtype(dtype)) for name, dtype in lists.items()})


def list_array(offsets: Array, values: Array) -> Any:
    import pyarrow as pa

    return pa.LargeListArray.from_arrays(offsets.astype(np.int64), values)


def row_offsets(lists: Any) -> Array:
    """A null row is an empty one."""
    return offsets_of(lists.value_lengths().fill_null(0).to_numpy())


def flat_values(values: Any) -> Array:
    """A null becomes -1, or the largest value of a type that has no sign."""
    if values.null_count:
        values = values.fill_null(np.array(-1).astype(values.type.to_pandas_dtype()).item())
    return np.asarray(values.to_numpy(zero_copy_only=False))


def ragged(lists: Any) -> Ragged:
    return Ragged(flat_values(lists.flatten()), row_offsets(lists))


def in_table(table: Any, name: str) -> Ragged:
    return ragged(table.column(name).combine_chunks())


def id_column(path: str, schema: Any, wanted: str | None) -> str | None:
    integers = integer_lists(schema)
    if wanted is not None and wanted not in integers:
        message = f"{path} has no column of ids called '{wanted}' (it has {', '.join(schema.names)})."
        if wanted in schema.names:
            message = f"The column {wanted} of {path} holds {schema.field(wanted).type}, and no ids."
        raise ShardlensError(message, f"Name a list of integers: {', '.join(integers) or 'it has none'}.")
    candidates = [name for name in integers if not NOT_IDS.fullmatch(name)]
    return wanted or next(iter(roles.id_columns(integers)), candidates[0] if len(candidates) == 1 else None)


def without_ids(noun: str, schema: Any, nature: Nature = Nature.UNRELATED) -> Kind:
    """What a table is that has no column of ids. Bytes or lists may yet hold some."""
    if (named := roles.id_columns(schema.names)) and str(kind := schema.field(named[0]).type).count("list<") > 1:
        advice = 'Store one flat list in each row. In map(), return_tensors="pt" adds a level.'
        return layout(f"{noun} whose {named[0]} holds lists of lists ({kind})", advice)
    name = f"{noun} with no one column of token lists (it has {', '.join(schema.names) or 'no columns'})"
    may_hold_ids = any(str(field.type).endswith(("binary", ">", "]")) for field in schema)
    return layout(name, NAME_THE_COLUMN) if may_hold_ids else Kind(name, nature, NAME_THE_COLUMN)


def companions(ids: str, lists: Sequence[str], integers: Collection[str], lines_up: Callable[[str], bool]) -> list[str]:
    """The lists that go with the ids. Padded to one length, those of a pair's other side line up too."""
    aligned = [name for name in lists if name != ids and lines_up(name)]
    rivals = [name for name in roles.id_columns(integers) if name in aligned]
    return [name for name in aligned if not roles.belongs_elsewhere(name, ids, rivals)]
