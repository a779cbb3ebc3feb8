"""The splits of a DatasetDict stay apart, and change together."""

import shlex
import shutil
from pathlib import Path

import datasets
import pytest

import shardlens
from shardlens import Run, ShardlensError
from support import texts
from support.folders import FILES, contents, ids_of, rows_in
from support.shards import read_pair

each_layout = pytest.mark.parametrize("layout", FILES)
OVERWRITE = Run(overwrite=True)


def save(path, **splits):
    tables = {name: datasets.Dataset.from_dict({"input_ids": rows}) for name, rows in splits.items()}
    datasets.DatasetDict(tables).save_to_disk(path, num_shards=dict.fromkeys(splits, 2))
    return splits


def loaded(path):
    return {name: split.to_dict()["input_ids"] for name, split in datasets.load_from_disk(path).items()}


@pytest.fixture(autouse=True)
def splits():
    rows = texts.documents("gpt2")
    return save("dd", train=rows[:40], validation=rows[40:50], test=rows[50:60])


def test_a_dataset_dict_becomes_one_again(splits):
    planned = shardlens.convert("dd", "out", "arrow", run=Run(dry_run=True))
    assert not Path("out").exists()
    done = shardlens.convert("dd", "out", "arrow")
    assert [it.path for it in done.outputs] == [it.path for it in planned.outputs] == [f"out/{it}" for it in splits]
    assert list(loaded("out").items()) == list(splits.items())
    assert not list(Path("out").glob("*/.shardlens"))
    assert {found.status for found in shardlens.convert("dd", "out", "arrow").outputs} == {"finished"}
    assert shardlens.check("out").verdict == "ok"
    Path("out/dataset_dict.json").unlink()
    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.convert("dd", "out", "arrow")


@pytest.mark.parametrize("layout", ["mds", "litdata"])
def test_other_layouts_get_a_subfolder_for_each(splits, layout):
    shardlens.convert("dd", "out", layout)
    assert {path.name: ids_of(rows_in(path, layout)) for path in Path("out").glob("[!.]*")} == splits


def test_two_dataset_dicts_merge_split_by_split(splits):
    more = save("more", train=texts.documents("gpt2")[60:70])
    shardlens.convert(["dd", "more"], "out", "arrow")
    assert loaded("out") == splits | {"train": splits["train"] + more["train"]}
    with pytest.raises(ShardlensError, match="is no split"):
        shardlens.convert(["dd", "more/train"], "other", "arrow")


def test_one_output_is_refused(splits):
    with pytest.raises(ShardlensError, match=r"(?s)would mix.*Name one split, such as dd/train, or give a folder"):
        shardlens.convert("dd", "x")
    with pytest.raises(ShardlensError, match="would mix"):
        shardlens.export("dd", "x.jsonl", "gpt2")
    shardlens.convert("dd", "pairs/")
    assert {name: read_pair(f"pairs/{name}")[0] for name in splits} == splits


def test_splits_that_are_named_are_datasets_like_any_other(splits):
    shardlens.convert("dd/test/", "one", "arrow")
    assert ids_of(rows_in("one", "arrow")) == splits["test"]
    (note,) = shardlens.convert(["dd/train", "dd/test"], "two", "arrow").notes
    assert "train, test are merged" in note
    assert ids_of(rows_in("two", "arrow")) == splits["train"] + splits["test"]


@each_layout
@pytest.mark.parametrize("source", ["fewer", "fewer/train"])
def test_overwrite_leaves_no_old_split(layout, source):
    save("fewer", train=texts.documents("gpt2")[60:70])
    shardlens.convert("dd", "out", layout)
    shardlens.convert("dd/test", "out/mine", layout)
    Path("out/test/README.md").write_text("mine")
    own = {name: content for name, content in contents("out").items() if "mine" in name or "README" in name}
    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.convert(source, "out", layout)
    shardlens.convert(source, "out", layout, run=OVERWRITE)
    shardlens.convert(source, "new", layout)
    assert contents("out") == contents("new") | own
    assert not Path("out/validation").exists()


@pytest.mark.parametrize("output", ["dd", "dd/train", "dd/new", "dd/train/new/", "link/new"])
@pytest.mark.parametrize("layout", ["arrow", "mds", "megatron"])
def test_nothing_is_written_into_an_input(layout, output):
    Path("link").symlink_to("dd")
    before = sorted(Path("dd").rglob("*"))
    with pytest.raises(ShardlensError, match="is an input"):
        shardlens.convert("dd", output.rstrip("/") + "/", layout, run=OVERWRITE)
    assert sorted(Path("dd").rglob("*")) == before


def test_a_run_on_one_split_keeps_the_whole_from_being_replaced(splits):
    def meanwhile(done, total):
        with pytest.raises(ShardlensError, match="Another run"):
            shardlens.convert("dd", "out", "arrow", run=OVERWRITE)

    shardlens.convert("dd/test", "out/train", "arrow", run=Run(progress=meanwhile))
    assert {name.partition("/")[0] for name in contents("out")} == {"train"}
    assert ids_of(rows_in("out/train", "arrow")) == splits["test"]


@pytest.mark.parametrize(("here", "path"), [(".", "dd"), (".", "dd/train"), ("dd", "."), ("dd/train", ".")])
def test_the_offered_repair_saves_every_split(cli, splits, here, path, monkeypatch):
    Path("dd/train/data-00001-of-00002.arrow").unlink()
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(here)
        (line,) = {
            line[line.index("shardlens repair") :]
            for line in cli("check", path).out.splitlines()
            if "shardlens repair" in line
        }
        assert cli(*shlex.split(line)[1:]).status == 0
        assert "Already finished" in cli(*shlex.split(line)[1:]).out
    assert loaded("repaired/dd") == splits | {"train": splits["train"][:20]}
    assert [job.status for job in shardlens.list_jobs("repaired/dd")] == ["done"]


def test_a_split_that_is_lost_is_named_and_the_others_are_saved(splits):
    shutil.rmtree("dd/validation")
    assert "split validation is left out" in " ".join(shardlens.repair("dd", "out").notes)
    assert loaded("out") == {name: splits[name] for name in ("train", "test")}
