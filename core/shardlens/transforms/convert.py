"""`convert`: the same ids in another layout or dtype, merged or split."""

from collections.abc import Iterator, Sequence
from functools import partial

from shardlens.dataset import parts
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, Shard, parse_dtype
from shardlens.transforms import carrying, tokenizer_names
from shardlens.transforms.inputs import Inputs, recorded_tokenizer
from shardlens.transforms.plan import Output, Plan, Task
from shardlens.transforms.writers import (
    default_dtype,
    lost_boundaries,
    packer_for,
    require_one_tokenizer,
    stored_as,
)

PART_TOKENS = 1 << 23  # ids are only copied, so large parts cost little memory


def _convert_part(part: parts.Part, dtype: Dtype, writer: Writer, carried: Carried, schemes: Sequence[Scheme]) -> Batch:
    batch = carrying.with_plain_loss(part.located()[1], schemes) if schemes else part.located()[1]
    batch = stored_as(carrying.as_carried(batch, carried), dtype, part.conventions.sentinel)
    return batch.as_documents() if "documents" in writer.holds and "sequences" not in writer.holds else batch


def _tasks(group: Sequence[Member], dtype: Dtype, writer: Writer, carried: Carried) -> Iterator[Task]:
    schemes = {member.shard.path: carrying.scheme_of(member) for member in group if carried.is_derived}
    if len({scheme.is_shifted for scheme in schemes.values()}) > 1:
        raise ShardlensError(
            "Only some of the inputs have labels or a mask that speak of the next token.", "Convert those separately."
        )

    def needed(shard: Shard) -> Shard:
        wanted = schemes.get(shard.path, carried)
        return shard.with_columns(wanted.columns, wanted.fields)

    work = partial(_convert_part, dtype=dtype, writer=writer, carried=carried)
    return (
        Task(segment.parts, partial(work, schemes=[schemes[shard.path] for shard in segment.shards if schemes]))
        for segment in parts.stored_segments(group, needed, "sequences" in writer.holds)
    )


def _kept_fill(group: Sequence[Member]) -> Iterator[str]:
    if fill := sum(member.conventions.fill_of(member.shard) for member in group):
        yield f"The {fill:,} ids that fill up the last file are kept, like all others. To drop them, use repair."


def plan_convert(
    inputs: Inputs, output: str, writer: Writer, dtype: str | None, max_tokens: int | None, pool: Pool, quick: bool
) -> Plan:
    inputs.require_healthy(inputs.dataset.members, pool, quick)
    outputs, notes, destinations = [], inputs.notes, inputs.destinations(output)
    for found in destinations.for_writer(writer):
        group = found.members
        if not inputs.force:
            require_one_tokenizer(group)
        shards = [member.shard for member in group]
        written = parse_dtype(dtype) if dtype else default_dtype([shard.dtype for shard in shards], writer)
        carried = carrying.carried_by(writer, shards, written)
        if not inputs.force:
            carrying.require_loss_kept(writer, shards, carried)
        notes += [*destinations.notes_on(group), *lost_boundaries(group, writer), *_kept_fill(group)]
        notes += carrying.losses(writer, shards, carried)
        tokenizer = recorded_tokenizer(shards[0], group[0].stated)
        notes += [*carrying.other_dialect(writer, shards), *tokenizer_names.caveats(writer, tokenizer)]
        outputs.append(
            Output(
                folder=found.folder,
                writer=writer,
                dtype=written,
                packer=packer_for(writer, found.stem, max_tokens),
                tasks=partial(_tasks, group, written, writer, carried),
                part_size=PART_TOKENS,
                settings=inputs.settings(group),
                tokenizer=tokenizer,
                members=group,
                carried=carried,
                place=found.place,
            )
        )
    return Plan(outputs, "tokens", list(dict.fromkeys(notes)))
