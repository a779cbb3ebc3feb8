"""Where a table has labels and a loss mask, every command trains what both do."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardlens
from support import labelled
from support.generated import tuning
from support.generated.tuning import MASKED
from support.shards import faults, joined, read_pair

PLAIN = {"vocabulary": "gpt2", "style": "prompt", "trained": "answers", "packing": "examples", "count": 40}
PLAIN |= {"layout": "parquet", "record": "labels", "mask": None, "side": "right", "pad": "own", "edges": ()}


@pytest.fixture
def answers():
    """The rows, and a mask of their answers."""
    examples = tuning.tuned(1, ".", **PLAIN).examples
    return [list(one.ids) for one in examples], [list(map(int, one.trained)) for one in examples]


def labels_of(rows, masks):
    return [np.where(mask, row, MASKED).tolist() for row, mask in zip(rows, masks, strict=True)]


def shifted(rows, last=0):
    return [[*row[1:], last] for row in rows]


def without(masks, place):
    """One token of each answer."""
    return [[int(it and at != mask.index(1) + place) for at, it in enumerate(mask)] for mask in masks]


def assert_trains(path, rows, masks):
    assert shardlens.stats(path, "gpt2").total.trained_tokens == sum(joined(masks))
    stretches = shardlens.show(path, "gpt2").sequences[0].stretches
    assert joined([it.kind == "trained"] * it.size for it in stretches) == masks[0]
    assert "left out" not in str(shardlens.convert(path, "a", "datatrove").notes)
    assert np.fromfile("a.ds.loss", "u1").tolist() == joined(masks)
    shardlens.convert(path, "b_document", "megatron")
    assert read_pair("b_label_document")[0] == labels_of(rows, masks)
    shardlens.retokenize(path, "c_document", source="gpt2", target="gpt2")
    assert read_pair("c_label_document")[0] == labels_of(rows, masks)
    shardlens.retokenize(path, "d", source="gpt2", target="gpt2", format="parquet")
    shardlens.convert("d.parquet", "e", "datatrove")
    assert np.fromfile("e.ds.loss", "u1").tolist() == joined(masks)


@pytest.mark.parametrize("name", ["loss_mask", "completion_mask", "assistant_masks"])
@pytest.mark.parametrize("labels", ["labels", "shift_labels"])
def test_a_token_is_trained_where_both_say_so(answers, labels, name):
    rows, masks = answers
    by_labels, by_mask = without(masks, 0), without(masks, 1)
    both = [np.multiply(*pair).tolist() for pair in zip(by_labels, by_mask, strict=True)]
    columns = {"input_ids": rows, labels: labels_of(rows, by_labels), name: by_mask}
    if labels == "shift_labels":
        columns |= {labels: shifted(columns[labels], MASKED), name: shifted(by_mask) if "loss" in name else by_mask}
    assert_trains(labelled.parquet(".", columns), rows, both)


@pytest.mark.parametrize("are_copies", [False, True])
def test_a_loss_mask_beside_plain_labels_may_speak_of_the_next_token(answers, are_copies):
    rows, masks = answers
    labels = rows if are_copies else labels_of(rows, masks)
    path = labelled.parquet(".", {"input_ids": rows, "labels": labels, "loss_mask": shifted(masks)})
    assert faults(shardlens.check(path)) == []
    assert_trains(path, rows, masks)
    assert pq.read_table("d.parquet")["loss_mask"].to_pylist() == shifted(masks)


def test_plain_names_go_with_the_only_column_of_ids(answers):
    rows, masks = answers
    assert_trains(labelled.parquet(".", {"text_token_ids": rows, "loss_mask": masks}), rows, masks)


def test_each_input_goes_by_its_own_columns(answers):
    rows, masks = answers
    for folder in "xy":
        Path(folder).mkdir()
    one = labelled.parquet("x", {"input_ids": rows, "labels": labels_of(rows, masks)})
    other = labelled.parquet("y", {"input_ids": rows, "labels": rows, "completion_mask": masks})
    shardlens.convert([one, other], "out", "datatrove")
    assert np.fromfile("out.ds.loss", "u1").tolist() == joined(masks) * 2


@pytest.mark.parametrize("name", ["loss_mask", "completion_mask"])
def test_an_end_mark_that_only_the_mask_leaves_out_is_found_and_trained(answers, name):
    rows, masks = answers
    columns = {"input_ids": rows, "labels": labels_of(rows, masks), name: masks}
    path = labelled.parquet(".", columns | {name: [[*mask[:-1], 0] for mask in masks]})
    assert faults(shardlens.check(path)) == ["end-mark-untrained"]
    shardlens.repair(path, "out", train_end_mark=True)
    assert pq.read_table("out.parquet").to_pydict() == columns


@pytest.mark.parametrize("name", ["loss_mask", "completion_mask"])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_a_mask_that_was_shifted_with_the_labels_moves_back_with_them(answers, name, is_shifted):
    rows, masks = answers
    columns = {"input_ids": rows, "labels": labels_of(rows, masks), name: masks}
    cut = {"input_ids": [row[:-1] for row in rows], "labels": [row[1:] for row in columns["labels"]]}
    path = labelled.parquet(".", cut | {name: [mask[1:] if is_shifted else mask[:-1] for mask in masks]})
    assert shardlens.stats(path).total.trained_tokens == sum(joined(masks))
    shardlens.repair(path, "out", unshift_labels=True)
    assert pq.read_table("out.parquet").to_pydict() == columns
