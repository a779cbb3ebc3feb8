"""Write litdata: bare ids for its TokensLoader or, with other lists, a dict of arrays for its default loader."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from shardlens.formats.folder_writers import items
from shardlens.formats.folder_writers.rows import INTEGERS, in_files
from shardlens.formats.staged import FolderLayout, Staged, Writer
from shardlens.formats.staged_rows import Rows, list_types
from shardlens.formats.tables import lists
from shardlens.formats.tables.item_files import INDEX
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype, Shard

_FOR_TOKENS, _DEFAULT_LOADER = "TokensLoader", "PyTreeLoader"
_CHUNK_BYTES = 64_000_000  # what litdata recommends
_TENSORS = {"uint8": 11, "int8": 12, "int16": 14, "int32": 16, "int64": 18, "uint16": 20}  # litdata's numbers for them
_ARRAYS = {"uint32": 6, "uint64": 7}  # for which it has no tensors
_OTHER_TENSORS = {"float32": 1, "float64": 3, "float16": 9, "bool": 19}
_LEAF: dict[str, Any] = {"type": None, "context": None, "children_spec": []}


def _data_format(dtype: Dtype) -> str:
    if dtype.name in _ARRAYS:
        return f"no_header_numpy:{_ARRAYS[dtype.name]}"
    return f"no_header_tensor:{(_TENSORS | _OTHER_TENSORS)[dtype.name]}"


def _arrays(staged: Staged) -> dict[str, Dtype]:
    """In the order of an item."""
    schema = staged.carried.schema
    return (lists.number_lists(schema) if schema is not None else {}) | list_types(staged)


def _items(names: Sequence[str], is_bare: bool, rows: Rows) -> tuple[items.ItemBytes, Array]:
    def array(name: str) -> Ragged:
        return rows.lists[name] if name in rows.lists else lists.in_table(rows.fields, name)

    columns = [items.of_lists(array(name)) for name in names]
    return items.with_stored_sizes(columns[0] if is_bare else items.joined([*items.sizes_of(columns), *columns]))


def _usual_dialect(arrays: dict[str, Dtype]) -> dict[str, Any]:
    is_bare = len(arrays) == 1
    as_dict = {"type": "builtins.dict", "context": json.dumps(list(arrays)), "children_spec": [_LEAF] * len(arrays)}
    return {
        "data_format": list(map(_data_format, arrays.values())),
        "data_spec": json.dumps([1, _LEAF if is_bare else as_dict]),
        "item_loader": _FOR_TOKENS if is_bare else _DEFAULT_LOADER,
    }


def _dialect_of(shard: Shard) -> dict[str, Any]:
    """Tensors or NumPy arrays; alone, in a dict or in a tuple; and for which loader."""
    index = items.index_of(shard)
    config, has_counts = index["config"], any(chunk["dim"] for chunk in index["chunks"])
    loader = config.get("item_loader") or (_FOR_TOKENS if has_counts else _DEFAULT_LOADER)
    return {"data_format": config["data_format"], "data_spec": config["data_spec"], "item_loader": loader}


def _finish(staged: Staged) -> dict[str, Path]:
    made, chunks, arrays, digest = {}, [], _arrays(staged), xxhash.xxh3_64()
    dialect = staged.carried.dialect
    dialect = dialect if dialect and len(dialect["data_format"]) == len(arrays) else _usual_dialect(arrays)
    is_bare = dialect["item_loader"] == _FOR_TOKENS
    files = in_files(staged, partial(_items, list(arrays), is_bare), _CHUNK_BYTES - items.header_bytes())
    for number, shares in enumerate(files):
        name = f"chunk-0-{number}.bin"
        made[name] = staged.file(name)
        file = items.write(made[name], shares)
        digest.update(made[name].read_bytes())
        tokens = file.tokens if is_bare else None
        chunks.append({"chunk_bytes": file.size, "chunk_size": file.items, "dim": tokens, "filename": name})
    config = {"chunk_bytes": _CHUNK_BYTES, "chunk_size": None, "compression": None, "encryption": None, **dialect}
    # litdata names its cache of a remote dataset by `updated_at`, so that has to change when the chunks do.
    index = {"chunks": chunks, "config": config, "updated_at": str(digest.intdigest())}
    staged.file(INDEX).write_text(json.dumps(index, sort_keys=True))
    return made | {INDEX: staged.file(INDEX)}


def _listed(index: Any) -> Iterator[str]:
    return (chunk["filename"] for chunk in index["chunks"])


WRITER = Writer(
    "litdata",
    (),
    _finish,
    INTEGERS,
    ("sequences", "any column"),
    id_column="input_ids",
    holds_field=lambda field: bool(lists.number_lists([field])),
    folder=FolderLayout(
        INDEX, _listed, r"chunk-\d+-\d+(\.\w+)?\.bin", leftovers=r"\d+\.index\.json", dialect_of=_dialect_of
    ),
)
