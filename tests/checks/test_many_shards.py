"""Many small shards are checked side by side, and each as if it were alone."""

import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import shardlens
from shardlens.checks.together import run, sharing
from support import text_faults, texts
from support.shards import patch, write_pair
from tokenizers import Tokenizer

COUNT = 26
FAULTS = {3: "bin-truncated", 9: "tokenizer-mixed", 14: "spaces-lost", 20: "checksum-mismatch", 22: "zero-filled"}


@pytest.fixture
def folder():
    Path("data").mkdir()
    prose = texts.prose()
    for number in range(COUNT):
        chosen = [f"Part {number}. {text}" for text in prose[number:][:25]]
        chosen = list(map(text_faults.without_spaces, chosen)) if number == 14 else chosen
        write_pair(f"data/s{number:02}", texts.encoded("opt" if number == 9 else "gpt2", chosen))
    patch("data/s03.bin", 3001, b"", 10**7)
    patch("data/s22.bin", 2048, bytes(1024))
    shardlens.convert("data/s20", "recorded/s20", tokenizer="gpt2")
    Path("recorded/s20.bin.shardlens.json").rename("data/s20.bin.shardlens.json")
    patch("data/s20.bin", 100, (262).to_bytes(2, "little") * 2)
    Path("data/s24.idx").write_bytes(b"MMIDIDX\0\0" + bytes([9]) + bytes(40))
    return "data/"


@pytest.fixture
def checked_here(monkeypatch):
    paths, check_one = [], run.check_one

    def counted(opened, *others):
        paths.append(opened.entry.path)
        return check_one(opened, *others)

    monkeypatch.setattr(run, "check_one", counted)
    return paths


def test_the_report_is_that_of_one_worker(folder, checked_here):
    progress = []
    shared = shardlens.check(folder, workers=2, progress=lambda done, total: progress.append(done / total))
    assert len(checked_here) == 1
    assert shardlens.to_json(shared) == shardlens.to_json(shardlens.check(folder, workers=1))
    found = {
        number: shard.findings[0].code
        for number, shard in enumerate(shared.shards)
        if shard.verdict != "ok" and number != 24
    }
    assert (found, shared.shards[24].verdict != "ok") == (FAULTS, True)
    assert (progress == sorted(progress), progress[-1]) == (True, 1)
    assert "repair" in str(shared.shards[3].findings[0].action)


def test_a_users_own_tokenizer_reaches_the_workers(folder, checked_here):
    (tokenizer := Tokenizer.from_file(texts.hub_file("gpt2"))).add_tokens(["<tool>"])
    tokenizer.save("own.json")
    shared = shardlens.check(folder, "own.json", workers=2)
    assert len(checked_here) == 1
    assert shardlens.to_json(shared) == shardlens.to_json(shardlens.check(folder, "own.json", workers=1))


def test_on_a_cluster_whose_workers_run_in_another_folder(folder, checked_here, monkeypatch, tmp_path_factory):
    own = Path.cwd()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.chdir(own)
        shared = shardlens.check(folder, scheduler=cluster.scheduler_address)
    assert len(checked_here) == 1
    assert shardlens.to_json(shared) == shardlens.to_json(shardlens.check(folder, workers=1))


@pytest.mark.parametrize("program", ["/bin/false", "/absent"])
def test_where_no_process_starts_this_one_does_it_all(folder, monkeypatch, program):
    expected = shardlens.to_json(shardlens.check(folder, workers=1))
    monkeypatch.setattr(sys, "executable", program)
    assert shardlens.to_json(shardlens.check(folder, workers=2)) == expected


def test_large_shards_among_them_keep_their_place(folder, checked_here, monkeypatch):
    sizes = sorted(path.stat().st_size for path in Path(folder).glob("*.bin"))
    monkeypatch.setattr(sharing, "_LARGEST_SMALL", sizes[COUNT // 2])
    shared = shardlens.check(folder, workers=2)
    assert 1 < len(checked_here) < COUNT - 1
    assert shardlens.to_json(shared) == shardlens.to_json(shardlens.check(folder, workers=1))


def test_a_mixed_shard_is_named_as_it_is_alone():
    prose = texts.prose()
    write_pair("data/a", texts.encoded("gpt2", prose[:40]))
    write_pair("data/b", [*texts.encoded("gpt2", prose[40:70]), *texts.encoded("smollm2", prose[70:110])])
    assert shardlens.check("data/").shards[1].tokenizer == shardlens.check("data/b").shards[0].tokenizer


def test_what_a_worker_cannot_decode_is_checked_here(folder, monkeypatch):
    expected = shardlens.to_json(shardlens.check(folder, workers=1))
    for name in ("HF_HOME", "HF_HUB_CACHE"):  # this process has read them already
        monkeypatch.setenv(name, str(Path("empty").absolute()))
    assert shardlens.to_json(shardlens.check(folder, workers=2)) == expected
