"""What is written suits the programs that will read it, wherever it is taken."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import processes, texts
from support.shards import faults, joined, patch, shared, write_jsonl, write_pair


def fairseq_index(rows, dtype):
    lengths = np.array([len(row) for row in rows], "<i4")
    pointers = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, {"<u2": 8, "<u4": 9}[dtype], len(rows))
    return header + lengths.tobytes() + pointers.tobytes()


def write_fairseq(prefix, rows, dtype="<u2"):
    Path(f"{prefix}.idx").write_bytes(fairseq_index(rows, dtype))
    np.array(joined(rows), dtype).tofile(f"{prefix}.bin")


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
def test_fairseq_pairs_merge_into_a_fairseq_pair(dtype):
    rows = texts.documents("opt")[:40]
    write_fairseq("a", rows[:15], dtype)
    write_fairseq("b", rows[15:], dtype)
    assert shardlens.convert(["a", "b"], "out/x", "fairseq").notes == ()
    assert Path("out/x.idx").read_bytes() == fairseq_index(rows, dtype)
    assert np.fromfile("out/x.bin", dtype).tolist() == joined(rows)
    assert faults(shardlens.check("out/x")) == []


def test_a_change_of_dialect_is_said_and_a_repair_makes_none():
    rows = texts.documents("opt")[:40]
    write_fairseq("a", rows)
    write_pair("b", rows)
    assert "--format fairseq" in " ".join(shardlens.convert("a", "m").notes)
    assert "--format fairseq" in " ".join(shardlens.retokenize("a", "r", "gpt2", "opt").notes)
    assert "--format megatron" in " ".join(shardlens.convert("b", "f", "fairseq").notes)
    assert "dialect" not in " ".join([*shardlens.convert("b", "n").notes, *shardlens.convert("a", "l", "llmc").notes])
    patch("a.bin", Path("a.bin").stat().st_size - 10, b"", 10)
    shardlens.repair("a", "saved")
    assert Path("saved.idx").read_bytes() == fairseq_index(rows[:-1], "<u2")


def test_fairseqs_own_pair_comes_back_byte_for_byte():
    index = next(path for path in shared("fixtures").glob("fairseq*/**/*.idx") if path.read_bytes()[:2] == b"MM")
    shardlens.convert(index, "m")
    shardlens.convert("m", "f", "fairseq")
    assert [Path(f"f{end}").read_bytes() for end in (".idx", ".bin")] == [
        index.with_suffix(end).read_bytes() for end in (".idx", ".bin")
    ]


def first_line(path):
    return Path(path).read_text().splitlines()[0]


def test_transformers_loads_the_name_in_the_metadata(own_tokenizer, monkeypatch):
    from transformers import AutoTokenizer

    Path("installed/mine").mkdir(parents=True)
    shutil.copy(own_tokenizer[0], "installed/mine")
    monkeypatch.setenv("SHARDLENS_TOKENIZERS", "installed")
    size = len(json.loads(own_tokenizer[0].read_text())["model"]["vocab"])
    write_pair("own", [[5, 6, 7]])
    write_pair("t5", texts.documents("t5")[:20])
    for source, name, expected in (("t5", "t5", 32100), ("own", "mine", size), ("own", own_tokenizer[0], size)):
        run = shardlens.Run(overwrite=True)
        result = shardlens.convert(f"{source}.idx", "x", "datatrove", tokenizer=name, force=True, run=run)
        loadable, width = first_line("x.ds.metadata").split("|")
        assert (AutoTokenizer.from_pretrained(loadable).vocab_size, width, result.notes) == (expected, "2", ())


def test_a_name_that_nanotron_cannot_use_gets_a_note(healthy, own_tokenizer):
    shutil.copy(own_tokenizer[0], "lone.json")
    assert "can't load" in shardlens.convert(healthy, "x", "datatrove", tokenizer="lone.json", force=True).notes[0]
    for dtype, line in (("uint16", "Unknown Tokenizer"), ("uint32", "Unknown Tokenizer|4")):
        assert "-t" in shardlens.convert(healthy, dtype, "datatrove", dtype=dtype).notes[0]
        Path(f"{dtype}.ds.shardlens.json").unlink()
        assert (first_line(f"{dtype}.ds.metadata"), shardlens.check(f"{dtype}.ds").shards[0].dtype) == (line, dtype)


def test_manifests_hold_no_absolute_path_and_move_with_their_project(tmp_path, own_tokenizer, monkeypatch):
    project = tmp_path / "project"
    write_jsonl(project / "in.jsonl", [{"text": text} for text in texts.prose()[:20]])
    own = shutil.copy(own_tokenizer[0], project)
    shardlens.tokenize("megatron", project / "in.jsonl", project / "data/x", own, append_eod=True)
    shardlens.retokenize(project / "data", project / "gpt2/", "gpt2")
    shardlens.convert(project / "data", project / "deep/er/x", "parquet")
    shardlens.repair(project / "data", project / "saved/x")
    shardlens.export(project / "data", project / "x.jsonl")
    manifests = list(project.rglob("*.shardlens.json"))
    assert [path.name for path in manifests if '"/' in path.read_text() or str(tmp_path) in path.read_text()] == []
    assert len(manifests) == 5
    assert (
        json.loads((project / "data/x_text_document.bin.shardlens.json").read_text())["sources"][0]["path"]
        == "../in.jsonl"
    )

    project.rename("moved")
    Path("link").symlink_to("moved/deep/er")
    for shard in ("moved/data", "moved/saved", "link/x.parquet"):
        assert shardlens.open_dataset(shard).text(0) == texts.prose()[0]


def test_an_output_is_finished_whether_or_not_the_fast_engine_is_installed(healthy):
    words = ["retokenize", str(healthy), "-o", "out/x", "--from", "gpt2", "--to", "neox"]
    assert processes.run(*words).returncode == 0
    assert json.loads(Path("out/x.bin.shardlens.json").read_text())["tokenizer"]["engine"] == "gigatoken"
    without = processes.python(
        f"import sys; sys.modules['gigatoken'] = None; from shardlens.cli import main; main({words})"
    )
    assert "Already finished" in without.stdout, without.stderr
    assert "other inputs or options" in processes.run(*words, "--engine", "reference").stderr
