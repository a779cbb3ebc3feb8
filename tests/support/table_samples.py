"""One small dataset in each layout of rows and columns, with the files that hold its rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import shardlens
from support import tables, texts
from support.shards import rows_of


@cache
def documents():
    return [[*row[:-1][:150], row[-1]] for row in texts.documents("gpt2")[:60]]


def packed():
    return rows_of(documents(), 129)


def labels(rows):
    return [[-100] * 3 + row[3:] for row in rows]


def table(rows):
    ids = pa.array(rows, pa.list_(pa.int32()))
    return pa.table({"title": [f"row {n}" for n in range(len(rows))], "input_ids": ids, "labels": labels(rows)})


def _npz(save):
    def write(rows):
        save("data.npz", input_ids=np.array(rows, "<i4"), attention_mask=np.ones(np.shape(rows), "i1"))
        return Path("data.npz")

    return write


_WRITERS = {
    "arrow": (documents, lambda rows: tables.write_saved("data", table(rows), 3, 7)),
    "arrow-stream": (documents, lambda rows: tables.write_stream("data.arrow", table(rows), 7)),
    "arrow-file": (documents, lambda rows: tables.write_stream("data.arrow", table(rows), 7, pa.ipc.new_file)),
    "arrow-zstd": (documents, lambda rows: tables.write_stream("data.arrow", table(rows), 7, compression="zstd")),
    "mds": (documents, lambda rows: tables.write_mds("data", {"tokens": ("ndarray:int32", rows)}, 3)),
    "mds-packed": (packed, lambda rows: tables.write_mds("data", {"tokens": ("bytes", rows)}, 3, hashes=["xxh64"])),
    "mds-zstd": (packed, lambda rows: tables.write_mds("data", {"tokens": ("bytes", rows)}, 3, "zstd:7", ["sha1"])),
    "litdata": (documents, lambda rows: tables.write_litdata("data", rows, files=3)),
    "litdata-zstd": (documents, lambda rows: tables.write_litdata("data", rows, files=3, zstd=True)),
    "litdata-dict": (
        documents,
        lambda rows: tables.write_litdata("data", {"input_ids": rows, "labels": labels(rows)}, files=3),
    ),
    "pbin": (documents, lambda rows: tables.write_pbin("data.pbin", rows)),
    "jsonl": (documents, lambda rows: tables.write_lines("data.jsonl", table(rows).to_pylist())),
    "webdataset": (packed, lambda rows: tables.write_webdataset("data", rows, 3)),
    "npz": (packed, _npz(np.savez)),
    "npz-deflated": (packed, _npz(np.savez_compressed)),
}
LAYOUTS = tuple(_WRITERS)
FOLDERS = tuple(name for name in LAYOUTS if name.startswith(("mds", "litdata", "web")) or name == "arrow")


@dataclass
class Sample:
    path: Path
    rows: list

    @property
    def files(self):
        return sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]

    @property
    def pieces(self):
        return [file for file in self.files if file == self.path or not file.suffix.startswith(".json")]

    def without_piece(self, number):
        return [row for n, share in enumerate(tables.shares(self.rows, 3)) if n != number for row in share]


def sample(layout):
    rows, write = _WRITERS[layout]
    return Sample(write(rows()), rows())


def read(path, **options):
    return [row.tolist() for row in shardlens.open_dataset(path, **options)]


def shown(path):
    """The whole rows, of damaged data too."""
    return [list(sequence.ids) for sequence in shardlens.show(path, seq=":").sequences]


def errors(path, **options):
    return [found for found in shardlens.check(path, **options).findings if found.severity == "error"]
