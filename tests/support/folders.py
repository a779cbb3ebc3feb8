"""Read the layouts that own a folder, sample by sample and without shardlens."""

import json
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

_TENSORS = {11: "u1", 12: "i1", 14: "i2", 16: "i4", 18: "i8", 19: "?", 20: "u2", 1: "f4", 3: "f8"}


def _items(content):
    (count,) = struct.unpack_from("<I", content)
    offsets = struct.unpack_from(f"<{count + 1}I", content, 4)
    assert offsets[-1] == len(content)
    return [content[start:stop] for start, stop in pairwise(offsets)], content[8 + 4 * count : offsets[0]]


def _cells(item, sizes):
    stated = iter(struct.unpack_from(f"<{sizes.count(None)}I", item))
    edges = np.cumsum([4 * sizes.count(None), *(next(stated) if size is None else size for size in sizes)])
    assert edges[-1] == len(item)
    return [item[start:stop] for start, stop in pairwise(edges)]


def _mds_value(encoding, cell):
    if encoding.startswith("ndarray:"):
        width = 1 << cell[0] % 4
        values = np.frombuffer(cell[1 + width :], encoding.split(":")[1])
        assert (cell[0] // 4, int.from_bytes(cell[1 : 1 + width], "little")) == (1, len(values))
        return values.tolist()
    decode = {"str": bytes.decode, "bytes": bytes, "json": json.loads}.get(encoding)
    return decode(cell) if decode else np.frombuffer(cell, "i8" if encoding == "int" else encoding).item()


def mds_files(folder):
    for shard in json.loads(Path(folder, "index.json").read_text())["shards"]:
        raw = shard["raw_data"]
        content = Path(folder, raw["basename"]).read_bytes()
        items, settings = _items(content)
        assert (len(items), len(content)) == (shard["samples"], raw["bytes"])
        assert raw["hashes"] == {"xxh64": xxhash.xxh64(content).hexdigest()}
        assert json.loads(settings).items() <= shard.items()
        names = shard["column_names"]
        assert names == sorted(names)
        values = (map(_mds_value, shard["column_encodings"], _cells(item, shard["column_sizes"])) for item in items)
        yield [dict(zip(names, row, strict=True)) for row in values]


def litdata_files(folder):
    index = json.loads(Path(folder, "index.json").read_text())
    dtypes = [_TENSORS[int(name.removeprefix("no_header_tensor:"))] for name in index["config"]["data_format"]]
    is_bare = index["config"]["item_loader"] == "TokensLoader"
    names = ["input_ids"] if is_bare else json.loads(json.loads(index["config"]["data_spec"])[1]["context"])
    for chunk in index["chunks"]:
        items, _ = _items(content := Path(folder, chunk["filename"]).read_bytes())
        assert (len(items), len(content)) == (chunk["chunk_size"], chunk["chunk_bytes"])
        cells = ([item] if is_bare else _cells(item, [None] * len(names)) for item in items)
        values = ([array.tolist() for array in map(np.frombuffer, row, dtypes)] for row in cells)
        rows = [dict(zip(names, row, strict=True)) for row in values]
        assert chunk["dim"] == (sum(len(row["input_ids"]) for row in rows) if is_bare else None)
        yield rows


def arrow_files(folder):
    for file in json.loads(Path(folder, "state.json").read_text())["_data_files"]:
        yield pa.ipc.open_stream(Path(folder, file["filename"]).read_bytes()).read_all().to_pylist()


FILES = {"arrow": arrow_files, "mds": mds_files, "litdata": litdata_files}


def rows_in(folder, layout):
    return [row for file in FILES[layout](folder) for row in file]


def ids_of(rows):
    return [row.get("input_ids", row.get("tokens")) for row in rows]


def contents(folder):
    """Of all files in and below a folder, but for unfinished work and jobs."""
    paths = (path for path in Path(folder).rglob("*") if ".shardlens" not in path.parts and path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
