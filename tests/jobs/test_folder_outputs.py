"""The rules of writing hold for an output that is a folder."""

import json
import os
import stat
from pathlib import Path

import datasets
import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.commands.previews import preview
from shardlens.commands.writing import job_command, request_for
from shardlens.jobs import runner
from shardlens.transforms import convert
from support import texts
from support.folders import FILES, contents, ids_of, rows_in
from support.shards import write_pair

each_layout = pytest.mark.parametrize("layout", FILES)
OVERWRITE = Run(overwrite=True)


@pytest.fixture(autouse=True)
def rows():
    write_pair("a", found := texts.documents("gpt2")[:40])
    write_pair("b", texts.documents("gpt2")[40:50])
    return found


def names(paths):
    return {os.path.relpath(path, "out") for path in paths}


@each_layout
def test_a_rerun_is_finished_and_another_is_refused(layout):
    shardlens.convert("a", "out", layout)
    before = contents("out")
    assert [found.status for found in shardlens.convert("a", "out/", layout).outputs] == ["finished"]
    for source, other in [("b", layout), *(("a", other) for other in FILES if other != layout)]:
        with pytest.raises(ShardlensError, match="already exists"):
            shardlens.convert(source, "out", other)
    assert contents("out") == before


@each_layout
def test_a_changed_output_is_not_finished(layout):
    Path(shardlens.convert("a", "out", layout).outputs[0].files[0]).write_bytes(b"other")
    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.convert("a", "out", layout)


@pytest.mark.parametrize("old", FILES)
@pytest.mark.parametrize("new", FILES)
def test_overwrite_takes_the_old_dataset_and_nothing_else(old, new):
    shardlens.convert("a", "out", old, max_tokens=2000)
    before = contents("out")
    Path("out/notes").mkdir()
    for name in (own := ["README.md", "train.bin", "shard.notes.txt", "notes/index.json"]):
        Path("out", name).write_text("mine")
    planned = shardlens.convert("b", "out", new, run=Run(overwrite=True, dry_run=True))
    assert contents("out") == before | dict.fromkeys(own, b"mine")
    done = shardlens.convert("b", "out", new, run=OVERWRITE)
    shardlens.convert("b", "new", new)
    assert contents("out") == contents("new") | dict.fromkeys(own, b"mine")
    assert names(planned.replaced + planned.deleted) == names(done.replaced + done.deleted) == set(before)
    assert names(done.replaced) == set(before) & set(contents("new"))
    assert planned.outputs[0].path == done.outputs[0].path


def test_overwrite_takes_the_cache_files_of_datasets():
    datasets.Dataset.from_dict({"input_ids": [[1, 2]] * 6}).save_to_disk("out", num_shards=3)
    datasets.load_from_disk("out").map(lambda row: {"more": 1})
    assert list(Path("out").glob("cache-*.arrow"))
    shardlens.convert("a", "out", "arrow", run=OVERWRITE)
    shardlens.convert("a", "new", "arrow")
    assert contents("out") == contents("new")


def test_an_index_leads_no_deletion_out_of_the_folder():
    for name in ("out/0/shard.00000.mds", "out/0/index.json", "far/shard.00000.mds"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("old")
    Path("out/linked").symlink_to("../far")
    listed = ("0/shard.00000.mds", "../far/shard.00000.mds", "linked/shard.00000.mds", os.path.abspath("b.bin"))
    shards = [{"raw_data": {"basename": name}, "zip_data": None} for name in listed]
    Path("out/index.json").write_text(json.dumps({"shards": shards}))
    done = shardlens.convert("a", "out", "mds", run=OVERWRITE)
    assert names(done.deleted) == {"0/shard.00000.mds", "0/index.json"}
    assert not Path("out/0").exists()


def test_a_file_that_only_shares_a_name_with_another_layout_stays():
    Path("out").mkdir()
    Path("out/state.json").write_text('{"step": 7}')
    Path("out/chunk-0-0.bin").write_text("mine")
    assert not shardlens.convert("a", "out", "mds", run=OVERWRITE).deleted
    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.convert("a", "out", "arrow")


def test_a_file_in_place_of_the_folder_is_refused():
    Path("out").write_text("mine")
    with pytest.raises(ShardlensError, match="can't be written"):
        shardlens.convert("a", "out", "arrow", run=OVERWRITE)


def test_a_private_dataset_stays_private():
    shardlens.convert("a", "out", "mds")
    for name in contents("out"):
        Path("out", name).chmod(0o600)
    shardlens.convert("b", "out", "arrow", run=OVERWRITE)
    assert {stat.S_IMODE(Path("out", name).stat().st_mode) for name in contents("out")} == {0o600}


@each_layout
def test_an_interrupted_run_shows_nothing_and_resumes(rows, layout, monkeypatch):
    monkeypatch.setattr(convert, "PART_TOKENS", 1000)
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", -1)

    def interrupt(done, total):
        if done > total // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shardlens.convert("a", "out", layout, run=Run(progress=interrupt))
    assert contents("out") == {}
    (job,) = shardlens.list_jobs("out")
    assert "Resumed" in " ".join(shardlens.resume_job(job.id, "out").notes)
    assert ids_of(rows_in("out", layout)) == rows


def test_a_second_run_on_the_folder_is_refused(rows):
    def meanwhile(done, total):
        with pytest.raises(ShardlensError, match="Another run"):
            shardlens.convert("b", "out/", "mds")

    shardlens.convert("a", "out", "arrow", run=Run(progress=meanwhile))
    assert ids_of(rows_in("out", "arrow")) == rows


def test_the_preview_and_the_job_agree_on_the_folder():
    shardlens.convert("a", "source", "mds")
    for name, values in (("convert", {"format": "litdata"}), ("repair", {})):
        request = request_for(name, {"paths": "source", "output": name, **values}, Run())
        assert job_command(name).output_folder(request) == Path(name).absolute()
        assert [found.path for found in preview(request).forecast.outputs] == [name]
        assert not Path(name).exists()


def test_a_cluster_writes_the_same_bytes():
    from distributed import LocalCluster

    shardlens.convert("a", "source", "arrow")
    shardlens.convert("source", "here", "mds")
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        shardlens.convert("source", "there", "mds", run=Run(scheduler=cluster.scheduler_address))
    assert contents("there") == contents("here")
