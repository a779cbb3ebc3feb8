"""MosaicML's MDS: the shards that an `index.json` lists, in its folder or below, or one of them alone."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.formats import folders
from shardlens.formats.containers.mds_files import MdsShard, Settings, model_of
from shardlens.formats.containers.mds_samples import Form
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import other_layouts
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import damage
from shardlens.formats.tables.item_files import INDEX, Copy
from shardlens.formats.tables.pieces import Absent, Piece, Pieces
from shardlens.formats.tables.unpacking import CODECS
from shardlens.phrases import phrase
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, hashing

_PACKINGS = tuple(f".{ending}" for ending in CODECS)
_ANY_SHARD = re.compile(rf"(.*\.mds)(?:\.({'|'.join(CODECS)}))?")
_NUMBERED = re.compile(rf"shard\.\d{{5,}}\.mds(\.({'|'.join(CODECS)}))?")
_INDEX_START, _INDEX_START_BYTES = re.compile(rb'\s*\{\s*"shards":\s*\[\s*\{\s*"column_'), 64
_LAYOUT = Layout("mds", rewritten_as="mds", decoded=True)
_NOUN = "an MDS dataset"
_MIXED = layout("an MDS dataset whose shards have different columns", "Check each of its shards alone.")


class _Record(NamedTuple):
    name: str
    size: int | None = None
    hashes: tuple[tuple[str, str], ...] = ()


class _Entry(NamedTuple):
    raw: _Record
    zipped: _Record | None = None
    codec: str | None = None
    samples: int | None = None
    settings: Settings | None = None
    format: str = "mds"

    @property
    def names(self) -> list[str]:
        return [record.name for record in (self.raw, self.zipped) if record]


def _record(stored: Any) -> _Record:
    name, size, hashes = stored["basename"], stored["bytes"], tuple(stored["hashes"].items())
    if not folders.is_inside(name) or not folders.is_count(size) or not all(isinstance(it, str) for _, it in hashes):
        raise ValueError
    return _Record(name, size, hashes)


def _entry(stored: Any) -> _Entry:
    raw, zipped = _record(stored["raw_data"]), _record(stored["zip_data"]) if stored["zip_data"] else None
    if stored["format"] in ("json", "csv", "tsv", "xsv"):
        return _Entry(raw, zipped, format=stored["format"])
    if stored["format"] != "mds" or not folders.is_count(stored["samples"]):
        raise ValueError
    codec = CODECS[stored["compression"].partition(":")[0]] if zipped else None
    return _Entry(raw, zipped, codec, stored["samples"], Settings.of(stored))


def _entries(content: bytes) -> list[_Entry] | None:
    index = json.loads(content)
    return list(map(_entry, index["shards"])) if index["version"] == 2 else None


def _unlisted(names: Sequence[str]) -> list[_Entry]:
    """By the files' names alone."""
    found: dict[str, _Entry] = {}
    for match in filter(None, map(_ANY_SHARD.fullmatch, names)):
        entry = found.setdefault(match[1], _Entry(_Record(match[1])))
        found[match[1]] = entry._replace(zipped=_Record(match[0]), codec=CODECS[match[2]]) if match[2] else entry
    return list(found.values())


def _known(hashes: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(pair for pair in hashes if hashing.is_known(pair[0]))


def _piece(folder: Folder, entry: _Entry, files: dict[str, Source | None]) -> Piece:
    def copy(record: _Record | None, codec: str | None) -> Copy | None:
        file = files.get(record.name) if record else None
        return Copy(record.name, file, record.size, codec, _known(record.hashes)) if record and file else None

    raw, zipped = copy(entry.raw, None), copy(entry.zipped, entry.codec)
    if (present := raw or zipped) is None:
        return Absent(entry.names[-1], folder.why_absent(entry.names[-1], INDEX))
    return MdsShard(present.name, raw, zipped, entry.samples, entry.raw.size, _known(entry.raw.hashes), entry.settings)


def _with_model(path: str, pieces: list[Piece], dtype: Dtype | None) -> tuple[list[Piece], bool]:
    """And whether the ids' dtype is recorded nowhere."""
    shards = [piece for piece in pieces if isinstance(piece, MdsShard)]
    if (model := next(filter(None, (model_of(shard, None) for shard in shards)), None)) is None:
        return pieces, False
    spelled = zip(model.encodings, model.settings.encodings, strict=True)
    bare = [column for column, encoding in spelled if encoding == "bytes" and column.form == Form.VALUES]
    if bare and dtype is not None:
        stated = next(filter(None, (model_of(shard, dtype) for shard in shards)))
        for found, wanted in zip(model.encodings, stated.encodings, strict=True):
            if wanted.dtype == dtype and found.dtype.itemsize != dtype.itemsize and dtype.itemsize > 1:
                message = f"The bytes in {found.name} of {path} hold {found.dtype.name} ids, not {dtype.name}."
                raise ShardlensError(message, phrase("Leave {@dtype} out."))
        model = stated
    return [replace(piece, model=model) if isinstance(piece, MdsShard) else piece for piece in pieces], bool(bare)


def _described(
    folder: Folder, entries: Sequence[_Entry], files: dict[str, Source | None], path: str, dtype: Dtype | None
) -> Pieces:
    if other := next((entry.format for entry in entries if entry.format != "mds"), None):
        raise layout(f"a MosaicML streaming dataset of {other} shards").refusal(path)
    if len({entry.settings for entry in entries}) > 1:
        raise _MIXED.refusal(path)
    pieces, is_bare = _with_model(path, [_piece(folder, entry, files) for entry in entries], dtype)
    hashes = [entry.raw.hashes + (entry.zipped.hashes if entry.zipped else ()) for entry in entries]
    unknown = dict.fromkeys(name for pairs in hashes for name, _ in pairs if not hashing.is_known(name))
    return Pieces(
        path,
        replace(_LAYOUT, records_dtype=not is_bare),
        _NOUN,
        tuple(pieces),
        tuple(filter(None, files.values())),
        unread=tuple(f"the {name} hashes in {INDEX}: that algorithm is not known" for name in unknown),
        own_checksums=f"the hashes in {INDEX}" if hashes and all(map(_known, hashes)) else None,
    )


def _read_folder(folder: Folder, entries: Sequence[_Entry], dtype: Dtype | None, column: str | None) -> Shard:
    index, names = folder.record(INDEX), [name for entry in entries for name in entry.names]
    files = dict(zip(names, folder.find_all(names, storage.find_if_given), strict=True))
    for entry in entries:
        if not any(map(files.get, entry.names)):
            folder.find_all(entry.names)  # raises a refusal, which does not show that they are missing
    defects: list[Finding] = []
    if index is None or folders.parsed(index, _entries) is None:
        defects.append(damage.unusable(INDEX, index, "StreamingDataset can't open the folder"))
    elif twice := [name for name, count in Counter(names).items() if count > 1]:
        defects.append(damage.inconsistent(INDEX, f"lists {twice[0]} twice"))
        entries = list({entry.raw.name: entry for entry in entries}.values())
    stored = _described(folder, entries, {**files, INDEX: index}, folder.path, dtype)
    return replace(stored, layout=replace(stored.layout, owns_folder=True), defects=tuple(defects)).shard(column)


def _named_alike(names: Sequence[str]) -> re.Pattern[str]:
    """Any shard, and the subfolders that differ from those of a merged index only in a number."""
    merged = {name.partition("/")[0] for name in names if "/" in name}
    numbered = {r"\d+".join(map(re.escape, re.split(r"\d+", name))) + "/" for name in merged}
    return re.compile("|".join([_ANY_SHARD.pattern, *sorted(numbered)]))


def _claim(folder: Folder) -> Claim | None:
    index = folder.record(INDEX)
    entries = folders.parsed(index, _entries) if index else None
    if entries is None:
        entries = _unlisted(folder.named(_NUMBERED))
        if not entries and not (index and _INDEX_START.match(index.head(_INDEX_START_BYTES))):
            return None
    names = [name for entry in entries for name in entry.names]
    inner = dict.fromkeys(f"{name.rpartition('/')[0]}/{INDEX}" for name in names if "/" in name)
    return Claim(INDEX, [*names, *inner], partial(_read_folder, folder, entries), stray=_named_alike(names))


def _claims(file: File) -> bool:
    return bool(_ANY_SHARD.fullmatch(file.name)) or other_layouts.is_mds(file.source)


def _read(file: File) -> Shard:
    folder, name = Folder(file.path), file.name
    index = folder.record(INDEX)
    listed = [entry for entry in (folders.parsed(index, _entries) if index else None) or () if name in entry.names]
    if not listed and (failed := damage.failed_download(name, file.source)):
        return Shard.unreadable(file.source.name, failed)
    entries = listed[:1] or _unlisted([name]) or [_Entry(_Record(name))]
    others = {
        other: storage.find_if_given(folder.place(other)) for other in entries[0].names if other != name and listed
    }
    stored = _described(folder, entries, {name: file.source, **others}, file.source.name, file.dtype)
    unread = () if listed else (f"its count of samples and its hashes: no {INDEX} beside it lists it",)
    return replace(stored, unread=(*stored.unread, *unread)).shard(file.column)


FORMAT = Format(_read, claims=_claims, endings=(".mds",), packings=_PACKINGS, records=(INDEX,), claims_folder=_claim)
