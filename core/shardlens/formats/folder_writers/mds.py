"""Write MDS, as MosaicML's `streaming` does."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from shardlens.formats.containers.mds_files import Settings, embedded_settings
from shardlens.formats.folder_writers import items, mds_columns
from shardlens.formats.folder_writers.mds_columns import Encoder
from shardlens.formats.folder_writers.rows import INTEGERS, in_files
from shardlens.formats.staged import FolderLayout, Staged, Writer
from shardlens.formats.staged_rows import Rows
from shardlens.formats.tables.item_files import ENTRY, INDEX, Copy
from shardlens.formats.tables.unpacking import CODECS
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage import Source

_VERSION = 2
_SHARD_BYTES = 1 << 26  # the default of `MDSWriter`
_HASH = "xxh64"


def _samples(encodings: Mapping[str, Encoder], rows: Rows) -> tuple[items.ItemBytes, Array]:
    columns = {
        name: encoding.cells(rows.lists[name] if name in rows.lists else rows.fields.column(name).combine_chunks())
        for name, encoding in encodings.items()
    }
    sizes = items.sizes_of(columns[name] for name, encoding in encodings.items() if encoding.size is None)
    return items.with_stored_sizes(items.joined([*sizes, *columns.values()]))


def _finish(staged: Staged) -> dict[str, Path]:
    encodings = dict(sorted(mds_columns.encodings(staged).items()))
    settings = {
        "column_encodings": [encoding.name for encoding in encodings.values()],
        "column_names": list(encodings),
        "column_sizes": [encoding.size for encoding in encodings.values()],
        "compression": None,
        "format": "mds",
        "hashes": [_HASH],
        "size_limit": _SHARD_BYTES,
        "version": _VERSION,
    }
    made, shards, embedded = {}, [], json.dumps(settings, sort_keys=True).encode()
    files = in_files(staged, partial(_samples, encodings), _SHARD_BYTES - items.header_bytes(embedded))
    for number, shares in enumerate(files):
        name = f"shard.{number:05}.mds"
        made[name] = staged.file(name)
        file = items.write(made[name], shares, embedded)
        with made[name].open("rb") as written:
            hashes = {_HASH: hashlib.file_digest(written, xxhash.xxh64).hexdigest()}
        raw = {"basename": name, "bytes": file.size, "hashes": hashes}
        shards.append(settings | {"raw_data": raw, "samples": file.items, "zip_data": None})
    staged.file(INDEX).write_text(json.dumps({"shards": shards, "version": _VERSION}, sort_keys=True))
    return made | {INDEX: staged.file(INDEX)}


def _own_settings(stored: Source) -> Settings | None:
    file = Copy(stored.name, stored, codec=CODECS.get(stored.name.rpartition(".")[2])).opened(None).content or stored
    entries = file.values(0, ENTRY, 0, 2)
    return embedded_settings(file, int(entries[1])) if len(entries) == 2 else None


def _dialect_of(shard: Shard) -> dict[str, tuple[str, int | None]] | None:
    """Each column's encoding and size, by the index or else by the first file that is sound."""
    index = items.index_of(shard) if shard.layout.owns_folder else None
    found = Settings.of(index["shards"][0]) if index else next(filter(None, map(_own_settings, shard.files)), None)
    return dict(zip(found.names, zip(found.encodings, found.sizes, strict=True), strict=True)) if found else None


def _listed(index: Any) -> Iterator[str]:
    return (shard[form]["basename"] for shard in index["shards"] for form in ("raw_data", "zip_data") if shard[form])


WRITER = Writer(
    "mds",
    (),
    _finish,
    INTEGERS,
    ("sequences", "any column"),
    holds_field=lambda field: mds_columns.can_hold(field.type),
    folder=FolderLayout(INDEX, _listed, r"shard\.\d{5,}\.mds(\.\w+)?", dialect_of=_dialect_of),
)
