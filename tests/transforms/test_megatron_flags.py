"""Every flag of Megatron-LM's preprocess_data.py is followed, has no effect there either, or is refused by name."""

import json
import os
from pathlib import Path

import pytest

import shardlens
from support import rank_files, texts
from support.shards import read_pair, shared, write_jsonl

V1 = r"[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
V2 = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
USUAL = ["<unk>", "<s>", "</s>", "<mask>", "<pad>", "<cls>", "<sep>"]
OWN = ["a&b=c", *reversed(USUAL)]
PLAIN = ["the rain is in the north", "aB 123.\n/ it's   here\n\n", "中文 naïve"]
TEXTS = [*PLAIN, "one</s> <mask><SPECIAL_8> a&b=c <|endoftext|>"]
TIK = "--tokenizer-type TikTokenizer --tokenizer-model vocab.json "
OUT = "out_text_document"


@pytest.fixture
def run(cli):
    write_jsonl("in.jsonl", [{"text": text} for text in TEXTS])
    Path("vocab.json").write_text(json.dumps(rank_files.entries(400)))
    usual = "tokenize megatron --input in.jsonl --output-prefix out --append-eod --workers 1"
    return lambda flags: cli(*usual.split(), *flags.split())


def by_tiktoken(pieces=400, specials=1000, pattern=V2, tokens=USUAL, finds_specials=True):
    spellings = [*tokens, *(f"<SPECIAL_{token}>" for token in range(len(tokens), specials))]
    encoding = rank_files.encoding(pieces, pattern, specials, spellings)
    allowed = "all" if finds_specials else set()
    return [
        [*encoding.encode(text, allowed_special=allowed, disallowed_special=()), tokens.index("</s>")] for text in TEXTS
    ]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {}),
        ("--tiktoken-pattern v2 --vocab-size 1400 --tiktoken-num-special-tokens 1000", {}),
        ("--tiktoken-pattern v1", {"pattern": V1}),
        ("--vocab-size 1300", {"pieces": 300}),
        ("--vocab-size=310 --tiktoken-num-special-tokens 10", {"pieces": 300, "specials": 10}),
        ("--tiktoken-special-tokens " + " ".join(OWN), {"tokens": OWN}),
        (f"--tokenizer-special-tokens {' '.join(OWN)} --tiktoken-pattern v1", {"tokens": OWN, "pattern": V1}),
        ("--legacy-tokenizer", {"finds_specials": False}),
        ("--tiktoken-special-tokens </s> <s> <unk>", {"tokens": USUAL[2::-1], "finds_specials": False}),
        ("--vocab-file unused.json --vocab-extra-ids 100", {}),
    ],
)
def test_tiktokenizer_gives_tiktokens_ids(run, flags, expected):
    assert (by_tiktoken(**expected) != by_tiktoken()) == bool(expected), "the texts must show the flag's effect"
    Path("tokenizer_config.json").write_text(json.dumps({"eos_token": "<SPECIAL_9>"}))
    assert run(TIK + flags).status == 0
    assert read_pair(OUT) == (by_tiktoken(**expected), [0, 1, 2, 3, 4], "uint16")


@pytest.mark.parametrize(
    ("flags", "size", "dtype"),
    [("", 131072, "int32"), ("--vocab-size 65500", 65500, "int32"), ("--vocab-size 65499", 65499, "uint16")],
)
def test_the_size_decides_the_dtype(run, flags, size, dtype):
    Path("vocab.json").write_text(json.dumps(rank_files.entries(131_000)))
    assert run(TIK + flags).status == 0
    assert read_pair(OUT)[2] == dtype
    assert json.loads(Path(f"{OUT}.bin.shardlens.json").read_text())["tokenizer"]["size"] == size


def test_the_list_may_be_saved_in_another_way(run):
    Path("vocab.json").write_text(
        "\n" + json.dumps(rank_files.entries(400), indent=1, sort_keys=True), "utf-8-sig", newline="\r\n"
    )
    assert run(TIK).status == 0
    assert read_pair(OUT)[0] == by_tiktoken()


def _shown(path, tokenizer=None):
    return [shardlens.show(path, tokenizer, seq=row).sequences[0].decodings[0].text for row in range(len(PLAIN))]


def test_other_commands_read_the_list_as_the_script_does_by_default(run):
    run(TIK)
    assert _shown(OUT, "vocab.json") == [text + "</s>" for text in PLAIN]


def test_the_manifest_carries_the_flags_to_other_commands_and_folders(run):
    write_jsonl("in.jsonl", [{"text": text} for text in PLAIN])
    run(f"{TIK} --tiktoken-num-special-tokens 10 --vocab-size 330 --tiktoken-special-tokens {' '.join(OWN)}")
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    expected = [text + "</s>" for text in PLAIN]
    assert _shown(f"../{OUT}") == expected
    assert shardlens.check(f"../{OUT}").verdict == shardlens.check(f"../{OUT}", "../vocab.json").verdict == "ok"
    assert shardlens.open_dataset(f"../{OUT}", "../vocab.json").text(0) == PLAIN[0]
    shardlens.retokenize(f"../{OUT}", "again", "../vocab.json?specials=20&pattern=v1")
    assert read_pair("again")[0] == by_tiktoken(specials=20, pattern=V1)[:3]
    assert _shown("again") == expected


def test_an_output_made_with_other_flags_is_not_taken_for_finished(run):
    run(TIK + "--tiktoken-pattern v1")
    assert "Already finished" in run(TIK + "--tiktoken-pattern v1").out
    assert "--overwrite" in run(TIK).err


def test_flags_without_effect_make_neither_other_bytes_nor_another_job(run, cli):
    texts.reference("gpt2")
    run("-t gpt2")
    outcome = run(
        "-t gpt2 --vocab-size 99 --padded-vocab-size 50304 --no-pad-vocab-size --disable-pad-vocab-size "
        "--vocab-extra-ids 100 --chat-template x --sft-tokenizer-prompt-format x --null-tokenizer-eod-id 0 "
        "--null-tokenizer-pad-id -1 --tokenizer-hf-use-fast --tokenizer-hf-include-special-tokens --use-gigatoken "
        "--tokenizer-sentencepiece-legacy --workers-to-check 2 4 8 --max-documents 1 --performance-dir x "
        "--chunk-size 25 --dataset-impl mmap --lang german --keep-newlines --log-interval 5 "
        "--partitions 2 --keep-sequential-samples"
    )
    assert ("Already finished" in outcome.out, outcome.err) == (True, "")
    assert len(cli("jobs", "--json").json["jobs"]) == 1


def test_partitions_that_would_reorder_are_mentioned(run):
    outcome = run(TIK + "--partitions 2")
    assert (read_pair(OUT)[0], "input order" in outcome.err) == (by_tiktoken(), True)


def test_the_type_says_which_of_two_files_counts(run):
    gpt2 = texts.hub_file("gpt2")
    assert run(f"--tokenizer-type GPT2BPETokenizer --vocab-file {gpt2} --tokenizer-model absent.model").status == 0
    assert read_pair(OUT)[0][:3] == texts.encoded("gpt2", PLAIN)


def test_legacy_gpt2_leaves_a_spelled_mark_as_text(run):
    expected = texts.encoded("gpt2", TEXTS)
    run("--tokenizer-type GPT2BPETokenizer -t gpt2 --legacy-tokenizer")
    assert read_pair(OUT)[0] == expected
    run("--tokenizer-type GPT2BPETokenizer -t gpt2 --tokenizer-special-tokens <|endoftext|> --overwrite")
    assert read_pair(OUT)[0][-1][-2:] == [50256, 50256]


@pytest.mark.parametrize(("kind", "before"), [("Llama2Tokenizer", [1]), ("GPTSentencePieceTokenizer", [])])
def test_only_the_legacy_llama_class_adds_bos(run, kind, before):
    run(f"--tokenizer-type {kind} --tokenizer-model {shared('tokenizers', 'llama2')} --legacy-tokenizer")
    assert read_pair(OUT)[0] == [[*before, *ids] for ids in texts.encoded("llama2", TEXTS)]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-t own.json --trust-remote-code", "--trust-remote-code is not supported: "),
        ("-t own.json --tokenizer-hf-no-use-fast", "--tokenizer-hf-no-use-fast is not supported: "),
        ("-t own.json --tokenizer-metadata m.json", "--tokenizer-metadata is not supported: "),
        ("-t own.json --no-tokenizer-sentencepiece-ignore-extra-whitespaces", "whitespaces is not supported: "),
        ("-t own.json --disable-tokenizer-sentencepiece-ignore-extra-whitespaces", "whitespaces is not supported: "),
        ("-t own.json --find-optimal-num-workers", "--find-optimal-num-workers is not supported: "),
        ("-t own.json --dataset-impl lazy", "--dataset-impl lazy is not supported: "),
        ("-t own.json --vocab-file vocab.json", "--vocab-file is not supported"),
        ("-t own.json --tokenizer-special-tokens <new> <newer>", "would add <new>"),
        ("-t own.json --tokenizer-type SentencePieceTokenizer --legacy-tokenizer", "<EOD>"),
        ("-t own.json --tokenizer-type BertWordPieceCase --legacy-tokenizer", "[EOS]"),
        ("-t own.json --tokenizer-type SFTTokenizer", "SFTTokenizer is not supported: "),
        ("-t own.json --tokenizer-type MultimodalTokenizer", "MultimodalTokenizer is not supported: "),
        ("--tokenizer-type NullTokenizer --vocab-size 100", "NullTokenizer is not supported: "),
        ("-t own.json --tokenizer-type TikTokenizer --vocab-size 500", "--vocab-size and the tiktoken options"),
        ("-t own.json?size=500", "takes no settings"),
        ("-t vocab.json", "--tokenizer-type TikTokenizer"),
        ("", "needs -t"),
        (TIK + "--vocab-size 1401", "at most 1,400"),
        (TIK + "--vocab-size 1255", "--vocab-size is 1255, which has no room"),
        (TIK + "--vocab-size many", "--vocab-size is 'many'"),
        (TIK + "--tiktoken-pattern v3", "--tiktoken-pattern is 'v3'"),
        (TIK + "--tiktoken-num-special-tokens 2", "--tiktoken-num-special-tokens is 2"),
        (TIK + "--tiktoken-special-tokens <unk> <s>", "lacks one of"),
        (TIK + "--tiktoken-special-tokens <unk> <s> </s> <SPECIAL_9>", "repeated"),
        (TIK + "-t vocab.json?size=x", "can't be read"),
        (TIK + "-t vocab.json?size=1300 --vocab-size 1400", "Give them in one way"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_reason(run, own_tokenizer, flags, said):
    Path("own.json").write_bytes(own_tokenizer[0].read_bytes())
    outcome = run(flags)
    assert (outcome.status, list(Path().glob("out*"))) == (2, [])
    assert said in outcome.err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda entries: entries.pop(300), "Entry 300"),
        (lambda entries: entries[300].pop("token_bytes"), "Entry 300"),
        (lambda entries: entries[300].update(token_bytes="QQ=="), "a piece twice"),
        (lambda entries: entries[65].update(token_bytes="QUFBQQ=="), "single bytes"),
        (lambda entries: entries[300].update(token_bytes="Q"), "could not be read"),
    ],
)
def test_a_damaged_list_gets_a_message(run, change, said):
    change(entries := rank_files.entries(400))
    Path("vocab.json").write_text(json.dumps(entries))
    outcome = run(TIK)
    assert (outcome.status, said in outcome.err) == (2, True)
