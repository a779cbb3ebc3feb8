"""Shards that the upstream scripts wrote."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardlens
from support.shards import FIXTURES, faults, joined, read_jsonl, read_pair, shared


def expected_of(name):
    expected = json.loads(shared("fixtures", name, "expected.json").read_text())
    return shared("fixtures", name, expected["path"]), expected


def digest(values):
    return hashlib.sha256(np.array(values, "<i8").tobytes()).hexdigest()


@pytest.mark.parametrize("name", FIXTURES)
def test_reads_to_the_expected_values(name):
    path, expected = expected_of(name)
    report = shardlens.check(path, expected["tokenizer"])
    shard = report.shards[0]
    assert faults(report) == (["double-eos"] if name == "megatron-xlmr-int32" else [])
    assert (shard.format, shard.dtype, shard.sequences, shard.tokens) == tuple(
        expected[k] for k in ("format", "dtype", "sequences", "tokens")
    )
    assert shard.documents == (expected["documents"] or None)
    rows = [sequence.ids for sequence in shardlens.show(path, seq=":").sequences]
    assert digest(joined(rows)) == expected["sha256_ids_int64le"]
    assert digest([len(row) for row in rows]) == expected["sha256_lengths_int64le"]
    stats = shardlens.stats(path).shards[0]
    assert (stats.min_id, stats.max_id) == (expected["min_id"], expected["max_id"])


@pytest.mark.parametrize("name", FIXTURES)
def test_converts_to_a_pair_that_megatron_accepts(name):
    path, expected = expected_of(name)
    shardlens.convert(path, "out")
    rows, table, dtype = read_pair("out")
    assert table[-1] == len(rows)
    assert dtype != "uint32"
    assert "reader-incompatible" not in [found.code for found in shardlens.check("out").findings]
    sentinel = expected.get("sentinel")
    assert (
        digest([sentinel if sentinel and t == np.iinfo(dtype).max else t for t in joined(rows)])
        == expected["sha256_ids_int64le"]
    )


@pytest.mark.parametrize(
    ("name", "layout", "extensions"),
    [
        *((name, "megatron", (".bin", ".idx")) for name in FIXTURES[:4]),
        ("nanogpt-flat", "flat", (".bin",)),
        ("llmc-uint16", "llmc", (".bin",)),
        ("llmc-uint32", "llmc", (".bin",)),
        ("datatrove", "datatrove", (".ds", ".ds.index", ".ds.metadata")),
    ],
)
def test_written_again_has_the_same_bytes(name, layout, extensions):
    path, _ = expected_of(name)
    shardlens.convert(path, "out", layout)
    for extension in extensions:
        assert Path(f"out{extension}").read_bytes() == path.with_suffix(extension).read_bytes()


def test_export_puts_no_space_after_a_separator():
    path, _ = expected_of("yuan")
    shardlens.export(path, "out.jsonl")
    assert read_jsonl("out.jsonl")[:95] == read_jsonl(path.with_name("source.jsonl"))[:95]


def test_parquet_written_again_has_the_same_rows():
    path, _ = expected_of("delphi")
    shardlens.convert(path, "out", "parquet")
    assert pq.read_table("out.parquet").to_pydict() == pq.read_table(path).to_pydict()


@pytest.mark.parametrize(
    "name",
    [
        "megatron-gpt2-uint16",
        "nanogpt-flat",
        "llmc-uint16",
        "datatrove",
        "dolma-raw-npy",
        "tntidx-megatron",
        "delphi",
        "minillm-packed-llama2",
    ],
)
def test_export_gives_back_the_source_text(name):
    path, expected = expected_of(name)
    paths = [path.with_name("valid_0"), path] if name.startswith("minillm") else path
    shardlens.export(paths, "out.jsonl", expected["tokenizer"])
    found, source = (
        [record["text"] for record in read_jsonl(file)] for file in ("out.jsonl", path.with_name("source.jsonl"))
    )
    assert found[:-1] == source[: len(found) - 1]
    assert source[len(found) - 1].startswith(found[-1])
    assert len(found) > 5


TABLES = [
    *("arrow-sft", "arrow-trl-packed", "arrow-trl-labels", "parquet-sft-padded", "parquet-dpo", "jsonl-ids"),
    *("mds-tokens", "mds-bytes-zstd", "litdata-tokens", "modalities-pbin", "webdataset-tokens"),
]


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_to_the_expected_values_in_every_column(name):
    _, first = expected_of(name)
    for expected in (first, *first["other_shards"]):
        path = shared("fixtures", name, expected["path"])
        for tokenizer in (None, first["tokenizer"]):
            report = shardlens.check(path, tokenizer)
            assert faults(report) == []
        (shard,) = report.shards
        assert (shard.format, shard.dtype) == (first["format"], first["dtype"] or "int64")
        assert (shard.sequences, shard.tokens) == (expected["sequences"], expected["tokens"])
        assert shard.documents == expected.get("documents")
        data = shardlens.open_dataset(path)
        assert digest([len(row) for row in data]) == expected["sha256_lengths_int64le"]
        assert digest(np.concatenate(list(data))) == expected["sha256_ids_int64le"]
        for column, recorded in expected["columns"].items():
            assert digest(np.concatenate(list(data.columns[column]))) == recorded
