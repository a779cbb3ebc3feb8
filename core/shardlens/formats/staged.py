"""A finished stream of ids on disk, from which each format's writer makes its files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Staged:
    """Files called `<base>.ids`, `.ends` (of sequences, in tokens), `.documents` (their ends, in
    sequences) and, where the stream has them, `.mask`, `.modes` and `.text`."""

    base: Path
    dtype: Dtype
    header_bytes: int
    tokenizer: str | None
    records_documents: bool

    def file(self, kind: str) -> Path:
        return self.base.with_name(f"{self.base.name}.{kind}")

    def count(self, kind: str) -> int:
        size = self.file(kind).stat().st_size if self.file(kind).exists() else 0
        return (size - self.header_bytes) // self.dtype.itemsize if kind == "ids" else size // 8

    def column(self, kind: str) -> Iterator[Array]:
        for start in range(0, self.count(kind), _CHUNK):
            yield np.fromfile(self.file(kind), "<i8", _CHUNK, offset=8 * start)

    def sequences(self) -> Iterator[tuple[Array, Array]]:
        """The lengths and the ends, in chunks."""
        start = 0
        for ends in self.column("ends"):
            yield np.diff(ends, prepend=start), ends
            start = int(ends[-1])


@dataclass(frozen=True)
class Writer:
    """`finish` maps each extension to its file. The last one is what makes a shard look complete."""

    extensions: tuple[str, ...]
    finish: Callable[[Staged], dict[str, Path]]
    dtypes: tuple[str, ...]
    keeps: str  # "sequences and documents", "sequences", "documents" or ""
    header_bytes: int = 0

    @property
    def data_extension(self) -> str:
        return ".bin" if ".bin" in self.extensions else self.extensions[-1]
