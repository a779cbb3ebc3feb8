import json
import re
from pathlib import Path

import pytest

import shardlens
from support import corpora, texts
from support.shards import joined, read_jsonl, read_pair, write_pair

PATTERNS = [r"\b[Tt]he \w+ing\b", r"^\w+", r"(?i)OBJECTS?\b", r"\d+|\.$", r"x*"]


@corpora.cases(1)
def test_it_matches_as_python_does(seed, layout, tokenizer, monkeypatch):
    corpora.make_parts_small(monkeypatch)
    contents, pattern = corpora.short_texts(seed), PATTERNS[seed % len(PATTERNS)]
    data = corpora.write("data", contents, tokenizer, layout)
    found = shardlens.search(data.path, pattern, tokenizer, regex=True, limit=60)
    expected = [match for text in contents for match in re.findall(pattern, text, re.ASCII) if match]
    assert (found.count, [match.parts[1] for match in found.matches]) == (len(expected), expected[:60])
    for match in found.matches[::6]:
        shown = shardlens.show(match.path, tokenizer, seq=match.sequence, offset=match.offset, max_tokens=1)
        assert match.parts[1][0] in json.dumps(shardlens.to_json(shown))


@corpora.cases(1)
@pytest.mark.parametrize("how", ["text", "ignore_case", "json"])
def test_select_drops_just_the_documents_that_a_search_found(seed, layout, tokenizer, how, monkeypatch, cli):
    corpora.make_parts_small(monkeypatch)
    contents = corpora.short_texts(seed)
    data, query = corpora.write("data", contents, tokenizer, layout), "the "
    if how == "json":
        Path("list").write_text(cli("search", data.path, query, "-t", tokenizer, "--json", "--limit", 9999).out)
    else:
        shardlens.search(data.path, query, tokenizer, ignore_case=how == "ignore_case", save="list", limit=1)
    shardlens.select(data.path, "out/a", drop_documents="list", tokenizer=tokenizer, format="datatrove")
    kept = (
        row
        for row, text in zip(data.documents, contents, strict=True)
        if query not in (text.lower() if how == "ignore_case" else text)
    )
    assert corpora.between_marks(joined(corpora.stored_rows("out/a")), data.end_mark) == list(kept)


def test_ignoring_case_holds_in_any_script_and_takes_the_text_as_it_is(cli):
    contents = [*corpora.short_texts(0, 30), "Ёлка (1+1) стоит", "ёЛКА (1+1)", "ёлка 11"]
    data = corpora.write("data", contents)
    outcome = cli("search", data.path, "ЁЛКА (1+1)", "--ignore-case", "--json", "--save", "list.jsonl")
    assert [(it["sequence"], it["offset"]) for it in outcome.json["matches"]] == [(30, 0), (31, 0)]
    assert [it.get("document") for it in read_jsonl("list.jsonl")] == [None, 30, 31]
    assert "know only ASCII letters" in cli("search", data.path, r"\bёлка\b", "--regex").err
    assert "already exists" in cli("search", data.path, "x", "--save", "list.jsonl").err
    assert "is an input" in cli("search", data.path, "x", "--save", data.path, "--overwrite").err
    assert read_pair(data.path)[0] == data.documents


def test_a_match_is_placed_at_its_first_token():
    rows = texts.encoded("llama2", [*corpora.short_texts(0, 30), "été 春眠 and zebra 42"])
    (match,) = shardlens.search(write_pair("data", [[1, *row] for row in rows]), r"zebra \d+", regex=True).matches
    before = len(texts.reference("llama2")[0](["été 春眠 and"])[0])
    assert (match.sequence, match.offset, match.tokens) == (30, 1 + before, len(rows[30]) - before - 1)


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(?=a)", "a{1001}", "\udcff"])
def test_a_bad_pattern_is_refused(cli, healthy, pattern):
    outcome = cli("search", healthy, pattern, "--regex")
    assert (outcome.status, "not a regular expression" in outcome.err) == (2, True)


def test_a_pattern_that_would_backtrack_for_ever_ends():
    data = corpora.write("data", [*corpora.short_texts(0, 30), "a" * 5000 + "!"])
    assert shardlens.search(data.path, "^(a+)+$", regex=True).count == 0
