"""Local files. Commands copy their bytes, since touching a mapped file that has been cut kills a process."""

import mmap
import os
import stat
import weakref
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError, system_errors
from shardlens.frozen import frozen
from shardlens.storage.memory import remembering
from shardlens.storage.source import Array, Source

_SMALL_READ = 1 << 20  # below this, opening the file is much of the cost
_LARGEST_COPY = 1 << 28  # a longer sequence is a whole file with no index, which may not fit in memory
_HELD_FILES = 128  # well inside the usual limit of 1,024 descriptors


@frozen
class LocalFile(Source):
    path: str  # absolute, for workers that run in another folder
    modified: int
    generation: tuple[int, int]  # its inode and that one's time of change, which no copying tool can keep

    @property
    def version(self) -> int:
        return self.modified

    def _changed(self) -> ShardlensError:
        return ShardlensError(
            f"{self.name} changed while it was being read.", "Wait until it is written, then try again."
        )

    def read_into(self, offset: int, out: Array) -> None:
        filled = 0
        with system_errors():
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                while filled < len(out) and (more := os.preadv(descriptor, [out[filled:].data], offset + filled)):
                    filled += more
                now = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        if (filled, now.st_size, now.st_mtime_ns) != (len(out), self.size, self.modified):
            raise self._changed()

    def _read(self, offset: int, count: int) -> Array:
        content = np.empty(count, np.uint8)  # NumPy asks for huge pages, which fill faster than those of `bytes`
        self.read_into(offset, content)
        content.flags.writeable = False  # as from every other source
        return content


class _Descriptor:
    """Closed once no thread uses it."""

    def __init__(self, path: str, size: int, modified: int, generation: tuple[int, int]) -> None:
        with system_errors():
            self.number = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.number)
        now = os.fstat(self.number)
        self.is_same_file = (now.st_size, now.st_mtime_ns) == (size, modified)


_descriptor = remembering(_HELD_FILES)(_Descriptor)


class _HeldFile(LocalFile):
    def _read(self, offset: int, count: int) -> Array:
        if _SMALL_READ <= count <= _LARGEST_COPY:
            return super()._read(offset, count)
        descriptor = _descriptor(self.path, self.size, self.modified, self.generation)
        if descriptor.is_same_file and count > _LARGEST_COPY:
            return self._mapped(descriptor.number, offset, count)
        if not descriptor.is_same_file or len(data := os.pread(descriptor.number, count, offset)) < count:
            raise self._changed()
        return np.frombuffer(data, np.uint8)

    def _mapped(self, descriptor: int, offset: int, count: int) -> Array:
        """Only a program that asks a `Dataset` for such a sequence gets this, as it would from `numpy.memmap`."""
        if os.fstat(descriptor).st_size != self.size:
            raise self._changed()
        skip = offset % mmap.ALLOCATIONGRANULARITY
        with system_errors():
            view = mmap.mmap(descriptor, skip + count, access=mmap.ACCESS_READ, offset=offset - skip)
        return np.frombuffer(view, np.uint8, count, skip)


def held_open(value: Any) -> Any:
    """A copy of a shard, or of anything else made of files, for many small reads: opening would cost the most."""
    if isinstance(value, LocalFile):
        return _HeldFile(value.name, value.size, value.path, value.modified, value.generation)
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
    if not stat.S_ISREG(status.st_mode):
        return None
    return LocalFile(name, status.st_size, path, status.st_mtime_ns, (status.st_ino, status.st_ctime_ns))
