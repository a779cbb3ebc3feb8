"""llm.c: a 1024-byte header, then ids."""

import struct
from pathlib import Path

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.findings import finding
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.shard import Shard
from shardlens.storage import Source

_HEADER_BYTES = 1024
_MAGIC_AND_VERSION = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
_DTYPES = {struct.pack("<i", magic): name for name, (magic, _) in _MAGIC_AND_VERSION.items()}
MAGICS = tuple(_DTYPES)


def read(data: Source) -> Shard:
    head = data.head(12)
    if len(head) < 12:
        message = f"The file ends after {data.size} bytes, inside its llm.c header."
        return Shard.unreadable(data.name, "llmc", finding("bin-truncated", message, "Download it again."))
    tokens = struct.unpack("<iiI", head)[2]
    dtype = np.dtype(_DTYPES[head[:4]])
    return Shard(
        path=data.name,
        format="llmc",
        data=data,
        dtype=dtype,
        tokens=tokens,
        index=None,
        declared_sequences=1,
        dialect="llm.c",
        header_bytes=_HEADER_BYTES,
        files=(data,),
    )


def _finish(staged: Staged) -> dict[str, Path]:
    if (tokens := staged.count("ids")) >= 2**31:
        raise ShardlensError(
            f"An llm.c header can't count {tokens:,} tokens.", "Split the output with --max-tokens 100000000."
        )
    with staged.file("ids").open("r+b") as out:
        out.write(struct.pack("<3i", *_MAGIC_AND_VERSION[staged.dtype.name], tokens))
    return {".bin": staged.file("ids")}


WRITER = Writer((".bin",), _finish, tuple(_MAGIC_AND_VERSION), "", _HEADER_BYTES)
