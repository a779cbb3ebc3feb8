"""A repair's work on labels and masks: rows that disagree with theirs go, and the rest are mended on request."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from shardlens.dataset.tuning import masks
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, Ragged, are_among, offsets_of, positions_of
from shardlens.shards.shard import Dtype
from shardlens.transforms import numbering
from shardlens.transforms.reassembly import Changed, pad_of, reassembled, side_of, with_side

UNSHIFT, MASK_PADDING, TRAIN_END_MARK, DROP_UNTRAINED = "shift", "padding", "end mark", "untrained"
_SIGNED = np.dtype("i1")
MISMATCHES = ("labels-mismatch", "mask-mismatch")
STEPS = {  # in the order in which they are taken
    UNSHIFT: "Move shifted labels back to their own tokens.",
    MASK_PADDING: "Mask the padding.",
    TRAIN_END_MARK: "Train the end mark that follows trained text.",
    DROP_UNTRAINED: "Drop the examples that train nothing.",
}


@frozen
class Relabelling:
    scheme: Scheme
    beside: Mapping[str, Scheme]  # for a table's other columns of ids
    asked: Collection[str]
    drops_mismatched: bool

    @property
    def remade(self) -> dict[str, Dtype | None]:
        """The lists that may change. Labels need a type with a sign."""
        schemes = [self.scheme, *self.beside.values()]
        names = [*self.beside, *(name for it in schemes for name in it.counting)]
        labels = dict.fromkeys((column.name for it in schemes for column in it.loss if column.holds_ids), _SIGNED)
        return dict.fromkeys(names, None) | labels if self.asked else {}


def _with_loss(examples: Examples, places: Array, is_trained: bool) -> Batch:
    """For the tokens at some places. An entry that is shifted lies one before its token."""
    batch, scheme, (starts, _) = examples.batch, examples.scheme, examples.spans
    owners = np.maximum(np.searchsorted(starts, places, side="right") - 1, 0)
    columns = {name: batch.columns[name].copy() for name in scheme.loss_columns}
    for column in scheme.loss:
        values = columns[column.name]
        entries = places - examples.are_shifted_in(column)[owners] if len(starts) else places
        if not is_trained:
            values[np.union1d(entries[entries >= 0], places)] = column.masked
        elif column.holds_ids:
            values[entries] = batch.ids[places]
        else:
            values[entries[values[entries] == 0]] = 1  # a weight stays
    return replace(batch, columns={**batch.columns, **columns})


def _rebuilt(examples: Examples, which: Array, appended: Array) -> Batch:
    """With only some examples. `appended` has, for each of them, the id to put after it as a trained one, or -1."""
    batch, scheme = examples.batch, examples.scheme
    (starts, stops), grows = (edges[which] for edges in examples.spans), appended >= 0
    offsets = offsets_of(stops - starts + grows)
    sources, last = positions_of(starts, np.diff(offsets)), offsets[1:][grows] - 1
    sources[last] -= 1
    columns = {
        name: values[sources]
        for name, values in batch.columns.items()
        if name not in (scheme.attention, scheme.positions)
    }
    ids = batch.ids[sources]
    ids[last] = appended[grows]
    for column in scheme.loss:
        columns[column.name][last] = column.masked if column.is_ahead else ids[last] if column.holds_ids else 1
    return reassembled(examples, Changed(which, Ragged(ids, offsets), columns), pad_of(examples))


def _unshifted(examples: Examples) -> Batch:
    """A script that dropped the last id kept it as the last label. If that is the end mark, the ids get it back."""
    scheme, (starts, stops), shifted = examples.scheme, examples.spans, examples.are_shifted
    if examples.labels is None or scheme.is_shifted or not shifted.any():
        return examples.batch
    examples.batch.counts["examples_unshifted"] += int(shifted.sum())
    places, labels = positions_of(starts[shifted], (stops - starts)[shifted]), examples.labels.copy()
    by_labels = Examples(examples.batch, replace(scheme, loss=scheme.loss[:1])).trained
    labels[places] = np.where(by_labels[places], examples.batch.ids[places].astype(np.int64), IGNORED_LABEL)
    before = starts[shifted & (starts > examples.row_offsets[examples.rows_of(starts)])] - 1
    labels[before[examples.is_padding[before]]] = IGNORED_LABEL
    columns = {**examples.batch.columns, str(scheme.labels): labels}
    for name in (column.name for column in scheme.loss[1:] if column.is_ahead is None):  # shifted with the labels
        mask = columns[name] = columns[name].copy()
        mask[places] = mask[places - 1]
        mask[starts[shifted]] = 0
    batch = replace(examples.batch, columns=columns)
    is_lost = are_among(examples.beyond, scheme.end_marks) & ~examples.follow_a_mark(stops, starts + 1)
    if scheme.rows_run_on or not is_lost.any():
        return batch
    return _rebuilt(Examples(batch, scheme), np.arange(len(starts)), np.where(is_lost, examples.beyond, -1))


def _with_padding_masked(examples: Examples) -> Batch:
    labels = examples.labels  # a trainer that knows no masks goes by these alone
    places = np.flatnonzero(examples.is_padding & (examples.counted if labels is None else labels >= 0))
    examples.batch.counts["padding_tokens_masked"] += len(places)
    return _with_loss(examples, places, False)


def _with_marks_trained(examples: Examples) -> Batch:
    """What hid the mark for being the pad hid it from attention too, also in the turns that are not trained."""
    scheme, marks = examples.scheme, examples.masked_marks[0]
    examples.batch.counts["end_marks_trained"] += len(marks)
    batch = _with_loss(examples, np.union1d(marks[~examples.trained[marks - 1]] - 1, marks), True)
    lookalikes = masks.hidden_lookalikes(examples)
    hidden = np.union1d(marks, lookalikes[are_among(batch.ids[lookalikes], scheme.end_marks)])
    columns = dict(batch.columns)
    for name, step, places in ((scheme.attention, 0, hidden), (scheme.positions, 1, marks[examples.is_padding[marks]])):
        if name in columns:
            columns[name] = columns[name].copy()
            columns[name][places] = np.maximum(columns[name][places - 1] + step, 1)
    return replace(batch, columns=columns)


def _without_untrained(examples: Examples) -> Batch:
    """A row that loses all its examples is left for the caller to drop."""
    rows, untrained = examples.rows_of(examples.spans[0]), examples.train_nothing & (not examples.scheme.rows_run_on)
    examples.batch.counts["untrained_examples_dropped"] += int(untrained.sum())
    is_amid_others = untrained & np.isin(rows, rows[~untrained])
    kept = np.flatnonzero(~is_amid_others)
    return _rebuilt(examples, kept, np.full(len(kept), -1)) if is_amid_others.any() else examples.batch


_WORK: Mapping[str, Callable[[Examples], Batch]] = {
    UNSHIFT: _unshifted,
    MASK_PADDING: _with_padding_masked,
    TRAIN_END_MARK: _with_marks_trained,
    DROP_UNTRAINED: _without_untrained,
}


def _sides(batch: Batch, how: Relabelling) -> dict[str, Examples]:
    others = {
        name: side_of(batch, name, scheme.columns, scheme.fields) for name, scheme in how.beside.items() if scheme
    }
    found = {name: Examples(side, how.beside[name]) for name, side in others.items() if side}
    return {"": Examples(batch, how.scheme), **found}


def mismatched_rows(batch: Batch, how: Relabelling) -> Array:
    """True for those whose labels or masks don't go with their ids."""
    found = np.zeros(len(batch.ends), bool)
    for examples in _sides(batch, how).values() if how.drops_mismatched and len(batch.ids) else ():
        places = (
            examples.spans[0][examples.have_other_labels],
            masks.hidden_text(examples),
            masks.negative_entries(examples),
            masks.contradictions(examples),
        )
        found[examples.rows_of(np.concatenate(places))] = True
        found |= examples.wrong_sums
        for name in examples.scheme.uneven:
            found |= masks.uneven_rows(examples, name)
    return found


def _mended(batch: Batch, scheme: Scheme, asked: Collection[str]) -> tuple[Batch, Array]:
    """And which of its rows are to go."""
    for name in (it.name for it in scheme.loss if it.holds_ids and batch.columns[it.name].dtype.kind == "u"):
        batch = replace(batch, columns={**batch.columns, name: batch.columns[name].astype(np.int64)})
    for step in (step for step in STEPS if step in asked and scheme.has_loss):
        if step == DROP_UNTRAINED or scheme.loss_columns:
            batch = _WORK[step](Examples(batch, scheme))
    examples, is_untrained = Examples(batch, scheme), np.zeros(len(batch.ends), bool)
    if DROP_UNTRAINED in asked and scheme.has_loss and not scheme.rows_run_on:
        is_untrained[examples.rows_of(examples.spans[0][examples.train_nothing])] = True
    return batch, is_untrained


def relabelled(batch: Batch, how: Relabelling) -> Batch:
    if not (how.asked and len(batch.ids)):
        return batch
    mended, drop = _mended(batch, how.scheme, how.asked)
    batch = numbering.with_row_lengths(mended, batch)
    for name, examples in _sides(batch, how).items():
        if name:
            side, is_untrained = _mended(examples.batch, examples.scheme, how.asked)
            batch, drop = with_side(batch, name, side), drop | is_untrained
    batch.counts.update(sequences_dropped=int(drop.sum()), tokens_dropped=int(batch.rows.lengths[drop].sum()))
    return batch.keep_sequences(~drop)
