"""SmolLM2's base model has the vocabulary of the catalogue's Instruct model, and 0 for both of its marks."""

import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import shardlens
from support import processes, texts
from support.shards import read_pair, write_pair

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
