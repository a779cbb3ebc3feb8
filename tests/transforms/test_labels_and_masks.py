"""Where a table has labels and a loss mask, every command trains what both do."""

from pathlib import Path

import numpy as np
import pyarrow as pa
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


def test_a_shifted_loss_mask_beside_a_mask_that_is_not(answers):
    rows, masks = answers
    path = labelled.parquet(".", {"input_ids": rows, "loss_mask": shifted(masks), "assistant_masks": masks})
    assert faults(shardlens.check(path)) == []
    assert_trains(path, rows, masks)


def test_shift_labels_beside_labels_count_and_are_mended_too(answers):
    rows, masks = answers

    def columns(own, ahead):
        return {
            "input_ids": rows,
            "labels": labels_of(rows, own),
            "shift_labels": shifted(labels_of(rows, ahead), MASKED),
        }

    path = labelled.parquet(".", columns(masks, [[*mask[:-1], 0] for mask in masks]))
    assert faults(shardlens.check(path)) == ["end-mark-untrained"]
    shardlens.repair(path, "out", train_end_mark=True)
    assert pq.read_table("out.parquet").to_pydict() == columns(masks, masks)
    assert_trains("out.parquet", rows, masks)


@pytest.mark.parametrize(("style", "has_labels"), [("prompt", True), ("ChatML", True), ("ChatML", False)])
def test_answers_that_all_start_alike_do_not_make_a_mask_shifted(style, has_labels):
    data = tuning.tuned(1, ".", **PLAIN | {"style": style, "vocabulary": "smollm2"})
    rows, masks = [list(one.ids) for one in data.examples], [list(map(int, one.trained)) for one in data.examples]
    (brace,) = data.vocabulary.encode("{")
    for row, mask in zip(rows, masks, strict=True):
        for start in np.flatnonzero(np.diff(mask, prepend=0) > 0):
            row[start] = brace
    unclosed = [(np.multiply(mask, np.array(row) > 2)).tolist() for row, mask in zip(rows, masks, strict=True)]
    columns = {"input_ids": rows, "loss_mask": unclosed} | ({"labels": labels_of(rows, masks)} if has_labels else {})
    assert faults(shardlens.check(labelled.parquet(".", columns), "smollm2")) == ["end-mark-untrained"]


@pytest.mark.parametrize("write", [labelled.parquet, labelled.arrow, labelled.jsonl])
@pytest.mark.parametrize(("name", "code"), [("labels", "labels-mismatch"), ("completion_mask", "mask-mismatch")])
def test_a_null_is_named_and_hides_no_other_fault(answers, write, name, code):
    rows, masks = answers
    columns = {"input_ids": rows, "labels": labels_of(rows, masks), "completion_mask": masks}
    columns[name][7][1] = None
    path = write(".", columns)
    (found,) = (it for it in shardlens.check(path).findings if it.severity != "note")
    assert (found.code, found.ranges[0].sequences, "null" in found.message) == (code, (7, 8), True)
    assert shardlens.stats(path).total.trained_tokens == sum(filter(None, joined(masks)))


def test_a_mask_of_other_lengths_is_not_passed_over(answers):
    rows, masks = answers
    path = labelled.parquet(".", {"input_ids": rows, "labels": rows, "completion_mask": [masks[0][1:], *masks[1:]]})
    counted, shown = shardlens.stats(path), shardlens.show(path, "gpt2", seq=1)
    assert (counted.total.trained_tokens, shown.sequences[0].token_counts) == (None, {})
    assert all("completion_mask has other lengths" in str(it.notes) for it in (counted, shown))
    with pytest.raises(shardlens.ShardlensError, match="can't be mended yet"):
        shardlens.repair(path, "out", train_end_mark=True)
    shardlens.repair(path, "out")
    assert_trains("out.parquet", rows[1:], masks[1:])


@pytest.mark.parametrize("format", ["parquet", "arrow", "mds"])
def test_a_merge_that_would_lose_a_mask_is_refused(answers, format):
    rows, masks = answers
    for name in (names := ["completion_mask", "assistant_masks"]):
        pq.write_table(pa.table({"input_ids": rows, name: masks}), f"{name}.parquet")
    paths = [f"{name}.parquet" for name in names]
    with pytest.raises(shardlens.ShardlensError, match="other tokens would be trained"):
        shardlens.convert(paths, "out", format)
    with pytest.raises(shardlens.ShardlensError, match="other tokens would be trained"):
        shardlens.retokenize(paths, "out", source="gpt2", target="gpt2", format=format)
