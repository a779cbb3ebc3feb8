"""Write the folder that `save_to_disk` of Hugging Face's `datasets` does."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from shardlens.formats.arrow import CACHE, INFO, PIECE, SPLITS, STATE
from shardlens.formats.folder_writers import features
from shardlens.formats.folder_writers.rows import INTEGERS, in_files
from shardlens.formats.staged import FolderLayout, Staged, Writer
from shardlens.formats.staged_rows import Rows, list_types
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype

_FILE_BYTES = 500_000_000  # the default of `save_to_disk`
_HASHED_BYTES = 1 << 24  # at a time


def _list_type(staged: Staged, dtype: Dtype, old: Any) -> Any:
    """The source's kind of list, if the rows still fit it."""
    import pyarrow as pa

    item = pa.from_numpy_dtype(dtype)
    if isinstance(old, pa.FixedSizeListType) and all((found == old.list_size).all() for found, _ in staged.sequences()):
        return pa.list_(item, old.list_size)
    return pa.large_list(item) if isinstance(old, pa.LargeListType) else pa.list_(item)


def _types(staged: Staged) -> dict[str, Any]:
    old = {field.name: field.type for field in staged.carried.schema or ()}
    return old | {name: _list_type(staged, dtype, old.get(name)) for name, dtype in list_types(staged).items()}


def _as_lists(lists: Ragged, kind: Any) -> Any:
    import pyarrow as pa

    if isinstance(kind, pa.FixedSizeListType):
        return pa.FixedSizeListArray.from_arrays(lists.values, type=kind)
    if isinstance(kind, pa.LargeListType):
        return pa.LargeListArray.from_arrays(lists.offsets, lists.values, kind)
    return pa.ListArray.from_arrays(lists.offsets.astype(np.int32), lists.values, kind)


def _table(schema: Any, rows: Rows) -> tuple[Any, Array]:
    import pyarrow as pa

    columns = [
        _as_lists(rows.lists[field.name], field.type) if field.name in rows.lists else rows.fields.column(field.name)
        for field in schema
    ]
    token_bytes = sum(lists.values.itemsize for lists in rows.lists.values())
    table = pa.table(columns, schema=schema)
    other_bytes = -((rows.lengths.sum() * token_bytes - table.nbytes) // len(table))  # on average
    return table, rows.lengths * token_bytes + other_bytes


def _fingerprint(files: Sequence[Path]) -> str:
    """Of the content, since `datasets` finds the cached results of `map` by it."""
    digest = xxhash.xxh3_64()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(_HASHED_BYTES):
                digest.update(block)
    return digest.hexdigest()


def _write_data(staged: Staged, schema: Any) -> list[Path]:
    import pyarrow as pa

    def write(number: int, shares: Iterator[tuple[Any, slice, int]]) -> Path:
        path = staged.file(f"{number}.arrow")
        with path.open("wb") as file, pa.ipc.new_stream(file, schema) as out:
            for table, rows, _ in shares:
                out.write_table(table[rows])
        return path

    files = in_files(staged, partial(_table, schema), _FILE_BYTES)
    return [write(*file) for file in enumerate(files)] or [write(0, iter(()))]


def _finish(staged: Staged) -> dict[str, Path]:
    import pyarrow as pa

    types = _types(staged)
    described = features.described(types, staged.carried.origin)
    files = _write_data(staged, pa.schema(types, features.as_metadata(described)))
    made = {f"data-{number:05}-of-{len(files):05}.arrow": path for number, path in enumerate(files)}
    # With no features here, `datasets` works them out from the schema.
    known = {"features": described} if len(described) == len(types) else {}
    info = {"citation": "", "description": "", **known, "homepage": "", "license": ""}
    state: dict[str, Any] = {
        "_data_files": [{"filename": name} for name in made],
        "_fingerprint": _fingerprint(files),
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    for name, content in ((INFO, info), (STATE, state)):
        made[name] = staged.file(name)
        made[name].write_text(json.dumps(content, indent=2))
    return made


_FOLDER = FolderLayout(
    STATE,
    listed=lambda state: (file["filename"] for file in state["_data_files"]),
    data=PIECE.pattern,
    beside=(INFO,),
    leftovers=CACHE.pattern,
    split_list=SPLITS,
    list_splits=lambda splits: json.dumps({"splits": list(splits)}).encode(),
    splits_in=lambda content: content["splits"],
)
WRITER = Writer("arrow", (), _finish, INTEGERS, ("sequences", "any column"), id_column="input_ids", folder=_FOLDER)
