import hashlib
import json
import multiprocessing
import operator
import os
import pickle
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import ShardlensError, open_dataset
from support import servers, texts
from support.shards import FIXTURES, index_bytes, joined, patch, read_jsonl, rows_of, shared, write_pair


def lists(arrays):
    return [array.tolist() for array in arrays]


def digest(values):
    return hashlib.sha256(np.array(values, "<i8").tobytes()).hexdigest()


@pytest.mark.parametrize("name", [*FIXTURES, "parquet-sft-padded", "parquet-dpo", "litpkds"])
def test_gives_the_ids_of_the_upstream_reader(name):
    expected = json.loads(shared("fixtures", name, "expected.json").read_text())
    data = open_dataset(shared("fixtures", name, expected["path"]), column=expected.get("column"))
    assert (len(data.sequences), data.tokens) == (expected["sequences"], expected["tokens"])
    rows = lists(data.sequences)
    assert digest(joined(rows)) == expected["sha256_ids_int64le"]
    assert digest(list(map(len, rows))) == expected["sha256_lengths_int64le"]
    assert lists(data.sequences[:]) == rows
    assert [ids for batch in data.batches(1000) for ids in lists(np.split(batch.ids, batch.offsets[1:-1]))] == rows
    for column, hashed in expected.get("columns", {}).items():
        assert digest(joined(lists(data.columns[column]))) == hashed
    if expected.get("documents"):
        assert len(data.documents) == expected["documents"]


def test_sequences_behave_as_a_list_across_shards():
    rows = [*texts.documents("gpt2")[:40], [], [7]]
    for number, part in enumerate((rows[:15], [], rows[15:])):
        write_pair(f"data/part_{number}", part)
    data, rng = open_dataset("data/"), random.Random(0)
    for _ in range(200):
        chosen = slice(*(rng.choice([None, rng.randrange(-50, 50)]) for _ in range(2)), rng.choice([None, 3, -1, -7]))
        assert lists(data.sequences[chosen]) == rows[chosen]
    assert [data[np.int64(row)].tolist() for row in range(-len(data), len(data))] == rows * 2
    assert lists(reversed(data.sequences)) == rows[::-1]
    assert lists(open_dataset([Path("data/part_2"), "data/part_0.bin"])) == rows[15:] + rows[:15]
    for beyond in (len(rows), -len(rows) - 1):
        with pytest.raises(IndexError):
            data.sequences[beyond]


def test_documents_come_from_the_table():
    rows = texts.documents("gpt2")[:6]
    write_pair("pair", [half for row in rows for half in (row[:9], row[9:])], documents=range(0, 13, 2))
    data = open_dataset("pair")
    assert lists(data.documents) == lists(data.documents[:]) == rows
    assert data.text(-1) == texts.prose()[5]


@pytest.mark.parametrize("marks", ["after", "before", "both"])
def test_documents_come_from_the_marks_across_rows_and_files(marks):
    name = "opt" if marks == "both" else "gpt2"
    shape = {"after": lambda row: row, "before": lambda row: [row[-1], *row[:-1]], "both": lambda row: [2, *row]}
    documents = [shape[marks](row) for row in texts.documents(name)] * 7  # several counted spans
    ids, count = np.array(joined(documents), "<u2"), len(texts.prose())
    for number, piece in enumerate(np.array_split(ids, 3)):
        piece.tofile(f"piece_{number}.bin")
    data = open_dataset("piece_*.bin")
    assert lists(data.documents) == documents
    for number in (0, -1, *random.Random(0).sample(range(len(documents)), 50)):
        assert data.documents[number].tolist() == documents[number]
        assert data.text(number) == texts.prose()[number % count]


def test_packed_rows_without_a_table_are_cut_at_the_marks():
    documents = texts.documents("gpt2")[:50]
    write_pair("packed", rows_of(documents, 128), documents=[0])
    assert lists(open_dataset("packed").documents[:49]) == documents[:49]


def test_labels_and_loss_masks_are_columns():
    rows = texts.documents("gpt2")[:9]
    labels = [[-100] * 5 + row[5:] for row in rows]
    write_pair("chat_document", rows)
    write_pair("chat_label_document", labels, "int32")
    assert lists(open_dataset("chat_document").columns["labels"]) == labels
    shardlens.convert("chat_document", "out/chat", "datatrove")
    assert open_dataset("out").columns["loss_mask"][3].tolist() == [0] * 5 + [1] * (len(rows[3]) - 5)


def test_a_table_reads_alike_from_any_row_group():
    rows = [[], *texts.documents("gpt2")[:60], []]
    table = {"chosen": rows, "rejected": [row[3:] for row in rows], "weights": [[0.5] * len(row) for row in rows]}
    pq.write_table(pa.table(table), "pairs.parquet", row_group_size=7)
    data = open_dataset("pairs.parquet", column="chosen")
    assert {name: lists(column[::-1])[::-1] for name, column in data.columns.items()} == table
    for column in (None, "labels"):
        with pytest.raises(ShardlensError, match="it has chosen, rejected, weights"):
            open_dataset("pairs.parquet", column=column)


def test_a_remote_dataset_reads_as_the_local_one(tmp_path, healthy):
    with servers.serving(servers.Files, tmp_path) as server:
        data = pickle.loads(pickle.dumps(open_dataset(f"{server.url}/healthy")))
        assert lists(data) == texts.documents("gpt2")[:120]
        assert data.text(7) == texts.prose()[7]


def test_it_pickles_small_and_serves_another_process_in_another_folder(monkeypatch):
    rows = texts.documents("gpt2")
    for number in range(100):
        write_pair(f"data/part_{number}", rows[number : number + 1])
    data = open_dataset("0.5 data")
    data.text(3)
    monkeypatch.chdir("data")
    assert max(len(pickle.dumps(item)) for item in (data, data.sequences, data.documents, data.columns)) < 2000
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(operator.getitem, data, 42).result().tolist() == rows[42]


def test_a_changed_file_is_never_read_as_the_old_one(healthy):
    data = open_dataset(healthy)
    assert data[100].tolist() == texts.documents("gpt2")[100]
    stored = pickle.dumps(data)
    os.truncate("healthy.bin", 100)
    with pytest.raises(ShardlensError, match="changed while"):
        data[100]
    with pytest.raises(ShardlensError, match="have changed"):
        pickle.loads(stored)[0]


def test_a_cut_shard_warns_and_gives_only_whole_sequences(healthy):
    patch("healthy.bin", 9000, b"", 10**7)
    with pytest.warns(UserWarning, match="shardlens check") as warned:
        data = open_dataset(healthy)
    assert warned[0].filename == __file__
    assert data[0].tolist() == texts.documents("gpt2")[0]
    for read in (lambda: data[-1], lambda: data.text(-1), lambda: list(data), lambda: list(data.batches())):
        with pytest.raises(ShardlensError, match="damaged"):
            read()


def test_batches_stay_small_whatever_the_shard():
    with open("huge.bin", "wb") as file:
        file.truncate(2 * 40_000_000)
    assert {len(batch.ids) for batch in open_dataset("huge.bin", dtype="uint16").batches(10**7)} == {10**7}
    Path("huge.idx").write_bytes(index_bytes(np.full(400_000, 100)))
    sizes = [(len(batch.ids), len(batch.offsets) - 1) for batch in open_dataset("huge").batches(10**6)]
    assert all(tokens == 100 * rows <= 10**6 for tokens, rows in sizes)
    assert sum(rows for _, rows in sizes) == 400_000


def test_text_is_what_export_writes():
    path = shared("fixtures", "parquet-sft-padded", "train-00000-of-00001.parquet")
    name = json.loads(shared("fixtures", "parquet-sft-padded", "expected.json").read_text())["tokenizer"]
    shardlens.export(path, "out.jsonl", name)
    data = open_dataset(path, name)
    assert [{"text": data.text(number)} for number in range(len(data.documents))] == read_jsonl("out.jsonl")
