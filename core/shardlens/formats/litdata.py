"""Lightning's litdata: the chunks that an `index.json` lists, where their items are plain arrays of ids."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shardlens.findings import Finding
from shardlens.formats import folders
from shardlens.formats.containers.litdata_chunks import Chunk
from shardlens.formats.containers.mds_samples import Encoding, Form
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import other_layouts
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import damage
from shardlens.formats.tables.item_files import INDEX, Copy
from shardlens.formats.tables.pieces import Absent, Piece, Pieces
from shardlens.shards.columns import IDS
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source

_CHUNK = re.compile(r"chunk-\d+-\d+(\.zstd(:\d+)?)?\.bin")
_WORKER_INDEX = re.compile(r"\d+\.index\.json")
_TENSORS = {0: "f4", 1: "f4", 2: "f8", 3: "f8", 8: "f2", 9: "f2", 11: "u1", 12: "i1", 13: "i2", 14: "i2", 15: "i4"}
_TENSORS |= {16: "i4", 17: "i8", 18: "i8", 19: "u1", 20: "u2"}  # 19 is bool
_DTYPES = {f"no_header_tensor:{number}": code for number, code in _TENSORS.items()} | {
    f"no_header_numpy:{number}": code for number, code in enumerate(("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
}
_LAYOUT = Layout("litdata", rewritten_as="litdata", decoded=True)
_MOST_NAMED = 3  # kinds of field, in a message


class _Entry(NamedTuple):
    name: str
    items: int
    size: int
    tokens: int | None


class _Index(NamedTuple):
    entries: list[_Entry]
    config: dict[str, Any]


def _entry(stored: Any) -> _Entry:
    entry = _Entry(stored["filename"], stored["chunk_size"], stored["chunk_bytes"], stored.get("dim"))
    if not folders.is_inside(entry.name) or not all(
        map(folders.is_count, (entry.items, entry.size, entry.tokens or 0))
    ):
        raise ValueError
    return entry


def _index(content: bytes) -> _Index:
    index = json.loads(content)
    return _Index(list(map(_entry, index["chunks"])), dict(index["config"] or {}))


def _names(config: dict[str, Any], count: int) -> list[str]:
    """Of an item's arrays: a dict's keys, else their positions."""
    try:
        tree = json.loads(config["data_spec"])[1]
        keys = json.loads(tree["context"]) if tree["type"] == "builtins.dict" else []
        if len(set(keys)) == count and all(isinstance(key, str) for key in keys):
            return list(keys)
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    return [IDS] if count == 1 else list(map(str, range(count)))


def _arrays(config: dict[str, Any], path: str) -> tuple[Encoding, ...]:
    spelled, loader = config.get("data_format"), config.get("item_loader", "PyTreeLoader")
    formats = list(map(str, spelled)) if isinstance(spelled, list) else []
    odd = list(dict.fromkeys(name for name in formats if name not in _DTYPES))
    what = None
    if config.get("encryption"):
        what = "that is encrypted"
    elif loader not in ("TokensLoader", "PyTreeLoader") or (loader == "TokensLoader" and len(formats) > 1):
        what = f"for its {loader}"
    elif odd or not formats:
        what = f"whose items are not plain arrays of ids (they hold {', '.join(odd[:_MOST_NAMED]) or 'nothing'})"
    elif config.get("compression") and not str(config["compression"]).startswith("zstd"):
        what = f"compressed with {config['compression']}"
    elif config.get("compression") and config.get("compression_level") not in (None, "chunk"):
        what = f"compressed by the {config['compression_level']}"
    if what:
        raise layout(f"a litdata dataset {what}").refusal(path)
    dtypes = (np.dtype(f"<{_DTYPES[name]}") for name in formats)
    return tuple(
        Encoding(name, None, Form.VALUES, it) for name, it in zip(_names(config, len(formats)), dtypes, strict=True)
    )


def _described(folder: Folder, index: _Index, files: Sequence[Source | None], path: str) -> Pieces:
    arrays, codec = _arrays(index.config, path) if files else (), "zstd" if index.config.get("compression") else None
    # Before the index named the loader, only the one for tokens counted them.
    loader = index.config.get("item_loader") or ("TokensLoader" if any(it.tokens for it in index.entries) else None)

    def piece(entry: _Entry, file: Source | None) -> Piece:
        if file is None:
            return Absent(entry.name, folder.why_absent(entry.name, INDEX))
        copy = Copy(entry.name, file, None if codec else entry.size, codec)
        return Chunk(entry.name, copy, entry.items, entry.size, entry.tokens, arrays, loader == "TokensLoader")

    pieces, has_names = tuple(map(piece, index.entries, files)), [array.name for array in arrays] != [IDS]
    stored_as = replace(_LAYOUT, sequences_are_documents=loader == "TokensLoader")
    return Pieces(path, stored_as, "a litdata dataset", pieces, tuple(filter(None, files)), has_names=has_names)


def _of_workers(folder: Folder) -> _Index:
    """What an unfinished run has recorded."""
    records = filter(None, folder.find_all(folder.named(_WORKER_INDEX)))
    found = [index for record in records if (index := folders.parsed(record, _index)) and index.entries]
    return _Index([entry for index in found for entry in index.entries], found[0].config if found else {})


def _read_folder(folder: Folder, dtype: Dtype | None, column: str | None) -> Shard:
    record = folder.record(INDEX)
    defects: list[Finding] = []
    if (index := folders.parsed(record, _index) if record else None) is None:
        index = _of_workers(folder)
        effect = (
            "the run that wrote the chunks did not finish" if index.entries else "only it says what the chunks hold"
        )
        defects.append(damage.unusable(INDEX, record, effect))
    stored = _described(folder, index, folder.find_all([entry.name for entry in index.entries]), folder.path)
    files, whole = (*stored.files, *filter(None, [record])), replace(stored.layout, owns_folder=True)
    return replace(stored, layout=whole, files=files, defects=tuple(defects)).shard(column)


def _claim(folder: Folder) -> Claim | None:
    record, read = folder.record(INDEX), partial(_read_folder, folder)
    if record and (index := folders.parsed(record, _index)):
        return Claim(INDEX, [entry.name for entry in index.entries], read, stray=_CHUNK, leftover=_WORKER_INDEX)
    chunks = folder.named(_CHUNK)
    first = folder.record(chunks[0]) if chunks else None
    if first and (chunks[0].count(".") > 1 or other_layouts.is_litdata(first)):  # bare ids can have such names too
        return Claim(INDEX, [*chunks, *folder.named(_WORKER_INDEX)], read)
    return None


def _alone(file: File) -> _Index | None:
    """The index beside a chunk, with only its entry."""
    record = Folder(file.path).record(INDEX) if _CHUNK.fullmatch(file.name) else None
    index = folders.parsed(record, _index) if record else None
    listed = [entry for entry in index.entries if entry.name == file.name] if index else []
    return _Index(listed[:1], index.config) if index and listed else None


def _read(file: File) -> Shard:
    index = _alone(file)
    assert index is not None  # it was claimed
    return _described(Folder(file.path), index, [file.source], file.source.name).shard(file.column)


FORMAT = Format(_read, claims=lambda file: _alone(file) is not None, records=(INDEX,), claims_folder=_claim)
