"""Padding, packing, marks and weights, as the commands that depend on them show them."""

from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens.transforms import export
from support import texts
from support.shards import joined, read_jsonl, read_pair, rows_of, write_pair
from tokenizers import Tokenizer

EOS = 50256
SHOUTS = [
    f"{text[: 40 + 7 * number]} Stop! Really! {'Yes!' * (number % 2)}".strip()
    for number, text in enumerate(texts.prose()[:30])
]


def exported(paths, tokenizer):
    shardlens.export(paths, "out.jsonl", tokenizer, run=shardlens.Run(overwrite=True))
    return [record["text"] for record in read_jsonl("out.jsonl")]


def padded(rows, pad, length, left=False):
    return [[pad] * (length - len(row)) + row if left else row + [pad] * (length - len(row)) for row in rows]


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("pad", [0, EOS])
def test_padding_goes_and_the_same_id_as_text_stays(pad, left):
    write_pair("rows", padded(texts.encoded("gpt2", SHOUTS), pad, 128, left))
    assert exported("rows", "gpt2") == SHOUTS
    shardlens.retokenize("rows", "out", "opt", "gpt2")
    assert read_pair("out")[0] == padded(texts.encoded("opt", SHOUTS), 2 if pad == EOS else 1, 128)


@pytest.mark.parametrize("stated", [{"pad": 0}, {"map_tokens": ["0=1"]}])
def test_what_is_said_of_the_pad_leaves_the_text_alone(stated):
    write_pair("rows", padded(texts.encoded("gpt2", SHOUTS), 0, 128))
    shardlens.retokenize("rows", "out", "opt", "gpt2", **stated)
    assert read_pair("out")[0] == padded(texts.encoded("opt", SHOUTS), 1, 128)


def test_a_full_row_keeps_a_last_id_that_is_also_the_pad():
    (full,) = texts.reference("gpt2")[0](["go" + " on" * 126 + "!"])
    write_pair("rows", [*padded(texts.encoded("gpt2", SHOUTS), 0, 128), full])
    assert exported("rows", "gpt2")[-1].endswith(" on!")


def test_an_attention_mask_tells_padding_from_text():
    rows = texts.reference("gpt2")[0](SHOUTS)  # they end in id 0, with no end mark
    masks = padded([[1] * len(row) for row in rows], 0, 128)
    pq.write_table(pa.table({"input_ids": padded(rows, 0, 128), "attention_mask": masks}), "rows.parquet")
    assert exported("rows.parquet", "gpt2") == SHOUTS
    assert "attention_mask" in " ".join(shardlens.retokenize("rows.parquet", "out", "opt", "gpt2").notes)


@pytest.mark.parametrize("short_rows", [0, 2])
@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("known", [False, True])
def test_documents_cut_to_one_length_stay_apart(own_tokenizer, known, bos, short_rows):
    name, rows = (
        (texts.ROBERTA, texts.documents("opt")) if known else (own_tokenizer[0], own_tokenizer[1](texts.prose()))
    )
    long = [[0] * bos + row for row in rows if len(row) > 130][:70]
    short = padded([[*row[:30], row[-1]] for row in long[:short_rows]], long[0][-1], 128)
    write_pair("cut", [*(row[:128] for row in long), *short])
    found = exported("cut", name)
    assert len(found) == len(long) + short_rows
    assert all(any(text.startswith(start) for text in texts.prose()) for start in found)
    assert shardlens.stats("cut", name).shards[0].document_lengths["max"] == 128


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("known", [False, True])
def test_rows_of_one_long_text_are_still_joined(own_tokenizer, known, bos):
    text = "\n".join(texts.prose()[:40])
    name, (ids,) = (
        (texts.ROBERTA, texts.encoded("opt", [text])) if known else (own_tokenizer[0], own_tokenizer[1]([text]))
    )
    write_pair("packed", [[0] * bos + row for row in rows_of([ids[:-1]], 128)])
    (found,) = exported("packed", name)
    assert text.startswith(found)


@pytest.mark.parametrize("order", ["after before", "before after", "both after", "after both before"])
def test_each_input_is_read_by_its_own_marks(order):
    shape = {"after": lambda row: row, "before": lambda row: [2, *row[:-1]], "both": lambda row: [2, *row]}
    paths = [f"{marks}.bin" for marks in order.split()]
    for marks in order.split():
        np.array(joined(map(shape[marks], texts.documents("opt")[:20])), "<u2").tofile(f"{marks}.bin")
    assert exported(paths, "opt") == texts.prose()[:20] * len(paths)
    shardlens.convert(paths, "out")
    assert read_pair("out")[0] == [shape[marks](row) for marks in order.split() for row in texts.documents("opt")[:20]]


def test_a_last_shard_of_one_row_goes_on_with_the_stream():
    rows = [[0, *row] for row in rows_of(texts.documents("opt")[:12], 100)]
    write_pair("whole", rows)
    write_pair("pieces/a", rows[:-1])
    write_pair("pieces/b", rows[-1:])
    assert exported("pieces", texts.ROBERTA) == exported("whole", texts.ROBERTA)


def test_a_folder_shares_its_weight_and_convert_says_that_it_applies_none():
    rows = texts.documents("gpt2")
    for name, part in {"web/a": rows[:10], "web/b": rows[10:40], "books": rows[40:50]}.items():
        write_pair(name, part)
    share = len(joined(rows[:10])) / len(joined(rows[:40]))
    weights = [shard.weight for shard in shardlens.check("0.7 web 0.3 books").shards]
    assert weights == pytest.approx([0.7 * share, 0.7 * (1 - share), 0.3])
    assert "weights are not applied" in " ".join(shardlens.convert("0.7 web 0.3 books", "out").notes)
    assert not shardlens.convert(["web", "books"], "plain").notes


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("pad", "bos"), [(0, []), (EOS, []), (0, [EOS])])
@pytest.mark.parametrize("short", [{0}, {7, 93}])
def test_a_few_padded_rows_among_cut_ones_are_found(short, pad, bos, left):
    rows = [bos + row for row in texts.reference("gpt2")[0](texts.code()) if len(row) > 128 and 0 not in row][:100]
    rows = [row[: 20 if number in short else 128] for number, row in enumerate(rows)]
    write_pair("rows", padded(rows, pad, 128, left))
    assert exported("rows", "gpt2") == Tokenizer.from_file(texts.hub_file("gpt2")).decode_batch(rows)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("name", "pad"), [("gpt2", 0), ("gpt2", EOS), ("opt", 1)])
@pytest.mark.parametrize("batches", [[8], [60], [20, 20, 20]])
def test_what_fills_up_packed_rows_is_no_document(monkeypatch, batches, name, pad, masked):
    monkeypatch.setattr(export, "PART_TOKENS", 700)
    documents, rows = iter(texts.documents(name)), []
    for count in batches:
        rows += rows_of(islice(documents, count), 200, keep_last=True)
        assert len(rows[-1]) < 190
    masks = {"attention_mask": padded([[1] * len(row) for row in rows], 0, 200)} if masked else {}
    pq.write_table(pa.table({"input_ids": padded(rows, pad, 200), **masks}), "rows.parquet")
    assert exported("rows.parquet", name) == texts.prose()[: sum(batches)]
    shardlens.retokenize("rows.parquet", "out", name, name, keep_last_row=True)
    *full, last = read_pair("out")[0]
    assert (joined([*full, last]), set(map(len, full))) == (joined(rows), {200})


@pytest.mark.parametrize(("ending", "expected"), [([EOS] * 4, ["", "", "", ""]), ([64, 0, 0, 0, EOS], ["a!!!"])])
def test_a_run_of_text_or_of_empty_documents_at_the_end_of_a_packed_row_stays(ending, expected):
    others = texts.documents("gpt2")[:20]
    write_pair("rows", rows_of([joined(others)[-196:], ending, *others], 200, keep_last=True))
    assert exported("rows", "gpt2")[-20 - len(expected) :] == [*expected, *texts.prose()[:20]]


def test_a_last_row_of_only_the_end_mark_and_its_padding_closes_the_document():
    ids = joined(texts.documents("gpt2")[:20])
    ids = ids[(len(ids) - 1) % 200 :]
    write_pair("rows", padded(rows_of([ids], 200, keep_last=True), EOS, 200))
    shardlens.retokenize("rows", "out", "gpt2", "gpt2", keep_last_row=True)
    assert (exported("rows", "gpt2")[-1], read_pair("out")[0][-1]) == (texts.prose()[19], [EOS])
