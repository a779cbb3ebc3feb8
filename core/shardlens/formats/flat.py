"""Bare ids with no header: nanoGPT, and Dolma or OLMo, whose `.npy` has a `.csv.gz` of documents beside it."""

import gzip
import io
import zlib
from array import array
from dataclasses import replace

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import finding
from shardlens.formats import pairs, width
from shardlens.formats.staged import Writer
from shardlens.shards.boundaries import Ends
from shardlens.shards.shard import Dtype, Shard, parse_dtype
from shardlens.storage import Source, StoredArray, manifest
from shardlens.storage.derived import InMemory


def with_inferred_width(shard: Shard, dtype: Dtype | None) -> Shard:
    if dtype is not None:
        return replace(shard, dtype=dtype, width_evidence=None)
    content = width.sample_bytes(shard.data)
    found, evidence = width.infer_width(content)
    return replace(shard, dtype=width.dtype_of_width(found, content), width_evidence=evidence)


def _with_dolma_table(shard: Shard, table: Source) -> Shard:
    ends, defect = array("q"), None
    try:
        with gzip.open(io.BytesIO(table.head(table.size))) as rows:
            while row := rows.readline(1 << 16):
                if row.strip():
                    start, end = map(int, row.removeprefix(b"\xef\xbb\xbf").split(b",")[:2])
                    if start != (ends[-1] if ends else 0) or end < start:
                        raise ValueError
                    ends.append(end)
    except EOFError:
        message = f"{storage.file_name(table.name)} ends early, after {len(ends):,} documents."
        defect = finding("idx-truncated", message, "Copy it again.")
    except (ValueError, OverflowError, OSError, zlib.error):
        defect = pairs.inconsistent(table, f"has a row {len(ends) + 1:,} that does not go on from the one before")
    column = StoredArray(InMemory.of(table.name, ends.tobytes()), 0, np.dtype("i8"), len(ends))
    return replace(
        shard,
        index=Ends(len(ends), column),
        declared_sequences=len(ends),
        sequences_are_documents=True,
        tokens=None if defect else ends[-1] if ends else 0,
        dialect="dolma",
        files=(*shard.files, table),
        defects=(defect,) if defect else (),
    )


def recorded(path: str) -> manifest.Manifest | None:
    """A damaged manifest must not keep the shard from opening; the check reports it."""
    try:
        return manifest.read(path)
    except ShardlensError:
        return None


def read(path: str, data: Source, dtype: Dtype | None) -> Shard:
    record = recorded(path)
    if dtype is None and record and record.sizes.get(storage.file_name(path)) == data.size:
        dtype = parse_dtype(record.dtype)
    shard = with_inferred_width(Shard(data.name, "flat", data, np.dtype("<u2"), None, files=(data,)), dtype)
    if table := storage.find_optional(storage.sibling(path, f"{shard.stem}.csv.gz")):
        return _with_dolma_table(shard, table)
    return replace(shard, tokens=shard.stored_tokens, declared_sequences=1)


WRITER = Writer(
    (".bin",),
    lambda staged: {".bin": staged.file("ids")},
    ("uint16", "uint32", "int32", "int64", "uint8"),
    "",
)
