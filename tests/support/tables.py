"""Write the layouts of rows and columns straight from their descriptions. Each writer gives the path to check."""

import bz2
import gzip
import hashlib
import io
import json
import pickle
import struct
import tarfile
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

_CODECS = {"gz": gzip.compress, "bz2": bz2.compress} | {
    ending: lambda content, codec=codec: pa.compress(content, codec, asbytes=True)
    for ending, codec in (("zstd", "zstd"), ("br", "brotli"), ("snappy", "snappy"))
}
_NUMPY_CODES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")


def shares(items, count):
    return [items[len(items) * number // count : len(items) * (number + 1) // count] for number in range(count)]


def _made(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def write_stream(path, table, batch_rows=1000, opener=pa.ipc.new_stream, **options):
    with opener(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, batch_rows)
    return Path(path)


def write_saved(folder, table, files=1, batch_rows=1000):
    """As `save_to_disk`."""
    folder, names = _made(folder), [f"data-{number:05}-of-{files:05}.arrow" for number in range(files)]
    for name, share in zip(names, shares(table, files), strict=True):
        write_stream(folder / name, share, batch_rows)
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    (folder / "dataset_info.json").write_text("{}")
    return folder


def _items(items, settings=b""):
    offsets = accumulate(map(len, items), initial=8 + 4 * len(items) + len(settings))
    return np.array([len(items), *offsets], "<u4").tobytes() + settings + b"".join(items)


def _mds_cell(encoding, value, bare):
    kind, *rest = encoding.split(":")
    if kind == "ndarray":
        array = np.array(value, rest[0] if rest else bare)
        narrowest = next(power for power in range(4) if max(array.shape) < 256**2**power)
        shape = bytes([4 * array.ndim + narrowest]) + np.array(array.shape, f"<u{2**narrowest}").tobytes()
        code = bytes([8 * array.itemsize + "uif".index(array.dtype.kind)])
        return [code + shape, shape, b""][len(rest)] + array.tobytes()
    return {
        "bytes": lambda: np.array(value, bare).tobytes(),
        "json": lambda: json.dumps(value).encode(),
        "str": lambda: value.encode(),
        "int": lambda: struct.pack("<q", value),
        "pkl": lambda: pickle.dumps(value),
    }[kind]()


def _recorded(folder, name, content, hashes):
    (folder / name).write_bytes(content)
    digests = {it: (getattr(xxhash, it, None) or getattr(hashlib, it))(content).hexdigest() for it in hashes}
    return {"basename": name, "bytes": len(content), "hashes": digests}


def write_mds(folder, columns, files=1, compression=None, hashes=(), bare="int64", keep_raw=False):
    """`columns` has the encoding and the values of each. `bare` is the dtype where the encoding names none."""
    folder, names, entries = _made(folder), sorted(columns), []
    encodings = [columns[name][0] for name in names]
    cells = [[_mds_cell(columns[name][0], value, bare) for value in columns[name][1]] for name in names]
    sizes = [len(it[0]) if e == "int" or e.count(":") == 2 else None for e, it in zip(encodings, cells, strict=True)]
    settings = {"column_encodings": encodings, "column_names": names, "column_sizes": sizes}
    settings |= {"compression": compression, "format": "mds", "hashes": list(hashes), "size_limit": None, "version": 2}
    samples = [
        np.array([len(cell) for cell, size in zip(row, sizes, strict=True) if size is None], "<u4").tobytes()
        + b"".join(row)
        for row in zip(*cells, strict=True)
    ]
    for number, share in enumerate(shares(samples, files)):
        name, content, zipped = f"shard.{number:05}.mds", _items(share, json.dumps(settings).encode()), None
        raw = _recorded(folder, name, content, hashes)
        if compression:
            ending = compression.partition(":")[0]
            zipped = _recorded(folder, f"{name}.{ending}", _CODECS[ending](content), hashes)
            if not keep_raw:
                (folder / name).unlink()
        entries.append(settings | {"raw_data": raw, "samples": len(share), "zip_data": zipped})
    (folder / "index.json").write_text(json.dumps({"shards": entries, "version": 2}))
    return folder


def merge_mds(folder, names):
    """As `merge_index`, which leaves the inner indexes."""
    entries = []
    for name in names:
        for entry in json.loads(Path(folder, name, "index.json").read_text())["shards"]:
            for record in filter(None, (entry["raw_data"], entry["zip_data"])):
                record["basename"] = f"{name}/{record['basename']}"
            entries.append(entry)
    Path(folder, "index.json").write_text(json.dumps({"shards": entries, "version": 2}))
    return Path(folder)


def write_litdata(folder, rows, dtype="int32", files=1, zstd=False, **config):
    """Rows for the TokensLoader, or a dict of columns for the PyTreeLoader."""
    folder, chunks, is_bare = _made(folder), [], not isinstance(rows, dict)
    columns = [[np.array(row, dtype).tobytes() for row in it] for it in ([rows] if is_bare else rows.values())]
    items = [
        (b"" if is_bare else np.array(list(map(len, row)), "<u4").tobytes()) + b"".join(row)
        for row in zip(*columns, strict=True)
    ]
    for number, share in enumerate(shares(items, files)):
        name, content = f"chunk-0-{number}{'.zstd' * zstd}.bin", _items(share)
        (folder / name).write_bytes(_CODECS["zstd"](content) if zstd else content)
        tokens = sum(map(len, share)) // np.dtype(dtype).itemsize if is_bare else None
        chunks.append({"chunk_bytes": len(content), "chunk_size": len(share), "dim": tokens, "filename": name})
    leaf = {"type": None, "context": None, "children_spec": []}
    tree = leaf if is_bare else {"type": "builtins.dict", "context": json.dumps(list(rows)), "children_spec": [leaf]}
    config = {
        "compression": "zstd" if zstd else None,
        "data_format": [f"no_header_numpy:{_NUMPY_CODES.index(dtype)}"] * len(columns),
        "data_spec": json.dumps([1, tree]),
        "item_loader": "TokensLoader" if is_bare else "PyTreeLoader",
    } | config
    (folder / "index.json").write_text(json.dumps({"chunks": chunks, "config": config}))
    return folder


def write_pbin(path, rows, dtype="uint16", protocol=4, shift=lambda number: 0):
    documents = [np.array(row, dtype).tobytes() for row in rows]
    starts = accumulate(map(len, documents), initial=0)
    index = [(start + shift(n), len(it)) for n, (start, it) in enumerate(zip(starts, documents, strict=False))]
    header = struct.pack("<QI", sum(map(len, documents)), np.dtype(dtype).itemsize)
    Path(path).write_bytes(header + b"".join(documents) + pickle.dumps(index, protocol))
    return Path(path)


def write_lines(path, records, line_end="\n"):
    Path(path).write_bytes("".join(json.dumps(record) + line_end for record in records).encode())
    return Path(path)


def write_tar(path, members):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 0.5  # a fraction, so that each gets a PAX header
            archive.addfile(member, io.BytesIO(content))
    return Path(path)


def tar_member(row):
    text = json.dumps(row).encode()
    return f"{hashlib.md5(text).hexdigest()}.json.gz", gzip.compress(text, mtime=0)


def write_webdataset(folder, rows, files=1):
    folder, lines = _made(folder), []
    for number, share in enumerate(shares(rows, files), 1):
        write_tar(folder / f"{number:08}.tar", map(tar_member, share))
        lines.append({"shard": f"{number:08}", "num_sequences": len(share)})
    write_lines(folder / "manifest.jsonl", lines)
    return folder
