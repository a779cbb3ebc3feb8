"""Faults beside something harmless that resembles them, and the reverse."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import bases, kept, speech, words
from support.generated.languages import corpus
from support.shards import faults, joined, padded, patch, rows_of, write_jsonl, write_pair


def recordings(count=200):
    rng = np.random.default_rng(0)
    parts = ([*[0] * int(rng.exponential(60)), *rng.integers(1, 1024, 200).tolist()] for _ in range(3 * count))
    return [joined(row) for row in zip(parts, parts, parts, strict=True)]


@pytest.mark.parametrize(("size", "expected"), [(0, []), (4096, ["zero-filled"]), (65536, ["zero-filled"])])
def test_a_hole_amid_long_pauses(size, expected):
    write_pair("a", rows := recordings())
    patch("a.bin", 40_960, bytes(size))
    assert faults(shardlens.check("a")) == expected
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 150) == ([], True)


@pytest.mark.parametrize("left", [False, True])
def test_a_hole_longer_than_a_row_of_bare_ids(left):
    rows = padded([[1, *row] for row in texts.documents("llama2")[:200]], 0, 512, left)
    np.array(joined(rows), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []
    patch("a.bin", 40_960, bytes(4096))
    assert faults(shardlens.check("a.bin")) == ["zero-filled"]


def test_an_error_page_after_a_cut():
    write_pair("a", rows := [row[start : start + 20] for row in words() for start in range(0, len(row), 20)])
    page = (
        b"<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body>\r\n<h1>Try later</h1>\r\n</body></html>\r\n"
    )
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[: 2 * len(joined(rows[:1000])) + 6] + page)
    assert sorted(faults(shardlens.check("a"))) == ["bin-truncated", "noise"]
    assert kept() == rows[:1000]


def test_noise_amid_a_vocabulary_that_fills_sixteen_bits():
    write_pair("a", rows := [[*(token * 13 for token in row), 65_500] for row in words(600)])
    patch("a.bin", 61_440, np.random.default_rng(0).bytes(61_440))
    assert faults(shardlens.check("a")) == ["noise"]
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 380) == ([], True)


@pytest.mark.parametrize("added", [8192, 33_536])
def test_text_with_the_evenly_used_codes_of_images(added):
    rng = np.random.default_rng(0)
    rows = [
        [*row[:-1], *(32_000 + rng.integers(added, size=256)).tolist(), 2] for row in texts.documents("llama2")[:200]
    ]
    write_pair("a", rows)
    report = shardlens.check("a")
    assert (faults(report), "tokenizer-extended" in [found.code for found in report.findings]) == ([], True)


@pytest.mark.parametrize("place", [500, 1500, 2500])
def test_a_lost_byte_amid_rows_of_which_few_are_padded(place):
    ids, rng = joined(row[:-1] for row in texts.documents("llama2")), np.random.default_rng(0)
    starts = rng.choice(len(ids) - 128, 3000, replace=False).tolist()
    rows = padded(
        [ids[start : start + (128 if number % 30 else 20 + number % 77)] for number, start in enumerate(starts)], 0, 128
    )
    write_pair("a", rows)
    patch("a.bin", 256 * place + 51, b"", 1)
    found = kept()
    assert (set(map(tuple, found)) <= set(map(tuple, rows)), len(found) > 2900) == (True, True)


def test_bare_rows_in_batches_padded_to_a_multiple_of_one_length():
    documents = [[1, *row] for row in texts.documents("llama2")[:320]]
    batches = [
        [row[: 250 if start % 32 else 1000] for row in documents[start : start + 8]] for start in range(0, 320, 8)
    ]
    rows = joined(padded(batch, 0, -(-max(map(len, batch)) // 256) * 256) for batch in batches)
    np.array(joined(rows), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []


def test_a_pause_that_joins_the_padding_of_the_next_row():
    rows = padded([[*row, 1024] for row in recordings(60)], 0, 2048, left=True)
    rows[7] = [*joined(recordings(4))[-2040:], *[0] * 8]
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("pause", [30, 100])
def test_a_pause_that_joins_the_padding_in_a_batch_of_speech(pause):
    documents = [[501, *row[:-1], 7] for row in speech(0, 200)]
    documents[5] = [*joined(documents[:9])[:4000], *[0] * pause]
    batches = [documents[start : start + 8] for start in range(0, 200, 8)]
    write_pair("a", joined(padded(batch, 0, max(map(len, batch)), left=True) for batch in batches))
    assert faults(shardlens.check("a")) == []


def test_cut_rows_among_rows_that_are_padded_on_the_left_with_their_bos():
    text = joined(row[1:-1] for row in texts.documents("opt"))
    lengths = [690, 900, 900, 900, 670, 662, 694, 640, 678, 637]
    rows = [[0, 19675, *text[1000 * row :][:length], 2] for row, length in enumerate(lengths)]
    rows[1][300] = rows[2][400] = 2
    write_pair("a", padded(rows[:8], 0, 704, left=True) + padded(rows[8:], 0, 681, left=True))
    assert faults(shardlens.check("a", "FacebookAI/roberta-base")) == []


def test_batches_of_bases_padded_on_the_left_with_one_of_them():
    rng = np.random.default_rng(0)
    documents = [[5, *rng.integers(4, size=rng.integers(300, 1200)).tolist()] for _ in range(40)]
    documents[0] = [5, *rng.integers(4, size=1300).tolist()]
    batches = [documents[start : start + 8] for start in range(0, 40, 8)]
    write_pair("a", joined(padded(batch, 0, max(map(len, batch)), left=True) for batch in batches))
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("count", [12, 5000])
def test_bases_beside_padding_that_is_one_of_them(left, count):
    rng = np.random.default_rng(0)
    documents = [[*rng.integers(4, size=rng.integers(200, 700)).tolist(), 4] for _ in range(count)]
    documents[5] = [*[0] * 7, *rng.integers(1, 4, 2034).tolist(), *[0] * 7]
    write_pair("a", padded(documents, 0, 2048, left))
    assert faults(shardlens.check("a")) == []


def test_a_common_byte_that_ends_documents_of_many_sentences_is_no_mark():
    rng = np.random.default_rng(0)
    documents = [
        [*rng.integers(128, 136, 390 + number % 7).tolist(), 133 + bool(number % 8), 133] for number in range(72)
    ]
    rows = [row[start : start + 40] for row in documents for start in range(0, 400, 40)]
    write_pair("a", rows, documents=range(0, len(rows) + 1, 10))
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("relabel", [0, 7], ids=["known", "unknown"])
def test_two_copies_of_a_long_prompt_that_fall_in_step_with_the_rows(relabel):
    documents = texts.documents("gpt2")
    prompt = [*joined(row[:-1] for row in documents[:30])[:3000], 50256]
    turns = joined(row[:-1] for row in documents[30:])
    lengths = [5191, 5010, 5033, 5051, 5077, 5101]  # with the prompt, the first fills whole rows
    starts = np.cumsum([0, *lengths]).tolist()
    ids = joined(
        [*prompt, 7220, *turns[start : start + size - 2], 50256] for start, size in zip(starts, lengths, strict=False)
    )
    write_pair("a", rows_of([[token ^ relabel for token in ids]], 128))
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("seed", range(6))
def test_code_points_are_not_taken_for_a_vocabulary_with_the_same_bands(seed):
    rng, chinese = np.random.default_rng(seed), corpus()["zh"]
    lines = (f"{text[:30]} {english[:25]}" for text, english in zip(chinese, texts.prose(), strict=False))
    rows = [[*(ord(letter) % 0xE000 for letter in line), 0xE001] for line in lines]
    write_pair("a", [rows[number] for number in rng.permutation(len(rows))[:40]])
    report = shardlens.check("a")
    assert (faults(report), report.shards[0].tokenizer) == ([], None)


def test_packed_chat_whose_prompt_dwarfs_the_answers():
    documents = texts.documents("gpt2")
    prompt = [*joined(row[:-1] for row in documents[:30])[:3000], 50256]
    ids = joined([*prompt, 7220, *row[:-1], 50256, 562, *row[-30:]] for row in documents[30:130])
    write_pair("a", rows := rows_of([ids], 128))
    assert faults(shardlens.check("a")) == []
    write_pair("a", rows[:1000] * 4)
    assert faults(shardlens.check("a")) == ["duplicate-sequences"]


def test_a_long_prompt_where_no_mark_is_known():
    prompt, *answers = (list(text.encode()) for text in (" ".join(texts.prose())[:2400], *texts.prose()[40:140]))
    write_pair(
        "a", rows := rows_of([joined([*prompt, *answer[: 400 - skip]] for skip, answer in enumerate(answers))], 256)
    )
    assert faults(shardlens.check("a")) == []
    write_pair("a", rows[:400] + rows[300:])
    assert faults(shardlens.check("a")) == ["duplicate-sequences"]


def test_padding_and_the_prompt_after_it_are_no_repeat_in_bare_ids():
    documents = texts.documents("gpt2")
    prompt = [*documents[0][:20], 50256]
    rows = [
        [*prompt, 7220, *row[: 30 + number % 60], 50256, 562, *row[-20:]] for number, row in enumerate(documents[1:120])
    ]
    np.array(padded(rows, 0, 700, left=True), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin", "gpt2")) == []
    np.array(padded(rows[:40] * 3, 0, 700, left=True), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin", "gpt2")) == ["duplicate-sequences"]


def test_rows_that_are_parsed_cannot_miss_their_padding():
    rows = padded([row[:150] for row in texts.documents("gpt2")], 0, 200)
    rows[40:46] = [[*row[:20], *[0] * 10, *row[20:190]] for row in rows[40:46]]
    assert faults(shardlens.check(write_pair("a", rows))) == ["pair-mismatch"]
    assert faults(shardlens.check(write_jsonl("a.jsonl", [{"input_ids": row} for row in rows]))) == []


@pytest.mark.parametrize("longest", [70, 200])
def test_bare_rows_of_which_one_has_padding_as_long_as_a_hole(longest):
    documents = [row for row in texts.documents("llama2") if len(row) > 250]
    pads = [20, 0, longest, 19, 6, 0, 45, 0, 11, 0, 1, 50]
    rows = [[*[0] * pad, *(row[pad - 250 :] if pad else row[:250])] for pad, row in zip(pads, documents, strict=False)]
    np.array(joined(rows), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []
    patch("a.bin", 2 * (250 * 7 + 50), bytes(140))
    assert faults(shardlens.check("a.bin")) == ["zero-filled"]


def test_late_rows_with_far_more_padding_than_thousands_before():
    rng = np.random.default_rng(0)
    parts = ([7, *[0] * int(rng.integers(40, 120)), *rng.integers(1, 1024, 80).tolist()] for _ in range(7500))
    rows = padded([joined(row)[:4000] for row in zip(*[parts] * 25, strict=True)], 0, 4096)
    rows[-2:] = padded([row[:800] for row in rows[-2:]], 0, 4096)
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []
    patch("a.bin", 8192 * 190 + 1024, bytes(4096))
    assert faults(shardlens.check("a")) == ["zero-filled"]


def test_rows_packed_so_tightly_that_the_first_show_no_padding():
    rng = np.random.default_rng(0)
    pads = [*[0] * 100, *[1] * 9, *[0] * 740, *rng.integers(3, 60, 350) * (rng.random(350) < 0.4)]
    rows = [[*[258] * pad, 257, *rng.integers(32, 127, 255 - pad).tolist()] for pad in pads]
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []


def test_a_document_that_fills_five_rows_before_a_row_of_several():
    def row(marks):
        ids = rng.integers(4, size=352)
        ids[marks] = 4
        return ids.tolist()

    rng, shapes = np.random.default_rng(0), [[351]] * 2 + [[]] + [[351]] * 3 + [[]]
    write_pair("a", [*map(row, [*shapes, [351], *[[]] * 5, [90, 200, 260, 351], [351], *shapes * 4])])
    assert faults(shardlens.check("a")) == []


def test_long_padding_with_the_end_mark_neither_hides_repeats_nor_invents_them():
    rows = padded([row[-150:] for row in texts.documents("gpt2")[:300]], 50256, 1 << 15, left=True)
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []
    write_pair("a", rows[:8] * 30)
    assert faults(shardlens.check("a")) == ["duplicate-sequences"]


def test_bases_whose_first_ids_spell_the_header_of_another_layout():
    np.array([3, 2, 0, 0, 1, 0, 2, 3, *bases(30_000)], "<u2").tofile("a.bin")
    assert shardlens.check("a.bin").verdict == "ok"


@pytest.mark.parametrize(("unlike", "expected"), [(0, ["tokenizer-mixed"]), (0.4, [])])
def test_no_change_of_tokenizer_is_alleged_from_one_that_only_resembles_the_writer(unlike, expected):
    rng, ids = np.random.default_rng(0), np.array(joined(row[:-1] for row in texts.documents("gpt2")))
    differs = rng.random(len(ids)) < unlike
    differs[40_000:50_000] = True
    ids[differs] = rng.permutation(ids[differs])
    ids.astype("<u2").tofile("a.bin")
    report = shardlens.check("a.bin")
    assert (report.shards[0].tokenizer, faults(report)) == ("gpt2", expected)


def test_lost_sectors_at_the_ends_of_many_later_rows_are_no_padding():
    write_pair("a", rows := rows_of(texts.documents("gpt2"), 512)[:200])
    for number in range(150, 198, 4):
        patch("a.bin", 1024 * number + 512, bytes(512))
    assert faults(shardlens.check("a")) == ["zero-filled"]
    assert kept() == [row for number, row in enumerate(rows) if number not in range(150, 198, 4)]


@pytest.mark.parametrize("classes", [[6374], [6374, 8178], [6374, 8178, 21104, 1781, 4319]], ids=len)
def test_the_names_of_classes_are_not_wider_ids(classes):
    rows = [[1, token] for token in np.random.default_rng(0).choice(classes, 300)]
    assert "dtype-mismatch" not in faults(shardlens.check(write_pair("x_class_document", rows)))
