"""When a repair drops doubled marks, the columns that count tokens stay true."""

from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from support import texts
from support.shards import joined

EOS = 50256


def examples(marks):
    return [[*document[:60], *[EOS] * marks] for document in texts.documents("gpt2") if len(document) > 70][:90]


def packed(marks):
    groups = [examples(marks)[start : start + 2 + start % 2] for start in range(0, 87, 3)]
    rows = list(map(joined, groups))
    return {
        "input_ids": rows,
        "labels": rows,
        "position_ids": [joined(list(range(len(one))) for one in group) for group in groups],
        "seq_lengths": [list(map(len, group)) for group in groups],
        "length": list(map(len, rows)),
    }


def repaired(columns):
    pq.write_table(pa.table(columns), "in.parquet")
    shardlens.repair("in.parquet", "out", "gpt2", drop_doubled=True)
    return pq.read_table("out.parquet").to_pydict()


@pytest.mark.parametrize("absent", [None, "position_ids", "seq_lengths"])
def test_packed_rows_are_numbered_again(absent):
    before, after = ({name: rows for name, rows in packed(marks).items() if name != absent} for marks in (2, 1))
    assert repaired(before) == after


@pytest.mark.parametrize("counts_on", [False, True])
def test_padded_rows_are_numbered_again(counts_on):
    def padded(marks):
        rows = [row[number % 20 :] for number, row in enumerate(examples(marks))]
        positions = [[place * (counts_on or place < len(row)) for place in range(70)] for row in rows]
        return {
            "input_ids": [row + [0] * (70 - len(row)) for row in rows],
            "attention_mask": [[1] * len(row) + [0] * (70 - len(row)) for row in rows],
            "position_ids": positions,
        }

    assert repaired(padded(2)) == padded(1)


def test_a_column_that_cannot_follow_is_refused():
    columns = packed(2)
    columns["seq_start_id"] = [list(accumulate(lengths[:-1], initial=0)) for lengths in columns.pop("seq_lengths")]
    with pytest.raises(shardlens.ShardlensError, match="seq_start_id out of step"):
        repaired(columns)
    doubled = next(it for it in shardlens.check("in.parquet", "gpt2").shards[0].findings if it.code == "double-eos")
    assert doubled.action is None


@pytest.mark.parametrize("length", [None, 70])
@pytest.mark.parametrize("marks", [(2, 2), (1, 2)])
def test_each_side_of_a_pair_loses_its_doubled_marks(marks, length):
    def pairs(chosen, rejected):
        columns = {}
        for side, count, skip in (("chosen", chosen, 0), ("rejected", rejected, 9)):
            rows = [row[skip + number % 20 :] for number, row in enumerate(examples(count))]
            pads = [(length or len(row)) - len(row) for row in rows]
            columns[f"{side}_input_ids"] = [row + [0] * pad for row, pad in zip(rows, pads, strict=True)]
            columns[f"{side}_labels"] = [row + [-100] * pad for row, pad in zip(rows, pads, strict=True)]
        return columns

    assert repaired(pairs(*marks)) == pairs(1, 1)
