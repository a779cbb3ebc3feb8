"""The pickled list of (start, length) at the end of a `.pbin`, read by its opcodes and never unpickled."""

import re
from dataclasses import field
from typing import NamedTuple

import numpy as np

from shardlens.formats.tables import cache
from shardlens.formats.tables.item_files import numbers_at, sound
from shardlens.formats.tables.rows import Chain, RowSet, Sizes, Starts
from shardlens.frozen import frozen
from shardlens.shards.columns import IDS
from shardlens.shards.ragged import Array, offsets_of
from shardlens.storage import Source

OPENING = re.compile(rb"(?s)\x80[\x02-\x05](?:\x95.{8})?\](?:\x94|q.)")
LONGEST_OPENING = 14
_OPCODE = re.compile(rb"(?s)K.|M..|J....|\x8a(?:\x05.{5}|\x06.{6}|\x07.{7})|\x95.{8}|q.|r....|.")
_LONG, _PAIR, _STOP = 0x8A, 0x86, ord(".")
_INTEGERS = (ord("K"), ord("M"), ord("J"), _LONG)
_WITH_ARGUMENT = (*_INTEGERS, 0x95, ord("q"), ord("r"))  # the others are a frame's start and two ways to memoize
_BARE = (_PAIR, 0x94, ord("("), ord("e"), ord("a"))  # the others memoize, mark and append
_STRETCH_BYTES, _LONGEST_OPCODE = 1 << 18, 9  # parsed at a time


class _Parsed(NamedTuple):
    entries: Array  # rows of start and length
    after_pairs: int  # the bytes up to the end of the last whole pair
    after_opcodes: int  # and up to the first opcode that can't be in such a list, or is cut, or stops it

    @property
    def nbytes(self) -> int:
        return self.entries.nbytes


def _parse(content: Array) -> _Parsed:
    sizes = np.fromiter(map(len, _OPCODE.findall(content.tobytes())), np.int64)
    places = offsets_of(sizes)
    codes = content[places[:-1]]
    count = sound(~np.where(sizes > 1, np.isin(codes, _WITH_ARGUMENT), np.isin(codes, _BARE)))
    are_integers, are_pairs = np.isin(codes[:count], _INTEGERS), codes[:count] == _PAIR
    waiting = np.cumsum(are_integers) - 2 * np.cumsum(are_pairs)
    count = sound((waiting > 2) | (are_pairs & (waiting != 0)))
    pairs = np.flatnonzero(are_pairs[:count])
    integers = np.flatnonzero(are_integers)[: 2 * len(pairs)]
    skip = 1 + (codes[integers] == _LONG)
    values = numbers_at(content, places[integers] + skip, 8) & ((1 << 8 * (sizes[integers] - skip)) - 1)
    return _Parsed(values.reshape(-1, 2), int(places[pairs[-1] + 1]) if len(pairs) else 0, int(places[count]))


def _stretch(file: Source, start: int) -> _Parsed:
    return cache.kept((_parse, file, start), lambda: _parse(file.read(start, _STRETCH_BYTES)))


@frozen
class _Stretch(RowSet):
    file: Source
    start: int
    width: int

    def offsets(self, column: str, start: int, stop: int) -> Array:
        def summed() -> Array:
            return offsets_of(_stretch(self.file, self.start).entries[:, 1]) // self.width

        return cache.kept(self, summed)[start : stop + 1]


@frozen
class _Stretches(Chain):
    file: Source
    width: int
    places: tuple[int, ...] = field(compare=False, repr=False)

    def part(self, number: int, sizes: Sizes) -> RowSet:
        return _Stretch(sizes, self.file, self.places[number], self.width)


class Index(NamedTuple):
    rows: RowSet  # by the lengths alone
    size: int  # their sum, in bytes
    first_wrong: int | None  # the first entry that doesn't start where the last one ended, or holds half an id
    has_whole_ids: bool
    ending: int  # where the list's opcodes end
    is_closed: bool
    is_cut: bool


def read(file: Source, start: int, width: int) -> Index:
    """`start` is just past its opening."""
    places, sizes, total, count = [], [], 0, 0
    first_wrong, has_whole_ids = None, True
    while len((found := _stretch(file, start)).entries):
        starts, lengths = found.entries.T
        offsets, are_split = offsets_of(lengths) + total, lengths % width != 0
        if first_wrong is None and (are_wrong := (starts != offsets[:-1]) | are_split).any():
            first_wrong = count + sound(are_wrong)
        places.append(start)
        sizes.append(Sizes(len(lengths), {IDS: (int(offsets[-1]) - total) // width}))
        start, total, count = start + found.after_pairs, int(offsets[-1]), count + len(lengths)
        has_whole_ids &= not are_split.any()
    ending = start + found.after_opcodes
    rest = file.read(ending, _LONGEST_OPCODE).tolist()
    is_closed = rest[:1] == [_STOP]
    is_cut = not rest or (rest[0] in _WITH_ARGUMENT and len(rest) < _LONGEST_OPCODE)
    starts_of_parts = Starts.of(sizes)
    rows = _Stretches(starts_of_parts.total, starts_of_parts, file, width, tuple(places))
    return Index(rows, total, first_wrong, has_whole_ids, ending, is_closed, is_cut)
