"""Uploads to a stand-in for the Hub. `datasets` makes the repositories, and judges them afterwards."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from support import hub, processes, servers, texts
from support.shards import write_jsonl

NAME = "me/rows"
REPOSITORY = Path("hub", NAME)
OLD_TRAIN = ["data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet"]
OLD_ROWS = [[5, 6], [7, 8], [9, 10]]
TEXT = "\n# Rows\n\nÉcrit à la main.\n\n---\n\nMore.\n"
PUSH = f"""
from datasets import Dataset
rows, text = Dataset.from_dict(dict(tokens={OLD_ROWS})), Dataset.from_dict(dict(text=["a", "b"]))
rows.push_to_hub("made/ids", split="train", num_shards=2)
rows.push_to_hub("made/ids", split="test")
text.push_to_hub("made/ids", "raw", split="train")
text.push_to_hub("made/text", split="train")
"""


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def card(**metadata):
    return f"---\n{yaml.safe_dump(metadata)}---\n{TEXT}"


def config(name="default", **paths):
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in paths.items()]}


IDS = parquet(tokens=OLD_ROWS)


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    """The folder of two datasets that `push_to_hub` made."""
    root = tmp_path_factory.mktemp("pushed")
    with servers.serving(hub.Hub, root) as running:
        outcome = processes.python(PUSH, **hub.environment(running, root / "hf"), HF_TOKEN=hub.WRITE_TOKEN)
    assert outcome.returncode == 0, outcome.stderr
    readme = root / "made/ids/README.md"
    readme.write_text(readme.read_text().replace("---\n", "---\nlicense: mit\nmine: [1, 2]\n", 1) + TEXT)
    return root / "made"


@pytest.fixture
def server(tmp_path, monkeypatch):
    write_jsonl("in/train.jsonl", [{"story": text} for text in texts.prose()[:8]])
    write_jsonl("in/validation.jsonl", [{"story": text} for text in texts.prose()[8:12]])
    with servers.serving(hub.Hub, tmp_path / "hub") as running:
        for name, value in {**hub.environment(running, tmp_path / "hf"), "HF_TOKEN": hub.WRITE_TOKEN}.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def upload(server, own_tokenizer):
    def run(*words, source="in/train.jsonl", to=NAME, length=64, status=0, **environment):
        """What it printed, on one line."""
        command = ["tokenize", "delphi", "-i", source, "-o", "out", "-t", own_tokenizer[0], "-l", length, *words]
        outcome = processes.run(*command, "--push-to-hub", to, **environment)
        assert (outcome.returncode, "Traceback" in outcome.stderr) == (status, False), outcome.stderr
        return " ".join((outcome.stdout + outcome.stderr).split())

    return run


def loaded(*configs):
    """Each configuration's splits and their first column."""
    script = (
        f"import datasets, json; every = [datasets.load_dataset({NAME!r}, name) for name in {[None, *configs]}]\n"
        "print(json.dumps([{split: list(rows[rows.column_names[0]]) for split, rows in it.items()} for it in every]))"
    )
    outcome = processes.python(script)
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def local(split="train"):
    return [row for file in sorted(Path("out").glob(f"{split}-*")) for row in pq.read_table(file)["tokens"].to_pylist()]


def remote_files():
    return {str(path.relative_to(REPOSITORY)): path.read_bytes() for path in REPOSITORY.rglob("*") if path.is_file()}


def writes(server):
    return [it for it in hub.state(server).requests if it.startswith(("POST", "PUT")) and "paths-info" not in it]


def test_delphi_reads_from_the_hub_and_uploads_to_it(server, upload):
    shutil.copytree("in", "hub/someone/stories")
    assert "can't be written" in upload(source="someone/stories", status=2, HF_TOKEN="hf_read_only")
    assert "is the input" in upload("--overwrite", source="someone/stories", to="someone/Stories", status=2)
    assert not Path("out").exists()
    server.mode = "fail-commit"
    assert "local result is kept" in upload(source="someone/stories", status=2)
    server.mode = ""
    assert "Already finished" in upload(source="someone/stories")
    assert loaded() == [{split: local(split) for split in ("train", "validation")}]
    assert "`tokenizer.json`" in (REPOSITORY / "README.md").read_text()
    token = hub.WRITE_TOKEN.encode()
    assert not any(token in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_private_is_refused_for_a_public_dataset_and_makes_a_new_one_private(server, upload):
    REPOSITORY.mkdir(parents=True)
    assert "is public" in upload("--private", "--overwrite", status=2)
    assert "is public" in upload("--private", "--dry-run", to="rows", status=2)
    assert (writes(server), Path("out").exists()) == ([], False)
    upload("--private", to="me/new")
    assert (hub.state(server).private, hub.state(server).commits) == ({"me/new"}, ["me/new"])


@pytest.mark.parametrize(("moment", "sent"), [("/preupload/", 0), ("^PUT", 1)], ids=["working", "uploading"])
def test_private_is_refused_for_a_dataset_that_was_made_public_meanwhile(server, upload, moment, sent):
    known = hub.state(server)
    known.before[moment] = known.private.clear
    assert "is public" in upload("--private", status=2)
    assert (known.commits, len(known.large_files), bool(local())) == ([], sent, True)


def test_only_this_split_of_a_pushed_dataset_is_replaced(server, upload, pushed):
    shutil.copytree(pushed / "ids", REPOSITORY)
    before = remote_files()
    assert f"deletes {', '.join(OLD_TRAIN)}." in upload("--dry-run", "--overwrite")
    assert writes(server) == []
    assert "--overwrite" in upload(status=2)
    assert not Path("out").exists()
    upload("--overwrite", "--chunk-size", 20)
    after = remote_files()
    assert hub.state(server).commits == [NAME]
    assert {path for path in before if before[path] != after.get(path)} == {*OLD_TRAIN, "README.md"}
    assert loaded("raw") == [{"train": local(), "test": OLD_ROWS}, {"train": ["a", "b"]}]
    (_, old, _), (_, new, text) = (files["README.md"].decode().split("---\n", 2) for files in (before, after))
    old, new = yaml.safe_load(old), yaml.safe_load(new)
    assert (text, new["license"], new["mine"], new["dataset_info"][1]) == (TEXT, "mit", [1, 2], old["dataset_info"][1])
    assert new["dataset_info"][0]["features"] == old["dataset_info"][0]["features"]
    assert new["dataset_info"][0]["download_size"] == sum(len(after[path]) for path in after if "data/" in path)
    size = {"name": "train", "num_examples": len(local()), "num_bytes": pa.array(local()).nbytes}
    assert size in new["dataset_info"][0]["splits"]


def test_other_columns_are_refused_unless_their_split_is_replaced(server, upload, pushed):
    shutil.copytree(pushed / "text", REPOSITORY)
    assert "train has text (string)" in upload("--overwrite", source="in/validation.jsonl", status=2)
    assert (writes(server), Path("out").exists()) == ([], False)
    upload("--overwrite")
    assert loaded() == [{"train": local()}]


LAYOUTS = {  # the files, and those of the split train
    "no card": ({"data/train-00000-of-00001.parquet": IDS, "data/test-00000-of-00001.parquet": IDS}, "data/train"),
    "named files": ({"my_training.jsonl": "{}", "eval_[1].parquet": IDS, "README.md": TEXT, "logo.png": ""}, "my_"),
    "named folders": ({"train/a.parquet": IDS, "train/logo.png": "", "test/train.parquet": IDS}, "train/a"),
    "own patterns, with a BOM and CRLF": (
        {
            "README.md": "\ufeff"
            + card(configs=[config(train=["a/*"], test="b*") | {"data_dir": "v1"}]).replace("\n", "\r\n"),
            "v1/a/0.parquet": IDS,
            "v1/b.parquet": parquet(tokens=pa.array(OLD_ROWS, pa.list_(pa.int32()))),
        },
        "v1/a/",
    ),
    "no sizes, and a stray file": (
        {
            "README.md": card(configs=[config(test="data/test-*.parquet")]),
            "data/test-00000.parquet": IDS,
            "data/train-00007.parquet": IDS,
        },
        "data/train",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits_are_found_as_load_dataset_finds_them(server, upload, layout):
    files, start = LAYOUTS[layout]
    hub.commit(server, NAME, files)
    said = upload("--overwrite")
    gone = sorted(set(files) - set(remote_files()))
    assert (gone, gone[0] in said) == ([path for path in files if path.startswith(start)], True)
    assert loaded() == [{"train": local(), "test": OLD_ROWS}]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"test.csv": "tokens\n1\n"}, "can't mix Parquet"),
        ({"test.parquet": "PAR1"}, "not readable as Parquet"),
        ({"test.parquet": parquet(tokens=pa.array(OLD_ROWS, pa.list_(pa.int8())))}, "the same columns"),
        ({"data/a.parquet": IDS, "README.md": card(configs=[config("all", train="data/*")])}, "files in common"),
        ({"a.parquet": IDS, "README.md": card(configs=[config("en", train="a*") | {"default": True}])}, "have two"),
        ({"README.md": "---\nconfigs: [\n---\n"}, "can't be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_not_load_is_refused_before_any_work(server, upload, files, reason):
    hub.commit(server, NAME, files)
    assert reason in upload("--overwrite", status=2)
    assert (writes(server), Path("out").exists()) == ([], False)


def test_a_dry_run_creates_nothing_and_needs_no_hub(server, upload):
    assert "creates the dataset" in upload("--dry-run")
    assert "not known" in upload("--dry-run", HF_HUB_OFFLINE="1")
    assert (writes(server), REPOSITORY.exists(), Path("out").exists()) == ([], False, False)


def test_a_finished_result_replaces_nothing_without_overwrite(server, upload):
    upload()
    assert "nothing was uploaded" in upload()
    hub.state(server).large_files.clear()  # so that the file is known by Git's hash
    assert "nothing was uploaded" in upload()
    assert hub.state(server).commits == [NAME]
    theirs = bytearray(remote_files()["data/train-00000.parquet"])
    theirs[100] ^= 1
    hub.commit(server, NAME, {"data/train-00000.parquet": bytes(theirs)})
    assert "--overwrite" in upload(status=2)
    assert remote_files()["data/train-00000.parquet"] == theirs


@pytest.mark.parametrize("moment", ["/preupload/", "/commit/"], ids=["working", "committing"])
def test_a_split_that_appears_meanwhile_is_kept(server, upload, moment):
    hub.state(server).before[moment] = lambda: hub.commit(server, NAME, {OLD_TRAIN[0]: IDS})
    assert "local result is kept. To replace that split, add --overwrite and start it anew" in upload(status=2)
    assert remote_files() == {OLD_TRAIN[0]: IDS}


@pytest.mark.parametrize("moment", ["/preupload/", "/commit/"], ids=["working", "committing"])
@pytest.mark.parametrize("theirs", OLD_TRAIN, ids=["changed", "added"])
def test_overwrite_covers_only_what_was_there_at_the_start(server, upload, moment, theirs):
    hub.commit(server, NAME, {OLD_TRAIN[0]: IDS})
    newer = {theirs: parquet(tokens=[[1]])}
    hub.state(server).before[moment] = lambda: hub.commit(server, NAME, newer)
    assert "changed since this job began" in upload("--overwrite", status=2)
    assert remote_files() == {OLD_TRAIN[0]: IDS} | newer


@pytest.mark.parametrize(
    ("kept", "gone"),
    [
        (["corpus.jsonl", "stuff/notes.txt", "tok/tokenizer.json", "a.bin.shardlens.json"], []),
        (["rows.parquet"], []),
        (["training_args.json", "train.bin.shardlens.json"], ["train-01.json"]),
        (["train/notes.txt"], []),
    ],
    ids=lambda names: "".join(names[:1]),
)
def test_files_that_are_only_inferred_to_be_the_split_are_kept(server, upload, kept, gone):
    hub.commit(server, NAME, dict.fromkeys(kept + gone, IDS))
    assert "--overwrite" in upload(status=2)
    said = upload("--overwrite")
    assert ("keeps these files" in said, "deletes" in said) == (True, bool(gone))
    assert set(remote_files()) == {*kept, "README.md", "data/train-00000.parquet"}
    assert loaded() == [{"train": local()}]


def test_a_cards_wildcard_does_not_make_a_tokenizer_data(server, upload):
    files = dict.fromkeys(["old/a.json", "old/tokenizer.json", "old/a.bin.shardlens.json"], "{}")
    hub.commit(server, NAME, files | {"README.md": card(configs=[config(train="old/*")])})
    upload("--overwrite")
    assert set(files) - set(remote_files()) == {"old/a.json"}


_OWN_CLIENT = """
import time, huggingface_hub as h, shardlens
pause, time.sleep = time.sleep, lambda seconds: pause(min(seconds, {pause}))
kind, refusals = type(h.get_session()), [1] * {refusals}
def own_hook(request):
    if "/tree/" in request.url.path and refusals and refusals.pop():
        kind(trust_env=False).get("http://127.0.0.1:{closed_port}")
h.set_client_factory(lambda: kind(event_hooks=dict(request=[own_hook]), timeout=None))
try:
    shardlens.tokenize("delphi", "in/train.jsonl", "out", {tokenizer!r}, seq_len=64, push_to_hub="me/rows")
except shardlens.ShardlensError as error:
    print(error)
assert (h.get_session().event_hooks["request"], h.get_session().timeout.read, refusals) == ([own_hook], None, [])
"""


@pytest.mark.parametrize(
    ("silent", "refusals"),
    [*((it, 0) for it in ("repos/create", "/tree/", "/revision/", "/resolve/", "^PUT", "/commit/")), ("create", 1)],
)
def test_silence_ends_an_upload_and_the_programs_client_stays_its_own(server, own_tokenizer, silent, refusals):
    """After a refused connection, the client makes a new session."""
    hub.commit(server, NAME, {"README.md": TEXT})
    hub.state(server).faults[silent] = hub.HANG
    script = _OWN_CLIENT.format(
        tokenizer=str(own_tokenizer[0]), refusals=refusals, pause=refusals, closed_port=servers.free_port()
    )
    outcome = processes.python(script, SHARDLENS_TIMEOUT="0.5")
    assert (outcome.returncode, "did not answer in time" in outcome.stdout) == (0, True), outcome


def test_another_commit_meanwhile_is_built_upon(server, upload):
    theirs = {"README.md": card(license="mit"), "data/test-00000-of-00001.parquet": IDS}
    hub.state(server).before["/commit/"] = lambda: hub.commit(server, NAME, theirs)
    upload()
    assert (loaded(), TEXT in (REPOSITORY / "README.md").read_text()) == ([{"test": OLD_ROWS, "train": local()}], True)


def test_the_card_of_an_earlier_upload_stays_true(server, upload):
    upload(length=32)
    upload("--overwrite", length=48)
    upload(source="in/validation.jsonl")
    text = (REPOSITORY / "README.md").read_text()
    assert ("32 ids" in text, "holds rows of 48 ids" in text) == (False, True)
    assert text.endswith("The split `validation` is tokenized with `tokenizer.json`, in rows of 64 ids.\n")


def test_a_result_with_no_rows_deletes_nothing(server, upload):
    hub.commit(server, NAME, {OLD_TRAIN[0]: IDS})
    upload("--overwrite", length=1_000_000, status=2)
    assert remote_files() == {OLD_TRAIN[0]: IDS}


_INTERRUPTED = """
import os, shardlens
token = os.environ.pop("HF_TOKEN")
def stop(done, total):
    raise KeyboardInterrupt
try:
    run = shardlens.Run(overwrite=True, progress=stop)
    options = dict(seq_len=64, push_to_hub="me/rows", hub_token=token, run=run)
    shardlens.tokenize("delphi", "in/train.jsonl", "out", {tokenizer!r}, **options)
except KeyboardInterrupt:
    job = shardlens.list_jobs()[0]
"""


def test_a_resumed_job_has_its_token_although_no_file_holds_it(server, own_tokenizer):
    outcome = processes.python(_INTERRUPTED.format(tokenizer=str(own_tokenizer[0])) + "shardlens.resume_job(job.id)")
    assert (outcome.returncode, hub.state(server).commits) == (0, [NAME]), outcome.stderr
    stored = [path for folder in ("out", ".state") for path in Path(folder).rglob("*") if path.is_file()]
    assert not any(hub.WRITE_TOKEN.encode() in path.read_bytes() for path in stored)


@pytest.mark.parametrize("is_newer", [False, True])
def test_a_resumed_job_replaces_no_split_that_is_newer(server, own_tokenizer, is_newer):
    name = "data/train-00000.parquet"
    hub.commit(server, NAME, {name: IDS})
    processes.python(_INTERRUPTED.format(tokenizer=str(own_tokenizer[0])))
    if is_newer:
        hub.commit(server, NAME, {name: IDS})
    script = "import os, shardlens as s; s.resume_job(s.list_jobs()[0].id, hub_token=os.environ.pop('HF_TOKEN'))"
    outcome = processes.python(script)
    assert ("already has a split" in outcome.stderr, remote_files()[name] == IDS) == (is_newer, is_newer)
