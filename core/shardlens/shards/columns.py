"""What a shard holds for each token, and for each sequence."""

from typing import Any, Protocol

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.boundaries import Boundaries
from shardlens.shards.ragged import Array
from shardlens.storage import Source

Dtype = np.dtype[Any]
IDS, LABELS, LOSS_MASK, ATTENTION_MASK = "ids", "labels", "loss_mask", "attention_mask"
IGNORED_LABEL = -100
LOWEST_PLACEHOLDER = -1000  # from here to -2, an id may stand for an image, as LLaVA's -200 does
LABEL_DTYPE = np.dtype("<i4")


@frozen
class Column:
    """A value for each token."""

    data: Source
    dtype: Dtype
    header_bytes: int = 0
    name: str = IDS
    index: Boundaries | None = None  # where it has one of its own, which should agree with the shard's

    @property
    def length(self) -> int:
        """The whole values in the file, whatever an index says."""
        return max(0, self.data.size - self.header_bytes) // self.dtype.itemsize

    def read(self, start: int, stop: int, shift: int = 0) -> Array:
        """The values from `start` to `stop`, or as many as are there, read `shift` bytes further on."""
        return self.data.values(self.header_bytes + shift, self.dtype, start, stop)


class Table(Protocol):
    """A file whose rows are the sequences. Its fields are the columns that don't go token for token."""

    @property
    def schema(self) -> Any: ...  # Arrow's, of the whole table

    @property
    def fields(self) -> tuple[str, ...]: ...

    @property
    def lists(self) -> tuple[str, ...]: ...  # the columns and fields that could be read as the ids

    def with_fields(self, fields: tuple[str, ...]) -> "Table": ...

    def read(self, start: int, stop: int) -> Any: ...  # the fields of these rows, as an Arrow table
