"""The marks that a folder's configuration names. transformers is the judge."""

import json
import shutil
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, tokenizers
from support import texts
from support.shards import read_pair, write_jsonl

TURN = "<|im_end|>"


def added(*spellings, first=50257):
    tokens = {str(token): {"content": it, "special": True} for token, it in enumerate(spellings, first)}
    return {"added_tokens_decoder": tokens}


def folder(config, marks=None):
    Path("mine").mkdir()
    shutil.copyfile(texts.hub_file("gpt2"), "mine/tokenizer.json")
    Path("mine/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer", **config}))
    if marks:
        Path("mine/special_tokens_map.json").write_text(json.dumps(marks))
    write_jsonl("in.jsonl", [{"text": "Hello world"}])
    return "mine"


def written(name, **options):
    shardlens.tokenize("megatron", "in.jsonl", "out", name, run=shardlens.Run(overwrite=True), **options)
    return read_pair("out_text_document")[0][0]


@pytest.mark.parametrize(
    ("config", "marks", "expected"),
    [
        ({"eos_token": TURN, **added(TURN)}, None, 50257),
        ({"eos_token": TURN, **added("<|endoftext|>", "<|im_start|>", TURN, first=50256)}, None, 50258),
        ({"eos_token": "!"}, None, 0),
        ({"eos_token": "Ġthe"}, None, 262),
        ({"eos_token": "<|endoftext|>"}, {"eos_token": "!"}, 0),
        ({"eos_token": "<|endoftext|>", **added()}, {"eos_token": "!"}, 50256),
    ],
)
def test_the_end_mark_is_the_one_that_transformers_gives(config, marks, expected):
    from transformers import AutoTokenizer

    name = folder(config, marks)
    assert AutoTokenizer.from_pretrained(name).eos_token_id == expected
    assert written(name, append_eod=True) == [15496, 995, expected]
    assert tokenizers.load(name).size > expected


@pytest.mark.parametrize("config", [{}, added(TURN, first=50300)], ids=["nowhere", "after a gap"])
def test_an_end_mark_without_an_id_is_refused_where_it_is_needed(config):
    name = folder({"bos_token": "<|endoftext|>", "eos_token": TURN, **config})
    with pytest.raises(ShardlensError, match="--eos"):
        written(name, append_eod=True)
    with pytest.raises(ShardlensError, match=r"names '<\|im_end\|>' as the end mark.*--eos"):
        shardlens.tokenize("delphi", "in.jsonl", "rows", name, seq_len=3)
    assert (written(name), written(name, append_eod=True, eos=13)) == ([15496, 995], [15496, 995, 13])


@pytest.mark.parametrize("pad", ["!", "[PAD]"])
def test_other_tokens_of_the_configuration_change_nothing(pad):
    loaded = tokenizers.load(
        folder({"eos_token": "<|endoftext|>", "bos_token": "", "pad_token": pad, **added("[PAD]")})
    )
    plain = tokenizers.load("gpt2")
    assert (loaded.roles, loaded.size, loaded.engine.digest) == (
        tokenizers.Roles(eos=50256),
        50257,
        plain.engine.digest,
    )


def test_a_sentencepiece_mark_may_be_an_ordinary_piece():
    import sentencepiece

    Path("mine").mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts.prose()), model_prefix="mine/tokenizer", vocab_size=300, user_defined_symbols=TURN
    )
    Path("mine/tokenizer_config.json").write_text(json.dumps({"eos_token": TURN, "bos_token": "<nowhere>"}))
    roles = tokenizers.load("mine").roles
    assert (roles.bos, roles.eos) == (None, 3)
