"""MMIDIDX: the pair that Megatron, NeoX, MiniLLM, Yuan and fairseq write."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats import pairs
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.boundaries import Lengths, Pointers
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, StoredArray

MAGIC = b"MMIDIDX\0\0"
_START = struct.Struct("<9sQBQ")  # magic, version, dtype code, sequences
_I4, _I8 = np.dtype("<i4"), np.dtype("<i8")


def _is_fairseq(index: Source, count: int) -> bool:
    """The size decides. In a damaged file, so does where the first pointer, always 0, lies."""
    if index.size in (26, 26 + 12 * count) and count < 2:
        return index.size == 26 + 12 * count
    table = StoredArray(index, 26, _I8, 1)
    documents = table.at(0) if len(table) else 0
    if index.size in (34 + 12 * count + 8 * documents, 34 + 13 * count + 8 * documents) and documents > 0:
        return False
    if index.size == 26 + 12 * count and not index.read(26 + 4 * count, 8).any():
        return True
    return not 0 <= documents < 1 << 32  # two lengths stand there


def _pointer_unit(pointers: StoredArray, lengths: StoredArray) -> int | None:
    """Bytes per id according to the pointers, whatever the dtype code says."""
    steps = np.diff(pointers.read(0, 4096))
    sizes = lengths.read(0, len(steps))
    for unit in (1, 2, 4, 8):
        if np.sum((steps == sizes.astype(np.int64) * unit) & (sizes > 0)) > np.sum(sizes > 0) / 2:
            return unit
    return None


def read_index(index: Source) -> Shard:
    if index.size < _START.size:
        return pairs.without_index(index, "mmididx", pairs.index_cut(index, None))
    _, version, code, count = _START.unpack(index.head(_START.size))
    dtype = pairs.dtype_of_code(code)
    if version != 1 or dtype is None:
        what = f"has version {version} and dtype code {code}, where writers use version 1 and codes 1 to 10"
        return pairs.without_index(index, "mmididx", pairs.inconsistent(index, what))
    fairseq = _is_fairseq(index, count)
    if not fairseq and index.size < 34:
        return pairs.without_index(index, "mmididx", pairs.index_cut(index, None), dtype)

    lengths = StoredArray(index, 26 if fairseq else 34, _I4, count)
    pointers = StoredArray(index, lengths.end, _I8, count)
    table = StoredArray(index, pointers.end, _I8, 0 if fairseq else StoredArray(index, 26, np.dtype("<u8"), 1).at(0))
    unit = _pointer_unit(pointers, lengths)
    if dtype.kind == "f" and unit in (4, 8):  # dialects disagree on which float each code means
        dtype = np.dtype(f"<f{unit}")
    multimodal = not fairseq and count > 0 and index.size == table.end + count
    shard = Shard(
        index.name,
        "mmididx",
        index,
        dtype,
        None,
        declared_sequences=count,
        files=(index,),
        dialect="fairseq" if fairseq else "megatron-multimodal" if multimodal else "megatron",
        document_starts=table if not fairseq and len(table) == table.declared else None,
        modes=StoredArray(index, table.end, np.dtype("i1"), count) if multimodal else None,
    )
    if index.size < table.end:
        shard = shard.with_defect(pairs.index_cut(index, table.end))
    elif index.size > table.end and not multimodal:
        what = f"has {index.size - table.end:,} bytes more than its header calls for"
        shard = shard.with_defect(pairs.inconsistent(index, what, extra_bytes=index.size - table.end))
    return _with_boundaries(shard, pointers, lengths, unit or dtype.itemsize)


def _with_boundaries(shard: Shard, pointers: StoredArray, lengths: StoredArray, unit: int) -> Shard:
    count = lengths.declared
    if len(pointers) == count:
        end = pointers.at(count - 1) // unit + lengths.at(count - 1) if count else 0
        return replace(shard, index=Pointers(count, pointers, lengths, unit, end), tokens=end)
    known = Lengths.of(lengths, len(lengths))
    return replace(shard, index=known, tokens=known.offset(count) if known.count == count else None)


def as_floats_that_fit(shard: Shard) -> Dtype:
    """With a single sequence the pointers say nothing, and the `.bin` size tells the floats apart."""
    other = np.dtype(f"<f{12 - shard.width}")
    return other if shard.tokens and shard.data.size == shard.tokens * other.itemsize else shard.dtype


def _finish(staged: Staged) -> dict[str, Path]:
    documents = staged.count("documents") if staged.records_documents else 0
    with staged.file("idx").open("wb") as out:
        out.write(_START.pack(MAGIC, 1, pairs.code_of_dtype(staged.dtype), staged.count("ends")))
        out.write(struct.pack("<Q", documents + 1))
        for lengths, _ in staged.sequences():
            if lengths.max() >= 2**31:
                raise ShardlensError(
                    f"A sequence of {lengths.max():,} tokens is more than this index can describe.",
                    "Name the end mark with --eos so that it can be cut into documents, or use another format.",
                )
            out.write(lengths.astype(_I4).data)
        for lengths, ends in staged.sequences():
            out.write(((ends - lengths) * staged.dtype.itemsize).astype(_I8).data)
        out.write(bytes(8))
        for ends in staged.column("documents") if documents else ():
            out.write(ends.astype(_I8).data)
        if staged.file("modes").exists():
            out.write(staged.file("modes").read_bytes())
    return {".bin": staged.file("ids"), ".idx": staged.file("idx")}


WRITER = Writer(
    (".bin", ".idx"),
    _finish,
    ("uint16", "int32", "int64", "int16", "uint8", "int8"),
    "sequences and documents",
)
