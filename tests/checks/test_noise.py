"""Bytes that are no ids, where no vocabulary size gives them away."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import kept, repaired_stream, words
from support.shards import faults, joined, patch, write_pair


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


def test_bare_ids_that_end_in_printable_units_are_no_error_page():
    units = np.random.default_rng(0).integers(0x7D22, 0x7D54, size=300)
    np.concatenate([joined(words()), units]).astype("<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == []


def test_a_short_burst_beside_proven_noise():
    write_pair("a", rows := [[*row, 2] for row in words()])
    for place, size in ((40_960, 4096), (80_000, 100)):
        patch("a.bin", place, np.random.default_rng(size).bytes(size))
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 270) == ([], True)


def test_an_error_page_before_bare_ids():
    rows = texts.documents("gpt2")[:60]
    page = b"<html><head><title>502 Bad Gateway</title></head>\r\n<body>Try again later!</body></html>\r\n"
    Path("a.bin").write_bytes(page.ljust(100) + np.array(joined(rows), "<u2").tobytes())
    assert faults(shardlens.check("a.bin")) == ["noise"]
    assert repaired_stream()[0] == joined(rows[1:])
