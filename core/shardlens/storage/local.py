"""Local files: the only place that knows about mmap."""

import mmap
import os
import stat
from dataclasses import dataclass

import numpy as np

from shardlens.errors import ShardlensError, system_errors
from shardlens.storage.source import Array, Source

_SMALLEST_MAPPING = 1 << 20  # below this a copy is cheaper than the page faults
_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)  # every slice is read whole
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

    def _read(self, offset: int, count: int) -> Array:
        # Each slice has a mapping of its own that ends with the array, so memory stays flat.
        with system_errors(), open(self.path, "rb", buffering=0) as file:
            now = os.fstat(file.fileno())
            if (now.st_size, now.st_mtime_ns) == (self.size, self.modified):
                if _mapping_allowed and count >= _SMALLEST_MAPPING:
                    skip = offset % mmap.ALLOCATIONGRANULARITY
                    view = mmap.mmap(file.fileno(), skip + count, _FLAGS, mmap.PROT_READ, offset=offset - skip)
                    return np.frombuffer(view, np.uint8, count, skip)
                if len(data := os.pread(file.fileno(), count, offset)) == count:
                    return np.frombuffer(data, np.uint8)
        raise ShardlensError(
            f"{self.name} changed while it was being read.", "Wait until it is written, then try again."
        )


def find(name: str) -> LocalFile | None:
    path = os.path.abspath(os.path.expanduser(name))
    with system_errors():
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
    return LocalFile(name, status.st_size, path, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
