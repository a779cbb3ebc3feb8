"""`stats` and `search`."""

import os
import re
from collections import Counter

import numpy as np
import pytest

import shardlens
from shardlens.analysis import placements, search
from support import texts
from support.shards import joined, read_pair, rows_of, shared, write_litpkds, write_pair

EXTRA = ["function", "a function, malfunctions", "(function)\nfunction", *texts.OTHER_LANGUAGES]


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(search, "_PART_TOKENS", 777)


@pytest.mark.parametrize("name", ["gpt2", "llama2"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("query", ["function", "unctio", "of the", "q", "明月", "ص", "is not in this text"])
def test_every_occurrence_is_found(name, packed, query):
    documents = EXTRA + texts.prose()[:50]
    rows = texts.encoded(name, documents)
    stream = joined(rows)
    write_pair("a", [stream[start : start + 16] for start in range(0, len(stream), 16)] if packed else rows)
    found = shardlens.search("a", query, name, limit=30)
    assert found.count == sum(text.count(query) for text in documents)
    assert len(found.matches) == min(found.count, 30)
    assert all(query in match.parts[1] and "".join(match.parts) == match.context for match in found.matches)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
@pytest.mark.parametrize("query", ["function", "a function, mal", "e", "明月", "!"])
def test_the_compiled_loop_finds_the_same(monkeypatch, dtype, query):
    pytest.importorskip("numba")
    documents = EXTRA + texts.prose()[:50]
    write_pair("a", texts.encoded("gpt2", documents), dtype=dtype)
    expected = shardlens.search("a", query, "gpt2", limit=500)
    monkeypatch.setattr(placements, "WORTHWHILE_TOKENS", 0)
    found = shardlens.search("a", query, "gpt2", limit=500)
    assert (found.count, found.matches) == (sum(text.count(query) for text in documents), expected.matches)


def test_a_run_of_ids_and_where_it_lies(cli, healthy):
    run = read_pair(healthy)[0][17][20:32]
    first = cli("search", healthy, ", ".join(map(str, run)), "--ids", "--json").json["matches"][0]
    assert (first["sequence"], first["offset"]) == (17, 20)


def test_a_match_does_not_cross_from_one_document_into_the_next():
    write_pair("a", [*texts.documents("gpt2")[:9], *texts.reference("gpt2")[0](["ends with foo", "bar starts"])])
    assert shardlens.search("a", "foobar", "gpt2").count == 0


def test_a_match_crosses_rows_that_overlap():
    folder = shared("fixtures", "delphi")
    text = shardlens.show(folder, "opt").sequences[0].decodings[0].text[-20:]
    following = shardlens.show(folder, "opt", seq=1, offset=2, max_tokens=4).sequences[0].decodings[0].text
    assert [match.sequence for match in shardlens.search(folder, text + following, "opt").matches] == [0]


def test_stats_agree_with_a_plain_count(healthy):
    rows = read_pair(healthy)[0]
    lengths, counts = np.array([len(row) for row in rows]), Counter(joined(rows))
    found = shardlens.stats(healthy, seq_len=256, batch_size=4).shards[0]
    assert [found.lengths[key] for key in ("min", "median", "max")] == [
        lengths.min(),
        np.median(lengths),
        lengths.max(),
    ]
    assert [(token.id, token.count) for token in found.most_frequent[:5]] == counts.most_common(5)
    assert (found.unused_ids, found.special_tokens[0].count) == (50257 - len(counts), 120)
    assert found.bytes_per_token == pytest.approx(
        len("".join(texts.prose()[:120]).encode()) / (lengths.sum() - 120), abs=1e-3
    )
    assert found.training.steps_packed == lengths.sum() // 1024
    assert found.training.truncated_share == pytest.approx(np.maximum(lengths - 256, 0).sum() / lengths.sum(), abs=1e-4)


def test_documents_in_packed_rows_lie_between_the_end_marks():
    documents = texts.documents("opt")[:60]
    found = shardlens.stats(write_pair("a", rows_of(documents, 32), documents=[0])).shards[0]
    assert (found.documents, found.lengths["max"], found.document_lengths["max"]) == (
        None,
        32,
        max(map(len, documents)),
    )


def test_two_shards_differ_where_their_texts_do(healthy):
    code = write_pair("code", texts.encoded("gpt2", texts.code()))
    assert " self" in [shift.text for shift in shardlens.stats([healthy, code]).differences]


@pytest.mark.parametrize("name", ["t5", "bert-uncased", "llama2", "gpt2"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("query", [" the ", " the", "the ", " of the ", " "])
def test_spaces_at_the_ends_of_a_query_count(name, packed, query):
    words = ["the", "other", "of", "theme", "bathe", "cat", "runs"]
    rng = np.random.default_rng(1)
    documents = [" ".join(rng.choice(words, 30)) for _ in range(40)]
    rows = texts.encoded(name, documents)
    write_pair("a", rows_of(rows, 16, keep_last=True) if packed else rows)
    expected = sum(len(re.findall(f"(?={query})", text)) for text in documents)
    assert shardlens.search("a", query, name).count == expected


def test_a_query_that_the_tokenizer_changes_is_shown_as_it_was_counted():
    path = write_pair("a", texts.documents("bert-uncased")[:40])
    assert "writes this text as “the ”" in " ".join(shardlens.search(path, "The\n").notes)


@pytest.mark.parametrize(("stored", "tokenizer", "words"), [("<u2", "t5", "not from t5"), (">u2", "gpt2", "order")])
def test_a_count_of_misread_ids_comes_with_a_warning(cli, healthy, stored, tokenizer, words):
    texts.reference(tokenizer)
    np.array(joined(read_pair(healthy)[0]), stored).tofile("healthy.bin")
    assert words in cli("search", healthy, "exception", "-t", tokenizer).err
    assert words in shardlens.stats(healthy, tokenizer).warnings[0]


def test_reading_on_leaves_out_what_each_packed_row_starts_with():
    stream = joined(rows := texts.documents("opt")[:30])
    write_pair("a", [[2, *stream[start : start + 32]] for start in range(0, len(stream) - 32, 31)])
    shown = shardlens.show("a", "opt", seq=3, offset=-999, max_tokens=2 * len(rows[0]), read_on=True).sequences[0]
    assert shown.decodings[0].text.startswith(f"</s>{texts.prose()[0]}")


def test_reading_on_stops_at_the_end_of_an_indexed_document():
    first, second = texts.documents("gpt2")[:2]
    write_pair("a", [first[:9], first[9:20], first[20:], second], documents=[0, 3, 4])
    assert shardlens.show("a", "gpt2", seq=1, offset=-999, read_on=True).sequences[0].ids == tuple(first)


def test_a_file_that_is_replaced_with_its_size_and_time_is_read_anew(healthy):
    rows, before = read_pair(healthy)[0], os.stat(healthy)
    assert shardlens.stats(healthy).total.lengths["max"] == max(map(len, rows))
    stream, times = joined(rows), os.stat("healthy.bin").st_mtime_ns
    write_pair("healthy", [stream[:-119], *([token] for token in stream[-119:])])
    os.utime(healthy, ns=(0, before.st_mtime_ns))
    os.utime("healthy.bin", ns=(0, times))
    assert shardlens.stats(healthy).total.lengths["max"] == len(stream) - 119


def test_a_space_at_the_start_of_a_later_file_of_a_series_is_the_text_s_own():
    stream = joined(texts.encoded("t5", ["the cat and the dog and the bird"] * 300))
    write_litpkds("data/a", stream, 101, fill=1)
    assert shardlens.search("data", " the", "t5").count == 600


def test_a_match_crosses_the_sentences_of_a_document():
    first, second = texts.documents("gpt2")[:2]
    write_pair("a", [first[:9], first[9:], second], documents=[0, 2, 3])
    assert [match.sequence for match in shardlens.search("a", first[5:15]).matches] == [0]


def test_reading_on_crosses_the_files_of_a_series():
    write_litpkds("data/a", stream := joined(texts.documents("gpt2")[:30]), 1000, fill=50256)
    shown = shardlens.show("data", "gpt2", seq=2, offset=-5, max_tokens=1010, read_on=True)
    assert shown.sequences[0].ids == tuple(stream[1995:3005])
