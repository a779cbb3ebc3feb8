"""Each layout of rows and columns is converted, exported and repaired."""

import json
import random
import shlex
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import shardlens
from support import table_samples, tables, texts
from support.folders import FILES, contents
from support.shards import patch, read_pair
from support.table_samples import FOLDERS, LAYOUTS, documents, labels, packed
from tokenizers import Tokenizer


@pytest.mark.parametrize("layout", LAYOUTS)
def test_convert_and_export(layout):
    sample = table_samples.sample(layout)
    for target in FILES:
        shardlens.convert(sample.path, target, target)
        assert [row.tolist() for row in shardlens.open_dataset(target).sequences] == sample.rows
    shardlens.convert(sample.path, "x_document")
    assert read_pair("x_document")[0] == sample.rows
    shardlens.export(sample.path, "text.jsonl", "gpt2")
    found = [json.loads(line)["text"] for line in Path("text.jsonl").read_text().splitlines()]
    assert Tokenizer.from_file(texts.hub_file("gpt2")).decode(documents()[0][:-1]) == found[0]


def rows_of(path):
    data = shardlens.open_dataset(path)
    return list(
        zip(*([row.tolist() for row in column] for column in (data.sequences, *data.columns.values())), strict=True)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_offered_repair_keeps_only_rows_of_the_original(cli, layout):
    sample, repairs = table_samples.sample(layout), 0
    original, before = rows_of(sample.path), {file: file.read_bytes() for file in sample.files}
    for seed in range(6):
        shutil.rmtree("repaired", ignore_errors=True)
        for file, content in before.items():
            file.write_bytes(content)
        choose = random.Random(seed)
        piece = sample.pieces[number := choose.randrange(len(sample.pieces))]
        size = piece.stat().st_size
        piece.unlink() if seed == 0 and layout in FOLDERS else patch(
            piece, choose.randrange(size // 3, size), b"", size
        )
        offers = [line for line in cli("check", sample.path).out.splitlines() if "shardlens repair" in line]
        if offers:
            outcome = cli(*shlex.split(offers[-1].partition("shardlens ")[2]), "--json")
            assert outcome.status == 0, (seed, outcome.err)
            kept, repairs = rows_of(outcome.json["outputs"][0]["path"]), repairs + 1
            assert kept == [row for row in original if row in kept], seed
            if layout in FOLDERS:
                assert set(map(tuple, sample.without_piece(number))) <= {tuple(it[0]) for it in kept}
    assert repairs or layout.startswith(("npz", "arrow-file"))


def test_repaired_json_lines_keep_their_fields():
    sample = table_samples.sample("jsonl")
    patch(sample.path, sample.path.stat().st_size - 30, b"", 30)
    shardlens.repair(sample.path, "out")
    assert pq.read_table("out.parquet").to_pylist() == table_samples.table(sample.rows).to_pylist()[:-1]


def samples_in(folder):
    """The bytes of all samples, and how the index says to read them."""
    shards = json.loads(Path(folder, "index.json").read_text())["shards"]
    files = [contents(folder)[shard["raw_data"]["basename"]] for shard in shards]
    samples = b"".join(content[int.from_bytes(content[4:8], "little") :] for content in files)
    return samples, [shards[0][f"column_{key}"] for key in ("names", "encodings", "sizes")]


@pytest.mark.parametrize("ids", ["bytes", "ndarray", "ndarray:uint16", "ndarray:int32:129", "json"])
@pytest.mark.parametrize("lost", ["shard.00002.mds.zstd", "index.json"])
def test_repaired_mds_keeps_each_encoding(ids, lost):
    def write(folder, rows, *how):
        numbers = range(len(rows))
        others = {"meta": ("json", [{"n": n} for n in numbers]), "object": ("pkl", [{n} for n in numbers])}
        tables.write_mds(folder, {"tokens": (ids, rows), "n": ("int", numbers), **others}, *how)

    write("data", packed()[:30], 3, "zstd")
    write("expected", packed()[: 30 if lost == "index.json" else 20])
    Path("data", lost).unlink()
    shardlens.repair("data", "out")
    assert samples_in("out") == samples_in("expected")


@pytest.mark.parametrize("names", [(), ("input_ids",), ("labels", "input_ids")])
def test_repaired_litdata_is_for_the_same_loader(names):
    def write(folder, rows, files):
        columns = {name: labels(rows) if name == "labels" else rows for name in names}
        tables.write_litdata(folder, columns or rows, files=files)

    write("data", documents(), 3)
    write("expected", documents()[:40], 1)
    Path("data/chunk-0-2.bin").unlink()
    shardlens.repair("data", "out")
    found, expected = contents("out"), contents("expected")
    assert found["chunk-0-0.bin"] == expected["chunk-0-0.bin"]
    assert json.loads(found["index.json"])["config"].items() >= json.loads(expected["index.json"])["config"].items()
