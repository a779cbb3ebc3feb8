"""Repair where the evidence is thin: no index, an unknown tokenizer, or one fault that hides another."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import bases, byte_documents, codes, kept, repaired_stream, words
from support.generated.layouts import WRITERS
from support.shards import faults, joined, padded, patch, rows_of, write_pair


@pytest.mark.parametrize(("before", "after"), [((), (256,)), ((257,), ()), ((257,), (256,))])
def test_damage_in_bare_ids_of_an_unknown_tokenizer_takes_its_whole_document(before, after):
    rows = byte_documents(before, after)
    np.array(joined(rows), "<u2").tofile("a.bin")
    patch("a.bin", 2 * (len(joined(rows[:30])) + 20), bytes(300))
    ids, notes = repaired_stream()
    assert (ids, "is taken to divide the documents" in notes) == (joined(rows[:30] + rows[31:]), True)


def test_a_cut_stream_of_an_unknown_tokenizer_loses_its_unfinished_document():
    rows = codes((), (16384,))
    path = WRITERS["npy"](Path(), rows, "uint16", None)
    path.write_bytes(path.read_bytes()[:-1000])
    assert kept(path) == rows[:-2]


def test_ids_without_any_mark_lose_only_the_damage_and_the_repair_says_so():
    ids = joined(codes((), ()))
    np.array(ids, "<u2").tofile("a.bin")
    patch("a.bin", 4096, bytes(4096))
    left, notes = repaired_stream()
    assert (left, "on both sides of what is dropped are joined" in notes) == (ids[:2048] + ids[4096:], True)


def test_a_conversation_in_bare_ids_is_dropped_whole():
    rows = [[0, *row[:20], 2, *row[20:]] for row in texts.documents("xlmr")[:40]]
    np.array(joined(rows), "<u4").tofile("a.bin")
    patch("a.bin", 4 * (len(joined(rows[:7])) + 5), b"\xff\xff\xff\x0f")
    shardlens.repair("a.bin", "out")
    assert np.fromfile("out.bin", "<u4").tolist() == joined(rows[:7] + rows[8:])


@pytest.mark.parametrize(
    ("marked", "recovered"),
    [(list, [2]), (lambda row: [0, *row], [-2, 2]), (lambda row: [0, *row[:-1]], [-2])],
    ids=["end mark", "both", "BOS"],
)
@pytest.mark.parametrize("size", [-2, 2])
def test_a_shift_by_one_id_at_the_start_of_a_file_that_is_also_cut(marked, recovered, size):
    write_pair("a", rows := list(map(marked, texts.documents("opt")[:60])))
    patch("a.bin", 10, b"\x10\x00"[: max(size, 0)], max(-size, 0))
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:30_000])
    assert kept() == (rows[1:44] if size in recovered else [])


def test_a_bos_is_not_taken_for_the_end_mark_of_shifted_data():
    rows = [row[:300] for row in codes((16385,), ())]
    write_pair("a", rows)
    patch("a.bin", 2 * len(joined(rows[:-1])) + 10, b"\x10\x00", 0)
    found = kept()
    assert found == rows[: len(found)]
    assert len(found) >= len(rows) - 2


def test_padding_that_a_lost_id_has_moved_is_no_end_mark():
    rows = padded([row[:-1] for row in codes((), (0,))], 16386, 448, left=True)
    write_pair("a", rows)
    patch("a.bin", 2 * (15 * 448 + 400), b"", 2)
    found = kept()
    assert [row for row in found if row not in rows] == []
    assert len(found) > 30


def test_bytes_put_before_padded_rows_and_others_after_them():
    write_pair("a", padded([[16385, *row] for row in codes((), (16384,))], 16386, 448))
    Path("a.bin").write_bytes(bytes(range(256)) * 2 + Path("a.bin").read_bytes() + b"\x01\x40")
    assert kept() == []


def test_a_lost_byte_beside_text_that_was_appended_to_packed_rows():
    write_pair("a", rows_of(texts.documents("gpt2")[:100], 256))
    patch("a.bin", 40 * 512 + 100, b"", 1)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes() + b"503 Service Unavailable\n")
    assert kept() == []


@pytest.mark.parametrize("first", [0, 36, 39])
def test_a_hole_across_the_lengths_and_the_pointers(first):
    rows = texts.documents("gpt2")[:40]
    write_pair("a", rows)
    patch("a.idx", 34 + 4 * first, bytes(4 * (40 - first) + 8 * 5))
    assert faults(shardlens.check("a")) == ["idx-inconsistent"]
    assert kept() == rows


def test_a_hole_in_an_old_index_does_not_make_it_fairseqs():
    rows = texts.documents("gpt2")[:40]
    path = WRITERS["tntidx"](Path(), rows, "int32", None)
    patch("data.idx", 48, bytes(64))
    assert kept(path) == rows


def test_noise_as_long_as_whole_rows_is_not_taken_for_a_shift():
    rows = padded(texts.documents("opt")[:80], 1, 256, left=True)
    write_pair("a", rows)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes() + np.random.default_rng(0).bytes(10 * 512))
    assert kept() == rows


@pytest.mark.parametrize("lost", [2, 4])
def test_wide_bare_ids_that_lost_part_of_one_are_not_read_as_narrow_ones(lost):
    np.array(joined(texts.documents("gpt2")[:60]), "<i8").tofile("a.bin")
    patch("a.bin", 40_000, b"", lost)
    assert "misaligned" in faults(shardlens.check("a.bin"))


def test_a_common_zero_past_the_declared_end_is_not_taken_for_appended():
    rows = bases(100 * 512).reshape(100, 512)
    rows[-1, -2:] = 1, 0
    write_pair("a", rows.tolist())
    patch("a.bin", 5000, b"\x02\x00", 0)
    assert kept() == []


def test_a_short_file_that_ends_with_its_end_mark_was_not_cut():
    documents = [[row[:50], row[50:120], row[120:]] for row in codes((), (16384,))]
    write_pair("a", rows := joined(documents), documents=range(0, len(rows) + 1, 3))
    patch("a.bin", 2 * len(joined(rows[:-3])) + 10, b"", 20)
    assert kept() == rows[:-3]


@pytest.mark.parametrize("word", [4, 5, 6, 7])
@pytest.mark.parametrize("layout", ["megatron", "npy"])
def test_a_cut_after_a_common_word_does_not_make_it_the_end_mark(word, layout):
    rows = [[*row, 2] if layout == "npy" else row for row in words()]
    last = next(number for number in range(250, 300) if word in rows[number][:-1])
    path = WRITERS[layout](Path(), rows, "uint16", None)
    lost = len(joined(rows[last:])) - rows[last].index(word) - 1
    path.write_bytes(path.read_bytes()[: -2 * lost])
    assert kept(path) == rows[:last]


def test_filler_that_stays_joins_nothing():
    ids = joined(codes((), ()))
    ids[3000:5000] = [77] * 2000
    np.array(ids, "<u2").tofile("a.bin")
    left, notes = repaired_stream()
    assert (left, "joined" in notes) == (ids, False)


def test_spaces_that_a_byte_has_shifted_are_no_padding():
    documents = [[*row[:30], *[220] * 40, *row[30:]] for row in texts.documents("gpt2")[:200]]
    write_pair("a", rows := rows_of(documents, 256))
    patch("a.bin", (first := len(rows) * 3 // 4) * 512 + 100, b"\x91", 0)
    assert kept() in (rows[:first], rows[: first - 1])


@pytest.mark.parametrize("size", [-4096, 6])
def test_a_shift_amid_documents_of_many_sentences(size):
    documents = [np.array_split(row, 40) for row in codes((), (16384,), 400)]
    rows = [sentence.tolist() for sentence in joined(documents)]
    write_pair("a", rows, documents=range(0, len(rows) + 1, 40))
    patch("a.bin", 61_440, b"\x10\x00\x20\x00\x30\x00"[: max(size, 0)], max(-size, 0))
    found = kept()
    assert set(map(tuple, found)) <= set(map(tuple, rows))
    assert len(found) > 0.95 * len(rows)


def test_a_rebuilt_index_says_what_the_marks_cannot_show():
    write_pair("a_text_document", [[0, *row] for row in texts.documents("xlmr")[:40]], "int32")
    Path("a_text_document.idx").unlink()
    notes = " ".join(shardlens.repair("a_text_document.bin", "out").notes)
    assert ("which is a BOS" in notes, "comes apart" in notes) == (True, True)


def test_codes_that_a_lost_byte_makes_look_swapped():
    write_pair("a", rows_of(codes((), ()), 512))
    patch("a.bin", 100, b"", 1)
    assert kept() == []


def test_an_id_lost_early_amid_sentences_whose_documents_have_only_a_bos():
    documents = [np.array_split([0, *row[:-1]], 3) for row in texts.documents("xlmr")[:200] if len(row) > 20]
    rows = [sentence.tolist() for sentence in joined(documents)]
    write_pair("a", rows, "int32", documents=range(0, len(rows) + 1, 3))
    patch("a.bin", 4 * len(joined(rows[:30])) + 8, b"", 4)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes() + bytes(4096))
    assert kept() == rows[:27]


def test_silence_past_the_declared_end_is_not_taken_for_appended_zeros():
    ids = bases(100 * 512)
    ids[-201:-100] = [1, *[0] * 100]
    write_pair("a", ids.reshape(100, 512).tolist())
    patch("a.bin", 5000, b"\x02\x00\x01\x00" * 100, 0)
    assert kept() == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_bytes", [False, True])
def test_the_mark_among_documents_of_very_uneven_lengths(as_bytes, seed):
    rng, text = np.random.default_rng(seed), "\n\n".join(texts.prose())
    ids = np.array(list(text.encode()) if as_bytes else texts.encoded("gpt2", [text])[0]) ^ 7
    cuts = np.cumsum(rng.lognormal(6 + as_bytes, 1.7, 2000).astype(int) + 8)
    pieces = np.split(ids, cuts[cuts < len(ids)])
    rows = [[*pieces[number].tolist(), int(ids.max()) + 1] for number in rng.permutation(len(pieces))]
    hit = next(number for number in range(20, len(rows)) if len(rows[number]) > 400)
    np.array(joined(rows)[:-3], "<u2").tofile("a.bin")
    patch("a.bin", 2 * (len(joined(rows[:hit])) + 50), bytes(512))
    assert repaired_stream()[0] == joined(rows[:hit] + rows[hit + 1 :])[:-3]


def test_the_first_byte_of_a_character_is_not_taken_for_the_mark():
    rng = np.random.default_rng(0)
    characters = [*(chr(0x4E00 + n) for n in range(60)), *(chr(0x7000 + n) for n in range(10))]
    rows = [[*(3 + byte for byte in "".join(rng.choice(characters, 100 + n)).encode()), 1] for n in range(100)]
    np.array(joined(rows)[:-3], "<u2").tofile("a.bin")
    patch("a.bin", 2 * (len(joined(rows[:30])) + 20), bytes(300))
    assert repaired_stream()[0] == joined(rows[:30] + rows[31:])[:-3]


@pytest.mark.parametrize(("lengths_lost", "pointers_lost", "count"), [(401, 803, 399), (8, 16, 399), (1202, 2400, 99)])
def test_a_hole_over_the_last_lengths_and_the_first_pointers(lengths_lost, pointers_lost, count):
    rows = [row[start : start + 300] for row in texts.documents("llama2") for start in range(0, len(row), 300)][:400]
    write_pair("a", rows)
    patch("a.idx", 34 + 4 * 400 - lengths_lost, bytes(lengths_lost + pointers_lost))
    assert faults(shardlens.check("a")) == ["idx-inconsistent"]
    assert kept() == rows[:count]


def test_an_id_lost_from_the_first_of_many_padded_conversations():
    chats = [[1, 9690, 198, *row[:30], 2, 198, 1, 520, *row[30:-1], 2, 198] for row in texts.documents("smollm2")[:60]]
    rows = padded([chat[:224] for chat in chats], 49152, 224)
    write_pair("a", rows)
    patch("a.bin", 40, b"", 2)
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 55) == ([], True)


def test_an_id_added_amid_conversations_that_end_with_a_newline():
    chats = [[1, 4093, 198, *row[:-1], 2, 198] for row in texts.documents("smollm2")[:100]]
    write_pair("a", chats)
    patch("a.bin", 2 * len(joined(chats[:30])) + 40, b"\x55\x01", 0)
    assert kept() == chats[:30] + chats[31:]


def test_an_id_lost_amid_long_documents_of_many_sentences():
    ids = joined(row[:-1] for row in texts.documents("gpt2"))
    rows = [[*ids[20 * n : 20 * n + 9 + n % 11], 50256 if n % 200 == 199 else 13] for n in range(4000)]
    write_pair("a", rows, documents=range(0, len(rows) + 1, 200))
    patch("a.bin", 50_010, b"", 2)
    assert [row for row in kept() if row not in rows] == []
