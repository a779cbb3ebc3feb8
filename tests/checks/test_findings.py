import shutil
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.shards import faults, index_bytes, joined, patch, read_pair, rows_of, write_pair


def test_the_reported_case_has_exactly_two_errors(cli):
    Path("train_0.idx").write_bytes(index_bytes(np.full(200_000, 512), documents=[0]))
    np.array(joined(rows_of(texts.documents("t5"), 512)[:150]), "<u2").tofile("train_0.bin")
    outcome = cli("check", "train_0.bin", "-t", "llama2", "--json")
    cut, soup = outcome.json["shards"][0]["findings"]
    assert outcome.status == 1
    assert (cut["code"], cut["evidence"]["readable_sequences"]) == ("bin-truncated", 150)
    assert (soup["code"], soup["evidence"]["tokenizer"]) == ("tokenizer-mismatch", "t5")


@pytest.mark.parametrize(
    ("real", "stated"),
    [("gpt2", "opt"), ("opt", "llama2"), ("neox", "gpt2"), ("t5", "qwen"), ("llama2", "mistral")],
)
def test_a_mismatch_replaces_ids_out_of_range(real, stated):
    report = shardlens.check(write_pair("a", texts.documents(real)[:30]), stated)
    assert faults(report) == ["tokenizer-mismatch"]
    assert report.shards[0].tokenizer == real


def test_soup_is_found_between_known_and_unknown_tokenizers(own_tokenizer, healthy):
    path, encode = own_tokenizer
    assert faults(shardlens.check(write_pair("a", encode(texts.prose()[:80])), "gpt2")) == ["tokenizer-mismatch"]
    assert faults(shardlens.check(healthy, path)) == ["tokenizer-mismatch"]


@pytest.mark.parametrize("name", ["xlmr", "yuan2"])
@pytest.mark.parametrize("stated", [True, False])
def test_wrapped_ids(name, stated):
    write_pair("a", [[token % 65536 for token in row] for row in texts.documents(name)[:60]])
    assert faults(shardlens.check("a", name if stated else None)) == ["ids-wrapped"]
    with pytest.raises(shardlens.ShardlensError, match="can't be repaired"):
        shardlens.repair("a", "out")


def test_two_faults_give_two_findings(healthy):
    patch("healthy.bin", 20_480, bytes(4096))
    patch("healthy.bin", 3000, np.uint16(60_001).tobytes())
    assert faults(shardlens.check(healthy)) == ["id-out-of-range", "zero-filled"]


def test_a_fault_is_seen_through_a_wrong_byte_order(healthy):
    np.fromfile("healthy.bin", "<u2")[:-500].byteswap().tofile("healthy.bin")
    assert faults(shardlens.check(healthy)) == ["bin-truncated", "byte-swapped"]


def test_byte_faults_need_no_known_tokenizer(own_tokenizer):
    rows = own_tokenizer[1](texts.prose()[:100])
    write_pair("a", rows)
    patch("a.bin", 30_000, Path("a.bin").read_bytes()[30_001:34_001])
    assert faults(shardlens.check("a")) == ["misaligned"]
    np.array(joined(rows), ">u2").tofile("a.bin")
    assert faults(shardlens.check("a")) == ["byte-swapped"]


def test_padded_rows_of_the_embedding_are_told_apart():
    write_pair("a", [*texts.documents("opt")[:30], [100, 50270, 2]])
    (found,) = shardlens.check("a", "opt").findings
    assert (found.evidence["vocab_size"], found.evidence["padded_size"], found.ranges[0].sequences) == (
        50265,
        50272,
        (30, 31),
    )
    assert "untrained" in found.message


@pytest.mark.parametrize(
    ("code", "name", "change"),
    [
        ("double-bos", "xlmr", lambda rows: [[0, 0, *row] for row in rows]),
        ("double-eos", "t5", lambda rows: rows_of([[*row, 1] for row in rows], 256)),
        ("no-end-marks", "gpt2", lambda rows: [row[:-1] for row in rows]),
        ("empty-shard", "gpt2", lambda rows: []),
        ("many-empty-sequences", "gpt2", lambda rows: rows + [[]] * 200),
        (
            "many-unknowns",
            "t5",
            lambda rows: [[2 if n % 9 == 4 else t for n, t in enumerate(row[:-1])] + [1] for row in rows],
        ),
        ("duplicate-sequences", "gpt2", lambda rows: rows + rows[::-2]),
    ],
)
def test_warnings_count_only_when_strict(cli, code, name, change):
    write_pair("a", change(texts.documents(name)[:80]), "int32")
    assert faults(shardlens.check("a", name)) == [code]
    assert [cli("check", "a", *more).status for more in ([], ["--strict"], ["--strict", "--ignore", code])] == [0, 1, 0]


def test_a_quick_check_says_what_it_left_out(healthy):
    assert "repeats and checksums" in shardlens.check(healthy, quick=True).findings[0].message


def test_a_change_after_writing_is_caught_by_the_manifest(healthy):
    shardlens.convert(healthy, "out")
    assert faults(shardlens.check("out")) == []
    patch("out.bin", 5000, np.uint16(262 + 1).tobytes())
    assert faults(shardlens.check("out")) == ["checksum-mismatch"]
    patch("out.bin", 8192, bytes(4096))
    assert faults(shardlens.check("out")) == ["zero-filled"]


def test_labels_must_have_the_lengths_of_their_tokens():
    rows = texts.documents("gpt2")[:30]
    labels = [[-100] * 9 + row[9:] for row in rows]
    write_pair("chat_text_document", rows, "int32")
    write_pair("chat_text_label_document", labels, "int32")
    assert faults(shardlens.check(".")) == []
    assert shardlens.show("chat_text_document", seq=2).sequences[0].masked == tuple(range(9))
    patch("chat_text_document.bin", 4 * len(joined(rows[:20])) + 8, b"", 10**6)
    shardlens.repair("chat_text_document", "saved/x_document")
    assert (read_pair("saved/x_document")[0], read_pair("saved/x_label_document")[0]) == (
        rows[:20],
        labels[:20],
    )
    write_pair("chat_text_document", rows[1:], "int32")
    assert faults(shardlens.check("chat_text_document")) == ["labels-mismatch"]


@pytest.fixture
def folder():
    for number in range(4):
        write_pair(
            f"data/train_{number}",
            texts.documents("opt")[20 * number : 20 * number + (20 if number < 3 else 5)],
        )
    Path("data/README.md").write_text("Not a shard.")
    Path("data/training_args.bin").write_bytes(b"\x80\x04\x95\x10\0\0\0\0\0\0\0}\x94.")
    return Path("data")


def test_a_healthy_folder(folder, cli):
    assert shardlens.check(folder).totals["ok"] == len(shardlens.check("data/train_*").shards) == 4
    assert "4 shards: 4 ok" in cli("check", folder).out
    assert "\ntrain_1.idx" in cli("check", "data/train_1", "data/train_2").out
    assert cli("check", "data/train_1", Path("data/train_2").absolute()).status == 0


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda: [Path(f"data/train_1.{half}").unlink() for half in ("bin", "idx")], "file-missing"),
        (lambda: write_pair("data/train_2", texts.documents("t5")[:20]), "tokenizer-mixed"),
        (
            lambda: write_pair("data/train_2", [[2, *row] for row in texts.documents("opt")[40:60]]),
            "boundaries-differ",
        ),
        (
            lambda: [shutil.copy(f"data/train_0.{half}", f"data/train_2.{half}") for half in ("bin", "idx")],
            "duplicate-sequences",
        ),
    ],
)
def test_faults_between_shards(folder, change, code):
    change()
    report = shardlens.check(folder)
    assert faults(report) == [code]
    assert [Path(shard.path).stem for shard in report.shards if shard.verdict != "ok"] == ["train_2"]


def test_a_shard_that_was_not_asked_for_is_no_gap(folder):
    assert faults(shardlens.check(["data/train_0", "data/train_2"])) == []
    for number in range(4, 12):
        write_pair(f"data/train_{number}", texts.documents("opt")[70 + 5 * number :][:5])
    assert faults(shardlens.check("data/train_1?.*")) == []


def test_a_blend_with_a_path_that_cannot_be_read(folder, cli):
    outcome = cli("check", "--data-path", "0.7 data/train_0 0.3 data/train_1", "--json")
    assert [shard["weight"] for shard in outcome.json["shards"]] == [0.7, 0.3]
    outcome = cli("check", "data/train_0", "absent", "data/train_1", "--json")
    assert (outcome.status, [bool(shard["error"]) for shard in outcome.json["shards"]]) == (
        2,
        [False, True, False],
    )


@pytest.mark.parametrize("layout", ["megatron", "llmc"])
def test_a_full_check_across_checksum_blocks(layout):
    block, rng = 1 << 24, np.random.default_rng(0)
    rows = texts.documents("gpt2")
    halves = rng.integers(len(rows), size=(block // 400, 2))
    write_pair("a", [rows[a][: len(rows[a]) // 2] + rows[b][len(rows[b]) // 2 :] for a, b in np.unique(halves, axis=0)])
    shardlens.convert("a", "out/x", layout)
    size = Path("out/x.bin").stat().st_size
    assert block < size < 2 * block
    assert faults(shardlens.check("out")) == []
    for place, changed in ((block - 2, (0, block)), (block, (block, size))):
        before = Path("out/x.bin").read_bytes()[place : place + 2]
        patch("out/x.bin", place, bytes([before[0] ^ 1, before[1]]))
        (found,) = shardlens.check("out").findings
        assert (found.code, found.ranges[0].bytes[1]) == ("checksum-mismatch", changed[1])
        assert f"bytes {changed[0]:,} to {changed[1]:,}" in found.message
        patch("out/x.bin", place, before)
