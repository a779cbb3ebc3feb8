"""A file whose every LF became CRLF in transfer, read as it was before."""

from bisect import bisect_left, bisect_right
from dataclasses import field
from itertools import accumulate

import numpy as np

from shardlens.frozen import frozen
from shardlens.storage.source import Array, Source

_BLOCK = 1 << 18  # bytes; an offset is kept for each


def _restored(source: Source, first: int, stop: int) -> bytes:
    """Of some blocks. A CR that ends the last one is known by the byte after it."""
    size = (stop - first) * _BLOCK
    content = source.read(first * _BLOCK, size + 1).tobytes()
    restored = content.replace(b"\r\n", b"\n")
    return restored[:-1] if len(content) > size else restored


@frozen
class WithoutReturns(Source):
    translated: Source
    starts: tuple[int, ...] = field(repr=False)  # of each block, once restored

    @staticmethod
    def of(source: Source) -> "WithoutReturns":
        """Reads all of it."""
        sizes = (len(_restored(source, block, block + 1)) for block in range(-(-source.size // _BLOCK)))
        starts = tuple(accumulate(sizes, initial=0))
        return WithoutReturns(source.name, starts[-1], source, starts)

    def _read(self, offset: int, count: int) -> Array:
        first, stop = bisect_right(self.starts, offset) - 1, bisect_left(self.starts, offset + count)
        return np.frombuffer(_restored(self.translated, first, stop), np.uint8, count, offset - self.starts[first])
