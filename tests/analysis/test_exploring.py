"""`stats` and `search`."""

from collections import Counter

import numpy as np
import pytest

import shardlens
from shardlens.analysis import search
from support import texts
from support.shards import joined, read_pair, rows_of, shared, write_pair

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
