"""`repair` on labels: each fault is mended back to the data that it was made from."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import labelled
from support.generated import tuning, tuning_trials
from support.generated.tuning import MASKED
from support.shards import faults

PLAIN = {"vocabulary": "gpt2", "style": "prompt", "trained": "answers", "packing": "examples", "count": 60}
PLAIN |= {"layout": "parquet", "record": "labels", "mask": "zeros", "side": "right", "pad": "own", "stated": True}


def stored(path, column=None):
    data = shardlens.open_dataset(path, column=column)
    return {name: [row.tolist() for row in rows] for name, rows in data.columns.items()}


def trained_ids(path):
    """For each row, the ids that count in the loss."""
    data = shardlens.open_dataset(path)
    name = next(name for name in ("labels", "completion_mask", "assistant_masks", "loss_mask") if name in data.columns)
    return [
        ids[it != (MASKED if name == "labels" else 0)].tolist()
        for ids, it in zip(data, data.columns[name], strict=True)
    ]


def as_offered(cli, data):
    """Runs the command that the check prints, and gives its output."""
    (found,) = (found for found in shardlens.check(data.path, **data.options).findings if found.severity != "note")
    outcome = cli(*shlex.split(str(found.action))[1:], "--json")
    assert outcome.status == 0, outcome.err
    return outcome.json["outputs"][0]["path"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "fault", ["end mark masked", "padding trained", "shifted", "answers cut off", "labels changed"]
)
def test_the_offered_repair_gives_what_was_meant(cli, fault, seed):
    data = tuning_trials.with_fault(seed, ".", fault)
    meant = tuning.table(data.examples, data.choices, data.pad)
    expected = [[label for label in row if label != MASKED] for row in meant["labels"]]
    output = as_offered(cli, data)
    assert faults(shardlens.check(output, **data.options)) == []
    found = trained_ids(output)
    if fault == "answers cut off":
        assert found == [row for row in expected if row] or data.choices["record"].startswith("shifted")
    elif fault == "labels changed":
        assert found == [
            row for row, old, new in zip(expected, meant["labels"], data.columns["labels"], strict=True) if old == new
        ]
    else:  # the first token of a row or an example is never predicted, so a shift may lose its label
        firsts = [
            len(sizes)
            for sizes in tuning.table(data.examples, data.choices | {"edges": ["seq_lengths"]}, 0)["seq_lengths"]
        ]
        assert all(0 <= len(old) - len(new) <= count for old, new, count in zip(expected, found, firsts, strict=True))
        assert [row[-1:] for row in found if len(row) > 1] == [
            old[-1:] for old, row in zip(expected, found, strict=True) if len(row) > 1
        ]
        assert [row.tolist() for row in shardlens.open_dataset(output)][:3] == meant["input_ids"][
            :3
        ] or fault == "shifted"


def test_a_mark_that_was_hidden_as_padding_is_trained_and_attended_again():
    columns = tuning.tuned(
        1,
        ".",
        **PLAIN | {"vocabulary": "smollm2", "style": "ChatML", "packing": "padded", "pad": "end mark", "newline": True},
    ).columns
    is_pad = np.array(columns["input_ids"]) == 2
    by_id = columns | {
        "attention_mask": (~is_pad).astype(int).tolist(),
        "labels": np.where(is_pad, MASKED, columns["labels"]).tolist(),
    }
    result = shardlens.repair(labelled.parquet(".", by_id), "out", train_end_mark=True)
    assert (stored("out"), result.outputs[0].verdict) == (columns, "ok")


@pytest.mark.parametrize("packing", ["examples", "padded"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_an_end_mark_that_only_the_shifted_labels_kept_is_put_back(packing, side):
    data = tuning.tuned(1, ".", **PLAIN | {"packing": packing, "side": side})
    cut = tuning.table([one[:-1] for one in data.examples], data.choices, data.pad)
    labels = tuning.table([one[1:] for one in data.examples], data.choices, data.pad)["labels"]
    shardlens.repair(labelled.parquet(".", cut | {"labels": labels}), "out", unshift_labels=True)
    assert trained_ids("out") == [np.array(one.ids)[one.trained].tolist() for one in data.examples]
    assert [sum(row) for row in stored("out")["attention_mask"]] == [*map(len, data.examples)]
    assert faults(shardlens.check("out")) == []


@pytest.mark.parametrize("packing", ["packed", "packed, padded"])
@pytest.mark.parametrize("edges", tuning.EDGES[1:])
def test_untrained_examples_are_taken_out_of_packed_rows(packing, edges):
    data = tuning.tuned(1, ".", "answers cut off", **PLAIN | {"packing": packing, "edges": edges})
    result = shardlens.repair(data.path, "out", "gpt2", drop_untrained=True)
    kept = [one for one in data.examples if any(one.trained)]
    assert (result.counts["untrained_examples_dropped"], result.outputs[0].verdict) == (60 - len(kept), "ok")
    total = shardlens.stats("out").total
    assert total.tokens - total.padding_tokens == sum(map(len, kept))
    assert total.trained_tokens == sum(sum(one.trained) for one in kept)


def test_nothing_is_relabelled_unasked():
    data = tuning.tuned(1, ".", "end mark masked", **PLAIN)
    result = shardlens.repair(data.path, "out")
    assert (stored("out"), result.outputs[0].verdict) == (data.columns, "warning")


def test_healthy_data_is_left_as_it_is_by_all_four():
    for seed in range(12):
        record = ("labels", "labels", "completion_mask")[seed % 3]
        data = tuning.tuned(seed, ".", layout="parquet", record=record, count=20)
        asked = dict.fromkeys(("drop_untrained", "train_end_mark", "mask_padding", "unshift_labels"), True)
        shardlens.repair(data.path, f"out{seed}", **data.options, **asked)
        assert stored(f"out{seed}") == stored(data.path), data.choices


def test_both_sides_of_a_pair_are_mended():
    sides = {
        side: tuning.tuned(seed, ".", "end mark masked", **PLAIN) for seed, side in enumerate(("chosen", "rejected"))
    }
    path = labelled.parquet(
        ".", {f"{side}_{name}": rows for side, data in sides.items() for name, rows in data.columns.items()}
    )
    shardlens.repair(path, "out", train_end_mark=True)
    for side, data in sides.items():
        assert stored("out")[f"{side}_labels"] == tuning.table(data.examples, data.choices, 0)["labels"]


def test_an_option_for_labels_is_refused_where_there_are_none(healthy):
    with pytest.raises(shardlens.ShardlensError, match="has no labels"):
        shardlens.repair(healthy, "out", train_end_mark=True)
    assert not Path("out.bin").exists()


def test_labels_that_are_all_masked_cannot_be_repaired():
    with pytest.raises(shardlens.ShardlensError, match="labels-all-masked"):
        shardlens.repair(tuning.tuned(1, ".", "all masked", **PLAIN).path, "out")


@pytest.mark.parametrize("layout", labelled.TABLES)
def test_so_are_those_of_a_reward_model(layout):
    sides = {"rejected": tuning.tuned(1, ".", "end mark masked", **PLAIN), "chosen": tuning.tuned(2, ".", **PLAIN)}
    columns = {f"{name}_{side}": rows for side, data in sides.items() for name, rows in data.columns.items()}
    (found,) = shardlens.check(path := labelled.WRITERS[layout](".", columns)).shards
    assert [(it.code, it.evidence["column"]) for it in found.findings if it.severity != "note"] == [
        ("end-mark-untrained", "input_ids_rejected")
    ]
    shardlens.repair(path, "out", train_end_mark=True)
    assert faults(shardlens.check("out")) == []
    assert stored("out")["labels_chosen"] == sides["chosen"].columns["labels"]


def test_a_mask_beside_the_labels_is_mended_with_them():
    columns = tuning.tuned(1, ".", "end mark masked", **PLAIN).columns
    masks = [[int(label != MASKED) for label in row] for row in columns["labels"]]
    shardlens.repair(labelled.parquet(".", columns | {"completion_mask": masks}), "out", train_end_mark=True)
    assert stored("out")["completion_mask"] == [[*row[:-1], 1] for row in masks]
