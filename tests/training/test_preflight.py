"""The faults of a run as a whole."""

import glob
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts, trainers
from support.shards import faults, patch, read_pair, write_pair
from support.trainers import GPT2, USUAL, neox, script, write_sources

BLEND = "--data-path 1 data/a 1 data/b --split 8,1,1"
LISTS = {f"{split}_data_paths": ["data/a"] for split in ("train", "valid", "test")}


@pytest.fixture(autouse=True)
def _sources():
    write_sources(a=60, b=40)


def levels(run):
    return {found.code: found.severity for found in run.findings if found.severity != "note"}


def test_a_tokenizer_that_its_library_refuses_is_reported():
    settings = json.loads(Path(texts.hub_file("gpt2")).read_text())
    merges = settings["model"]["merges"]
    merges.append("zzqq qqzz" if isinstance(merges[0], str) else ["zzqq", "qqzz"])
    Path("bad.json").write_text(json.dumps(settings))
    assert levels(shardlens.preflight(script(f"{BLEND} --tokenizer-model bad.json"))) == {
        "tokenizer-unavailable": "warning"
    }
    assert faults(shardlens.check("data/a", "bad.json").shards[0]) == ["tokenizer-unavailable"]


def test_a_sound_run(cli):
    outcome, rows = cli("preflight", script(BLEND), "--strict"), read_pair("data/a")[0]
    assert (outcome.status, f"{sum(map(len, rows[:48])):,}" in outcome.out, "tokens 5,120" in outcome.out) == (
        0,
        True,
        True,
    )
    run = cli("preflight", "--json", "--", *shlex.split(f"{USUAL} {GPT2} {BLEND}")).json
    assert (run["verdict"], run["vocab_size"], [shard["verdict"] for shard in run["shards"]]) == (
        "ok",
        50304,
        ["ok"] * 2,
    )


@pytest.mark.parametrize(
    ("flags", "wanted", "words"),
    [
        ("--data-path data/a", {"split-empty": "error"}, "test split.*hangs"),
        ("--data-path data/a --eval-iters 0", {"split-empty": "error"}, "hangs"),
        ("--data-path data/a data/b", {"split-empty": "error"}, "assertion"),
        (
            "--data-path data/a --split 98,2 --seq-length 4096 --train-iters 1 --global-batch-size 4",
            {"split-empty": "warning"},
            "repeats it",
        ),
        ("--data-path data/a --split 100", {"split-empty": "warning"}, "no validation data"),
        ("--data-path data/a --split 100 --eval-iters 0", {}, ""),
        ("--data-path data/a data/b --split 9,1 --train-iters 9000", {"samples-run-out": "error"}, "StopIteration"),
        (f"{BLEND} --train-iters 2000", {"source-repeated": "warning"}, r"data/b \(\d+\.\d\d times"),
        ("--data-path data/a.bin --split 9,1", {"file-missing": "error"}, "adds .bin and .idx"),
        ("--data-path 1 data/a 1 data/b.idx --split 9,1", {"file-missing": "error"}, "Leave out the ending"),
        ("--data-path 1 data/a 1 data/c --split 9,1", {"file-missing": "error"}, "no .bin and .idx pair at data/c"),
        ("--data-path data --split 9,1", {"file-missing": "error"}, "Did you mean data/a"),
        ("--data-path 0.5 data/a data/b --split 9,1", {"file-missing": "error"}, "don't pair up"),
        ("--data-path '1 data/a 1 data/b' --split 9,1", {"file-missing": "error"}, "quotes off"),
        ("--data-path 1 data/a 0 data/b --split 9,1", {"setting-refused": "error"}, "weight 0"),
        ("--train-data-path data/a --valid-data-path data/b --split 9,1", {"setting-refused": "error"}, "--split"),
        (f"{BLEND} --train-data-path data/a", {"setting-refused": "error"}, "--train-data-path"),
        (f"{BLEND} --train_iters 5", {"setting-refused": "error"}, "with hyphens"),
        (f"{BLEND} --bf16 '#' --seed 5", {"setting-refused": "error"}, "a # among"),
        ("--split 9,1 --data-path=1 data/a 1 data/b", {"setting-refused": "error"}, "more than one value"),
        ("--split 9,1 --data-path '~/a'", {"file-missing": "error"}, "home folder"),
        (f"{BLEND} --global-batch-size 6", {"setting-refused": "warning"}, "no multiple"),
        (
            f"{BLEND} --tokenizer-type GPT2BPETokenizer --vocab-file v.json",
            {"tokenizer-unavailable": "warning"},
            "v.json",
        ),
        (f"{BLEND} --tokenizer-model $NOWHERE/t", {"tokenizer-unavailable": "warning"}, "--set NOWHERE="),
        ("--data-path data/a --deepspeed", {"split-empty": "warning"}, "may hang"),
    ],
)
def test_megatron(flags, wanted, words):
    run = shardlens.preflight(script(flags))
    assert levels(run) == wanted
    assert run.exit_status() == ("error" in wanted.values())
    assert run.exit_status(strict=True) == bool(wanted)
    assert not words or any(re.search(words, f"{it.message} {it.fix}") for it in run.findings)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        (LISTS, {}),
        ({"data_path": "data/a"}, {}),
        ({"data_path": "data/a", "split": "999/1"}, {"split-empty": "warning"}),
        ({"data_path": "data/a", "data_impl": None}, {"setting-refused": "warning"}),
        ({"data_path": "data/a", "data_impl": "cached"}, {"reader-incompatible": "error"}),
        ({"data_path": "data/a", "train_batch_size": 16}, {"setting-refused": "error"}),
        ({"train_data_paths": ["data/a"]}, {"setting-refused": "error"}),
        ({**LISTS, "data_path": "data/a"}, {"setting-refused": "error"}),
        ({**LISTS, "train_data_paths": ["data/a", "./data/a"], "train_iters": 400}, {"source-repeated": "warning"}),
    ],
)
def test_neox(settings, wanted):
    assert levels(shardlens.preflight(neox(**settings))) == wanted


@pytest.mark.parametrize(
    ("options", "neox_reads_it"), [({"documents": [0]}, True), ({"fairseq": True}, False), ({"dtype": "uint32"}, False)]
)
def test_a_dialect_is_refused_by_the_trainer_that_cannot_read_it(cli, options, neox_reads_it):
    write_pair("data/a", read_pair("data/a")[0], **options)
    assert (shardlens.preflight(neox(**LISTS)).verdict == "ok") == neox_reads_it
    (found,) = shardlens.preflight(script(BLEND)).findings
    assert (found.code, found.severity) == ("reader-incompatible", "error")
    assert cli(*shlex.split(str(found.action))[1:]).status == 0
    assert shardlens.preflight(script(BLEND.replace("data/a", found.action.output))).verdict == "ok"


def test_each_source_is_checked_under_the_runs_tokenizer(cli):
    write_pair("data/b", texts.documents("neox")[:40])
    patch("data/a.bin", 9000, b"", 10**7)
    run = shardlens.preflight(script(BLEND))
    assert [faults(shard) for shard in run.shards] == [["bin-truncated"], ["tokenizer-mismatch"]]
    outcome = cli("preflight", "train.sh")
    assert (outcome.status, "shardlens repair data/a.idx" in outcome.out) == (1, True)
    assert outcome.out.splitlines()[-1].startswith("broken: 2 shards: 2 broken")


@pytest.mark.parametrize(
    ("flags", "token", "is_sound"),
    [
        ("", 50303, True),
        ("", 50304, False),
        ("--tensor-model-parallel-size 2", 50431, True),
        ("--make-vocab-size-divisible-by 1", 50257, False),
        ("--padded-vocab-size 51200", 51199, True),
        ("--tokenizer-type NullTokenizer --vocab-size 60000", 59999, True),
    ],
)
def test_ids_are_held_to_the_padded_vocabulary(flags, token, is_sound):
    patch("data/a.bin", 600, token.to_bytes(2, "little"))
    assert faults(shardlens.preflight(script(f"{BLEND} {flags}")).shards[0]) == ["id-out-of-range"] * (not is_sound)


def test_a_models_size_counts_too():
    Path("config.json").write_text('{"vocab_size": 50257, "eos_token_id": 50256}')
    patch("data/a.bin", 600, (50300).to_bytes(2, "little"))
    assert faults(shardlens.preflight(script(BLEND), model="config.json").shards[0]) == ["id-out-of-range"]


def test_another_end_mark_is_reported_once_for_the_run(cli):
    for name, part in (("a", slice(60)), ("b", slice(60, 100))):
        write_pair(f"data/{name}", [[*row[:-1], 0] for row in texts.documents("smollm2")[part]])
    (found,) = shardlens.preflight(script(f"{BLEND} --tokenizer-model HuggingFaceTB/SmolLM2-135M-Instruct")).findings
    assert (found.code, found.evidence["found"], found.evidence["sources"]) == (
        "end-mark-mismatch",
        0,
        ["data/a", "data/b"],
    )
    assert cli("preflight", "train.sh").out.count("end-mark-mismatch") == 1
    assert shardlens.preflight(script(f"{BLEND} --tokenizer-model HuggingFaceTB/SmolLM2-135M")).verdict == "ok"


def test_a_gap_in_the_numbers_of_named_shards_is_no_fault():
    for old, new in (("a", "train_0"), ("b", "train_2")):
        write_pair(f"data/{new}", read_pair(f"data/{old}")[0])
    assert shardlens.preflight(script("--data-path 1 data/train_0 1 data/train_2 --split 9,1")).verdict == "ok"


def test_a_source_that_is_no_shard_gets_no_verdict():
    Path("data/b.idx").write_bytes(b"SQLite format 3\0" + bytes(999))
    assert shardlens.preflight(script(BLEND)).exit_status() > 0


CHANGES = {
    "appended": lambda rows: [*rows, *texts.documents("gpt2")[100:105]],
    "fewer": lambda rows: rows[:-3],
    "longer": lambda rows: [[13, *row] for row in rows],
    "reordered": lambda rows: rows[::-1],
}


def cached_run(trainer):
    rows = read_pair("data/a")[0]
    arrays = trainers.indexes(rows, range(60), 160, 32, 1234, trainer == "megatron")
    if trainer == "megatron":
        trainers.megatron_cache("data/a", arrays)
        return script("--data-path data/a --split 100,0,0 --eval-iters 0")
    stem = "data/a_train_indexmap_160ns_32sl_1234s_packedpi_ac_"
    trainers.save_indexes([f"{stem}{name}_idx.npy" for name in ("doc", "sample", "shuffle")], arrays)
    return neox(data_path="data/a", split="100,0,0")


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("trainer", ["megatron", "neox"])
def test_a_cache_goes_stale_when_the_data_changes(trainer, change, quick):
    config = cached_run(trainer)
    assert levels(shardlens.preflight(config, quick=quick)) == {}
    write_pair("data/a", CHANGES[change](read_pair("data/a")[0]))
    (found,) = shardlens.preflight(config, quick=quick).findings
    assert (found.code, found.severity) == ("stale-cache", "error")
    for path in (path for pattern in shlex.split(found.fix.partition(": rm ")[2]) for path in glob.glob(pattern)):
        os.remove(path)
    assert shardlens.preflight(config).verdict == "ok"


def test_only_neox_keeps_its_cache_for_another_split():
    assert levels(shardlens.preflight(cached_run("neox"), settings={"split": "9,1,0"})) == {"stale-cache": "error"}
    assert levels(shardlens.preflight(cached_run("megatron"), settings={"split": "9,1,0"})) == {}


@pytest.mark.parametrize(
    "other",
    [{"random_seed": 1}, {"num_samples": 161}, {"tokenizer": {"tokenizer_path": "old"}}, {"dataset_path": "./data/a"}],
)
def test_the_cache_of_another_run_is_not_stale(other):
    trainers.megatron_cache("data/a", trainers.indexes([[1] * 99], [0], 160, 32, 1234, True), **other)
    assert shardlens.preflight(script("--data-path data/a --split 100,0,0 --eval-iters 0")).verdict == "ok"


@pytest.mark.parametrize("size", [0, 5, 200])
def test_a_cache_that_was_cut_short(size):
    config = cached_run("neox")
    os.truncate(glob.glob("data/*sample_idx.npy")[0], size)
    assert levels(shardlens.preflight(config)) == {"stale-cache": "error"}


def test_a_finding_can_be_ignored():
    assert shardlens.preflight(script(f"{BLEND} --train-iters 2000"), ignore=["source-repeated"]).verdict == "ok"


@pytest.mark.parametrize("value", [0, 10**6])
def test_a_cache_whose_shuffle_is_damaged(value):
    config, (path,) = cached_run("neox"), glob.glob("data/*shuffle_idx.npy")
    np.save(path, np.full_like(np.load(path), value))
    assert levels(shardlens.preflight(config)) == {"stale-cache": "error"}
    assert "belongs to other data" in shardlens.step(config, 1).warnings[0]


def test_a_stale_cache_that_the_script_removes_first():
    cached_run("megatron")
    write_pair("data/a", read_pair("data/a")[0][:-3])
    config = script("--data-path data/a --split 100,0,0 --eval-iters 0", "rm -rf data/a/cache")
    assert shardlens.preflight(config).verdict == "ok"


@pytest.mark.parametrize("change", ["doubled", "other lengths"])
def test_a_quick_look_at_a_large_cache(change):
    lengths, config = np.tile([2, 4], 300_000), neox(data_path="big", split="1,0,0", train_iters=13_800)
    write_pair("big", rows := np.split(np.ones(lengths.sum(), int), np.cumsum(lengths)[:-1]))
    stem = "big_train_indexmap_110400ns_32sl_1234s_packedpi_ac_"
    order = np.random.default_rng(0).permutation(2 * len(rows)) % len(rows)
    stops, starts = np.cumsum(lengths[order]), np.arange(0, 2 * lengths.sum(), 32)
    places = np.searchsorted(stops, starts, side="right")
    table = np.column_stack([places, starts - (stops - lengths[order])[places]])
    trainers.save_indexes(
        [f"{stem}{name}_idx.npy" for name in ("doc", "sample", "shuffle")], (order, table, range(len(table) - 1))
    )
    assert "stale-cache" not in levels(shardlens.preflight(config, quick=True))
    write_pair("big", rows * 2 if change == "doubled" else rows[::-1])
    assert "stale-cache" in levels(shardlens.preflight(config, quick=True))
