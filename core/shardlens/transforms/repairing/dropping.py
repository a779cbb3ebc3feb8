"""The work of a repair on one part: leave out the sequences that are damaged, and whatever else was asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

import numpy as np

from shardlens.checks.case import overlapping
from shardlens.checks.evidence.frames import Frame
from shardlens.checks.scanning import scan
from shardlens.checks.scanning.facts import Rules
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Span
from shardlens.dataset.streams import StreamPart
from shardlens.dataset.tuning.scheme import POSITIONS
from shardlens.formats.staged import Carried
from shardlens.frozen import frozen
from shardlens.shards import roles
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL, LABELS
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype
from shardlens.transforms import carrying, numbering, writers
from shardlens.transforms.reassembly import side_of, with_side
from shardlens.transforms.repairing import other_ids, relabelling
from shardlens.transforms.repairing.relabelling import Relabelling


@frozen
class Drops:
    """What to leave out."""

    damage: Sequence[Span]
    bad_ids: Rules | None
    doubled: tuple[int, ...]
    empty: bool
    unfinished_end: int | None  # where a document that runs to the end of a cut file would stop
    documents_from_marks: bool
    markless: bool
    dtype: Dtype
    carried: Carried
    bad_ids_beside: Mapping[str, Rules] = field(default_factory=dict)  # in a table's other columns of ids
    doubled_beside: Mapping[str, other_ids.Doubled] = field(default_factory=dict)
    relabelling: Relabelling | None = None


def _padded_again(batch: Batch, rows: Array, conventions: Conventions) -> Batch:
    """Gives each of some rows one more pad, which is not trained."""
    padding = conventions.padding
    if padding is None:
        return batch
    places = np.zeros_like(rows) if padding.left else batch.rows.lengths[rows]
    padded = batch.rows.insert(rows, places, padding.id)

    def of_pads(name: str) -> Array | int:
        if roles.plays(name, POSITIONS):
            return numbering.of_more_padding(batch.columns[name], batch.offsets, rows, padding.left)
        return IGNORED_LABEL if roles.plays(name, LABELS) else 0

    columns = {
        name: Ragged(values, batch.offsets).insert(rows, places, of_pads(name)).values
        for name, values in batch.columns.items()
    }
    return replace(batch, ids=padded.values, ends=padded.offsets[1:], columns=columns)


def _without_doubles(batch: Batch, conventions: Conventions, doubled: tuple[int, ...], packed: bool) -> Batch:
    rows = batch.rows
    again = np.append(False, (batch.ids[1:] == batch.ids[:-1]) & np.isin(batch.ids[1:], doubled))[: len(batch.ids)]
    starts, stops = Frame(padding=conventions.padding).contents(batch.ids, rows.offsets)
    places = np.flatnonzero(again)
    owners = np.searchsorted(rows.offsets, places, side="right") - 1
    inside = (places > starts[owners]) & (places < stops[owners])  # not a sequence's first id, nor padding
    inside &= ~numbering.example_starts(batch)[places]
    again[places[~inside]] = False
    batch.counts["doubled_marks_dropped"] += int(inside.sum())
    before, batch = batch, numbering.without(batch, again)
    if not packed:
        return numbering.with_row_lengths(_padded_again(batch, owners[inside], conventions), before)
    if conventions.separator not in doubled:
        return batch
    lone = batch.rows.lengths == 1  # cutting at each mark leaves the second of two by itself
    batch.counts["doubled_marks_dropped"] += int(lone.sum())
    return batch.keep_sequences(~lone)


def _without_doubles_in(batch: Batch, ids: str, doubled: other_ids.Doubled) -> Batch:
    shared = [name for name in doubled.companions if name in batch.columns]  # it can't follow two columns of ids
    if shared or (side := side_of(batch, ids, doubled.companions)) is None:
        raise numbering.refusal(ids, (shared or doubled.companions)[0])
    return with_side(batch, ids, _without_doubles(side, doubled.conventions, doubled.marks, packed=False))


def _cut_around_damage(batch: Batch, start: int, drops: Drops) -> Batch:
    """With no index and no marks there are no sequences to keep whole, so only the damage itself goes."""
    bad = np.flatnonzero(scan.suspects_in(batch.ids, drops.bad_ids)) if drops.bad_ids else np.zeros(0, np.int64)
    edges = np.concatenate([np.array(drops.damage, np.int64).ravel() - start, bad, bad + 1, [len(batch.ids)]])
    ends = np.unique(edges[(edges > 0) & (edges <= len(batch.ids))])
    return replace(batch, ends=ends, documents=np.arange(1, len(ends) + 1))


def repair_part(part: parts.Part, drops: Drops, skip: int, repeats: Array) -> Batch:
    start, batch = part.located()
    by_marks = isinstance(part, StreamPart) and not drops.markless
    if isinstance(part, StreamPart) and (drops.markless or batch.is_open):
        batch = _cut_around_damage(batch, start, drops)
    rows, conventions = batch.rows, part.conventions
    starts, stops = rows.offsets[:-1] + start, rows.offsets[1:] + start
    # Damage can look like a mark, and then what lies beside it is only a part of a document.
    leads = by_marks and conventions.separator_leads
    drop = overlapping(drops.damage, starts - (by_marks and not leads), stops + leads)
    drop |= np.isin(starts, repeats) & (stops > starts)
    if drops.bad_ids:
        bad = rows.rows_with(scan.suspects_in(rows.values, drops.bad_ids))
        drop[bad if batch.modes is None else bad[batch.modes[bad] == 0]] = True
    drop |= other_ids.rows_with_bad_ids(batch, drops.bad_ids_beside)
    if drops.relabelling:
        drop |= relabelling.mismatched_rows(batch, drops.relabelling)
    if by_marks and len(rows) and stops[-1] == drops.unfinished_end:
        drop[-1] = True
    if drops.empty:
        drop |= rows.lengths == 0
    if drops.documents_from_marks and len(rows.values):
        closes = (rows.lengths > 0) & (rows.values[rows.offsets[1:] - 1] == conventions.eos)
        closes[-1] |= stops[-1] == drops.unfinished_end
        batch = replace(batch, documents=np.flatnonzero(closes) + 1)
    known = starts < skip  # the part of the index that was sound has these already
    batch.counts.update(
        sequences_dropped=int((drop & ~known).sum()), tokens_dropped=int(rows.lengths[drop & ~known].sum())
    )
    batch = batch.keep_sequences(~drop & ~known, keep_empty_documents=not drops.empty)
    if drops.relabelling:
        batch = relabelling.relabelled(batch, drops.relabelling)
    if drops.doubled:
        batch = _without_doubles(batch, conventions, drops.doubled, isinstance(part, StreamPart))
    for ids, doubled in drops.doubled_beside.items():
        batch = _without_doubles_in(batch, ids, doubled)
    return writers.stored_as(carrying.as_carried(batch, drops.carried), drops.dtype, conventions.sentinel)
