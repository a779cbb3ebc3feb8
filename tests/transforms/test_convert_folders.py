"""Arrow, MDS and litdata are written as their own libraries read them."""

import datetime
import json
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.formats.folder_writers import arrow, litdata, mds
from shardlens.transforms import convert
from support import texts
from support.folders import FILES, contents, ids_of, rows_in
from support.shards import joined, read_pair, write_pair

each_layout = pytest.mark.parametrize("layout", FILES)


@pytest.fixture
def rows():
    write_pair("a", found := texts.documents("gpt2")[:60])
    return found


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(convert, "PART_TOKENS", 3000)
    rows = texts.documents("gpt2")[:60]
    found = pa.table(
        {
            "text": [f"página {number}" for number in range(len(rows))],
            "input_ids": pa.array(rows, pa.list_(pa.int32())),
            "attention_mask": pa.array([[1] * len(row) for row in rows], pa.list_(pa.int8())),
            "labels": [[-100] * 4 + row[4:] for row in rows],
            "seq_lengths": pa.array([[len(row)] for row in rows], pa.list_(pa.int32())),
            "source": [f"page {number}" if number != 50 else None for number in range(len(rows))],
            "turns": [[{"role": "user", "at": row[:2]}] for row in rows],
            "score": pa.array([number / 4 for number in range(len(rows))], pa.float32()),
            "length": [len(row) for row in rows],
            "image": [bytes(number) for number in range(len(rows))],
        }
    )
    pq.write_table(found, "in.parquet", row_group_size=23)
    return found


@each_layout
@pytest.mark.parametrize("output", ["out", "out/", "empty", "deep/er/out.v2"])
def test_the_output_is_the_folder(rows, layout, output):
    Path("empty").mkdir()
    write_pair("b", more := texts.documents("gpt2")[60:70])
    result = shardlens.convert(["a", "b"], output, layout)
    assert [(found.path, found.sequences) for found in result.outputs] == [(output.rstrip("/"), 70)]
    assert rows_in(output, layout) == [{"tokens" if layout == "mds" else "input_ids": row} for row in rows + more]
    assert not result.notes
    assert [job.status for job in shardlens.list_jobs(output)] == ["done"]
    assert not Path(".shardlens").exists()


def test_datasets_loads_plain_ids(rows):
    shardlens.convert("a", "out", "arrow", dtype="int32", max_tokens=4000)
    loaded = datasets.load_from_disk("out")
    assert loaded.to_dict() == {"input_ids": rows}
    assert loaded.features == datasets.Features({"input_ids": datasets.List(datasets.Value("int32"))})


def test_datasets_loads_every_column(table):
    assert not shardlens.convert("in.parquet", "out", "arrow", max_tokens=4000).notes
    loaded = datasets.load_from_disk("out")
    assert loaded.to_list() == table.to_pylist()
    assert loaded.features == datasets.Features.from_arrow_schema(table.schema)


@pytest.mark.parametrize("dtype", ["int32", "uint16"])
def test_features_survive(dtype):
    def features(dtype):
        return datasets.Features(
            input_ids=datasets.List(datasets.Value(dtype), 64),
            labels=datasets.LargeList(datasets.Value("int64")),
            topic=datasets.ClassLabel(names=["news", "code"]),
        )

    rows = np.array(joined(texts.documents("gpt2"))[: 64 * 40]).reshape(-1, 64).tolist()
    columns = {"input_ids": rows, "labels": rows, "topic": [0, 1] * 20}
    datasets.Dataset.from_dict(columns, features("int32")).to_parquet("in.parquet")
    shardlens.convert("in.parquet", "out", "arrow", dtype=dtype)
    loaded = datasets.load_from_disk("out")
    assert (loaded.features, loaded.to_dict()) == (features(dtype), columns)


def test_mds_keeps_every_column(table):
    assert not shardlens.convert("in.parquet", "out", "mds", max_tokens=4000).notes
    assert rows_in("out", "mds") == table.to_pylist()


@pytest.mark.parametrize("length", [0, 255, 256, 65535, 65536])
def test_mds_states_the_length_of_any_row(length):
    stream = joined(texts.documents("gpt2")) * 9
    write_pair("a", rows := [stream[:300], stream[:length], stream[300:400]])
    shardlens.convert("a", "out", "mds", force=True)
    assert ids_of(rows_in("out", "mds")) == rows


def test_a_column_that_mds_cannot_hold_is_named(table):
    pq.write_table(table.append_column("day", [[datetime.date(2020, 1, 1)] * len(table)]), "in.parquet")
    (note,) = shardlens.convert("in.parquet", "out", "mds").notes
    assert note.endswith("mds can't hold them: day.")


def test_litdata_with_labels_is_a_dict_of_arrays(table):
    (note,) = shardlens.convert("in.parquet", "out", "litdata").notes
    assert note.endswith("litdata can't hold them: text, source, turns, score, length, image.")
    assert (
        rows_in("out", "litdata") == table.select(["input_ids", "attention_mask", "labels", "seq_lengths"]).to_pylist()
    )


@each_layout
def test_max_tokens_bounds_each_file(rows, layout):
    limit = sorted(map(len, rows))[-3]
    result = shardlens.convert("a", "out", layout, max_tokens=limit)
    expected = [[]]
    for row in rows:
        if expected[-1] and len(joined(expected[-1])) + len(row) > limit:
            expected.append([])
        expected[-1].append(row)
    assert list(map(ids_of, FILES[layout]("out"))) == expected
    assert result.counts["documents_over_max_tokens"] == sum(len(row) > limit for row in rows)


@each_layout
def test_files_are_of_bounded_size(rows, layout, monkeypatch):
    for module, name in ((arrow, "_FILE_BYTES"), (mds, "_SHARD_BYTES"), (litdata, "_CHUNK_BYTES")):
        monkeypatch.setattr(module, name, 9000)
    shardlens.convert("a", "out", layout)
    sizes = [len(content) for name, content in contents("out").items() if not name.endswith(".json")]
    assert len(sizes) > 2
    assert max(sizes) <= 9000 + 1000 * (layout == "arrow")  # which leaves out its headers, as `datasets` does
    assert ids_of(rows_in("out", layout)) == rows


@each_layout
def test_the_bytes_depend_on_neither_workers_nor_parts(table, layout, monkeypatch):
    shardlens.convert("in.parquet", "one", layout, run=Run(workers=1))
    monkeypatch.setattr(convert, "PART_TOKENS", 700)
    shardlens.convert("in.parquet", "many", layout, run=Run(workers=3))
    assert contents("one") == contents("many")


def test_other_data_has_another_fingerprint(rows):
    shardlens.convert("a", "one", "arrow")
    shardlens.convert("a", "other", "arrow", dtype="int32")
    states = (json.loads(Path(folder, "state.json").read_text()) for folder in ("one", "other"))
    assert len({state["_fingerprint"] for state in states}) == 2


@pytest.mark.parametrize(
    ("ids", "masks"),
    [
        ("input_ids", ["completion_mask"]),
        ("input_ids", ["assistant_masks"]),
        ("input_ids", ["completion_mask", "assistant_masks"]),
        ("chosen_input_ids", ["chosen_labels"]),
    ],
)
def test_whatever_says_what_is_trained_becomes_labels_or_a_loss_mask(ids, masks):
    rows = texts.documents("gpt2")[:30]
    columns = {
        name: [[-100] * skip + row[skip:] if "labels" in name else [0] * skip + [1] * len(row[skip:]) for row in rows]
        for name, skip in zip(masks, (5, 3), strict=False)
    }
    pq.write_table(pa.table({ids: rows, **columns}), "in.parquet")
    labels = [[-100] * 5 + row[5:] for row in rows]
    assert not shardlens.convert("in.parquet", "x_document", force=True).notes
    assert read_pair("x_label_document")[0] == labels
    assert "left out" not in str(shardlens.convert("in.parquet", "x", "datatrove", force=True).notes)
    assert np.fromfile("x.ds.loss", bool).tolist() == [label != -100 for label in joined(labels)]


@each_layout
def test_the_folder_of_an_input_is_refused(rows, layout):
    with pytest.raises(ShardlensError, match="holds the input"):
        shardlens.convert("a", ".", layout, run=Run(overwrite=True))
    assert {path.name for path in Path().iterdir()} <= {"a.bin", "a.idx", "state"}
