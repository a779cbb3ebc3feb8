import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import Run, ShardlensError
from support import corpora, labelled, texts
from support.shards import faults, joined, padded, read_pair, rows_of, write_jsonl, write_pair


def documents_in(prefix, mark=50256):
    return corpora.between_marks(joined(corpora.stored_rows(prefix)), mark)


@corpora.cases(2)
def test_it_keeps_what_plain_python_keeps(seed, layout, tokenizer, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    rng, contents = random.Random(seed), corpora.short_texts(seed)
    for text in rng.sample(contents, 10):
        contents.insert(rng.randrange(len(contents)), text)
    data, items, listed = (
        corpora.write("data", contents, tokenizer, layout),
        rng.sample(contents, 5),
        rng.sample(range(160), 8),
    )
    write_jsonl("items.jsonl", [{"text": item.upper()} for item in items])
    Path("list.txt").write_text("\n".join(map(str, listed)))
    left, counts = list(range(160)), {}
    for name, drops in {
        "overlap": lambda n: any(corpora.longest_shared(item, contents[n]) for item in items),
        "matching": lambda n: re.search(r"\bclass(es)?\b", contents[n]),
        "listed": lambda n: n in listed,
        "duplicate": lambda n: contents[n] in [contents[other] for other in left[: left.index(n)]],
        "too_short": lambda n: len(data.documents[n]) < 35,
        "too_long": lambda n: len(data.documents[n]) > 75,
    }.items():
        kept = [n for n in left if not drops(n)]
        counts[f"dropped_{name}"], left[:] = len(left) - len(kept), kept
    filters = {"drop_overlap": "items.jsonl", "drop_matching": r"\bclass(es)?\b", "drop_documents": "list.txt"}
    filters |= {"dedupe": True, "min_length": 35, "max_length": 75, "keep_last_row": True}
    shardlens.select(data.path, "out/a", **filters, shuffle=seed >= 10, tokenizer=tokenizer)
    found, expected = documents_in("out/a", data.end_mark), [data.documents[n] for n in left]
    assert sorted(found) == sorted(expected)
    assert (found == expected) == (seed < 10)
    recorded = json.loads(next(Path("out").glob("*.json")).read_text())["counts"]
    assert {name: recorded.get(name, 0) for name in counts} == counts
    lengths = {len(row) for row in corpora.stored_rows("out/a")[:-1]}
    assert lengths == {"packed": {256}, "packed_shards": {256}, "padded": {256}, "fitted": {512}}.get(layout, lengths)
    assert faults(shardlens.check("out", tokenizer).shards[0]) == []


@pytest.mark.parametrize("layout", ["pair", "packed_shards", "parquet"])
def test_a_seed_gives_the_same_bytes_whatever_the_workers_and_parts(layout, monkeypatch):
    data = corpora.write("data", corpora.short_texts(0), layout=layout)

    def written(name, seed, workers):
        result = shardlens.select(
            data.path, f"{name}/a", tokens=4000, shuffle=True, seed=seed, run=Run(workers=workers)
        )
        return [Path(file).read_bytes() for file in result.outputs[0].files]

    first = written("a", 1, 1)
    corpora.make_parts_small(monkeypatch)
    if layout == "parquet":  # its row groups follow the parts
        written("b", 1, 3)
        assert corpora.stored_rows("a/a") == corpora.stored_rows("b/a")
        first = written("first", 1, 1)
    assert written("c", 1, 5) == first != written("d", 2, 1)


def test_a_shuffle_and_a_sample_are_even(monkeypatch):
    corpora.make_parts_small(monkeypatch)
    write_pair("data", [[n % 251 + 1, n // 251 + 1, 7 + n % 3, 0][: 3 + n % 2] for n in range(4000)])
    shardlens.select("data", "out", tokens=7000, shuffle=True, force=True)
    rows = read_pair("out")[0]
    order = np.array([row[0] - 1 + (row[1] - 1) * 251 for row in rows])
    assert 7000 <= len(joined(rows)) < 7004
    assert len(set(order)) == len(order)
    cells = np.histogram2d(np.arange(len(order)), order, 5)[0]
    assert ((cells - cells.mean()) ** 2 / cells.mean()).sum() < 52  # χ² with 24 degrees, at 0.1%
    assert abs(np.mean(np.diff(order) > 0) - 0.5) < 0.03


@pytest.mark.parametrize("layout", ["shards", "packed"])
def test_a_sample_follows_the_weights(layout):
    contents = corpora.short_texts(0, 200)
    a, b = (corpora.write(name, contents[part::2], layout=layout) for part, name in enumerate("ab"))
    shardlens.select(["3", a.path, "1", b.path], "out/a", tokens=4000, shuffle=True, keep_last_row=True)
    found = documents_in("out/a")
    shares = [sum(len(row) for row in found if row in it.documents) for it in (a, b)]
    assert (3000 <= shares[0] < 3150, 1000 <= shares[1] < 1150, sum(shares)) == (True, True, len(joined(found)))
    result = shardlens.select(["9", a.path, "1", b.path], "short/a", tokens=10_000)
    assert any("None is repeated" in note for note in result.notes)
    assert result.counts["tokens_short_of_the_sample"] == 9000 - len(joined(a.documents))


def test_a_cut_document_is_not_joined_to_another():
    documents = texts.encoded("gpt2", corpora.short_texts(0))
    rows = rows_of([*documents, documents[0][:-1] * 20], 256)
    result = shardlens.select(write_pair("data", rows, documents=[0]), "out/a", shuffle=True)
    assert result.counts["dropped_incomplete"] == 1
    assert all(row in documents for row in documents_in("out/a"))
    assert (read_pair("out/a")[1], {*map(len, read_pair("out/a")[0])}) == ([0], {256})


def test_rows_start_with_bos_and_repeat_an_id_as_before():
    documents = texts.encoded("llama2", corpora.short_texts(0))
    stream = joined(documents)
    write_pair("data", [[1, *stream[at : at + 64]] for at in range(0, len(stream) - 64, 63)], documents=[0])
    shardlens.select("data", "out", max_length=50, tokenizer="llama2")
    rows = read_pair("out")[0]
    assert {(row[0], len(row)) for row in rows} == {(1, 65)}
    found = [rows[0][1], *joined(row[2:] for row in rows[:-1])]
    assert found == joined(row for row in documents if len(row) <= 50)[: len(found)]


def labels_of(row):
    return [-100] * (len(row) // 3) + row[len(row) // 3 :]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("layout", labelled.WRITERS)
def test_labels_go_with_their_documents(layout, packed, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    documents = texts.encoded("gpt2", corpora.short_texts(0))
    columns = {"input_ids": documents, "labels": list(map(labels_of, documents))}
    Path("data").mkdir()
    path = labelled.WRITERS[layout]("data", {k: rows_of(v, 256) for k, v in columns.items()} if packed else columns)
    result = shardlens.select(path, "out/a", min_length=40, shuffle=True, tokenizer="gpt2")
    data = shardlens.open_dataset(result.outputs[0].path)
    ids, loss = (np.concatenate(list(column)) for column in data.columns.values())
    found = corpora.between_marks(ids.tolist(), 50256)
    assert len(found) > 60
    assert all(row in documents for row in found)
    expected = np.array(joined(map(labels_of, found)))
    assert loss[: len(expected)].tolist() == (expected >= 0 if layout == "datatrove" else expected).tolist()


def test_other_columns_of_a_table_stay_with_their_rows(monkeypatch):
    corpora.make_parts_small(monkeypatch)
    chosen = texts.encoded("gpt2", corpora.short_texts(0, 60))
    table = {"chosen_input_ids": [*chosen, *chosen[:2]], "rejected_input_ids": [*chosen[::-1], chosen[-1], chosen[5]]}
    table |= {"name": [f"n{n}" for n in range(62)], "kind": pa.array("ab" * 31).dictionary_encode()}
    pq.write_table(pa.table(table), "data.parquet")
    shardlens.select("data.parquet", "out", dedupe=True, shuffle=True)
    rows = pa.table(table).to_pylist()
    assert sorted(pq.read_table("out.parquet").to_pylist(), key=rows.index) == [*rows[:60], rows[61]]


@pytest.mark.parametrize("told_by", ["seq_lengths", "position_ids", "attention_mask"])
def test_packed_examples_are_fitted_into_rows_again(told_by):
    documents = texts.encoded("gpt2", corpora.short_texts(0))

    def columns_of(rows):
        told = {
            "seq_lengths": [[*map(len, row)] for row in rows],
            "position_ids": [joined(range(len(it)) for it in row) for row in rows],
            "attention_mask": padded([joined([n] * len(it) for n, it in enumerate(row, 1)) for row in rows], 0, 256),
        }
        found = {"input_ids": [*map(joined, rows)], "labels": [joined(map(labels_of, row)) for row in rows]}
        if told_by == "attention_mask":
            found = {"input_ids": padded(found["input_ids"], 50256, 256), "labels": padded(found["labels"], -100, 256)}
        return found | {told_by: told[told_by]}

    source = columns_of(corpora.fitted_rows(documents))
    pq.write_table(pa.table(source), "data.parquet")
    shardlens.select("data.parquet", "out", min_length=45)
    expected = corpora.fitted_rows([row for row in documents if len(row) >= 45], max(map(len, source["input_ids"])))
    assert pq.read_table("out.parquet").to_pydict() == columns_of(expected)
    shardlens.select("data.parquet", "pair", format="megatron")
    assert read_pair("pair")[0] == documents


def conversations(system, ending=""):
    from tokenizers import Tokenizer

    contents, tokenizer = corpora.short_texts(0, 200), Tokenizer.from_file(texts.hub_file("smollm2"))
    roles = [("user", "assistant") * (1 + n % 2) for n in range(50)]
    turns = [[*system, *zip(some, contents[4 * n :], strict=False)] for n, some in enumerate(roles)]
    spelled = ("".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in it) + ending for it in turns)
    return [tokenizer.encode(text).ids for text in spelled]


@pytest.mark.parametrize(("system", "ending"), [([("system", "Be brief.")], ""), ([], "<|endoftext|>")])
def test_packed_conversations_stay_whole(system, ending, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    rows = conversations(system, ending)
    write_pair("data", rows_of([*rows, *rows[:3]], 512, keep_last=True), documents=[0])
    result = shardlens.select("data", "out", dedupe=True, shuffle=True, format="datatrove", tokenizer="smollm2")
    assert (sorted(corpora.stored_rows("out")), result.counts["dropped_duplicate"]) == (sorted(rows), 3)


def test_conversations_that_cannot_be_told_apart_are_refused():
    write_pair("data", rows_of(conversations([]), 512), documents=[0])
    with pytest.raises(ShardlensError, match="packed conversations"):
        shardlens.select("data", "out", shuffle=True, tokenizer="smollm2")


def test_a_shifted_label_does_not_name_the_document_that_came_next():
    stream = joined(texts.encoded("gpt2", corpora.short_texts(0)))
    pq.write_table(
        pa.table({"input_ids": rows_of([stream[:-1]], 256), "labels": rows_of([stream[1:]], 256)}), "a.parquet"
    )
    shardlens.select("a.parquet", "out", shuffle=True)
    ids, labels = (np.array(joined(rows)) for rows in pq.read_table("out.parquet").to_pydict().values())
    assert labels[:-1].tolist() == np.where(ids[:-1] == 50256, -100, ids[1:]).tolist()


def test_a_layout_without_rows_gets_no_padding():
    data = corpora.write("data", corpora.short_texts(0), layout="padded")
    shardlens.select(data.path, "out", format="flat")
    assert np.fromfile("out.bin", "<u2").tolist() == joined(data.documents)


def test_it_says_when_it_cannot_tell_the_documents_apart():
    write_pair("data", rows_of([row[:-1] for row in texts.documents("gpt2")[:60]], 256), documents=[0])
    assert any("No end mark was seen" in note for note in shardlens.select("data", "out", shuffle=True).notes)


def test_a_list_of_an_earlier_build_is_refused(healthy):
    shardlens.search(healthy, "lambda", save="list")
    write_pair("healthy", texts.documents("gpt2")[:120][::-1])
    with pytest.raises(ShardlensError, match="has changed since"):
        shardlens.select(healthy, "out", drop_documents="list")


def test_each_split_stays_a_split():
    import datasets

    documents = texts.encoded("gpt2", corpora.short_texts(0))
    splits = {"train": documents[:100], "test": documents[100:]}
    datasets.DatasetDict({k: datasets.Dataset.from_dict({"input_ids": v}) for k, v in splits.items()}).save_to_disk(
        "data"
    )
    shardlens.select("data", "out", max_length=50)
    found = {name: list(rows["input_ids"]) for name, rows in datasets.load_from_disk("out").items()}
    assert found == {name: [row for row in rows if len(row) <= 50] for name, rows in splits.items()}
    with pytest.raises(ShardlensError, match="2 outputs"):
        shardlens.select("data", "other", tokens=100)


class Stop(BaseException):
    pass


@pytest.mark.parametrize("share", [0.2, 0.4, 0.55, 0.65, 0.9])
def test_a_stopped_job_resumes_to_the_same_bytes(share, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    monkeypatch.setattr("shardlens.jobs.runner._CHECKPOINT_SECONDS", 0)
    data, options = (
        corpora.write("data", corpora.short_texts(0, 200), layout="packed"),
        {"dedupe": True, "shuffle": True},
    )
    whole = shardlens.select(data.path, "whole/a", min_length=40, **options)

    def stop(done, total):
        if done > share * total:
            raise Stop

    with pytest.raises(Stop):
        shardlens.select(data.path, "out/a", min_length=40, **options, run=Run(progress=stop))
    assert not Path("out/a.bin").exists()
    resumed = shardlens.select(data.path, "out/a", min_length=40, **options)
    assert (resumed.counts, sum("Resumed" in note for note in resumed.notes)) == (whole.counts, 1)
    assert Path("out/a.bin").read_bytes() == Path("whole/a.bin").read_bytes()
    assert list(Path("out").rglob("*.np[z]")) == list(Path("out").rglob("*.arrow")) == []


def test_a_changed_filter_is_another_output(healthy):
    Path("list").write_text("3")
    shardlens.select(healthy, "out", drop_documents="list")
    assert shardlens.select(healthy, "out", drop_documents="list").outputs[0].status == "finished"
    Path("list").write_text("3\n4")
    for options in ({"drop_documents": "list"}, {}, {"shuffle": True}):
        with pytest.raises(ShardlensError, match="other inputs or options"):
            shardlens.select(healthy, "out", **options)


def test_a_blend_of_packed_shards_is_another_output_than_their_series():
    shards = sorted(corpora.write("data", corpora.short_texts(0), layout="packed_shards").path.glob("*.idx"))
    shardlens.select(shards, "out", shuffle=True)
    with pytest.raises(ShardlensError, match="other inputs or options"):
        shardlens.select([word for shard in shards for word in ("1", shard)], "out", shuffle=True)
    with pytest.raises(ShardlensError, match="Documents run on"):
        shardlens.select("data", "each/", min_length=40)


def test_a_signature_in_a_list_reaches_no_note(healthy):
    Path("list").write_text("healthy.idx 1\nhttp://127.0.0.1:9/a.idx?Signature=SECRET 3\n")
    assert "other shards: http://127.0.0.1:9/a.idx." in " ".join(
        shardlens.select(healthy, "out", drop_documents="list").notes
    )


def test_a_dry_run_says_what_each_filter_would_drop(cli, healthy):
    short = sum(len(row) < 200 for row in read_pair(healthy)[0])
    outcome = cli("select", healthy, "-o", "out/a", "--min-length", 200, "--dry-run")
    assert f"Would drop: {short} documents for being too short" in outcome.out
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "listed",
    [
        "3\r\n\r\n7\r\n",
        "\ufeffPath;Document\nhealthy.idx;3\nhealthy.bin;7.0\n",
        "healthy.idx\t3\nhealthy 7\nelsewhere.idx 9\n",
        '{"path": "healthy.idx", "document": 3}\n{"path": "healthy.idx", "sequence": 7, "offset": 20}\n',
    ],
)
def test_a_list_may_be_written_by_hand(healthy, listed):
    Path(name := "list.csv" if ";" in listed else "list.txt").write_text(listed)
    shardlens.select(healthy, "out", drop_documents=name)
    assert read_pair("out")[0] == [row for n, row in enumerate(read_pair(healthy)[0]) if n not in (3, 7)]


@pytest.mark.parametrize(
    ("listed", "words", "cause"),
    [
        ("120", [], "lists document 120, which the data does not have"),
        ("other.idx 1", [], "other shards only"),
        ("the third", [], "names no document"),
        ('{"count": 30, "matches": []}', [], "lists only 0 of 30"),
        ('{"list": "documents", "version": 2}', [], "later release"),
        ("1", ["--min-length", 10**6], "the filters drop every document"),
        ("1", ["--drop-matching", "("], "not a regular expression"),
        ("1", ["--min-length", 9, "--max-length", 8], "is above"),
        ("1", ["--seed", -1], "--seed is -1"),
    ],
)
def test_what_cannot_be_meant_is_refused(cli, healthy, listed, words, cause):
    Path("list.txt").write_text(listed)
    outcome = cli("select", healthy, "-o", "out", "--drop-documents", "list.txt", *words)
    assert (outcome.status, cause in outcome.err, Path("out.bin").exists()) == (2, True, False), outcome.err


def test_sources_that_cannot_be_mixed_are_refused():
    contents = corpora.short_texts(0)
    pair, packed = corpora.write("a", contents[:70]), corpora.write("b", contents[70:], layout="packed")
    with pytest.raises(ShardlensError, match="not all cut alike"):
        shardlens.select([pair.path, packed.path], "out/a")
    with pytest.raises(ShardlensError, match="Retokenize one"):
        shardlens.select([pair.path, corpora.write("c", contents, "neox").path], "out/a")
    shardlens.select([pair.path, packed.path], "out/a", format="datatrove")
    assert corpora.stored_rows("out/a") == pair.documents + packed.documents
