"""The bytes of each id, laid out so that rows of ids become text with no loop."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of

SLACK = 8  # bytes that may be read from the start of any piece


@frozen
class PieceTable:
    content: Array
    offsets: Array

    @staticmethod
    def of(pieces: Sequence[bytes]) -> "PieceTable":
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        return PieceTable(np.frombuffer(b"".join([*pieces, bytes(SLACK)]), np.uint8), offsets_of(lengths))

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets).astype(np.int32)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def joined(self, rows: Ragged) -> list[bytes]:
        """All the ids must exist."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if not len(rows.values):
            return [b""] * len(rows)
        if rows.values.min() < 0 or rows.values.max() >= len(self):  # far cheaper than Arrow's own test
            raise IndexError(f"an id is outside the {len(self)} of the vocabulary")
        ids, buffers = np.ascontiguousarray(rows.values, np.int32), map(pa.py_buffer, (self.offsets, self.content))
        table = pa.Array.from_buffers(pa.large_binary(), len(self), [None, *buffers])
        indices = pa.Array.from_buffers(pa.int32(), len(ids), [None, pa.py_buffer(ids)])
        taken = pc.take(table, indices, boundscheck=False)
        content = memoryview(taken.buffers()[2] or b"")
        bounds = np.frombuffer(taken.buffers()[1], np.int64)[rows.offsets].tolist()
        return [bytes(content[start:stop]) for start, stop in pairwise(bounds)]
