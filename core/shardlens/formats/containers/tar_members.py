"""One tar of a WebDataset: a row in each member, as a JSON list that may be gzipped."""

import hashlib
import io
import re
import tarfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from shardlens import wording
from shardlens.findings import Finding
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.recognition.other_layouts import OTHER_SAMPLES
from shardlens.formats.tables import damage, decoding, json_lists, lists
from shardlens.formats.tables.decoding import Block, Groups
from shardlens.formats.tables.pieces import Foreseen, Piece, Survey, surveyed
from shardlens.formats.tables.rows import Sizes
from shardlens.frozen import frozen
from shardlens.shards.columns import IDS
from shardlens.storage import Source
from shardlens.storage.reader import SourceReader

MANIFEST = "manifest.jsonl"
_ENDINGS = ("json.gz", "json", "txt")
_GROUP_BYTES = 1 << 21  # which unpack to about three times as many
_LONGEST_ROW = 1 << 27  # bytes of text, which hold twenty million ids
_GZIP = 31  # zlib's name for that container
_CLOSING = 2 * tarfile.BLOCKSIZE  # bytes of zeros
_MD5_KEY = re.compile(r"[0-9a-f]{32}")
_TELLING_MEMBERS = 8  # the first may be damaged
_TAR_ERRORS = (tarfile.TarError, ValueError, OverflowError, RecursionError)


class _Members:
    """A tar's files in order, for as long as their headers are sound. `end` is where the last whole entry ends."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self.end, self.is_cut = stream, size, 0, False

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        try:
            with tarfile.open(fileobj=self._stream, mode="r:") as archive:
                while (member := archive.next()) and archive.offset > self.end:
                    self.is_cut = member.offset_data + member.size > self._size
                    if self.is_cut:
                        return
                    self.end = archive.offset
                    if member.isfile():
                        yield member
        except _TAR_ERRORS:
            return


def _members_of(file: Source) -> _Members:
    return _Members(io.BufferedReader(SourceReader(file), _GROUP_BYTES if file.seeks else 1 << 16), file.size)


def _key_and_ending(member: tarfile.TarInfo) -> tuple[str, str]:
    key, _, ending = member.name.rpartition("/")[2].partition(".")
    return key, ending


def _text(member: tarfile.TarInfo, stored: bytes, file: str) -> bytes | None:
    """None where gzip's own checks fail."""
    if not member.name.endswith(".gz"):
        return stored
    unpacker = zlib.decompressobj(_GZIP)
    try:
        text = unpacker.decompress(stored, _LONGEST_ROW)
    except zlib.error:
        return None
    if len(text) == _LONGEST_ROW:
        raise layout(f"a tar with a member that unpacks to over {wording.size(_LONGEST_ROW)}").refusal(file)
    return text if unpacker.eof else None


def _has_own_key(member: tarfile.TarInfo, text: bytes) -> bool:
    return hashlib.md5(text, usedforsecurity=False).hexdigest() == _key_and_ending(member)[0]


class Pattern(NamedTuple):
    """What the first members show of them all."""

    ending: str
    has_md5_keys: bool  # other writers' keys can look the same
    row_length: int | None


def pattern_of(file: Source) -> Pattern | None:
    """None where none of them is a list of ids."""
    rows, matches, endings = [], False, []
    for _, member in zip(range(_TELLING_MEMBERS), _members_of(file), strict=False):
        endings.append(_key_and_ending(member)[1])
        if endings[-1] not in _ENDINGS or endings[-1] != endings[0] or member.size > _LONGEST_ROW:
            return None
        text = _text(member, file.read(member.offset_data, member.size).tobytes(), file.name)
        if text is not None and (row := json_lists.as_integers(text)) is not None:
            rows.append(len(row))
            matches |= _has_own_key(member, text)
    if not any(rows):
        return None
    return Pattern(endings[0], matches, rows[0] if rows == rows[:1] * _TELLING_MEMBERS else None)


def has_whole_member(file: Source) -> bool:
    """One that shows what the tar holds."""
    member = next(iter(_members_of(file)), None)
    if member is None or not member.name.endswith(".json.gz") or member.size > _LONGEST_ROW:
        return member is not None
    return _text(member, file.read(member.offset_data, member.size).tobytes(), file.name) is not None


@frozen
class _Rows:
    """A block's faults are the names of its altered members, each with how that shows."""

    name: str
    file: Source
    pattern: Pattern

    def decode(self, start: int, stop: int) -> Block:
        import pyarrow as pa

        content, texts, names, faults = self.file.read(start, stop - start).tobytes(), [], [], []
        for member in _Members(io.BytesIO(content), len(content)):
            text = _text(member, content[member.offset_data : member.offset_data + member.size], self.file.name)
            key, ending = _key_and_ending(member)
            if ending != self.pattern.ending:
                raise OTHER_SAMPLES.refusal(self.file.name)
            if text is None:
                faults.append((member.name, "fails its gzip CRC"))
            elif self.pattern.has_md5_keys and _MD5_KEY.fullmatch(key) and not _has_own_key(member, text):
                faults.append((member.name, "does not have the MD5 in its name"))
            else:
                texts.append(text)
                names.append(member.name)
        rows = json_lists.parsed(texts)
        bad = np.flatnonzero(rows.is_null().to_numpy(zero_copy_only=False))
        if len(bad) and (self.pattern.has_md5_keys or self.pattern.ending.endswith(".gz")):  # so they were written
            raise OTHER_SAMPLES.refusal(self.file.name)
        return Block(pa.table({IDS: rows.drop_null()}), [*faults, *((names[row], None) for row in bad)])


def _schema() -> Any:
    return lists.schema_of({IDS: np.dtype("<i8")})


@frozen
class Tar(Piece):
    file: Source
    rows: int | None  # as the manifest has them
    pattern: Pattern | None  # None where no tar has a whole member

    def _ending(self, members: _Members, count: int) -> Finding | None:
        size, end = self.file.size, members.end
        rest = (self.file.read(start, _GROUP_BYTES) for start in range(end, size, _GROUP_BYTES))
        if not any(block.any() for block in rest):
            has_closing = size - end >= _CLOSING
            return (
                None if has_closing else damage.cut(self.name, size, f"after {count:,} rows, before its closing zeros")
            )
        if not end and (failed := damage.failed_download(self.name, self.file)):
            return failed
        if not self.file.read(end, _CLOSING).any() and self.rows in (None, count):
            return damage.fault("bin-trailing-bytes", self.name, "has bytes after its closing zeros")
        if members.is_cut or size - end < 3 * tarfile.BLOCKSIZE:  # a member has up to three blocks of headers
            return damage.cut(self.name, size, f"inside a member, after {count:,} rows")
        return damage.inconsistent(self.name, f"has a damaged header at byte {end:,}, after {count:,} rows")

    def _altered(self, faults: list[tuple[str, str | None]]) -> Finding:
        (member, how), more = faults[0], f", as {len(faults) - 1:,} more are" if len(faults) > 1 else ""
        what = f"has a member that is damaged{more}: {member} {how or 'is not a JSON list of integers'}"
        return damage.fault("checksum-mismatch" if how else "idx-inconsistent", self.name, what)

    def survey(self) -> Survey:
        members, edges, count = _members_of(self.file), [0], 0
        for _ in members:
            count += 1
            edges += [members.end] if members.end - edges[-1] >= _GROUP_BYTES else []
        edges += [members.end] if members.end > edges[-1] else []
        defects = list(filter(None, [self._ending(members, count)]))
        if not defects and self.rows not in (None, count):
            defects.append(damage.inconsistent(self.name, f"has {count:,} rows, but {MANIFEST} says {self.rows:,}"))
        if self.pattern is None:
            unreadable = [damage.fault("checksum-mismatch", self.name, "has no sound first member")] if count else []
            return Survey(None, None, tuple(defects or unreadable), not (defects or count))
        decoder, sizes = _Rows(self.name, self.file, self.pattern), []
        faults: list[tuple[str, str | None]] = []
        for span in pairwise(edges):
            block = decoding.block(decoder, *span)
            sizes.append(block.sizes)
            faults += block.faults
        defects += [self._altered(faults)] if faults else []
        return Survey(Groups.of(decoder, edges, sizes), _schema(), tuple(defects), not defects)

    def glance(self) -> Survey:
        file, length = self.file, self.pattern and self.pattern.row_length
        if not (length and self.rows) or file.size % tarfile.BLOCKSIZE or file.size < _CLOSING + self.rows * _CLOSING:
            return surveyed(self)
        if file.read(file.size - _CLOSING, _CLOSING).any():
            return surveyed(self)
        return Foreseen.survey_of(self, Sizes(self.rows, {IDS: self.rows * length}), _schema())
