"""The columns that count a row's tokens, kept true when some of those are dropped."""

from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.dataset.tuning.scheme import EXAMPLE_LENGTHS, EXAMPLE_STARTS, POSITIONS
from shardlens.errors import ShardlensError
from shardlens.formats.tables.lists import list_array, row_offsets
from shardlens.phrases import phrase
from shardlens.shards import roles
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array, offsets_of
from shardlens.shards.shard import Shard

ROW_LENGTH = "length"  # Axolotl's


def _fields(shard: Shard) -> tuple[str, ...]:
    return shard.table.fields if shard.table else ()


def numbers_examples(shard: Shard) -> bool:
    """Then a row says where its examples lie, and can't be cut at its marks."""
    has_positions = any(roles.plays(column.name, POSITIONS) for column in shard.columns[1:])
    return has_positions or bool({EXAMPLE_LENGTHS, EXAMPLE_STARTS} & set(_fields(shard)))


def refusal(subject: str, column: str) -> ShardlensError:
    return ShardlensError(
        f"Dropping marks from {subject} would leave {column} out of step with the ids.",
        phrase("Leave {@drop_doubled} out, and tokenize the text again without the second mark."),
    )


def _field(batch: Batch, name: str) -> Any:
    is_there = batch.fields is not None and name in batch.fields.column_names
    return batch.fields.column(name).combine_chunks() if is_there else None


def _example_offsets(batch: Batch) -> Array | None:
    if (lists := _field(batch, EXAMPLE_LENGTHS)) is None:
        return None
    if hasattr(lists, "value_lengths") and not lists.null_count and not lists.flatten().null_count:
        offsets = offsets_of(lists.flatten().to_numpy())
        if np.array_equal(offsets[row_offsets(lists)], batch.offsets):
            return offsets
    raise refusal("these rows", EXAMPLE_LENGTHS)


def _restarts(positions: Array, batch: Batch) -> Array:
    found = np.diff(positions.astype(np.int64), prepend=positions[:1]) != 1
    found[batch.offsets[:-1][batch.rows.lengths > 0]] = True
    return np.asarray(found)


def example_starts(batch: Batch) -> Array:
    """True where a packed example begins. Its BOS may be the same id as the end mark before it."""
    found = np.zeros(len(batch.ids) + 1, bool)
    if (offsets := _example_offsets(batch)) is not None:
        found[offsets] = True
    for name, values in batch.columns.items():
        if roles.plays(name, POSITIONS):
            found[:-1] |= _restarts(values, batch)
        elif roles.plays(name, ATTENTION_MASK):  # it may number the examples
            found[1:-1] |= (values[1:] != values[:-1]) & (values[1:] > 1)
    return found[:-1]


def _with_field(fields: Any, name: str, values: Any) -> Any:
    number = fields.schema.get_field_index(name)
    return fields.set_column(number, fields.field(number), values.cast(fields.field(number).type))


def without(batch: Batch, dropped: Array) -> Batch:
    """`dropped` is True for the tokens that go, none of which starts an example."""
    gone, columns, fields = offsets_of(dropped), dict(batch.columns), batch.fields
    for name in (name for name in columns if roles.plays(name, POSITIONS)):
        before_example = np.maximum.accumulate(np.where(_restarts(columns[name], batch), gone[:-1], 0))
        columns[name] = (columns[name] - (gone[:-1] - before_example)).astype(columns[name].dtype)
    if (offsets := _example_offsets(batch)) is not None:
        counts = row_offsets(_field(batch, EXAMPLE_LENGTHS))
        lengths = list_array(counts, np.diff(offsets - gone[offsets]))
        fields = _with_field(fields, EXAMPLE_LENGTHS, lengths)
    return replace(batch, columns=columns, fields=fields).keep_tokens(~dropped)


def with_row_lengths(batch: Batch, before: Batch) -> Batch:
    """A column of that name which held something else stays as it is."""
    import pyarrow as pa

    stated = _field(before, ROW_LENGTH)
    if stated is None or not np.array_equal(stated.to_numpy(zero_copy_only=False), before.rows.lengths):
        return batch
    return replace(batch, fields=_with_field(batch.fields, ROW_LENGTH, pa.array(batch.rows.lengths)))


def of_more_padding(positions: Array, offsets: Array, rows: Array, left: bool) -> Array:
    """For a pad that is added to each of some rows: it counts on, unless the row's padding doesn't."""
    if left:
        return np.asarray(positions[offsets[rows]])
    last = offsets[rows + 1] - 1
    counts_on = positions[last] == positions[last - 1] + 1
    return np.asarray(positions[last] + counts_on * (1 + np.arange(len(rows)) - np.searchsorted(rows, rows)))
