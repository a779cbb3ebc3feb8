"""A repair of a dataset that owns a folder keeps the rows of the sound files, and none that differs."""

import random
import shlex
import shutil
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import ShardlensError
from support import texts
from support.folders import FILES, rows_in
from support.servers import Site, serving
from support.shards import patch

each_layout = pytest.mark.parametrize("layout", FILES)


def examples():
    rows = texts.documents("gpt2")[:90]
    labels = [[-100] * 4 + row[4:] for row in rows]
    return {"input_ids": rows, "labels": labels, "source": [f"page {number}" for number in range(len(rows))]}


def written(layout):
    """The rows in each data file of the folder `data`."""
    pq.write_table(pa.table(examples()), "in.parquet")
    files = shardlens.convert("in.parquet", "data", layout, max_tokens=4000, tokenizer="gpt2").outputs[0].files
    return dict(zip(files, FILES[layout]("data"), strict=False))


def spoil(path, choose):
    size = Path(path).stat().st_size
    place, kind = choose.randrange(size), choose.choice(["gone", "cut", "bit", "bit", "noise", "hole", "lost", "added"])
    flipped = bytes([Path(path).read_bytes()[place] ^ 1 << choose.randrange(8)])
    noise, stretch = choose.randbytes(min(40, size - place)), min(512, size - place)
    if kind == "gone":
        return Path(path).unlink()
    changes = {"cut": (b"", size), "bit": (flipped, 1), "noise": (noise, len(noise)), "lost": (b"", 8)}
    changes |= {"hole": (bytes(stretch), stretch), "added": (noise, 0)}
    return patch(path, place, *changes[kind])


def offered(cli, path):
    lines = [line for line in cli("check", path).out.splitlines() if "shardlens repair" in line]
    return shlex.split(lines[-1].partition("shardlens ")[2])


@each_layout
def test_a_repair_never_keeps_a_row_that_differs(cli, layout):
    files = written(layout)
    shutil.copytree("data", "sound")
    for seed in range(25):
        for folder in ("data", "repaired"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree("sound", "data")
        choose = random.Random(seed)
        for path in (damaged := choose.sample(list(files), 1 + seed % 2)):
            spoil(path, choose)
        outcome = cli(*offered(cli, "data"))
        assert outcome.status == 0, (seed, outcome.err)
        kept = rows_in("repaired/data", layout)
        assert kept == [row for rows in files.values() for row in rows if row in kept], seed
        inner = (row for path, rows in files.items() for row in rows[2:-2] if path not in damaged)
        assert all(row in kept for row in inner), seed  # rows that seem to have moved take their neighbours along


@each_layout
def test_the_manifest_travels_with_the_folder(layout):
    first, *_ = written(layout)
    Path("data").rename("moved.v2")
    assert shardlens.check("moved.v2/").verdict == "ok"
    shardlens.convert("moved.v2", "x", "datatrove")
    assert "gpt2" in Path("x.ds.metadata").read_text()
    Path("moved.v2").rename("data")
    content = Path(first).read_bytes()
    place = content.index(pa.array(examples()["input_ids"][1][:3]).buffers()[1].to_pybytes())
    patch(first, place, bytes([content[place] ^ 1]), 1)  # an id that is valid, and not trained
    (found,) = shardlens.check("data").shards[0].findings
    assert (found.code, found.evidence["file"]) == ("checksum-mismatch", Path(first).name)


def test_a_changed_parquet_file_is_not_given_a_new_manifest():
    pq.write_table(pa.table(examples()), "in.parquet")
    shardlens.convert("in.parquet", "x", "parquet")
    pq.write_table(pq.read_table("in.parquet")[:80], "x.parquet")
    with pytest.raises(ShardlensError, match="checksum-mismatch"):
        shardlens.repair("x.parquet", "y")


def test_a_cut_dataset_keeps_its_whole_batches_and_features():
    data = datasets.Dataset.from_dict(examples()).class_encode_column("source")
    data.save_to_disk("data", num_shards=1)
    table, path = data.data.table, "data/data-00000-of-00001.arrow"
    with pa.ipc.new_stream(f"{path}.new", table.schema) as out:
        out.write_table(table, max_chunksize=20)
    Path(path).write_bytes(Path(f"{path}.new").read_bytes()[:-100])
    Path(f"{path}.new").unlink()
    (output,) = shardlens.repair("data", "out").outputs
    loaded = datasets.load_from_disk(output.path)
    assert (loaded.features, loaded.to_list(), output.verdict) == (data.features, data.to_list()[:80], "ok")


def test_several_datasets_each_get_a_subfolder():
    for name in ("a", "b.v2"):
        datasets.Dataset.from_dict(examples()).save_to_disk(name, num_shards=2)
    Path("a/data-00000-of-00002.arrow").unlink()
    shardlens.repair(["a", "b.v2"], "out/")
    assert [len(datasets.load_from_disk(f"out/{name}")) for name in ("a", "b.v2")] == [45, 90]


def test_a_row_goes_if_any_of_its_columns_of_ids_is_damaged():
    rows = [list(row) for row in texts.documents("gpt2")[:120]]
    rows[7][5] = rows[60 + 31][5] = 999_999
    data = datasets.Dataset.from_dict({"chosen_input_ids": rows[:60], "rejected_input_ids": rows[60:]})
    data.save_to_disk("data")
    data.select(range(10, 60)).save_to_disk("rest")
    with pytest.raises(ShardlensError, match="In rejected_input_ids"):
        shardlens.convert("rest", "x", "mds", tokenizer="gpt2")
    shardlens.repair("data", "out", "gpt2")
    assert rows_in("out", "arrow") == [row for number, row in enumerate(data.to_list()) if number not in (7, 31)]
    with pytest.raises(ShardlensError, match="may differ in rejected_input_ids"):
        shardlens.repair("out", "other", "gpt2", drop_duplicates=True)


def test_a_remote_dataset_is_held_to_its_manifest_and_repaired(tmp_path):
    first, *others = (files := written("litdata"))
    patch(first, 100, b"\x07", 1)
    with serving(Site, tmp_path) as site:
        assert "checksum-mismatch" in [found.code for found in shardlens.check(f"{site.url}/data/index.json").findings]
        shardlens.repair(f"{site.url}/data/index.json", "out")
    assert rows_in("out", "litdata") == [row for path in others for row in files[path]]
    assert [job.status for job in shardlens.list_jobs("out")] == ["done"]
