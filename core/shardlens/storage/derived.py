"""Sources made of other sources, or of bytes in memory."""

from dataclasses import field

import numpy as np

from shardlens.frozen import frozen
from shardlens.storage.source import Array, Source


@frozen
class InMemory(Source):
    content: bytes = field(repr=False)

    @staticmethod
    def of(name: str, content: bytes) -> "InMemory":
        return InMemory(name, len(content), content)

    def _read(self, offset: int, count: int) -> Array:
        return np.frombuffer(self.content, np.uint8, count, offset)


@frozen
class Piece:
    """`size` bytes of a source from `offset`; with no source, a gap that reads as zeros."""

    source: Source | None
    offset: int
    size: int


@frozen
class Joined(Source):
    """Pieces back to back: a split `.bin`, or a damaged one put back in step with its index."""

    pieces: tuple[Piece, ...]

    @staticmethod
    def of(name: str, pieces: list[Piece]) -> "Joined":
        return Joined(name, sum(piece.size for piece in pieces), tuple(pieces))

    @property
    def seeks(self) -> int | None:
        return next((piece.source.seeks for piece in self.pieces if piece.source), None)

    @property
    def shows_changes(self) -> bool:
        return all(piece.source.shows_changes for piece in self.pieces if piece.source)

    def _read(self, offset: int, count: int) -> Array:
        chunks = []
        for piece in self.pieces:
            wanted = min(count, piece.size - offset)
            if wanted > 0:
                source = piece.source
                chunks.append(source.read(piece.offset + offset, wanted) if source else np.zeros(wanted, "u1"))
                count -= wanted
            offset = max(0, offset - piece.size)
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
