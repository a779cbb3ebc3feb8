"""Modalities' `.pbin`: the size and the width of the ids, the ids, and a pickled index of the documents."""

import struct
from dataclasses import replace

import numpy as np

from shardlens import storage
from shardlens.findings import Finding
from shardlens.formats.containers import pbin_index
from shardlens.formats.containers.pbin_index import LONGEST_OPENING, OPENING, Index
from shardlens.formats.format import File, Format
from shardlens.formats.tables import damage
from shardlens.formats.tables.table import ListBoundaries
from shardlens.shards.columns import IDS, Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.derived import Joined, Piece
from shardlens.storage.memory import remembering

_HEADER = struct.Struct("<QI")  # the ids' size and their width, in bytes
_WIDTHS = (1, 2, 4)
_LARGEST = 1 << 56  # bytes; no file system holds more
_CLOSINGS = (b"e.", b"a.")  # of a pickled list
_SEARCH_STEP, _FURTHEST_SEARCH = 1 << 22, 1 << 30  # bytes from the end, for an index that has moved
_LAYOUT = Layout("pbin", sequences_are_documents=True)


def _opening_at(data: Source, place: int) -> int | None:
    """Where the entries start, if the index opens here."""
    match = OPENING.match(data.read(place, LONGEST_OPENING).tobytes())
    return place + match.end() if match else None


def _is_one_at(data: Source, start: int) -> bool:
    """Whether a header there leads to an index."""
    head = data.read(start, _HEADER.size).tobytes()
    declared = _HEADER.unpack(head)[0] if len(head) == _HEADER.size else 0
    return 0 < declared < _LARGEST and _opening_at(data, start + _HEADER.size + declared) is not None


def _moved_index(data: Source) -> int | None:
    if data.read(data.size - 2, 2).tobytes() not in _CLOSINGS:
        return None
    for stop in range(data.size, max(data.size - _FURTHEST_SEARCH, _HEADER.size), -_SEARCH_STEP):
        start = max(stop - _SEARCH_STEP, _HEADER.size)
        if matches := list(OPENING.finditer(data.read(start, stop - start + LONGEST_OPENING).tobytes())):
            return start + matches[-1].start()
    return None


def _ids_up_to(data: Source, end: int, width: int) -> Shard:
    ids = data if end >= data.size else Joined.of(data.name, [Piece(data, 0, end)])
    return Shard(data.name, _LAYOUT, (Column(ids, np.dtype(f"<u{width}"), _HEADER.size),), (data,))


def _fault(code: str, data: Source, what: str, advice: str = "Copy it again.") -> Finding:
    return damage.fault(code, storage.file_name(data.name), what).with_fix(advice)


def _with_first(shard: Shard, index: Index, count: int, defect: Finding) -> Shard:
    """The end marks must place the other documents."""
    return replace(shard, index=ListBoundaries(count, index.rows, IDS) if count > 0 else None).with_defect(defect)


def _with_index(shard: Shard, data: Source, index: Index, declared: int) -> Shard:
    count, stored = index.rows.sizes.rows, shard.data.size - _HEADER.size
    trusted = count - 1 if index.first_wrong is None else index.first_wrong - 1
    if index.is_cut:
        defect = _fault("idx-truncated", data, f"ends inside its index, after {count:,} documents")
        return _with_first(shard, index, count if index.first_wrong is None else trusted, defect)
    if not (index.is_closed and index.has_whole_ids and index.size in (declared, stored)):
        defect = _fault("idx-inconsistent", data, f"has an index that is damaged past document {max(trusted, 0):,}")
        return _with_first(shard, index, trusted, defect)
    boundaries = ListBoundaries(count, index.rows, IDS)
    shard = replace(shard, index=boundaries, tokens=index.size // shard.width, declared_sequences=count)
    if index.first_wrong is not None:
        what = f"has an index whose starts disagree with its lengths, first at document {index.first_wrong:,}"
        advice = "Merging files with join_embedded_stream_data does this. The ids and the lengths are sound."
        return shard.with_defect(_fault("idx-inconsistent", data, what, advice))
    if index.size != declared:
        what = f"declares {declared:,} bytes of ids, but it has {stored:,}, as its index says"
        return shard.with_defect(_fault("idx-inconsistent", data, what))
    if extra := data.size - index.ending - 1:
        if _is_one_at(data, end := index.ending + 1):
            return shard.with_defect(damage.joined(storage.file_name(data.name), data, end))
        return shard.with_defect(_fault("idx-inconsistent", data, f"has {extra:,} bytes after its index"))
    return shard


@remembering(32)  # the index has no header, and a page opens a shard again at every click
def _shard(data: Source) -> Shard:
    if data.size < _HEADER.size:
        defect = damage.cut(storage.file_name(data.name), data.size, "inside its header")
        return Shard.unreadable(data.name, defect, _LAYOUT)
    declared, width = _HEADER.unpack(data.head(_HEADER.size))
    end = _HEADER.size + declared
    if _opening_at(data, end) is None:
        end = _moved_index(data) or end
    shard = _ids_up_to(data, end, width)
    if (entries := _opening_at(data, end)) is not None:
        return _with_index(shard, data, pbin_index.read(data, entries, width), declared)
    if not declared:
        what = "declares no ids and has no index: the writer stopped before it wrote either"
        return _ids_up_to(data, data.size, width).with_defect(_fault("idx-truncated", data, what, "Write it again."))
    if end > data.size:
        return replace(shard, layout=replace(_LAYOUT, sequences_are_documents=False), tokens=declared // width)
    if data.size - end < LONGEST_OPENING:
        return shard.with_defect(_fault("idx-truncated", data, "ends where its index should start"))
    return shard.with_defect(_fault("idx-inconsistent", data, "has something other than an index after its ids"))


def _claims(file: File) -> bool:
    """Under another name, only its index shows what it is."""
    head = file.source.head(_HEADER.size)
    if len(head) < _HEADER.size:
        return file.has_extension(".pbin")
    declared, width = _HEADER.unpack(head)
    if width not in _WIDTHS or declared >= _LARGEST:
        return False
    return file.has_extension(".pbin") or _is_one_at(file.source, 0)


FORMAT = Format(lambda file: _shard(file.source), claims=_claims, endings=(".pbin",))
