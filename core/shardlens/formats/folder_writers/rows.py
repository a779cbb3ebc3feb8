"""A staged stream as rows, a few at a time, and those dealt out to files of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats.staged import Staged, column_kind
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, Ragged, offsets_of
from shardlens.shards.shard import Dtype

INTEGERS = ("int32", "int64", "uint16", "uint32", "int16", "uint8", "int8", "uint64")
_MOST_ROWS = 1000  # at a time, as in the batches of `datasets`
_MOST_TOKENS = 1 << 20  # at a time, unless one row has more
_LONGEST_ROW = 1 << 26  # tokens; a row is held in memory, and its columns must fit 32-bit offsets
Piece = TypeVar("Piece")


@dataclass(frozen=True)
class Rows:
    lengths: Array
    lists: Mapping[str, Ragged]  # the ids, then the other columns
    fields: Any  # an Arrow table, or None


def list_types(staged: Staged) -> dict[str, Dtype]:
    return {staged.carried.id_column: staged.dtype, **staged.carried.columns}


def _offsets(staged: Staged) -> Iterator[Array]:
    for lengths, ends in staged.sequences():
        if lengths.max() > _LONGEST_ROW:
            raise ShardlensError(
                f"A sequence has {lengths.max():,} tokens, and a row of this layout is limited to {_LONGEST_ROW:,}.",
                phrase("Name the id that separates the documents with {@eos}, or write a Megatron pair."),
            )
        offsets, first = np.append(ends[0] - lengths[0], ends), 0
        while first < len(ends):
            fitting = int(np.searchsorted(ends, offsets[first] + _MOST_TOKENS, side="right")) - first
            stop = first + min(max(fitting, 1), _MOST_ROWS)
            yield offsets[first : stop + 1]
            first = stop


def _lists(staged: Staged, offsets: Array) -> dict[str, Ragged]:
    start, found = int(offsets[0]), {}
    for name, dtype in list_types(staged).items():
        file = staged.file("ids" if name == staged.carried.id_column else column_kind(name))
        values = np.fromfile(file, dtype, int(offsets[-1]) - start, offset=start * dtype.itemsize)
        found[name] = Ragged(values, offsets - start)
    return found


def rows_of(staged: Staged) -> Iterator[Rows]:
    """The same chunks, however the stream was cut into parts on its way here."""
    import pyarrow as pa

    names, tables, waiting = staged.carried.fields, staged.fields(), list[Any]()
    for offsets in _offsets(staged):
        count, fields = len(offsets) - 1, None
        if names:
            while sum(table.num_rows for table in waiting) < count:
                waiting.append(next(tables).select(names))
            joined = pa.concat_tables(waiting, promote_options="default")
            fields, waiting = joined[:count].combine_chunks().take(np.arange(count)), [joined[count:]]
        yield Rows(np.diff(offsets), _lists(staged, offsets), fields)


def _numbered(
    chunks: Iterable[tuple[Piece, Array, Array]], limits: tuple[int, int]
) -> Iterator[tuple[int, Piece, slice, int]]:
    number, used, is_begun = 0, np.zeros(2, np.int64), False
    for chunk, *sizes in chunks:
        first, totals = 0, np.stack([offsets_of(size) for size in sizes], axis=1)
        while first < len(totals) - 1:
            fitting = int((totals[first + 1 :] - totals[first] + used <= limits).all(axis=1).sum())
            if is_begun and not fitting:
                number, used, is_begun = number + 1, np.zeros(2, np.int64), False
                continue
            stop = first + max(fitting, 1)
            added = totals[stop] - totals[first]
            yield number, chunk, slice(first, stop), int(added[0])
            first, used, is_begun = stop, used + added, True


def in_files(
    staged: Staged, encode: Callable[[Rows], tuple[Piece, Array]], most_bytes: int
) -> Iterator[Iterator[tuple[Piece, slice, int]]]:
    """For each file, its share of each chunk and the tokens in that. `encode` also gives the bytes of each row.

    A row that passes a limit by itself gets a file of its own.
    """
    encoded = ((rows, *encode(rows)) for rows in rows_of(staged))
    chunks = ((piece, rows.lengths, sizes) for rows, piece, sizes in encoded)
    limits = (staged.file_tokens or np.iinfo(np.int64).max, most_bytes)
    for _, shares in groupby(_numbered(chunks, limits), lambda share: share[0]):
        yield (share[1:] for share in shares)
