"""Whenever a command dies, its folder holds the old output or the new one, whole."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shardlens
from shardlens import Run
from support import killing, texts
from support.shards import patch, read_pair, write_jsonl, write_pair

TRIES = int(os.environ.get("KILL_TRIES", 12))
COMMANDS = {  # IN is a for the old output and b for the new; then come the options of each alone
    "convert": ("convert IN/0 -o out/x", "", "--dtype int32"),
    "to fewer volumes": ("convert IN -o out/x --format datatrove", "--max-tokens 1500", "--max-tokens 4000"),
    "to another layout": ("convert IN/0 -o out/x", "", "--format llmc"),
    "a folder": ("convert IN -o out/", "", ""),
    "a dataset's folder": ("convert IN -o out", "--format mds --max-tokens 1500", "--format arrow --max-tokens 4000"),
    "splits": ("convert IN.dict -o out", "--format mds", "--format arrow --max-tokens 2000"),
    "repair": ("repair IN.cut.idx -o out/x", "", ""),
    "retokenize": ("retokenize IN/0 -o out/x --from gpt2 --to own.json", "", ""),
    "export": ("export IN/0 -o out/x.jsonl -t gpt2", "", ""),
    "megatron": ("tokenize megatron --input IN.jsonl -o out/x -t own.json --json-keys output instruction", "", ""),
    "minillm": ("tokenize minillm --input IN.txt -o out -t own.json --max-length 64", "--dev-num 2", ""),
    "dolly": ("tokenize minillm-dolly --input IN.jsonl -o out -t own.json --dev-num 2", "", ""),
    "yuan": ("tokenize yuan --input IN -o out -t own.json", "", ""),
    "delphi": ("tokenize delphi --input IN.txt -o out -t own.json -l 64", "-c 10", "-c 25"),
    "vocab train": (
        "vocab train IN.txt -o out --limit-alphabet 100",
        "--vocab-size 300",
        "--vocab-size 10 --lowercase",
    ),
    "vocab repair": ("vocab repair IN.vocab -o out/vocab.txt", "", ""),
    "parity": ("parity -i IN.txt -v 150 --model-prefix out/spm --workers 1", "", ""),
}


@pytest.fixture(autouse=True)
def _inputs(own_tokenizer):
    shutil.copy(own_tokenizer[0], "own.json")
    for start, name in ((0, "a"), (20, "b")):
        prose, documents = texts.prose()[start : start + 20], texts.documents("gpt2")[start : start + 20]
        for number in range(2):
            write_pair(f"{name}/{number}", documents[number::2])
            Path(f"{name}/{number}.txt").write_text("\n".join(prose[number::2]))
        for split in (splits := ["train", f"only-{name}"]):
            shardlens.convert(f"{name}/{int(split == 'train')}", f"{name}.dict/{split}", "arrow", force=True)
        Path(f"{name}.dict/dataset_dict.json").write_text(json.dumps({"splits": splits}))
        write_pair(f"{name}.cut", documents)
        patch(f"{name}.cut.bin", Path(f"{name}.cut.bin").stat().st_size - 100, b"", 100)
        write_jsonl(f"{name}.jsonl", [{"instruction": text[:60], "output": text[60:]} for text in prose])
        Path(f"{name}.txt").write_text("\n".join(prose))
        Path(f"{name}.vocab").write_text(f"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n{name}\n")


def killed(name, *more):
    line, old, new = COMMANDS[name]
    lines = (f"{line.replace('IN', 'a')} {old}", f"{line.replace('IN', 'b')} {new} --overwrite")
    done = subprocess.run(
        [sys.executable, "-P", killing.__file__, str(len(line)), str(TRIES), *lines, *more],
        env={**os.environ, "TOKENIZERS_PARALLELISM": "false"},
        capture_output=True,
        text=True,
        timeout=50 * TRIES,
    )
    assert done.returncode == 0, done.stderr
    trials = json.loads(done.stdout)
    assert all(trial["killed"] and trial["again"] for trial in trials), trials
    return [trial["found"] for trial in trials]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_kill_leaves_the_old_output_or_the_new(name):
    found = killed(name)
    assert {"old"} <= set(found) <= {"old", "new"}
    assert found == sorted(found, reverse=True)  # once it is the new one, it stays so


@pytest.mark.parametrize("name", ["a folder", "splits"])
def test_without_links_old_and_new_files_are_never_together(name):
    assert "mixed" not in killed(name, "no-links")


@pytest.mark.parametrize("links", [True, False], ids=["links", "no links"])
def test_an_interrupt_among_the_final_renames_is_made_good(monkeypatch, links):
    real, interrupts = os.replace, [KeyboardInterrupt]

    def interrupt_at_the_index(source, target):
        if Path(target) == Path("out/x.idx") and interrupts:
            raise interrupts.pop()
        real(source, target)

    monkeypatch.setattr(os, "replace", interrupt_at_the_index)
    if not links:
        monkeypatch.setattr(os, "link", killing.refuse)
    with pytest.raises(KeyboardInterrupt):
        shardlens.convert("a/0", "out/x")
    assert bool(list(Path("out").glob("x*"))) != links
    assert "Resumed" in " ".join(shardlens.convert("a/0", "out/x").notes)
    assert read_pair("out/x") == read_pair("a/0.idx")


@pytest.mark.parametrize(
    "call",
    [
        lambda: shardlens.convert("a", "out/x", "llmc", max_tokens=3000, run=Run(overwrite=True)),
        lambda: shardlens.vocab_train("a.txt", "out", vocab_size=200, overwrite=True),
        lambda: shardlens.vocab_repair("a.vocab", "out/vocab.txt", overwrite=True),
    ],
    ids=["a job", "several files", "one file"],
)
def test_files_are_flushed_before_they_are_named_and_the_folder_after(monkeypatch, call):
    real_flush, real_rename, flushed, named = os.fsync, os.replace, {}, []

    def flush(descriptor):
        real_flush(descriptor)
        status = os.fstat(descriptor)
        flushed[status.st_ino] = (len(named), status.st_size)

    def rename(source, target):
        real_rename(source, target)
        if Path(target).parent == Path("out"):
            if Path(target).exists():
                assert flushed[(status := Path(target).stat()).st_ino][1] == status.st_size
            named.append(Path(target).name)

    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(os, "replace", rename)
    call()
    assert set(named) == {path.name for path in Path("out").iterdir() if path.is_file()} != set()
    assert flushed[Path("out").stat().st_ino][0] == len(named)
    assert Path().stat().st_ino in flushed  # which names the new folder
