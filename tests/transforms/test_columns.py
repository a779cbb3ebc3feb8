"""What lies beside the ids is carried where the target can hold it, and named where it can't."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens.transforms import convert
from support import texts
from support.shards import joined, read_pair, write_pair


def examples(rows):
    return pa.table(
        {
            "source": [f"page {number}" if number % 5 else None for number in range(len(rows))],
            "input_ids": pa.array(rows, pa.list_(pa.int32())),
            "attention_mask": pa.array([[1] * len(row) for row in rows], pa.list_(pa.int8())),
            "labels": [[-100] * 4 + row[4:] for row in rows],
            "trained": [[False] * 4 + [True] * (len(row) - 4) for row in rows],
            "turns": [[{"role": "user", "at": row[:2]}] for row in rows],
            "spans": [[0, len(row)] for row in rows],
        }
    ).replace_schema_metadata({"huggingface": "{}"})


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(convert, "PART_TOKENS", 3000)
    pq.write_table(examples(texts.documents("gpt2")[:80]), "in.parquet", row_group_size=23)
    return pq.read_table("in.parquet")


def test_parquet_to_parquet_keeps_the_whole_table(table):
    assert not shardlens.convert("in.parquet", "out", "parquet").notes
    assert pq.read_table("out.parquet").equals(table, check_metadata=True)
    shardlens.convert("in.parquet", "split/x", "parquet", max_tokens=5000, dtype="uint16")
    pieces = [pq.read_table(path) for path in sorted(Path("split").glob("*.parquet"))]
    assert len(pieces) > 3
    assert pa.concat_tables(pieces).to_pydict() == table.to_pydict()


def test_columns_reach_the_output_through_a_cluster(table):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        shardlens.convert("in.parquet", "out", "parquet", run=shardlens.Run(scheduler=cluster.scheduler_address))
    assert pq.read_table("out.parquet").equals(table)


def test_a_merge_keeps_what_all_inputs_have(table):
    pq.write_table(examples(texts.documents("gpt2")[80:99]).drop_columns(["labels", "source"]), "more.parquet")
    (note,) = shardlens.convert(["in.parquet", "more.parquet"], "out", "parquet").notes
    assert note.endswith(": labels, source.")
    expected = examples(texts.documents("gpt2")[:99]).drop_columns(["labels", "source"])
    assert pq.read_table("out.parquet").to_pydict() == expected.to_pydict()


def test_labels_go_where_each_layout_keeps_them(table):
    labels = table["labels"].to_pylist()
    (note,) = shardlens.convert("in.parquet", "pair/x_document").notes
    assert note.endswith(": attention_mask, trained, source, turns, spans.")
    assert read_pair("pair/x_label_document")[0] == labels
    shardlens.convert("in.parquet", "ds/x", "datatrove")
    assert np.fromfile("ds/x.ds.loss", bool).tolist() == [label != -100 for label in joined(labels)]
    shardlens.convert("pair", "back", "parquet")
    assert pq.read_table("back.parquet").to_pydict() == {"tokens": table["input_ids"].to_pylist(), "labels": labels}
    assert "labels" in shardlens.convert("in.parquet", "bare", "flat").notes[-1]


def test_a_repair_drops_a_row_from_every_column():
    rows = texts.documents("gpt2")[:40]
    pq.write_table(examples([*rows[:20], rows[3], *rows[20:]]), "in.parquet")
    shardlens.repair("in.parquet", "out", drop_duplicates=True)
    expected = pq.read_table("in.parquet").to_pylist()
    assert pq.read_table("out.parquet").to_pylist() == expected[:20] + expected[21:]


def test_labels_of_other_lengths_are_never_written_out_of_step():
    rows = texts.documents("gpt2")[:20]
    write_pair("x_document", rows)
    write_pair("x_label_document", rows[::-1], "int32")
    with pytest.raises(shardlens.ShardlensError, match="other lengths in labels"):
        shardlens.convert("x_document", "out/x", force=True)


def test_a_list_with_as_many_values_in_all_is_not_taken_for_one_per_token():
    table = pa.table({"input_ids": [[5, 6, 7], [8]], "tags": [[1], [2, 3, 4]]})
    pq.write_table(table, "in.parquet")
    shardlens.convert("in.parquet", "out", "parquet")
    assert pq.read_table("out.parquet").to_pydict() == table.to_pydict()


@pytest.mark.parametrize("weight", [0.5, 256])
def test_a_token_with_any_weight_stays_in_the_loss(weight):
    rows = texts.documents("gpt2")[:10]
    weights = [[0 * weight] * 4 + [weight] * (len(row) - 4) for row in rows]
    pq.write_table(pa.table({"input_ids": rows, "loss_mask": weights}), "in.parquet")
    notes = shardlens.convert("in.parquet", "x", "datatrove").notes
    assert np.fromfile("x.ds.loss", "u1").tolist() == [int(value > 0) for value in joined(weights)]
    assert ("weights" in " ".join(notes)) == isinstance(weight, float)
