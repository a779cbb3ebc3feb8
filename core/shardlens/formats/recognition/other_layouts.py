"""Layouts that can hold a healthy dataset, and that shardlens names but does not read."""

import os
import re
import struct
from pathlib import PurePath

import numpy as np

from shardlens import storage
from shardlens.formats.recognition.kinds import Kind, layout
from shardlens.storage import Source

HUFFMAN_MAGIC = b"HUFFIDX\0\0"
HUFFMAN = layout("a fairseq Huffman-coded index", "Binarize the text again with --dataset-impl mmap.")
OTHER_SAMPLES = layout("a WebDataset tar whose samples are not each one JSON list of ids")
_ARRAY_RECORD = layout("an ArrayRecord or Riegeli file")
_ARROW = layout("an Arrow file that is damaged or of an old version", "Write it again with a recent pyarrow.")
_AVRO = layout("an Avro file")
_BLOSC = layout("a Blosc frame, such as a chunk of a Zarr array")
_DUCKDB = layout("a DuckDB database")
_HDF5 = layout("an HDF5 file")
_LANCE = layout("a Lance dataset")
_LEVELDB = layout("part of a LevelDB or RocksDB database")
_LITDATA = layout("a litdata chunk that no index.json describes", "Put the dataset's index.json beside it.")
_LMDB = layout("an LMDB database")
_MDS = layout("an MDS shard in an unknown compression")
_NPZ = layout("a NumPy .npz archive with a damaged start", "Download or copy it again.")
_ORC = layout("an ORC file")
_PBIN = layout("a Modalities .pbin file that is cut, or of another version", "If it is cut, name it NAME.pbin.")
_SAFETENSORS = layout("a safetensors file")
_SQLITE = layout("an SQLite database")
_TFRECORD = layout("a TFRecord file")
_ZARR = layout("a Zarr store")
_ZARR_CHUNK = layout("a chunk of a Zarr array")

_SIGNATURES = (
    (HUFFMAN_MAGIC, HUFFMAN),
    (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", _ARRAY_RECORD),
    (rb"ARROW1\0\0|FEA1\0\0\0\0|\xff\xff\xff\xff...\0[\x10\x14]\0\0\0\0\0\0*\x0a\0", _ARROW),
    (rb"Obj\x01.{1,40}avro\.", _AVRO),
    (rb".{8}DUCK..\0{6}", _DUCKDB),
    (rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n", _HDF5),  # a user's block may come first, as MATLAB's does
    (rb"\0{4}(.{8}|.{12}|.{20})\xde\xc0\xef\xbe", _LMDB),
    (rb"PK\x03\x04.\0.{24,200}\.npy", _NPZ),
    (rb"ORC[\0-\x1f]", _ORC),
    (rb'....\0\0\0\0\{\s*"[ -~\x80-\xff]{6}', _SAFETENSORS),
    (rb"SQLite format 3\0", _SQLITE),
    (rb"\x0a\x23\xd7\xce", layout("an MXNet RecordIO file")),
    (rb"CDF[\x01\x02\x05]\0\0", layout("a NetCDF file")),
    (rb"MATLAB \d\.\d MAT-file", layout("a MATLAB file")),
    (
        rb"(?=.{257}ustar)(\././@PaxHeader|[^\0]+\.(json|json\.gz|npy|npz|pyd|pth|txt|cls|ten|msgpack)\0)",
        OTHER_SAMPLES,
    ),
)
_LAST_BYTES = {b"\x57\xfb\x80\x8b\x24\x75\x47\xdb": _LEVELDB, b"\xf7\xcf\xf4\x85\xb7\x41\xe2\x88": _LEVELDB}
_NAMES = (  # for a file that is compressed, has no signature or has lost it
    (r".*\.array_?record(-.*)?|.*\.riegeli", _ARRAY_RECORD),
    (r".*\.(arrows?|feather)", _ARROW),
    (r".*\.avro", _AVRO),
    (r".*\.duckdb", _DUCKDB),
    (r".*\.(h5|hdf5?)", _HDF5),
    (r".*\.lance", _LANCE),
    (r".*\.(ldb|sst)", _LEVELDB),
    (r"chunk-\d+-\d+\.zstd\.bin", _LITDATA),
    (r".*\.l?mdb", _LMDB),
    (r".*\.mds(\.\w+)?", _MDS),
    (r".*\.npz", _NPZ),
    (r".*\.orc", _ORC),
    (r".*\.pbin", _PBIN),
    (r".*\.safetensors", _SAFETENSORS),
    (r".*\.sqlite3?", _SQLITE),
    (r".*\.tf_?records?(-\d+-of-\d+)?(\.gz)?", _TFRECORD),
    (r".*\.beton", layout("an FFCV file")),
    (r".*\.bagz", layout("a Bagz file")),
    (r".*\.msgpack", layout("a MessagePack file")),
)
_ZARR_MARKERS = (".zarray", "zarr.json", ".zgroup")
_FOLDER_MARKERS = (
    (("shard_ledger.json",), layout("a Levanter cache of Zarr arrays")),
    *(((marker,), _ZARR) for marker in _ZARR_MARKERS),
    (("data.mdb",), _LMDB),
    (("CURRENT", "LOCK"), layout("a LevelDB or RocksDB database")),
    (("_versions", "data"), _LANCE),
)
_CHUNK_KEY = re.compile(r"c|(c\.)?\d+(\.\d+)*")
_LEVELDB_FILE = re.compile(r"\d{6,}\.log|MANIFEST-\d+")
_ENTRY_BYTES = 4
_FEWEST_OFFSETS = 8  # so many ids don't rise in a row, from just the right value, by chance
_LARGEST_CUT_PBIN = 1 << 32  # bytes; a larger size is also any two int32 ids
_CASTAGNOLI, _CRC_MASK = 0x82F63B78, 0xA282EAD8


def _is_tfrecord(head: bytes) -> bool:
    """A record starts with its length and the masked CRC-32C of that, which the standard library lacks."""
    crc = 0xFFFFFFFF
    for byte in head[:8]:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ _CASTAGNOLI * (crc & 1)
    crc ^= 0xFFFFFFFF
    return head[8:12] == struct.pack("<I", ((crc >> 15 | crc << 17) + _CRC_MASK) & 0xFFFFFFFF)


def _by_offsets(source: Source, head: bytes) -> Kind | None:
    """MDS and litdata both start with a count of items, then where each lies and where the last ends."""
    count, first = struct.unpack_from("<II", head)
    table_end = 8 + 4 * count
    if not count or first < table_end:
        return None
    if first > table_end:
        return _MDS if source.read(table_end, 9).tobytes() == b'{"column_' else None
    offsets = np.frombuffer(head, "<u4", min(count + 1, len(head) // 4 - 1), 4).astype(np.int64)
    named = storage.file_name(source.name).startswith("chunk-")
    told = named or len(offsets) >= _FEWEST_OFFSETS or offsets[-1] == source.size
    return _LITDATA if told and np.all(np.diff(offsets) >= 0) else None


def _with_offsets(source: Source) -> Kind | None:
    head = source.head(_ENTRY_BYTES * (_FEWEST_OFFSETS + 1))
    return _by_offsets(source, head) if len(head) >= 2 * _ENTRY_BYTES else None


def is_mds(source: Source) -> bool:
    return _with_offsets(source) == _MDS


def is_litdata(source: Source) -> bool:
    return _with_offsets(source) == _LITDATA


def _is_pbin(source: Source, head: bytes) -> bool:
    """The ids' size and width, the ids, and then a pickle, unless the file is cut before it."""
    size, width, first_ids = struct.unpack_from("<QII", head)
    if width not in (1, 2, 4) or size % width:
        return False
    if pickled := source.read(12 + size, 2).tobytes():
        return bool(re.fullmatch(rb"\x80[\x02-\x05]", pickled))
    words = np.frombuffer(head, "<u2", len(head) // 2)
    if np.isin(words[:2], words[6:]).all():  # the size is made of the ids of a small vocabulary
        return False
    # With zeros there, these are int64 ids; with one small number where several should be, int32 ids.
    return bool(size < _LARGEST_CUT_PBIN and first_ids > (0 if width == 4 else 0xFFFF))


def _is_blosc(source: Source, head: bytes) -> bool:
    version, _, _, width, size, block, packed = struct.unpack_from("<4B3I", head)
    return bool(version == 2 and width and 0 < block <= size and packed == source.size)


def by_content(source: Source, head: bytes) -> Kind | None:
    if found := next((kind for signature, kind in _SIGNATURES if re.match(signature, head, re.DOTALL)), None):
        return found
    if len(head) < struct.calcsize("<QII"):
        return None
    tests = {_TFRECORD: _is_tfrecord(head), _PBIN: _is_pbin(source, head), _BLOSC: _is_blosc(source, head)}
    found = next((kind for kind, passed in tests.items() if passed), None)
    return found or _by_offsets(source, head) or _LAST_BYTES.get(source.read(source.size - 8, 8).tobytes())


def by_name(path: str) -> Kind | None:
    """Also by the folder that it lies in: a Zarr chunk may be nothing but ids, filled up to the chunk's size."""
    name = storage.file_name(path)
    if found := next((kind for pattern, kind in _NAMES if re.fullmatch(pattern, name.lower(), re.DOTALL)), None):
        return found
    if storage.is_url(path):
        return None
    place = PurePath(storage.absolute(path))
    if _LEVELDB_FILE.fullmatch(name) and os.path.exists(place.with_name("CURRENT")):
        return _LEVELDB
    while _CHUNK_KEY.fullmatch(place.name):
        place = place.parent
        if any(os.path.exists(place / marker) for marker in _ZARR_MARKERS):
            return _ZARR_CHUNK
    return None


def of_folder(folder: str) -> Kind | None:
    def holds(names: tuple[str, ...]) -> bool:
        return all(os.path.exists(os.path.join(os.path.expanduser(folder), name)) for name in names)

    return next((kind for markers, kind in _FOLDER_MARKERS if holds(markers)), None)
