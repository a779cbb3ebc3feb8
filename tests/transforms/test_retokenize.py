import json
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError
from shardlens.transforms import retokenize
from support import texts
from support.shards import joined, patch, read_jsonl, read_pair, rows_of, shared, write_pair

TRICKY = [
    "  two  spaces , and a stop .",
    "spells <s> and </s> and <|endoftext|>",
    "tabs\tand\r\nnewlines\n",
    *texts.OTHER_LANGUAGES,
]


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(retokenize, "PART_TOKENS", 3000)


def test_the_opt_fixture_becomes_the_llama2_fixture():
    sources, expected = (
        [shared("fixtures", f"minillm-packed-{n}", f"{s}_0.idx") for s in ("valid", "train")] for n in ("opt", "llama2")
    )
    shardlens.retokenize(sources, "out", "llama2", "opt")
    assert read_pair("out") == (read_pair(expected[0])[0] + read_pair(expected[1])[0], [0], "uint16")


@pytest.mark.parametrize(
    ("source", "target"),
    [("opt", "llama2"), ("llama2", "gpt2"), ("gpt2", "neox"), ("smollm2", "opt"), ("gpt2", "yuan2")],
)
def test_documents_get_the_reference_ids(source, target):
    documents = texts.prose()[:40] + TRICKY + texts.code()[:10]
    result = shardlens.retokenize(write_pair("a", texts.encoded(source, documents)), "out", target, source)
    rows, table, dtype = read_pair("out")
    assert rows == texts.encoded(target, documents)
    assert (table, dtype, result.losses) == (
        list(range(len(documents) + 1)),
        "int32" if target == "yuan2" else "uint16",
        [],
    )


def test_text_that_spells_an_end_mark_stays_text_under_unigram():
    shardlens.retokenize(
        write_pair("a", texts.encoded("gpt2", [*texts.prose()[:5], "x </s> y"])), "out", "xlmr", "gpt2"
    )
    assert read_pair("out")[0][-1].count(2) == 1


@pytest.mark.parametrize("keep", [False, True])
def test_rows_are_joined_and_packed_again(keep):
    documents = texts.prose()[:60]
    stream, expected = joined(texts.encoded("opt", documents)), joined(texts.encoded("neox", documents))
    rows = [stream[start : start + 128] for start in range(0, len(stream), 128)]
    result = shardlens.retokenize(
        [write_pair("a", rows[:9]), write_pair("b", rows[9:])], "out", "neox", "opt", keep_last_row=keep
    )
    tail = len(expected) % 128
    assert read_pair("out")[0] == rows_of([expected], 128) + [expected[-tail:]] * keep
    assert result.counts.get("tail_tokens_dropped") == (None if keep else tail)


@pytest.mark.parametrize("packed", [False, True])
def test_position_tells_the_bos_of_opt_from_its_end_mark(packed):
    documents = texts.prose()[:30]
    source, expected = (
        [[bos, *row] for row in texts.encoded(name, documents)] for name, bos in (("opt", 2), ("xlmr", 0))
    )
    shardlens.retokenize(write_pair("a", rows_of(source, 64) if packed else source), "out", "xlmr", "opt")
    found = joined(read_pair("out")[0])
    assert found[:-64] == joined(expected)[: len(found) - 64]


def test_one_document_of_a_round_length_is_no_packed_row():
    ids = [*texts.documents("gpt2")[0], *texts.documents("gpt2")[1]]
    shardlens.retokenize(write_pair("a", [[*[t for t in ids if t != 50256][:63], 50256]]), "out", "t5", "gpt2")
    assert read_pair("out")[0][-1][-1] == 1


def test_sentences_keep_their_documents():
    source = shared("fixtures", "megatron-bert-sentences", "corpus_text_document.idx")
    result = shardlens.retokenize(source, "out", "gpt2", "bert-uncased")
    assert read_pair("out")[1] == read_pair(source)[1]
    assert any("lossy" in note for note in result.notes)


def test_the_sentinel_follows_the_dtype():
    folder = shared("fixtures", "minillm-dolly-uint16")
    shardlens.retokenize(folder / "train_0", "out", "yuan2", "gpt2")
    encode, samples = texts.reference("yuan2")[0], read_jsonl(folder / "train.jsonl")
    for row, sample in zip(read_pair("out")[0], samples, strict=True):
        prompt = encode(sample["prompt"])
        assert row == [*prompt, 2**31 - 1, *encode(sample["prompt"] + sample["output"])[len(prompt) :], 77185]


def test_overlapping_rows_stay_overlapping():
    folder = shared("fixtures", "delphi")
    shardlens.retokenize(folder, "out", "llama2", "FacebookAI/roberta-base")
    stream = joined(texts.encoded("llama2", [record["text"] for record in read_jsonl(folder / "source.jsonl")]))
    rows = read_pair("out")[0]
    assert rows[:-1] == [[1, *stream[126 * k : 126 * k + 127]] for k in range(len(rows) - 1)]


def test_padded_rows_are_padded_again():
    documents = [text[:300] for text in texts.prose()[:30]]
    source, expected = (
        [row + [pad] * (256 - len(row)) for row in texts.encoded(name, documents)]
        for name, pad in (("opt", 1), ("t5", 0))
    )
    shardlens.retokenize(write_pair("a", source), "out", "t5", "opt")
    assert read_pair("out")[0] == expected


def test_a_padded_row_that_grows_past_its_length_is_no_loss():
    years = " ".join(map(str, range(1960, 2020)))  # a token each under OPT, and five under LLaMA
    rows = texts.encoded("opt", [*(text[:300] for text in texts.prose()[:30]), years])
    length = max(map(len, rows))
    source = write_pair("a", [row + [1] * (length - len(row)) for row in rows])
    result = shardlens.retokenize(source, "out", "llama2", "opt", map_tokens=["<pad>=<s>"])
    grown = sum(len(row) > length for row in read_pair("out")[0])
    assert result.counts["rows_longer_than_before"] == grown > 0
    assert result.losses == []
    assert "stayed whole" in result.overlong[0]


def test_a_token_with_no_counterpart_waits_for_a_mapping():
    source = shared("fixtures", "yuan")
    with pytest.raises(ShardlensError, match="--map-token '<sep>="):
        shardlens.retokenize(source, "out", "llama2", "yuan2")
    assert not list(Path().glob("out*"))
    shardlens.retokenize(source, "out", "llama2", "yuan2", map_tokens=["<sep>=<s>"])
    assert joined(read_pair("out")[0]).count(1) == joined(read_pair(source / "sample.txt_document_context")[0]).count(
        77187
    )


def test_losses_are_counted():
    rows = texts.encoded("gpt2", [texts.OTHER_LANGUAGES[0], *texts.prose()[:9]])
    result = shardlens.retokenize(write_pair("a", [rows[0][1:], *rows[1:]]), "out", "t5", "gpt2")
    assert result.counts["characters_cut_at_edges"] == 1
    assert result.counts["unknown_tokens_in_output"] == joined(read_pair("out")[0]).count(2) > 0
    assert result.counts["documents_not_round_tripping"] == 10


def test_the_source_tokenizer_is_never_guessed(healthy):
    with pytest.raises(ShardlensError, match="--from gpt2"):
        shardlens.retokenize(healthy, "out", "opt")
    shardlens.retokenize(healthy, "there", "opt", "gpt2")
    shardlens.retokenize("there", "back", "gpt2")
    assert Path("back.bin").read_bytes() == Path("healthy.bin").read_bytes()
    manifest = json.loads(Path("back.bin.shardlens.json").read_text())
    assert (
        manifest["version"],
        manifest["tokenizer"]["name"],
        manifest["options"]["source_tokenizer"]["name"],
    ) == (1, "gpt2", "opt")


def test_a_broken_source_is_refused_unless_forced(healthy):
    patch("healthy.bin", 9000, b"", 10**7)
    with pytest.raises(ShardlensError, match="bin-truncated"):
        shardlens.retokenize(healthy, "out", "opt", "gpt2")
    assert (
        shardlens.retokenize(healthy, "out", "opt", "gpt2", force=True).outputs[0].sequences
        == shardlens.show(healthy).readable_sequences
    )


def test_a_folder_gets_one_output_for_each_source(own_tokenizer):
    path, encode = own_tokenizer
    for number in (0, 1):
        write_pair(f"in/part{number}", encode(texts.prose()[number * 9 : number * 9 + 9]))
    shardlens.retokenize("in", "out/", path, path)
    assert all(read_pair(f"out/part{number}") == read_pair(f"in/part{number}") for number in (0, 1))
