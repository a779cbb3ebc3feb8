"""A file that is compressed as a whole."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from shardlens import wording
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import cache
from shardlens.formats.tables.decoding import LARGEST_DECODED
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import Source

CODECS = {"zstd": "zstd", "gz": "gzip", "bz2": "bz2", "br": "brotli", "snappy": "snappy"}  # by the files' endings
_STEP = 1 << 17  # a zstd block; of a cut file, what the failing read had unpacked is lost
_LARGEST_BLOCK = 1 << 20  # of bzip2, which gives nothing before a block is whole
_LONGEST_VARINT = 5


class Ending(Enum):
    WHOLE = auto()  # or as far as the limit
    CUT = auto()
    DAMAGED = auto()


class Content(NamedTuple):
    data: Array
    ending: Ending

    @property
    def nbytes(self) -> int:
        return self.data.nbytes


def _snappy(packed: bytes, limit: int) -> Content:
    """It has no stream, and starts with its size."""
    import pyarrow as pa

    size = 0
    for place, byte in enumerate(packed[:_LONGEST_VARINT]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    try:
        if size <= LARGEST_DECODED:
            return Content(np.frombuffer(pa.decompress(packed, size, "snappy"), np.uint8)[:limit], Ending.WHOLE)
    except (pa.ArrowException, OSError):
        pass
    return Content(np.zeros(0, np.uint8), Ending.DAMAGED)


def _unpacked(packed: Array, codec: str, limit: int) -> Content:
    import pyarrow as pa

    if codec == "snappy":
        return _snappy(packed.tobytes(), limit)
    found, size, ending = np.empty(limit, np.uint8), 0, Ending.WHOLE
    try:
        with pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(packed)), codec) as stream:
            while size < limit and (more := stream.readinto(found[size : size + _STEP].data)):
                size += more
    except (pa.ArrowException, OSError) as error:
        ending = Ending.CUT if "truncated" in str(error).lower() else Ending.DAMAGED
    return Content(found[:size], ending)


def unpacked(file: Source, codec: str, limit: int) -> Content:
    """Its first `limit` bytes at most."""
    if max(limit, file.size) > LARGEST_DECODED:
        what = f"a compressed file of over {wording.size(LARGEST_DECODED)}, which must be unpacked whole"
        raise layout(what, "Unpack it, or write it again in smaller files.").refusal(file.name)

    def unpack() -> Content:
        packed = cache.kept(file, lambda: file.read(0, file.size)) if file.seeks else file.read(0, file.size)
        return _unpacked(packed, codec, limit)

    return cache.kept((file, codec, limit), unpack, is_whole_file=True)


def head(file: Source, codec: str, size: int) -> bytes:
    """Of a file of any size."""
    return _unpacked(file.read(0, _LARGEST_BLOCK), codec, size).data.tobytes()


@frozen
class Unpacked(Source):
    file: Source
    codec: str
    limit: int

    def _read(self, offset: int, count: int) -> Array:
        return unpacked(self.file, self.codec, self.limit).data[offset : offset + count]
