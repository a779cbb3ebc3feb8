"""A true `.npy`: one run of ids, or a row for each sequence."""

import io
import math
import tokenize

import numpy as np

from shardlens.findings import finding
from shardlens.formats.other_files import not_a_shard
from shardlens.shards.boundaries import Rows
from shardlens.shards.shard import Shard
from shardlens.storage import Source

MAGIC = b"\x93NUMPY"


def read(data: Source) -> Shard:
    header = io.BytesIO(data.head(1 << 14))
    try:
        major, _ = np.lib.format.read_magic(header)
        parse = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = parse(header)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
        message = "The file's NumPy header is cut short or damaged."
        return Shard.unreadable(data.name, "npy", finding("bin-truncated", message, "Download it again."))
    tokens = math.prod(shape)
    if dtype.kind not in "iu" or not shape or min(shape) < 0 or max(tokens, *shape) >= 2**60:
        kind = "a NumPy array of pickled objects" if dtype.hasobject else f"a NumPy array of {dtype}, shape {shape}"
        return Shard.unreadable(data.name, "npy", not_a_shard(data, kind))
    if by_column and tokens > max(shape):
        advice = "Save it again with numpy.ascontiguousarray."
        return Shard.unreadable(data.name, "npy", not_a_shard(data, "a NumPy array stored by column", advice))
    rows = Rows(tokens // shape[-1], shape[-1]) if len(shape) > 1 and tokens else None
    return Shard(
        path=data.name,
        format="npy",
        data=data,
        dtype=dtype,
        tokens=tokens,
        index=rows,
        declared_sequences=rows.count if rows else 1,
        dialect="numpy",
        header_bytes=header.tell(),
        files=(data,),
    )
