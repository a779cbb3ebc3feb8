"""The figures of `stats` follow from a dataset's conventions, or there are none."""

import os
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens.analysis import documents as measuring
from shardlens.commands.lengths import length_distributions
from support import texts
from support.shards import joined, padded, rows_of, write_litpkds, write_pair
from tokenizers import Tokenizer


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(measuring, "_PART_TOKENS", 1111)
    monkeypatch.setattr(measuring, "_SAMPLED_TOKENS", 2000)


def short(name="gpt2", count=150):
    return [row for row in texts.documents(name) if len(row) < 700][:count]


def figures(documents):
    lengths = list(map(len, documents))
    return {"min": min(lengths), "median": np.median(lengths), "max": max(lengths), "mean": round(np.mean(lengths), 2)}


def measured(found):
    return {key: found.document_lengths[key] for key in ("min", "median", "max", "mean")}


def bare(rows):
    np.array(joined(rows), "<u2").tofile("data/a.bin")


def filled_up(rows):
    *full, last = rows_of(rows, 2048, keep_last=True)
    write_pair("data/a", [*full, last + [50256] * (2048 - len(last))])


def with_a_repeated_id(rows):
    stream = joined(rows)
    write_pair("data/a", [stream[start : start + 65] for start in range(0, len(stream) - 1, 64)])


def best_fit(documents):
    rows = [[]]
    for document in documents:
        if row := next((row for row in rows if row and len(row) + len(document) <= 1024), None):
            row += document
        else:
            rows.append(list(document))
    return rows[1:]


def merged(rows):
    write_pair("data/a", [*rows_of(rows[:90], 128, keep_last=True), *rows_of(rows[90:], 128, keep_last=True)])


WRITERS = {
    "best fit": lambda rows: write_pair("data/a", best_fit(rows)),
    "best fit, padded": lambda rows: write_pair("data/a", padded(best_fit(rows), 0, 1024)),
    "two packed ones merged": merged,
    "bare, padded with !": lambda rows: bare(padded(rows, 0, 700)),
    "bare, padded with the end mark": lambda rows: bare(padded(rows, 50256, 700)),
    "bare, padded on the left": lambda rows: bare(padded(rows, 50257, 700, left=True)),
    "packed": lambda rows: write_pair("data/a", rows_of(rows, 64, keep_last=True)),
    "bare": bare,
    "filled up": filled_up,
    "overlapping": with_a_repeated_id,
    "padded with !": lambda rows: write_pair("data/a", padded(rows, 0, 700)),
    "padded with the end mark": lambda rows: write_pair("data/a", padded(rows, 50256, 700)),
    "padded on the left": lambda rows: write_pair("data/a", padded(rows, 50257, 700, left=True)),
    "a series": lambda rows: write_litpkds("data/a", joined(rows), 5000, fill=50256),
}


@pytest.mark.parametrize("layout", WRITERS)
def test_documents_are_as_long_as_they_were_before_packing_or_padding(layout):
    Path("data").mkdir()
    WRITERS[layout](rows := short())
    total = shardlens.stats("data", "gpt2", seq_len=700).total
    assert measured(total) == figures(rows)
    assert total.training.padding_share == pytest.approx(1 - len(joined(rows)) / (700 * len(rows)), abs=1e-4)
    sample = length_distributions("data", "documents").total
    assert sample.sampled == (layout != "a series")  # whose files are small
    assert sample.count == pytest.approx(len(rows), rel=0.3)
    assert set(sample.values.tolist()) <= set(map(len, rows))
    longest = length_distributions("data", "documents", sampled=False).total.longest[0]
    shown = shardlens.show(longest.path, "gpt2", seq=longest.sequence, offset=longest.offset, read_on=True)
    assert " ".join(map(str, max(rows, key=len)[:5])) in " ".join(map(str, shown.sequences[0].ids))
    decoded = [texts.prose()[texts.documents("gpt2").index(row)] for row in rows]
    for query in ("!", " of the"):
        assert shardlens.search("data", query, "gpt2").count == sum(text.count(query) for text in decoded)


def test_padding_is_no_text_although_its_id_is(healthy):
    plain, filled = (write_pair(name, rows) for name, rows in (("a", short()), ("b", padded(short(), 0, 700))))
    first, second = shardlens.stats([plain, filled]).shards
    assert (second.bytes_per_token, second.padding_tokens) == (first.bytes_per_token, 150 * 700 - first.tokens)


@pytest.mark.parametrize("strays", [0, 2])
def test_an_unusual_end_mark_gives_no_lengths_until_it_is_named(cli, strays):
    rows = [[*row[:-1], 50_257] for row in short()]
    for row in rows[40::60][:strays]:
        row[7] = 50_256
    write_pair("a", rows_of(rows, 64, keep_last=True))
    found = shardlens.stats("a", seq_len=64).total
    assert set(found.document_lengths.values()) == {None}
    assert (found.training.steps_packed, found.training.padding_share) == (len(joined(rows)) // 64, None)
    assert "--eos 50257" in cli("stats", "a", "--seq-len", 64).err
    assert measured(shardlens.stats("a", eos=50_257).total) == figures(rows)


@pytest.mark.parametrize("packed", [False, True])
def test_what_is_missing_from_a_cut_shard_is_not_counted(packed):
    rows = short()
    write_pair("a", rows_of(rows, 64) if packed else rows)
    os.truncate("a.bin", 2 * (kept := len(joined(rows[:50])) + 9))
    found = shardlens.stats("a")
    assert (measured(found.total), found.total.readable_tokens) == (figures(rows[:50]), kept)
    assert found.total.lengths["max"] == (64 if packed else figures(rows[:50])["max"])
    assert "is damaged" in found.warnings[0]


def test_the_total_of_a_folder_is_that_of_its_documents_in_one_shard(cli):
    for number in range(6):
        write_pair(f"data/part_{number}", short()[25 * number : 25 * number + 25])
    Path("data/more.db").write_bytes(b"SQLite format 3\0" + bytes(99))
    found, whole = (cli("stats", path, "--seq-len", 128, "--json").json for path in ("data", write_pair("a", short())))
    assert found["total"] | {"path": ""} == whole["shards"][0] | {"path": ""}
    assert (len(found["shards"]), "more.db" in found["warnings"][0]) == (6, True)
    assert "All 6 shards" in cli("stats", "data").out


def test_ids_of_two_tokenizers_are_not_added_up():
    found = shardlens.stats([write_pair(name, short(name)) for name in ("gpt2", "neox")])
    assert (found.total.most_frequent, found.total.unused_ids, found.total.sequences) == ((), None, 300)


@pytest.mark.parametrize("name", ["gpt2", "neox", "t5"])
def test_unused_ids_are_counted_over_the_vocabulary_alone(name):
    size = Tokenizer.from_file(texts.hub_file(name)).get_vocab_size()
    rows = [*short(name), [size + 7, *short(name)[0]]]
    found = shardlens.stats(write_pair("a", rows), name).total
    unused = set(range(size)) - set(joined(rows))
    assert (found.unused_ids, {token.id for token in found.never_used()}) == (len(unused), unused)


def test_a_sampled_shard_counts_in_the_total_by_its_size():
    write_pair("data/a", rows_of([row[:19] + row[-1:] for row in short()], 64))
    write_pair("data/b", rows_of(rows := short() * 20, 64))
    total = length_distributions("data", "documents").total
    assert total.summary()["mean"] == pytest.approx((len(joined(rows)) + 20 * 150) / (21 * 150), rel=0.15)


def test_one_misread_shard_among_many_is_named():
    for number in range(6):
        write_pair(f"data/part_{number}", short("neox" if number == 4 else "gpt2")[25 * number : 25 * number + 25])
    np.fromfile("data/part_2.bin", "<u2").astype(">u2").tofile("data/part_2.bin")
    assert [warning.split()[-1] for warning in shardlens.stats("data", "gpt2").warnings] == [
        "data/part_2.idx",
        "data/part_4.idx",
    ]


def test_conversations_are_not_cut_at_their_turns():
    rows = [joined(short()[start : start + 1 + start % 4]) for start in range(60)]
    found = shardlens.stats(write_pair("a", padded(rows, 0, 2816))).total
    assert (measured(found), "several end marks" in found.document_basis) == (figures(rows), True)


def test_a_chance_mark_makes_no_documents():
    stream = joined(row[:-1] for row in short())
    write_pair("a", rows_of([stream[:9999], [50256], stream[9999:]], 64))
    assert "too rare" in shardlens.stats("a").total.document_basis


def test_a_tiny_shard_has_its_neighbours_tokenizer_and_a_foreign_one_has_not(own_tokenizer):
    write_pair("data/a", short()), write_pair("data/b", [short()[0][:5]]), write_pair("data/deeper/c", short())
    found = shardlens.stats("data")
    assert (found.total.tokenizer, "1 subfolder" in found.notes[-1]) == ("gpt2", True)
    alone = shardlens.search("data/a", "exception").count
    write_pair("data/own", own_tokenizer[1](texts.prose()[:60]))
    assert (shardlens.stats("data").total.unused_ids, (found := shardlens.search("data", "exception")).count) == (
        None,
        alone,
    )
    assert "data/own" in found.warnings[0]
