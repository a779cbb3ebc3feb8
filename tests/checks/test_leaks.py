import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from support import corpora, texts, trainers
from support.shards import faults, patch, rows_of, write_pair


def leaks(report):
    return {shard.path: it.evidence for shard in report.shards for it in shard.findings if it.code == "split-leak"}


@corpora.cases(1)
def test_whole_documents_in_both_splits_are_counted(seed, layout, tokenizer, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    contents = corpora.short_texts(seed, 200)
    training = corpora.write("data/train", contents[:140], tokenizer, layout)
    held_out = corpora.write("data/val", [*contents[140:], contents[3], contents[77][:-9], contents[139]], tokenizer)
    found = leaks(shardlens.check([training.path, held_out.path], tokenizer))
    assert [(path, it["documents"], it["first"]) for path, it in found.items()] == [(str(held_out.path), 2, [60, 62])]
    corpora.write("data/val", contents[140:], tokenizer)
    assert leaks(shardlens.check([training.path, held_out.path], tokenizer)) == {}


@pytest.fixture
def leaking():
    documents = texts.documents("gpt2")
    write_pair("test/data/train_0", documents[:100])
    write_pair("test/data/valid_0", documents[95:125], "int32")
    return "test/data"


def test_the_suggested_command_mends_it(cli, leaking):
    (found,) = (it for it in shardlens.check(leaking).findings if it.code == "split-leak")
    assert (found.severity, "5 of its 30 documents" in found.message) == ("warning", True)
    assert cli(*shlex.split(str(found.action))[1:]).status == 0
    assert shardlens.check(["test/data/clean", "test/data/valid_0"]).verdict == "ok"


def test_what_was_not_compared_is_said(leaking):
    assert "a quick check leaves that out" in " ".join(shardlens.check(leaking, quick=True).shards[1].not_checked)
    patch("test/data/train_0.bin", 9000, b"", 10**7)
    assert "training data: train_0.idx" in " ".join(shardlens.check(leaking).shards[1].not_checked)


@pytest.mark.parametrize("names", [("train_0", "train_1"), ("all", "test"), ("train_val", "test"), ("a", "b")])
def test_only_shards_that_are_named_as_splits_are_compared(names):
    for name, first in zip(names, (0, 50), strict=True):
        write_pair(f"test/{name}", texts.documents("gpt2")[first:][:80])
    assert leaks(shardlens.check("test")) == {}


@pytest.mark.parametrize("names", [("web", "val"), ("TrainSet", "TestSet")])
def test_other_names_for_splits(names):
    for name, first in zip(names, (0, 50), strict=True):
        write_pair(f"data/{name}", texts.documents("gpt2")[first:][:80])
    assert [(path, it["documents"]) for path, it in leaks(shardlens.check("data")).items()] == [
        (f"data/{names[1]}.idx", 30)
    ]


def test_a_stock_answer_to_other_prompts_is_no_leak():
    rows = texts.encoded("gpt2", corpora.short_texts(0, 200))
    for name, prompts in (("train", rows[:60]), ("test", rows[60:100])):
        answers = [rows[199], *rows[100 + 60 * (name == "test") :][: len(prompts) - 1]]
        pq.write_table(pa.table({"chosen_input_ids": answers, "prompt_input_ids": prompts}), f"{name}.parquet")
    assert leaks(shardlens.check(["train.parquet", "test.parquet"])) == {}


def test_shards_of_labels_are_left_aside():
    for name, rows in (("train", texts.documents("gpt2")[:100]), ("val", texts.documents("gpt2")[100:140])):
        write_pair(f"data/{name}_text_document", rows, "int32")
        write_pair(f"data/{name}_text_label_document", [[-100] * 20 + row[20:] for row in rows], "int32")
    report = shardlens.check("data")
    assert (leaks(report), [it for shard in report.shards for it in shard.not_checked if "training data" in it]) == (
        {},
        [],
    )


def test_short_documents_and_a_shared_prompt_are_no_leak():
    prompt, thanks = texts.encoded("gpt2", [texts.prose()[0][:300], "Thank you very much."])
    for name, some in (("train", texts.documents("gpt2")[1:100]), ("val", texts.documents("gpt2")[100:140])):
        write_pair(f"data/{name}", rows_of([it for row in some for it in (prompt, row, thanks)], 512), documents=[0])
    assert leaks(shardlens.check("data")) == {}


def test_a_run_says_itself_which_shards_are_held_out():
    write_pair("web", texts.documents("gpt2")[:100])
    write_pair("books", texts.documents("gpt2")[90:140])
    run = shardlens.preflight(trainers.script("--train-data-path web --valid-data-path books"))
    assert [faults(shard) for shard in run.shards] == [[], ["split-leak"]]
    run = shardlens.preflight(trainers.script("--train-data-path web --valid-data-path ./web"))
    assert [it.severity for it in run.findings if it.code == "split-leak"] == ["note"]
    run = shardlens.preflight(trainers.script("--data-path web --split 90,10,0"))
    assert "split-leak" not in [it.code for it in run.findings]
