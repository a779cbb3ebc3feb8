import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import ShardlensError
from shardlens.formats import text_files
from support import texts
from support.shards import joined, read_jsonl, read_pair, rows_of, shared, write_jsonl

PAIRS = "*.[bi][id][nx]"


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(text_files, "PART_BYTES", 5000)


def assert_same_files(folder, expected, pattern):
    names = sorted(path.name for path in expected.glob(pattern))
    assert names
    assert sorted(path.name for path in Path(folder).glob(pattern)) == names
    assert all(Path(folder, name).read_bytes() == (expected / name).read_bytes() for name in names)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("megatron-gpt2-uint16", "--tokenizer-model openai-community/gpt2 --append-eod --workers 1"),
        ("megatron-gpt2-uint16", "-t gpt2 --append-eod --engine transformers"),
        ("megatron-xlmr-int32", "--tokenizer-type HuggingFaceTokenizer -t xlmr --append-eod --partitions 2"),
        (
            "megatron-bert-sentences",
            "-t bert-uncased --tokenizer-hf-no-include-special-tokens --json-keys text",
        ),
    ],
)
def test_megatron_fixtures(cli, name, flags):
    folder = shared("fixtures", name)
    assert (
        cli(
            "tokenize",
            "megatron",
            "--input",
            folder / "source.jsonl",
            "--output-prefix",
            "out/corpus",
            *flags.split(),
        ).status
        == 0
    )
    assert_same_files("out", folder, PAIRS)


@pytest.mark.parametrize("name", ["opt", "llama2"])
def test_minillm_fixtures(cli, name):
    folder = shared("fixtures", f"minillm-packed-{name}")
    flags = f"--processed-data-dir out --model-path {name} --max-length 512 --dev-num 2 --train-num 20000000"
    assert cli("tokenize", "minillm", "--data-dir", folder, *flags.split()).status == 0
    assert_same_files("out/20M", folder, PAIRS)


@pytest.mark.parametrize(("name", "tokenizer"), [("uint16", "gpt2"), ("int32", "xlmr")])
def test_dolly_fixtures(name, tokenizer):
    folder = shared("fixtures", f"minillm-dolly-{name}")
    templates = {}
    for sample in read_jsonl(folder / "train.jsonl"):
        prompt = sample["prompt"].replace(sample["instruction"], "{instruction}")
        templates |= (
            {"template_with_input": prompt.replace(sample["input"], "{input}")}
            if sample["input"]
            else {"template": prompt}
        )
    Path("templates.json").write_text(json.dumps(templates))
    shardlens.tokenize(
        "minillm-dolly", folder / "source.jsonl", "out", tokenizer, dev_num=4, template_file="templates.json"
    )
    assert_same_files("out", folder, PAIRS)
    assert_same_files("out", folder, "[tv]*.jsonl")
    assert shardlens.show("out/train_0").sequences[0].response_at is not None


def test_yuan_fixture(cli):
    folder = shared("fixtures", "yuan")
    flags = [
        "--tokenizer_path",
        shared("tokenizers", "yuan2"),
        "--output_path",
        "out",
        "--data-idx",
        "0",
        "--output_prefix",
        "x",
    ]
    assert "sample.txt" in cli("tokenize", "yuan", "--input", folder / "input", *flags).out
    assert_same_files("out", folder, PAIRS)


def test_delphi_fixture_is_a_prefix_and_datasets_loads_it():
    import datasets

    folder = shared("fixtures", "delphi")
    shardlens.tokenize("delphi", folder / "source.jsonl", "out", "FacebookAI/roberta-base", seq_len=128, chunk_size=50)
    assert sorted(path.name for path in Path("out").glob("*.parquet")) == [
        "train-00000.parquet",
        "train-00001.parquet",
    ]
    rows = list(datasets.load_dataset("out", split="train", cache_dir="cache")["tokens"])
    assert len(rows) == 64
    assert rows[:55] == pq.read_table(folder / "train-00000.parquet")["tokens"].to_pylist()


@pytest.fixture
def corpus(own_tokenizer):
    documents = texts.prose()[:40] + texts.OTHER_LANGUAGES
    return (
        write_jsonl("in.jsonl", [{"text": text} for text in documents]),
        own_tokenizer[0],
        own_tokenizer[1](documents),
    )


def _zstd(path, content):
    with pa.output_stream(path, "zstd") as out:
        out.write(content)


@pytest.mark.parametrize(
    ("name", "save", "encoding"),
    [
        (
            "a.jsonl",
            lambda p, b: p.write_bytes(b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n\r\n").rstrip()),
            "utf-8",
        ),
        ("a.JSONL.gz", lambda p, b: p.write_bytes(gzip.compress(b)), "utf-8"),
        ("a.jsonl.zst", _zstd, "utf-8"),
        ("a.jsonl", lambda p, b: p.write_bytes(b.decode().encode("utf-16")), "utf-16"),
        (
            "a.parquet",
            lambda p, b: pq.write_table(
                pa.Table.from_pylist([json.loads(x) for x in b.splitlines()]), p, row_group_size=7
            ),
            "utf-8",
        ),
    ],
)
def test_every_way_to_save_the_input_gives_the_same_shard(corpus, name, save, encoding):
    source, tokenizer, expected = corpus
    Path("in").mkdir()
    save(Path("in", name), source.read_bytes())
    shardlens.tokenize("megatron", "in", "out", tokenizer, append_eod=True, encoding=encoding)
    assert read_pair("out_text_document")[0] == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"text": "cut', "not one JSON object"),
        (b'{"body": "x"}', "no key 'text'"),
        (b'{"text": null}', "null"),
        (b'{"text": "\\ud800"}', "surrogate"),
        (b"[" * 99_999, "nested"),
    ],
)
def test_a_bad_line_stops_the_job_or_is_counted(corpus, line, words):
    source, tokenizer, expected = corpus
    source.write_bytes(source.read_bytes() + line)
    with pytest.raises(ShardlensError, match=f"in.jsonl, line 45, .*{words}"):
        shardlens.tokenize("megatron", source, "out", tokenizer)
    assert (
        shardlens.tokenize("megatron", source, "out", tokenizer, append_eod=True, skip_bad_lines=True).counts[
            "bad_lines_skipped"
        ]
        == 1
    )
    assert read_pair("out_text_document")[0] == expected


def test_text_that_is_not_utf8_names_the_line_and_the_option(own_tokenizer):
    Path("in.txt").write_bytes(b"fine\n" + "你好".encode("gb18030"))
    with pytest.raises(ShardlensError, match=r"line 2, .*--encoding"):
        shardlens.tokenize("yuan", "in.txt", "out", own_tokenizer[0])


def test_a_document_past_the_limit_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(text_files, "LONGEST_RECORD", 20_000)
    write_jsonl("in.jsonl", [{"text": "short"}, {"text": "long " * 90_000}])
    with pytest.raises(ShardlensError, match="line 2, is longer than the limit"):
        shardlens.tokenize("megatron", "in.jsonl", "out", corpus[1])


def test_several_keys_lists_and_empty_text(cli, own_tokenizer):
    path, encode = own_tokenizer
    write_jsonl(
        "in.jsonl",
        [{"a": ["One.", "", "Two."], "b": "x </s> y"}, {"a": "", "b": "z"}, {"a": "Three.", "b": "z"}],
    )
    cli(
        "tokenize",
        "megatron",
        "--input",
        "in.jsonl",
        "--json-keys",
        "a",
        "b",
        "-o",
        "out",
        "-t",
        path,
        "--append-eod",
    )
    one, two, three = encode(["One.", "Two.", "Three."])
    assert read_pair("out_a_document")[:2] == ([one[:-1], two, three], [0, 2, 2, 3])
    assert read_pair("out_b_document")[0][0] == encode(["x </s> y"])[0]


def test_minillm_stops_after_the_document_that_reaches_the_limit(own_tokenizer):
    path, encode = own_tokenizer
    documents = texts.prose()[:60]
    Path("data.txt").write_text("".join(text.replace("\n", "<@x(x!>") + "\n" for text in documents))
    shardlens.tokenize("minillm", "data.txt", "out", path, max_length=32, dev_num=3, train_num=100)
    rows = encode([text + "\n" for text in documents])
    enough = next(count for count in range(60) if len(joined(rows[:count])) >= 103 * 32)
    assert read_pair("out/valid_0")[0] + read_pair("out/train_0")[0] == rows_of(rows[:enough], 32)


def test_yuan_skips_whole_pairs_and_redoes_half_written_ones(own_tokenizer):
    Path("in").mkdir()
    for name in ("b.TXT", "a.txt", "c.txt"):
        Path("in", name).write_text(f"First of {name}<n>goes on\nSecond\n")
    chosen = shardlens.tokenize("yuan", "in", "out", own_tokenizer[0], data_idx="0-2")
    assert [Path(output.path).name[:5] for output in chosen.outputs] == ["a.txt", "b.TXT"]
    whole = Path("out/b.TXT_document_context.bin").read_bytes()
    Path("out/b.TXT_document_context.bin").write_bytes(whole[:8])
    Path("out/c.txt_document_context.bin").write_bytes(b"left by a killed script")
    again = shardlens.tokenize("yuan", "in", "out", own_tokenizer[0])
    assert [output.status for output in again.outputs] == ["finished", "written", "written"]
    assert Path("out/b.TXT_document_context.bin").read_bytes() == whole


def test_delphi_lists_the_columns_when_there_are_several(own_tokenizer):
    write_jsonl("in.jsonl", [{"title": "a", "story": "b"}])
    with pytest.raises(ShardlensError, match="title, story"):
        shardlens.tokenize("delphi", "in.jsonl", "out", own_tokenizer[0], seq_len=8)


def test_sentence_splitting_gets_a_clear_message(cli, corpus):
    outcome = cli("tokenize", "megatron", "--input", corpus[0], "-o", "out", "-t", corpus[1], "--split-sentences")
    assert (outcome.status, "list of strings" in outcome.err) == (2, True)
