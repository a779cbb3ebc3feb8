"""`step` gives the samples that the trainers draw."""

import hashlib
import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import ShardlensError
from support import texts, trainers
from support.shards import patch, read_pair, shared, write_pair
from support.trainers import gpt2, neox, script, write_sources

RUNS = ("megatron-single", "megatron-blend", "megatron-per-split", "neox-single", "neox-blend")
NO_SPLIT = "--split 100,0,0 --eval-iters 0"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    texts.reference("gpt2")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def drawn(config, iterations, **options):
    steps = shardlens.step(config, iterations, **options).steps
    return [(sample.source, sample.ids.tolist()) for step in steps for sample in step.samples]


def expected(order, sources):
    return [(f"s{source}", [sources[source][row][offset] for row, offset in places]) for source, places in order]


def random_sources(rng, count):
    """Every id tells its place, and some sequences are empty."""
    sources = []
    for number in range(count):
        lengths = rng.integers(0, rng.choice([12, 90]), rng.integers(30, 60))
        ids = np.arange(lengths.sum()) + 6000 * number
        sources.append([row.tolist() for row in np.split(ids, np.cumsum(lengths)[:-1])])
        write_pair(f"s{number}", sources[-1], rng.choice(["uint16", "int32"]))
    return sources


@pytest.mark.parametrize("name", RUNS)
def test_every_step_and_figure_of_the_upstream_runs(cli, name):
    texts.reference("neox")
    folder = shared("runs", name)
    wanted = json.loads((folder / "expected.json").read_text())
    run = cli("preflight", folder / wanted["config"], "--json").json
    for key in ("trainer", "seq_length", "global_batch_size", "iterations", "valid_only_sources"):
        assert run[key] == wanted[key]
    assert run["sources"] == [pytest.approx(source) for source in wanted["sources"]]
    assert (run["samples"], run["verdict"] == "broken") == (wanted["consumed_samples"], False)
    for iteration, samples in wanted["steps"].items():
        (step,) = cli("step", folder / wanted["config"], iteration, "--json").json["steps"]
        digests = [hashlib.sha256(np.array(it["ids"], "<i8").tobytes()).hexdigest() for it in step["samples"]]
        assert digests == [sample["sha256"] for sample in samples]
        assert [sample["source"] for sample in step["samples"]] == [sample["source"] for sample in samples]


@pytest.mark.parametrize("seed", range(24))
def test_random_megatron_runs(seed):
    rng = np.random.default_rng(seed)
    sources, length, batch = random_sources(rng, rng.integers(1, 5)), int(rng.integers(3, 20)), int(rng.integers(1, 9))
    weights = rng.choice([0.1, 0.2, 0.3, 0.5, 1, 0.017], len(sources)).tolist() if seed % 3 else None
    order = trainers.megatron_order(sources, weights, 0.8, 90 * batch, length, seed)
    blend = " ".join(f"{weights[number] if weights else ''} s{number}" for number in range(len(sources)))
    flags = f"--data-path {blend} --split 8,2 --seq-length {length} --global-batch-size {batch} --train-iters 90"
    config, whole = script(f"{flags} --seed {seed}"), len(order) // batch
    assert drawn(config, range(1, whole + 1)) == expected(order[: whole * batch], sources)
    assert drawn(config, whole) == expected(order[(whole - 1) * batch : whole * batch], sources)
    counts = [share.samples for share in shardlens.preflight(config, quick=True).sources]
    assert counts == np.bincount([source for source, _ in order[: whole * batch]], minlength=len(sources)).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_random_neox_runs(seed):
    rng = np.random.default_rng(seed)
    sources, length = random_sources(rng, rng.integers(1, 5)), int(rng.integers(3, 20))
    weights, paths = [1, *rng.integers(0, 6, len(sources) - 1).tolist()][::-1], [f"s{n}" for n in range(len(sources))]
    lists = {f"{split}_data_paths": paths for split in ("train", "valid", "test")}
    config = neox(**lists, train_data_weights=weights, seq_length=length, seed=seed, train_iters=150)
    order = expected(trainers.neox_order(sources, weights, 1200, length, seed), sources)
    assert drawn(config, "1:140") == order[: 139 * 8]
    assert drawn(config, 133) == order[132 * 8 : 133 * 8]


def test_neox_starts_again_when_it_is_one_sample_short():
    write_pair("s0", rows := [list(range(n, n + 43)) for n in range(0, 129, 43)])
    config = neox(
        data_path="s0",
        split="1,0,0",
        seq_length=8,
        train_iters=2,
        gradient_accumulation_steps=2,
        train_micro_batch_size_per_gpu=2,
    )
    order = [(0, places) for places in trainers.samples(rows, range(3), 16, 8, 1234, False)]
    assert drawn(config, 2) == expected([*order[8:12], *order[:4]], [rows])


@pytest.mark.parametrize("weights", [(0.5, 0.3, 0.2), (1,) * 7, (0.9, 0.0999, 0.0001), tuple(range(1, 21))])
def test_a_late_iteration_is_reached_without_the_ones_before(weights):
    for number in range(len(weights)):
        write_pair(f"s{number}", [[number] * 50] * 20)
    blend = " ".join(f"{weight} s{number}" for number, weight in enumerate(weights))
    config = script(f"--data-path {blend} {NO_SPLIT} --seq-length 2 --global-batch-size 200 --train-iters 300")
    picks = list(trainers.blend(trainers.normalized(trainers.normalized(weights)), 60_000))
    assert [source for source, _ in drawn(config, 300)] == [f"s{source}" for source, _ in picks[-200:]]


def test_arm_rounds_once():
    random_sources(np.random.default_rng(0), 3)
    config, taken, wanted = script(f"--data-path 0.5 s0 0.3 s1 0.2 s2 {NO_SPLIT}"), [0, 0, 0], []
    for position in range(160):
        behind = [float(Fraction(weight) * max(position, 1) - taken[n]) for n, weight in enumerate((0.5, 0.3, 0.2))]
        taken[source := behind.index(max(behind))] += 1
        wanted.append(f"s{source}")
    assert [source for source, _ in drawn(config, "1:21", settings={"cpu": "arm"})] == wanted
    assert [source for source, _ in drawn(config, "1:21")] != wanted


def test_neox_does_not_guess_the_version_of_python():
    random_sources(np.random.default_rng(0), 3)
    lists = {f"{split}_data_paths": ["s0", "s1", "s2"] for split in ("train", "valid", "test")}
    config = neox(**lists, train_data_weights=[0.6, 0.3, 0.1])
    with pytest.raises(ShardlensError, match=r"version of Python.*--set python="):
        drawn(config, "1:21")
    assert drawn(config, "1:21", settings=["python=3.10"]) != drawn(config, "1:21", settings=["python=3.12.4"])


def batches(config, **settings):
    count = shardlens.preflight(config, quick=True, settings=settings).iterations
    return [len(step.samples) for step in shardlens.step(config, range(1, count + 1), settings=settings).steps]


def test_the_ramp_depends_on_the_version():
    write_sources(a=40)
    config = script(
        "--data-path data/a --split 100 --global-batch-size 16 --rampup-batch-size 4 4 200 --train-samples 640"
    )
    with pytest.raises(ShardlensError, match=r"--rampup-batch-size.*--set megatron_core="):
        shardlens.step(config, 1)
    assert batches(config, megatron_core="0.17", train_iters="") == [4] * 17 + [8] * 9 + [12] * 5 + [16] * 27
    assert batches(config, megatron_core="0.18", train_iters="") == [16] * 40


def test_a_schedule_may_pass_over_a_step_and_end_beyond_its_samples():
    write_sources(a=40)
    config = script(
        "--data-path data/a --split 100 --step-batch-size-schedule '0:8, 0.3K:4 320:2 1K:6' --train-samples 45"
    )
    assert batches(config, train_iters="", global_batch_size="") == [8, 8] + [2] * 8 + [6] * 3


@pytest.mark.parametrize(
    "flag",
    [
        "--dataloader-type cyclic",
        "--fim-data",
        "--phase-transition-iterations 5",
        "--decrease-batch-size-if-needed",
        "--deepspeed",
        "--data-impl mmap",
        "--mock-data",
        "--sft",
    ],
)
def test_what_is_not_modelled_in_megatron_is_refused_by_name(cli, flag):
    write_sources(a=40)
    outcome = cli("step", script(f"--data-path data/a {NO_SPLIT} {flag}"), 1, "--json")
    assert (outcome.status, flag.split()[0] in outcome.json["error"]) == (2, True)


@pytest.mark.parametrize(
    "setting",
    [{"pack_impl": "unpacked"}, {"dataset_impl": "pairwise"}, {"train_epochs": 2}, {"weight_by_num_documents": True}],
)
def test_what_is_not_modelled_in_neox_is_refused_by_name_and_still_checked(setting):
    write_sources(a=40, b=20)
    config = neox(**{f"{split}_data_paths": ["data/a", "data/b"] for split in ("train", "valid", "test")}, **setting)
    with pytest.raises(ShardlensError, match=(name := next(iter(setting)))):
        shardlens.step(config, 1)
    run = shardlens.preflight(config)
    assert (run.verdict, name in run.not_checked[0]) == ("ok", True)


@pytest.mark.parametrize("iterations", ["0", "21", "20:22", "5:5", "x", "1:2:3", "1e3"])
def test_an_iteration_that_the_run_lacks(cli, iterations):
    write_sources(a=40)
    outcome = cli("step", script(f"--data-path data/a {NO_SPLIT}"), iterations)
    assert (outcome.status, "iteration" in outcome.err) == (2, True)


def test_a_sample_names_its_documents_and_reads_as_its_text():
    rows = [row[start : start + 9] for row in texts.documents("gpt2")[:30] for start in (0, 9, 18)]
    write_pair("a", rows, documents=range(0, 91, 3))
    (step,) = shardlens.step(script(f"--data-path a {NO_SPLIT}"), 7).steps
    for sample in step.samples:
        ids = [token for it in sample.pieces for token in rows[it.sequence][it.offset : it.offset + it.tokens]]
        assert (sample.ids.tolist(), sample.documents) == (ids, tuple(it.sequence // 3 for it in sample.pieces))
        assert sample.text == gpt2().decode(ids, skip_special_tokens=False)


def test_the_ids_are_given_where_no_tokenizer_is_known(cli):
    write_pair("a", np.random.default_rng(0).integers(900, size=(40, 50)))
    config = script(f"--data-path a {NO_SPLIT} --tokenizer-type NullTokenizer --vocab-size 900")
    sample = cli("step", config, 1, "--json").json["steps"][0]["samples"][0]
    assert (len(sample["ids"]), sample["text"]) == (33, None)
    assert "-t" in cli("step", config, "--find", "x").err


def test_a_sample_that_lies_beyond_a_cut_is_refused():
    write_sources(a=40)
    patch("data/a.bin", 3000, b"", 10**7)
    with pytest.raises(ShardlensError, match=r"a\.bin ends before sequence"):
        drawn(script(f"--data-path data/a {NO_SPLIT}"), "1:21")


@pytest.mark.parametrize("text", ["the", " function", "object"])
@pytest.mark.parametrize("blend", ["s0", "0.7 s0 0.3 s1", "s0 s1"])
def test_find_gives_each_sample_that_holds_any_of_a_text(text, blend):
    documents, weights = texts.documents("gpt2"), [0.7, 0.3] if "." in blend else None
    sources = [documents[:10], documents[10:15]][: blend.count("s")]
    for number, rows in enumerate(sources):
        write_pair(f"s{number}", rows)
    order = trainers.megatron_order(sources, weights, 0.8, 400, 16, 1234)
    decode, holding = gpt2().decode, set()
    for source, rows in enumerate(sources):
        for row, ids in enumerate(rows):
            owners = [offset for offset, token in enumerate(ids) for _ in decode([token])]
            whole = "".join(decode([token]) for token in ids)
            starts = (start for start in range(len(whole)) if whole.startswith(text, start))
            holding |= {(source, row, offset) for start in starts for offset in owners[start : start + len(text)]}
    wanted = {
        (position // 8 + 1, position % 8)
        for position, (source, places) in enumerate(order[: len(order) // 8 * 8])
        if any((source, *place) in holding for place in places)
    }
    found = shardlens.step(script(f"--data-path {blend} --split 8,2 --seq-length 16 --train-iters 50"), find=text)
    assert {(it.iteration, it.sample) for it in found.occurrences} == wanted != set()
    assert found.iterations == tuple(sorted({iteration for iteration, _ in wanted}))


def test_find_says_where_a_text_lies_that_is_not_trained_on(cli):
    write_sources(a=40)
    text = gpt2().decode(read_pair("data/a")[0][-1][5:25])
    outcome = cli("step", script("--data-path data/a --split 9,1"), "--find", text, "--json")
    assert (outcome.json["iterations"], "validation or test split" in outcome.err) == ([], True)


def test_indexes_are_kept_in_the_users_cache_and_follow_the_data():
    sources = random_sources(np.random.default_rng(1), 1)
    config, before = script(f"--data-path s0 {NO_SPLIT}"), set(os.listdir())
    first = drawn(config, 3)
    (kept,) = Path(".cache/shardlens/indexes").iterdir()
    assert set(os.listdir()) - before == {".cache"}
    os.truncate(kept / "table.npy", 200)
    assert drawn(config, 3) == first
    write_pair("s0", sources[0][::-1])
    order = trainers.megatron_order([sources[0][::-1]], None, 1, 160, 32, 1234)
    assert drawn(config, 3) == expected(order[16:24], [sources[0][::-1]]) != first


def test_a_cache_folder_that_cannot_be_written_costs_only_time():
    write_sources(a=40)
    Path(".cache").write_text("")
    found = shardlens.step(script(f"--data-path data/a {NO_SPLIT}"), 1)
    assert (len(found.steps[0].samples), "could not be kept" in found.notes[-1]) == (8, True)


def test_the_trainers_own_indexes_and_blend_are_followed():
    sources, described, wanted = random_sources(np.random.default_rng(2), 2), [], []
    for number, rows in enumerate(sources):
        arrays = (rows, range(len(rows)), 81, 32, 99, True)  # not as this run's seed would shuffle
        described.append(trainers.megatron_cache(f"s{number}", trainers.indexes(*arrays), 81, "cache"))
        wanted += [(number, places) for places in trainers.samples(*arrays)[:80]]
    stem = trainers.describe("cache", "BlendedDataset", {"datasets": described, "weights": [0.5, 0.5], "size": 160})
    np.save(stem + "dataset_index.npy", np.repeat([0, 1], 80).astype("i2"))
    np.save(stem + "dataset_sample_index.npy", np.tile(np.arange(80), 2))
    config = script(f"--data-path 1 s0 1 s1 {NO_SPLIT} --data-cache-path cache")
    assert drawn(config, "1:21") == drawn(config, "1:21") == expected(wanted, sources)
    piece = max(shardlens.step(config, 15).steps[0].samples[3].pieces, key=lambda it: it.tokens)
    text = gpt2().decode(sources[1][piece.sequence][piece.offset :][:3])
    assert (15, 3) in [(it.iteration, it.sample) for it in shardlens.step(config, find=text).occurrences]
    os.truncate(stem + "dataset_index.npy", 200)
    assert "stale-cache" in [found.code for found in shardlens.preflight(config, quick=True).findings]


def test_a_stale_cache_is_passed_over_with_a_warning():
    (rows,) = sources = random_sources(np.random.default_rng(3), 1)
    trainers.megatron_cache("s0", trainers.indexes(rows[:-5], range(len(rows) - 5), 160, 32, 1234, True))
    config = script(f"--data-path s0 {NO_SPLIT}")
    assert drawn(config, 1) == expected(trainers.megatron_order(sources, None, 1, 160, 32, 1234)[:8], sources)
    assert "belongs to other data" in shardlens.step(config, 1).warnings[0]


def test_a_blend_may_have_more_sources_than_a_process_has_descriptors():
    for number in range(200):
        write_pair(f"s{number}", [[number] * 40])
    config = script(
        f"--data-path {' '.join(f'1 s{n}' for n in range(200))} {NO_SPLIT} --global-batch-size 200 --train-iters 1"
    )
    limited = "from resource import *; setrlimit(RLIMIT_NOFILE, (400, 400)); from shardlens.cli import main; main()"
    out = subprocess.check_output([sys.executable, "-c", limited, "step", config, "1", "--json"])
    assert sorted(sample["ids"][0] for sample in json.loads(out)["steps"][0]["samples"]) == list(range(200))
