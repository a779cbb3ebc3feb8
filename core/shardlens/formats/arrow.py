"""Hugging Face datasets: a `save_to_disk` folder, a `DatasetDict` of them, or one Arrow stream or IPC file."""

import json
import re
from dataclasses import replace
from functools import partial

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.formats import folders
from shardlens.formats.containers.arrow_files import FILE_MAGIC, ArrowFile
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.format import File, Format
from shardlens.formats.tables import damage
from shardlens.formats.tables.pieces import Absent, Pieces
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source

STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_STREAM = re.compile(rb"(?s)\xff\xff\xff\xff...\0[\x04\x10\x14]\0\0\0(\0\0\0*\x0a\0|\xf2\xff\xff\xff)")
_SIGNATURE_BYTES = 32
PIECE = re.compile(r"data-\d{5,}-of-(\d{5})\.arrow")
_ANY_ARROW, CACHE = re.compile(r".*\.arrow"), re.compile(r"cache-[0-9a-f]{16}.*\.arrow")
_LAYOUT = Layout("arrow", rewritten_as="arrow", decoded=True)
_NOUN = "an Arrow table"


def _data_files(content: bytes) -> list[str] | None:
    names = [entry["filename"] for entry in json.loads(content)["_data_files"]]
    return names if all(map(folders.is_inside, names)) else None


def _splits(content: bytes) -> list[str] | None:
    names = json.loads(content)["splits"]
    return names if isinstance(names, list) and all(map(folders.is_inside, names)) else None


def _split_of(folder: Folder) -> str:
    try:
        record = storage.find(folder.parent.place(SPLITS)) if folder.parent else None
    except ShardlensError:  # the user gave this folder, and may have no access above it
        return ""
    return folder.name if record and folder.name in (folders.parsed(record, _splits) or ()) else ""


def _numbered(found: list[str]) -> list[str]:
    """All the files of the saves that these are of."""
    counts = dict.fromkeys(int(match[1]) for match in map(PIECE.fullmatch, found) if match)
    return [f"data-{number:05}-of-{count:05}.arrow" for count in counts for number in range(count)]


def _of_info(info: Source | None) -> list[Finding]:
    """Its sizes are those of the data that this was made from, so only its being there counts."""
    if info and isinstance(folders.parsed(info), dict):
        return []
    return [damage.unusable(INFO, info, "load_from_disk needs it")]


def _read_folder(folder: Folder, names: list[str], dtype: Dtype | None, column: str | None) -> Shard:
    state, info, files = folder.record(STATE), folder.record(INFO), folder.find_all(names)
    is_listed = state is not None and folders.parsed(state, _data_files) is not None
    effect = "load_from_disk can't open the folder" if names or info else f"{SPLITS} lists the split {folder.name}"
    defects = [] if is_listed else [damage.unusable(STATE, state, effect)]
    defects += _of_info(info) if names and (info or folder.names is not None) else []
    pieces = tuple(
        ArrowFile(name, file)
        if file
        else Absent(name, folder.why_absent(name, STATE if is_listed else "the numbering"))
        for name, file in zip(names, files, strict=True)
    )
    layout = replace(_LAYOUT, owns_folder=True, split=_split_of(folder))
    sources = tuple(filter(None, (*files, state, info)))
    return Pieces(folder.path, layout, _NOUN, pieces, sources, tuple(damage.by_cause(defects))).shard(column)


def _of_damaged_dict(folder: Folder, record: Source, dtype: Dtype | None, column: str | None) -> Shard:
    defect = damage.unusable(SPLITS, record, "load_from_disk can't open the folder")
    defect = defect.with_fix(f"{defect.fix} It only names the splits, and the folder of each loads without it.")
    return replace(Shard.unreadable(folder.path, defect, replace(_LAYOUT, owns_folder=True)), files=(record,))


def _claim(folder: Folder) -> Claim | None:
    if folder.wanted != STATE and (record := folder.record(SPLITS)):
        if splits := folders.parsed(record, _splits):
            return Claim(SPLITS, splits=[f"{split}/{STATE}" for split in splits])
        return Claim(SPLITS, read=partial(_of_damaged_dict, folder, record))
    state = folder.record(STATE)
    names = folders.parsed(state, _data_files) if state else None
    if names is None:  # a Hub repository may hold such files alone, for load_dataset
        names = _numbered(folder.named(PIECE))
        if not ((names and (state or folder.record(INFO))) or (folder.wanted and _split_of(folder))):
            return None
    return Claim(STATE, [*names, INFO], partial(_read_folder, folder, names), stray=_ANY_ARROW, leftover=CACHE)


def _claims(file: File) -> bool:
    head = file.source.head(_SIGNATURE_BYTES)
    if head.startswith(FILE_MAGIC + b"\0\0") or _STREAM.match(head):
        return True
    is_cut = len(head) < _SIGNATURE_BYTES and FILE_MAGIC.startswith(head[: len(FILE_MAGIC)])
    return file.has_extension(".arrow") and (is_cut or b"\xff\xff\xff\xff".startswith(head[:4]))


def _read(file: File) -> Shard:
    source = file.source
    return Pieces(source.name, _LAYOUT, _NOUN, (ArrowFile(file.name, source),), (source,)).shard(file.column)


FORMAT = Format(_read, claims=_claims, endings=(".arrow",), records=(STATE, SPLITS), claims_folder=_claim)
