import itertools
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.transforms import convert
from support import texts
from support.shards import joined, patch, read_pair, write_pair


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(convert, "PART_TOKENS", 2500)


def test_merged_in_order_and_split_at_documents():
    rows = texts.documents("gpt2")[:80]
    result = shardlens.convert(
        [write_pair("b", rows[:30]), write_pair("a", rows[30:], "int32")], "out/x", max_tokens=4000
    )
    pieces = [read_pair(output.path)[0] for output in result.outputs]
    assert joined(pieces) == rows
    assert all(
        len(joined(piece)) <= 4000 < len(joined(piece)) + len(following[0])
        for piece, following in itertools.pairwise(pieces)
    )


def test_a_bare_file_is_cut_at_its_end_marks():
    rows = texts.documents("gpt2")[:50]
    np.array(joined(rows), "<u2").tofile("bare.bin")
    shardlens.convert("bare.bin", "out")
    assert read_pair("out")[0] == rows


def test_ids_that_do_not_fit_are_refused():
    with pytest.raises(ShardlensError, match="does not fit uint16"):
        shardlens.convert(write_pair("a", texts.documents("xlmr")[:30], "int32"), "out", dtype="uint16")
    assert not list(Path().glob("out*"))


def test_different_tokenizers_merge_only_when_forced(healthy):
    other = write_pair("other", texts.documents("opt")[:30])
    with pytest.raises(ShardlensError, match="--force"):
        shardlens.convert([healthy, other], "out")
    assert shardlens.convert([healthy, other], "out", force=True).outputs[0].sequences == 150


def test_it_says_what_the_target_cannot_hold(healthy):
    assert "can't hold" in shardlens.convert(healthy, "out", "flat").notes[0]


def test_a_loss_mask_is_cut_like_its_tokens(healthy):
    shardlens.convert(healthy, "a", "datatrove")
    mask = np.concatenate([np.arange(len(row)) >= len(row) // 3 for row in read_pair(healthy)[0]]).astype("u1")
    mask.tofile("a.ds.loss")
    result = shardlens.convert("a.ds", "out/x", "datatrove", max_tokens=5000)
    assert b"".join(Path(f"{output.path}.loss").read_bytes() for output in result.outputs) == mask.tobytes()
    assert shardlens.check("out").verdict == "ok"


def test_datatrove_reads_what_was_written(healthy):
    from datatrove.pipeline.tokens.merger import get_data_reader, load_doc_ends

    shardlens.convert(healthy, "out", "datatrove")
    with Path("out.ds.index").open("rb") as index, Path("out.ds").open("rb") as data:
        documents = [
            np.frombuffer(content, "<u2").tolist() for content in get_data_reader(data, load_doc_ends(index), 2)
        ]
    assert documents == read_pair(healthy)[0]


def test_export_to_parquet(healthy):
    shardlens.export(healthy, "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"text": texts.prose()[:120]}


def test_nothing_is_replaced_without_overwrite_and_inputs_never(healthy):
    Path("out.bin").write_bytes(b"mine")
    with pytest.raises(ShardlensError, match="--overwrite"):
        shardlens.convert(healthy, "out")
    assert Path("out.bin").read_bytes() == b"mine"
    shardlens.convert(healthy, "out", run=Run(overwrite=True))
    Path("link").symlink_to(".")
    with pytest.raises(ShardlensError, match="is an input"):
        shardlens.convert(healthy, "link/healthy", dtype="int32", run=Run(overwrite=True))


def test_a_document_longer_than_a_shard_is_kept_and_not_called_lost(cli):
    rows = texts.documents("gpt2")[:40]
    limit = max(map(len, rows)) - 1
    said = cli("convert", write_pair("a", rows), "-o", "out/x", "--max-tokens", limit).out
    assert "Too long: 1 document" in said
    assert "Lost" not in said
    assert joined([read_pair(str(path))[0] for path in sorted(Path("out").glob("*.idx"))]) == rows


def test_overwriting_leaves_no_stale_pieces(healthy):
    shardlens.convert(healthy, "out/x", max_tokens=3000)
    result = shardlens.convert(healthy, "out/x", max_tokens=20_000, run=Run(overwrite=True))
    assert sorted(map(str, Path("out").glob("*.idx"))) == [output.path for output in result.outputs]


def test_repair_keeps_no_rest_of_a_document_after_a_hole_of_end_marks():
    rows = texts.documents("neox")[:60]
    np.array(joined(rows), "<u2").tofile("bare.bin")
    patch("bare.bin", 8192, bytes(4096))
    shardlens.convert(shardlens.repair("bare.bin", "saved").outputs[0].path, "pair")
    kept = read_pair("pair")[0]
    assert 40 < len(kept) == sum(row in rows for row in kept)


def test_repair_of_one_long_text_drops_only_the_hole():
    ids = joined(row[:-1] for row in texts.documents("gpt2")[:60])
    np.array(ids, "<u2").tofile("bare.bin")
    patch("bare.bin", 8192, bytes(4096))
    shardlens.repair("bare.bin", "saved")
    assert np.fromfile("saved.bin", "<u2").tolist() == ids[:4096] + ids[6144:]


def test_a_dry_run_writes_nothing(healthy, cli):
    Path("healthy.bin").write_bytes(Path("healthy.bin").read_bytes()[:9000])
    assert "Keep only the sequences that are whole" in cli("repair", healthy, "-o", "out/x", "--dry-run").out
    assert not Path("out").exists()
