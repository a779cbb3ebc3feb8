"""Which of the sources' columns an output holds, and what is said of the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats import WRITERS
from shardlens.formats.staged import Carried, Writer
from shardlens.phrases import Mention, phrase
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL, LABEL_DTYPE, LABELS, LOSS_MASK
from shardlens.shards.shard import Dtype, Shard

_LOSS_COLUMNS: dict[str, Dtype] = {LABELS: LABEL_DTYPE, LOSS_MASK: np.dtype("u1")}  # each can be made from the other


def names(shard: Shard) -> list[str]:
    """Of all that a shard holds beside its ids."""
    return [*(column.name for column in shard.columns[1:]), *(shard.table.fields if shard.table else ())]


def _has_loss(shard: Shard) -> bool:
    return any(shard.column(name) for name in _LOSS_COLUMNS)


def _all_in_common(shards: Sequence[Shard]) -> Carried:
    first, columns = shards[0], {}
    for name in (column.name for column in first.columns[1:]):
        dtypes = [column.dtype for shard in shards if (column := shard.column(name))]
        if len(dtypes) == len(shards):
            columns[name] = np.result_type(*dtypes)
    tables = [shard.table for shard in shards if shard.table]
    if len(tables) < len(shards):
        return Carried(columns)
    schema, ids = tables[0].schema, first.columns[0].name
    fields = tuple(
        name
        for name in tables[0].fields
        if all(name in table.fields and table.schema.field(name).type == schema.field(name).type for table in tables)
    )
    for name in set(schema.names) - {ids, *columns, *fields}:
        schema = schema.remove(schema.get_field_index(name)).remove_metadata()
    return Carried(columns, fields, schema, ids)


def carried_by(writer: Writer, shards: Sequence[Shard]) -> Carried:
    if len({(bool(shard.companions), shard.modes is None) for shard in shards}) > 1:
        raise ShardlensError("Only some of the inputs have labels or images.", "Convert those separately.")
    if shards[0].modes and "modes" not in writer.holds:
        raise ShardlensError(
            f"{writer.name} can't mark which sequences are images, so they would be taken for ids.",
            phrase("Use {@format:megatron}."),
        )
    if "any column" in writer.holds:
        return _all_in_common(shards)
    held = {name: dtype for name, dtype in _LOSS_COLUMNS.items() if name in writer.holds}
    return Carried(held if all(map(_has_loss, shards)) else {})


def losses(writer: Writer, shards: Sequence[Shard], carried: Carried) -> Iterator[str]:
    kept = {*carried.columns, *carried.fields}
    if "any column" not in writer.holds and kept:
        kept |= set(_LOSS_COLUMNS)
        if any((mask := shard.column(LOSS_MASK)) and mask.dtype.kind == "f" for shard in shards):
            yield f"{writer.name} can't hold the weights in {LOSS_MASK}: every token with one above 0 counts in full."
    lost = list(dict.fromkeys(name for shard in shards for name in names(shard) if name not in kept))
    why = "the inputs don't all have them alike" if "any column" in writer.holds else f"{writer.name} can't hold them"
    if lost:
        yield f"These columns are left out, since {why}: {', '.join(lost)}."


def other_dialect(writer: Writer, shards: Sequence[Shard]) -> Iterator[str]:
    """Two writers can give files of the same names, each of which only its own trainer reads."""
    indexed = (shard.layout.rewritten_as for shard in shards if shard.files[0].name.lower().endswith(".idx"))
    for name in sorted(set(indexed) - {writer.name}):
        if WRITERS[name].extensions == writer.extensions:
            yield (
                f"The source's index is in {name}'s dialect, and the output's is in {writer.name}'s: the source's "
                "trainer can't read it. "
            ) + phrase("For that trainer, use {$convert} with {format}.", format=Mention("format", name))


def needed(shard: Shard, carried: Carried) -> Shard:
    """The shard without the columns that would be read for nothing."""
    names = set(carried.columns)
    return shard.with_columns(names | set(_LOSS_COLUMNS) if names & set(_LOSS_COLUMNS) else names, carried.fields)


def as_carried(batch: Batch, carried: Carried) -> Batch:
    found = dict(batch.columns)
    if LABELS in carried.columns and LABELS not in found:
        found[LABELS] = np.where(found[LOSS_MASK] == 0, IGNORED_LABEL, batch.ids.astype(LABEL_DTYPE))
    if LOSS_MASK in carried.columns and LOSS_MASK not in found:
        found[LOSS_MASK] = found[LABELS] != IGNORED_LABEL
    elif LOSS_MASK in carried.columns and not np.can_cast(found[LOSS_MASK].dtype, carried.columns[LOSS_MASK]):
        found[LOSS_MASK] = found[LOSS_MASK] != 0
    return replace(batch, columns={name: found[name].astype(dtype) for name, dtype in carried.columns.items()})
