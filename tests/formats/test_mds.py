"""MDS and litdata, whose files both start with a table of offsets."""

import json
import os
import pickle
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, formats
from shardlens.formats.tables import pieces
from support import servers, tables
from support.shards import faults, patch, rows_of
from support.table_samples import documents, errors, labels, packed, read, sample, shown


def codes(path):
    return [found.code for found in errors(path)]


@pytest.mark.parametrize("bare", ["uint16", "int32", "int64"])
@pytest.mark.parametrize("encoding", ["bytes", "ndarray", "ndarray:uint16", "ndarray:int64:300", "json"])
def test_every_encoding_of_ids_beside_other_columns(encoding, bare):
    rows = rows_of(documents(), 300) if encoding.endswith("300") else [*documents(), [], documents()[0] * 3]
    numbers = list(range(len(rows)))
    others = {"a": ("str", list(map(str, numbers))), "z": ("int", numbers), "labels": ("bytes", rows)}
    path = tables.write_mds("data", {"input_ids": (encoding, rows), **others}, 2, bare=bare)
    assert read(path) == [row.tolist() for row in shardlens.open_dataset(path).columns["labels"]] == rows
    assert formats.open_shard("data").table.read(3, 20).to_pydict() == {"a": others["a"][1][3:20], "z": numbers[3:20]}


@pytest.mark.parametrize("compression", ["zstd:7", "gz", "bz2", "br", "snappy"])
def test_every_compression_with_or_without_the_raw_copy_and_the_index(compression):
    tables.write_mds("data", {"tokens": ("bytes", packed())}, 3, compression, ["sha3_256", "xxh128"], keep_raw=True)
    Path("data/shard.00001.mds").unlink()
    next(Path("data").glob("shard.00002.mds.*")).unlink()
    for path in ("data", "data/*", "data/shard.*", "data/index.json"):
        report = shardlens.check(path)
        assert (faults(report), report.skipped, read(path)) == ([], (), packed())
    Path("data/index.json").unlink()
    (zipped,) = Path("data").glob("shard.00001.*")
    assert (read(zipped), faults(shardlens.check(zipped))) == (tables.shares(packed(), 3)[1], [])
    assert (codes("data"), shown("data")) == (["file-missing"], packed())


def test_a_merged_index_counts_each_shard_once_and_splits_are_apart():
    names = ("1", "10", "2")
    for name, rows in zip(names, tables.shares(documents()[:45], 3), strict=True):
        tables.write_mds(f"data/train/{name}", {"tokens": ("ndarray:int32", rows)})
    tables.merge_mds("data/train", names)
    tables.write_mds("data/val", {"tokens": ("ndarray:int32", documents()[45:])})
    for path in ("data", "data/**", "data/*", "data/**/index.json", ["data", "data/train/1"]):
        report = shardlens.check(path)
        assert [(shard.path, shard.sequences) for shard in report.shards] == [("data/train", 45), ("data/val", 15)]
        assert (faults(report), report.skipped, read(path)) == ([], (), documents())
    Path("data/train/10/shard.00000.mds").unlink()
    assert errors("data")[0].evidence["missing"] == ["10/shard.00000.mds"]


def test_a_numbered_subfolder_that_a_merged_index_leaves_out_is_named():
    for name, rows in zip(("part.0", "part.1", "part.10", "val"), tables.shares(documents(), 4), strict=True):
        tables.write_mds(f"data/{name}", {"tokens": ("ndarray:int32", rows)})
    tables.merge_mds("data", ("part.0", "part.1"))
    report = shardlens.check("data")
    assert sorted(shard.path for shard in report.shards) == ["data", "data/val"]
    assert [(item.path, item.may_hold_ids) for item in report.skipped] == [("data/part.10", True)]


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("layout", ["mds-packed", "mds-zstd"])
def test_an_altered_shard_fails_its_hash_and_repair_saves_the_others(monkeypatch, layout, small):
    monkeypatch.setattr(pieces, "_SURVEYED_BYTES", 1 << 30 if small else 0)
    data = sample(layout)
    piece = data.pieces[1]
    patch(piece, piece.stat().st_size - 16, bytes([piece.read_bytes()[-16] ^ 1]))
    for path in ("data", piece):
        assert [(found.code, found.evidence["file"]) for found in errors(path)] == [("checksum-mismatch", piece.name)]
    assert read(shardlens.repair("data", "saved").outputs[0].path) == data.without_piece(1)


def test_a_damaged_raw_copy_is_reported_and_the_compressed_one_gives_its_rows():
    tables.write_mds("data", {"tokens": ("bytes", packed())}, 2, "zstd", keep_raw=True)
    os.truncate("data/shard.00000.mds", 5000)
    assert (codes("data"), read(shardlens.repair("data", "saved").outputs[0].path)) == (["bin-truncated"], packed())


@pytest.mark.parametrize("layout", ["mds", "litdata", "litdata-dict"])
@pytest.mark.parametrize(("content", "removing"), [(bytes(8), 0), (b"", 8)], ids=["gained", "lost"])
def test_no_row_that_has_moved_is_saved(layout, content, removing):
    data = sample(layout)
    patch(data.pieces[1], data.pieces[1].stat().st_size // 2, content, removing)
    assert ("bin-truncated" if removing else "bin-trailing-bytes") in codes("data")
    saved = read(shardlens.repair("data", "saved").outputs[0].path)
    assert ([row for row in saved if row not in data.rows], len(saved) >= 38) == ([], True)


@pytest.mark.parametrize(
    ("layout", "key", "count"), [("mds", "shards", "samples"), ("litdata", "chunks", "chunk_size")]
)
def test_a_count_that_differs_from_the_index(layout, key, count):
    data, index = sample(layout), json.loads(Path("data/index.json").read_text())
    index[key][2][count] += 1
    Path("data/index.json").write_text(json.dumps(index))
    assert [(found.code, found.evidence["file"]) for found in errors("data")] == [
        ("idx-inconsistent", data.pieces[2].name)
    ]


def test_a_pickle_is_never_loaded(monkeypatch, cli):
    tables.write_mds("pickled", {"tokens": ("pkl", documents())})
    tables.write_mds("turns", {"turns": ("json", [[{"input_ids": row}] for row in documents()])})
    tables.write_mds("beside", {"tokens": ("bytes", documents()), "meta": ("pkl", documents())})
    monkeypatch.setattr(pickle, "loads", None)
    assert [cli("check", path).status for path in ("pickled", "turns", "beside")] == [2, 2, 0]


def test_a_stated_dtype_is_a_claim_about_bare_bytes():
    sample("mds-packed")
    assert read("data", dtype="uint64") == packed()
    with pytest.raises(ShardlensError, match="hold int64 ids, not uint16"):
        read("data", dtype="uint16")


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_one_remote_row_costs_its_shard_and_the_first(tmp_path, compression):
    rows = rows_of(documents(), 16) * 24
    tables.write_mds("data", {"tokens": ("bytes", rows)}, 6, compression)
    with servers.serving(servers.Files, tmp_path) as server:
        assert shardlens.open_dataset(f"{server.url}/data")[-1].tolist() == rows[-1]
        assert len([name for name, sent in server.sent.items() if name.startswith("shard") and sent > 999]) == 2


def test_litdata_arrays_by_their_names():
    rows = sample("litdata-dict").rows
    assert [row.tolist() for row in shardlens.open_dataset("data").columns["labels"]] == labels(rows)


@pytest.mark.parametrize(
    "config",
    [
        {"data_format": ["pickle"], "item_loader": "PyTreeLoader"},
        {"item_loader": "ParquetLoader"},
        {"encryption": {"a": 1}},
    ],
)
def test_litdata_that_holds_no_plain_ids_gets_no_verdict(cli, config):
    tables.write_litdata("data", documents(), **config)
    outcome = cli("check", "data")
    assert (outcome.status, "litdata" in outcome.err) == (2, True)


def test_an_unfinished_litdata_run_is_saved_from_its_workers_indexes():
    data = sample("litdata")
    Path("data/index.json").rename("data/0.index.json")
    (found,) = errors("data")
    assert (found.code, "did not finish" in found.message) == ("file-missing", True)
    assert read(shardlens.repair("data", "saved").outputs[0].path) == data.rows


def test_a_shard_that_unpacks_without_end_is_refused_at_once():
    import pyarrow as pa

    Path("shard.00000.mds.zstd").write_bytes(pa.compress(b"\xff" * (1 << 22), "zstd", asbytes=True))
    with pytest.raises(ShardlensError, match="must be unpacked whole"):
        shardlens.check("shard.00000.mds.zstd")
