"""Repair keeps a sequence only where the evidence places it."""

import hashlib
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens.transforms.repairing import mending
from support import texts
from support.shards import faults, index_bytes, joined, padded, patch, read_pair, rows_of, shared, write_pair

PACKINGS = {
    "documents": list,
    "cut": lambda rows: [row[:320] for row in rows],
    "BOS and end mark": lambda rows: [[0, *row] for row in rows],
    "BOS only": lambda rows: [[0, *row[:-1]] for row in rows],
    "padded": lambda rows: padded(rows, 1, 640),
    "padded on the left with the end mark": lambda rows: padded(rows, 2, 640, left=True),
    "packed": lambda rows: rows_of(rows, 256),
}
FRAMED = [name for name in PACKINGS if name != "packed"]


def shard(packing):
    write_pair("a", rows := PACKINGS[packing](texts.documents("opt")[:150]))
    return rows, Path("a.bin").read_bytes()


def repaired(**options):
    shardlens.repair("a", "out", **options)
    return read_pair("out")[0]


def assert_only_few_lost(kept, rows, most):
    assert kept == [row for row in rows if row in kept]
    assert len(kept) >= len(rows) - most


@pytest.mark.parametrize("packing", FRAMED)
@pytest.mark.parametrize("size", [-1001, -100, -2, 2, 100, 1001])
@pytest.mark.parametrize("share", [0.001, 0.5])
def test_bytes_lost_or_inserted_amid_marks(packing, size, share):
    rows, content = shard(packing)
    patch("a.bin", int(share * len(content)) // 2 * 2, content[5000 : 5000 + max(size, 0)], max(-size, 0))
    assert shardlens.check("a").verdict == "broken"
    assert_only_few_lost(repaired(), rows, 10)


@pytest.mark.parametrize("packing", FRAMED)
def test_swapped_blocks(packing):
    rows, content = shard(packing)
    patch("a.bin", 8192, content[45_056:49_152])
    patch("a.bin", 45_056, content[8192:12_288])
    assert faults(shardlens.check("a")) == ["pair-mismatch"]
    assert_only_few_lost(repaired(), rows, 40)


def test_rows_of_which_few_are_padded():
    rows = padded(texts.documents("opt")[:150], 1, 96)
    padded_rows = [number for number, row in enumerate(rows) if row[-3:] == [1, 1, 1]]
    assert 3 < len(padded_rows) < 30
    lost = padded_rows[-2] * 192 + 10
    write_pair("a", rows)
    content = Path("a.bin").read_bytes()
    Path("a.bin").write_bytes(content[: 140 * 192 + 50])
    assert repaired() == rows[:140]
    Path("a.bin").write_bytes(content[:lost] + content[lost + 10 :])
    assert_only_few_lost(repaired(force=True, run=shardlens.Run(overwrite=True)), rows, 150 - padded_rows[-3])


def test_packed_rows_that_are_cut_and_have_holes():
    rows, content = shard("packed")
    Path("a.bin").write_bytes(content[: 150 * 512])
    for row in (10, 50, 90):
        patch("a.bin", row * 512, bytes(1024))
    assert repaired() == [*rows[:10], *rows[12:50], *rows[52:90], *rows[92:150]]


def test_a_huge_length_in_the_index_is_not_taken_for_lost_bytes():
    rows, _ = shard("documents")
    Path("a.idx").write_bytes(index_bytes([*map(len, rows[:100]), *[2**31 - 1] * 20, *map(len, rows[120:])]))
    assert repaired() == rows[:100]


def test_zeros_appended_to_documents_without_marks():
    write_pair("a", rows := [row[:-1] for row in texts.documents("gpt2")[:40]])
    Path("a.bin").write_bytes(Path("a.bin").read_bytes() + bytes(1 << 16))
    assert repaired() == rows


def test_bytes_inserted_into_packed_rows_cannot_be_placed(cli):
    rows, content = shard("packed")
    patch("a.bin", 30_000, content[5000:5100], 0)
    with pytest.raises(shardlens.ShardlensError, match=r"can be shown to be whole.*--trust-index"):
        repaired()
    Path("a.bin").write_bytes(content + content[5000:5100])
    (found,) = shardlens.check("a").findings
    assert cli(*shlex.split(str(found.action))[1:]).status == 0
    assert ("--trust-index" in found.fix, read_pair("repaired/a")[0]) == (True, rows)


@pytest.mark.parametrize("tail", [b"\n", b"\r\n", bytes(2), bytes(4096), b"Connection reset", bytes(range(256))[::-1]])
def test_what_is_plainly_appended_to_packed_rows_is_left_out(tail):
    rows, content = shard("packed")
    Path("a.bin").write_bytes(content + tail)
    assert repaired() == rows


@pytest.mark.parametrize("packing", ["documents", "packed"])
@pytest.mark.parametrize(("reached", "resumed"), [(20_001, 0), (300, 0), (40_960, 36_864), (50_001, 49_000)])
def test_a_download_that_started_again_or_resumed_too_early(packing, reached, resumed):
    rows, content = shard(packing)
    Path("a.bin").write_bytes(content[:reached] + content[resumed:])
    report = shardlens.check("a")
    assert (faults(report), "repeats its bytes" in report.findings[0].message) == (["bin-trailing-bytes"], True)
    assert repaired() == rows


def test_a_restarted_download_that_stopped_again():
    rows, content = shard("packed")
    Path("a.bin").write_bytes(content[:10_000] + content[: 100 * 512 + 7])
    assert repaired() == rows[:100]


@pytest.mark.parametrize("packing", ["documents", "packed"])
@pytest.mark.parametrize("files", [["a.bin"], ["a.idx"], ["a.bin", "a.idx"]])
def test_a_text_mode_transfer_is_undone(packing, files):
    write_pair("a", rows := PACKINGS[packing](texts.documents("opt")[:266] * 2)[:266])
    for file in map(Path, files):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert [code for code in faults(shardlens.check("a")) if code != "duplicate-sequences"] == ["text-mode-transfer"]
    assert repaired() == rows


@pytest.mark.parametrize("then", [b"\n", b"\r\n"])
def test_a_transfer_that_lost_what_was_there_is_named_and_refused(then):
    rows = [[2573, *row] if number % 20 == 5 else row for number, row in enumerate(texts.documents("gpt2")[:150])]
    write_pair("a", rows)
    Path("a.bin").write_bytes(Path("a.bin").read_bytes().replace(b"\r\n", b"\n").replace(b"\n", then))
    assert faults(shardlens.check("a")) == ["text-mode-transfer"]
    with pytest.raises(shardlens.ShardlensError, match="text-mode"):
        repaired(force=True)


@pytest.mark.parametrize(
    "marked",
    [
        lambda row: row,
        lambda row: [0, *row],
        lambda row: [0, *row, 2],
        lambda row: [0, 0, *row],
        lambda row: [*row, 2],
        lambda row: [0, *row[:-1]],
        lambda row: [0, *row[:9], 2, *row[9:]],
        lambda row: [*row[:9], 2**31 - 1, *row[9:]],
    ],
)
def test_a_lost_index_is_rebuilt_as_it_was(marked):
    write_pair("a_text_document", rows := list(map(marked, texts.documents("xlmr")[:40])), "int32").unlink()
    shardlens.repair("a_text_document.bin", "out")
    assert read_pair("out") == (rows, list(range(41)), "int32")


@pytest.mark.parametrize("name", ["minillm-dolly-int32", "minillm-dolly-uint16", "megatron-xlmr-int32", "yuan"])
def test_the_lost_index_of_an_upstream_shard(name):
    folder = shared("fixtures", name)
    index = (folder / json.loads((folder / "expected.json").read_text())["path"]).with_suffix(".idx")
    index = index if index.exists() else next(folder.rglob("*.idx"))
    shutil.copy(index.with_suffix(".bin"), "train_0.bin")
    shardlens.repair("train_0.bin", "out")
    assert read_pair("out")[0] == read_pair(index)[0]


def test_without_an_index_the_unfinished_last_document_goes():
    rows = texts.documents("gpt2")[:40]
    np.array(joined(rows)[:-5], "<u2").tofile("train_0.bin")
    shardlens.repair("train_0.bin", "out")
    assert read_pair("out")[0] == rows[:-1]


def test_padded_rows_without_an_index_need_their_length():
    rows, _ = shard("padded")
    Path("a.idx").unlink()
    Path("a.bin").rename("train_0.bin")
    with pytest.raises(shardlens.ShardlensError, match=r"padded.*--row-length"):
        shardlens.repair("train_0.bin", "out")
    shardlens.repair("train_0.bin", "out", row_length=640)
    assert read_pair("out")[0] == rows


def test_documents_that_repeat_across_packed_rows():
    rows = texts.documents("gpt2")[:60]
    write_pair("a", rows_of([*rows, *rows[::-1]], 256, keep_last=True))
    assert faults(shardlens.check("a")) == ["duplicate-sequences"]
    assert repaired(drop_duplicates=True) == rows


def test_losing_over_half_takes_force_and_the_share_is_stated(cli):
    rows, content = shard("packed")
    patch("a.bin", 40 * 512, bytes(len(content) - 40 * 512))
    (found,) = shardlens.check("a").findings
    for dry in ([], ["--dry-run"]):
        outcome = cli("repair", "a", "-o", "repaired/a", *dry)
        assert (outcome.status, "--force" in outcome.err, Path("repaired/a.bin").exists()) == (2, True, False)
    (output,) = cli(*shlex.split(str(found.action))[1:], "--json").json["outputs"]
    assert (output["verdict"], output["share_kept"]) == ("ok", pytest.approx(40 / len(rows)))
    assert f"Kept {40 / len(rows):.1%} of" in cli("repair", "a", "-o", "again", "--force").out


def test_an_output_that_is_still_broken_replaces_nothing(monkeypatch):
    rows, _ = shard("documents")
    before = repaired()
    patch("a.bin", 30_000, bytes(4096))
    keep_all = mending.Drops
    monkeypatch.setattr(mending, "Drops", lambda **drops: keep_all(**{**drops, "damage": []}))
    with pytest.raises(shardlens.ShardlensError, match=r"still broken \(zero-filled\)"):
        repaired(run=shardlens.Run(overwrite=True))
    assert read_pair("out")[0] == before == rows


def test_a_file_that_differs_from_its_published_hash_is_not_copied():
    _, content = shard("documents")
    Path("SHA256SUMS").write_text(f"{hashlib.sha256(content).hexdigest()}  a.bin\n")
    patch("a.bin", 5000, b"\x21\x01")
    with pytest.raises(shardlens.ShardlensError, match="checksum-mismatch"):
        repaired()
