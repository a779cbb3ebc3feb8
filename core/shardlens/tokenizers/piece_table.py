"""The bytes of each id, laid out so that rows of ids become text with no loop."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of

SLACK = 8  # bytes that may be read from the start of any piece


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

    def spelled(self, ids: Array) -> Ragged:
        """A row of bytes for each id, all of which must exist.

        Each piece is written as a whole word, in order, so that the next one covers what overhangs.
        """
        if len(ids) and (ids.min() < 0 or ids.max() >= len(self)):
            raise IndexError(f"an id is outside the {len(self)} of the vocabulary")
        ids = ids.astype(np.intp, copy=False)
        lengths = self.lengths.take(ids, mode="clip")
        offsets = offsets_of(lengths)
        content = np.empty(offsets[-1] + SLACK, np.uint8)
        target, source = _words(content), _words(self.content)
        target[offsets[:-1]] = self._first_words.take(ids, mode="clip")
        long = np.flatnonzero(lengths > SLACK)
        starts, places, last = self.offsets[ids[long]], offsets[long], lengths[long] - SLACK
        while len(last):  # the rest of the long ones, from their ends, so that nothing overhangs
            target[places + last] = source[starts + last]
            longer = np.flatnonzero(last > SLACK)
            starts, places, last = starts[longer], places[longer], last[longer] - SLACK
        return Ragged(content[:-SLACK], offsets)

    def joined(self, rows: Ragged) -> list[bytes]:
        """The bytes of each row."""
        spelled = self.spelled(rows.values)
        content, bounds = spelled.values.data, spelled.offsets[rows.offsets].tolist()
        return [bytes(content[start:stop]) for start, stop in pairwise(bounds)]


def _words(content: Array) -> Array:
    """The word that starts at each byte."""
    return np.ndarray(len(content) - SLACK + 1, f"V{SLACK}", content, strides=(1,))
