import gzip
import pickle
import shutil
import struct
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import shardlens
from shardlens.errors import NoVerdict
from support import texts
from support.shards import CODES, faults, index_bytes, joined, patch, read_pair, shared, write_pair

quick = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def ids_of(path, **options):
    return [list(sequence.ids) for sequence in shardlens.show(path, seq=":", **options).sequences]


def copied(name):
    return Path(shutil.copytree(shared("fixtures", name), name, copy_function=shutil.copyfile))


@pytest.mark.parametrize("fairseq", [False, True])
@pytest.mark.parametrize("dtype", CODES)
def test_every_dtype_code_in_both_dialects(dtype, fairseq):
    rows = [[5, 6, 7, 100], [], [90, 3], [1, 2, 3, 4, 5], []]
    assert ids_of(write_pair("a", rows, dtype, fairseq=fairseq)) == rows
    assert shardlens.check("a").verdict == "ok"


def test_float_codes_follow_the_pointers():
    assert ids_of(write_pair("a", [[5, 6], [7]], "float32", code=6)) == [[5, 6], [7]]


def test_a_cut_pair_shows_the_sequences_that_are_there(healthy):
    rows = read_pair(healthy)[0]
    patch("healthy.bin", 2 * len(joined(rows[:10])) + 6, b"", 10**9)
    assert ids_of(healthy) == rows[:10]
    with pytest.raises(shardlens.ShardlensError, match="cut short"):
        shardlens.show(healthy, seq=10)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "int64"])
def test_the_width_of_a_bare_file_is_inferred(dtype):
    np.array(joined(texts.documents("gpt2")[:20]), dtype).tofile("bare.dat")
    report = shardlens.check("bare.dat")
    assert (report.verdict, report.shards[0].dtype, report.shards[0].tokenizer) == ("ok", dtype, "gpt2")


def test_a_tiny_vocabulary_is_not_taken_for_wide_ids():
    np.random.default_rng(0).integers(0, 5, 20_000).astype("<u2").tofile("dna.bin")
    assert shardlens.check("dna.bin").shards[0].dtype == "uint16"


@pytest.mark.parametrize(
    ("name", "code"),
    [("train_0.bin", ["file-missing"]), ("x_text_document.bin", ["file-missing"]), ("train.bin", [])],
)
def test_a_lone_bin_is_flat_unless_its_name_implies_an_index(name, code):
    np.array(joined(texts.documents("gpt2")[:20]), "<u2").tofile(name)
    assert faults(shardlens.check(name)) == code


def test_a_missing_bin(healthy):
    Path("healthy.bin").unlink()
    assert faults(shardlens.check("healthy.bin")) == ["file-missing"]


@pytest.mark.parametrize("file", ["healthy.bin", "healthy.idx"])
def test_a_pointer_in_place_of_either_file(healthy, file):
    Path(file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 123456\n")
    assert faults(shardlens.check(healthy)) == ["lfs-pointer"]


def _checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", "x")


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda p: p.write_text("<!DOCTYPE html><html><body>Sign in</body></html>"), "HTML"),
        (lambda p: p.write_bytes(gzip.compress(bytes(range(256)) * 9)), "gzip"),
        (lambda p: p.write_bytes(pickle.dumps({"stoi": {"a": 1}})), "pickle"),
        (lambda p: p.write_text("Just some words, line after line.\n" * 99), "text"),
        (lambda p: p.write_bytes(struct.pack("<256i", 20240326, *[0] * 255)), "checkpoint"),
        (_checkpoint, "PyTorch"),
    ],
)
def test_other_files_are_named_for_what_they_are(write, kind):
    write(Path("data.bin"))
    (found,) = shardlens.check("data.bin").findings
    assert found.code == "not-a-shard"
    assert kind in found.message


def test_a_huffman_pair():
    Path("a.idx").write_bytes(b"HUFFIDX\0\0" + bytes(40))
    Path("a.bin").write_bytes(bytes(range(200)))
    with pytest.raises(shardlens.ShardlensError, match="Huffman"):
        shardlens.check("a")


def test_ids_that_spell_a_signature_are_still_ids():
    write_pair("a", [[0x4B50, 0x0403, 20, 0, 8, *texts.documents("gpt2")[0]]])
    assert faults(shardlens.check("a")) == []


@pytest.mark.parametrize(
    ("name", "file", "damage", "code"),
    [
        ("llmc-uint16", "corpus_train_000001.bin", lambda p: patch(p, 9000, b"", 10**6), "bin-truncated"),
        ("true-npy", "indicies.npy", lambda p: patch(p, 9000, b"", 10**6), "bin-truncated"),
        ("delphi", "train-00000.parquet", lambda p: patch(p, 9000, b"", 10**6), "bin-truncated"),
        ("nanogpt-flat", "train.bin", lambda p: patch(p, 9001, b"", 10**6), "bin-truncated"),
        ("dolma-raw-npy", "part-0-00000.npy", lambda p: patch(p, 10**6, bytes(90_000)), "zero-filled"),
        ("pythia-split", "document-00001-of-00002.bin", Path.unlink, "file-missing"),
        ("pythia-split", "document-00002-of-00002.bin", Path.unlink, "file-missing"),
        (
            "pythia-split",
            "document-00000-of-00002.bin",
            lambda p: patch(p, 9000, b"", 10**6),
            "bin-truncated",
        ),
        ("tntidx-fairseq", "train.bin", lambda p: patch(p, 4096, bytes(4096)), "zero-filled"),
        ("tntidx-megatron", "corpus_text_document.idx", lambda p: patch(p, 200, b"", 999), "idx-truncated"),
        ("datatrove", "corpus_00000_unshuffled.ds", lambda p: patch(p, 9000, b"", 10**6), "bin-truncated"),
        ("datatrove", "corpus_00000_unshuffled.ds.index", lambda p: patch(p, 40, b"", 999), "idx-truncated"),
        (
            "datatrove",
            "corpus_00000_unshuffled.ds.metadata",
            lambda p: p.write_text("smollm2|2\n999\n999 T"),
            "idx-inconsistent",
        ),
        (
            "datatrove",
            "corpus_00000_unshuffled.ds.metadata",
            lambda p: p.write_text("gpt2|2\n11421\n11 kT"),
            "tokenizer-mismatch",
        ),
        (
            "datatrove",
            "corpus_00000_unshuffled.ds.metadata",
            lambda p: p.write_text("smollm2|4\n11421\n11 kT"),
            "dtype-mismatch",
        ),
        (
            "datatrove",
            "corpus_00000_unshuffled.ds.loss",
            lambda p: p.write_bytes(b"\1" * 77),
            "labels-mismatch",
        ),
    ],
)
def test_each_layout_has_its_checks_and_its_repair(name, file, damage, code):
    folder = copied(name)
    Path(folder, "val.bin").unlink(missing_ok=True)
    damage(folder / file)
    report = shardlens.check(folder)
    assert faults(report) == [code]
    if (action := report.findings[0].action) and action.command == "repair":
        assert shardlens.repair(folder, "saved").outputs[0].verdict == "ok"


def test_parquet_across_row_groups_with_empty_rows():
    rows = [row if number % 7 else [] for number, row in enumerate(texts.documents("gpt2")[:90])]
    pq.write_table(
        pa.table({"attention_mask": [[1] * len(row) for row in rows], "input_ids": rows}),
        "a.parquet",
        row_group_size=11,
    )
    assert ids_of("a.parquet") == rows
    shardlens.convert("a.parquet", "out")
    assert read_pair("out")[0] == rows


def test_pointers_that_wrapped_at_32_bits():
    lengths = np.full(5000, 1 << 18)
    pointers = ((np.cumsum(lengths) - lengths) * 2).astype(np.int32)
    Path("a.idx").write_bytes(index_bytes(lengths, pointers=pointers))
    with Path("a.bin").open("wb") as data:
        data.truncate(int(lengths.sum()) * 2)
    (found,) = shardlens.check("a", quick=True, ignore=["zero-filled", "quick-check"]).findings
    assert (found.code, found.ranges[0].sequences) == ("pointer-overflow", (4096, 5000))


_HEADS = [
    b"",
    b"MMIDIDX\0\0" + struct.pack("<QB", 1, 8),
    b"MMIDIDX\0\0" + struct.pack("<QB", 1, 4),
    b"TNTIDX\0\0" + struct.pack("<3Q", 1, 4, 4),
]
_BIN_HEADS = [b"", b"\x93NUMPY\x01\x00", b"PAR1", struct.pack("<ii", 20240520, 1)]
_NUMBERS = st.lists(st.one_of(st.integers(0, 6), st.sampled_from([-1, 2**31, 2**40, 2**62, -(2**63)])), max_size=20)


def _survives(path):
    assert shardlens.check(path).verdict in ("ok", "warning", "broken")
    for call in (
        shardlens.show,
        shardlens.stats,
        shardlens.identify,
        lambda p: shardlens.repair(p, "out", run=shardlens.Run(overwrite=True)),
    ):
        try:
            call(path)
        except shardlens.ShardlensError:
            continue


@settings(quick, max_examples=200)
@given(st.sampled_from(_HEADS), _NUMBERS, st.binary(max_size=40), st.binary(max_size=300))
def test_no_bytes_as_a_pair_give_a_traceback(head, numbers, tail, data):
    Path("a.idx").write_bytes(head + np.array(numbers, "<i8").tobytes() + tail)
    Path("a.bin").write_bytes(data)
    _survives("a.idx")


@quick
@given(
    st.lists(st.tuples(st.integers(9, 230), st.binary(min_size=1, max_size=8)), min_size=1, max_size=3),
    st.integers(0, 9000),
)
def test_no_damage_to_a_real_index_gives_a_traceback(edits, size):
    write_pair("a", texts.documents("gpt2")[:10])
    for offset, content in edits:
        patch("a.idx", offset, content)
    patch("a.bin", size, b"", size % 3 * 4000)
    _survives("a.idx")


@quick
@given(st.sampled_from(_BIN_HEADS), st.binary(max_size=2000))
def test_no_bytes_as_a_single_file_give_a_traceback(head, data):
    Path("single.bin").write_bytes(head + data)
    with suppress(NoVerdict):
        _survives("single.bin")


@settings(quick, max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, 60_000), min_size=1, max_size=40), min_size=1, max_size=12),
    st.sampled_from(["uint16", "int32", "int64"]),
    st.sampled_from(["megatron", "flat", "llmc", "datatrove", "parquet"]),
)
def test_any_ids_come_back_from_each_writer(rows, dtype, layout):
    run = shardlens.Run(overwrite=True)
    there = shardlens.convert(write_pair("a", rows, dtype), f"there-{layout}/x", layout, force=True, run=run)
    shardlens.convert(there.outputs[0].path, "back", force=True, run=run)
    back = read_pair("back")[0]
    assert back == rows if layout in ("megatron", "parquet") else joined(back) == joined(rows)
