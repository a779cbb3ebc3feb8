"""A source as a file object, for libraries that want one."""

import io
from typing import Any

from shardlens.storage.source import Source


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
