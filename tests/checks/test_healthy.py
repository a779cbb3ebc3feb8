"""No false alarms."""

import base64
import random
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import speech
from support.shards import faults, joined, padded, patch, rows_of, write_pair


def documents(name):
    return texts.documents(name)[:100]


def chat():
    encode = texts.reference("smollm2")[0]
    return [
        [1, *question, 2, 198, 1, *answer, 2, 198]
        for question, answer in zip(encode(texts.prose()[:60]), encode(texts.prose()[60:120]), strict=True)
    ]


def noise(make):
    rng = random.Random(0)
    return [make(rng) for _ in range(40)]


SHARDS = {
    "language changes": (
        "gpt2",
        "uint16",
        lambda: (
            documents("gpt2")
            + texts.encoded("gpt2", [t * 3 for t in texts.OTHER_LANGUAGES])
            + texts.encoded("gpt2", texts.code()[:80])
        ),
    ),
    "long runs of spaces": (
        "gpt2",
        "uint16",
        lambda: documents("gpt2") + texts.encoded("gpt2", ["x =" + " " * 5000 + "1"]),
    ),
    "end mark of 0": ("neox", "uint16", lambda: rows_of(documents("neox"), 2049)),
    "padding with an end mark of 0": ("neox", "uint16", lambda: padded(documents("neox"), 0)),
    "padding with 0": ("t5", "uint16", lambda: padded(documents("t5"), 0)),
    "padding on the left": ("opt", "uint16", lambda: padded(documents("opt"), 1, left=True)),
    "padding with the end mark": ("gpt2", "int32", lambda: padded(documents("gpt2"), 50256)),
    "BOS only": ("llama2", "uint16", lambda: [[1, *row[:-1]] for row in documents("llama2")]),
    "BOS only, packed": (
        "llama2",
        "uint16",
        lambda: rows_of([[1, *row[:-1]] for row in documents("llama2")], 512),
    ),
    "one id as BOS and end mark": ("opt", "uint16", lambda: [[2, *row] for row in documents("opt")]),
    "one id as BOS and end mark, packed": (
        "opt",
        "uint16",
        lambda: rows_of([[2, *row] for row in documents("opt")], 512),
    ),
    "a BOS that the catalogue entry lacks": (
        "opt",
        "uint16",
        lambda: rows_of([[0, *row] for row in documents("opt")], 512),
    ),
    "wide dtype": ("gpt2", "int64", lambda: documents("gpt2")),
    "labels": ("gpt2", "int32", lambda: [[-100] * 1100 + row for row in documents("gpt2")]),
    "chat that ends on a turn mark": ("smollm2", "uint16", chat),
    "shorter last row": (
        "gpt2",
        "uint16",
        lambda: [*rows_of(documents("gpt2"), 512), documents("gpt2")[0][:17]],
    ),
    "cut at a longest length, with the mark kept": (
        "gpt2",
        "uint16",
        lambda: [[*row[:-1][:199], row[-1]] for row in documents("gpt2")],
    ),
    "three tokens": ("gpt2", "uint16", lambda: [[15496, 995, 50256]]),
    "base64": (
        "gpt2",
        "uint16",
        lambda: texts.encoded("gpt2", noise(lambda rng: base64.b64encode(rng.randbytes(600)).decode())),
    ),
    "base64 within prose": (
        "neox",
        "uint16",
        lambda: (
            documents("neox") + texts.encoded("neox", noise(lambda rng: base64.b64encode(rng.randbytes(600)).decode()))
        ),
    ),
    "numbers": (
        "opt",
        "uint16",
        lambda: texts.encoded("opt", noise(lambda rng: ", ".join(f"{rng.random() * 999:.4f}" for _ in range(99)))),
    ),
    "DNA": (
        "llama2",
        "uint16",
        lambda: texts.encoded("llama2", noise(lambda rng: "".join(rng.choices("ACGT", k=900)))),
    ),
    "shuffled words": (
        "gpt2",
        "uint16",
        lambda: texts.encoded("gpt2", noise(lambda rng: " ".join(rng.sample(" ".join(texts.prose()).split(), 300)))),
    ),
    "a large vocabulary's small ids": (
        "xlmr",
        "uint16",
        lambda: [[t for t in row if t < 65536] for row in documents("xlmr")],
    ),
}


@pytest.mark.parametrize("kind", SHARDS)
def test_healthy_shards_are_ok(kind):
    name, dtype, make = SHARDS[kind]
    write_pair("a", make(), dtype)
    assert faults(shardlens.check("a", name)) == []
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize("seed", range(12))
def test_any_slice_of_real_text_is_ok(seed):
    rng = random.Random(seed)
    name = rng.choice(["gpt2", "opt", "neox", "t5", "xlmr", "smollm2", "bert-uncased"])
    rows = texts.encoded(name, rng.sample(texts.prose(), rng.choice([1, 3, 20, 150])))
    packed = rows_of(rows, 128)
    write_pair(
        "a",
        packed if packed and seed % 2 else rows,
        "int32" if name == "xlmr" else rng.choice(["uint16", "int32"]),
    )
    assert faults(shardlens.check("a", name)) == faults(shardlens.check("a")) == []


def test_added_tokens_are_a_note_unless_the_tokenizer_is_stated():
    write_pair("a", [[50257, *row[:-1], 50258, 50256] for row in documents("gpt2")])
    report = shardlens.check("a")
    assert (report.verdict, report.findings[0].evidence["extra_ids"]) == ("ok", 2)
    assert faults(shardlens.check("a", "gpt2")) == ["id-out-of-range"]
    assert faults(shardlens.check("a", "gpt2", vocab_size=50304)) == []


def test_empty_documents_and_sequences():
    rows = documents("gpt2")
    write_pair("a", [*rows, []], documents=[0, 0, *range(1, len(rows) + 2)])
    assert faults(shardlens.check("a")) == []


def test_an_unknown_tokenizer_is_only_a_note(own_tokenizer):
    path, encode = own_tokenizer
    write_pair("a", encode(texts.prose()[:100]))
    unnamed, named = shardlens.check("a"), shardlens.check("a", path)
    assert (unnamed.verdict, unnamed.shards[0].tokenizer) == ("ok", None)
    assert (named.verdict, named.shards[0].tokenizer) == ("ok", str(path))


def test_a_fairseq_dictionary_in_a_known_tokenizers_order():
    write_pair("a", documents("opt"), fairseq=True)
    Path("dict.txt").write_text("".join(f"{number} 1\n" for number in range(50261)))
    assert faults(shardlens.check("a", "dict.txt")) == []


def test_uniform_random_ids_are_no_fault_without_a_tokenizer():
    rng = np.random.default_rng(0)
    write_pair("a", [rng.integers(0, 50_000, rng.integers(50, 900)) for _ in range(200)])
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize(("rows_with_it", "expected"), [(60, []), (3, []), (1, ["id-out-of-range"])])
@pytest.mark.parametrize("dtype", ["int32", "int16"])
def test_a_negative_id_that_recurs_is_a_placeholder(rows_with_it, expected, dtype):
    rows = texts.documents("t5")[:60]
    write_pair("a", [[*row[:9], -200, *row[9:]] for row in rows[:rows_with_it]] + rows[rows_with_it:], dtype)
    report = shardlens.check("a", "t5")
    assert faults(report) == expected
    assert ("placeholder-ids" in [found.code for found in report.findings]) == (not expected)


@pytest.mark.parametrize(
    ("with_runs", "expected"),
    [
        (lambda row: [*row[:9], *[-1] * 757, *row[9:]], []),
        (lambda row: [*row[:9], *[-1] * 757, 3, *[-2] * 1921, *row[9:]], []),
        (lambda row: [*row[:9], -1, *row[9:]], ["id-out-of-range"]),
        (lambda row: [*row, *[-1] * 757], ["id-out-of-range"]),
    ],
    ids=["one image", "two images", "single ones", "padding"],
)
def test_runs_of_minus_one_inside_sequences_stand_for_images(with_runs, expected):
    write_pair("a", list(map(with_runs, texts.documents("t5")[:60])), "int32")
    assert [code for code in faults(shardlens.check("a", "t5")) if code != "no-end-marks"] == expected


@pytest.mark.parametrize(
    ("images", "holes"), [(0, [(1204, 1200), (9004, 1200), (20_004, 1200)]), (757, [(8192, 8192)])]
)
def test_bytes_of_all_ones_are_no_images(images, holes):
    write_pair("a", [[*row[:9], *[-1] * images, *row[9:]] for row in texts.documents("t5")[:60]], "int32")
    for start, size in holes:
        patch("a.bin", start, b"\xff" * size)
    assert "id-out-of-range" in faults(shardlens.check("a", "t5"))


def test_images_across_the_parts_of_a_large_file():
    rows = [[*row[:9], *[-1] * 757, *row[9:]] for row in texts.documents("t5")[:200]]
    write_pair("a", rows * 30, "int32")
    assert faults(shardlens.check("a", "t5")) == ["duplicate-sequences"]


def test_bare_ids_with_placeholders_are_signed():
    np.concatenate([[*row[:9], -200, *row[9:]] for row in texts.documents("gpt2")[:60]]).astype("<i4").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("length", [1000, 1024])
def test_padding_of_zeros_across_the_parts_of_a_large_file(left, length):
    rows = padded(
        [[*row[:-1][: 20 + number % 90], 1] for number, row in enumerate(texts.documents("t5")[:300])], 0, length, left
    )
    np.save("a.npy", np.tile(np.array(rows, "<i8"), (15, 1)))
    assert faults(shardlens.check("a.npy")) == ["duplicate-sequences"]


def test_long_conversations_in_sentences():
    documents = texts.documents("gpt2")[:300]
    chats = [np.array_split(joined(documents[first : first + 5]), 150) for first in range(0, 300, 5)]
    write_pair("a", joined(chats), documents=range(0, 60 * 150 + 1, 150))
    assert faults(shardlens.check("a")) == []


def test_a_stream_with_only_bos_in_rows_of_several_lengths():
    ids, ends = joined([0, *row[:-1]] for row in texts.documents("xlmr")), np.cumsum(range(64, 6400, 16))
    write_pair("a", np.split(ids, ends[ends < len(ids)]), "int32")
    assert faults(shardlens.check("a")) == []


def test_the_highest_id_that_ends_each_document_is_its_mark_under_any_tokenizer():
    write_pair("a", [[*(token for token in row if token < 40_000), 40_001] for row in texts.documents("gpt2")[:100]])
    report = shardlens.check("a")
    assert (report.shards[0].tokenizer, faults(report)) == ("gpt2", [])


def test_two_full_rows_amid_left_padded_speech():
    rows = padded([[501, *row] for row in speech(0, 44)], 0, 1024, left=True)
    for number, row in enumerate(speech(1, 44)):
        if number % 3 == 0 or number == 4:  # the start of a long recording, after a short one
            rows[number] = [
                501,
                7,
                500,
                501,
                *(row[:-1] * 9)[:1017],
                *((20, 21, 22) if number in (3, 4) else (0, 0, 0)),
            ]
    for number in (4, 5):
        rows[number][:3] = 501, 7, 8
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []
