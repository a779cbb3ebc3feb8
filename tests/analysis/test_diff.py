import random
from collections import Counter

import pytest

import shardlens
from support import corpora, labelled, texts
from support.shards import joined, rows_of, write_pair


@corpora.cases(3)
def test_it_counts_what_plain_python_counts(seed, layout, tokenizer, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    rng, contents = random.Random(seed), corpora.short_texts(seed, 140)
    ours, theirs = contents[:120], contents[:120]
    for _ in range(seed % 3 * 4):
        at = rng.randrange(len(theirs))
        theirs[at : at + rng.randrange(2)] = rng.choices(contents, k=rng.randrange(2))
    if seed % 4 == 1:
        rng.shuffle(theirs)
    other = rng.choice([tokenizer, "gpt2"])
    a, b = (
        corpora.write("a", ours, tokenizer, layout),
        corpora.write("b", theirs, other, rng.choice([*corpora.LAYOUTS])),
    )
    found = shardlens.diff(a.path, b.path, tokenizer, other_tokenizer=other)
    only = [(Counter(ours) - Counter(theirs)).total(), (Counter(theirs) - Counter(ours)).total()]
    assert [found.only_a, found.only_b] == only
    same = ["same-text"] if other != tokenizer else ["same-ids", "same-documents"][ours != theirs :]
    assert found.relation in (["different"] if any(only) else same)
    if any(only):
        at = next(n for n, pair in enumerate(zip([*ours, 0], [*theirs, 1], strict=False)) if pair[0] != pair[1])
        assert found.first_difference.document == at
        assert at == len(ours) or ours[at][:40] in found.first_difference.a.text
        assert all(any(it.text[:40] in text for text in set(ours)) for it in found.a.examples)


@pytest.mark.parametrize("format", ["megatron", "fairseq", "llmc", "datatrove", "parquet", "flat", "arrow", "mds"])
def test_it_verifies_a_conversion(cli, healthy, format):
    done = cli(
        "convert",
        healthy,
        "-o",
        "out",
        "--format",
        format,
        "--dtype",
        "uint32" if format in ("llmc", "datatrove") else "int32",
    )
    words = next(line for line in done.out.splitlines() if "shardlens diff" in line).split("shardlens ")[1].split()
    outcome = cli(*words, "--json")
    expected = "same-documents" if format in ("llmc", "flat") else "same-ids"
    assert (outcome.status, outcome.json["relation"], outcome.json["first_difference"]) == (0, expected, None)


def test_a_shards_own_side_files_are_no_reason_for_doubt(healthy):
    shardlens.convert(healthy, "out/a", "datatrove")
    assert shardlens.diff(healthy, "out").warnings == ()


def test_a_shuffle_has_the_same_documents_however_its_marks_are_read(healthy):
    shardlens.select(healthy, "out", format="llmc", shuffle=True)
    assert shardlens.diff(healthy, "out.bin").relation == "same-documents"


def test_it_verifies_a_retokenization(cli, healthy):
    texts.reference("llama2")
    assert "shardlens diff" in cli("retokenize", healthy, "-o", "out", "--from", "gpt2", "--to", "llama2").out
    outcome = cli("diff", healthy, "out")
    assert (outcome.status, outcome.out.partition(":")[0]) == (0, "same-text")


CHANGES = {
    "B has BOS before each document (id 1)": lambda rows: [[1, *row] for row in rows],
    "A has the end mark after each document": lambda rows: [row[:-1] for row in rows],
    "B has one more of the end mark": lambda rows: [[*row, 2] for row in rows],
    "B is A cut at 200 tokens.": lambda rows: [row[:200] for row in rows],
    "B is A cut at 201 tokens.": lambda rows: [[*row[:-1][:200], 2] for row in rows],
    "B is A cut at 150 tokens, and without 1 document.": lambda rows: [row[:150] for row in rows[1:]],
    "B is A without 2 documents, order aside.": lambda rows: rows[:7] + rows[9:],
    "A is B without 3 repeats": lambda rows: rows + rows[:3],
    "B is A, but ends within its last document": lambda rows: rows_of(rows, 2048),
    "differ only in their marks": lambda rows: [rows[0][:-1], *rows[1:]],
    "make up other documents": lambda rows: [rows[0] + rows[1][:5], rows[1][5:], *rows[2:]],
}


@pytest.mark.parametrize("line", CHANGES)
def test_a_systematic_difference_is_named(cli, line):
    rows = texts.documents("llama2")[:100]
    outcome = cli("diff", write_pair("a", rows), write_pair("b", CHANGES[line](rows)))
    assert (outcome.status, line in outcome.out.splitlines()[0]) == (1, True), outcome.out


def test_one_changed_id_is_shown_on_both_sides_and_given_no_cause():
    rows = [list(row) for row in texts.documents("gpt2")[:100]]
    a, rows[12][30] = write_pair("a", rows), texts.reference("gpt2")[0]([" zebra"])[0][0]
    found = shardlens.diff(a, write_pair("b", rows))
    assert (found.only_a, found.only_b, found.first_difference.document) == (1, 1, 12)
    assert ("no systematic way" in found.summary, found.first_difference.a.text != found.first_difference.b.text) == (
        True,
        True,
    )


@pytest.mark.parametrize("changed", [2, 100])
def test_the_same_text_may_be_split_otherwise_and_in_another_order(changed):
    contents, encode = corpora.short_texts(0, 100), texts.reference("gpt2")[0]
    rows = texts.encoded("gpt2", contents)
    split = [[*joined(encode([*text[:9], text[9:]])), 50256] for text in contents[:changed]]
    assert (
        shardlens.diff(write_pair("a", rows), write_pair("b", [*split, *rows[changed:]][::-1])).relation == "same-text"
    )


def test_the_same_sentences_in_other_documents_are_a_difference():
    rows, table = texts.documents("gpt2")[:100], range(0, 101, 2)
    found = shardlens.diff(
        write_pair("a", rows, documents=table), write_pair("b", rows[1:] + rows[:1], documents=table)
    )
    assert (found.relation, found.only_a) == ("different", 50)


def test_a_lossy_tokenizer_is_named_as_the_cause():
    contents = corpora.short_texts(0)
    found = shardlens.diff(corpora.write("a", contents).path, corpora.write("b", contents, "bert-uncased").path)
    assert (found.relation, "only in letter case" in found.summary) == ("different", True)


@pytest.mark.parametrize("layout", ["parquet", "neox", "datatrove"])
def test_labels_are_compared_too(tmp_path, layout):
    rows = texts.documents("gpt2")[:80]

    def written(name, writer, longer):
        (tmp_path / name).mkdir()
        prompts = [9 + (number in longer) for number in range(80)]
        labels = [[-100] * n + row[n:] for n, row in zip(prompts, rows, strict=True)]
        return labelled.WRITERS[writer](name, {"input_ids": rows, "labels": labels})

    a = written("a", "parquet", ())
    assert shardlens.diff(a, written("b", layout, ())).relation == "same-ids"
    found = shardlens.diff(a, written("c", layout, (4, 9)))
    assert (found.relation, found.first_difference.document) == ("different", 4)
    assert "other tokens are trained in 2 documents" in found.summary
    assert "Only A says which tokens are trained." in shardlens.diff(a, write_pair("d", rows)).notes


def test_ids_of_no_known_tokenizer_are_compared_as_ids(own_tokenizer):
    rows = own_tokenizer[1](texts.prose()[:100])
    a = write_pair("a", rows)
    shardlens.convert(a, "flat", "flat")
    assert shardlens.diff(a, "flat.bin").relation == "same-documents"
    found = shardlens.diff(a, write_pair("b", rows[:0:-1]))
    assert (found.only_a, found.only_b, found.a.examples[0].document) == (1, 0, 0)
    assert any("only ids were compared" in note for note in found.notes)
