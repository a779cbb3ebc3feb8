"""Faults that show only in how sequences begin and end, and healthy data that looks like them."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.generated.languages import corpus
from support.shards import faults, index_bytes, joined, padded, patch, read_pair, rows_of, write_pair


def documents(name="gpt2", count=120):
    return texts.documents(name)[:count]


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_pointers_that_count_tokens(dtype):
    rows = documents()
    write_pair("a", rows, dtype, pointers=np.cumsum([0, *map(len, rows[:-1])]))
    assert faults(shardlens.check("a")) == ["idx-inconsistent"]
    shardlens.repair("a", "out")
    assert read_pair("out")[0] == rows


@pytest.mark.parametrize("size", [200, 300, 512])
@pytest.mark.parametrize(("name", "dtype"), [("gpt2", "uint16"), ("t5", "int32"), ("neox", "uint16"), ("opt", "int64")])
@pytest.mark.parametrize("packed", [True, False])
def test_a_small_hole(size, name, dtype, packed):
    rows = rows_of(documents(name), 1024) if packed else documents(name)
    write_pair("a", rows, dtype)
    patch("a.bin", 20_488, bytes(size))
    assert faults(shardlens.check("a")) == ["zero-filled"]
    shardlens.repair("a", "out")
    kept = read_pair("out")[0]
    assert [row for row in rows if row in kept] == kept
    assert len(rows) - 2 <= len(kept) < len(rows)


@pytest.mark.parametrize("left", [True, False])
def test_a_hole_in_rows_that_are_padded_with_zeros(left):
    write_pair("a", padded(documents("t5"), 0, left=left))
    assert faults(shardlens.check("a")) == []
    patch("a.bin", 40_960, bytes(8192))
    assert faults(shardlens.check("a")) == ["zero-filled"]


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize(
    ("code", "pad", "doubled"),
    [
        ("double-bos", 1, lambda row: [0, *row]),
        ("double-bos", 2, lambda row: [0, *row]),
        ("double-eos", 1, lambda row: [*row, 2]),
    ],
)
def test_doubled_marks_in_padded_rows(code, pad, doubled, left):
    rows = [[0, *row] for row in documents("xlmr", 50)]
    write_pair("a", padded(list(map(doubled, rows)), pad, 2560, left), "int32")
    assert faults(shardlens.check("a", "xlmr")) == [code]
    shardlens.repair("a", "out", "xlmr", drop_doubled=True)
    assert read_pair("out")[0] == padded(rows, pad, 2560, left)


@pytest.mark.parametrize("packing", [list, lambda rows: rows_of(rows, 256, keep_last=True)])
def test_many_copies_of_a_short_document(packing):
    short, rows = texts.encoded("gpt2", ["Page not found."]), documents()
    write_pair("a", packing(joined([row, *short * 25] for row in rows)))
    report = shardlens.check("a")
    assert faults(report) == ["duplicate-sequences"]
    assert "3,000 times" in report.findings[0].message
    shardlens.repair("a", "out", drop_duplicates=True)
    assert read_pair("out")[0] == [rows[0], *short, *rows[1:]]


def test_one_short_document_in_a_hundred_of_a_large_shard():
    rng, rows = np.random.default_rng(0), [row[:70] + row[-1:] for row in documents(count=200) if len(row) > 70]
    many = np.array(rows)[rng.integers(len(rows), size=150_000)]
    many[:, 30:33] = rng.integers(256, 20_000, size=(len(many), 3))
    short = texts.encoded("gpt2", ["Page not found."])[0]
    write_pair("a", [short if rng.random() < 0.01 else row for row in many])
    (found,) = shardlens.check("a").findings
    assert (found.code, "about 1," in found.message) == ("duplicate-sequences", True)


def test_copies_that_alternate_with_other_documents_in_packed_rows():
    short, rows = texts.encoded("gpt2", ["Page not found."]), documents(count=200)
    write_pair("a", rows_of(joined([row, *short] for row in rows), 256))
    assert faults(shardlens.check("a")) == ["duplicate-sequences"]


def test_zeros_at_the_end_where_the_end_mark_is_zero():
    write_pair("a", documents("neox"))
    patch("a.bin", Path("a.bin").stat().st_size - 200, bytes(200))
    assert faults(shardlens.check("a")) == ["zero-filled"]


def test_a_hole_at_the_start_of_a_row_that_is_padded_with_another_id():
    write_pair("a", padded(documents("opt"), 1, 256))
    patch("a.bin", 40 * 512, bytes(200))
    assert faults(shardlens.check("a")) == ["zero-filled"]


def test_a_hole_at_a_round_place_of_bare_ids_is_no_padding():
    ids = np.array(joined(documents())[: 64 * 300], "<u2")
    ids[2048:2198] = 0
    ids.tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == ["zero-filled"]


def test_doubled_bos_in_padded_rows_with_no_index():
    np.array(padded([[0, 0, *row] for row in documents("xlmr")], 1), "int32").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == ["double-bos"]


def test_chinese_bytes_stored_as_bytes():
    write_pair("a", [[*document.encode(), 0] for document in corpus()["zh"]], "uint8")
    assert faults(shardlens.check("a")) == []


def conversations():
    encode, prose = texts.reference("smollm2")[0], texts.prose()
    system, user, assistant = encode([f"system\n{prose[0]}{prose[1]}", "user\n", "assistant\n"])
    pairs = zip(encode(prose[2:82]), encode(prose[82:162]), strict=True)
    return [
        [1, *system, 2, 198, 1, *user, *asked[:30], 2, 198, 1, *assistant, *said[:40], 2, 198] for asked, said in pairs
    ]


@pytest.mark.parametrize("packing", [list, lambda rows: rows_of(rows, 256), lambda rows: padded(rows, 2, 2048)])
def test_a_shared_system_prompt_is_no_duplicate_and_is_not_dropped(packing):
    write_pair("a", rows := packing(conversations()))
    assert faults(shardlens.check("a")) == []
    shardlens.repair("a", "out", drop_duplicates=True)
    assert len(read_pair("out")[0]) >= 0.95 * len(rows)
    assert all(row in rows for row in read_pair("out")[0])


def test_a_shared_system_prompt_before_roles_of_one_token():
    encode, prose = texts.reference("t5")[0], texts.prose()
    system, user, assistant = encode([prose[0], "user", "assistant"])
    pairs = zip(encode(prose[1:41]), encode(prose[41:81]), strict=True)
    rows = [[*system, 1, *user, *asked[:30], 1, *assistant, *said[:30], 1] for asked, said in pairs]
    assert "duplicate-sequences" not in faults(shardlens.check(write_pair("a", rows_of(rows, 256))))


def test_the_index_of_conversations_is_not_rebuilt_turn_by_turn():
    write_pair("a_text_document", conversations()).unlink()
    with pytest.raises(shardlens.ShardlensError, match="turns of conversations"):
        shardlens.repair("a_text_document.bin", "out")


def test_conversations_under_the_index_of_their_shuffled_copy():
    rows = [
        [0, *first, *second] for first, second in zip(documents("xlmr", 50), documents("xlmr", 100)[50:], strict=True)
    ]
    write_pair("a", rows, "int32")
    Path("a.idx").write_bytes(index_bytes([len(row) for row in rows[::-1]], "int32"))
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    shardlens.repair("a", "out")
    assert read_pair("out")[0] == rows


def test_the_odd_document_without_an_end_mark():
    rows = [row[:-1] if number in (7, 50, 51) else row for number, row in enumerate(documents())]
    assert faults(shardlens.check(write_pair("a", rows))) == []
    shardlens.repair("a", "out")
    assert read_pair("out")[0] == rows


@pytest.mark.parametrize("text", ["ru", "hi", "zh"])
def test_bytes_are_named_as_no_tokenizer(text):
    write_pair("a", [[byte + 3 for byte in document.encode()] + [1] for document in corpus()[text][:60]])
    report = shardlens.check("a")
    assert (report.verdict, report.shards[0].tokenizer) == ("ok", None)
