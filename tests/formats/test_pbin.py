"""Modalities' `.pbin`, whose index is a pickle."""

import os
import pickle
import struct
from pathlib import Path

import pytest

import shardlens
from support import tables
from support.shards import patch, read_pair
from support.table_samples import documents, errors, read, sample


def repaired():
    shardlens.repair("data.pbin", "saved")
    return read_pair("saved")[0]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(("count", "dtype"), [(1, "uint8"), (1001, "uint16"), (70_000, "uint32")])
def test_an_index_of_any_size_is_read_without_unpickling(monkeypatch, protocol, count, dtype):
    rows = [[number % 251] * (number % 7 + 1) for number in range(count)]
    tables.write_pbin("data", rows, dtype, protocol)
    monkeypatch.setattr(pickle, "loads", None)
    assert read("data") == rows


def test_starts_past_two_gigabytes():
    sizes = [2**31 + 2, 2**31, 6]
    with Path("data.pbin").open("wb") as file:
        file.write(struct.pack("<QI", sum(sizes), 2))
        file.seek(12 + sum(sizes) - 6)
        file.write(struct.pack("<3H", 7, 8, 9) + pickle.dumps([(sum(sizes[:n]), size) for n, size in enumerate(sizes)]))
    assert shardlens.open_dataset("data.pbin")[2].tolist() == [7, 8, 9]


def test_a_pickle_that_would_run_code_is_a_damaged_index():
    class Hostile:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    content = sample("pbin").path.read_bytes()
    Path("data.pbin").write_bytes(content[: 12 + struct.unpack_from("<Q", content)[0]] + pickle.dumps([Hostile()]))
    assert ([found.code for found in errors("data.pbin")], Path("ran").exists()) == (["idx-inconsistent"], False)


def test_the_merge_bug():
    tables.write_pbin("data.pbin", documents(), shift=lambda number: -12 * (number // 20))
    (found,) = errors("data.pbin")
    assert (found.code, "document 20" in found.message, repaired()) == ("idx-inconsistent", True, documents())


@pytest.mark.parametrize(
    ("code", "size", "killed"),
    [
        ("bin-truncated", lambda ids: ids - 500, False),
        ("idx-truncated", lambda ids: ids, False),
        ("idx-truncated", lambda ids: ids + 200, False),
        ("idx-truncated", lambda ids: ids - 500, True),
    ],
)
def test_a_cut_file_or_a_killed_writer_leaves_the_whole_documents(code, size, killed):
    data = sample("pbin")
    size = size(ids := 12 + 2 * sum(map(len, data.rows)))
    os.truncate(data.path, size)
    patch(data.path, 0, bytes(8 * killed))
    (found,) = errors(data.path)
    assert (found.code, found.action.command) == (code, "repair")
    assert repaired() == (data.rows if size >= ids else data.rows[:-2])


def test_ids_that_were_lost_in_the_middle_leave_no_wrong_document():
    data = sample("pbin")
    patch(data.path, 14_000, b"", 64)
    assert errors(data.path)
    saved = repaired()
    assert (len(saved) > 40, [row for row in saved if row not in data.rows]) == (True, [])
