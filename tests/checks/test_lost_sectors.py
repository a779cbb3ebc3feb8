"""Holes amid zeros that belong there: padding, silence and bases."""

import pytest

import shardlens
from support.doubtful import bases, codes, kept
from support.shards import faults, padded, patch, write_pair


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


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize(("edge", "expected"), [(512, ["zero-filled"]), (500, [])])
def test_a_hole_that_joins_padding_of_zeros(left, edge, expected):
    rows = padded([[16385, *row, *row[:300], 16384] for row in codes((), (), 120)], 0, 1024, left)
    row = next(number for number in range(60, 120) if 0 not in (rows[number][480], rows[number][540]))
    rows[row] = [0] * edge + rows[row][edge:] if left else rows[row][:edge] + [0] * (1024 - edge)
    write_pair("a", rows)
    assert faults(shardlens.check("a")) == expected
    assert kept() == (rows[:row] + rows[row + 1 :] if expected else rows)


@pytest.mark.parametrize("left", [False, True])
def test_a_few_padded_rows_that_were_cut_to_a_round_length(left):
    rows = [[16385, *row, 16384] for row in codes((), (), 400)]
    write_pair("a", padded([*rows, *((row[::-1] * 2)[:256] for row in codes((), (), 6))], 0, 1024, left))
    assert faults(shardlens.check("a")) == []
