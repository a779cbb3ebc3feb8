"""A source as a file object, for libraries that want one, and read into a buffer that is already there."""

import io
import os
from typing import Any

from shardlens.errors import system_errors
from shardlens.storage.local import LocalFile
from shardlens.storage.source import Array, Source


def read_into(source: Source, offset: int, out: Array) -> None:
    """Fills `out`, which is bytes. A local file takes no copy on the way."""
    if isinstance(source, LocalFile):
        with system_errors(), open(source.path, "rb") as file:
            file.seek(offset)
            filled, now = file.readinto(out.data), os.fstat(file.fileno())
        if (filled, now.st_size, now.st_mtime_ns) == (len(out), source.size, source.modified):
            return
    out[:] = source.read(offset, len(out))  # which says so if the file has changed


class SourceReader(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        found = self._source.read(self._position, len(buffer))
        memoryview(buffer).cast("B")[: len(found)] = found.data
        self._position += len(found)
        return len(found)
