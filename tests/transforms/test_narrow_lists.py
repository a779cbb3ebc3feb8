"""Lists that are stored without a sign or at a fixed length get room for what a repair or a retokenization makes."""

import pyarrow as pa
import pytest

import shardlens
from support import labelled, tables, texts
from support.generated import tuning
from support.generated.tuning import MASKED
from support.shards import faults

PADDED = {"vocabulary": "gpt2", "style": "pretraining", "packing": "padded", "count": 40, "layout": "parquet"}
PADDED |= {"record": "labels", "mask": "zeros", "side": "right", "pad": "own", "edges": ()}
SIDES = ("chosen", "rejected")


def narrow(layout, columns):
    if layout == "mds":
        return tables.write_mds("data", {name: ("ndarray:uint16", rows) for name, rows in columns.items()})
    lists = {name: pa.array(rows, pa.list_(pa.uint16(), len(rows[0]))) for name, rows in columns.items()}
    return labelled.parquet(".", lists) if layout == "parquet" else tables.write_saved("data", pa.table(lists))


def pair(layout):
    """Its labels are its ids, padding included."""
    sides = {side: tuning.tuned(seed, ".", **PADDED).columns for seed, side in enumerate(SIDES)}
    copied = {side: columns | {"labels": columns["input_ids"]} for side, columns in sides.items()}
    return sides, narrow(layout, {f"{side}_{name}": rows for side in SIDES for name, rows in copied[side].items()})


def stored(side, name):
    return [row.tolist() for row in shardlens.open_dataset("out", column=f"{side}_input_ids").columns[f"{side}_{name}"]]


@pytest.mark.parametrize("layout", ["parquet", "arrow", "mds"])
def test_padding_is_masked_in_labels_without_a_sign(layout):
    sides, path = pair(layout)
    shardlens.repair(path, "out", mask_padding=True)
    assert [stored(side, "labels") for side in SIDES] == [sides[side]["labels"] for side in SIDES]


@pytest.mark.parametrize("layout", ["parquet", "arrow", "mds"])
def test_no_label_wraps_under_a_larger_vocabulary(layout):
    texts.reference("xlmr")
    shardlens.retokenize(pair(layout)[1], "out", "xlmr", "gpt2", format=layout)
    for side in SIDES:
        ids, masks = stored(side, "input_ids"), stored(side, "attention_mask")
        assert max(map(max, ids)) > 65535
        assert stored(side, "labels") == [
            [token if seen else MASKED for token, seen in zip(*row, strict=True)]
            for row in zip(ids, masks, strict=True)
        ]


def test_lengths_without_a_sign_are_read():
    columns = tuning.tuned(1, ".", **PADDED | {"packing": "packed", "edges": ("seq_lengths",)}).columns
    path = labelled.parquet(".", columns | {"seq_lengths": pa.array(columns["seq_lengths"], pa.list_(pa.uint32()))})
    assert faults(shardlens.check(path)) == []
