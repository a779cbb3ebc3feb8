"""Who gets the fast engine: any copy of a listed tokenizer, and a user's own once it is verified."""

import errno
import json
from pathlib import Path

import pytest

import shardlens
from shardlens import Run, tokenizers
from shardlens.analysis import verification
from shardlens.storage.memory import forget_everything
from shardlens.tokenizers import verified
from support import texts
from support.shards import read_pair, shared, write_jsonl
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SPELLING = ["a <|im_start|>user", "call <tool> now", " the  shardlens  way", "[PAD]", "cafe\u0301 café", "<|im_star"]


@pytest.fixture(autouse=True)
def _own_cache_and_fewer_texts(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, value in (("RANDOM_TEXTS", 2000), ("IN_USE", 0x1000), ("LONG_RUN", 3000)):
        monkeypatch.setattr(verification, name, value)


def tokenized(tokenizer, documents, **options):
    write_jsonl("in.jsonl", [{"text": text} for text in documents])
    flags = {"special_tokens": False} if str(tokenizer).endswith(".json") else {}
    shardlens.tokenize("megatron", "in.jsonl", "out", tokenizer, run=Run(overwrite=True), **flags, **options)
    engine = json.loads(Path("out_text_document.bin.shardlens.json").read_text())["tokenizer"]["engine"]
    return engine, read_pair("out_text_document")[0]


def agrees_with_the_library(file, documents):
    engine, rows = tokenized(file, documents)
    encodings = Tokenizer.from_file(file).encode_batch(documents, add_special_tokens=False)
    assert rows == [encoding.ids for encoding in encodings]
    return engine


def own_tokenizer(pre_tokenizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.train_from_iterator(texts.prose(), trainer)
    return tokenizer


@pytest.mark.parametrize("name", ["gpt2", "opt", "neox"])
def test_a_fine_tunes_copy_gets_the_fast_engine(name):
    tokenizer = Tokenizer.from_file(texts.hub_file(name))
    tokenizer.add_special_tokens(["<|im_start|>", AddedToken("[PAD]", lstrip=True)])
    tokenizer.add_tokens(["<tool>", AddedToken("shardlens", lstrip=True, rstrip=True), "cafe\u0301"])
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.enable_padding()
    tokenizer.no_padding()
    tokenizer.save("tuned.json")
    assert agrees_with_the_library("tuned.json", [*texts.prose()[:10], *SPELLING]) == "gigatoken"


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it, "normalizer", normalizers.Lowercase()),
        lambda it: setattr(it, "pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True)),
        lambda it: setattr(it.model, "ignore_merges", True),
        lambda it: it.add_tokens(["  "]),
    ],
    ids=["normalizer", "pre-tokenizer", "model", "added spaces"],
)
def test_a_copy_that_gives_other_ids_does_not(change):
    change(tokenizer := Tokenizer.from_file(texts.hub_file("gpt2")))
    tokenizer.save("changed.json")
    assert agrees_with_the_library("changed.json", [*texts.prose()[:5], *SPELLING]) == "tokenizers"


def test_a_users_own_tokenizer_earns_it_and_so_do_its_copies(cli):
    (tokenizer := own_tokenizer()).save("own.json")
    documents = [*texts.prose()[:10], *texts.OTHER_LANGUAGES, *SPELLING]
    assert agrees_with_the_library("own.json", documents) == "tokenizers"
    outcome = cli("verify-engine", "own.json", "--input", "in.jsonl", "--json")
    assert (outcome.status, outcome.json["agrees"]) == (0, True)
    assert outcome.json["input_characters"] == sum(map(len, documents))
    assert Path("cache").absolute() in Path(outcome.json["file"]).parents
    tokenizer.add_tokens(["<tool>"])
    tokenizer.save("tuned.json")
    assert [agrees_with_the_library(file, documents) for file in ("own.json", "tuned.json")] == ["gigatoken"] * 2

    Path(outcome.json["file"]).write_text("{")
    forget_everything()
    assert agrees_with_the_library("own.json", documents) == "tokenizers"


def test_added_tokens_are_looked_for_in_the_normalized_text(monkeypatch):
    monkeypatch.setattr("shardlens.tokenizers.verified.verdict_on", lambda _: verified.Verdict("own"))
    tokenizer = own_tokenizer()
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(["cafe\u0301"])
    tokenizer.save("own.json")
    assert agrees_with_the_library("own.json", ["un café noir", "plain"]) == "gigatoken"


def test_a_tokenizer_for_which_it_is_wrong_keeps_its_own_engine(cli):
    outcome = cli("verify-engine", yuan := shared("tokenizers", "yuan2"))
    assert (outcome.status, "gives other ids" in outcome.out) == (1, True)
    assert tokenized(yuan, ["the rain"])[0] == "sentencepiece"


def test_one_that_it_cannot_load_is_a_result_too():
    found = shardlens.verify_engine(texts.hub_file("t5"))
    assert (found.agrees, bool(found.refusal)) == (False, True)


def test_a_job_that_was_begun_before_the_verification_resumes(monkeypatch):
    monkeypatch.setattr("shardlens.formats.text_files.PART_BYTES", 2000)
    monkeypatch.setattr("shardlens.jobs.runner._CHECKPOINT_SECONDS", 0)
    own_tokenizer().save("own.json")
    expected = tokenized("own.json", texts.prose())[1]

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shardlens.tokenize("megatron", "in.jsonl", "half", "own.json", run=Run(progress=interrupt))
    assert shardlens.verify_engine("own.json").agrees
    result = shardlens.tokenize("megatron", "in.jsonl", "half", "own.json")
    assert ("Resumed" in " ".join(result.notes), read_pair("half_text_document")[0]) == (True, expected)


def test_a_difference_that_was_found_once_is_not_forgotten():
    own_tokenizer().save("own.json")
    verified.keep(tokenizers.load("own.json").engine, verified.Verdict("own.json", agrees=False))
    assert not shardlens.verify_engine("own.json").agrees
    assert tokenized("own.json", ["the rain"])[0] == "tokenizers"


def test_a_full_disk_is_no_verdict(monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    own_tokenizer().save("own.json")
    with monkeypatch.context() as patch:
        patch.setattr("shardlens.tokenizers.huggingface.HuggingFaceEngine.fast", disk_full)
        with pytest.raises(shardlens.ShardlensError, match="No space"):
            shardlens.verify_engine("own.json")
    assert shardlens.verify_engine("own.json").agrees
