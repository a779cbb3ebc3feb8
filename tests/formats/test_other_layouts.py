"""A layout that shardlens can't read is named, and is neither ok nor broken."""

import gzip
import io
import json
import pickle
import sqlite3
import struct
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import shardlens
from support import texts
from support.shards import faults, joined, shared, write_pair


def rows():
    return texts.documents("gpt2")[:30]


def ids(dtype="<u2"):
    return np.array(joined(rows()), dtype).tobytes()


def written(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


def sqlite():
    database = sqlite3.connect(":memory:")
    database.execute("create table tokens as select ? as ids", [ids()])
    content = database.serialize()
    database.close()
    return content


def safetensors():
    header = json.dumps({"ids": {"dtype": "U16", "shape": [len(ids()) // 2], "data_offsets": [0, len(ids())]}})
    return struct.pack("<Q", len(header)) + header.encode() + ids()


def samples(out):
    with tarfile.open(fileobj=out, mode="w") as archive:
        for number, row in enumerate(rows()):
            member, content = tarfile.TarInfo(f"{number}.json.gz"), gzip.compress(json.dumps({"row": row}).encode())
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def with_offsets():
    ends = 8 + 4 * len(rows()) + np.cumsum([0, *(4 * len(row) for row in rows())])
    return np.array([len(rows()), *ends], "<u4").tobytes() + ids("<i4")


LAYOUTS = {
    "safetensors file": safetensors,
    "SQLite": sqlite,
    "ORC": lambda: written(lambda out: orc.write_table(pa.table({"input_ids": rows()}), out)),
    "WebDataset": lambda: written(samples),
    "litdata": with_offsets,
    "JSON": lambda: json.dumps({"input_ids": rows()}).encode(),
    "HDF5": lambda: b"\x89HDF\r\n\x1a\n" + bytes(88) + ids(),
    "LMDB": lambda: struct.pack("<QHHI2I", 0, 0, 8, 0, 0xBEEFC0DE, 1) + ids(),
    "DuckDB": lambda: bytes(range(8)) + b"DUCK" + struct.pack("<Q", 999) + ids(),
    "Avro": lambda: b"Obj\x01\x04\x14avro.codec\x08null" + ids(),
    "ArrayRecord": lambda: bytes.fromhex("83af70d10d884a3f") + bytes(8) + ids(),
    "TFRecord": lambda: bytes(8) + bytes.fromhex("29039807d8ea82a2") + ids(),  # an empty record comes first
    "stored by column": lambda: written(lambda out: np.save(out, np.ones((40, 50), "<u2", order="F"))),
}


@pytest.mark.parametrize("name", ["data", "train_0.bin", "data.npy"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_whole_or_cut_under_any_name(cli, layout, name):
    content = LAYOUTS[layout]()
    for size, options in ((len(content), []), (len(content) // 2, []), (len(content), ["--dtype", "uint16"])):
        Path(name).write_bytes(content[:size])
        outcome = cli("check", name, *options)
        assert (outcome.status, outcome.out, layout in outcome.err) == (2, "", True)


@pytest.mark.parametrize(("marker", "chunk"), [(".zarray", "0.0"), ("zarr.json", "c/0/0")])
def test_zarr_by_its_folder_since_a_chunk_can_be_plain_ids(cli, marker, chunk):
    Path("store", chunk).parent.mkdir(parents=True)
    Path("store", chunk).write_bytes(ids())
    Path("store", marker).write_text("{}")
    for path in ("store", f"store/{chunk}", "store/**", "."):
        outcome = cli("check", path)
        assert (outcome.status, "Zarr" in outcome.err) == (2, True)


def test_a_levanter_cache_as_a_whole_and_file_by_file(cli):
    path = shared("fixtures", "levanter-cache/data")
    outcome = cli("check", path)
    assert (outcome.status, "Zarr" in outcome.err) == (2, True)
    assert {cli("check", file).status for file in path.rglob("*") if file.is_file()} <= {2}


@pytest.mark.parametrize("name", ["tokens.pkl", "notes.txt", "all.gz", "empty.h5"])
def test_a_file_that_does_not_pose_as_a_shard_is_not_broken(cli, name):
    contents = {".pkl": pickle.dumps(rows()), ".txt": b"Some words.\n" * 9, ".gz": gzip.compress(ids()), ".h5": b""}
    Path(name).write_bytes(contents[Path(name).suffix])
    assert cli("check", name).status == 2


def test_a_failed_download_is_broken_under_any_name():
    Path("a.arrow").write_text("<!DOCTYPE html><html><body>Sign in</body></html>")
    Path("b.h5").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n")
    assert faults(shardlens.check(["a.arrow", "b.h5"])) == ["lfs-pointer", "not-a-shard"]


def test_another_layout_as_a_half_of_a_pair_is_broken(healthy):
    Path("healthy.bin").write_bytes(sqlite())
    assert faults(shardlens.check(healthy)) == ["not-a-shard"]


def test_a_table_of_text_is_no_shard():
    pq.write_table(pa.table({"text": texts.prose()[:9]}), "a.parquet")
    assert faults(shardlens.check("a.parquet")) == ["not-a-shard"]


def test_beside_shards_datasets_are_named_and_checkpoints_do_no_harm(cli):
    write_pair("data/web", rows())
    Path("data/more.db").write_bytes(sqlite())
    Path("data/model.safetensors").write_bytes(safetensors())
    np.random.default_rng(0).normal(0, 0.02, 9000).astype("<f2").tofile("data/weights.bin")
    outcome = cli("check", "data", "--strict")
    assert outcome.status == 0
    assert [name for name in ("more.db", "model.safetensors", "weights.bin") if name not in outcome.out] == []
    result = shardlens.convert("data", "out")
    assert (result.outputs[0].tokens, "Left out 3" in result.notes[0]) == (len(joined(rows())), True)


def test_a_numbered_shard_that_cannot_be_read_is_neither_skipped_nor_broken(cli):
    Path("part_1.bin").write_bytes(ids())
    Path("part_2.bin").write_bytes(np.random.default_rng(0).bytes(9000))
    outcome = cli("check", ".", "--json")
    assert (outcome.status, outcome.json["verdict"]) == (2, "unreadable")
    assert [shard["verdict"] for shard in outcome.json["shards"]] == ["ok", "unreadable"]
    assert (outcome.json["totals"]["broken"], outcome.json["totals"]["unreadable"]) == (0, 1)
    assert "0 broken, 1 unreadable" in cli("check", ".").out
    assert cli("convert", ".", "-o", "out/all").status == 2
