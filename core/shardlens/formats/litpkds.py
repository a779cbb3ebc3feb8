"""lit-gpt's and TinyLlama's packed files: a 24-byte header, then a chunk of ids. Documents run on across files."""

import re
import struct
from dataclasses import replace

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats import pairs
from shardlens.formats.format import File, Format
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard

_HEADER = struct.Struct("<7sQBQ")  # magic, version, dtype code, tokens
_NUMBERED = re.compile(r"(.*)_(\d{10})\.bin")
_TAIL_TOKENS = 1 << 16  # read at a time, from the end
_LAYOUT = Layout("litpkds")


def _last_run(shard: Shard) -> int:
    """How often the last id stands there in a row."""
    end = shard.readable_tokens
    last = shard.ids(end - 1, end)
    for stop in range(end, 0, -_TAIL_TOKENS):
        start = max(0, stop - _TAIL_TOKENS)
        if len(others := np.flatnonzero(shard.ids(start, stop) != last)):
            return end - start - int(others[-1]) - 1
    return end


def _read(file: File) -> Shard:
    data, head = file.source, file.source.head(_HEADER.size)
    if len(head) < _HEADER.size:
        message = f"The file ends after {data.size} bytes, inside its LITPKDS header."
        return Shard.unreadable(data.name, finding("bin-truncated", message, "Download it again."), _LAYOUT)
    _, version, code, tokens = _HEADER.unpack(head)
    if version != 1 or (dtype := pairs.dtype_of_code(code)) is None:
        what = f"has version {version} and dtype code {code}, which no writer produces"
        return Shard.unreadable(data.name, pairs.inconsistent(data, what), _LAYOUT)
    numbered = _NUMBERED.fullmatch(storage.file_name(data.name))
    prefix, number = (numbered[1], int(numbered[2])) if numbered else (storage.file_name(data.name), 0)
    layout = replace(_LAYOUT, series=storage.sibling(data.name, prefix), number=number)
    shard = Shard(data.name, layout, (Column(data, dtype, _HEADER.size),), (data,), tokens, declared_sequences=1)
    # The writer fills up the last file of each prefix.
    is_last = file.beside(f"{prefix}_{number + 1:010}.bin") is None
    return replace(shard, fill=_last_run(shard)) if is_last and shard.readable_tokens == tokens else shard


FORMAT = Format(_read, (".bin",), (b"LITPKDS",))
