"""Write sequences in each layout, straight from its description. Each writer gives the path to check."""

import gzip
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from support import tables
from support.shards import CODES, joined, write_pair


def _bare(path, rows, dtype, header=b""):
    Path(path).write_bytes(header + np.array(joined(rows), dtype).tobytes())
    return Path(path)


def _offsets(rows):
    return np.cumsum([0, *map(len, rows)]).astype("<i8")


def _unsigned(dtype):
    return "uint16" if dtype == "uint16" else "uint32"


def tntidx(folder, rows, dtype, documents):
    count, table = len(rows), np.arange(len(rows) + 1, dtype="<i8")
    header = struct.pack("<8s6Q", b"TNTIDX\0\0", 1, CODES[dtype], np.dtype(dtype).itemsize, count, count, count + 1)
    arrays = (table, _offsets(rows), np.diff(_offsets(rows)), table)
    (folder / "data.idx").write_bytes(header + b"".join(array.tobytes() for array in arrays))
    return _bare(folder / "data.bin", rows, dtype)


def llmc(folder, rows, dtype, documents):
    magic = (20240520, 1) if dtype == "uint16" else (20240801, 7)
    header = struct.pack("<3i", *magic, len(joined(rows))).ljust(1024, b"\0")
    return _bare(folder / "data.bin", rows, _unsigned(dtype), header)


def datatrove(folder, rows, dtype, documents):
    (folder / "data.ds.index").write_bytes(_offsets(rows)[1:].tobytes())
    return _bare(folder / "data.ds", rows, _unsigned(dtype))


def dolma(folder, rows, dtype, documents):
    table = "".join(f"{start},{stop},id,source,1\n" for start, stop in pairwise(_offsets(rows)))
    (folder / "data.csv.gz").write_bytes(gzip.compress(table.encode()))
    return _bare(folder / "data.npy", rows, _unsigned(dtype))


def npy(folder, rows, dtype, documents):
    np.save(folder / "data.npy", np.array(rows if len(set(map(len, rows))) == 1 else joined(rows), dtype))
    return folder / "data.npy"


def _table(rows, dtype):
    return pa.table({"input_ids": pa.array(rows, pa.list_(pa.from_numpy_dtype(np.dtype(dtype))))})


def parquet(folder, rows, dtype, documents):
    import pyarrow.parquet as pq

    pq.write_table(_table(rows, dtype), folder / "data.parquet")
    return folder / "data.parquet"


def _files(rows):
    return 1 + len(rows) % 3 * (len(rows) > 3)


def arrow(folder, rows, dtype, documents):
    return tables.write_saved(folder / "data", _table(rows, dtype), _files(rows), batch_rows=25)


def mds(folder, rows, dtype, documents):
    encoding = ("bytes", "ndarray", f"ndarray:{dtype}")[len(rows[0]) % 3]
    compression = (None, "zstd")[len(rows) % 2]
    return tables.write_mds(folder / "data", {"tokens": (encoding, rows)}, _files(rows), compression, bare=dtype)


def litdata(folder, rows, dtype, documents):
    return tables.write_litdata(folder / "data", rows, dtype, _files(rows), zstd=len(rows) % 2)


def pbin(folder, rows, dtype, documents):
    return tables.write_pbin(folder / "data.pbin", rows, _unsigned(dtype))


def jsonl(folder, rows, dtype, documents):
    return tables.write_lines(folder / "data.jsonl", _table(rows, dtype).to_pylist())


def webdataset(folder, rows, dtype, documents):
    return tables.write_webdataset(folder / "data", _table(rows, dtype).column(0).to_pylist(), _files(rows))


def npz(folder, rows, dtype, documents):
    save = (np.savez, np.savez_compressed)[len(rows) % 2]
    save(folder / "data.npz", input_ids=np.array(rows if len(set(map(len, rows))) == 1 else joined(rows), dtype))
    return folder / "data.npz"


def _pair(folder, rows, dtype, **options):
    return write_pair(folder / "data", rows, dtype, **options).with_suffix(".bin")


WRITERS = {
    "megatron": lambda folder, rows, dtype, documents: _pair(folder, rows, dtype, documents=documents),
    "minillm": lambda folder, rows, dtype, documents: _pair(folder, rows, dtype, documents=[0]),
    "fairseq": lambda folder, rows, dtype, documents: _pair(folder, rows, dtype, fairseq=True),
    "flat": lambda folder, rows, dtype, documents: _bare(folder / "data.bin", rows, dtype),
    **{writer.__name__: writer for writer in (tntidx, llmc, datatrove, dolma, npy, parquet)},
}
ALL_WRITERS = WRITERS | {writer.__name__: writer for writer in (arrow, mds, litdata, pbin, jsonl, webdataset, npz)}
