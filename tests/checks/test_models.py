"""`--model`: the vocabulary size and the marks of the model that is to be trained."""

import json
from pathlib import Path

import pytest

import shardlens
from support import texts
from support.generated import tuning
from support.shards import faults, write_pair

CHAT = {"vocabulary": "smollm2", "style": "ChatML", "layout": "parquet", "record": "labels", "count": 40}
CHAT |= {"packing": "examples", "trained": "answers"}


def model(generation=None, **config):
    Path("model").mkdir(exist_ok=True)
    Path("model/config.json").write_text(json.dumps(config))
    if generation is not None:
        Path("model/generation_config.json").write_text(json.dumps(generation))
    return "model"


@pytest.mark.parametrize(
    ("config", "generation", "expected"),
    [
        ({"eos_token_id": 2}, None, []),
        ({"eos_token_id": 0}, None, ["end-mark-mismatch"]),
        ({"eos_token_id": 0}, {"eos_token_id": [0, 2]}, []),
        ({"eos_token_id": 2}, {"eos_token_id": 0}, ["end-mark-mismatch"]),
        ({"eos_token_id": 2}, {"temperature": 1}, []),
        ({"text_config": {"eos_token_id": [0], "vocab_size": 49152}}, None, ["end-mark-mismatch"]),
        ({"eos_token_id": 2, "bos_token_id": 5}, None, []),
    ],
)
@pytest.mark.parametrize("given", ["model", "model/", "model/config.json"])
def test_turns_must_end_with_a_token_that_stops_generation(config, generation, expected, given):
    model(generation, **config)
    assert faults(shardlens.check(tuning.tuned(1, ".", **CHAT).path, model=given)) == expected


@pytest.mark.parametrize("packing", ["examples", "wrapped"])
def test_conversations_without_labels_are_judged_too(packing):
    rows = tuning.tuned(1, ".", **CHAT | {"packing": packing}).columns["input_ids"]
    (found,) = shardlens.check(write_pair("chat", rows), "smollm2", model=model(eos_token_id=0)).findings
    assert (found.code, found.evidence["found"], found.evidence["stated"]) == ("end-mark-mismatch", 2, 0)


@pytest.mark.parametrize(("stop", "expected"), [(50256, []), (2, ["end-mark-mismatch"])])
def test_so_are_the_documents_of_pretraining_data(healthy, stop, expected):
    assert faults(shardlens.check(healthy, model=model(eos_token_id=stop, bos_token_id=stop))) == expected


def test_documents_that_start_with_another_bos():
    path = write_pair("roberta", [[0, *row] for row in texts.documents("opt")[:40]])
    assert faults(shardlens.check(path, model=model(eos_token_id=2, bos_token_id=0))) == []
    (found,) = shardlens.check(path, model=model(eos_token_id=2, bos_token_id=1)).findings
    assert (found.code, found.evidence["role"]) == ("end-mark-mismatch", "bos")


def test_a_token_that_the_embeddings_lack():
    path = write_pair("added", [[50257, *row] for row in texts.documents("gpt2")[:40]])
    assert faults(shardlens.check(path, "gpt2", model=model(vocab_size=50304, eos_token_id=50256))) == []
    found = shardlens.check(path, model=model(vocab_size=50257, eos_token_id=50256)).findings[0]
    assert (found.code, "Resize" in found.fix) == ("id-out-of-range", True)


def test_a_hub_id_gives_the_marks_and_the_tokenizer(healthy):
    name = texts.HUB["smollm2"][0]
    assert faults(shardlens.check(tuning.tuned(1, ".", **CHAT).path, model=name)) == []
    assert "tokenizer-mismatch" in faults(shardlens.check(healthy, model=name))


def test_what_a_configuration_leaves_out_is_listed(healthy):
    (shard,) = shardlens.check(healthy, model=model(vocab_size=50257)).shards
    assert "the end marks against model: it states no eos_token_id" in shard.not_checked


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "has no config.json"),
        ("{'vocab_size': 1}", "not readable JSON (line 1"),
        ("[" * 100_000, "not readable JSON"),
        ("[]", "no settings"),
        ("{}", "neither vocab_size nor eos_token_id"),
        ('{"eos_token_id": "</s>"}', "where a whole number belongs"),
    ],
    ids=range(6),
)
def test_a_bad_configuration_is_refused_with_its_cause(cli, healthy, content, says):
    Path("model").mkdir()
    if content:
        Path("model/config.json").write_text(content)
    outcome = cli("check", healthy, "--model", "model")
    assert (outcome.status, says in outcome.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_as_an_editor_saves_it(healthy, encoding):
    Path("config.json").write_text('{\r\n"eos_token_id": 2\r\n}\r\n', encoding)
    assert faults(shardlens.check(healthy, model="config.json")) == ["end-mark-mismatch"]
