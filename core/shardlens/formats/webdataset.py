"""A WebDataset of tokens, as open_lm and DCLM write it: the tars that a `manifest.jsonl` lists, or one alone."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shardlens.formats import folders
from shardlens.formats.containers import tar_members
from shardlens.formats.containers.tar_members import MANIFEST, Pattern, Tar
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.format import File, Format
from shardlens.formats.recognition.other_layouts import OTHER_SAMPLES
from shardlens.formats.tables import damage
from shardlens.formats.tables.pieces import Absent, Piece, Pieces
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source
from shardlens.storage.memory import remembering

_TAR = re.compile(r".*\.tar")
_TAR_MAGIC, _MAGIC_PLACE = b"ustar", 257
_MANIFEST_START = b'{"shard":'
_LAYOUT = Layout("webdataset", rewritten_as="parquet", decoded=True, rows_are_parsed=True)
_pattern_of = remembering(256)(tar_members.pattern_of)


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _counts(content: bytes) -> dict[str, int] | None:
    """Each tar's rows."""
    found = {}
    for record in map(json.loads, filter(bytes.strip, content.splitlines())):
        name, rows = _unwrapped(record["shard"]), _unwrapped(record.get("num_sequences", record.get("num_chunks")))
        if not folders.is_inside(name) or not folders.is_count(rows):
            return None
        found[name.removesuffix(".tar") + ".tar"] = rows
    return found or None


def _pattern(path: str, files: Sequence[Source]) -> Pattern | None:
    for file in files:
        if pattern := _pattern_of(file):
            return pattern
        if tar_members.has_whole_member(file):
            raise OTHER_SAMPLES.refusal(path)
    return None


def _described(folder: Folder, counts: Mapping[str, int | None], files: Sequence[Source | None], path: str) -> Pieces:
    present = tuple(filter(None, files))
    pattern = _pattern(path, present)

    def piece(name: str, file: Source | None) -> Piece:
        return Tar(name, file, counts[name], pattern) if file else Absent(name, folder.why_absent(name, MANIFEST))

    is_sealed = pattern is not None and (pattern.has_md5_keys or pattern.ending.endswith(".gz"))
    return Pieces(
        path,
        replace(_LAYOUT, shuffled=True),
        "a WebDataset",
        tuple(map(piece, counts, files)),
        present,
        own_checksums="the checksums of its members" if is_sealed else None,
        has_names=False,
    )


def _read_folder(folder: Folder, counts: Mapping[str, int | None], dtype: Dtype | None, column: str | None) -> Shard:
    record, stored = folder.record(MANIFEST), _described(folder, counts, folder.find_all(list(counts)), folder.path)
    is_sound = record is not None and folders.parsed(record, _counts) is not None
    defects = () if is_sound else (damage.unusable(MANIFEST, record, "the trainer can't tell what the tars hold"),)
    files, whole = (*stored.files, *filter(None, [record])), replace(stored.layout, owns_folder=True)
    return replace(stored, layout=whole, files=files, defects=defects).shard(column)


def _claim(folder: Folder) -> Claim | None:
    """Other tools have manifests of that name too, and tars with none are healthy."""
    record = folder.record(MANIFEST)
    if record is None or not record.head(len(_MANIFEST_START)).startswith(_MANIFEST_START):
        return None
    counts: Mapping[str, int | None] | None = folders.parsed(record, _counts)
    if counts is None and b'"num_' in record.head(_MAGIC_PLACE):
        counts = dict.fromkeys(folder.named(_TAR))
    return Claim(MANIFEST, list(counts), partial(_read_folder, folder, counts), stray=_TAR) if counts else None


def _listed_rows(file: File) -> int | None:
    record = Folder(file.path).record(MANIFEST) if file.has_extension(".tar") else None
    counts = folders.parsed(record, _counts) if record else None
    return counts.get(file.name) if counts else None


def _claims(file: File) -> bool:
    is_tar = file.source.read(_MAGIC_PLACE, len(_TAR_MAGIC)).tobytes() == _TAR_MAGIC
    return (is_tar and _pattern_of(file.source) is not None) or _listed_rows(file) is not None


def _read(file: File) -> Shard:
    return _described(Folder(file.path), {file.name: _listed_rows(file)}, [file.source], file.source.name).shard(
        file.column
    )


FORMAT = Format(_read, claims=_claims, shared_endings=(".tar",), records=(MANIFEST,), claims_folder=_claim)
