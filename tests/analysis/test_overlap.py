import csv
import gzip
import io
import json
import random
import re
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import ShardlensError
from support import corpora, texts
from support.shards import rows_of, write_jsonl, write_pair

QUESTION = "A farmer packs seven crates of plums every morning, and sells four of them at the market before noon."
LICENCE = "Permission is hereby granted, free of charge, to any person obtaining a copy of this software and its files."


@pytest.fixture(params=["numpy", "kernel"])
def engine(request, monkeypatch):
    if request.param == "kernel":
        pytest.importorskip("numba")
    monkeypatch.setattr("shardlens.analysis.overlap.kernel.WORTHWHILE_TOKENS", 0 if request.param == "kernel" else 1e30)


def found_in(contents, items, tokenizer="gpt2", **options):
    data = corpora.write("data", contents, tokenizer)
    write_jsonl("items.jsonl", [item if isinstance(item, dict) else {"text": item} for item in items])
    return shardlens.overlap(data.path, "items.jsonl", tokenizer, **options)


def pairs(found):
    return [(match.item, match.document) for match in found.matches]


def disguised(words, rng):
    return "".join(rng.choice([word, word.upper()]) + rng.choice([" ", "  ", ", ", "\n", " - "]) for word in words)


@corpora.cases(2)
def test_it_finds_what_plain_python_finds(seed, layout, tokenizer, engine, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    rng, (contents, strangers) = random.Random(seed), (corpora.short_texts(seed, 200)[it::2] for it in (0, 1))
    size, items = rng.choice([8, 13]), strangers[:20]
    for _ in range(40):
        words = corpora.words_of(rng.choice(contents))
        start = rng.randrange(len(words) - 6)
        piece = words[start : start + rng.choice([6, size - 1, size, size + 1, 40])]
        items.append(disguised([*["zyx"] * rng.choice([0, 9]), *piece], rng))
    data = corpora.write("data", contents, tokenizer, layout)
    write_jsonl("items.jsonl", [{"text": item} for item in items])
    found = shardlens.overlap(data.path, "items.jsonl", tokenizer, words=size)
    every = ((n, text, corpora.longest_shared(item, text, size)) for n, item in enumerate(items) for text in contents)
    expected = [match for match in every if match[2]]
    assert (found.items, found.found, found.documents) == (60, len({it[0] for it in expected}), len(contents))
    assert [(it.item, it.words) for it in found.matches] == [(item, words) for item, _, words in expected]
    for match, (_, text, _) in zip(found.matches, expected, strict=True):
        assert match.text in text
        assert corpora.words_of(match.text) == corpora.words_of(match.in_item.marked)
        if layout != "fitted":  # the library counts those by their rows
            start = shardlens.open_dataset(match.path, tokenizer).text(match.document)
            assert start
            assert text.startswith(start)


@corpora.cases(1)
def test_the_items_may_be_shards_under_another_tokenizer(seed, layout, tokenizer):
    contents = corpora.short_texts(seed, 160)
    training = corpora.write("train", contents[:100], "opt", "packed")
    held_out = corpora.write("valid", contents[90:], tokenizer, layout)
    found = shardlens.overlap(training.path, held_out.path)
    expected = [
        (n, at) for n, it in enumerate(contents[90:]) for at in range(100) if corpora.longest_shared(it, contents[at])
    ]
    assert (found.items, pairs(found)) == (70, expected)


@pytest.mark.parametrize("tokenizer", ["gpt2", "llama2", "xlmr", "bert-uncased"])
@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("Don't ask the well-known e-mail about 1,000 cats", "dont ask the wellknown email about 1000 cats"),
        ("dont ask the wellknown email about 1000 cats", "Don ' t ask the well - known e mail about 1 000 cats!"),
        ("Die Straße zum ﬁnsteren Café", unicodedata.normalize("NFD", "DIE STRASSE ZUM FINSTEREN CAFÉ")),
        ("Съешь же ещё этих мягких булок", "СЪЕШЬ ЖЕ ЕЩЁ ЭТИХ МЯГКИХ БУЛОК"),
        ("ılık bir İstanbul günü", "ILIK BİR İSTANBUL GÜNÜ"),
        ("나는 오늘 아침에 학교에 간다", "나는 오늘 아침에, 학교에 간다."),
    ],
)
def test_case_punctuation_and_spacing_do_not_count(written, asked, tokenizer, engine):
    contents = corpora.short_texts(0, 30)
    contents[7] += f" {written}. {contents[8]}"
    assert pairs(found_in(contents, [asked, asked + " more"], tokenizer)) == [(0, 7)]


@pytest.mark.parametrize("tokenizer", ["gpt2", "llama2", "xlmr"])
def test_where_there_are_no_spaces_a_character_is_a_word(tokenizer, engine):
    poem = re.sub(r"\W", "", texts.OTHER_LANGUAGES[0])
    contents = [*corpora.short_texts(0, 30), f"他说{texts.OTHER_LANGUAGES[0]}"]
    found = found_in(contents, [f"前言{poem[3:16]}后记", f"前言{poem[3:15]}后记", poem[5:9]], tokenizer)
    assert [(it.item, it.document, it.words) for it in found.matches] == [(0, 30, 13), (2, 30, 4)]


def test_a_run_is_not_found_inside_words_or_across_documents(engine):
    first, second = QUESTION[:50], QUESTION[50:]
    contents = [*corpora.short_texts(0, 30), first, second, "a zebrafish swims", "one subzebra swims"]
    assert pairs(found_in(contents, [QUESTION, "a zebra", "zebra swims", "Zebrafish"])) == [(3, 32)]


def test_the_kernel_agrees_on_any_bytes(monkeypatch):
    """Random ids split characters everywhere, and make bytes that are no UTF-8."""
    pytest.importorskip("numba")
    rng, alphabet = random.Random(0), "aé\u0301ß ¼한が字ก\u0e34\u00ad\u200d,İ𠀀😀\0ǆ"
    strange = ["".join(rng.choices(alphabet, k=40)) for _ in range(100)]
    rows = [[*row[:-1], *rng.choices(range(256), k=60), 50256] for row in texts.encoded("gpt2", strange)]
    path, results = write_pair("data", [*rows, *texts.documents("gpt2")[:150]]), []
    write_pair("items", rows)
    for tokens in (0, 1e30):
        monkeypatch.setattr("shardlens.analysis.overlap.kernel.WORTHWHILE_TOKENS", tokens)
        results.append(shardlens.overlap(path, "items", "gpt2", words=5, other_tokenizer="gpt2"))
    assert results[0] == results[1]
    assert {(n, n) for n in range(100)} <= set(pairs(results[0]))


def test_boilerplate_is_set_apart_and_counted():
    contents = [f"{LICENCE} {text}" for text in corpora.short_texts(0, 60)]
    contents[5] += f" {QUESTION}"
    own_start = " ".join(contents[9].removeprefix(LICENCE).split()[:3])
    items = [f"{LICENCE} {own_start} and nothing else that any document has", f"{LICENCE} {QUESTION}", "unseen words"]
    found = found_in(contents, items)
    assert (pairs(found), found.boilerplate_items, found.boilerplate) == ([(1, 5)], (0,), len(LICENCE.split()) - 12)
    assert [(it.text, it.documents) for it in found.boilerplate_examples] == [(LICENCE.removesuffix("."), 60)]
    assert (found_in(contents, items, boilerplate=60).count, found_in(contents, items, boilerplate=59).count) == (
        120,
        1,
    )


def test_a_short_field_counts_only_as_an_items_main_text():
    contents = [*corpora.short_texts(0, 30), "Who painted the old bridge? It was in Paris, so B."]
    items = [
        {"id": "q1", "question": "Who painted the old bridge?", "answer": "Turner"},
        {"id": "q2", "question": "Where does the river Seine flow?", "answer": "Paris", "letter": "B"},
    ]
    assert pairs(found_in(contents, items)) == [(0, 30)]
    assert pairs(found_in(contents, items, keys=["answer"])) == [(1, 30)]
    with pytest.raises(ShardlensError, match="no text under 'prompt': its keys are id, question, answer, letter"):
        found_in(contents, items, keys=["prompt"])


def test_a_question_is_found_beside_longer_fields_unless_any_quiz_could_ask_it():
    asked = ["Which gas do plants absorb from the air?", "Which of the following is true?", "Who wrote Middlemarch?"]
    items = [{"question": it, "answer": QUESTION} for it in asked]
    items.append({"id": "a-very-long-identifier-indeed", "q": asked[2]})
    found = found_in([*corpora.short_texts(0, 30), *asked], items)
    assert (pairs(found), "is in 2 items" in " ".join(found.notes)) == ([(0, 30), (3, 32)], True)


def test_many_digits_are_not_one_number(engine):
    contents = [*corpora.short_texts(0, 30), "It cost $1,000,000,000,000 in all", "1 0 0 0 0 0 0 0 0 0 0 0 0"]
    assert pairs(found_in(contents, [str([1] + [0] * 12)])) == [(0, 31)]


def test_a_guess_at_a_tiny_shards_tokenizer_is_a_warning(healthy):
    write_pair("tiny", texts.encoded("neox", [" ".join(texts.prose()[0].split()[:14])]))
    assert "too short to show its tokenizer" in shardlens.overlap(healthy, "tiny").warnings[0]
    assert shardlens.overlap(healthy, "tiny", other_tokenizer="neox").found == 1


RECORDS = [{"id": "a", "question": "Nothing of this, at all; is there"}, {"id": "b", "question": QUESTION}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def sheet(delimiter, header=True):
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(
        [RECORDS[0]] * header + [it.values() for it in RECORDS]
    )
    return out.getvalue()


FILES = {
    "b.jsonl": LINES,
    "b.JSONL": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "b.jsonl.gz": gzip.compress(LINES.encode()),
    "lines.json": LINES,
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"name": "x", "examples": RECORDS}),
    "splits.json": json.dumps({"dev": RECORDS[:1], "test": RECORDS[1:]}),
    "by-id.json": json.dumps({it["id"]: it for it in RECORDS}),
    "nested.jsonl": "".join(
        json.dumps({"at": [1, 2], "turns": [{"content": it["question"]}]}) + "\n" for it in RECORDS
    ),
    "b.csv": sheet(","),
    "excel.csv": "\ufeff" + sheet(";"),
    "stated.csv": "sep=|\r\n" + sheet("|"),
    "bare.csv": sheet(",", header=False),
    "one.csv": f"question\nnothing of it\n{QUESTION}\n",
    "b.tsv": sheet("\t"),
    "quote.tsv": f'a\t"Nothing of this, at all; is there\nb\t{QUESTION}\n',
    "b.txt": f"\n{RECORDS[0]['question']}\r\n\r\n{QUESTION}",
    "questions": f"{RECORDS[0]['question']}\n{QUESTION}\n",
    "folder/b.jsonl": LINES,
}


@pytest.mark.parametrize("name", [*FILES, "b.parquet"])
def test_a_benchmark_is_read_as_people_have_it(name):
    Path(name).parent.mkdir(exist_ok=True)
    if content := FILES.get(name):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    else:
        pq.write_table(pa.Table.from_pylist([{**it, "span": [3, 4]} for it in RECORDS]), name)
    data = corpora.write("data", [*corpora.short_texts(0, 30), QUESTION])
    found = shardlens.overlap(data.path, Path(name).parts[0])
    assert (found.items, pairs(found)) == (2, [(1, 30)])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.jsonl", LINES.encode() + b'{"cut', "line 3, is not JSON"),
        ("b.jsonl", b"[" * 100_000, "nested deeper"),
        ("b.txt", QUESTION.encode("utf-16"), "--encoding"),
        ("b.txt", b"\n?!\n", "no words"),
        ("b.csv", b"", "no words"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(cli, healthy, name, content, cause):
    Path(name).write_bytes(content)
    outcome = cli("overlap", healthy, "--with", name)
    assert (outcome.status, cause in outcome.err) == (2, True), outcome.err


def test_the_command_exits_with_1_and_lists_every_item_first(cli):
    contents = [*corpora.short_texts(0, 30), *[QUESTION] * 5, LICENCE]
    data = corpora.write("data", contents)
    Path("b.txt").write_text(f"{QUESTION}\n{LICENCE}\n")
    outcome = cli("overlap", data.path, "--with", "b.txt", "--json", "--limit", 3)
    assert (outcome.status, outcome.json["found"], outcome.json["count"]) == (1, 2, 6)
    assert [(it["item"], it["document"]) for it in outcome.json["matches"]] == [(0, 30), (0, 31), (1, 35)]
    assert "Found 2 of 2 items" in cli("overlap", data.path, "--with", "b.txt").out
    Path("b.txt").write_text("none of these words are there")
    assert cli("overlap", data.path, "--with", "b.txt").status == 0


def test_ids_that_are_misread_get_no_all_clear(cli, healthy):
    texts.reference("neox")
    Path("b.txt").write_text(texts.prose()[0])
    outcome = cli("overlap", healthy, "--with", "b.txt", "-t", "neox")
    assert (outcome.status, "tokenizer-mismatch" in outcome.err) == (2, True)


def test_rows_that_repeat_an_id_and_start_with_bos_are_joined():
    contents = corpora.short_texts(0, 60)
    stream = [token for row in rows_of(texts.encoded("llama2", contents), 10**6, True) for token in row]
    write_pair("data", [[1, *stream[at : at + 31]] for at in range(0, len(stream) - 31, 30)], documents=[0])
    Path("b.txt").write_text(contents[20])
    match = next(it for it in shardlens.overlap("data", "b.txt", "llama2").matches if it.document == 20)
    assert match.words == len(corpora.words_of(contents[20]))
