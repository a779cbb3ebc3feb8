"""The bytes of each id, laid out so that rows of ids become text with no loop."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of

SLACK = 8  # bytes that may be read from the start of any piece: a word
_CHUNK = 1 << 16  # ids, whose offsets stay in the processor's cache


@frozen
class PieceTable:
    content: Array
    offsets: Array

    @staticmethod
    def of(pieces: Sequence[bytes]) -> "PieceTable":
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        return PieceTable(np.frombuffer(b"".join([*pieces, bytes(SLACK)]), np.uint8), offsets_of(lengths))

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def _first_words(self) -> Array:
        return np.asarray(_words(self.content)[self.offsets[:-1]])

    @cached_property
    def _is_long(self) -> Array:
        return self.lengths > SLACK

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, token: int) -> bytes:
        return self.content[self.offsets[token] : self.offsets[token + 1]].tobytes()

    def listed(self) -> list[bytes]:
        content = self.content.tobytes()
        return [content[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def changed(self, pieces: Mapping[int, bytes]) -> "PieceTable":
        """With other bytes for some ids. The one after the last may be among them."""
        parts, start, lengths = list[Any](), 0, np.pad(self.lengths, (0, int(len(self) in pieces)))
        for token, piece in sorted(pieces.items()):
            parts += [self.content[start : self.offsets[token]], piece]
            start, lengths[token] = self.offsets[min(token + 1, len(self))], len(piece)
        return PieceTable(np.frombuffer(b"".join([*parts, self.content[start:].data]), np.uint8), offsets_of(lengths))

    def _write(self, ids: Array, content: Array, offsets: Array) -> None:
        """Each piece goes in as a whole word, in order, so that the next one covers what overhangs."""
        target, source = _words(content), _words(self.content)
        target[offsets[:-1]] = self._first_words.take(ids, mode="clip")
        long = np.flatnonzero(self._is_long.take(ids, mode="clip"))
        starts, places, last = self.offsets[ids[long]], offsets[long], self.lengths[ids[long]] - SLACK
        while len(last):  # the rest of the long ones, from their ends, so that nothing overhangs
            target[places + last] = source[starts + last]
            longer = np.flatnonzero(last > SLACK)
            starts, places, last = starts[longer], places[longer], last[longer] - SLACK

    def spelled(self, ids: Array, cuts: Array) -> Ragged:
        """The bytes of some ids, all of which must exist; and for offsets, where some sorted places among them lie."""
        if len(ids) and (ids.min() < 0 or ids.max() >= len(self)):
            raise IndexError(f"an id is outside the {len(self)} of the vocabulary")
        parts, bounds, size = [np.zeros(0, np.uint8)], np.zeros(len(cuts), np.int64), 0
        for start in range(0, len(ids), _CHUNK):
            chunk = ids[start : start + _CHUNK].astype(np.intp, copy=False)
            offsets = offsets_of(self.lengths.take(chunk, mode="clip"))
            self._write(chunk, content := np.empty(offsets[-1] + SLACK, np.uint8), offsets)
            inside = slice(*np.searchsorted(cuts, (start, start + len(chunk)), side="right"))
            bounds[inside] = offsets[cuts[inside] - start] + size
            parts.append(content[:-SLACK])
            size += offsets[-1]
        return Ragged(np.concatenate(parts), bounds)

    def joined(self, rows: Ragged) -> list[bytes]:
        """The bytes of each row."""
        spelled = self.spelled(rows.values, rows.offsets)
        content = spelled.values.data
        return [bytes(content[start:stop]) for start, stop in pairwise(spelled.offsets.tolist())]


def _words(content: Array) -> Array:
    """The word that starts at each byte."""
    return np.ndarray(len(content) - SLACK + 1, f"V{SLACK}", content, strides=(1,))
