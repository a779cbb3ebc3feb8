"""Padding is a matter of position, not of value: GPT-2's id 0 is `!`, and the end mark often doubles as the pad."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array, Ragged, commonest, offsets_of, positions_of, true_runs
from shardlens.shards.shard import Shard
from shardlens.storage.source import SECTOR_BYTES
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile

SHORTEST_RUN = 3  # two in a row may be a doubled mark
_SHORTEST_RUN_OF_MARKS = 8  # amid packed rows, where empty documents make shorter ones
_FEWEST_LENGTHS = 3
_PADDED_SHARE, _FEWEST_PADDED = 0.2, 2  # of the rows; fewer may be holes, or the last row of a packed shard


@frozen
class Padding:
    id: int
    left: bool = False
    by_mask: bool = False  # the attention mask says where it is
    is_rare: bool = False  # so few rows have it that the others may be packed

    def positions(self, batch: Batch, eos: int | None) -> Array:
        """True for the ids that are padding: a run at one end of each sequence."""
        ids, starts, stops = batch.ids, batch.offsets[:-1], batch.offsets[1:]
        is_content = ids != self.id
        if self.by_mask and ATTENTION_MASK in batch.columns:
            is_content |= batch.columns[ATTENTION_MASK] != 0
        content = np.flatnonzero(is_content)
        if self.left:
            stops = np.minimum(stops, np.append(content, len(ids))[np.searchsorted(content, starts)])
        elif len(ids):
            starts = np.maximum(starts, np.append(0, content + 1)[np.searchsorted(content, stops)])
            unclosed = ids[starts - 1] != eos
            if self.id == eos:  # the first of the run is the end mark
                starts = np.minimum(starts + unclosed, stops)
            elif not self.by_mask and np.any(~unclosed & (stops > starts)):  # a full row may end in the pad's text
                starts = starts + (unclosed & (stops - starts == 1))
        found = np.zeros(len(ids), bool)
        found[positions_of(starts, stops - starts)] = True
        return found


def _by_mask(batch: Batch) -> Padding | None:
    mask = batch.columns.get(ATTENTION_MASK)
    if mask is None or mask.all():
        return None
    filled = batch.rows.lengths > 0
    hidden_first, hidden_last = (np.sum(mask[ends[filled]] == 0) for ends in (batch.offsets[:-1], batch.ends - 1))
    return Padding(commonest(batch.ids[mask == 0])[0], bool(hidden_first > hidden_last), by_mask=True)


def _by_runs(rows: Ragged, may_pad: Callable[[int], bool], run: int, fewest: float) -> Padding | None:
    """The id that at least `fewest` rows have a run of at one end, if it may be a pad."""
    ids, long = rows.values, rows.lengths > run
    starts, stops = rows.offsets[:-1][long], rows.offsets[1:][long]
    changes = offsets_of(ids[1:] != ids[:-1])
    varied = changes[stops - 1] > changes[starts]  # a row of one id may be a hole

    def commonest_at(first: Array) -> tuple[int, int | None]:
        ends = ids[first[varied, None] + np.arange(run)]
        tokens, counts = np.unique(ends[np.ptp(ends, axis=1) == 0, 0], return_counts=True)
        found = zip(counts.tolist(), tokens.tolist(), strict=True)
        return max(((count, token) for count, token in found if count >= fewest and may_pad(token)), default=(0, None))

    (on_right, right), (on_left, left) = commonest_at(stops - run), commonest_at(starts)
    if right is not None and (left != right or on_right >= on_left):  # in moved data, one pad's runs straddle the edges
        return Padding(right)
    return None if left is None else Padding(left, left=True)


def _repeats_anywhere(rows: Ragged, token: int) -> bool:
    """Spaces and silence make runs now and then at the end of a row. Padding does so always, or was all moved alike."""
    runs = true_runs(rows.values == token)
    runs = runs[np.diff(runs).ravel() >= SHORTEST_RUN]
    after = np.maximum(np.searchsorted(rows.offsets, runs), 1)
    distances = np.column_stack(
        [rows.offsets[after] - runs, runs - rows.offsets[after - 1]]
    )  # of both ends, to both sides
    counts = (np.sort(np.unique(column, return_counts=True)[1])[-2:] for column in distances.T)
    return not any(largest[largest > 1].sum() > len(runs) / 2 for largest in counts)


def may_be_holes(token: int, lengths: Array, id_width: int) -> bool:
    """Of some runs. Padding comes in many lengths, and a disk loses whole sectors."""
    return bool(token == 0 and np.count_nonzero(np.unique(lengths) * id_width % SECTOR_BYTES) < _FEWEST_LENGTHS)


def observe(shard: Shard, rows: list[Array], profile: Profile | None) -> Padding | None:
    """From some rows of a shard, and the attention mask of its first."""

    def may_pad(token: int) -> bool:
        if profile is None:
            return token != -1 and not _repeats_anywhere(joined, token)
        return token != -1 and (token in (0, profile.roles.pad) or not profile.is_text(token))

    if not any(map(len, rows)):
        return None
    joined = Ragged.of_arrays(rows)
    by_runs = _by_runs(joined, may_pad, SHORTEST_RUN, max(_FEWEST_PADDED, _PADDED_SHARE * len(rows)))
    if mask := shard.column(ATTENTION_MASK):
        first = shard.sequences(0, len(rows))
        if found := _by_mask(replace(Batch.of(first), columns={ATTENTION_MASK: mask.read(0, len(first.values))})):
            return replace(found, is_rare=by_runs is None)
    return by_runs


def of_few_rows(batch: Batch, rows_are_documents: bool, tokenizer: Tokenizer) -> Padding | None:
    """Padding that is too rare for a sample to show. Where each row is a document, one padded row is evidence."""

    def may_pad(token: int) -> bool:
        return token == 0 or token in tokenizer.specials or token >= tokenizer.size

    by_runs = rows_are_documents and len(batch.ids)
    return _by_mask(batch) or (_by_runs(batch.rows, may_pad, SHORTEST_RUN, 1) if by_runs else None)


def in_packed_rows(shard: Shard, first: int, stop: int, pads: Sequence[int], eos: int | None) -> Array:
    """True for the ids of these rows that fill one up, as the last of a file or of a batch of texts may be."""
    length, mask = shard.row_length or 0, shard.column(ATTENTION_MASK)
    rows = shard.ids(first * length, stop * length).reshape(-1, length)
    last, in_run = rows[:, -1], rows == rows[:, -1:]
    if mask:
        in_run &= mask.read(first * length, stop * length).reshape(-1, length) == 0
    # A whole row of another id than the end mark may be a hole, and gets a run of 0.
    runs = np.where(in_run.all(axis=1) & (last == eos), length, np.argmin(in_run[:, ::-1], axis=1))
    is_closed = (runs < length) & (rows[np.arange(len(rows)), length - runs - 1] == eos)
    if not mask:  # amid the rows, a run in mid-document may be text
        is_last_row = np.arange(first, stop) == shard.boundaries.count - 1
        ends_text = is_last_row | is_closed | ((last == eos) & (runs >= _SHORTEST_RUN_OF_MARKS))
        runs *= ends_text & (runs >= SHORTEST_RUN) & (np.isin(last, pads) | (is_closed & shard.layout.shuffled))
    starts = length - runs + ((last == eos) & ~is_closed)  # the first of the run is the end mark
    found = np.zeros(rows.shape, bool)
    found[runs > 0] = np.arange(length) >= starts[runs > 0, None]
    return found
