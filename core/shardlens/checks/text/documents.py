"""Some whole documents, for what shows only at their two ends. They cost reads, so only a suspicion asks for them."""

from dataclasses import replace

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.evidence import framing
from shardlens.checks.evidence.frames import LONG_PAD_RUN, Frame
from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards import sample
from shardlens.shards.ragged import Array, Ragged, commonest, offsets_of, positions_of, true_runs
from shardlens.shards.sample import WINDOW

_READS, _COSTLY_READS = 64, 4
_MOST_ROWS, _MOST_ROWS_PER_READ = 1024, 128  # enough to know a share of a tenth to about a point
_READ_TOKENS, _LONGEST_ROW = 1 << 15, 1 << 16  # of a longer row only the ends are read; no padded row is so long
_KEPT_AT_ENDS = WINDOW
_FEWEST_PADDED, _SHORTEST_ROW = 4, 16  # fewer or shorter runs of padding can line up by chance


@frozen
class Documents:
    rows: Ragged  # without padding
    starts: Array  # in the shard's tokens
    lengths: Array  # before a very long one lost its middle

    def select(self, chosen: Array) -> "Documents":
        return Documents(self.rows.take(np.flatnonzero(chosen)), self.starts[chosen], self.lengths[chosen])

    @property
    def heads(self) -> Ragged:
        lengths = np.minimum(self.rows.lengths, _KEPT_AT_ENDS)
        return Ragged(self.rows.values[positions_of(self.rows.offsets[:-1], lengths)], offsets_of(lengths))

    @property
    def ends(self) -> Ragged:
        """Both, with a gap between them where the row is longer."""
        rows = self.rows
        column = np.arange(len(rows.values)) - np.repeat(rows.offsets[:-1], rows.lengths)
        is_middle = (column >= _KEPT_AT_ENDS) & (column < np.repeat(rows.lengths, rows.lengths) - _KEPT_AT_ENDS)
        return Ragged(np.where(is_middle, -1, rows.values), rows.offsets).keep(~is_middle | (column == _KEPT_AT_ENDS))


def _joined(parts: list[Documents]) -> Documents:
    nothing = np.zeros(0, np.int64)
    starts, lengths = [nothing, *(part.starts for part in parts)], [nothing, *(part.lengths for part in parts)]
    return Documents(Ragged.join([part.rows for part in parts]), np.concatenate(starts), np.concatenate(lengths))


def _reads(case: Case) -> int:
    seeks = case.shard.data.seeks
    return min(seeks, _COSTLY_READS) if seeks else _READS


def padding_of(case: Case) -> Padding | None:
    """Also where so many rows are full that the conventions have none."""
    if found := case.conventions.padding or case.frame.padding:
        return found
    if not case.shard.is_stream:
        return None
    edges = case.edges
    for left, outer, inner in ((False, edges.last, edges.before_last), (True, edges.first, edges.second)):
        twice = outer[(outer == inner) & np.isin(outer, case.conventions.usual_pads)]
        if case.conventions.truncated and len(twice):
            return Padding(commonest(twice)[0], left)
    pad = framing.pad_among(case.sample.windows.ravel(), case.profile, case.conventions.eos)
    return (
        None
        if pad is None
        else Padding(pad, left=bool(np.sum(case.edges.second == pad) > np.sum(case.edges.last == pad)))
    )


def _read(case: Case, offsets: Array) -> Documents:
    start, stop = int(offsets[0]), int(offsets[-1])
    if stop - start <= _LONGEST_ROW:
        return Documents(
            Ragged(sample.text_ids(case.shard, start, stop), offsets - start), offsets[:-1], np.diff(offsets)
        )
    head, tail = (sample.text_ids(case.shard, first, first + _KEPT_AT_ENDS) for first in (start, stop - _KEPT_AT_ENDS))
    return Documents(Ragged.of_arrays([np.concatenate([head, [-1], tail])]), offsets[:-1], np.diff(offsets))


def _within_budget(offsets: Array) -> Array:
    return offsets[: max(2, int(np.searchsorted(offsets, offsets[0] + _READ_TOKENS, side="right")))]


def _run_starts(case: Case, rows: int) -> list[tuple[int, int]]:
    """The first row of each read, and the row that it stops before at the latest."""
    reads = _reads(case)
    size = min(_MOST_ROWS // reads, _MOST_ROWS_PER_READ, -(-rows // reads))
    firsts = np.unique(np.linspace(0, rows - size, reads).astype(int)).tolist() if rows else []
    return [(first, min(first + size, limit)) for first, limit in zip(firsts, [*firsts[1:], rows], strict=False)]


def _indexed(case: Case) -> list[Documents]:
    shard, parts = case.shard, []
    for first, stop in _run_starts(case, shard.readable_sequences):
        offsets = _within_budget(shard.boundaries.offsets(first, stop))
        flags = sample.document_flags(shard, first, first + len(offsets) - 1)
        parts.append(_read(case, offsets).select(flags[:-1] & flags[1:]))
    return parts


def _row_length(case: Case, pad: int) -> tuple[int, bool] | None:
    """Of padded rows in a bare file, and whether they are padded on the left: one end of each run is a row's edge."""
    positions = (case.sample.starts[:, None] + np.arange(WINDOW)).ravel()
    runs = true_runs(case.sample.windows.ravel() == pad)
    runs = runs[(np.diff(runs).ravel() >= LONG_PAD_RUN) & (runs[:, 0] > 0) & (runs[:, 1] < len(positions))]
    for left, edges in ((False, runs[:, 1]), (True, runs[:, 0])):
        seen = positions[edges][positions[edges] - positions[edges - 1] == 1]
        for places in (seen, seen + 1)[: 1 + left]:  # the end mark of the row before may be the pad's id
            if len(places) >= _FEWEST_PADDED and _SHORTEST_ROW <= (length := np.gcd.reduce(places)) <= _LONGEST_ROW:
                return int(length), left
    return None


def _by_bos(case: Case) -> list[Documents]:
    """From each BOS of a stream to the next, within the stretches that were sampled anyway."""
    ids, positions = case.sample.windows.ravel(), (case.sample.starts[:, None] + np.arange(WINDOW)).ravel()
    offsets = np.flatnonzero(ids == case.conventions.bos)
    if len(offsets) < 2:
        return []
    rows = Ragged(ids[offsets[0] : offsets[-1]], offsets - offsets[0])
    return [Documents(rows, positions[offsets[:-1]], rows.lengths).select(np.diff(positions[offsets]) == rows.lengths)]


def _unpadded(found: Documents, padding: Padding | None, eos: int | None) -> Documents:
    frame, rows = Frame(closers=() if eos is None else (eos,), padding=padding), found.rows
    starts, stops = frame.contents(rows.values, rows.offsets)
    kept = np.maximum(stops - starts, 0)
    contents = Ragged(rows.values[positions_of(starts, kept)], offsets_of(kept))
    return Documents(contents, found.starts + starts - rows.offsets[:-1], found.lengths - rows.lengths + kept)


def are_sequences(case: Case) -> bool:
    """Whether the index says where they start."""
    has_rows = case.shard.index is not None and case.shard.index.count > 1
    return has_rows and (not case.conventions.packed or padding_of(case) is not None)


def sampled(case: Case) -> Documents:
    """By the index; else by the padding of rows, or by BOS. None where nothing shows where documents start."""
    conventions, padding = case.conventions, padding_of(case)
    if are_sequences(case):
        parts = _indexed(case)
    elif padding and (shape := _row_length(case, padding.id)):
        length, padding = shape[0], replace(padding, left=shape[1])
        runs = _run_starts(case, case.extent // length)
        parts = [_read(case, _within_budget(np.arange(first, stop + 1) * length)) for first, stop in runs]
    elif conventions.bos not in (None, conventions.eos) and not conventions.row_bos:
        parts = _by_bos(case)
    else:
        parts = []
    found = _unpadded(_joined(parts), padding, conventions.eos)
    return found.select((found.lengths > 0) & ~case.claimed(found.starts, found.lengths))
