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
from shardlens.formats import flat
from shardlens.formats.staged import Writer
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, parse_dtype, sentinel_of
from shardlens.tokenizers.identification.ranking import same_text
from shardlens.transforms import inputs, plan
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


def _convert_part(part: parts.Part, dtype: Dtype, keeps: str) -> Batch:
    batch = stored_as(part.located()[1], dtype, part.marks.sentinel)
    return batch.as_documents() if keeps == "documents" else batch


def _tasks(group: Sequence[Opened], dtype: Dtype, writer: Writer) -> Iterator[Task]:
    # The BOS or overlap that rows start with are ids like any other here.
    shards = [(source.shard, replace(source.marks, row_bos=False, row_overlap=False)) for source in group]
    for segment in parts.segments(shards, keep_rows="sequences" in writer.keeps):
        yield Task(segment, partial(_convert_part, dtype=dtype, keeps=writer.keeps))


def _require_alike(group: Sequence[Opened], name: str, force: bool) -> None:
    first = next((source for source in group if source.profile), None)
    for source in group if first and not force else ():
        if first and first.profile and source.profile and not same_text(first.profile, source.profile):
            raise ShardlensError(
                f"{first.shard.path} is from {first.profile.label}, but "
                f"{source.shard.path} from {source.profile.label}.",
                "Retokenize one of them first, or merge them anyway with --force.",
            )
    if len({(bool(s.shard.labels or s.shard.loss_mask), s.shard.modes is None) for s in group}) > 1:
        raise ShardlensError("Only some of the inputs have labels or images.", "Convert those separately.")
    if group[0].shard.modes and name != "megatron":
        raise ShardlensError(
            f"{name} can't mark which sequences are images, so they would be taken for ids.",
            "Use --format megatron.",
        )


def _losses(group: Sequence[Opened], name: str, writer: Writer) -> Iterator[str]:
    shards = [source.shard for source in group]
    if not writer.keeps and any(shard.index for shard in shards):
        yield (
            f"{name} can't hold sequence or document boundaries; only the end marks "
            "among the ids separate the documents."
        )
    elif (
        any((shard.documents or shard.boundaries.count) != shard.boundaries.count for shard in shards)
        and " and " not in writer.keeps
    ):
        yield f"{name} holds only the boundaries of {writer.keeps}; the source has both sequences and documents."
    if any(shard.labels or shard.loss_mask for shard in shards) and name not in ("megatron", "datatrove"):
        yield f"{name} can't hold labels or a loss mask; they are left out."
    if writer.keeps and any(source.shard.index is None and source.marks.separator is None for source in group):
        yield (
            "No end mark is known for an input without an index, so it became one document. Name one with --eos or -t."
        )


def recorded_tokenizer(source: Opened) -> dict[str, str] | None:
    """What the user or the source's own records say. A tokenizer that was only identified is a guess."""
    record = flat.recorded(source.shard.data.name)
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
        _require_alike(group, name, options.force)
        notes += _losses(group, name, writer)
        members = [source.shard for source in group]
        dtype = parse_dtype(options.dtype) if options.dtype else default_dtype([s.dtype for s in members], writer)
        outputs.append(
            Output(
                folder=folder,
                format=name,
                writer=writer,
                dtype=dtype,
                packer=Splitter(stem, options.max_tokens) if options.max_tokens else Packer(stem),
                tasks=partial(_tasks, group, dtype, writer),
                part_size=PART_TOKENS,
                size=sum(shard.readable_tokens for shard in members),
                inputs=inputs.files_of(members),
                settings={"separators": [source.marks.separator for source in group], "read_as": options.source_dtype},
                tokenizer=recorded_tokenizer(group[0]),
            )
        )
    return Plan(outputs, "tokens", list(dict.fromkeys(notes)))
