"""A member of a zip archive as a source. A deflated one is read from the nearest place that was passed before."""

import struct
import threading
import zipfile
import zlib
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.errors import Undecodable
from shardlens.formats.tables import cache
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import Source
from shardlens.storage.derived import Joined, Piece
from shardlens.storage.memory import remembering

METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the magic, and the sizes of the name and the extra field
_BLOCK, _READ = 1 << 22, 1 << 20  # bytes, unpacked and packed
_LASTING_PLACES, _RECENT_PLACES = 128, 16  # each takes 40 kB


class _Inflater:
    def __init__(self, member: "Inflated") -> None:
        self._member, self._lock = member, threading.Lock()
        self._stride = max(1, member.size // _BLOCK // _LASTING_PLACES)
        self._places: dict[int, tuple[Any, int]] = {0: (zlib.decompressobj(-zlib.MAX_WBITS), 0)}  # by block

    def _advance(self, number: int) -> bytes:
        member, (unpacker, position) = self._member, self._places[number]
        unpacker, found, wanted = unpacker.copy(), [], min(_BLOCK, member.size - number * _BLOCK)
        while wanted:
            packed = member.packed.read(position, _READ)
            try:
                found.append(unpacker.decompress(packed.data, wanted))
            except zlib.error:
                raise member.undecodable() from None
            if not found[-1] and (unpacker.eof or not len(packed)):
                raise member.undecodable()
            position, wanted = position + len(packed) - len(unpacker.unconsumed_tail), wanted - len(found[-1])
        self._places.pop(number + 1, None)
        self._places[number + 1] = (unpacker.copy(), position)
        for passed in [place for place in self._places if place % self._stride][:-_RECENT_PLACES]:
            del self._places[passed]
        return b"".join(found)

    def block(self, number: int) -> Array:
        with self._lock:
            for passed in range(max(place for place in self._places if place <= number), number):
                self._advance(passed)
            return np.frombuffer(self._advance(number), np.uint8)


_inflater = remembering(8)(_Inflater)


@frozen
class Inflated(Source):
    packed: Source

    def undecodable(self) -> Undecodable:
        return Undecodable(f"{storage.file_name(self.name)} can't be unpacked.", "Download or copy it again.")

    def _block(self, number: int) -> Array:
        return cache.kept((self, number), lambda: _inflater(self).block(number))

    def _read(self, offset: int, count: int) -> Array:
        numbers = range(offset // _BLOCK, -(-(offset + count) // _BLOCK))
        found = [self._block(n)[max(offset - n * _BLOCK, 0) : offset + count - n * _BLOCK] for n in numbers]
        return found[0] if len(found) == 1 else np.concatenate(found)


def content_of(file: Source, member: zipfile.ZipInfo) -> Source | None:
    """None where it is not where the directory says."""
    header = file.read(member.header_offset, _LOCAL_HEADER.size).tobytes()
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        return None
    start = member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header)[1:])
    is_stored = member.compress_type == zipfile.ZIP_STORED
    if start + member.compress_size > file.size or (is_stored and member.compress_size != member.file_size):
        return None
    packed = Joined.of(file.name, [Piece(file, start, member.compress_size)])
    return packed if is_stored else Inflated(file.name, member.file_size, packed)


def has_crc(content: Source, expected: int) -> bool:
    crc = 0
    try:
        for start in range(0, content.size, _BLOCK):
            crc = zlib.crc32(content.read(start, _BLOCK).data, crc)
    except Undecodable:
        return False
    return crc == expected
