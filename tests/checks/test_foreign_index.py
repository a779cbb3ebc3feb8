"""An index that misses the marks, by a fault or by design."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import kept
from support.shards import faults, index_bytes, joined, patch, write_pair


def test_a_report_says_when_nothing_confirms_the_index():
    rows = texts.documents("gpt2")[:40]
    write_pair("marked", rows)
    write_pair("unmarked", [row[:-1] for row in rows])
    for name in ("marked", "unmarked"):
        unchecked = " ".join(shardlens.check(name).shards[0].not_checked)
        assert ("whether the index was written for this data" in unchecked) == (name == "unmarked")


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


def test_blocks_that_were_swapped_amid_conversations():
    turns = [[50257, number % 2, *row[:60], 50258, 198] for number, row in enumerate(texts.documents("gpt2")[:360])]
    rows = [
        joined([turn[: 20 + (first * 7) % 37] + turn[-2:] for turn in turns[first : first + 3]]) for first in range(357)
    ]
    write_pair("a", rows)
    data = Path("a.bin").read_bytes()
    patch("a.bin", 20_480, data[28_672:36_864] + data[20_480:28_672])
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    found = kept()
    assert ([row for row in found if row not in rows], len(found) > 270) == ([], True)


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


def test_equal_rows_of_which_a_long_document_leaves_two_in_succession_unmarked():
    rows = np.random.default_rng(0).integers(16384, size=(33, 864))
    rows[:, -1] = rows[[0, 8, 8, 12], [300, 100, 500, 400]] = 16384
    rows[[6, 7, 20, 29], -1] = 5, 6, 7, 8
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize(("before", "after"), [((8193,), ()), ((), (8192,))])
def test_another_order_of_recordings_whose_lengths_are_whole_frames(before, after):
    rng = np.random.default_rng(0)
    rows = [[*before, *rng.integers(8000, size=8 * rng.integers(20, 90)).tolist(), *after] for _ in range(40)]
    write_pair("a", rows)
    Path("a.idx").write_bytes(index_bytes(rng.permutation([*map(len, rows)])))
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    warm_up = np.cumsum(np.arange(256, 4000, 8))
    write_pair("a", [row.tolist() for row in np.split(joined(rows), warm_up[warm_up < len(joined(rows))])])
    assert faults(shardlens.check("a")) == []
