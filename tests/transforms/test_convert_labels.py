"""`convert` and `export` go by the examples of fine-tuning data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import labelled
from support.generated import tuning
from support.shards import joined

PLAIN = {"vocabulary": "gpt2", "style": "prompt", "trained": "answers", "packing": "examples", "count": 40}
PLAIN |= {"layout": "parquet", "record": "labels", "mask": "zeros", "side": "right", "pad": "own", "edges": ()}


@pytest.mark.parametrize("record", ["labels", "completion_mask", "loss_mask", "shifted loss_mask"])
def test_a_mask_reaches_another_layout_at_its_own_tokens(record):
    data = tuning.tuned(1, ".", **PLAIN | {"record": record})
    shardlens.convert(data.path, "out", "datatrove")
    assert np.fromfile("out.ds.loss", bool).tolist() == joined(one.trained for one in data.examples)


@pytest.mark.parametrize("name", ["labels", "shift_labels"])
def test_so_do_labels_of_any_spelling(name):
    data = tuning.tuned(1, ".", **PLAIN)
    labels = [[max(label, -1) for label in row] for row in data.columns["labels"]]
    labels = [[*row[1:], -1] for row in labels] if name == "shift_labels" else labels
    path = labelled.parquet(".", {"input_ids": data.columns["input_ids"], name: labels})
    shardlens.convert(path, "out", "datatrove", force=True)
    assert np.fromfile("out.ds.loss", bool).tolist() == joined(one.trained for one in data.examples)


@pytest.mark.parametrize(
    "shape",
    [{"packing": "padded"}, {"packing": "padded", "side": "left"}, {"packing": "packed", "edges": ("seq_lengths",)}],
)
def test_each_example_is_exported_without_its_padding(shape):
    data = tuning.tuned(1, ".", **PLAIN | shape)
    shardlens.export(data.path, "out.jsonl", "gpt2")
    found = [json.loads(line)["text"] for line in Path("out.jsonl").read_bytes().splitlines()]
    assert sorted(found) == sorted(data.vocabulary.tokenizer.decode(one.ids) for one in data.examples)


def test_a_command_that_reads_one_side_of_a_pair_names_the_other():
    rows = tuning.tuned(1, ".", **PLAIN).columns["input_ids"]
    path = labelled.parquet(".", {"chosen_input_ids": rows, "rejected_input_ids": rows[::-1]})
    for found in (shardlens.search(path, "the", "gpt2"), shardlens.export(path, "out.jsonl", "gpt2")):
        assert any("not rejected_input_ids" in note for note in found.notes)


def test_files_that_are_named_as_splits_are_not_mixed_in_silence():
    path = tuning.tuned(1, ".", **PLAIN).path
    paths = [shutil.copy(path, name) for name in ("train.parquet", "dev.parquet")]
    assert any("splits train, validation" in note for note in shardlens.convert(paths, "out", "arrow").notes)
