"""A checkpoint is a position in the input, so the size of the parts may change between runs."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.formats import text_files
from shardlens.transforms import convert, export, repair, retokenize
from support import texts
from support.shards import patch, rows_of, write_jsonl, write_pair

CALLS = {
    "convert": lambda out, t, run: shardlens.convert(["a", "b"], f"{out}/x", run=run),
    "convert rows": lambda out, t, run: shardlens.convert("rows", f"{out}/x", "datatrove", tokenizer=t, run=run),
    "export": lambda out, t, run: shardlens.export(["a", "rows"], f"{out}/x.jsonl", t, run=run),
    "repair": lambda out, t, run: shardlens.repair("cut", f"{out}/x", t, run=run),
    "retokenize": lambda out, t, run: shardlens.retokenize("rows", f"{out}/x", t, t, run=run),
    "lines": lambda out, t, run: shardlens.tokenize("megatron", ["a.jsonl", "a.jsonl.gz"], f"{out}/x", t, run=run),
    "gzip": lambda out, t, run: shardlens.tokenize("megatron", "a.jsonl.gz", f"{out}/x", t, run=run),
    "table": lambda out, t, run: shardlens.tokenize("megatron", "a.parquet", f"{out}/x", t, run=run),
    "dolly": lambda out, t, run: shardlens.tokenize("minillm-dolly", "a.jsonl", f"{out}/", t, dev_num=40, run=run),
}


@pytest.fixture
def tokenizer(own_tokenizer):
    path, encode = own_tokenizer
    documents = encode(texts.prose()[:120])
    write_pair("a", documents[:60], documents=[0, 0, *range(2, 61, 2), 60])
    write_pair("b", documents[60:], fairseq=True)
    write_pair("rows", rows_of(documents, 64))
    patch(write_pair("cut", documents), 34 + 4 * 50, b"", 10**6)
    records = [{"text": text, "instruction": text[:50], "output": text[50:]} for text in texts.prose()[:120]]
    Path("a.jsonl.gz").write_bytes(gzip.compress(write_jsonl("a.jsonl", records).read_bytes()))
    pq.write_table(pa.Table.from_pylist(records), "a.parquet", row_group_size=25)
    return path


def set_part_size(monkeypatch, size):
    for module in (convert, export, repair, retokenize):
        monkeypatch.setattr(module, "PART_TOKENS", size)
    monkeypatch.setattr(text_files, "PART_BYTES", size)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if ".shardlens" not in path.name}


def interrupt(done, total):
    raise KeyboardInterrupt


@pytest.mark.parametrize(("first", "second"), [(1700, 5000), (5000, 1700)])
@pytest.mark.parametrize("call", CALLS)
def test_resumed_with_another_part_size(monkeypatch, tokenizer, call, first, second):
    CALLS[call]("clean", tokenizer, Run())
    set_part_size(monkeypatch, first)
    with pytest.raises(KeyboardInterrupt):
        CALLS[call]("out", tokenizer, Run(progress=interrupt))
    set_part_size(monkeypatch, second)
    assert any("Resumed" in note for note in CALLS[call]("out", tokenizer, Run()).notes)
    assert contents("out") == contents("clean")


@pytest.mark.parametrize(("first", "second"), [(None, "int16"), ("int16", None)])
def test_an_export_is_not_finished_once_the_source_dtype_changes(tokenizer, first, second):
    shardlens.export("a", "x.jsonl", tokenizer, source_dtype=first)
    with pytest.raises(ShardlensError, match="other inputs or options"):
        shardlens.export("a", "x.jsonl", tokenizer, source_dtype=second)
