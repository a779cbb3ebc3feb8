"""Put changed examples back into their rows, with the padding and the columns that count tokens made anew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.dataset.tuning.examples import Examples
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, commonest, offsets_of, positions_of


@frozen
class Changed:
    """Some of a batch's examples, in their order."""

    which: Array
    ids: Ragged
    columns: Mapping[str, Array]  # token for token; without the attention mask and the positions


def pad_of(examples: Examples) -> int | None:
    """None where the rows are not padded."""
    if examples.is_padding.any():
        return commonest(examples.batch.ids[examples.is_padding])[0]
    return examples.scheme.padding.id if examples.scheme.padding else None


def _with_lists(fields: Any, name: str, rows: Ragged) -> Any:
    return fields.set_column(fields.schema.get_field_index(name), name, lists.list_array(rows.offsets, rows.values))


def side_of(batch: Batch, ids: str, companions: Sequence[str], fields: Sequence[str] = ()) -> Batch | None:
    """Another column of ids with its own companions, all of which are fields here. None if they don't line up."""
    rows = lists.in_table(batch.fields, ids)
    columns = {name: lists.in_table(batch.fields, name) for name in companions}
    if not all(np.array_equal(column.offsets, rows.offsets) for column in columns.values()):
        return None
    values = {name: column.values for name, column in columns.items()}
    return replace(Batch.of(rows), columns=values, fields=batch.fields.select(fields), counts=batch.counts)


def with_side(batch: Batch, ids: str, side: Batch) -> Batch:
    fields = batch.fields
    for name, values in {ids: side.ids, **side.columns}.items():
        fields = _with_lists(fields, name, Ragged(values, side.offsets))
    return replace(batch, fields=fields)


def _counting(examples: Examples, changed: Changed, ranks: Array) -> dict[str, tuple[Array, int]]:
    """The attention mask and the positions, each with its value on padding. `ranks` number a row's examples."""
    scheme, lengths, found = examples.scheme, changed.ids.lengths, {}
    if (mask := examples.column(scheme.attention)) is not None:
        values = np.repeat(ranks + 1 if mask.max(initial=0) > 1 else np.ones_like(ranks), lengths)
        found[str(scheme.attention)] = values.astype(mask.dtype), int(mask[examples.is_padding].max(initial=0))
    if (positions := examples.column(scheme.positions)) is not None:
        firsts = positions[examples.spans[0][changed.which]].astype(np.int64)
        found[str(scheme.positions)] = positions_of(firsts, lengths).astype(positions.dtype), 0
    return found


def reassembled(examples: Examples, changed: Changed, pad: int | None) -> Batch:
    """Each row is padded as it was, to the length that it had. One that outgrows that stays whole."""
    batch, scheme, lengths = examples.batch, examples.scheme, changed.ids.lengths
    rows, old = examples.rows_of(examples.spans[0][changed.which]), np.diff(examples.row_offsets)
    firsts = np.searchsorted(rows, np.arange(len(old) + 1))  # each row's first example
    used = np.diff(changed.ids.offsets[firsts])
    new = used if pad is None else np.maximum(used, old)
    batch.counts["rows_longer_than_before"] += 0 if pad is None else int(np.sum(used > old))
    offsets, is_left = offsets_of(new), bool(np.any(examples.contents[0] > examples.row_offsets[:-1]))
    is_left |= bool(scheme.padding and scheme.padding.left)
    places = positions_of(offsets[:-1] + (new - used) * is_left, used)

    def padded(values: Array, filler: int) -> Array:
        found = np.full(offsets[-1], filler, values.dtype)
        found[places] = values
        return found

    fillers = {column.name: column.masked for column in scheme.loss}
    columns = {name: (values, fillers.get(name, 0)) for name, values in changed.columns.items()}
    columns |= _counting(examples, changed, np.arange(len(rows)) - firsts[rows])
    fields, starts = batch.fields, changed.ids.offsets[:-1] - changed.ids.offsets[firsts[rows]]
    for name, values in ((scheme.lengths, lengths), (scheme.starts, starts)):
        if fields is not None and name in fields.schema.names:
            fields = _with_lists(fields, str(name), Ragged(values, firsts))
    ids, made = padded(changed.ids.values, pad or 0), {name: padded(*column) for name, column in columns.items()}
    return replace(batch, ids=ids, ends=offsets[1:], columns=made, fields=fields)
