"""A true `.npy`: one run of ids, or a row for each sequence."""

import io
import math
import tokenize
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import side_arrays, width
from shardlens.formats.recognition.kinds import Kind, Nature, layout
from shardlens.shards.boundaries import Rows
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source

_LONGEST_HEADER = 1 << 14  # NumPy refuses one of over 10,000 bytes
_LARGEST_SHAPE = 2**60  # its bytes could no longer be counted in an int64
_UNREAD = Layout("npy")


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: Dtype
    size: int  # in bytes


def header_of(data: Source) -> Header | None:
    """None where it is cut or damaged."""
    header = io.BytesIO(data.head(_LONGEST_HEADER))
    try:
        major, _ = np.lib.format.read_magic(header)
        parse = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        return Header(*parse(header), header.tell())
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
        return None


def _read(file: File) -> Shard:
    data = file.source
    if (header := header_of(data)) is None:
        message = "The file's NumPy header is cut short or damaged."
        return Shard.unreadable(data.name, finding("bin-truncated", message, "Download it again."), _UNREAD)
    shape, by_column, dtype, start = header
    tokens = math.prod(shape)
    if dtype.hasobject or min(shape, default=0) < 0 or max((tokens, *shape)) >= _LARGEST_SHAPE:
        name = "a NumPy array of pickled objects" if dtype.hasobject else f"a NumPy array of shape {shape}"
        return Shard.unreadable(data.name, Kind(name, Nature.IMPOSTOR).fault(data), _UNREAD)
    if dtype.kind not in "iu" or not shape:
        advice = "If it holds ids, save them as an array of integers."
        raise Kind(f"a NumPy array of {dtype}, shape {shape}", Nature.UNRELATED, advice).refusal(data.name)
    if by_column and tokens > max(shape):
        raise layout("a NumPy array stored by column", "Save it again with numpy.ascontiguousarray.").refusal(data.name)
    sample = partial(width.sample_of, data, start, min(tokens * dtype.itemsize, data.size - start))
    name, is_flat = storage.file_name(data.name), len(shape) == 1
    if file.dtype is None and (kind := side_arrays.of_array(name, is_flat, cache(sample), dtype)):
        raise kind.refusal(data.name)
    rows = Rows(tokens // shape[-1], shape[-1]) if len(shape) > 1 and tokens else None
    ids = Column(data, dtype, start)
    return Shard(data.name, Layout("npy", "numpy"), (ids,), (data,), tokens, rows.count if rows else 1, rows)


FORMAT = Format(_read, (".npy",), (b"\x93NUMPY",))
