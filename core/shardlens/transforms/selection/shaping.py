"""What an output takes of its sources' documents, and how it lays them out."""

from collections.abc import Sequence
from dataclasses import replace

from shardlens.dataset.corpus import needed, packing_of
from shardlens.dataset.members import Member
from shardlens.dataset.sections import Documents, Packing
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.formats.staged import Carried, Writer
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.shard import Dtype, Shard
from shardlens.transforms import carrying
from shardlens.transforms.selection.repacking import Rows
from shardlens.transforms.writers import stored_as


def holds_rows(writer: Writer, members: Sequence[Member]) -> bool:
    """Whether documents can be packed again. Where only a column divides a row's examples, it must hold that too."""
    needs_column = any(member.has_examples and packing_of(member) is Packing.FITTED for member in members)
    return ("any column" if needs_column else "sequences") in writer.holds


def movable(member: Member, keeps_rows: bool) -> Shard:
    """With what can go along with a document. What is said of a packed row holds for no other."""
    shard, scheme, packing = member.shard, member.tuning.scheme, packing_of(member)
    if packing is Packing.NONE:
        return shard
    if member.conventions.row_bos or member.conventions.row_overlap:
        return shard.with_columns()
    tells_examples = packing is Packing.FITTED and member.has_examples
    columns = [it.name for it in shard.columns[1:] if tells_examples or it.name != scheme.positions]
    fields = tuple(filter(None, (scheme.lengths, scheme.starts))) if tells_examples and keeps_rows else ()
    return shard.with_columns(columns, fields)


def left_with_the_rows(shards: Sequence[Shard], moved: Sequence[Shard]) -> list[str]:
    pairs = zip(shards, moved, strict=True)
    lost = sorted({name for whole, part in pairs for name in carrying.names(whole) if name not in carrying.names(part)})
    return [carrying.left_out(lost, "they hold for packed rows")] if lost else []


def to_read(carried: Carried, member: Member) -> Shard:
    loss = carrying.scheme_of(member).columns if carried.is_derived else ()
    return needed(member, [*carried.columns, *loss], carried.fields)


def numbers_examples(members: Sequence[Member]) -> bool:
    return any(it.tuning.scheme.attention in examples.cuts for it in members for examples in it.tuning.sample)


def _without_outlook(batch: Batch, scheme: Scheme) -> Batch:
    """A shifted label at the end of a document names the next one's first token, which will be another."""
    columns, lasts = dict(batch.columns), batch.ends - 1
    for name in (column.name for column in scheme.loss if column.holds_ids and column.name in columns):
        if len(stale := lasts[(columns[name][lasts] >= 0) & (columns[name][lasts] != batch.ids[lasts])]):
            columns[name] = columns[name].copy()
            columns[name][stale] = IGNORED_LABEL
    return replace(batch, columns=columns)


@frozen
class Shaping:
    writer: Writer
    dtype: Dtype
    carried: Carried
    rows: Rows | None

    def taken(self, documents: Documents, loss: Scheme | None) -> Batch:
        """`loss` is given where the writer has its own way of saying what is trained."""
        section = documents.section
        batch = documents.batch if "sequences" in self.writer.holds else documents.bare
        batch = _without_outlook(batch, section.scheme) if section.packing is Packing.RUN_ON else batch
        batch = carrying.with_plain_loss(batch, [loss]) if loss else batch
        fields = batch.fields.select(self.carried.fields) if batch.fields is not None and self.carried.fields else None
        batch = carrying.as_carried(replace(batch, fields=fields), self.carried)
        return stored_as(batch, self.dtype, section.conventions.sentinel)

    def laid_out(self, batch: Batch) -> Batch:
        if self.rows and self.rows.packing is Packing.FITTED:
            return self.rows.fitted(batch.as_documents(), self.carried)
        return batch
