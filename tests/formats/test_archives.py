"""Ids in a tar, as WebDataset has them, and in a zip, as NumPy's `.npz` has."""

import json
import os
import pickle
import tarfile
import uuid
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import formats
from shardlens.formats.containers import zip_members
from support import tables
from support.shards import faults, joined, patch
from support.table_samples import documents, errors, labels, packed, read, sample, shown


def members_of(path):
    with tarfile.open(path) as archive:
        return archive.getmembers()


@pytest.mark.parametrize("inside", [0, 100, 700, 1600])
def test_a_cut_at_or_in_a_members_headers_which_webdataset_passes_over(inside):
    data = sample("webdataset")
    os.truncate(data.pieces[0], members_of(data.pieces[0])[5].offset + inside)
    assert [found.code for found in errors("data")] == ["bin-truncated"]
    assert shown("data") == data.rows[:5] + data.without_piece(0)


def test_a_member_that_fails_its_crc_or_its_md5_is_named_and_left_out():
    members = list(map(tables.tar_member, packed()))
    members[0] = members[0][0], members[0][1][:40] + b"\0" + members[0][1][41:]
    members[9] = members[9][0], members[10][1]
    for number, path in ((0, tables.write_tar("crc.tar", members[:9])), (8, tables.write_tar("md5.tar", members[1:]))):
        (found,) = errors(path)
        assert (found.code, members_of(path)[number].name in found.message) == ("checksum-mismatch", True)
    assert shown("md5.tar") == packed()[1:9] + packed()[10:]


def test_keys_that_only_look_like_hashes_and_plain_members():
    tables.write_tar("a.tar", [(f"{uuid.uuid4().hex}.json", json.dumps(row).encode()) for row in packed()])
    assert (read("a.tar"), faults(shardlens.check("a.tar"))) == (packed(), [])


def test_a_tar_with_fewer_rows_than_the_manifest():
    data = sample("webdataset")
    tables.write_tar(data.pieces[1], map(tables.tar_member, data.rows[-3:]))
    assert [(found.code, found.evidence["file"]) for found in errors("data")] == [("idx-inconsistent", "00000002.tar")]


def test_shuffled_rows_and_padding_with_an_ordinary_id_are_healthy():
    rows = [*packed()[:-1], packed()[-1][:9] + [220] * 120]
    tables.write_webdataset("data", [rows[n] for n in np.random.default_rng(0).permutation(len(rows))], 2)
    assert faults(shardlens.check("data", "gpt2")) == []


def test_other_samples_get_no_verdict(cli):
    tables.write_tar("a.tar", [(f"{n}.{ending}", b"[1, 2]") for n in range(9) for ending in ("json", "jpg")])
    assert cli("check", "a.tar").status == 2


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_columns_and_fields_from_any_place(monkeypatch, save):
    monkeypatch.setattr(zip_members, "_BLOCK", 1000)
    rows, names = packed(), [f"row {n}" for n in range(len(packed()))]
    save("data.npz", labels=labels(rows), input_ids=np.array(rows, ">u2"), names=names, meta=np.array([{}]))
    monkeypatch.setattr(pickle, "load", None)
    data = shardlens.open_dataset("data.npz")
    assert [row.tolist() for row in data[::-1]] == rows[::-1]
    assert [row.tolist() for row in data.columns["labels"]] == labels(rows)
    assert formats.open_shard("data.npz").table.read(3, 9).to_pydict() == {"names": names[3:9]}


def test_one_flat_array_is_a_stream():
    np.savez("data.npz", np.array(joined(documents()), "<u2"))
    assert [row.tolist() for row in shardlens.open_dataset("data.npz").documents] == documents()


@pytest.mark.parametrize("layout", ["npz", "npz-deflated"])
def test_an_altered_array_fails_its_crc(layout):
    path = sample(layout).path
    patch(path, 4000, bytes([path.read_bytes()[4000] ^ 1]))
    (found,) = errors(path)
    assert (found.code, "input_ids" in found.message, found.action) == ("checksum-mismatch", True, None)


def test_pickled_ids_and_weights_get_no_verdict(cli):
    np.savez("ragged.npz", input_ids=np.array(documents(), object))
    np.savez("weights.npz", weight=np.ones((9, 9)))
    assert [cli("check", name).status for name in ("ragged.npz", "weights.npz")] == [2, 2]
    tables.write_pbin(Path("data.pbin"), documents())
    assert [item.may_hold_ids for item in shardlens.check(".").skipped] == [True, False]


def test_an_npz_whose_labels_have_other_rows_is_broken():
    ids = np.array([row[:8] for row in sample("pbin").rows if len(row) >= 8])
    np.savez("uneven.npz", input_ids=ids, labels=ids[:-5])
    assert [found.code for found in errors("uneven.npz")] == ["labels-mismatch"]
