"""The same documents in many layouts and packings, and plain Python to hold the answers against."""

import random
import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from support import tables, texts
from support.shards import joined, padded, read_pair, rows_of, write_pair

ROW = 256


@cache
def _passages():
    """The topics of Python's help repeat each other, and these don't."""
    words, seen, found = re.findall(r"[A-Za-z0-9']+[,.]?", " ".join(texts.prose())), set(), []
    rng, start = random.Random(0), 0
    while start < len(words) - 60:
        some, start = words[start : start + rng.randrange(20, 60)], start + 60
        runs = {tuple(words_of(" ".join(some[at : at + 8]))) for at in range(len(some) - 7)}
        found += [" ".join(some)] * seen.isdisjoint(runs)
        seen |= runs
    return found


def short_texts(seed, count=150):
    """Different ones, each of which fits a row."""
    return random.Random(seed).sample(_passages(), count)


def _pair(folder, documents, dtype):
    return write_pair(folder / "data", documents, dtype)


def _sentences(folder, documents, dtype):
    halves = [half for row in documents for half in (row[: len(row) // 2], row[len(row) // 2 :])]
    return write_pair(folder / "data", halves, dtype, documents=range(0, len(halves) + 1, 2))


def _shards(folder, documents, dtype):
    for number, some in enumerate(tables.shares(documents, 3)):
        write_pair(folder / f"data_{number}", some, dtype)
    return folder


def _packed(folder, documents, dtype):
    return write_pair(folder / "data", rows_of(documents, ROW, keep_last=True), dtype, documents=[0])


def _packed_shards(folder, documents, dtype):
    for number, some in enumerate(tables.shares(rows_of(documents, ROW, keep_last=True), 3)):
        write_pair(folder / f"data_{number}", some, dtype, documents=[0])
    return folder


def fitted_rows(documents, length=ROW):
    rows = [[]]
    for document in documents:
        rows += [[]] * (len(joined(rows[-1])) + len(document) > length)
        rows[-1] = [*rows[-1], document]
    return rows


def _fitted(folder, documents, dtype):
    return write_pair(folder / "data", padded(list(map(joined, fitted_rows(documents, 512))), 0, 512), dtype)


def _padded(folder, documents, dtype):
    return write_pair(folder / "data", padded(documents, 0, ROW), dtype)


def _flat(folder, documents, dtype):
    np.array(joined(documents), "<u2" if dtype == "uint16" else "<u4").tofile(folder / "data.bin")
    return folder / "data.bin"


def _parquet(folder, documents, dtype):
    pq.write_table(pa.table({"input_ids": documents}), folder / "data.parquet", row_group_size=40)
    return folder / "data.parquet"


def _datatrove(folder, documents, dtype):
    np.cumsum([*map(len, documents)], dtype="<u8").tofile(folder / "data.ds.index")
    np.array(joined(documents), "<u2" if dtype == "uint16" else "<u4").tofile(folder / "data.ds")
    return folder / "data.ds"


_WRITERS = (_pair, _sentences, _shards, _packed, _packed_shards, _fitted, _padded, _flat, _parquet, _datatrove)
LAYOUTS = {writer.__name__[1:]: writer for writer in _WRITERS}
TOKENIZERS = ("gpt2", "llama2", "xlmr", "neox")


@dataclass(frozen=True)
class Written:
    path: Path
    tokenizer: str
    documents: list

    @property
    def end_mark(self):
        return texts.reference(self.tokenizer)[1]


def write(folder, contents, tokenizer="gpt2", layout="pair"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    documents = texts.encoded(tokenizer, contents)
    path = LAYOUTS[layout](Path(folder), documents, "int32" if tokenizer == "xlmr" else "uint16")
    return Written(path, tokenizer, documents)


def cases(seeds):
    """Each layout under each tokenizer in turn. The end mark of NeoX is 0, which pads these rows."""
    every = [
        (layout, TOKENIZERS[(seed + number) % 4]) for seed in range(seeds) for number, layout in enumerate(LAYOUTS)
    ]
    return pytest.mark.parametrize(("seed", "layout", "tokenizer"), [(n, *case) for n, case in enumerate(every)])


def between_marks(ids, mark):
    """Without the zeros that pad a row."""
    ends = [at + 1 for at, token in enumerate(ids) if token == mark]
    found = ([token for token in ids[low:high] if token or token == mark] for low, high in pairwise([0, *ends]))
    return [document for document in found if len(document) > 1]


def stored_rows(prefix):
    """Of whatever `select` wrote under a prefix."""
    if Path(f"{prefix}.idx").exists():
        return read_pair(prefix)[0]
    if Path(f"{prefix}.parquet").exists():
        return pq.read_table(f"{prefix}.parquet").column(0).to_pylist()
    return [
        row.tolist()
        for row in shardlens.open_dataset(f"{prefix}.ds" if Path(f"{prefix}.ds").exists() else f"{prefix}.bin")
    ]


def words_of(text):
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.findall(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+", plain)


def longest_shared(item, document, size=13):
    """The most words in a row that two texts share, where that makes the item found; else 0."""
    ours, theirs = words_of(item), f" {' '.join(words_of(document))} "
    size, longest = min(size, len(ours)), 0
    for start in range(len(ours)):
        while start + max(longest + 1, size) <= len(ours):
            if f" {' '.join(ours[start : start + max(longest + 1, size)])} " not in theirs:
                break
            longest = max(longest + 1, size)
    return longest


def make_parts_small(monkeypatch):
    """So that a small corpus takes the paths of a huge one."""
    monkeypatch.setattr("shardlens.dataset.corpus.PART_TOKENS", 1500)
    monkeypatch.setattr("shardlens.checks.together.leaks._PART_TOKENS", 1500)
    monkeypatch.setattr("shardlens.dataset.sections._DECODED_TOKENS", 400)
    monkeypatch.setattr("shardlens.storage.spools.RECORDS_AT_ONCE", 37)
    monkeypatch.setattr("shardlens.transforms.selection.stages.PART_BYTES", 3000)
    monkeypatch.setattr("shardlens.transforms.selection.shuffling.MOST_MERGED", 3)
