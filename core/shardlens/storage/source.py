"""What every source of bytes offers."""

from typing import Any

import numpy as np
import numpy.typing as npt

from shardlens.frozen import frozen

Array = npt.NDArray[Any]
SECTOR_BYTES = 512  # disks and file systems lose data in multiples of it


@frozen
class Source:
    """A picklable description of some bytes. It holds no open file and no mapping."""

    name: str
    size: int

    @property
    def seeks(self) -> int | None:
        """How many scattered reads a sample may make; None where they cost next to nothing."""
        return None

    @property
    def version(self) -> object:
        """Changes when the bytes do, as far as can be told without reading them."""
        return None

    @property
    def shows_changes(self) -> bool:
        """False where other bytes of the same size would have the same `version`: a server may tag nothing."""
        return True

    def read(self, offset: int, count: int) -> Array:
        """Up to `count` bytes, as uint8: fewer at the end, none past it."""
        if offset + count > self.size:
            count = self.size - offset
        return self._read(offset, count) if count > 0 and offset >= 0 else np.zeros(0, np.uint8)

    def read_into(self, offset: int, out: Array) -> None:
        """Fills `out`, which is bytes."""
        out[:] = self.read(offset, len(out))

    def values(self, offset: int, dtype: np.dtype[Any], start: int, stop: int) -> Array:
        """A slice of the array that begins at a byte offset, or as much of it as is there whole."""
        width, start = dtype.itemsize, int(start) if start > 0 else 0
        content = self.read(offset + start * width, (int(stop) - start) * width)
        return np.frombuffer(content, dtype, len(content) // width)

    def head(self, count: int) -> bytes:
        return self.read(0, count).tobytes()

    def require_unchanged(self) -> None:
        """For a source whose reads may come from a cache, and so would not show a change."""

    def _read(self, offset: int, count: int) -> Array:
        raise NotImplementedError


@frozen
class StoredArray:
    """An array inside a source, read a slice at a time."""

    source: Source
    offset: int
    dtype: np.dtype[Any]
    declared: int

    def __len__(self) -> int:
        """The entries that are really there, whatever a header claims."""
        return max(0, min(self.declared, (self.source.size - self.offset) // self.dtype.itemsize))

    @property
    def end(self) -> int:
        return self.offset + self.declared * self.dtype.itemsize

    def read(self, start: int, stop: int) -> Array:
        return self.source.values(self.offset, self.dtype, start, min(stop, self.declared))

    def at(self, position: int) -> int:
        return int(self.read(position, position + 1)[0])
