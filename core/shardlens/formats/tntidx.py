"""TNTIDX: the older pair, which fairseq calls `lazy` or `cached`."""

import struct
from dataclasses import replace
from functools import partial

import numpy as np

from shardlens.formats import pairs
from shardlens.formats.format import File, Format
from shardlens.shards.boundaries import Ends, Pointers
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard
from shardlens.storage import Source, StoredArray

MAGIC = b"TNTIDX\0\0"
_START = struct.Struct("<8s5Q")  # magic, version, dtype code, width, sequences, size entries
_I8 = np.dtype("<i8")
_LAYOUT = Layout("tntidx", refusal="it has the older TNTIDX index, which Megatron-LM dropped in 2023")
_FAIRSEQ = replace(_LAYOUT, dialect="fairseq", rewritten_as="fairseq", id_offset=1)


def _read_index(index: Source) -> Shard:
    if index.size < _START.size + 8:
        return pairs.without_index(index, _LAYOUT, pairs.index_cut(index, None))
    _, version, code, width, count, size_entries = _START.unpack(index.head(_START.size))
    dtype = pairs.dtype_of_code(code)
    if version != 1 or dtype is None or width not in (1, 2, 4, 8):
        what = f"has version {version}, dtype code {code} and width {width}, which no writer produces"
        return pairs.without_index(index, _LAYOUT, pairs.inconsistent(index, what))
    if dtype.kind == "f" and width >= 4:
        dtype = np.dtype(f"<f{width}")
    # Megatron's count of document entries, at least 1, stands where fairseq has its first offset, 0.
    documents, *following = StoredArray(index, _START.size, np.dtype("<u8"), 2).read(0, 2).tolist()
    if count and not documents and following == [0]:
        what = "has zeros where it should say whether fairseq wrote it, which stores each id plus one"
        return pairs.without_index(index, _LAYOUT, pairs.inconsistent(index, what))
    starts = StoredArray(index, _START.size + (8 if documents else 0) + 8 * (count + 1), _I8, count + 1)
    sizes = StoredArray(index, starts.end, _I8, size_entries)
    table = StoredArray(index, sizes.end, _I8, documents)
    ends = StoredArray(index, starts.offset + 8, _I8, count)
    tokens = starts.at(count) if len(starts) > count else None
    shard = Shard(
        index.name,
        replace(_LAYOUT, dialect="megatron") if documents else _FAIRSEQ,
        (Column(index, dtype),),
        (index,),
        tokens,
        count,
        Ends(len(ends), ends) if len(starts) else None,
        document_starts=table if documents and len(table) == documents else None,
    )
    if index.size < table.end:
        return shard.with_defect(pairs.index_cut(index, table.end))
    if index.size > table.end:
        what = f"has {index.size - table.end:,} bytes more than its header calls for"
        shard = shard.with_defect(pairs.inconsistent(index, what))
    if size_entries == count and tokens is not None:
        return replace(shard, index=Pointers(count, starts, sizes, 1, tokens, in_bytes=False))
    return shard


def _read(file: File) -> Shard:
    return pairs.with_data(_read_index(file.source), file.path)


FORMAT = Format(_read, (".idx", ".bin"), (MAGIC,), partial(pairs.is_cut_magic, MAGIC))
