"""Arrow, against what `datasets` and pyarrow write."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import shardlens
from shardlens import ShardlensError, formats
from support import tables
from support.shards import faults, patch
from support.table_samples import documents, errors, labels, packed, read, sample, shown, table


def test_splits_as_datasets_saves_them_with_a_cache_file_and_stale_sizes(cli):
    import datasets

    train, test = (datasets.Dataset(table(rows)) for rows in (documents()[:40], documents()[40:]))
    datasets.DatasetDict(train=train, test=test).save_to_disk("data", num_shards={"train": 2, "test": 1})
    (cache,) = datasets.load_from_disk("data/train").map(lambda row: {"more": 1}).cache_files
    info = Path("data/train/dataset_info.json")
    stale = {"train": {"name": "train", "num_bytes": 9, "num_examples": 9, "dataset_name": "other"}}
    info.write_text(json.dumps(json.loads(info.read_text()) | {"splits": stale}))
    for path in ("data", "data/", "data/**", "data/dataset_dict.json", "data/*", "."):
        report = shardlens.check(path)
        assert faults(report) == []
        assert sorted((Path(it.path).name, it.sequences) for it in report.shards) == [("test", 20), ("train", 40)]
        assert all("cache-" in item.path and not item.may_hold_ids for item in report.skipped)
    assert read("data") == documents()
    assert read(cache["filename"]) == read("data/train/state.json") == documents()[:40]
    assert (formats.open_shard("data/test").layout.split, cli("show", "data").status) == ("test", 2)


_BESIDE = {
    "nulls": lambda n: pa.nulls(n),
    "nested": lambda n: pa.array([[{"role": "user", "turn": [1, 2]}]] * n),
    "dictionary": lambda n: pa.array(["a", "b"] * n)[:n].dictionary_encode(),
    "view": lambda n: pa.array(["a string too long to be inline"] * n, pa.string_view()),
    "flags": lambda n: pa.array([[True, False]] * n),
    "null lists": lambda n: pa.array([None, [1]] * n)[:n],
    "map": lambda n: pa.array([[("a", 1)]] * n, pa.map_(pa.string(), pa.int8())),
}


@pytest.mark.parametrize("beside", _BESIDE)
@pytest.mark.parametrize("kind", [pa.list_(pa.uint16()), pa.large_list(pa.int64()), pa.list_(pa.int32(), 129)], ids=str)
def test_any_type_of_list_after_any_other_column(kind, beside):
    rows = packed()
    written = pa.table({"other": _BESIDE[beside](len(rows)), "input_ids": pa.array(rows, kind)})
    path = tables.write_stream("data.arrow", written, 9)
    assert read(path) == rows
    assert formats.open_shard(str(path)).table.read(5, 30).to_pydict() == written.select(["other"])[5:30].to_pydict()


def test_a_feather_file_with_empty_and_null_rows():
    rows = [[], *documents(), None, []]
    feather.write_feather(pa.table({"tokens": rows}), "data.feather", chunksize=5)
    assert read("data.feather") == [row or [] for row in rows]


@pytest.mark.parametrize("write", [feather.write_feather, parquet.write_table])
@pytest.mark.parametrize(("row", "expected"), [([], []), (None, ["many-empty-sequences"])])
def test_one_null_row_is_a_fault_and_some_empty_rows_are_not(write, row, expected):
    write(pa.table({"input_ids": [*documents()[:9], *[[]] * 9, row, *documents()[9:]]}), "data")
    assert faults(shardlens.check("data")) == expected
    shardlens.repair("data", "out/", drop_empty=True)
    assert read("out") == documents()


@pytest.mark.parametrize("format", ["parquet", "arrow", "mds"])
def test_views_of_text_are_carried_as_text(format):
    rows, view = documents(), pa.string_view()
    turns = [[{"role": f"role {number}"}] for number in range(len(rows))]
    columns = {"source": pa.array(["web"] * len(rows), view)}
    columns["turns"] = pa.array(turns, pa.large_list(pa.struct({"role": view})))
    feather.write_feather(pa.table({"input_ids": rows, **columns}), "data.arrow")
    (written,) = shardlens.convert("data.arrow", "out", format).outputs
    shardlens.repair("data.arrow", "mended")
    shardlens.convert("mended", "back", "parquet")
    assert read(written.path) == rows
    assert parquet.read_table("back.parquet").to_pydict() == {
        "input_ids": rows,
        "source": ["web"] * len(rows),
        "turns": turns,
    }


def test_the_columns_that_go_with_the_ids_and_the_fields():
    rows, others = packed()[:20], packed()[20:40]
    written = {"rejected_input_ids": others, "rejected_labels": labels(others), "seq_lengths": [[129]] * 20}
    written |= {"chosen_input_ids": rows, "chosen_labels": labels(rows), "short_labels": [row[1:] for row in rows]}
    path = str(tables.write_saved("data", pa.table(written), 2, 3))
    for side, other in (("chosen", "rejected"), ("rejected", "chosen")):
        shard = formats.open_shard(path, column=None if side == "chosen" else "rejected_input_ids")
        assert [column.name for column in shard.columns] == [f"{side}_input_ids", f"{side}_labels"]
        assert set(shard.table.fields) == {f"{other}_input_ids", f"{other}_labels", "seq_lengths", "short_labels"}
        assert shard.table.read(2, 17).to_pydict() == {name: written[name][2:17] for name in shard.table.fields}
    with pytest.raises(ShardlensError, match=r"no column of ids called 'ids'.*chosen_input_ids"):
        read(path, column="ids")


def test_a_dataset_of_text_is_not_broken(cli):
    tables.write_saved("data", pa.table({"text": ["Some words."] * 9}))
    outcome = cli("check", "data")
    assert (outcome.status, "it has text" in outcome.err) == (2, True)


def _batch_starts(path):
    stream, starts = pa.BufferReader(path.read_bytes()), []
    for _ in pa.ipc.MessageReader.open_stream(stream):
        starts.append(stream.tell())
    return starts


def test_a_cut_between_batches_which_datasets_loads_silently():
    data = sample("arrow")
    os.truncate(data.pieces[2], _batch_starts(data.pieces[2])[2])
    (found,) = errors("data")
    assert (found.code, "no end marker" in found.message, shown("data")) == ("bin-truncated", True, data.rows[:54])


@pytest.mark.parametrize(("content", "removing"), [(b"", 8), (b"", 3), (bytes(8), 0), (b"\1" * 5, 0)])
@pytest.mark.parametrize("batch", [1, 8])
def test_a_batch_that_lost_or_gained_bytes_is_not_kept(content, removing, batch):
    data = sample("arrow-stream")
    patch(data.path, _batch_starts(data.path)[batch + 1] - 2000, content, removing)
    assert [found.code for found in errors(data.path)] == ["idx-inconsistent"]
    assert shown(data.path) == data.rows[: 7 * batch]


def test_a_batch_with_offsets_that_go_back_is_left_out():
    data = sample("arrow-stream")
    offsets = np.cumsum([0, *map(len, data.rows[7:14])]).astype("<i4").tobytes()
    patch(data.path, data.path.read_bytes().index(offsets, _batch_starts(data.path)[1]) + 8, bytes(4))
    assert [found.code for found in errors(data.path)] == ["idx-inconsistent"]
    assert shown(data.path) == data.rows[:7] + data.rows[14:]


def test_bytes_after_the_end_marker():
    data = sample("arrow")
    data.pieces[0].write_bytes(data.pieces[0].read_bytes() * 2)
    assert [found.code for found in errors("data")] == ["bin-trailing-bytes"]


@pytest.mark.parametrize("name", ["state.json", "dataset_info.json"])
def test_a_missing_record_is_named_and_the_rows_are_saved(name):
    data = sample("arrow")
    Path("data", name).unlink()
    assert [(found.code, found.evidence["missing"]) for found in errors("data")] == [("file-missing", [name])]
    assert read(shardlens.repair("data", "saved").outputs[0].path) == data.rows


def test_a_missing_split_and_many_missing_files():
    tables.write_saved("data/train", table(documents()), 9)
    Path("data/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    for file in sorted(Path("data/train").glob("*.arrow"))[2:]:
        file.unlink()
    train, test = shardlens.check("data").shards
    assert [len(found.evidence["missing"]) for found in train.findings] == [7]
    assert (test.path, test.verdict, "lists the split test" in test.findings[0].message) == (
        "data/test",
        "broken",
        True,
    )


def test_a_file_that_the_state_does_not_list_is_named_and_not_read():
    data = sample("arrow")
    tables.write_stream("data/data-00000-of-00001.arrow", table(data.rows))
    report = shardlens.check("data")
    assert (report.shards[0].sequences, [item.may_hold_ids for item in report.skipped]) == (60, [True])
