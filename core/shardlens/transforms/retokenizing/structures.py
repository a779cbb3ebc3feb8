"""What a retokenization keeps beside the text: rows or a stream, and which columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from shardlens.checks import columns
from shardlens.dataset import parts
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.members import Member
from shardlens.dataset.tuning import observation
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.columns import LABEL_DTYPE
from shardlens.shards.shard import Dtype, Shard
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import carrying, numbering
from shardlens.transforms.plan import Task
from shardlens.transforms.retokenizing.reencode import Translation, retokenize_part
from shardlens.transforms.retokenizing.reencode_examples import ExampleTranslation, Side, retokenize_examples

_COUNTS = re.compile(r"(?i)(^|_)(len|length|tokens|start|end|offset|idx|index|position)s?(_|$)")


def _has_numbers(field: Any) -> bool:
    """In a list of any depth, as `offset_mapping` has."""
    import pyarrow as pa

    while pa.types.is_nested(field.type) and not lists.number_lists([field]) and field.type.num_fields == 1:
        field = field.type.field(0)
    return bool(lists.number_lists([field]))


def _may_count_tokens(carried: Carried) -> Iterator[str]:
    integers = (name for name in carried.fields if str(carried.schema.field(name).type).startswith(("int", "uint")))
    if names := [name for name in integers if _COUNTS.search(name) and name != numbering.ROW_LENGTH]:
        yield f"These columns are copied, so if they count tokens, those are still the old ones: {', '.join(names)}."


@frozen
class _Source:
    member: Member
    scheme: Scheme
    beside: dict[str, Side]

    @staticmethod
    def of(member: Member, tokenizer: Tokenizer, all_columns: bool) -> "_Source":
        def side(one: Member) -> Side:
            return Side(observation.observe(one.shard, one.conventions, one.profile, tokenizer).scheme, one.conventions)

        opened = columns.opened_others(member.shard, member.shard.path) if all_columns else {}
        others = {name: replace(member, shard=shard) for name, shard in opened.items()}
        return _Source(member, side(member).scheme, {name: side(other) for name, other in others.items()})

    @property
    def is_stream(self) -> bool:
        """Rows that repeat a BOS or an id can't be joined with their labels, so those stay rows."""
        found = self.member.conventions
        return (
            self.scheme.rows_run_on
            and found.packed
            and not (self.scheme.loss_columns and (found.row_bos or found.row_overlap))
        )

    @property
    def remade(self) -> dict[str, Dtype | None]:
        """The lists that are made anew. Those that hold ids need a type with room for the target's."""
        schemes = [self.scheme, *(side.scheme for side in self.beside.values())]
        names = [*self.scheme.counting, *(name for it in schemes for name in it.columns)]
        of_ids = [*self.beside, *(column.name for it in schemes for column in it.loss if column.holds_ids)]
        return dict.fromkeys(names, None) | dict.fromkeys(of_ids, LABEL_DTYPE)

    @property
    def view(self) -> Shard:
        """With all that can be made anew or holds for whole rows. Other lists of numbers may go by the old tokens."""
        shard, scheme = self.member.shard, self.scheme
        if self.is_stream:
            return shard.with_columns(scheme.loss_columns)
        table, remade = shard.table, {*self.remade, *[scheme.other_labels] * (scheme.other_task == observation.CLASSES)}
        fields = (
            [it for it in table.fields if it in remade or not _has_numbers(table.schema.field(it))] if table else []
        )
        return shard.with_columns(scheme.columns, tuple(fields))


@frozen
class Structure:
    members: Sequence[Member]
    sources: Sequence[_Source]  # none where only the ids are written
    carried: Carried
    notes: Sequence[str]

    @staticmethod
    def of(members: Sequence[Member], writer: Writer, tokenizer: Tokenizer, all_columns: bool) -> "Structure":
        is_table, has_loss = "any column" in writer.holds, [bool(it.tuning.scheme.loss_columns) for it in members]
        if len(set(has_loss)) > 1:
            raise ShardlensError("Only some of the inputs have labels.", "Retokenize those separately.")
        sources = [_Source.of(it, tokenizer, all_columns and is_table) for it in members if has_loss[0] or is_table]
        if len({source.is_stream for source in sources}) > 1:
            raise ShardlensError("Only some of the inputs are packed into rows.", "Retokenize those separately.")
        carried = carrying.carried_by(writer, [source.view for source in sources]) if sources else Carried()
        if has_loss[0] and not is_table:
            carried = carrying.derived(writer)
        elif sources:
            carrying.require_loss_kept(writer, [source.view for source in sources], carried, is_remade=True)
            carried = carrying.with_room(carried, sources[0].remade)
        kept = {*carried.columns, *carried.fields}
        kept |= {name for source in sources for name in source.scheme.loss_columns if carried.is_derived}
        lost = list(
            dict.fromkeys(name for member in members for name in carrying.names(member.shard) if name not in kept)
        )
        why = "they go by the old tokens or rows" if is_table else f"{writer.name} can't hold them"
        notes = [*[carrying.left_out(lost, why)] * bool(lost), *_may_count_tokens(carried)]
        return Structure(members, sources if is_table or carried.columns else (), carried, notes)

    def require_labels_kept(self) -> None:
        """An output without them would be of no use."""
        for member in self.members:
            if (scheme := member.tuning.scheme).other_task and scheme.other_labels not in self.carried.fields:
                raise ShardlensError(
                    f"The labels of {member.shard.path} are {scheme.other_task}, which can't be carried over.",
                    phrase("Tokenize the examples again. For the ids without the labels, {+force}."),
                )

    @property
    def keeps_rows(self) -> bool:
        return any(not source.is_stream for source in self.sources)

    def tasks(self, how: Translation) -> Iterator[Task]:
        if self.keeps_rows:
            for source in self.sources:
                work = ExampleTranslation(how, source.scheme, source.beside, self.carried)
                segment = Indexed(source.view, source.member.conventions)
                yield Task(segment.parts, partial(retokenize_examples, work=work))
        elif self.sources and self.carried.columns:
            for _, alike in groupby(self.sources, lambda source: source.scheme.loss_columns):
                sources = list(alike)
                scheme = sources[0].scheme.for_documents()
                of_documents = partial(retokenize_examples, work=ExampleTranslation(how, scheme, {}, self.carried))
                segments = parts.text_segments([source.member for source in sources], also=scheme.loss_columns)
                yield from (Task(it.parts, of_documents) for it in segments)
        else:
            yield from (Task(it.parts, partial(retokenize_part, how=how)) for it in parts.text_segments(self.members))
