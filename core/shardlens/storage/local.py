"""Local files: the only place that knows about mmap."""

import mmap
import os
import stat
import weakref
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError, system_errors
from shardlens.storage.source import Array, Source

_SMALLEST_MAPPING = 1 << 20  # below this a copy is cheaper than the page faults
_LARGEST_POPULATED = 1 << 26  # a slice up to this size is read whole; a larger one may be a whole file
_HELD_FILES = 128  # well inside the usual limit of 1,024 descriptors
_mapping_allowed = True


def never_map() -> None:
    """Make this process copy instead of map. Touching a mapped file that has been cut kills a
    process with SIGBUS, which a server must not risk."""
    global _mapping_allowed
    _mapping_allowed = False


@dataclass(frozen=True)
class LocalFile(Source):
    path: str  # absolute, for workers that run in another folder
    modified: int

    @property
    def version(self) -> int:
        return self.modified

    def _changed(self) -> ShardlensError:
        return ShardlensError(
            f"{self.name} changed while it was being read.", "Wait until it is written, then try again."
        )

    def _read(self, offset: int, count: int) -> Array:
        # Each slice has a mapping of its own that ends with the array, so memory stays flat.
        with system_errors(), open(self.path, "rb", buffering=0) as file:
            now = os.fstat(file.fileno())
            if (now.st_size, now.st_mtime_ns) == (self.size, self.modified):
                if _mapping_allowed and count >= _SMALLEST_MAPPING:
                    skip = offset % mmap.ALLOCATIONGRANULARITY
                    populate = getattr(mmap, "MAP_POPULATE", 0) if count <= _LARGEST_POPULATED else 0
                    view = mmap.mmap(
                        file.fileno(), skip + count, mmap.MAP_SHARED | populate, mmap.PROT_READ, offset=offset - skip
                    )
                    return np.frombuffer(view, np.uint8, count, skip)
                if len(data := os.pread(file.fileno(), count, offset)) == count:
                    return np.frombuffer(data, np.uint8)
        raise self._changed()


class _Descriptor:
    """Closed once no thread uses it."""

    def __init__(self, path: str, size: int, modified: int) -> None:
        with system_errors():
            self.number = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.number)
        now = os.fstat(self.number)
        self.is_same_file = (now.st_size, now.st_mtime_ns) == (size, modified)


_descriptor = lru_cache(maxsize=_HELD_FILES)(_Descriptor)


class _HeldFile(LocalFile):
    def _read(self, offset: int, count: int) -> Array:
        if count >= _SMALLEST_MAPPING:
            return super()._read(offset, count)
        descriptor = _descriptor(self.path, self.size, self.modified)
        if not descriptor.is_same_file or len(data := os.pread(descriptor.number, count, offset)) < count:
            raise self._changed()
        return np.frombuffer(data, np.uint8)


def held_open(value: Any) -> Any:
    """A copy of a shard, or of anything else made of files, for many small reads: opening would cost the most."""
    if isinstance(value, LocalFile):
        return _HeldFile(value.name, value.size, value.path, value.modified)
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return tuple(map(held_open, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{item.name: held_open(getattr(value, item.name)) for item in fields(value)})
    return value


def find(name: str) -> LocalFile | None:
    path = os.path.abspath(os.path.expanduser(name))
    with system_errors():
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
    return LocalFile(name, status.st_size, path, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
