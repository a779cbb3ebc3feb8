"""What a run replaces and deletes, what it says of that, and when it must leave all as it is."""

import gzip
import hashlib
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import Run, ShardlensError
from support import texts
from support.shards import faults, joined, patch, read_pair, write_jsonl, write_pair

OVERWRITE = Run(overwrite=True)


@pytest.fixture(autouse=True)
def _inputs(own_tokenizer):
    shutil.copy(own_tokenizer[0], "own.json")
    prose, documents = texts.prose()[:20], texts.documents("gpt2")
    write_pair("a", documents[:20])
    write_pair("b", documents[20:40])
    write_jsonl("in.jsonl", [{"instruction": text[:60], "output": text[60:], "text": text} for text in prose])
    Path("in.txt").write_text("\n".join(prose))


def contents(folder="out"):
    return {str(path): path.read_bytes() for path in Path(folder).glob("*") if path.is_file()}


def with_labels(prefix, label_prefix):
    documents = texts.documents("gpt2")[40:60]
    write_pair(prefix, documents)
    write_pair(label_prefix, [[-100, *ids[1:]] for ids in documents], dtype="int32")


def with_derived_files():
    shardlens.convert("a", "out/x")
    digest = hashlib.sha256(Path("out/x.bin").read_bytes()).hexdigest()
    Path("out/x.bin.sha256").write_text(digest)
    Path("out/SHA256SUMS").write_text(f"{digest}  ./x.bin\n")
    np.save("out/x_train_indexmap_100ns_2048sl_1234s_doc_idx.npy", np.arange(20))


def with_dolma_table():
    Path("out").mkdir()
    Path("out/x.csv.gz").write_bytes(gzip.compress(b"0,10,id,path,0\n"))


def with_loss_mask():
    with_labels("chat_document", "chat_label_document")
    shardlens.convert("chat_document", "out/x", "datatrove")


MINILLM = "tokenize minillm --input in.txt -o out -t own.json --max-length 64"
DOLLY = "tokenize minillm-dolly --input in.jsonl -o out -t own.json"
DELPHI = "tokenize delphi --input in.txt -o out -t own.json -l 64"
MEGATRON = "tokenize megatron --input in.jsonl -o out/x -t own.json"
PAIRS = {  # what was there, the new command, and a file that must go
    "validation rows": (f"{MINILLM} --dev-num 2", MINILLM, "valid_0.bin"),
    "validation samples": (f"{DOLLY} --dev-num 2", DOLLY, "valid.jsonl"),
    "a longer series": (f"{DELPHI} -c 10", f"{DELPHI} -c 1000", "train-00001.parquet"),
    "split, then whole": ("convert a -o out/x --max-tokens 2000", "convert b -o out/x", "x_00001.bin"),
    "whole, then split": ("convert a -o out/x", "convert b -o out/x --max-tokens 100000", "x.idx"),
    "an index": ("convert a -o out/x", "convert b -o out/x --format llmc", "x.idx"),
    "labels": (
        lambda: with_labels("out/x_text_document", "out/x_text_label_document"),
        MEGATRON,
        "x_text_label_document.bin",
    ),
    "labels of a second key": (
        lambda: with_labels("out/x_text_document", "out/x_label_document"),
        MEGATRON,
        "x_label_document.idx",
    ),
    "a loss mask": (with_loss_mask, "convert b -o out/x --format datatrove", "x.ds.loss"),
    "a hash": (with_derived_files, "convert b -o out/x", "x.bin.sha256"),
    "a table of documents": (with_dolma_table, "convert b -o out/x --format flat", "x.csv.gz"),
}


@pytest.mark.parametrize("case", PAIRS)
def test_the_plan_lists_what_goes_and_nothing_stale_stays(cli, case):
    old, new, stale = PAIRS[case]
    assert cli(*old.split()).status == 0 if isinstance(old, str) else not old()
    for name in ("x_2.txt", "x.bin.bak", "README.md", "x_other_train_indexmap_1ns_doc_idx.npy"):
        Path("out", name).write_text("mine")
    before = contents()
    plan = cli(*new.split(), "--overwrite", "--dry-run", "--json").json
    assert f"Would delete out/{stale}" in cli(*new.split(), "--overwrite", "--dry-run").out
    assert contents() == before

    printed, after = cli(*new.split(), "--overwrite").out, contents()
    assert set(plan["deleted"]) == set(before) - set(after)
    assert all(f"Deleted {path}\n" in printed for path in plan["deleted"])
    assert all(f"Replaced {path}\n" in printed for path in plan["replaced"])
    assert all(after[path] == b"mine" for path in set(before) - {*plan["deleted"], *plan["replaced"]})
    assert sum(content == b"mine" for content in after.values()) == 4

    shutil.rmtree("out")
    cli(*new.split())
    assert contents() == {path: content for path, content in after.items() if content != b"mine"}


def test_a_dry_run_says_what_stands_in_the_way(cli):
    cli("convert", "a", "-o", "out/x")
    assert "Already finished" in cli("convert", "a", "-o", "out/x", "--dry-run").out
    printed = cli("convert", "b", "-o", "out/x", "--dry-run").out
    assert ("would be refused" in printed, "Would replace out/x.idx" in printed) == (True, True)


def test_shards_that_are_read_are_not_taken_for_an_earlier_output():
    shardlens.convert("a", "out/x", max_tokens=2000)
    before = contents()
    assert shardlens.convert("out/x_0*.idx", "out/x", run=OVERWRITE).deleted == ()
    assert before.items() <= contents().items()


def test_one_key_is_not_taken_for_the_labels_of_another(cli):
    write_jsonl("in.jsonl", [{"text": text, "text_label": "a", "label": text} for text in texts.prose()[:9]])
    for _ in range(2):
        result = cli(*MEGATRON.split(), "--json-keys", "text", "text_label", "label", "--overwrite", "--json").json
    assert (result["deleted"], len(result["replaced"]), len(contents())) == ([], 9, 9)


def test_a_private_file_stays_private_and_a_linked_one_is_not_written_through():
    shardlens.convert("a", "out/x")
    Path("out/x.bin").chmod(0o600)
    Path("out/x.idx").rename("elsewhere.idx")
    Path("out/x.idx").symlink_to("../elsewhere.idx")
    linked = Path("elsewhere.idx").read_bytes()
    shardlens.convert("b", "out/x", run=OVERWRITE)
    assert stat.S_IMODE(Path("out/x.bin").stat().st_mode) == 0o600
    assert (read_pair("out/x"), Path("elsewhere.idx").read_bytes()) == (read_pair("b.idx"), linked)


def test_a_private_output_stays_private_under_other_names_and_on_its_way():
    shardlens.convert("a", "out/x")
    Path("out/x.bin").chmod(0o600)
    staged = set()

    def look(done, total):
        staged.add(stat.S_IMODE(Path("out/.shardlens/x.bin").stat().st_mode))

    shardlens.convert("b", "out/x", max_tokens=2000, run=Run(overwrite=True, progress=look))
    assert ({stat.S_IMODE(os.stat(path).st_mode) for path in contents()}, staged) == ({0o600}, {0o700})


def copied(how):
    shardlens.convert("a", "out/keep")
    for ending in (".bin", ".idx", ".bin.shardlens.json"):
        how(Path(f"out/keep{ending}").absolute(), f"out/x{ending}")


def beside_a_lone_manifest():
    shardlens.convert("a", "out/keep")
    shardlens.convert("a", "out/keep", "parquet")
    Path("out/keep.parquet").unlink()


@pytest.mark.parametrize(
    ("prepare", "command"),
    [
        (lambda: copied(shutil.copy), "convert b -o out/x"),
        (lambda: copied(os.symlink), "convert b -o out/x"),
        (beside_a_lone_manifest, "convert b -o out/keep --format parquet"),
        (lambda: shardlens.convert("a", "out/keep_20240101"), "convert b -o out/keep --max-tokens 9000"),
        (lambda: shardlens.convert("a", "out/keep", max_tokens=2000), "convert b -o out/keep_00000.idx"),
    ],
    ids=["the original of a copy", "a link's target", "another layout", "a date", "the rest of a series"],
)
def test_other_shards_are_not_deleted(cli, prepare, command):
    prepare()
    assert cli(*command.split(), "--overwrite", "--json").json["deleted"] == []


def test_what_stays_and_may_mislead_gets_a_note():
    shardlens.convert("a", "out/x")
    Path("out/SHA256SUMS").write_text(f"{'0' * 64}  x.bin\n{'1' * 64}  y.bin\n")
    result = shardlens.convert("b", "out/x", run=OVERWRITE)
    assert (result.deleted, "SHA256SUMS has the hash of the old x.bin" in result.notes[0]) == ((), True)
    assert "out/x of an earlier run stays" in shardlens.convert("b", "out/x", max_tokens=9000).notes[0]


def test_a_vocabulary_that_appears_during_the_training_is_kept():
    def write_there(done, total):
        Path("vocab.txt").write_text("mine")

    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.vocab_train("in.txt", ".", vocab_size=200, progress=write_there)
    assert (Path("vocab.txt").read_text(), Path("tokenizer.json").exists()) == ("mine", False)


def test_staged_files_that_were_changed_are_not_published():
    def write_there(done, total):
        Path("out/x.idx").touch()

    with pytest.raises(ShardlensError, match="while this job ran"):
        shardlens.convert("a", "out/x", run=Run(progress=write_there))
    patch("out/.shardlens/x.bin/assembled/x.bin", 100, bytes(100))
    shardlens.convert("a", "out/x", run=OVERWRITE)
    assert read_pair("out/x") == read_pair("a.idx")


def mostly_bad_lines():
    Path("in.jsonl").write_text("not JSON\n" * 3 + json.dumps({"text": "One good line."}))


@pytest.mark.parametrize(
    ("command", "change", "cause"),
    [
        (MEGATRON, lambda: Path("in.jsonl").write_text("\n\n"), "holds nothing"),
        (MEGATRON, lambda: write_jsonl("in.jsonl", [{"text": ""}]), "no text"),
        (f"{MEGATRON} --append-eod", lambda: write_jsonl("in.jsonl", [{"text": " "}] * 9), "no text"),
        (f"{MEGATRON} --skip-bad-lines", lambda: write_jsonl("in.jsonl", [{"content": "A"}]), "could not be read"),
        (f"{MEGATRON} --skip-bad-lines", mostly_bad_lines, "of 4 records, 3 could not be read"),
        (
            f"{MEGATRON} --skip-bad-lines --json-keys text output",
            lambda: write_jsonl("in.jsonl", [{"text": "A"}]),
            "x_output_document",
        ),
        (MINILLM, lambda: Path("in.txt").write_text("Short."), "don't fill one row"),
        (f"{MINILLM} --dev-num 10", lambda: Path("in.txt").write_text("word " * 100), "validation takes every row"),
        (DELPHI, lambda: Path("in.txt").write_text("Short."), "don't fill one row"),
        (
            f"{DOLLY} --dev-num 1",
            lambda: write_jsonl("in.jsonl", [{"instruction": "go " * n, "output": "b"} for n in (1, 1, 999, 999, 999)]),
            "too long a prompt",
        ),
        ("tokenize yuan --input in.txt -o out -t own.json", lambda: Path("in.txt").write_text("\n"), "holds nothing"),
        ("convert a -o out/x --force", lambda: write_pair("a", []), "holds nothing"),
        ("export a -o out/x.jsonl -t gpt2 --force", lambda: write_pair("a", []), "holds nothing"),
        (
            "retokenize a -o out/x --from own.json --to gpt2 --force",
            lambda: write_pair("a", [[5, 40000 + n, 41000 + n, 42000 + n, 0] for n in range(9)]),
            "outside",
        ),
    ],
)
def test_a_run_that_yields_little_fails_and_replaces_nothing(cli, own_tokenizer, command, change, cause):
    write_pair("a", [[5, 6, 7, 8]] * 9 if "retokenize" in command else texts.documents("gpt2")[:20])
    assert cli(*command.split()).status == 0
    before = contents()
    change()
    outcome = cli(*command.split(), "--overwrite")
    assert (outcome.status, cause in outcome.err, contents()) == (2, True, before), outcome.err
    shutil.rmtree("out")
    assert (cli(*command.split()).status, contents()) == (2, {})


def test_force_keeps_the_few_good_lines(cli):
    mostly_bad_lines()
    assert "--force" in cli(*MEGATRON.split(), "--skip-bad-lines").err
    assert cli(*MEGATRON.split(), "--skip-bad-lines", "--force").status == 0
    assert len(read_pair("out/x_text_document")[0]) == 1


def test_an_empty_file_among_others_is_let_through_unless_it_would_replace_something():
    Path("texts").mkdir()
    for name, text in (("a", ""), ("b", "One.\n"), ("c", "Two.\n")):
        Path(f"texts/{name}.txt").write_text(text)
    assert [output.sequences for output in shardlens.tokenize("yuan", "texts", "out", "own.json").outputs] == [0, 1, 1]
    assert shardlens.tokenize("yuan", "texts", "out", "own.json", run=OVERWRITE).replaced
    before = contents()
    Path("texts/c.txt").write_text("")
    with pytest.raises(ShardlensError, match="would be empty"):
        shardlens.tokenize("yuan", "texts", "out", "own.json", run=OVERWRITE)
    assert contents() == before


def stop(done, total):
    raise KeyboardInterrupt


def interrupted_job():
    shardlens.convert("a", "out/x")
    with pytest.raises(KeyboardInterrupt):
        shardlens.convert("b", "out/x", run=Run(overwrite=True, progress=stop))
    return next(job for job in shardlens.list_jobs("out") if job.status == "cancelled")


def test_a_resumed_job_replaces_what_it_was_told_to_and_only_once():
    job = interrupted_job()
    assert "out/x.bin" in shardlens.resume_job(job.id).replaced
    assert read_pair("out/x") == read_pair("b.idx")
    assert [output.status for output in shardlens.resume_job(job.id).outputs] == ["finished"]


@pytest.mark.parametrize("how", ["written", "moved in", "written, and the job has no list"])
def test_a_resumed_job_leaves_an_output_that_is_newer(how):
    job = interrupted_job()
    with pytest.raises(KeyboardInterrupt):
        shardlens.resume_job(job.id, progress=stop)
    write_pair("out/x", texts.documents("gpt2")[60:70])
    for name in ("out/x.bin", "out/x.idx") if how == "moved in" else ():
        os.utime(name, (1e9, 1e9))
    if "no list" in how:  # as one of the first release
        Path(job.folder, "replaces.json").unlink()
    before = contents()
    with pytest.raises(ShardlensError, match="newer than this job"):
        shardlens.resume_job(job.id)
    assert contents() == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_that_appears_while_the_job_runs_is_kept(overwrite):
    def write_there(done, total):
        if not Path("out/x.idx").exists():
            write_pair("out/x", [[1, 2, 3]])

    with pytest.raises(ShardlensError, match="while this job ran"):
        shardlens.convert("a", "out/x", run=Run(overwrite=overwrite, progress=write_there))
    assert read_pair("out/x")[0] == [[1, 2, 3]]
    with pytest.raises(ShardlensError, match="already exists"):
        shardlens.convert("a", "out/x")
    assert "Resumed" in " ".join(shardlens.convert("a", "out/x", run=OVERWRITE).notes)


@pytest.fixture
def script_output():
    """What Yuan's script would have left: a whole pair, and no manifest."""
    Path("in.txt").write_text("\n".join(texts.prose()[:20]).replace("<", ""))
    output = shardlens.tokenize("yuan", "in.txt", "out", "own.json").outputs[0]
    Path("out/in.txt_document_context.bin.shardlens.json").unlink()
    return output.path.removesuffix(".idx")


def test_yuan_keeps_the_scripts_pair(script_output):
    before = contents()
    (output,) = shardlens.tokenize("yuan", "in.txt", "out", "own.json").outputs
    assert (output.status, output.sequences, contents()) == ("finished", len(read_pair(script_output)[0]), before)


@pytest.mark.parametrize(
    "other",
    [
        lambda rows: (rows, "uint16"),
        lambda rows: (texts.documents("gpt2")[: len(rows)], "int32"),
        lambda rows: (rows[:-1], "int32"),
        lambda rows: ([*rows, rows[0]], "int32"),
        lambda rows: ([*rows[:9], rows[9][::-1], *rows[10:]], "int32"),
    ],
    ids=["width", "tokenizer", "fewer samples", "more samples", "another sample"],
)
def test_yuan_neither_adopts_nor_replaces_another_whole_pair(script_output, other):
    rows, dtype = other(read_pair(script_output)[0])
    write_pair(script_output, rows, dtype=dtype)
    before = contents()
    with pytest.raises(ShardlensError, match="other inputs or options"):
        shardlens.tokenize("yuan", "in.txt", "out", "own.json")
    assert contents() == before


def test_yuan_says_that_it_replaces_a_lone_bin(cli, script_output):
    Path(f"{script_output}.idx").unlink()
    words = ("tokenize", "yuan", "--input", "in.txt", "-o", "out", "-t", "own.json")
    assert f"Would replace {script_output}.bin" in cli(*words, "--dry-run").out
    printed = cli(*words).out
    assert ("half-written" in printed, f"Replaced {script_output}.bin" in printed) == (True, True)


@pytest.mark.parametrize("name", ["x.bin", "x.IDX", "x.npy", "x.ds", "x.ds.index", "x.jsonl.xz"])
def test_export_refuses_a_name_that_is_not_for_text(name):
    write_pair("out/x", [[1, 2, 3]])
    before = contents()
    with pytest.raises(ShardlensError, match="export writes text"):
        shardlens.export("a", f"out/{name}", "gpt2", run=OVERWRITE)
    assert contents() == before


def test_export_to_txt_writes_the_text_itself():
    shardlens.export("a", "x.jsonl", "gpt2")
    shardlens.export("a", "x.txt", "gpt2")
    documents = [json.loads(line)["text"] for line in Path("x.jsonl").read_bytes().splitlines()]
    assert Path("x.txt").read_bytes().decode() == "".join(f"{text}\n\n" for text in documents)


def test_a_tokenizer_is_an_input_too():
    with pytest.raises(ShardlensError, match="is an input"):
        shardlens.export("a", "own.json", "own.json", force=True, run=OVERWRITE)


def test_training_a_vocabulary_deletes_the_old_special_tokens():
    shardlens.vocab_train("in.txt", "out", vocab_size=200)
    Path("out/added_tokens.json").write_text('{"<old>": 200}')
    assert "added_tokens.json" in " ".join(shardlens.vocab_train("in.txt", "out", overwrite=True).notes)
    assert sorted(os.listdir("out")) == ["tokenizer.json", "tokenizer_config.json", "vocab.txt"]


@pytest.mark.parametrize("layout", ["pairs", "bare ids"])
def test_a_folder_is_listed_as_often_for_many_shards_as_for_few(monkeypatch, layout):
    listed = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path=".", real=real: listed.append(str(path).rstrip("/")) or real(path))
    counts = []
    for shards in (3, 9):
        Path(source := f"in{shards}").mkdir()
        for number, rows in enumerate(texts.documents("gpt2")[start : start + 4] for start in range(shards)):
            if layout == "pairs":
                write_pair(f"{source}/{number}", rows)
            else:
                np.array(joined(rows), "<u2").tofile(f"{source}/{number}.bin")
        for _ in range(2):
            shardlens.convert(source, f"out{shards}/", tokenizer="gpt2", run=OVERWRITE)
        counts.append(sum(Path(path).name in (source, f"out{shards}") for path in listed))
    assert counts[0] == counts[1] > 0
    assert faults(shardlens.check("out9/0")) == []
