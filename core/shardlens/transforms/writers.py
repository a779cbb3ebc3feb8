"""Which writer, dtype and packer an output gets, and what they can't hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shardlens import formats
from shardlens.dataset.members import Member
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, Shard, parse_dtype, sentinel_of
from shardlens.tokenizers.identification.ranking import same_text
from shardlens.transforms.packers import FolderPacker, Packer, Splitter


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
