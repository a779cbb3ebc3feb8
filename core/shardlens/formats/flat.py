"""Bare ids with no header: nanoGPT, and Dolma or OLMo, whose `.npy` has a `.csv.gz` of documents beside it."""

import gzip
import io
import re
import zlib
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats import pairs
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import bare_ids, width
from shardlens.formats.staged import Staged, Writer
from shardlens.formats.tables import damage
from shardlens.shards.boundaries import Ends
from shardlens.shards.columns import Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard, parse_dtype
from shardlens.storage import Source, StoredArray, manifest, visits
from shardlens.storage.derived import InMemory

_LAYOUT = Layout("flat", rewritten_as="flat", bare=True)
_DOLMA = Layout("flat", "dolma", bare=True, preallocated=True, sequences_are_documents=True)
_LONGEST_TABLE_ROW = 1 << 16  # two numbers, an id and a path
_MEGATRON_NAME = re.compile(r".*_(document|sentence|document_context)")
_MINILLM_NAME = re.compile(r"(train|valid|test)_\d{1,4}")


def _with_dolma_table(shard: Shard, table: Source) -> Shard:
    ends, defect = array("q"), None
    try:
        with gzip.open(io.BytesIO(table.head(table.size))) as rows:
            while row := rows.readline(_LONGEST_TABLE_ROW):
                if row.strip():
                    start, end = map(int, row.removeprefix(b"\xef\xbb\xbf").split(b",")[:2])
                    if start != (ends[-1] if ends else 0) or end < start:
                        raise ValueError
                    ends.append(end)
    except EOFError:
        message = f"{storage.file_name(table.name)} ends early, after {len(ends):,} documents."
        defect = finding("idx-truncated", message, "Copy it again.")
    except (ValueError, OverflowError, OSError, zlib.error):
        defect = pairs.inconsistent(table, f"has a row {len(ends) + 1:,} that does not go on from the one before")
    column = StoredArray(InMemory.of(table.name, ends.tobytes()), 0, np.dtype("i8"), len(ends))
    return replace(
        shard,
        index=Ends(len(ends), column),
        declared_sequences=len(ends),
        tokens=None if defect else max(ends, default=0),
        layout=_DOLMA,
        files=(*shard.files, table),
        defects=(defect,) if defect else (),
    )


def _holds_a_pair(folder: str) -> bool:
    names = {storage.file_name(found) for found in storage.starting_with(folder)}
    return any(name.endswith(".idx") and f"{name[:-4]}.bin" in names for name in names)


def _why_indexed(path: str, stem: str, record: manifest.Manifest | None) -> str | None:
    """A lone `.bin` is bare ids, unless its name or its neighbours say that it had an index."""
    if dangling := storage.dangling(storage.sibling(path, f"{stem}.idx")):
        return dangling.replace("it is", f"{stem}.idx is", 1)
    if (
        _MEGATRON_NAME.fullmatch(stem)
        or _MINILLM_NAME.fullmatch(stem)
        or pairs.PIECE.fullmatch(storage.file_name(path))
    ):
        return "its name is that of an indexed shard"
    if record:
        paired = f"{stem}.idx" in record.sizes
    else:
        folder = storage.sibling(path, "")
        paired = _holds_a_pair(folder) if storage.is_url(path) else visits.remembered(_holds_a_pair, folder)
    return "the shards beside it have one" if paired else None


def _read(file: File) -> Shard:
    data, dtype, name = file.source, file.dtype, storage.file_name(file.path)
    record = manifest.if_readable(file.path)
    if dtype is None and record and record.sizes.get(name) == data.size:
        dtype = parse_dtype(record.dtype)
    shard, stem = Shard(data.name, _LAYOUT, (Column(data, np.dtype("<u2")),), (data,)), pairs.stem_of(file.path)
    if table := file.beside(f"{shard.stem}.csv.gz"):
        return _with_dolma_table(width.inferred(shard, dtype), table)
    is_vouched_for = dtype is not None or record is not None or _MEGATRON_NAME.fullmatch(stem)
    if not is_vouched_for and (evidence := bare_ids.evidence_of_bytes(data)):
        shard = replace(shard, width_evidence=evidence).with_ids(dtype=np.dtype("u1"))
    else:
        shard = width.inferred(shard, dtype)
    if not file.has_extension(".npy") and (unavailable := pairs.unavailable_index(file.path)):
        if record is None or f"{stem}.idx" in record.sizes:
            shard = shard.with_defect(unavailable)
    elif file.has_extension(".bin") and (why := _why_indexed(file.path, stem, record)):
        defect = damage.missing(f"{stem}.idx", f"{name} has no index, and {why}")
        return replace(shard, layout=replace(_LAYOUT, rewritten_as="megatron")).with_defect(defect)
    return replace(shard, tokens=shard.stored_tokens, declared_sequences=1)


def _finish(staged: Staged) -> dict[str, Path]:
    return {".bin": staged.file("ids")}


_WRITER = Writer(
    "flat", (".bin",), _finish, ("uint16", "uint32", "int32", "int64", "uint8"), misread_with=(".idx", ".csv.gz")
)
FORMAT = Format(_read, (".bin", ".npy"), claims=lambda file: True, writers=(_WRITER,))
