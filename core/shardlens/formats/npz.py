"""NumPy's `.npz`: an array of ids, and the arrays that go with it. One of objects is a pickle, and stays unread."""

import math
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shardlens import storage
from shardlens.errors import Undecodable
from shardlens.findings import Finding, finding
from shardlens.formats import npy
from shardlens.formats.containers import zip_members
from shardlens.formats.format import File, Format
from shardlens.formats.recognition.kinds import Kind, Nature, layout
from shardlens.formats.tables import damage, lists
from shardlens.formats.tables.pieces import Piece, Pieces, Survey
from shardlens.formats.tables.rows import RowSet, Sizes
from shardlens.frozen import frozen
from shardlens.shards import roles
from shardlens.shards.columns import ATTENTION_MASK, LABELS
from shardlens.shards.layout import Layout
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source
from shardlens.storage.memory import remembering
from shardlens.storage.reader import SourceReader

_SIGNATURE, _SIGNATURE_BYTES = re.compile(rb"(?s)PK\x03\x04.\0.{24,200}\.npy"), 256
_ENCRYPTED = 1  # a flag
_LAYOUT = Layout("npz", "numpy", rewritten_as="parquet", decoded=True)
_NOUN = "a NumPy .npz archive"


@frozen
class _Member:
    name: str
    content: Source
    crc: int
    shape: tuple[int, ...]
    dtype: Dtype
    header_bytes: int
    is_by_column: bool

    @property
    def is_plain(self) -> bool:
        is_in_order = not self.is_by_column or math.prod(self.shape) == max(self.shape, default=0)
        return bool(self.shape) and is_in_order and self.dtype.kind in "iufbU" and self.dtype.char != "g"

    def read(self, start: int, stop: int) -> Array:
        found = self.content.values(self.header_bytes, self.dtype, start, stop)
        return found.astype(self.dtype.newbyteorder("="), copy=False)


class _Column(NamedTuple):
    member: _Member
    length: int | None  # of each row; None for one value

    @property
    def arrow_type(self) -> Any:
        import pyarrow as pa

        item = pa.from_numpy_dtype(self.member.dtype.newbyteorder("="))
        return item if self.length is None else pa.list_(item)


@frozen
class _Arrays(RowSet):
    columns: tuple[_Column, ...]

    def _column(self, name: str) -> _Column:
        return next(column for column in self.columns if column.member.name == name)

    def offsets(self, column: str, start: int, stop: int) -> Array:
        return np.arange(start, stop + 1, dtype=np.int64) * (self._column(column).length or 0)

    def values(self, column: str, start: int, stop: int) -> Iterator[Array]:
        yield self._column(column).member.read(start, stop)

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        import pyarrow as pa

        def array(member: _Member, length: int | None) -> Any:
            if length is None:
                return pa.array(member.read(start, stop))
            return lists.list_array(
                self.offsets(member.name, 0, stop - start), member.read(start * length, stop * length)
            )

        yield pa.table({name: array(*self._column(name)) for name in names})


@frozen
class _Archive(Piece):
    rows: int
    columns: tuple[_Column, ...]
    members: tuple[_Member, ...]

    def glance(self) -> Survey:
        import pyarrow as pa

        tokens = {it.member.name: self.rows * it.length for it in self.columns if it.length is not None}
        schema = pa.schema({column.member.name: column.arrow_type for column in self.columns})
        is_stored = not any(isinstance(it.member.content, zip_members.Inflated) for it in self.columns)
        return Survey(_Arrays(Sizes(self.rows, tokens), self.columns), schema, is_thorough=False, is_in_place=is_stored)

    def survey(self) -> Survey:
        """A CRC doesn't say which rows have changed."""
        found = replace(self.glance(), is_thorough=True)
        altered = [member for member in self.members if not zip_members.has_crc(member.content, member.crc)]
        return Survey.lost(_altered(self.name, altered[0].name), schema=found.schema) if altered else found


def _altered(name: str, member: str) -> Finding:
    return damage.fault("checksum-mismatch", name, f"has been altered: {member}.npy in it fails its CRC")


@remembering(32)  # a page opens a shard again at every click
def _members(file: Source) -> tuple[_Member, ...] | Finding:
    name, found = storage.file_name(file.name), []
    try:
        with zipfile.ZipFile(SourceReader(file)) as archive:
            listed = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    except (zipfile.BadZipFile, struct.error, ValueError, OverflowError, NotImplementedError):
        if b"PK\x05\x06" in file.read(max(file.size - _SIGNATURE_BYTES, 0), _SIGNATURE_BYTES).tobytes()[:-18]:
            return damage.inconsistent(name, "has a damaged zip directory")
        return damage.cut(name, file.size, "before the end of its zip directory, so no array in it can be verified")
    for member in listed:
        if member.compress_type not in zip_members.METHODS or member.flag_bits & _ENCRYPTED:
            raise layout(f"{_NOUN} that is encrypted, or compressed otherwise than NumPy does").refusal(file.name)
        if (content := zip_members.content_of(file, member)) is None:
            return damage.inconsistent(name, f"does not have {member.filename} where its zip directory says")
        key = member.filename.removesuffix(".npy")
        try:
            header = npy.header_of(content)
        except Undecodable:
            header = None
        fits = header and (
            header.dtype.hasobject or header.size + math.prod(header.shape) * header.dtype.itemsize == content.size
        )
        if header is None or not fits or min(header.shape, default=0) < 0:
            is_intact = zip_members.has_crc(content, member.CRC)
            return (
                damage.inconsistent(name, f"has {member.filename}, which is no whole array")
                if is_intact
                else _altered(name, key)
            )
        found.append(_Member(key, content, member.CRC, header.shape, header.dtype, header.size, header.is_by_column))
    return tuple(found)


def _ids(file: File, members: Sequence[_Member]) -> _Member:
    """An array of one dimension may be anything, unless it is named as ids or is all there is."""
    by_name = {member.name: member for member in members}
    named = [file.column] if file.column else roles.id_columns(by_name)
    if (wanted := by_name.get(named[0]) if named else None) and not wanted.is_plain:
        how = "pickled objects" if wanted.dtype.hasobject else "an array that is stored by column, or not numbers"
        advice = "shardlens never loads pickles. Save the ids as a plain array of integers, or as Parquet."
        raise layout(f"{_NOUN} whose {wanted.name} is {how}", advice).refusal(file.source.name)
    usable = [it for it in members if it.is_plain and it.dtype.kind in "iu"]
    usable = [it for it in usable if len(it.shape) == 2 or it.name in named or len(members) == len(it.shape) == 1]
    schema = lists.schema_of({member.name: member.dtype.newbyteorder("=") for member in usable})
    if (name := lists.id_column(file.source.name, schema, file.column)) is None:
        nature = Nature.LAYOUT if any(it.dtype.kind in "iuO" for it in members) else Nature.UNRELATED
        what = f"{_NOUN} with no one array of ids (it has {', '.join(by_name) or 'no arrays'})"
        raise Kind(what, nature, lists.NAME_THE_COLUMN).refusal(file.source.name)
    return by_name[name]


def _as_column(member: _Member, ids: _Member) -> _Column | None:
    has_same_rows = member.shape[:-1] == ids.shape[:-1] if len(ids.shape) > 1 else member.shape == ids.shape
    if member.is_plain and member.dtype.kind != "U" and has_same_rows:
        return _Column(member, member.shape[-1])
    return _Column(member, None) if member.is_plain and member.shape == ids.shape[:-1] else None


def _of_other_rows(name: str, members: Sequence[_Member], ids: _Member) -> Iterator[Finding]:
    for code, role in (("labels-mismatch", LABELS), ("mask-mismatch", ATTENTION_MASK)):
        for member in (it for it in members if it.name == roles.Affixes.of(ids.name).around(role)):
            if len(ids.shape) > 1 and member.shape and member.shape[0] != ids.shape[0]:
                message = f"{name} has {ids.shape[0]:,} rows of {ids.name}, but {member.shape[0]:,} of {member.name}."
                yield finding(code, message, "Nothing shows which go together. Write the arrays again.", file=name)


def _read(file: File) -> Shard:
    source = file.source
    if isinstance(members := _members(source), Finding):
        return replace(Shard.unreadable(source.name, members, _LAYOUT), files=(source,))
    ids = _ids(file, members)
    columns = {member.name: _as_column(member, ids) for member in members}
    piece = _Archive(file.name, math.prod(ids.shape[:-1]), tuple(filter(None, columns.values())), members)
    others = ", ".join(name for name, column in columns.items() if column is None)
    return Pieces(
        source.name,
        _LAYOUT,
        _NOUN,
        (piece,),
        (source,),
        tuple(_of_other_rows(file.name, members, ids)),
        unread=(f"the arrays {others}: they have no plain value for each row or token",) if others else (),
        own_checksums="its CRCs",
        has_rows=len(ids.shape) > 1,
    ).shard(ids.name)


def _claims(file: File) -> bool:
    head = file.source.head(_SIGNATURE_BYTES)
    return bool(_SIGNATURE.match(head)) or (file.has_extension(".npz") and b"PK\x03\x04".startswith(head[:4]))


FORMAT = Format(_read, claims=_claims, endings=(".npz",))
