"""Shuffle more than memory holds: a merge sort by random keys, in which each step is a file that any worker can make.

A *run* is sorted, and is stored in *pieces* that each cover an equal range of keys. At first each part is a run of
one piece. Each *round* merges some runs into one; the last merges all that are left, straight into the output.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.dataset.passes import Span
from shardlens.frozen import frozen
from shardlens.storage.writing import files
from shardlens.transforms.selection.tables import KEY

KEY_BITS = 62  # so that the end of a range is a 64-bit number too
MOST_MERGED = 256  # runs; with more, each would be read in slices too small for a shared disk


@frozen
class Round:
    folder: Path
    runs: int
    pieces: int  # of each run; a power of two, so that the ranges of one round lie within those of the one before

    def file(self, run: int, piece: int) -> Path:
        return self.folder / f"{run}-{piece}.arrow"

    def keys(self, piece: int) -> Span:
        size = (1 << KEY_BITS) // self.pieces
        return Span(piece * size, (piece + 1) * size)

    def missing(self) -> Iterator[tuple[int, int]]:
        every = ((run, piece) for run in range(self.runs) for piece in range(self.pieces))
        return (it for it in every if not self.file(*it).exists())


def rounds_for(sizes: Sequence[int], piece_size: int, folder: Path) -> list[Round]:
    """For first runs of some sizes. The last round has one run, and no files."""
    merges = max(1, math.ceil(math.log(len(sizes)) / math.log(MOST_MERGED)))
    rounds, totals = [Round(folder / "round-0", len(sizes), 1)], np.array(sizes)
    for number in range(1, merges + 1):
        runs = math.ceil(len(sizes) ** (1 - number / merges))
        totals = np.add.reduceat(totals, [group.start for group in _groups(len(totals), runs)])
        pieces = 1 << max(math.ceil(totals.max() / piece_size) - 1, 0).bit_length()
        rounds.append(Round(folder / f"round-{number}", runs, max(pieces, rounds[-1].pieces)))
    return rounds


def _groups(runs: int, groups: int) -> list[range]:
    return [range(low, high) for low, high in pairwise(runs * number // groups for number in range(groups + 1))]


def merged(before: Round, now: Round, run: int, piece: int) -> Any:
    """A piece of this round, from those of the one before."""
    import pyarrow as pa

    source, part = divmod(piece, now.pieces // before.pieces)
    batches = []
    for member in _groups(before.runs, now.runs)[run]:
        with pa.OSFile(str(before.file(member, source))) as file:
            batches.append(pa.Table.from_batches([pa.ipc.open_file(file).get_batch(part)]))
    return pa.concat_tables(batches)


def _in_order(table: Any) -> Any:
    return table.take(np.argsort(table.column(KEY).to_numpy(), kind="stable"))


def store(made: Callable[[], Any], now: Round, after: Round, run: int, piece: int) -> None:
    """Sorted, and in a record batch for each piece of the next round."""
    import pyarrow as pa

    table, slices = _in_order(made()), after.pieces // now.pieces
    whole = pa.RecordBatch.from_arrays([column.combine_chunks() for column in table.columns], schema=table.schema)
    starts = [after.keys(piece * slices + number).start for number in range(slices + 1)]
    with files.replacing(now.file(run, piece)) as draft, pa.ipc.new_file(str(draft), table.schema) as out:
        for low, high in pairwise(np.searchsorted(whole.column(KEY).to_numpy(), starts).tolist()):
            out.write_batch(whole.slice(low, high - low))
