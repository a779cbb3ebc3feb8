import struct
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.shards import faults, joined, patch, read_jsonl, read_pair, shared, write_litpkds


@pytest.fixture(params=[0, 2], ids=["filled with BOS", "filled with EOS"])
def documents(request):
    rows = texts.documents("opt")[:45]
    rows = [[0, *row] for row in rows] if request.param == 0 else rows
    write_litpkds("data/train_0", joined(rows), len(joined(rows)) // 3 - 20, fill=request.param)
    return rows


def test_the_upstream_files_hold_their_source_text():
    path = shared("fixtures", "litpkds", "data")
    report = shardlens.check(path, "llama2")
    assert (report.verdict, report.totals["tokens"], report.shards[0].format) == ("ok", 12312, "litpkds")
    shardlens.export(path, "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"text": row["text"]} for row in read_jsonl(path.parent / "source.jsonl")]


def test_a_last_file_of_nearly_all_fill_is_healthy(documents):
    assert [shard.verdict for shard in shardlens.check("data", texts.ROBERTA).shards] == ["ok"] * 4


def test_documents_run_across_files_and_leave_out_the_fill(documents):
    assert [ids.tolist() for ids in shardlens.open_dataset("data").documents] == documents
    shardlens.export("data", "out.jsonl", texts.ROBERTA)
    assert [record["text"] for record in read_jsonl("out.jsonl")] == texts.prose()[:45]
    shardlens.retokenize("data", "same", texts.ROBERTA, texts.ROBERTA)
    assert read_pair("same")[0] == documents
    shardlens.repair("data", "repaired", texts.ROBERTA)
    assert read_pair("repaired")[0] == documents


def test_a_match_across_two_files_is_found_once(documents):
    first = np.fromfile("data/train_0_0000000000.bin", "<u2", offset=24)
    for before in (1, 6, 23, 24, 0):
        found = shardlens.search("data", joined(documents)[len(first) - before :][:24])
        assert [(match.offset, match.tokens) for match in found.matches] == [((len(first) - before) % len(first), 24)]


def test_nothing_is_joined_across_a_missing_or_damaged_file(documents):
    def unknown_texts(path):
        shardlens.export(path, f"{path}.jsonl", texts.ROBERTA, force=True)
        found = [record["text"].strip("\ufffd") for record in read_jsonl(f"{path}.jsonl")]
        return [text for text in found if not any(text in whole for whole in texts.prose())]

    patch("data/train_0_0000000001.bin", 24, b"\xff" * 2)
    assert "becomes two" in shardlens.repair("data", "repaired", texts.ROBERTA, vocab_size=50265).notes[-1]
    assert unknown_texts("repaired") == []
    Path("data/train_0_0000000001.bin").unlink()
    assert faults(shardlens.check("data")) == ["file-missing"]
    assert unknown_texts("data") == []


def test_the_reading_commands_take_the_folder(documents):
    files = [np.fromfile(path, "<u2", offset=24).tolist() for path in sorted(Path("data").iterdir())]
    assert [list(sequence.ids) for sequence in shardlens.show("data", seq=":").sequences] == files
    assert shardlens.identify("data").tokenizer == "opt"
    assert shardlens.search("data", documents[30][1:25]).count == 1
    assert sum(shard.tokens for shard in shardlens.stats("data").shards) == len(joined(files))
    assert shardlens.compare(texts.ROBERTA, "gpt2", "data").lines == 45
    assert "fill" in " ".join(shardlens.convert("data", "out").notes)
    assert joined(read_pair("out")[0]) == joined(files)


def test_a_prefix_does_not_run_on_into_the_next():
    rows = texts.documents("gpt2")
    write_litpkds("data/train_0", joined(rows[:10])[:-5], len(joined(rows[:10])) - 5, fill=50256)
    write_litpkds("data/train_1", joined(rows[10:20]), 2000, fill=50256)
    assert [ids.tolist() for ids in shardlens.open_dataset("data").documents] == [*rows[:9], rows[9][:-5], *rows[10:20]]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ((4000, b"", 10**7), "bin-truncated"),
        ((12, b"", 10**7), "bin-truncated"),
        ((7, struct.pack("<Q", 2)), "idx-inconsistent"),
        ((24 + 2 * 1500, bytes(2 * 1500)), "zero-filled"),
    ],
)
def test_damage_in_the_last_file_is_not_taken_for_fill(change, code):
    write_litpkds("train", joined(texts.documents("gpt2"))[:6000], 3000, fill=50256)
    patch("train_0000000001.bin", *change)
    assert faults(shardlens.check("train_*", "gpt2")) == [code]


@pytest.mark.parametrize("ids", range(50, 1500, 130))
def test_a_fill_that_reads_as_wider_ids_says_nothing_of_the_width(ids):
    write_litpkds("train", joined(texts.documents("opt"))[-ids:], 4098, fill=2)
    assert faults(shardlens.check("train_0000000000.bin")) == []
    assert faults(shardlens.check("train_0000000000.bin", dtype="int32")) != []


def test_a_last_file_of_zeros_is_no_fill():
    write_litpkds("train", joined(texts.documents("gpt2"))[:6000], 3000, fill=50256)
    patch("train_0000000001.bin", 24, bytes(6000))
    assert faults(shardlens.check("train_*")) == ["zero-filled"]
