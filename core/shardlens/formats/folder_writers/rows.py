"""Staged rows, dealt out to files of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats.staged import Staged
from shardlens.formats.staged_rows import Rows, rows_of
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, offsets_of

INTEGERS = ("int32", "int64", "uint16", "uint32", "int16", "uint8", "int8", "uint64")
_MOST_ROWS = 1000  # at a time, as in the batches of `datasets`
_MOST_TOKENS = 1 << 20  # at a time, unless one row has more
_LONGEST_ROW = 1 << 26  # tokens; a row is held in memory, and its columns must fit 32-bit offsets
Piece = TypeVar("Piece")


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
    encoded = ((rows, *encode(rows)) for rows in rows_of(staged, _offsets(staged)))
    chunks = ((piece, rows.lengths, sizes) for rows, piece, sizes in encoded)
    limits = (staged.file_tokens or np.iinfo(np.int64).max, most_bytes)
    for _, shares in groupby(_numbered(chunks, limits), lambda share: share[0]):
        yield (share[1:] for share in shares)
