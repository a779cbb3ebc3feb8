"""What is foretold is what happens: a repair's counts, and the steps that a check advises."""

import os
import shlex
from pathlib import Path

import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.commands.previews import preview
from shardlens.commands.writing import request_for
from shardlens.transforms import repair
from support import labelled, texts
from support.generated.damage import damage
from support.generated.healthy import healthy as generated
from support.generated.trials import RAW_LAYOUTS
from support.shards import faults, joined, patch, read_pair, write_pair


def outcome(run):
    try:
        result = run()
    except ShardlensError as error:
        return error.message
    return [(it.sequences, it.tokens, it.share_kept) for it in result.outputs], result.losses


@pytest.mark.parametrize("seed", range(24))
def test_the_preview_and_the_dry_run_of_a_repair_have_the_job_s_counts(tmp_path, seed):
    dataset = generated(seed, tmp_path, None, RAW_LAYOUTS)
    damage(dataset, seed)
    options = {"paths": dataset.path, "output": "out/x", "drop_duplicates": seed % 2 == 0, **dataset.options}
    previewed = outcome(lambda: preview(request_for("repair", options, Run())).forecast)
    assert outcome(lambda: shardlens.repair(**options, run=Run(dry_run=True))) == previewed
    assert not Path("out").exists()
    assert outcome(lambda: shardlens.repair(**options)) == previewed


def cut(rows):
    os.truncate("a.bin", 2 * len(joined(rows[:70])) + 10)


def holed(rows):
    patch("a.bin", 8192, bytes(4096))


@pytest.mark.parametrize("fault", [cut, holed])
@pytest.mark.parametrize("stated_by", ["the user", "its manifest"])
def test_the_advised_commands_end_in_a_healthy_shard_when_run_in_order(cli, fault, stated_by):
    texts.reference("gpt2")
    write_pair("source", rows := texts.documents("t5")[:100])
    shardlens.convert("source", "a", tokenizer="gpt2" if stated_by == "its manifest" else None, force=True)
    fault(rows)
    stated = ["-t", "gpt2"] if stated_by == "the user" else []
    lines = [line.strip() for line in cli("check", "a", *stated).out.splitlines() if line.strip().startswith("shardl")]
    assert [cli(*shlex.split(line)[1:]).status for line in lines] == [0, 0]
    assert faults(shardlens.check("retokenized/a", "gpt2")) == []
    assert len(read_pair("retokenized/a")[0]) >= 70


def test_a_repair_under_the_refuted_tokenizer_gives_both_steps(cli):
    write_pair("a", rows := texts.documents("t5")[:100])
    cut(rows)
    refusal = cli("repair", "a", "-o", "out", "-t", "gpt2").err
    assert refusal.index("repair a.idx -o out") < refusal.index("retokenize out")


def test_a_dry_run_says_that_the_output_can_not_be_written(healthy):
    with pytest.raises(ShardlensError, match="can't be written"):
        shardlens.convert(healthy, healthy / "out", run=Run(dry_run=True))


def test_a_cut_shard_among_others_of_another_tokenizer_has_the_same_plan(cli):
    for name in "bc":
        write_pair(name, texts.documents("gpt2")[:60] if name == "b" else texts.documents("gpt2")[60:120])
    write_pair("a", rows := texts.documents("t5")[:100])
    cut(rows)
    lines = [line.strip() for line in cli("check", ".").out.splitlines() if line.strip().startswith("shardlens")]
    assert [cli(*shlex.split(line)[1:]).status for line in lines] == [0, 0]
    assert faults(shardlens.check("retokenized/a", "gpt2")) == []


def test_the_preview_of_a_large_repair_has_counts_only_when_asked(healthy, monkeypatch):
    monkeypatch.setattr(repair, "_LARGEST_PREVIEWED", 1000)
    request = request_for("repair", {"paths": healthy, "output": "out"}, Run())
    found = [preview(request, in_full) for in_full in (False, True)]
    assert [(it.is_exact, it.forecast.outputs[0].sequences) for it in found] == [(False, None), (True, 120)]


def test_the_estimated_size_counts_every_column():
    rows = texts.documents("gpt2")
    path = labelled.parquet(".", {"input_ids": rows, "labels": rows, "text": ["x" * 5000] * len(rows)})
    estimated = preview(request_for("convert", {"paths": path, "output": "out", "format": "arrow"}, Run()))
    shardlens.convert(path, "out", "arrow")
    assert estimated.estimated_bytes == pytest.approx(sum(map(os.path.getsize, Path("out").glob("*.arrow"))), rel=0.05)


@pytest.mark.parametrize(("left", "right"), [(400, 0), (0, 400)])
def test_the_preview_of_a_padded_row_shows_its_text(left, right):
    rows = [row[:50] for row in texts.documents("gpt2") if len(row) > 50]
    columns = {"input_ids": [[50256] * left + row + [50256] * right for row in rows]}
    path = labelled.parquet(".", columns | {"attention_mask": [[0] * left + [1] * 50 + [0] * right] * len(rows)})
    options = {"paths": path, "output": "out", "source": "gpt2", "target": "gpt2", "format": "parquet"}
    found = preview(request_for("retokenize", options, Run()))
    for tokens in (found.before, found.after[0]):
        assert joined(token.ids for token in tokens) == [50256] * bool(left) + rows[0] + [50256] * bool(right)


def test_a_wrong_source_tokenizer_is_corrected_and_nothing_else(cli):
    write_pair("a", texts.documents("neox")[:60])
    refusal = cli("retokenize", "a", "-o", "out", "--from", "gpt2", "--to", "t5").err
    assert ("Give --from neox." in refusal, "shardlens retokenize" in refusal) == (True, False)


def test_an_advised_retokenization_keeps_a_stated_end_mark():
    write_pair("a", [[*row[:-1], 50_000] for row in texts.documents("neox")[:60]])
    (found,) = [it for it in shardlens.check("a", "t5", eos=50_000).findings if it.code == "tokenizer-mismatch"]
    assert found.action.options["eos"] == "50000"
