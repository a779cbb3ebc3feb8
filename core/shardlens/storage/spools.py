"""A record for each document can outgrow memory, so these keep theirs in a temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np

from shardlens.storage.source import Array

RECORDS_AT_ONCE = 1 << 19
_IN_MEMORY_BYTES = 1 << 22
_KEY_BITS = 14  # of a key, that say where in a sorted stretch it lies: enough for 8 billion records
_KEY_EDGES = np.arange(1 << _KEY_BITS, dtype=np.uint64) << np.uint64(64 - _KEY_BITS)


def records(**columns: Array) -> Array:
    found = np.empty(len(next(iter(columns.values()))), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        found[name] = values
    return found


class Spool:
    """Records in the order in which they came."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._dtype, self.count = file, np.dtype("u1"), 0

    def add(self, more: Array) -> None:
        self._file.seek(self.count * more.itemsize)
        self._file.write(more.tobytes())
        self._dtype, self.count = more.dtype, self.count + len(more)

    def read(self, start: int, stop: int) -> Array:
        self._file.seek(start * self._dtype.itemsize)
        return np.frombuffer(self._file.read((stop - start) * self._dtype.itemsize), self._dtype)

    def chunks(self) -> Iterator[Array]:
        return (self.read(start, start + RECORDS_AT_ONCE) for start in range(0, self.count, RECORDS_AT_ONCE))


def _by_key(parts: list[Array]) -> Array:
    joined = np.concatenate(parts)
    return joined.take(np.argsort(joined["key"], kind="stable"))


@dataclass
class Sorter:
    """For records whose `key` is spread evenly over 64 bits, as a hash is."""

    _spool: Spool
    _waiting: list[Array] = field(default_factory=list)
    _edges: list[Array] = field(default_factory=list)  # for each sorted stretch, where each range of keys starts

    def add(self, more: Array) -> None:
        self._waiting.append(more)
        if sum(map(len, self._waiting)) >= RECORDS_AT_ONCE:
            self._write()

    def _write(self) -> None:
        stretch, self._waiting = _by_key(self._waiting), []
        self._edges.append(np.append(np.searchsorted(stretch["key"], _KEY_EDGES), len(stretch)) + self._spool.count)
        self._spool.add(stretch)

    def chunks(self) -> Iterator[Array]:
        """In the order of the keys. Equal ones are in one chunk, in the order in which they came."""
        if self._waiting:
            self._write()
        if not self._spool.count:
            return
        before = reduce(np.add, (edges - edges[0] for edges in self._edges))
        cuts = np.searchsorted(before, range(0, self._spool.count, RECORDS_AT_ONCE)).tolist()
        for low, high in pairwise(dict.fromkeys([*cuts, len(_KEY_EDGES)])):
            if before[low] < before[high]:
                yield _by_key([self._spool.read(edges[low], edges[high]) for edges in self._edges])


@contextmanager
def spool(folder: Path | None = None) -> Iterator[Spool]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder) if folder else None) as file:
        yield Spool(file)


@contextmanager
def sorter(folder: Path | None = None) -> Iterator[Sorter]:
    with spool(folder) as kept:
        yield Sorter(kept)
