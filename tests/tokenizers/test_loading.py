import json
import re
import shutil
from pathlib import Path

import pytest

import shardlens
from shardlens import Run, ShardlensError
from support import processes, servers, texts
from support.shards import read_pair, shared, write_jsonl, write_pair
from tokenizers import Tokenizer


def manifest_engine(tokenizer, **options):
    write_jsonl(
        "in.jsonl",
        [
            {"text": text}
            for text in [
                *texts.prose()[:20],
                "a <s> b <|endoftext|> c",
                "a\u088fb \u088f1",
                *texts.OTHER_LANGUAGES,
            ]
        ],
    )
    shardlens.tokenize("megatron", "in.jsonl", "out", tokenizer, run=Run(overwrite=True), **options)
    return json.loads(Path("out_text_document.bin.shardlens.json").read_text())["tokenizer"]["engine"], read_pair(
        "out_text_document"
    )


@pytest.mark.parametrize("name", ["gpt2", "opt", "llama2"])
def test_the_fast_engine_gives_the_reference_ids(name):
    texts.reference(name)
    (fast, ids), (reference, expected) = manifest_engine(name), manifest_engine(name, engine="reference")
    assert (fast, ids) == ("gigatoken", expected)
    assert reference != "gigatoken"


def test_yuan_and_a_changed_copy_get_the_reference_engine():
    assert manifest_engine(shared("tokenizers", "yuan2"))[0] == "sentencepiece"
    content = json.loads(Path(texts.hub_file("gpt2")).read_text())
    content["model"]["merges"].pop()
    Path("tokenizer.json").write_text(json.dumps(content))
    assert manifest_engine("tokenizer.json")[0] == "tokenizers"


def test_a_saved_truncation_does_not_cut_documents():
    tokenizer = Tokenizer.from_file(texts.hub_file("gpt2"))
    tokenizer.enable_truncation(8)
    tokenizer.save("tokenizer.json")
    assert manifest_engine("tokenizer.json")[1] == manifest_engine("gpt2")[1]


def test_opt_opens_a_text_with_id_2_whichever_files_it_has():
    texts.reference("opt")
    write_jsonl("in.jsonl", [{"text": "A photo of a cat"}])
    shardlens.tokenize("megatron", "in.jsonl", "out", "OPT")
    assert read_pair("out_text_document")[0] == [[2, 250, 1345, 9, 10, 4758]]


def test_missing_ids_and_broken_characters_are_marked_in_place():
    texts.reference("gpt2")
    shown = shardlens.show(write_pair("a", [[15496, 60_000, 162, 995]]), "gpt2")
    assert shown.sequences[0].decodings[0].text == "Hello⟦60000⟧\\xe6 world"


def test_a_fairseq_dictionary_serves_as_a_tokenizer():
    Path("dict.txt").write_bytes(b"\xef\xbb\xbfthe 90\r\ncat 40\r\nsat 7\r\n")
    assert (
        shardlens.show(write_pair("a", [[4, 5, 6, 2]], fairseq=True), "dict.txt").sequences[0].decodings[0].text
        == "the cat sat</s>"
    )


def test_a_folder_of_shards_does_not_shadow_a_catalogue_name(healthy):
    Path("gpt2").mkdir()
    assert shardlens.show(healthy, "gpt2").sequences[0].decodings[0].reads_as_language


def test_a_sentencepiece_file_by_its_path():
    shutil.copyfile(shared("tokenizers", "llama2", "tokenizer.model"), "mine.model")
    write_pair("a", texts.documents("llama2")[:20])
    assert shardlens.show("a", "mine.model").sequences[0].decodings[0].text == texts.prose()[0] + "</s>"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        b'{"model": {"type": 3}}',
        b"\n\x05\n\xff\xff",
        b"version https://git-lfs.github.com/spec/v1",
    ],
)
def test_a_damaged_tokenizer_file_gets_a_message(healthy, content):
    Path("tokenizer.json").write_bytes(content)
    with pytest.raises(ShardlensError, match=r"tokenizer\.json"):
        shardlens.show(healthy, "tokenizer.json")


def test_with_no_hub_check_still_runs(healthy, tmp_path):
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_ENDPOINT": f"http://127.0.0.1:{servers.free_port()}"}
    assert "tokenizer-mismatch" in processes.run("check", healthy, "-t", "llama3", **offline).stdout
    unknown = processes.run("check", healthy, "-t", "someone/model", **offline)
    assert (unknown.returncode, "tokenizer-unavailable" in unknown.stdout) == (0, True)
    shown = processes.run("show", healthy, "-t", "opt", **offline)
    assert (shown.returncode, shown.stderr.count("error:"), "SHARDLENS_TOKENIZERS" in shown.stderr) == (
        2,
        1,
        True,
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gtp2", "gpt2"),
        ("LLaMA-2", "llama2"),
        ("roberta-bsae", "FacebookAI/roberta-base"),
        ("openai-comunity/gpt2", "openai-community/gpt2"),
        ("in-huose", "in-house"),
        ("./tokeniser", "./tokenizer"),
        ("models/mine/tokenizer.jsn", "models/mine/tokenizer.json"),
        ("modles/mine", "models/mine"),
        ("zzzzzz", None),
        ("openai-community/zzzzzz", None),
        ("llama3", None),
    ],
)
def test_a_mistyped_name_gets_the_nearest(tmp_path, typed, meant):
    for folder in ("installed/in-house", "tokenizer", "models/mine"):
        Path(folder).mkdir(parents=True)
    Path("models/mine/tokenizer.json").touch()
    Path("tokeniser.bin").touch()
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1", "SHARDLENS_TOKENIZERS": "installed"}
    outcome = processes.run("compare", typed, typed, **offline)
    offered = re.search(r"Did you mean (\S+?)(\?| or )", outcome.stderr)
    assert (outcome.returncode, offered and offered[1]) == (2, meant)


def test_an_empty_file_is_called_empty(cli):
    Path("empty.json").write_text("\n")
    assert "empty.json is empty" in cli("compare", "empty.json", "gpt2").err
