"""Write and read MMIDIDX pairs straight from the layout."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[3] / "shared"
NO_SHARED = "the upstream samples in ../shared are absent"
CODES = {
    "uint8": 1,
    "int8": 2,
    "int16": 3,
    "int32": 4,
    "int64": 5,
    "float64": 6,
    "float32": 7,
    "uint16": 8,
    "uint32": 9,
    "uint64": 10,
}
FIXTURES = [
    "megatron-gpt2-uint16",
    "megatron-xlmr-int32",
    "megatron-bert-sentences",
    "megatron-multimodal",
    "minillm-packed-opt",
    "minillm-packed-llama2",
    "minillm-dolly-uint16",
    "minillm-dolly-int32",
    "minillm-dolly-uint32",
    "yuan",
    "fairseq-mmap",
    "tntidx-megatron",
    "tntidx-fairseq",
    "pythia-split",
    "nanogpt-flat",
    "llmc-uint16",
    "llmc-uint32",
    "datatrove",
    "dolma-raw-npy",
    "true-npy",
    "delphi",
]


def shared(*parts):
    if not SHARED.exists():
        pytest.skip(NO_SHARED)
    return SHARED.joinpath(*parts)


def index_bytes(lengths, dtype="uint16", documents=None, fairseq=False, pointers=None, code=None):
    lengths = np.asarray(lengths, "<i4")
    if pointers is None:
        pointers = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(dtype).itemsize
    documents = np.arange(len(lengths) + 1) if documents is None else np.asarray(documents)
    head = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, code or CODES[dtype], len(lengths))
    body = lengths.tobytes() + np.asarray(pointers, "<i8").tobytes()
    return (
        head + body if fairseq else head + struct.pack("<Q", len(documents)) + body + documents.astype("<i8").tobytes()
    )


def write_pair(prefix, sequences, dtype="uint16", **index_options):
    prefix = Path(prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    ids = np.concatenate([np.zeros(0, np.int64), *(np.asarray(row, np.int64) for row in sequences)])
    Path(f"{prefix}.bin").write_bytes(ids.astype(dtype).tobytes())
    Path(f"{prefix}.idx").write_bytes(index_bytes([len(row) for row in sequences], dtype, **index_options))
    return Path(f"{prefix}.idx")


def read_pair(prefix):
    """The sequences, the document table and the dtype."""
    prefix = str(prefix).removesuffix(".idx")
    index = Path(f"{prefix}.idx").read_bytes()
    _, code, count, documents = struct.unpack_from("<QBQQ", index + bytes(8), 9)
    dtype = next(name for name, known in CODES.items() if known == code)
    header, documents = (26, 0) if len(index) == 26 + 12 * count else (34, documents)  # fairseq's has no table
    lengths = np.frombuffer(index, "<i4", count, header)
    pointers = np.frombuffer(index, "<i8", count, header + 4 * count)
    data = Path(f"{prefix}.bin").read_bytes()
    assert len(data) == lengths.sum() * np.dtype(dtype).itemsize
    rows = [
        np.frombuffer(data, dtype, length, pointer).tolist() for length, pointer in zip(lengths, pointers, strict=True)
    ]
    return rows, np.frombuffer(index, "<i8", documents, header + 12 * count).tolist(), dtype


def write_litpkds(prefix, ids, chunk, fill):
    Path(prefix).parent.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(ids), chunk)):
        filled = np.array([*ids[start : start + chunk], *[fill] * chunk][:chunk], "<u2")
        Path(f"{prefix}_{number:010}.bin").write_bytes(b"LITPKDS" + struct.pack("<QBQ", 1, 8, chunk) + filled.tobytes())


def rows_of(sequences, length, keep_last=False):
    stream = joined(sequences)
    rows = [stream[start : start + length] for start in range(0, len(stream), length)]
    return [row for row in rows if keep_last or len(row) == length]


def padded(rows, pad, length=1400, left=False):
    rows = [row[:length] for row in rows]
    return [[pad] * (length - len(row)) + row if left else row + [pad] * (length - len(row)) for row in rows]


def joined(sequences):
    return [token for row in sequences for token in row]


def patch(path, offset, content, removing=None):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:offset] + content + data[offset + (len(content) if removing is None else removing) :])


def write_jsonl(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(path)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def faults(report):
    return sorted(found.code for found in report.findings if found.severity != "note")
