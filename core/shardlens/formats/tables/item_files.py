"""What MDS and litdata share: a count of items, the offset of each and of the end, and then the items."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shardlens.findings import Finding
from shardlens.formats.tables import damage, decoding, unpacking
from shardlens.formats.tables.decoding import GROUP_BYTES, Decoder, Groups
from shardlens.formats.tables.pieces import Survey
from shardlens.formats.tables.rows import Head, RowSet
from shardlens.formats.tables.unpacking import Ending, Unpacked
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import Source, hashing
from shardlens.storage.derived import Joined, Piece

INDEX = "index.json"
ENTRY = np.dtype("<u4")
_SHOWN_DIGITS = 12


def table_end(count: int) -> int:
    return ENTRY.itemsize * (count + 2)


def entries(content: Source, start: int, stop: int) -> Array:
    """The offsets of items `start` to `stop`, both included, as far as they are there."""
    return content.values(ENTRY.itemsize, ENTRY, start, stop + 1).astype(np.int64)


class Opened(NamedTuple):
    content: Source | None  # None where none of it can be trusted
    defect: Finding | None = None


@frozen
class Copy:
    """A file, raw or compressed, with what the index says of it."""

    name: str
    file: Source
    size: int | None = None
    codec: str | None = None
    hashes: tuple[tuple[str, str], ...] = ()

    def _altered(self, file: Source) -> Finding | None:
        for algorithm, actual in hashing.digests(file, [name for name, _ in self.hashes]).items():
            if actual != (expected := dict(self.hashes)[algorithm].lower()):
                how = f"its {algorithm} is {actual[:_SHOWN_DIGITS]}…, not {expected[:_SHOWN_DIGITS]}… as in {INDEX}"
                evidence = {"algorithm": algorithm, "expected": expected, "actual": actual}
                return damage.fault("checksum-mismatch", self.name, f"has been altered: {how}", **evidence)
        return None

    def _declared_size(self, codec: str) -> int:
        """By its own table, so that no more is unpacked than that calls for."""
        count = unpacking.unpacked(self.file, codec, ENTRY.itemsize).data
        if len(count) < ENTRY.itemsize:
            return ENTRY.itemsize
        end = table_end(int(count.view(ENTRY)[0]))
        table = unpacking.unpacked(self.file, codec, end).data
        return max(int(table[-ENTRY.itemsize :].view(ENTRY)[0]), end) if len(table) == end else end

    def _unpacked(self, file: Source, codec: str, raw_size: int | None, defect: Finding | None) -> Opened:
        limit = 1 + (self._declared_size(codec) if raw_size is None else raw_size)
        data, ending = unpacking.unpacked(file, codec, limit)
        content, is_cut = Unpacked(file.name, len(data), file, codec, limit), file.size < (self.size or 0)
        if ending == Ending.CUT and (is_cut or self.size is None):
            return Opened(content, defect or damage.cut(self.name, file.size, "inside its compressed data"))
        if ending != Ending.WHOLE:
            broken = damage.inconsistent(self.name, f"is damaged: it can't be unpacked as {codec}")
            return Opened(None, defect or damage.failed_download(self.name, file) or broken)
        if not file.size:
            return Opened(None, damage.cut(self.name, 0, "before its compressed data"))
        if raw_size is not None and len(data) != raw_size:
            return Opened(None, defect or damage.inconsistent(self.name, f"unpacks to another size than {INDEX} says"))
        return Opened(content, defect)

    def opened(self, raw_size: int | None) -> Opened:
        """The raw bytes, unless they are known to be wrong. Those of a cut file end early."""
        file, defect = self.file, None
        if self.size is not None and file.size != self.size:
            if failed := damage.failed_download(self.name, file):
                return Opened(None, failed)
            defect = damage.wrong_size(self.name, file.size, self.size, INDEX)
            if file.size > self.size and (self.hashes or self.codec):  # which show whether the rest is in place
                file = Joined.of(file.name, [Piece(file, 0, self.size)])
        if file.size == self.size and (altered := self._altered(file)):
            return Opened(None, defect or altered)
        return self._unpacked(file, self.codec, raw_size, defect) if self.codec else Opened(file, defect)

    def unhashed(self) -> "Copy":
        return replace(self, hashes=())


class Items(NamedTuple):
    offsets: Array | None  # of the items that are all there
    defect: Finding | None
    is_complete: bool


def items_of(name: str, opened: Opened, count: int | None, size: int | None, has_sizes: bool) -> Items:
    """`count` and `size` are the index's, if there is one. Items that start with their sizes show a shift."""
    content, defect = opened
    if content is None:
        return Items(None, defect, False)
    own = content.values(0, ENTRY, 0, 1).tolist()
    if own and count not in (None, own[0]):
        what = f"holds {own[0]:,} items by its header, and {count:,} by {INDEX}"
        return Items(None, defect or damage.inconsistent(name, what), False)
    if not own or table_end(own[0]) > content.size:
        return Items(None, defect or damage.cut(name, content.size, "inside its table of offsets"), False)
    offsets = entries(content, 0, own[0])
    if offsets[0] < table_end(own[0]) or np.any(np.diff(offsets) < 0) or size not in (None, offsets[-1]):
        return Items(None, defect or damage.inconsistent(name, "has a damaged table of offsets"), False)
    if offsets[-1] != content.size:
        defect = defect or damage.wrong_size(name, content.size, int(offsets[-1]), "its table of offsets")
    if offsets[-1] < content.size:  # the extra bytes may lie anywhere: in the last item that is seen in place, too
        return Items(offsets[: max(len(offsets) - 1, 1)] if has_sizes else None, defect, False)
    present = offsets[offsets <= content.size]
    return Items(present if len(present) else None, defect, len(present) == len(offsets))


class Cells(NamedTuple):
    """Where one column lies in each of some items."""

    starts: Array
    stops: Array

    def first(self, count: int) -> "Cells":
        return Cells(self.starts[:count], self.stops[:count])


def numbers_at(content: Array, places: Array, width: int) -> Array:
    """Unsigned and unaligned. Past the end, they are nonsense."""
    found = content if len(content) else np.zeros(1, np.uint8)
    return np.asarray(found.take(places[:, None] + np.arange(width), mode="clip").view(f"<u{width}").ravel(), np.int64)


def sound(is_bad: Array) -> int:
    """How many come before the first bad one."""
    return int(is_bad.argmax()) if is_bad.any() else len(is_bad)


def read_items(source: Source, start: int, stop: int, sizes: Sequence[int | None]) -> tuple[Array, list[Cells]]:
    """An item starts with the size of each column that has no fixed one. Stops at an item that they don't fill."""
    offsets = entries(source, start, stop)
    offsets = offsets[: sound(np.append(False, np.diff(offsets) < 0) | (offsets > source.size))]
    content = source.read(int(offsets[0]), int(offsets[-1] - offsets[0])) if len(offsets) else source.read(0, 0)
    offsets = offsets - offsets[:1].sum()
    heads = offsets[:-1]
    place, found = heads + ENTRY.itemsize * sum(size is None for size in sizes), []
    for size in sizes:
        stops = place + (numbers_at(content, heads, ENTRY.itemsize) if size is None else size)
        found.append(Cells(place, stops))
        place, heads = stops, heads + ENTRY.itemsize * (size is None)
    return content, [cells.first(sound(place != offsets[1:])) for cells in found]


def gathered(content: Array, cells: Cells) -> tuple[Array, Array]:
    """The offsets and the bytes of the cells, back to back."""
    import pyarrow as pa

    if not len(cells.starts):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    edges = np.column_stack(cells).ravel().astype(np.int64)
    spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, [None, pa.py_buffer(edges), pa.py_buffer(content)])
    _, offsets, values = spans.take(np.arange(0, len(spans), 2)).buffers()
    offsets = np.frombuffer(offsets, np.int64, len(cells.starts) + 1)
    return offsets, np.frombuffer(values or b"", np.uint8, offsets[-1])


def group_edges(offsets: Array) -> list[int]:
    """In items."""
    cuts = np.flatnonzero(np.diff((offsets[:-1] - offsets[0]) // GROUP_BYTES)) + 1
    return [0, *cuts.tolist(), len(offsets) - 1] if len(offsets) > 1 else [0]


def survey_of(items: Items, rows: RowSet, schema: object) -> Survey:
    return Survey(rows, schema, (items.defect,) if items.defect else (), items.is_complete)


def decoded(items: Items, decoder: Decoder, schema: object) -> Survey:
    """The items up to the first damaged one."""
    assert items.offsets is not None
    edges, sizes = group_edges(items.offsets), []
    for start, stop in pairwise(edges):
        sizes.append(decoding.block(decoder, start, stop).sizes)
        if (first_bad := start + sizes[-1].rows) < stop:
            defect = items.defect or damage.inconsistent(decoder.name, f"is damaged at item {first_bad:,}")
            rows = Groups.of(decoder, edges[: len(sizes) + 1], sizes)
            return Survey.lost(defect, Head.of(rows, max(first_bad - 1, 0)), schema)  # the fault may lie in that one
    return survey_of(items, Groups.of(decoder, edges, sizes), schema)
