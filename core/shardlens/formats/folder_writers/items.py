"""What MDS and litdata share: a file is a count, a table of 32-bit offsets, and items that start with their sizes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.formats import folders
from shardlens.formats.tables.item_files import ENTRY, INDEX
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of
from shardlens.shards.shard import Shard

ItemBytes = Ragged  # of bytes, a row for each item


def of_lists(rows: Ragged) -> ItemBytes:
    return Ragged(np.ascontiguousarray(rows.values).view(np.uint8), rows.offsets * rows.values.itemsize)


def of_numbers(numbers: Array) -> ItemBytes:
    """Each item has a number, or a row of them."""
    return of_lists(Ragged(numbers.ravel(), np.arange(len(numbers) + 1) * numbers[:1].size))


def of_strings(array: Any) -> ItemBytes:
    """From an Arrow array of text or bytes that has no nulls."""
    import pyarrow as pa

    wide = array.cast(pa.large_binary())
    _, starts, content = wide.buffers()
    offsets = np.frombuffer(starts, np.int64)[wide.offset :][: len(wide) + 1]
    return Ragged(np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0])


def index_of(shard: Shard) -> Any:
    """The content of a source's index, which may lie beside a file that was named alone."""
    own = (file for file in shard.files if storage.file_name(file.name) == INDEX)
    file = next(own, None) or storage.find_optional(storage.sibling(shard.files[0].name, INDEX))
    return file and folders.parsed(file)


def joined(columns: Sequence[ItemBytes]) -> ItemBytes:
    """Row by row."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def as_arrow(cells: ItemBytes) -> Any:
        buffers = [None, pa.py_buffer(cells.offsets.astype(np.int64)), pa.py_buffer(cells.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)

    return of_strings(pc.binary_join_element_wise(*map(as_arrow, columns), pa.scalar(b"", pa.large_binary())))


def sizes_of(columns: Iterable[ItemBytes]) -> list[ItemBytes]:
    return [of_numbers(cells.lengths.astype(ENTRY)) for cells in columns]


def with_stored_sizes(items: ItemBytes) -> tuple[ItemBytes, Array]:
    return items, items.lengths + ENTRY.itemsize


def header_bytes(settings: bytes = b"") -> int:
    """What a file has however few its items: their count, and the last offset."""
    return 2 * ENTRY.itemsize + len(settings)


@frozen
class ItemFile:
    items: int
    tokens: int
    size: int


def write(path: Path, shares: Iterable[tuple[ItemBytes, slice, int]], settings: bytes = b"") -> ItemFile:
    """The offsets come first, so one file's items are held in memory. `settings` go between the two."""
    lengths, contents, tokens = [], [], 0
    for items, rows, more_tokens in shares:
        lengths.append(items.lengths[rows])
        contents.append(items.values[items.offsets[rows.start] : items.offsets[rows.stop]])
        tokens += more_tokens
    count = sum(map(len, lengths))
    offsets = offsets_of(np.concatenate(lengths)) + header_bytes(settings) + count * ENTRY.itemsize
    if offsets[-1] > np.iinfo(ENTRY).max:
        raise ShardlensError("A row takes more than the 4 GiB that a file of this layout can hold.", "Write Parquet.")
    with path.open("wb") as out:
        out.write(np.append(count, offsets).astype(ENTRY).tobytes() + settings)
        out.writelines(content.data for content in contents)
    return ItemFile(count, tokens, int(offsets[-1]))
