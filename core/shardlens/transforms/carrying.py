"""Which of the sources' columns an output holds, and what is said of the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.dataset.members import Member
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.scheme import LossColumn, Scheme
from shardlens.errors import ShardlensError
from shardlens.formats import WRITERS
from shardlens.formats.staged import Carried, Writer
from shardlens.formats.tables import lists
from shardlens.phrases import Mention, phrase
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL, LABEL_DTYPE, LABELS, LOSS_MASK
from shardlens.shards.shard import Dtype, Shard

_LOSS_COLUMNS: dict[str, Dtype] = {LABELS: LABEL_DTYPE, LOSS_MASK: np.dtype("u1")}  # each can be made from the other
_PLAIN = Scheme((LossColumn(LABELS), LossColumn(LOSS_MASK)))


def names(shard: Shard) -> list[str]:
    """Of all that a shard holds beside its ids."""
    return [*(column.name for column in shard.columns[1:]), *(shard.table.fields if shard.table else ())]


def _all_in_common(writer: Writer, shards: Sequence[Shard]) -> Carried:
    first, columns = shards[0], {}
    for name in (column.name for column in first.columns[1:]):
        dtypes = [column.dtype for shard in shards if (column := shard.column(name))]
        if len(dtypes) == len(shards):
            columns[name] = np.result_type(*dtypes)
    tables = [shard.table for shard in shards if shard.table]
    if len(tables) < len(shards):
        return Carried(columns, id_column=writer.id_column)
    schema, ids = tables[0].schema, first.columns[0].name
    fields = tuple(
        name
        for name in tables[0].fields
        if all(name in table.fields and table.schema.field(name).type == schema.field(name).type for table in tables)
        and writer.holds_field(schema.field(name))
    )
    origin = schema if all(table.schema.metadata == schema.metadata for table in tables) else None
    for name in set(schema.names) - {ids, *columns, *fields}:
        schema = schema.remove(schema.get_field_index(name)).remove_metadata()
    return Carried(columns, fields, schema, ids, origin)


def _dialect(writer: Writer, shards: Sequence[Shard], dtype: Dtype) -> Any:
    """Only where the ids keep their type, and all the sources agree."""
    if not writer.folder or any((it.layout.rewritten_as, it.dtype) != (writer.name, dtype) for it in shards):
        return None
    try:
        first, *others = map(writer.folder.dialect_of, shards)
    except (ValueError, LookupError, TypeError):  # the record is damaged, or the source is in another layout
        return None
    return first if all(other == first for other in others) else None


def carried_by(writer: Writer, shards: Sequence[Shard], dtype: Dtype | None = None) -> Carried:
    """`dtype` is given where the ids themselves are kept."""
    if len({(bool(shard.companions), shard.modes is None) for shard in shards}) > 1:
        raise ShardlensError("Only some of the inputs have labels or images.", "Convert those separately.")
    if shards[0].modes and "modes" not in writer.holds:
        raise ShardlensError(
            f"{writer.name} can't mark which sequences are images, so they would be taken for ids.",
            phrase("Use {@format:megatron}."),
        )
    if "any column" in writer.holds:
        return replace(
            _all_in_common(writer, shards), dialect=None if dtype is None else _dialect(writer, shards, dtype)
        )
    return derived(writer) if all(Scheme.named_in(shard).loss_columns for shard in shards) else Carried()


def require_loss_kept(writer: Writer, shards: Sequence[Shard], carried: Carried, is_remade: bool = False) -> None:
    """A merge keeps only what all the inputs have. `is_remade` where each column will say what all of them did."""
    every = [Scheme.named_in(shard).loss_columns for shard in shards]
    if "any column" not in writer.holds or not all(every):
        return
    for shard, loss in zip(shards, every, strict=True):
        lost = [name for name in loss if name not in carried.columns]
        if lost and not (is_remade and len(lost) < len(loss)):
            raise ShardlensError(
                f"{shard.path} marks its trained tokens in {lost[0]}, which not all the inputs have. "
                "Merged, other tokens would be trained.",
                "Write them separately, or give them the same columns first.",
            )


def derived(writer: Writer) -> Carried:
    """For a writer that has its own way of saying which tokens are trained, or none."""
    held = {name: dtype for name, dtype in _LOSS_COLUMNS.items() if name in writer.holds}
    return Carried(held, is_derived=True) if held else Carried()


def _widened(dtype: Dtype, least: Dtype) -> Dtype:
    return np.dtype("<i8") if dtype == np.uint64 else np.promote_types(dtype, least)


def with_room(carried: Carried, least: Mapping[str, Dtype | None]) -> Carried:
    """For lists that are made anew: they may have any length, and hold the values of some other type too."""
    import pyarrow as pa

    stored = {**(lists.number_lists(carried.schema) if carried.fields else {}), **carried.columns}
    new = {name: _widened(stored[name], least[name] or stored[name]) for name in least.keys() & stored.keys()}
    schema, is_retyped = carried.schema, any(stored[name] != dtype for name, dtype in new.items())
    for name in new.keys() & set(carried.fields):
        if new[name] != stored[name] or isinstance(schema.field(name).type, pa.FixedSizeListType):
            field = schema.field(name).with_type(pa.list_(pa.from_numpy_dtype(new[name])))
            schema = schema.set(schema.get_field_index(name), field).remove_metadata()
    columns = {name: new.get(name, dtype) for name, dtype in carried.columns.items()}
    is_as_before = not is_retyped and schema is carried.schema
    return replace(carried, columns=columns, schema=schema, dialect=carried.dialect if is_as_before else None)


def _unshifted(batch: Batch) -> Batch:
    """For columns that speak of the next token, on their way to a layout whose own don't."""
    is_first = np.isin(np.arange(len(batch.ids)), batch.offsets, kind="table")
    columns = {
        name: np.where(is_first, np.int8(IGNORED_LABEL * (name == LABELS)), np.roll(values, 1))
        for name, values in batch.columns.items()
    }
    return replace(batch, columns=columns)


def left_out(columns: Sequence[str], why: str) -> str:
    return f"These columns are left out, since {why}: {', '.join(columns)}."


def losses(writer: Writer, shards: Sequence[Shard], carried: Carried) -> Iterator[str]:
    kept = {*carried.columns, *carried.fields}
    if "any column" not in writer.holds and kept:
        schemes = [(shard, Scheme.named_in(shard)) for shard in shards]
        kept |= {name for _, scheme in schemes for name in scheme.loss_columns}
        masks = (shard.column(it.name) for shard, scheme in schemes for it in scheme.loss if not it.holds_ids)
        for name in dict.fromkeys(mask.name for mask in masks if mask and mask.dtype.kind == "f"):
            yield f"{writer.name} can't hold the weights in {name}: every token with one above 0 counts in full."
    lost = list(dict.fromkeys(name for shard in shards for name in names(shard) if name not in kept))
    tables = [shard.table for shard in shards if shard.table]
    unheld = {name for table in tables for name in table.fields if not writer.holds_field(table.schema.field(name))}
    unlike = [name for name in lost if "any column" in writer.holds and name not in unheld]
    reasons = {
        "the inputs don't all have them alike": unlike,
        f"{writer.name} can't hold them": [name for name in lost if name not in unlike],
    }
    yield from (left_out(left, why) for why, left in reasons.items() if left)


def other_dialect(writer: Writer, shards: Sequence[Shard]) -> Iterator[str]:
    """Two writers can give files of the same names, each of which only its own trainer reads."""
    indexed = (shard.layout.rewritten_as for shard in shards if shard.files[0].name.lower().endswith(".idx"))
    for name in sorted(set(indexed) - {writer.name}):
        if WRITERS[name].extensions == writer.extensions:
            yield (
                f"The source's index is in {name}'s dialect, and the output's is in {writer.name}'s: the source's "
                "trainer can't read it. "
            ) + phrase("For that trainer, use {$convert} with {format}.", format=Mention("format", name))


def scheme_of(member: Member) -> Scheme:
    """What derived columns are made from. Labels for another task are carried like any others."""
    scheme = member.tuning.scheme if member.shard.table else Scheme()
    if not scheme.loss_columns:
        return Scheme.named_in(member.shard).for_documents()
    # Only to bring several columns in step does it matter where the examples lie.
    return replace(scheme, uneven=()) if len(scheme.loss) > 1 else scheme.for_documents()


def _require_even(batch: Batch) -> None:
    if any(len(values) != len(batch.ids) for values in batch.columns.values()):
        raise ShardlensError(
            "A document runs on between inputs that mark their trained tokens in different columns, or the labels "
            "have other lengths than the ids.",
            "Check the inputs, and convert each by itself.",
        )


def with_plain_loss(batch: Batch, schemes: Sequence[Scheme]) -> Batch:
    """With one column, `labels` or `loss_mask`, for all that decide. `schemes` are of the shards it may come from."""
    _require_even(batch)
    scheme = next((it for it in schemes if set(it.columns) == set(batch.columns)), schemes[0])
    examples = Examples(batch, scheme)
    if (labels := examples.labels) is None:
        columns = {LOSS_MASK: batch.columns[LOSS_MASK] if scheme.loss_columns == (LOSS_MASK,) else examples.counted}
    elif len(scheme.loss) > 1:
        columns = {LABELS: np.where(examples.counted | (labels < 0), labels, np.int8(IGNORED_LABEL))}
    else:
        columns = {LABELS: labels}
    batch = replace(batch, columns=columns, fields=None)
    return _unshifted(batch) if scheme.is_shifted else batch


def _fields_as_carried(fields: Any, carried: Carried) -> Any:
    for name in carried.fields if fields is not None else ():
        if (field := carried.schema.field(name)).type != fields.schema.field(name).type:
            fields = fields.set_column(fields.schema.get_field_index(name), field, fields.column(name).cast(field.type))
    return fields


def as_carried(batch: Batch, carried: Carried) -> Batch:
    _require_even(batch)
    found, examples = dict(batch.columns), Examples(batch, _PLAIN)
    if LABELS in carried.columns and LABELS not in found:
        found[LABELS] = np.where(examples.counted, batch.ids.astype(LABEL_DTYPE), IGNORED_LABEL)
    if LOSS_MASK in carried.columns and LOSS_MASK not in found:
        found[LOSS_MASK] = examples.counted
    elif LOSS_MASK in carried.columns and not np.can_cast(found[LOSS_MASK].dtype, carried.columns[LOSS_MASK]):
        found[LOSS_MASK] = found[LOSS_MASK] != 0
    columns = {name: found[name].astype(dtype, copy=False) for name, dtype in carried.columns.items()}
    return replace(batch, columns=columns, fields=_fields_as_carried(batch.fields, carried))
