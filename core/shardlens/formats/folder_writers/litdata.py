"""Write litdata: bare ids for its TokensLoader or, with labels or masks, a dict of arrays for its default loader."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from shardlens.formats.folder_writers import items
from shardlens.formats.folder_writers.rows import INTEGERS, Rows, in_files, list_types
from shardlens.formats.staged import Folder, Staged, Writer
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype

_INDEX = "index.json"
_CHUNK_BYTES = 64_000_000  # what litdata recommends
_TENSORS = {"uint8": 11, "int8": 12, "int16": 14, "int32": 16, "int64": 18, "uint16": 20}  # litdata's numbers for them
_ARRAYS = {"uint32": 6, "uint64": 7}  # for which it has no tensors
_OTHER_TENSORS = {"float32": 1, "float64": 3, "float16": 9, "bool": 19}
_LEAF: dict[str, Any] = {"type": None, "context": None, "children_spec": []}


def _data_format(dtype: Dtype) -> str:
    if dtype.name in _ARRAYS:
        return f"no_header_numpy:{_ARRAYS[dtype.name]}"
    return f"no_header_tensor:{(_TENSORS | _OTHER_TENSORS)[dtype.name]}"


def _items(rows: Rows) -> tuple[items.Cells, Array]:
    columns = list(map(items.of_lists, rows.lists.values()))
    is_bare = len(columns) == 1
    return items.with_stored_sizes(columns[0] if is_bare else items.joined([*items.sizes_of(columns), *columns]))


def _config(lists: dict[str, Dtype]) -> dict[str, Any]:
    is_bare = len(lists) == 1
    as_dict = {"type": "builtins.dict", "context": json.dumps(list(lists)), "children_spec": [_LEAF] * len(lists)}
    return {
        "chunk_bytes": _CHUNK_BYTES,
        "chunk_size": None,
        "compression": None,
        "data_format": list(map(_data_format, lists.values())),
        "data_spec": json.dumps([1, _LEAF if is_bare else as_dict]),
        "encryption": None,
        "item_loader": "TokensLoader" if is_bare else "PyTreeLoader",
    }


def _finish(staged: Staged) -> dict[str, Path]:
    made, chunks, lists, digest = {}, [], list_types(staged), xxhash.xxh3_64()
    for number, shares in enumerate(in_files(staged, _items, _CHUNK_BYTES - items.header_bytes())):
        name = f"chunk-0-{number}.bin"
        made[name] = staged.file(name)
        file = items.write(made[name], shares)
        digest.update(made[name].read_bytes())
        tokens = file.tokens if len(lists) == 1 else None
        chunks.append({"chunk_bytes": file.size, "chunk_size": file.items, "dim": tokens, "filename": name})
    # litdata names its cache of a remote dataset by `updated_at`, so that has to change when the chunks do.
    index = {"chunks": chunks, "config": _config(lists), "updated_at": str(digest.intdigest())}
    staged.file(_INDEX).write_text(json.dumps(index, sort_keys=True))
    return made | {_INDEX: staged.file(_INDEX)}


def _listed(index: Any) -> Iterator[str]:
    return (chunk["filename"] for chunk in index["chunks"])


WRITER = Writer(
    "litdata",
    (),
    _finish,
    INTEGERS,
    ("sequences", "any column"),
    id_column="input_ids",
    holds_field=lambda field: False,
    folder=Folder(_INDEX, _listed, r"chunk-\d+-\d+(\.\w+)?\.bin", leftovers=r"\d+\.index\.json"),
)
