"""Rank files are known by their length, so files of a few real pieces stand in for the makers'."""

import hashlib
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, tokenizers
from shardlens.tokenizers import verified
from support import rank_files
from support.shards import read_pair, write_jsonl, write_pair

RANKS = {"gpt2": 50256, "cl100k": 100256, "llama3": 128000, "qwen": 151643, "o200k": 199998, "llama4": 200000}
WORDS_AND_SPACES = r" ?\p{L}+|\s+(?!\S)|\s+"
ONE_PIECE = rank_files.encoding(400, r"(?s).+")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    found = {name: rank_files.write_lines(folder / f"{name}.tiktoken", count) for name, count in RANKS.items()}
    return found | {"tekken": rank_files.write_tekken(folder / "tekken.json", WORDS_AND_SPACES)}


def tokenized(tokenizer, *texts, **options):
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    run = shardlens.Run(overwrite=True)
    shardlens.tokenize("megatron", "in.jsonl", "out", tokenizer, special_tokens=False, run=run, **options)
    return read_pair("out_text_document")[0]


def ids_of(*pieces):
    return [token for piece in pieces for token in ONE_PIECE.encode(piece)]


# The hashes are of the spellings in llama-models 0.3.0, joined in the order of their ids.
@pytest.mark.parametrize(
    ("name", "count", "digest", "some"),
    [
        (
            "llama3",
            256,
            "cf7745e10749aa59",
            {"reserved_special_token_0": 128002, "eot_id": 128009, "reserved_special_token_245": 128255},
        ),
        (
            "llama4",
            2048,
            "21a8d9cbef472bcf",
            {"image_start": 200080, "patch": 200092, "reasoning_thinking_end": 201143, "eot": 200008},
        ),
    ],
)
def test_llama_has_its_makers_special_tokens(files, name, count, digest, some):
    every = list(range(RANKS[name], RANKS[name] + count))
    spelled = list(map(tokenizers.load(files[name]).spelling, every))
    assert hashlib.sha256("".join(spelled).encode()).hexdigest()[:16] == digest
    some_spelled = "".join(f"<|{word}|>" for word in some)
    assert tokenized(files[name], *spelled, some_spelled) == [*([token] for token in every), list(some.values())]
    shown = shardlens.show(write_pair("a", [list(some.values())], "int32"), files[name])
    assert shown.sequences[0].decodings[0].text == some_spelled


@pytest.mark.parametrize("name", ["llama3", "llama4"])
def test_llama_cuts_long_runs_and_long_texts_where_its_makers_do(files, name):
    cut = {
        " " * 1_200_000: [" " * 25_000] * 48,
        "a" * 25_000: ["a" * 25_000],
        "a" * 25_001: ["a" * 25_000, "a"],
        "x " + "a" * 50_002: ["x", " " + "a" * 25_000, "a" * 25_000, "aa"],
        "x" + "\t" * 25_003: ["x", "\t" * 25_000, "\t" * 3],
        "x" + " et" * 133_334: ["x", *[" et"] * 133_334],
        "xx" + " at" * 133_332 + " aaaa": ["xx", *[" at"] * 133_332, " a", "aaa"],
    }
    assert tokenized(files[name], *cut) == [ids_of(*pieces) for pieces in cut.values()]


@pytest.mark.parametrize("name", ["gpt2", "cl100k", "qwen", "o200k", "tekken"])
def test_the_others_encode_a_long_run_whole(files, name):
    lengths = (2, 999, 1000, 1001, 1002, 2001, 1_200_000)
    cut = {"x" + " " * length + "a": ["x", " " * (length - 1), " a"] for length in lengths}
    cut["\t" * 1_050_000] = ["\t" * 1_050_000]
    first = 20 if name == "tekken" else 0
    assert tokenized(files[name], *cut) == [[first + token for token in ids_of(*pieces)] for pieces in cut.values()]


@pytest.mark.parametrize("name", ["llama3", "qwen"])
def test_other_commands_encode_a_long_run_too(cli, files, name):
    text = "x" + " " * 1_200_000 + "y"
    Path("long.txt").write_text(text)
    assert cli("compare", files[name], files[name], "--input", "long.txt").status == 0
    tokenized(files["gpt2"], text)
    assert cli("retokenize", "out_text_document", "-o", "again", "--to", files[name], "--force").status == 0
    ids = [token for token in read_pair("again")[0][0] if token < 400]
    assert ONE_PIECE.decode(ids) == text


def test_a_pattern_that_tiktoken_cannot_run_gets_a_message():
    with pytest.raises(ShardlensError, match="1,200,000 characters"):
        tokenized(rank_files.write_tekken("tekken.json", r"\s+(?!x)|\S+"), " " * 1_200_000)


@pytest.mark.parametrize("name", ["llama4", "qwen"])
def test_the_fast_engine_agrees_on_long_runs_and_spelled_tokens(files, name, monkeypatch):
    own = Path("own.tiktoken")
    own.write_bytes(Path(files[name]).read_bytes())
    monkeypatch.setattr(verified, "verdict_on", lambda engine: verified.Verdict(name))
    texts = [" " * 1_200_000 + "a", "a" * 60_001, "x <|patch|><|extra_7|> <|", "xx" + " aaaa" * 90_000, "the"]
    assert tokenizers.load(str(own)).bulk_engine == "gigatoken"
    assert tokenized(str(own), *texts) == tokenized(str(own), *texts, engine="reference")


@pytest.mark.parametrize("name", ["gpt2", "tekken"])
def test_a_bom_makes_no_difference(files, name):
    Path("saved").write_bytes(b"\xef\xbb\xbf" + Path(files[name]).read_bytes())
    assert tokenized("./saved", "the rain") == tokenized(files[name], "the rain")


@pytest.mark.parametrize("damaged", [b"\nQQ== 66\n", b"\nQUFBQQ== 65\n"])
def test_a_rank_given_twice_or_a_missing_byte_gets_a_message(files, damaged):
    Path("bad.tiktoken").write_bytes(Path(files["gpt2"]).read_bytes().replace(b"\nQQ== 65\n", damaged))
    with pytest.raises(ShardlensError, match=r"bad\.tiktoken gives two pieces one rank, or lacks"):
        tokenized("bad.tiktoken", "A")
