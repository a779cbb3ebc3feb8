"""Where a shard's text lies, for those who count or search it: what divides its documents, and what only fills."""

from dataclasses import replace

import numpy as np

from shardlens.dataset.conventions import Conventions, first_sequences
from shardlens.dataset.padding import SHORTEST_RUN
from shardlens.dataset.streams import Stream
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array, Ragged, commonest, occurrences, positions_of, true_runs
from shardlens.shards.shard import ROUND_LENGTH, Shard
from shardlens.tokenizers.identification.profiles import Profile

_LONGEST_FILL = 1 << 17  # ids; no row is longer
_ONE_TEXT = 4096  # ids; up to here, a lone sequence is what its index says, not a stream
_SEVERAL = 0.2  # of the rows, which hold more than one document; a few texts may spell the mark
_FULL = 0.75  # of a row; packing leaves less room than this, and one example for each row leaves more
_RUN_ON = 0.85  # of the rows are full where text runs on; with fewer, the full ones are examples that were cut
_NEARLY_ROUND = 3  # tokens by which the fullest of some packed rows may miss their capacity
_FILLED_UP, _FEWEST_FILLED = 0.3, 3  # of the marks, which have a run of the pad beside them


@frozen
class Contents:
    by_marks: bool  # the rows say nothing of the documents
    has_inner_marks: bool = False  # although they do, as the turns of a conversation have
    filler: int | None = None  # the padding of rows that no index shows
    rows_are_closed: bool = False  # each holds whole documents, so that none runs on

    def padding(self, stream: Stream, start: int, stop: int) -> Array:
        """The positions of the ids that only fill rows up."""
        if self.filler is not None:
            low = max(0, start - _LONGEST_FILL)
            found = _beside_marks(stream.ids(low, stop + _LONGEST_FILL), self.filler, stream.conventions) + low
        elif stream.conventions.padding:
            found = _in_rows(stream.shards[0], stream.conventions, start, stop)
        elif stream.conventions.packed and any(shard.row_length for shard in stream.shards):
            found = np.flatnonzero(stream.padding(start, stop)) + start
        else:
            return np.zeros(0, np.int64)
        return np.asarray(found[(found >= start) & (found < stop)])


def _in_rows(shard: Shard, conventions: Conventions, start: int, stop: int) -> Array:
    index = shard.boundaries
    first, last = index.ended_by(start), min(index.ended_by(stop - 1) + 1, shard.readable_sequences)
    if first >= last or conventions.padding is None:
        return np.zeros(0, np.int64)
    batch, offset = Batch.of(shard.sequences(first, last)), index.offset(first)
    if (mask := shard.column(ATTENTION_MASK)) and len(hidden := mask.read(offset, offset + len(batch.ids))) == len(
        batch.ids
    ):
        batch = replace(batch, columns={ATTENTION_MASK: hidden})
    return np.flatnonzero(conventions.padding.positions(batch, conventions.eos)) + offset


def _beside_marks(ids: Array, pad: int, conventions: Conventions) -> Array:
    """The runs of the pad that touch a mark or an end. Of a run of the mark itself, one id is the mark."""
    starts, stops = true_runs(ids == pad).T
    if pad == conventions.separator:
        starts, stops = (starts, stops - 1) if conventions.separator_leads else (starts + 1, stops)
    else:
        is_mark = np.concatenate([[True], ids == conventions.separator, [True]])
        touch = is_mark[starts] | is_mark[stops + 1]
        starts, stops = starts[touch], stops[touch]
    return positions_of(starts, stops - starts)


def _filler(ids: Array, mark: int) -> int | None:
    marks = true_runs(ids == mark)
    edges = np.flatnonzero(np.diff(ids, prepend=-1, append=-1))
    starts, stops = edges[:-1], edges[1:]
    touch = np.isin(starts, marks) | np.isin(stops, marks)
    token, share = commonest(runs := ids[starts[touch & (stops - starts > SHORTEST_RUN)]])
    return token if share * len(runs) >= max(_FEWEST_FILLED, _FILLED_UP * len(marks)) else None


def _of_rows(shard: Shard, conventions: Conventions) -> Contents:
    rows = Ragged.of_arrays(first_sequences(shard) or [np.zeros(0, np.int64)])
    if conventions.padding:
        rows = rows.keep(~conventions.padding.positions(Batch.of(rows), conventions.eos))
    is_mark = rows.values == conventions.separator
    inner = np.flatnonzero(is_mark[1:-1] & ~is_mark[:-2] & ~is_mark[2:]) + 1
    inner = inner[~np.isin(inner, rows.offsets) & ~np.isin(inner + 1, rows.offsets)]
    if len(np.unique(np.searchsorted(rows.offsets, inner))) < _SEVERAL * len(rows):
        return Contents(False)
    capacity = shard.row_length or int(rows.lengths.max())
    is_a_limit = shard.row_length or -capacity % ROUND_LENGTH <= _NEARLY_ROUND or np.median(rows.lengths) == capacity
    is_full = is_a_limit and rows.lengths.mean() >= _FULL * capacity
    edges = rows.offsets[:-1] if conventions.separator_leads else rows.offsets[1:] - 1
    are_closed = bool(is_mark[edges[rows.lengths > 0]].mean() >= _FULL)
    is_packed = are_closed or np.mean(rows.lengths == capacity) >= _RUN_ON
    opens_once = conventions.bos != conventions.separator and occurrences(rows.values, conventions.bos) == len(rows)
    return Contents(bool(is_full and is_packed and not opens_once), has_inner_marks=True, rows_are_closed=are_closed)


def observe(shard: Shard, conventions: Conventions, profile: Profile | None) -> Contents:
    if shard.documents == 1 and shard.readable_tokens <= _ONE_TEXT:
        return Contents(False)
    if conventions.separator is None:
        return Contents(conventions.packed)
    if conventions.packed:
        pad = None if shard.row_length else _filler(shard.ids(0, _LONGEST_FILL).astype(np.int64), conventions.separator)
        return Contents(
            True, filler=pad if pad is not None and (pad == 0 or not (profile and profile.is_text(pad))) else None
        )
    return _of_rows(shard, conventions) if shard.documents in (None, shard.boundaries.count) else Contents(False)
