"""Repair where misplaced data meets a mark, or shows a frame, by chance."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import byte_documents, codes, kept, repaired_stream, speech
from support.generated.languages import corpus
from support.shards import faults, joined, padded, patch, rows_of, write_pair


def sentences(documents):
    return [[part.tolist() for part in np.array_split(row, 1 + len(row) // 40)] for row in documents]


def write_sentences(documents):
    split = sentences(documents)
    write_pair("a", rows := joined(split), documents=np.cumsum([0, *map(len, split)]))
    return rows


def wrong(found, rows):
    return [row for row in found if row not in rows]


def test_an_id_put_before_documents_that_end_in_two_marks():
    write_pair("a", rows := [[1, *row[3:], 5, 2] for row in codes((), ())])
    patch("a.bin", 0, b"\x10\x00", 0)
    assert kept() == rows[1:]


def test_a_last_id_lost_from_documents_that_end_in_two_marks():
    write_pair("a", rows := codes((), (16385, 16384)))
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:-2])
    assert kept() == rows[:-1]


def test_padding_that_is_out_of_step_is_not_taken_for_the_pad():
    write_pair("a", rows := padded(codes((0x0A0D,), (16384,)), 16386, 448))
    for row in (8, 5, 0):
        patch("a.bin", 2 * 448 * row + 100, b"", 1)
    found = kept()
    assert (wrong(found, rows), found[-25:]) == ([], rows[-25:])


def test_left_padding_with_the_end_mark_that_moves_into_the_row_before():
    documents = codes((16385,), (16384,))
    documents[3] = [16385, *np.random.default_rng(1).integers(16384, size=442).tolist(), 16384]
    write_pair("a", rows := padded(documents, 16384, 448, left=True))
    patch("a.bin", 2 * (2 * 448 + 400), b"", 8)
    found = kept()
    assert (wrong(found, rows), found[-35:]) == ([], rows[-35:])


def test_a_turn_that_a_shift_brings_to_the_end_of_a_document_of_sentences():
    documents = [
        [*row[:-129], 16384, *row[-128:]] if number == 20 else row for number, row in enumerate(codes((), (16384,)))
    ]
    rows = write_sentences(documents)
    patch("a.bin", 2 * len(joined(documents[:20])) + 10, bytes(range(1, 33)) * 8, 0)
    found = kept()
    assert wrong(found, rows) == []
    assert len(found) > 0.8 * len(rows)


def test_ids_lost_and_as_many_added_amid_conversations_in_sentences():
    documents = [[*row[:60], 50256, *row[60:]] for row in texts.documents("gpt2") if len(row) > 70][:60]
    documents = [[*(row[:-1] * 4)[: 194 + number % 2], 50256] for number, row in enumerate(documents)]
    rows = write_sentences(documents)
    patch("a.bin", 2 * len(joined(documents[:30])), np.array(documents[0][:50], "<u2").tobytes(), 0)
    patch("a.bin", 2 * len(joined(documents[:20])) + 20, b"", 100)
    assert "pair-mismatch" in faults(shardlens.check("a"))
    found = kept()
    assert (wrong(found, rows), found[-100:]) == ([], rows[-100:])


@pytest.mark.parametrize("seed", range(4))
def test_silence_is_not_taken_for_padding_that_confirms_a_shift(seed):
    write_pair("a", rows := joined(sentences(speech(seed))))  # each a document, as when the table is lost
    patch("a.bin", len(joined(rows)) // 2 * 2, b"\x10\x00", 0)
    assert kept() == []


@pytest.mark.parametrize("seed", range(4))
def test_silence_does_not_cost_a_cut_file_its_rows(seed):
    write_pair("a", rows := rows_of(speech(seed), 256))
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[: 512 * 40 + 100])
    assert kept() == rows[:40]


def test_silence_is_not_taken_for_the_end_mark():
    rows = [[*[0] * 30, *row] for row in speech(0)]
    np.array(joined(rows), "<u4").tofile("a.bin")
    patch("a.bin", 4 * (len(joined(rows[:7])) + 150), b"\xff\xff\xff\x0f")
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:-4])
    shardlens.repair("a.bin", "out")
    assert np.fromfile("out.bin", "<u4").tolist() == joined(rows[:7] + rows[8:])[:-1]


def test_one_boundary_met_after_many_missed_proves_nothing():
    documents = [row[: 100 + 8 * (number % 30)] for number, row in enumerate(codes((), (), 60))]
    write_pair("a", padded(documents, 1, 448))
    patch("a.bin", 0, b"\x01\x00" * 20, 0)
    patch("a.bin", 2 * (29 * 448 + 400), b"", 40)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[: 2 * 448 * 30 + 50])
    assert kept() == []


def test_text_put_before_rows_that_are_also_cut():
    write_pair("a", rows_of([[token for token in row if token != 45] for row in byte_documents()], 256))
    Path("a.bin").write_bytes(b"<h1>503 Service Unavailable</h1>\n" * 16 + Path("a.bin").read_bytes()[:8000])
    with pytest.raises(shardlens.ShardlensError, match="shown to be whole and right"):
        shardlens.repair("a", "out", vocab_size=257)


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_noise_over_much_of_a_file_of_an_unknown_tokenizer(share):
    write_pair("a", rows := rows_of(codes((), (), 100), 256))
    patch("a.bin", 5120, np.random.default_rng(0).bytes(512 * int(share * len(rows))))
    assert faults(shardlens.check("a")) == ["noise"]
    found = kept()
    assert (wrong(found, rows), found[-10:]) == ([], rows[-10:])


def test_an_error_page_does_not_hide_a_text_mode_transfer():
    rows = texts.documents("gpt2")[:60]
    content = np.array(joined(rows), "<u2").tobytes()
    assert b"\r\n" not in content
    Path("a.bin").write_bytes(content.replace(b"\n", b"\r\n") + b"<h1>503 Service Unavailable, try again</h1>\n" * 50)
    assert repaired_stream()[0] in (joined(rows), joined(rows[:-1]))


def test_stray_bytes_before_bare_ids_take_the_first_document():
    rows = texts.documents("gpt2")[:60]
    Path("a.bin").write_bytes(b"\xef\xbb\xbf" + np.array(joined(rows), "<u2").tobytes())
    assert repaired_stream()[0] == joined(rows[1:])


def test_a_hole_over_most_pointers_of_a_cut_file():
    write_pair("a", rows := texts.documents("gpt2")[:40])
    patch("a.idx", 34 + 4 * 40 + 8, bytes(8 * 35))
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:-10])
    assert kept() == rows[:-1]


def test_a_hole_is_no_padding_in_bare_ids_that_another_id_pads():
    rows = padded(texts.documents("neox")[:60], 1, 512)
    np.array(joined(rows), "<u2").tofile("a.bin")
    patch("a.bin", 2 * 512 * 20, bytes(2500))
    assert faults(shardlens.check("a.bin")) == ["zero-filled"]


def test_a_cut_stream_with_no_mark_says_that_its_last_document_may_be_unfinished():
    Path("a.bin").write_bytes(np.array(ids := joined(codes((), ())), "<u2").tobytes()[:-1])
    left, notes = repaired_stream()
    assert (left, "may be unfinished" in notes) == (ids[:-1], True)


def test_a_word_of_a_known_tokenizer_is_not_guessed_to_be_the_mark():
    ids = joined([*row[:-1][:60], 50255] for row in texts.documents("gpt2")[:60])
    Path("a.bin").write_bytes(np.array(ids, "<u2").tobytes()[:-3])
    left, notes = repaired_stream()
    assert (left, "is taken to divide" in notes) == (ids[:-2], False)


def test_a_swap_that_only_a_few_windows_show():
    russian = corpus()["ru"]
    write_pair("a", texts.encoded("neox", [*russian[:40], *texts.prose()[:3], *russian[40:80]]))
    np.fromfile("a.bin", "<u2").byteswap().tofile("a.bin")
    assert faults(shardlens.check("a")) == ["byte-swapped"]
    assert shardlens.repair("a", "out").outputs[0].tokens == Path("a.bin").stat().st_size // 2


@pytest.mark.parametrize("mark", [2, 16384])
def test_an_end_mark_that_also_pads_is_preferred_to_a_code_that_recurs_evenly(mark):
    rows = padded([[*row[:100], 16380, *row[100:]] for row in codes((), (mark,))], mark, 448)
    np.array(joined(rows), "<u4").tofile("a.bin")
    patch("a.bin", 4 * (7 * 448 + 50), b"\xff\xff\xff\x0f")
    assert f"id {mark} is taken to divide" in " ".join(shardlens.repair("a.bin", "out").notes)


def test_ids_put_before_documents_with_only_a_bos_and_one_more_after_them():
    write_pair("a", codes((16385,), ()))
    Path("a.bin").write_bytes(bytes(range(1, 51)) * 2 + Path("a.bin").read_bytes() + b"\x10\x00")
    assert kept() == []


def test_an_id_added_to_the_last_padded_row():
    write_pair("a", rows := padded(codes((), (16384,)), 16386, 448))
    patch("a.bin", 2 * (39 * 448 + 50), b"\x10\x00", 0)
    assert kept() == rows[:-1]


def test_image_tokens_that_open_each_row_are_not_its_padding():
    rows = padded([[*[50257] * 64, *row] for row in texts.documents("gpt2")[:60]], 50258, 256)
    write_pair("a", rows)
    patch("a.bin", 2 * (30 * 256 + 70), b"", 20)
    found = kept()
    assert (wrong(found, rows), found[-25:]) == ([], rows[-25:])
    assert "tokenizer-extended" in [found.code for found in shardlens.check("out").findings]


def test_zeros_that_fill_up_bare_ids_with_runs_of_image_tokens():
    ids = joined([*[50257] * 64, *row] for row in texts.documents("gpt2")[:60])
    np.array(ids + [0] * (-len(ids) % 2048 + 2048), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []


@pytest.mark.parametrize(("size", "is_blank"), [(65536, lambda row: row % 5 == 0), (64000, lambda row: row < 20)])
def test_wide_codes_beside_blank_frames_are_no_noise(size, is_blank):
    rng = np.random.default_rng(0)
    write_pair("a", [rng.integers(40 if is_blank(row) else size, size=1024).tolist() for row in range(100)])
    assert faults(shardlens.check("a")) == []
