"""`convert`: the same ids in another layout or dtype, merged or split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shardlens import formats
from shardlens.dataset import parts
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, Shard, parse_dtype, sentinel_of
from shardlens.tokenizers.identification.ranking import same_text
from shardlens.transforms import carrying, tokenizer_names
from shardlens.transforms.inputs import Inputs, recorded_tokenizer
from shardlens.transforms.packers import FolderPacker, Packer, Splitter
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 23  # ids are only copied, so large parts cost little memory


def stored_as(batch: Batch, dtype: Dtype, sentinel: int | None) -> Batch:
    """In another dtype. MiniLLM's sentinel follows it; any other id that doesn't fit stops the job."""
    ids = batch.ids
    if ids.dtype == dtype or not len(ids):
        return replace(batch, ids=ids.astype(dtype, copy=False))
    is_sentinel = np.zeros(0, bool) if sentinel is None else ids == sentinel
    plain = ids if sentinel is None else np.where(is_sentinel, 0, ids)
    low, high, limits = int(plain.min()), int(plain.max()), np.iinfo(dtype)
    if low < limits.min or high > limits.max - (sentinel is not None):
        raise ShardlensError(
            f"The id {low if low < limits.min else high} does not fit {dtype.name}, and would silently become another.",
            "Write a wider dtype, or a format that has one.",
        )
    stored = plain.astype(dtype)
    stored[is_sentinel] = sentinel_of(dtype)
    return replace(batch, ids=stored)


def default_dtype(found: Sequence[Dtype], writer: Writer) -> Dtype:
    """The sources' own where the format has it, else the nearest one that it has."""
    widest = max(found, key=lambda dtype: dtype.itemsize)
    if widest.name in writer.dtypes and widest.kind != "f":
        return np.dtype(widest.name)
    wanted = 4 if widest.kind == "f" else max(widest.itemsize, 2)
    return min(map(np.dtype, writer.dtypes), key=lambda dtype: abs(dtype.itemsize - wanted))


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


def require_one_tokenizer(group: Sequence[Member]) -> None:
    known = [(member.shard, member.profile) for member in group if member.profile]
    for shard, profile in known:
        if not same_text(known[0][1], profile):
            raise ShardlensError(
                f"{known[0][0].path} is from {known[0][1].label}, but {shard.path} from {profile.label}.",
                phrase("Retokenize one of them first, or {+force} to merge them anyway."),
            )


def lost_boundaries(group: Sequence[Member], writer: Writer) -> Iterator[str]:
    shards = [member.shard for member in group]
    held = [kind for kind in ("sequences", "documents") if kind in writer.holds]
    if not held and any(shard.index for shard in shards):
        yield (
            f"{writer.name} can't hold sequence or document boundaries; only the end marks "
            "among the ids separate the documents."
        )
    elif len(held) == 1 and any(shard.documents not in (None, 0, shard.boundaries.count) for shard in shards):
        yield f"{writer.name} holds only the boundaries of {held[0]}; the source has both sequences and documents."
    if held and any(member.shard.index is None and member.conventions.separator is None for member in group):
        yield (
            phrase(
                "No end mark is known for an input without an index, so it became one document. "
                "Name one with {@eos} or {@tokenizer}."
            )
        )


def _kept_fill(group: Sequence[Member]) -> Iterator[str]:
    if fill := sum(member.conventions.fill_of(member.shard) for member in group):
        yield f"The {fill:,} ids that fill up the last file are kept, like all others. To drop them, use repair."


def packer_for(writer: Writer, stem: str, max_tokens: int | None = None) -> Packer:
    if writer.folder:
        return FolderPacker(max_tokens=max_tokens)
    return Splitter(stem, max_tokens) if max_tokens else Packer(stem)


def writer_for(format: str, dtype: str | None) -> Writer:
    writer = formats.WRITERS.get(format.lower().replace(".", ""))
    if writer is None:
        raise ShardlensError(f"There is no format '{format}'.", f"Use one of {', '.join(formats.WRITERS)}.")
    if dtype and parse_dtype(dtype).name not in writer.dtypes:
        raise ShardlensError(
            f"Readers of {writer.name} don't accept {dtype}.", f"Use one of {', '.join(writer.dtypes)}."
        )
    return writer


def writer_like(format: str | None, first: Shard) -> Writer:
    return writer_for(format, None) if format else formats.WRITERS[first.layout.rewritten_as]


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
