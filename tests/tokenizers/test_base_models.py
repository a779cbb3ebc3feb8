"""SmolLM2's base model has the vocabulary of the catalogue's Instruct model, and 0 for both of its marks."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import shardlens
from support import processes, texts
from support.shards import faults, joined, read_jsonl, read_pair, write_jsonl, write_pair

BASE = "HuggingFaceTB/SmolLM2-135M"


def documents():
    return [[*ids[:-1], 0] for ids in texts.documents("smollm2")[:100]]


def test_the_base_model_is_checked_with_no_download():
    outcome = processes.run(
        "check", write_pair("a", documents()), "-t", BASE, "--json", HF_HUB_OFFLINE="1", HF_HOME="hf"
    )
    assert json.loads(outcome.stdout)["shards"][0]["findings"] == []


@pytest.mark.parametrize(("target", "repository"), [("smollm2", f"{BASE}-Instruct"), (BASE, BASE)])
def test_each_name_writes_the_end_mark_of_its_own_configuration(target, repository):
    spelling = json.loads(Path(hf_hub_download(repository, "tokenizer_config.json")).read_text())["eos_token"]
    end_mark = json.loads(Path(texts.hub_file("smollm2")).read_text())["model"]["vocab"][spelling]
    result = shardlens.retokenize(write_pair("a", texts.documents("opt")[:100]), "b", target, "opt")
    assert read_pair("b")[0] == [[*ids[:-1], end_mark] for ids in documents()]
    assert any("Instruct model, whose end mark is 2" in note for note in result.notes) == (target == "smollm2")


def overlapping_rows(stream):
    return [[0, *stream[start : start + 127]] for start in range(0, len(stream) - 127, 126)]


def bare(stream):
    np.array(stream, "<u2").tofile("a.bin")
    return "a.bin"


LAYOUTS = {
    "end marks": lambda rows: write_pair("a", rows),
    "both marks": lambda rows: write_pair("a", [[0, *row] for row in rows]),
    "a stream with both marks": lambda rows: bare(joined([0, *row] for row in rows)),
    "delphi's rows": lambda rows: write_pair("a", overlapping_rows(joined(rows))),
}


@pytest.mark.parametrize("name", ["smollm2", BASE, None])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_its_shards_are_read_rightly_under_either_name_or_none(layout, name):
    shard = LAYOUTS[layout](documents())
    report = shardlens.check(shard, name).shards[0]
    assert (faults(report), "base-model-marks" in [it.code for it in report.findings]) == ([], name == "smollm2")
    shardlens.export(shard, "out/a.jsonl", name)
    assert [row["text"] for row in read_jsonl("out/a.jsonl")][:90] == texts.prose()[:90]
    shardlens.retokenize(shard, "out/a", texts.ROBERTA, name or "smollm2")
    opening = [] if layout == "end marks" else [0]
    assert read_pair("out/a")[0][0][: len(opening) + 20] == [*opening, *texts.documents("opt")[0][:20]]


def test_writing_with_smollm2_says_which_model_that_is():
    write_jsonl("in.jsonl", [{"text": text} for text in texts.prose()[:20]])
    result = shardlens.tokenize("megatron", "in.jsonl", "out", "smollm2", append_eod=True)
    assert any("Instruct model" in note for note in result.notes)
    assert shardlens.check("out_text_document").shards[0].findings == ()
