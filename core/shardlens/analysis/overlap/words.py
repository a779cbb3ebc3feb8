"""Documents as words: their marks, and all other special or unknown tokens, are only spaces."""

from functools import lru_cache

import numpy as np

from shardlens.dataset.sections import Section
from shardlens.frozen import frozen
from shardlens.shards.ragged import Ragged
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.piece_table import PieceTable


@lru_cache(4)
def _pieces(tokenizer: Tokenizer, marks: tuple[int | None, ...]) -> PieceTable:
    """With one more, for the ids that the tokenizer lacks."""
    known = (token for token in (*tokenizer.specials, *marks) if token is not None and 0 <= token < tokenizer.size)
    return tokenizer.table.changed(dict.fromkeys([*known, tokenizer.size], b" "))


@frozen
class Words:
    pieces: PieceTable
    rows: Ragged  # of ids that it has

    @staticmethod
    def of(section: Section, rows: Ragged) -> "Words":
        pieces = _pieces(section.tokenizer, (section.conventions.bos, section.conventions.eos))
        ids, lacking = rows.values, len(pieces) - 1
        if len(ids) and not 0 <= ids.min() <= ids.max() < lacking:
            ids = np.where((ids < 0) | (ids >= lacking), np.int32(lacking), ids)
        return Words(pieces, Ragged(ids.astype(np.intp), rows.offsets))

    @property
    def texts(self) -> list[str]:
        return [content.decode(errors="replace") for content in self.pieces.joined(self.rows)]
