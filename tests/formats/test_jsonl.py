"""JSON lines with ids."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import shardlens
from shardlens import formats
from shardlens.formats import jsonl
from support import tables
from support.shards import faults, write_pair
from support.table_samples import documents, errors, read, sample


@pytest.fixture(autouse=True, params=[1 << 22, 3000], ids=["one group", "many groups"])
def _groups(request, monkeypatch):
    monkeypatch.setattr(jsonl, "GROUP_BYTES", request.param)


def test_a_bom_crlf_blank_lines_and_no_last_line_end():
    lines = [json.dumps({"input_ids": row}) for row in [[], *documents()]]
    Path("data.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert (read("data.jsonl"), faults(shardlens.check("data.jsonl"))) == ([[], *documents()], [])


def test_other_fields_may_come_late_and_change_their_type():
    records = [{"day": "2024-01-01", "input_ids": row, "score": 1, "id": n} for n, row in enumerate(documents())]
    records[-1] |= {"score": 0.5, "id": "last", "late": {"a": [1]}}
    tables.write_lines("data.jsonl", records)
    assert faults(shardlens.check("data.jsonl")) == []
    found = formats.open_shard("data.jsonl").table.read(0, 60).to_pylist()
    assert found[0] == {"day": "2024-01-01", "score": 1, "id": "0", "late": None}
    assert (found[-1]["score"], found[-1]["late"], "last" in found[-1]["id"]) == (0.5, {"a": [1]}, True)


@pytest.mark.parametrize("number", [0, 40])
@pytest.mark.parametrize(
    "line", [b'{"input_ids": [1, 2', b'{"input_ids": [1, "a"]}', b"\0" * 50, b'{"a": ' + b"[" * 100_000], ids=len
)
def test_a_bad_line_is_named_and_the_others_are_saved(number, line):
    data = sample("jsonl")
    lines = data.path.read_bytes().splitlines()
    data.path.write_bytes(b"\n".join([*lines[:number], line, *lines[number + 1 :]]))
    (found,) = errors(data.path)
    assert (found.code, f"line {number + 1} " in found.message) == ("idx-inconsistent", True)
    assert read(shardlens.repair(data.path, "saved").outputs[0].path) == data.rows[:number] + data.rows[number + 1 :]


def test_text_is_no_shard_and_stays_skipped_beside_shards(cli):
    write_pair("data/train_0", documents()[:30])
    tables.write_lines("data/train.jsonl", [{"prompt": "Say input_ids.", "tokens": ["a"], "spans": [1, 2]}] * 9)
    tables.write_lines("data/more.json", [{"input_ids": row} for row in documents()[30:]])
    report = shardlens.check("data")
    assert [shard.format for shard in report.shards] == ["jsonl", "mmididx"]
    assert [item.path for item in report.skipped] == ["data/train.jsonl"]
    assert cli("check", "data/train.jsonl").status == 2


def test_one_odd_value_changes_no_other_in_its_column():
    import pyarrow.parquet as pq

    rows = sample("jsonl").rows
    records = [{"input_ids": row, "text": "a\nb", "hash": 2**62 + 1} for row in rows]
    records[7] |= {"text": "cut \ud83d", "hash": 2**64 - 1}
    shardlens.convert(tables.write_lines("odd.jsonl", records), "out", "parquet")
    found = pq.read_table("out.parquet").to_pydict()
    assert found["text"][6:8] == ["a\nb", "cut ?"]
    assert [*map(int, found["hash"][6:8])] == [2**62 + 1, 2**64 - 1]


def _lines(key, value):
    return "".join(json.dumps({key: value(row)}) + "\n" for row in documents())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("dtype", [None, "uint16"])
def test_a_wide_encoding_is_named_and_never_read_as_ids(encoding, dtype):
    Path("data.jsonl").write_text("\ufeff" + _lines("input_ids", list), encoding)
    with pytest.raises(shardlens.ShardlensError, match="UTF-16 or UTF-32"):
        shardlens.check("data.jsonl", dtype=dtype)


@pytest.mark.parametrize(("ending", "codec"), [("gz", "gzip"), ("zst", "zstd"), ("bz2", "bz2")])
def test_a_compressed_file_of_ids_is_named_among_the_skipped(ending, codec):
    Path("data").mkdir()
    Path("data/a.jsonl").write_text(_lines("input_ids", list))
    for name, lines in (("ids", _lines("input_ids", list)), ("text", _lines("text", str))):
        with pa.CompressedOutputStream(f"data/{name}.jsonl.{ending}", codec) as file:
            file.write(lines.encode())
    assert [item.may_hold_ids for item in shardlens.check("data").skipped] == [True, False]
