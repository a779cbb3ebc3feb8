"""A staged stream as rows, a few at a time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from shardlens.formats.staged import Staged, column_kind
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype


@frozen
class Rows:
    lengths: Array
    lists: Mapping[str, Ragged]  # the ids, then the other columns
    fields: Any  # an Arrow table, or None


def list_types(staged: Staged) -> dict[str, Dtype]:
    return {staged.carried.id_column: staged.dtype, **staged.carried.columns}


def _lists(staged: Staged, offsets: Array) -> dict[str, Ragged]:
    start, found = int(offsets[0]), {}
    for name, dtype in list_types(staged).items():
        file = staged.file("ids" if name == staged.carried.id_column else column_kind(name))
        values = np.fromfile(file, dtype, int(offsets[-1]) - start, offset=start * dtype.itemsize)
        found[name] = Ragged(values, offsets - start)
    return found


def rows_of(staged: Staged, chunks: Iterable[Array]) -> Iterator[Rows]:
    """`chunks` are their rows' token offsets. The result is the same, however the stream was cut on its way here."""
    import pyarrow as pa

    names, tables, waiting = staged.carried.fields, staged.fields(), list[Any]()
    for offsets in chunks:
        count, fields = len(offsets) - 1, None
        if names:
            while sum(table.num_rows for table in waiting) < count:
                waiting.append(next(tables).select(names))
            joined = pa.concat_tables(waiting, promote_options="default")
            fields, waiting = joined[:count].combine_chunks().take(np.arange(count)), [joined[count:]]
        yield Rows(np.diff(offsets), _lists(staged, offsets), fields)
