"""Retokenize a table or labelled data example by example. Labels follow their spans of text."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL, LABELS
from shardlens.shards.ragged import Array, Ragged, are_among, positions_of
from shardlens.transforms import carrying, numbering
from shardlens.transforms.reassembly import Changed, pad_of, reassembled, side_of, with_side
from shardlens.transforms.retokenizing.reencode import Translation, target_pad, translate
from shardlens.transforms.retokenizing.special_ids import DROPPED


@frozen
class Side:
    """One column of ids."""

    scheme: Scheme
    conventions: Conventions


@frozen
class ExampleTranslation:
    how: Translation
    scheme: Scheme
    beside: Mapping[str, Side]  # a table's other columns of ids
    carried: Carried


def _new_pad(examples: Examples, conventions: Conventions, how: Translation) -> int | None:
    """Labels or a mask keep padding out of the loss, so any id will do for one that the target lacks."""
    if (pad := pad_of(examples)) is None:
        return None
    roles = tokenizers.load(how.target).roles
    own = (roles.eos if roles.pad is None else roles.pad) if examples.scheme.columns else None
    try:
        found = target_pad(pad, conventions, how)
    except ShardlensError:
        if own is None:
            raise
        return own
    return found if found != DROPPED else None if pad in how.given else own


def _require_own_ids(examples: Examples) -> None:
    starts, stops = examples.spans
    places = examples.places[~np.repeat(examples.are_shifted, stops - starts)]
    if examples.labels is not None and np.any(
        examples.counted[places] & (examples.labels[places] != examples.batch.ids[places])
    ):
        raise ShardlensError(
            "Some labels are other tokens than their ids, so they mark no span of the text and can't be carried over.",
            "Tokenize the conversations again with the new tokenizer.",
        )


def _new_labels(examples: Examples, rows: Ragged, trained: Array, shifted: Array, end_mark: int | None) -> Array:
    """Labels that were shifted stay so."""
    scheme, labels = examples.scheme, np.where(trained, rows.values.astype(np.int64), IGNORED_LABEL)
    if (shifted := shifted & (rows.lengths > 0)).any():
        places = positions_of(rows.offsets[:-1][shifted], rows.lengths[shifted] - 1)
        labels[places] = labels[places + 1]
        ends = are_among(examples.beyond[shifted], scheme.end_marks) & (end_mark is not None)
        labels[rows.offsets[1:][shifted] - 1] = np.where(ends, end_mark or 0, IGNORED_LABEL)
    return labels


def _translated(batch: Batch, side: Side, how: Translation, keeps_shift: bool = True) -> Batch:
    examples, conventions = Examples(batch, side.scheme), side.conventions
    old, places = examples.ids, examples.places
    _require_own_ids(examples)
    rows, trained = translate(
        old, conventions, how, batch.counts, examples.trained[places] if side.scheme.loss_columns else None
    )
    end_mark, columns = tokenizers.load(how.target).roles.eos, {}
    if trained is not None:
        for column in side.scheme.loss:
            labels = _new_labels(examples, rows, trained, examples.are_shifted_in(column) & keeps_shift, end_mark)
            columns[column.name] = labels if column.holds_ids else labels >= 0
    return reassembled(examples, Changed(np.arange(len(old)), rows, columns), _new_pad(examples, conventions, how))


def retokenize_examples(part: parts.Part, work: ExampleTranslation) -> Batch:
    source, scheme = parts.whole_documents(part), work.scheme
    source.counts.update(source_tokens=len(source.ids), source_documents=len(source.documents))
    keeps_shift = not (scheme.is_shifted and work.carried.is_derived)  # those layouts hold them unshifted
    batch = numbering.with_row_lengths(
        _translated(source, Side(scheme, part.conventions), work.how, keeps_shift), source
    )
    for name, side in work.beside.items():
        if (other := side_of(batch, name, side.scheme.columns, side.scheme.fields)) is None:
            raise ShardlensError(f"The labels or masks of {name} have other lengths than it.", phrase("See {$check}."))
        batch = with_side(batch, name, _translated(other, side, work.how))
    if work.carried.is_derived:
        loss = batch.columns[scheme.loss_columns[0]]
        batch = replace(
            batch, columns={LABELS: loss if scheme.labels else np.where(loss, batch.ids, IGNORED_LABEL)}, fields=None
        )
    elif not work.carried.fields:
        batch = replace(batch, fields=None)
    else:
        batch = replace(batch, fields=batch.fields.select(work.carried.fields))
    return carrying.as_carried(replace(batch, ids=batch.ids.astype(work.how.dtype)), work.carried)
