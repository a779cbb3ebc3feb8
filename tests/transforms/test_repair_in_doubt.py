"""Repair where the evidence is thin: no index, an unknown tokenizer, or one fault that hides another."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.generated.layouts import WRITERS
from support.shards import faults, index_bytes, joined, padded, patch, read_pair, rows_of, write_pair


def byte_documents(before=(), after=(256,)):
    return [[*before, *text.encode(), *after] for text in texts.prose()[:60]]


def codes(before, after, count=40):
    rng = np.random.default_rng(0)
    return [[*before, *rng.integers(16384, size=rng.integers(200, 400)).tolist(), *after] for _ in range(count)]


def kept(path="a"):
    """Nothing, where the repair refuses."""
    try:
        shardlens.repair(path, "out", force=True)
    except shardlens.ShardlensError:
        return []
    return read_pair("out")[0]


def repaired_stream(path="a.bin"):
    notes = shardlens.repair(path, "out").notes
    return np.fromfile("out.bin", "<u2").tolist(), " ".join(notes)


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


@pytest.mark.parametrize("make", [lambda: texts.documents("gpt2")[:60], byte_documents])
@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
@pytest.mark.parametrize(("size", "verdict"), [(2048, "warning"), (20_480, "warning"), (30_001, "broken")])
def test_a_download_of_bare_ids_that_started_again(make, dtype, size, verdict):
    data = np.array(joined(make()), dtype).tobytes()
    Path("a.bin").write_bytes(data[:size] + data)
    report = shardlens.check("a.bin")
    assert (report.verdict, faults(report)) == (verdict, ["bin-trailing-bytes"])
    shardlens.repair("a.bin", "out")
    assert Path("out.bin").read_bytes() == data


def test_whole_documents_that_come_twice_are_no_restarted_download():
    rows = texts.documents("gpt2")[:60]
    np.array(joined(rows[:20] + rows), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == ["duplicate-sequences"]


@pytest.mark.parametrize("marked", [list, lambda row: [0, *row], lambda row: [0, *row[:-1]]])
@pytest.mark.parametrize("size", [-2, 2])
def test_a_shift_by_one_id_at_the_start_of_a_file_that_is_also_cut(marked, size):
    write_pair("a", rows := list(map(marked, texts.documents("opt")[:60])))
    patch("a.bin", 10, b"\x10\x00"[: max(size, 0)], max(-size, 0))
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:30_000])
    assert [row for row in kept() if row not in rows] == []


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
    write_pair("a", rows := padded([[16385, *row] for row in codes((), (16384,))], 16386, 448))
    Path("a.bin").write_bytes(bytes(range(256)) * 2 + Path("a.bin").read_bytes() + b"\x01\x40")
    assert [row for row in kept() if row not in rows] == []


def test_a_lost_byte_beside_text_that_was_appended_to_packed_rows():
    write_pair("a", rows := rows_of(texts.documents("gpt2")[:100], 256))
    patch("a.bin", 40 * 512 + 100, b"", 1)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes() + b"503 Service Unavailable\n")
    assert kept() in (rows[:40], rows[:39], [])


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


def test_a_report_says_when_nothing_confirms_the_index():
    rows = texts.documents("gpt2")[:40]
    write_pair("marked", rows)
    write_pair("unmarked", [row[:-1] for row in rows])
    for name in ("marked", "unmarked"):
        unchecked = " ".join(shardlens.check(name).shards[0].not_checked)
        assert ("whether the index was written for this data" in unchecked) == (name == "unmarked")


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


def bases(count):
    return np.random.default_rng(0).integers(4, size=count)


def test_a_lost_sector_amid_ids_that_often_repeat_zero():
    write_pair("a", rows := bases(100 * 1024).reshape(100, 1024).tolist())
    patch("a.bin", 30 * 2048 + 512, bytes(512))
    assert faults(shardlens.check("a")) == ["zero-filled"]
    assert kept() == rows[:30] + rows[31:]


def test_silences_of_which_one_fills_a_sector_are_no_holes():
    ids = bases(100 * 512)
    for start, length in ((2048, 256), (9000, 300), (20_100, 170)):
        ids[start - 1 : start + length + 1] = [1, *[0] * length, 1]
    write_pair("a", ids.reshape(100, 512).tolist())
    assert faults(shardlens.check("a")) == []


def test_a_common_zero_past_the_declared_end_is_not_taken_for_appended():
    rows = bases(100 * 512).reshape(100, 512)
    rows[-1, -2:] = 1, 0
    write_pair("a", rows.tolist())
    patch("a.bin", 5000, b"\x02\x00", 0)
    assert [row for row in kept() if row not in rows.tolist()] == []


def test_a_short_file_that_ends_with_its_end_mark_was_not_cut():
    documents = [[row[:50], row[50:120], row[120:]] for row in codes((), (16384,))]
    write_pair("a", rows := joined(documents), documents=range(0, len(rows) + 1, 3))
    patch("a.bin", 2 * len(joined(rows[:-3])) + 10, b"", 20)
    assert kept() == rows[:-3]


def words(count=300):
    """Numbered by frequency, as fairseq does, so that the commonest lie beside the marks."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(3, 5003)
    return [(4 + rng.choice(5000, rng.integers(40, 300), p=shares / shares.sum())).tolist() for _ in range(count)]


@pytest.mark.parametrize("word", [4, 5, 6, 7])
@pytest.mark.parametrize("layout", ["megatron", "npy"])
def test_a_cut_after_a_common_word_does_not_make_it_the_end_mark(word, layout):
    rows = [[*row, 2] if layout == "npy" else row for row in words()]
    last = next(number for number in range(250, 300) if word in rows[number][:-1])
    path = WRITERS[layout](Path(), rows, "uint16", None)
    lost = len(joined(rows[last:])) - rows[last].index(word) - 1
    path.write_bytes(path.read_bytes()[: -2 * lost])
    assert kept(path) == rows[:last]


def test_bare_ids_that_come_twice_and_end_in_a_stray_byte():
    Path("a.bin").write_bytes(np.array(joined(texts.documents("gpt2")[:60]) * 2, "<u2").tobytes() + b"\n")
    assert "duplicate-sequences" in faults(shardlens.check("a.bin"))


def test_filler_that_stays_joins_nothing():
    ids = joined(codes((), ()))
    ids[3000:5000] = [77] * 2000
    np.array(ids, "<u2").tofile("a.bin")
    left, notes = repaired_stream()
    assert (left, "joined" in notes) == (ids, False)


@pytest.mark.parametrize(("name", "marked"), [("gpt2", list), ("xlmr", lambda row: [0, *row[:-1]])])
def test_the_index_of_the_same_rows_of_several_documents_in_another_order(name, marked):
    documents = list(map(marked, texts.documents(name)[:150]))
    rows = [joined(documents[first : first + 3]) for first in range(0, 150, 3)]
    write_pair("a", rows, "int32")
    Path("a.idx").write_bytes(index_bytes([len(row) for row in reversed(rows)], "int32"))
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    assert kept() == []  # the marks may divide turns
    if name == "gpt2":
        assert shardlens.repair("a", "asked/out", eos="50256").outputs[0].sequences == 150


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


def test_blocks_that_were_swapped_amid_conversations():
    turns = [[50257, number % 2, *row[:60], 50258, 198] for number, row in enumerate(texts.documents("gpt2")[:360])]
    rows = [
        joined([turn[: 20 + (first * 7) % 37] + turn[-2:] for turn in turns[first : first + 3]]) for first in range(357)
    ]
    write_pair("a", rows)
    data = Path("a.bin").read_bytes()
    patch("a.bin", 20_480, data[28_672:36_864] + data[20_480:28_672])
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    assert [row for row in kept() if row not in rows] == []


@pytest.mark.parametrize("size", [512, 4096, 16_384])
def test_random_bytes_amid_the_ids_of_an_unknown_tokenizer(size):
    write_pair("a", rows := [[*row, 2] for row in words()])
    patch("a.bin", 40_960, np.random.default_rng(size).bytes(size))
    assert faults(shardlens.check("a")) == ["noise"]
    ends = 2 * np.cumsum([0, *map(len, rows)])
    untouched = [
        row for row, low, high in zip(rows, ends, ends[1:], strict=False) if high <= 40_960 or low >= 40_960 + size
    ]
    found = kept()
    assert [row for row in found if row not in untouched] == []
    assert len(found) >= len(untouched) - 2


@pytest.mark.parametrize("codebook", [(32_000, 40_192), (6000, 50_000)])
def test_a_few_images_amid_text_are_no_noise(codebook):
    rows = [[*row, 2] for row in words()]
    rows[100:102] = [[*image, 2] for image in np.random.default_rng(0).integers(*codebook, size=(2, 1024)).tolist()]
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("cut", [0, 1])
def test_an_error_page_after_bare_ids(cut):
    rows = texts.documents("gpt2")[:60]
    page = b"<html><head><title>502 Bad Gateway</title></head>\r\n<body>Try again later.</body></html>\r\n"
    Path("a.bin").write_bytes(np.array(joined(rows), "<u2").tobytes()[: -20 - cut] + page)
    assert faults(shardlens.check("a.bin")) == ["noise"]
    assert repaired_stream()[0] == joined(rows[:-1])


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("edge", "expected"), [(512, ["zero-filled"]), (500, [])])
def test_a_hole_that_joins_padding_of_zeros(left, edge, expected):
    rows = padded([[16385, *row, *row[:300], 16384] for row in codes((), (), 120)], 0, 1024, left)
    row = next(number for number in range(60, 120) if 0 not in (rows[number][480], rows[number][540]))
    rows[row] = [0] * edge + rows[row][edge:] if left else rows[row][:edge] + [0] * (1024 - edge)
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == expected
    assert kept() == (rows[:row] + rows[row + 1 :] if expected else rows)


def test_a_rebuilt_index_says_what_the_marks_cannot_show():
    write_pair("a_text_document", [[0, *row] for row in texts.documents("xlmr")[:40]], "int32")
    Path("a_text_document.idx").unlink()
    notes = " ".join(shardlens.repair("a_text_document.bin", "out").notes)
    assert ("which is a BOS" in notes, "comes apart" in notes) == (True, True)


@pytest.mark.parametrize("left", [False, True])
def test_a_few_padded_rows_that_were_cut_to_a_round_length(left):
    rows = [[16385, *row, 16384] for row in codes((), (), 400)]
    write_pair("a", padded([*rows, *((row[::-1] * 2)[:256] for row in codes((), (), 6))], 0, 1024, left))
    assert faults(shardlens.check("a")) == []


def test_bare_ids_that_end_in_printable_units_are_no_error_page():
    units = np.random.default_rng(0).integers(0x7D22, 0x7D54, size=300)
    np.concatenate([joined(words()), units]).astype("<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []


def test_conversations_of_which_the_last_lack_their_opening_mark():
    turns = [[50257, 7220, *row[: 20 + number % 37]] for number, row in enumerate(texts.documents("gpt2")[:360])]
    rows = [joined(turns[first : first + 3]) for first in range(0, 360, 3)]
    write_pair("a", rows[:100] + [row[1:] for row in rows[100:]])
    assert "pair-mismatch" not in faults(shardlens.check("a"))


@pytest.mark.parametrize("lengths", [range(64, 6400, 16), [1024, 1024, 1024, 1024, 1024, 0] * 40])
def test_a_stream_in_rows_of_several_lengths(lengths):
    lengths = [length or 100 + 3 * number for number, length in enumerate(lengths)]
    ids, ends = joined(texts.documents("gpt2")), np.cumsum(lengths)
    write_pair("a", np.split(ids, ends[ends < len(ids)]))
    assert faults(shardlens.check("a")) == []


def test_codes_that_a_lost_byte_makes_look_swapped():
    write_pair("a", rows := rows_of(codes((), ()), 512))
    patch("a.bin", 100, b"", 1)
    assert [row for row in kept() if row not in rows] == []


@pytest.mark.parametrize("sizes", [(4096, 20_480), (20_480, 4096), (3001, 9001, 5000)])
def test_a_download_of_bare_ids_that_started_several_times(sizes):
    data = np.array(joined(texts.documents("gpt2")[:60]), "<u2").tobytes()
    Path("a.bin").write_bytes(b"".join(data[:size] for size in sizes) + data)
    shardlens.repair("a.bin", "out")
    assert Path("out.bin").read_bytes() == data


@pytest.mark.parametrize("ending", [[628], [50256, 198]])
def test_a_source_that_comes_twice_between_other_separators_is_no_restarted_download(ending):
    rows = [[*row[:-1], *ending] for row in texts.documents("gpt2")[:60]]
    np.array(joined(rows[:20] + rows), "<u2").tofile("a.bin")
    assert "bin-trailing-bytes" not in faults(shardlens.check("a.bin"))


def test_a_short_burst_beside_proven_noise():
    write_pair("a", rows := [[*row, 2] for row in words()])
    for place, size in ((40_960, 4096), (80_000, 100)):
        patch("a.bin", place, np.random.default_rng(size).bytes(size))
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 270) == ([], True)
