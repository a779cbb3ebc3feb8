import json
import re
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor

import shardlens
from shardlens import ShardlensError
from shardlens.tokenizers.comparison import differences, parity
from support import texts
from support.shards import shared, write_pair
from tokenizers import Tokenizer


@pytest.fixture
def sample():
    lines = [line for text in texts.prose()[:150] + texts.code()[:60] for line in text.splitlines()]
    Path("sample.txt").write_text("\n".join([*lines, "ﬁve Ａ", "a <s> b", "鼹鼠 𝔘"]))
    return "sample.txt"


@pytest.mark.parametrize(
    ("a", "b", "relation"),
    [
        ("opt", "llama2", "different"),
        ("gpt2", "opt", "same-pieces"),
        ("llama2", "yuan2", "b-extends-a"),
        ("yuan2", "llama2", "a-extends-b"),
        ("opt", "opt", "identical"),
    ],
)
def test_the_answer(cli, a, b, relation):
    texts.reference(a), texts.reference(b)
    assert cli("compare", a, b, "--json").json["relation"] == relation
    assert cli("compare", a, b).out.startswith(
        "Yes" if relation in ("identical", "b-extends-a") else ("No", "Only in part")
    )


def test_gpt2_and_opt_keep_only_two_ids():
    texts.reference("gpt2"), texts.reference("opt")
    assert shardlens.compare("gpt2", "opt").vocabulary == {
        "shared": 50257,
        "moved": 50255,
        "only_a": 0,
        "only_b": 8,
    }


def test_encodings_are_counted_as_the_references_give_them(sample):
    lines = [(n, line) for n, line in enumerate(Path(sample).read_text().split("\n"), 1) if line.strip()]
    a, b = (texts.reference(name)[0]([line for _, line in lines]) for name in ("llama2", "yuan2"))
    differing = [number for (number, _), ours, theirs in zip(lines, a, b, strict=True) if ours != theirs]
    found = shardlens.compare("llama2", "yuan2", sample)
    assert (found.lines, found.different, found.examples[0].line) == (
        len(lines),
        len(differing),
        differing[0],
    )


def test_the_documents_of_a_shard(healthy):
    assert shardlens.compare("gpt2", "opt", healthy).causes == {"same pieces, other ids": 120}


def test_one_tokenizer_under_two_engines():
    texts.reference("llama2")
    assert shardlens.compare("llama2", "llama2", text="Stop.  It goes on", engine_b="transformers").causes == {
        "runs of spaces": 1
    }


def test_a_trained_model_converts_faithfully(cli, sample):
    outcome = cli("parity", "-i", sample, "-v", 1500, "--json")
    assert (outcome.status, outcome.json["different"]) == (0, 0)
    model, converted = (
        SentencePieceProcessor(model_file="spm_parity.model"),
        Tokenizer.from_file("spm_parity.json"),
    )
    lines = [line.strip() for line in Path(sample).read_text().split("\n") if line.strip()]
    assert outcome.json["identical"] == sum(model.encode(line) == converted.encode(line).ids for line in lines)


def test_a_bpe_model_converts_faithfully(sample):
    assert shardlens.parity(sample, model=shared("tokenizers", "llama2", "tokenizer.model")).different == 0


def _without(kind):
    def change(content):
        content["normalizer"]["normalizers"] = [step for step in content["normalizer"]["normalizers"] if not kind(step)]

    return change


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, _without(lambda step: step["type"] == "Precompiled"), "normalization"),
        ({}, _without(lambda step: step.get("content") == ""), "runs of spaces"),
        ({}, lambda content: content["model"].update(fuse_unk=False), "fused unknowns"),
        (
            {"byte_fallback": True},
            lambda content: content["model"].update(byte_fallback=False),
            "byte fallback",
        ),
        (
            {},
            lambda content: content["added_tokens"].append(
                {
                    "id": 1,
                    "content": "<s>",
                    "single_word": False,
                    "lstrip": False,
                    "rstrip": False,
                    "normalized": False,
                    "special": False,
                }
            ),
            "special tokens",
        ),
    ],
)
def test_a_broken_conversion_has_its_cause_named(cli, sample, monkeypatch, options, change, cause):
    from sentencepiece import SentencePieceTrainer

    SentencePieceTrainer.train(
        input=sample, model_prefix="m", vocab_size=900, model_type="bpe", minloglevel=2, **options
    )
    content = json.loads(parity.to_tokenizer_json(Path("m.model").read_bytes()))
    change(content)
    monkeypatch.setattr(parity, "to_tokenizer_json", lambda model: json.dumps(content))
    outcome = cli("parity", "-i", sample, "--model", "m.model", "--json")
    assert (outcome.status, list(outcome.json["causes"])) == (1, [cause])


@pytest.mark.parametrize(("split", "is_ambiguous"), [([1, 0], True), ([0, 0, 0], False), ([2, 1], False)])
def test_only_the_same_text_with_the_same_score_is_ambiguous(split, is_ambiguous):
    pieces = [["A", -2.0], ["AA", -3.0], ["B", -2.0], ["<unk>", 0.0]]
    Path("a.json").write_text(
        json.dumps({"model": {"type": "Unigram", "vocab": pieces, "unk_id": 3}, "added_tokens": []})
    )
    tokenizer = shardlens.compare("a.json", "a.json").vocabularies.a
    assert differences.is_tie([0, 1], split, tokenizer, [score for _, score in pieces]) == is_ambiguous


def test_a_small_file_gets_the_largest_size_that_works():
    Path("small.txt").write_text(texts.prose()[0])
    with pytest.raises(ShardlensError, match="largest size that works") as refusal:
        shardlens.parity("small.txt")
    size = int(refusal.value.message.split()[-1].rstrip("."))
    assert shardlens.parity("small.txt", vocab_size=size).a.size == size


@pytest.mark.parametrize("given", ["texts", "texts/*.txt"])
def test_every_file_of_a_folder_or_glob_is_read_and_named(given):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("\n".join(" ".join(re.findall("[a-z]+", text)) for text in texts.prose()[:57]))
    Path("texts/b.txt").write_text("one\ntwo\nthree\nsnow ☃")
    assert shardlens.parity(given, vocab_size=500).lines == 61
    found = shardlens.compare("gpt2", "t5", given)
    assert (found.lines, [(it.file, it.line) for it in found.round_trip_causes["b"]]) == (61, [("texts/b.txt", 4)])


def test_every_shard_of_a_glob_is_decoded_with_its_own_tokenizer():
    for name in ("gpt2", "neox"):
        write_pair(f"data/{name}", texts.documents(name)[:30])
    found, once = (shardlens.compare("gpt2", "opt", given) for given in ("data/*.bin", "data/gpt2"))
    assert (found.lines, found.tokens_per_byte) == (60, once.tokens_per_byte)
