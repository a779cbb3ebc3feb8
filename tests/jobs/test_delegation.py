"""On a cluster, with several outputs, the workers write them."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from distributed import LocalCluster

import shardlens
from shardlens import Run
from shardlens.jobs import handover, runner
from shardlens.transforms import convert, retokenize
from shardlens.transforms.volumes import Volumes
from support import texts
from support.shards import rows_of, write_pair
from support.tables import write_saved

JOBS = {
    "split": lambda to, run: shardlens.convert("in/", f"{to}/x", max_tokens=2500, run=run),
    "split, datatrove": lambda to, run: shardlens.convert("in/", f"{to}/x", "datatrove", max_tokens=700, run=run),
    "split, with labels": lambda to, run: shardlens.convert("labelled/", f"{to}/x", max_tokens=2500, run=run),
    "split, Parquet": lambda to, run: shardlens.convert("in/", f"{to}/x", "parquet", max_tokens=6000, run=run),
    "each": lambda to, run: shardlens.convert("in/", f"{to}/", "llmc", run=run),
    "each, split": lambda to, run: shardlens.convert("in/", f"{to}/", max_tokens=4000, run=run),
    "each split of a dataset": lambda to, run: shardlens.convert("saved/", f"{to}/", "mds", max_tokens=3000, run=run),
    "each, repaired": lambda to, run: shardlens.repair("in/", f"{to}/", drop_duplicates=True, run=run),
    "each, in rows": lambda to, run: shardlens.retokenize("rows/", f"{to}/", "opt", "gpt2", run=run),
    "each, shuffled": lambda to, run: shardlens.select("in/", f"{to}/", shuffle=True, run=run),
}


@pytest.fixture(scope="module")
def address():
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **on_loopback) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def _inputs(monkeypatch):
    for module in (convert, retokenize):
        monkeypatch.setattr(module, "PART_TOKENS", 1500)
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", 0)
    documents = texts.documents("gpt2")
    for folder in ("in", "rows", "labelled"):
        Path(folder).mkdir()
    for number in range(3):
        write_pair(f"in/s{number}", documents[number::3])
        write_pair(f"rows/s{number}", rows_of(documents[number::3], 128))
    for split, rows in (("train", documents[:60]), ("test", documents[60:80])):
        write_saved(f"saved/{split}", pa.table({"input_ids": rows}))
    Path("saved/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    write_pair("labelled/a_text_document", documents, dtype="int32")
    write_pair("labelled/a_label_document", [[-100] * 3 + row[3:] for row in documents], dtype="int32")


def contents(folder):
    found = {path.relative_to(folder): path for path in Path(folder).rglob("*") if path.is_file()}
    return {
        name: json.loads(path.read_bytes()) if path.name.endswith(".shardlens.json") else path.read_bytes()
        for name, path in found.items()
        if ".shardlens" not in name.parts
    }


@pytest.mark.parametrize("job", JOBS)
def test_the_files_are_the_same_and_no_id_passes_through_this_process(job, address, monkeypatch):
    here = JOBS[job]("here", Run())
    for owner, name in ((Volumes, "append"), (handover, "loaded")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("the submitting process handled ids"))
    there = JOBS[job]("there", Run(scheduler=address))
    assert len(there.outputs) == len(here.outputs) > 1
    assert (there.counts, contents("there")) == (here.counts, contents("here"))
    assert {path.name for path in Path("there/.shardlens").iterdir()} <= {"jobs", "runs"}


@pytest.mark.parametrize("job", ["split", "each", "each, in rows"])
@pytest.mark.parametrize("then", ["on the cluster", "here", "without its parts"])
def test_it_resumes(job, then, address):
    JOBS[job]("here", Run())

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        JOBS[job]("there", Run(scheduler=address, progress=interrupt))
    for parts in Path("there").rglob("parts") if then == "without its parts" else ():
        shutil.rmtree(parts, ignore_errors=True)
    result = JOBS[job]("there", Run(scheduler=address if then == "on the cluster" else None))
    assert contents("there") == contents("here")
    assert then == "without its parts" or "Resumed" in " ".join(result.notes)


def test_the_outputs_before_a_bad_input_are_kept(address):
    write_pair("in/s3", [[70_000, *row] for row in texts.documents("gpt2")[:9]], dtype="int32")
    for to, run in (("here", Run()), ("there", Run(scheduler=address))):
        with pytest.raises(shardlens.ShardlensError):
            shardlens.convert("in/", f"{to}/", dtype="uint16", force=True, run=run)
    assert contents("there") == contents("here") != {}
