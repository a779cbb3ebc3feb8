"""What was decoded last, up to a number of bytes. Threads that want the same thing wait for one of them."""

import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shardlens.storage.memory import remembering

Value = TypeVar("Value")
_BUDGET = (1 << 25) * min(max(os.cpu_count() or 1, 4), 32)  # covers the parts that threads have under way
_FEWEST_KEPT = 3  # however large: a read may cross from one file into the next while another is under way
_MOST_KEPT = 4096  # however small


@dataclass
class _Entry:
    making: threading.Lock = field(default_factory=threading.Lock)
    value: Any = None
    size: int = 0


class _Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}  # the last used comes last
        self._lock, self._size = threading.Lock(), 0

    def entry(self, key: Hashable) -> _Entry:
        with self._lock:
            found = self._entries[key] = self._entries.pop(key, _Entry())
        return found

    def charge(self, key: Hashable, entry: _Entry, size: int) -> None:
        with self._lock:
            if self._entries.get(key) is entry:
                entry.size, self._size = size, self._size + size
            while len(self._entries) > (_FEWEST_KEPT if self._size > _BUDGET else _MOST_KEPT):
                self._size -= self._entries.pop(next(iter(self._entries))).size


@remembering(2)
def _cache(of_whole_files: bool) -> _Cache:
    """Two, so that the groups of an unpacked file don't push that file out."""
    return _Cache()


def kept(key: Hashable, make: Callable[[], Value], is_whole_file: bool = False) -> Value:
    """The value has `nbytes`. The key must change when the files do, as their sources do."""
    cache = _cache(is_whole_file)
    entry = cache.entry(key)
    with entry.making:
        if entry.value is None:
            entry.value = make()
            cache.charge(key, entry, entry.value.nbytes)
    found: Value = entry.value
    return found
