"""`convert`: the same ids in another layout or dtype, merged or split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shardlens import formats, tokenizers
from shardlens.dataset import opened, parts
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, parse_dtype, sentinel_of
from shardlens.storage import manifest
from shardlens.tokenizers.identification.ranking import same_text
from shardlens.transforms import carrying, inputs, plan
from shardlens.transforms.packers import Packer, Splitter
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 23


@dataclass(frozen=True)
class ConvertOptions:
    paths: Sequence[str]
    output: str
    format: str = "megatron"
    dtype: str | None = None
    max_tokens: int | None = None
    tokenizer: str | None = None
    eos: str | None = None
    source_dtype: str | None = None
    force: bool = False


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
            "Choose a wider --dtype, or a format that has one.",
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


def _convert_part(part: parts.Part, dtype: Dtype, writer: Writer, carried: Carried) -> Batch:
    batch = stored_as(carrying.as_carried(part.located()[1], carried), dtype, part.marks.sentinel)
    return batch.as_documents() if "documents" in writer.holds and "sequences" not in writer.holds else batch


def _tasks(group: Sequence[Opened], dtype: Dtype, writer: Writer, carried: Carried) -> Iterator[Task]:
    # The BOS or overlap that rows start with are ids like any other here.
    shards = [
        (carrying.needed(source.shard, carried), replace(source.marks, row_bos=False, row_overlap=False))
        for source in group
    ]
    for segment in parts.segments(shards, keep_rows="sequences" in writer.holds):
        yield Task(segment, partial(_convert_part, dtype=dtype, writer=writer, carried=carried))


def _require_alike(group: Sequence[Opened], writer: Writer, force: bool) -> None:
    first = next((source for source in group if source.profile), None)
    for source in group if first and not force else ():
        if first and first.profile and source.profile and not same_text(first.profile, source.profile):
            raise ShardlensError(
                f"{first.shard.path} is from {first.profile.label}, but "
                f"{source.shard.path} from {source.profile.label}.",
                "Retokenize one of them first, or merge them anyway with --force.",
            )
    if group[0].shard.modes and "modes" not in writer.holds:
        raise ShardlensError(
            f"{writer.name} can't mark which sequences are images, so they would be taken for ids.",
            "Use --format megatron.",
        )


def _losses(group: Sequence[Opened], writer: Writer) -> Iterator[str]:
    shards = [source.shard for source in group]
    held = [kind for kind in ("sequences", "documents") if kind in writer.holds]
    if not held and any(shard.index for shard in shards):
        yield (
            f"{writer.name} can't hold sequence or document boundaries; only the end marks "
            "among the ids separate the documents."
        )
    elif len(held) == 1 and any(shard.documents not in (None, 0, shard.boundaries.count) for shard in shards):
        yield f"{writer.name} holds only the boundaries of {held[0]}; the source has both sequences and documents."
    if held and any(source.shard.index is None and source.marks.separator is None for source in group):
        yield (
            "No end mark is known for an input without an index, so it became one document. Name one with --eos or -t."
        )


def recorded_tokenizer(source: Opened) -> dict[str, str] | None:
    """What the user or the source's own records say. A tokenizer that was only identified is a guess."""
    record = manifest.if_readable(source.shard.data.name)
    name = tokenizers.portable(source.profile.name) if source.profile and not source.identified else None
    if record and record.tokenizer and name in (None, record.tokenizer):
        return dict(record.content["tokenizer"])
    name = name or source.shard.stated_tokenizer
    return {"name": name} if name else None


def plan_convert(options: ConvertOptions, pool: Pool, quick: bool = False) -> Plan:
    name = options.format.lower().replace(".", "")
    if name not in formats.WRITERS:
        raise ShardlensError(f"There is no format '{options.format}'.", f"Use one of {', '.join(formats.WRITERS)}.")
    plan.require_positive(max_tokens=options.max_tokens)
    writer, spec = formats.WRITERS[name], tokenizers.spec_of(options.tokenizer or "", eos=options.eos)
    if options.dtype and parse_dtype(options.dtype).name not in writer.dtypes:
        raise ShardlensError(
            f"Readers of {name} don't accept {options.dtype}.", f"Use one of {', '.join(writer.dtypes)}."
        )
    shards = opened.shards_at(options.paths, parse_dtype(options.source_dtype) if options.source_dtype else None)
    checked = [inputs.healthy(shard, spec, pool, options.force, quick) for shard in shards]
    outputs, notes = [], list[str]()
    for folder, stem, group in inputs.by_output(checked, options.output):
        _require_alike(group, writer, options.force)
        members = [source.shard for source in group]
        carried = carrying.carried_by(writer, members)
        notes += [*_losses(group, writer), *carrying.losses(writer, members, carried)]
        dtype = parse_dtype(options.dtype) if options.dtype else default_dtype([s.dtype for s in members], writer)
        outputs.append(
            Output(
                folder=folder,
                carried=carried,
                writer=writer,
                dtype=dtype,
                packer=Splitter(stem, options.max_tokens) if options.max_tokens else Packer(stem),
                tasks=partial(_tasks, group, dtype, writer, carried),
                part_size=PART_TOKENS,
                size=sum(shard.readable_tokens for shard in members),
                inputs=inputs.files_of(members),
                settings={"separators": [source.marks.separator for source in group], "read_as": options.source_dtype},
                tokenizer=recorded_tokenizer(group[0]),
            )
        )
    return Plan(outputs, "tokens", list(dict.fromkeys(notes)))
