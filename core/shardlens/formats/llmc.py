"""llm.c: a 1024-byte header, then ids."""

import struct
from pathlib import Path

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.findings import finding
from shardlens.formats.format import File, Format
from shardlens.formats.staged import Staged, Writer
from shardlens.phrases import phrase
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard

_HEADER_BYTES = 1024
_MAGIC_AND_VERSION = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
_DTYPES = {struct.pack("<i", magic): name for name, (magic, _) in _MAGIC_AND_VERSION.items()}
_START = struct.Struct("<iiI")  # magic, version, tokens
_LAYOUT = Layout("llmc", "llm.c", rewritten_as="llmc", marks_lead=True)


def _read(file: File) -> Shard:
    data, head = file.source, file.source.head(_START.size)
    if len(head) < _START.size:
        message = f"The file ends after {data.size} bytes, inside its llm.c header."
        return Shard.unreadable(data.name, finding("bin-truncated", message, "Download it again."), Layout("llmc"))
    ids = Column(data, np.dtype(_DTYPES[head[:4]]), _HEADER_BYTES)
    return Shard(data.name, _LAYOUT, (ids,), (data,), tokens=_START.unpack(head)[2], declared_sequences=1)


def _finish(staged: Staged) -> dict[str, Path]:
    if (tokens := staged.count("ids")) > np.iinfo(np.int32).max:
        raise ShardlensError(
            f"An llm.c header can't count {tokens:,} tokens.", phrase("Split the output with {@max_tokens:100000000}.")
        )
    with staged.file("ids").open("r+b") as out:
        out.write(_START.pack(*_MAGIC_AND_VERSION[staged.dtype.name], tokens))
    return {".bin": staged.file("ids")}


_WRITER = Writer(
    "llmc", (".bin",), _finish, tuple(_MAGIC_AND_VERSION), header_bytes=_HEADER_BYTES, misread_with=(".idx",)
)
FORMAT = Format(_read, (".bin",), tuple(_DTYPES), writers=(_WRITER,))
