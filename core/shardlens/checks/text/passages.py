"""The sampled ids as text, in passages that each lie within one document."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.text.mark_spellings import KNOWN
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, true_runs
from shardlens.shards.sample import WINDOW
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.piece_table import PieceTable

UNKNOWN = "\x1f"  # stands for the unknown token: ASCII, white space, and in no text
_MOST_WINDOWS, _MOST_PASSAGES = 1024, 1024  # enough to know a share to about a point, in bounded time
_FEWEST_MARKS = 8  # with fewer, the marks don't divide the sample
_UNMARKED_LENGTH, _SHORTEST_UNMARKED = 128, 32  # ids; short, so that one bad page does not taint its neighbours
_SHORTEST_PADDING = 3  # the pad's id may be text too
_KNOWN_PIECES = frozenset(spelling.encode() for spelling in KNOWN)
_KNOWN_STARTS = list({piece[0] for piece in _KNOWN_PIECES})
_WORDPIECE_GAP = re.compile(r"(?<=[\\<\[|/_]) | (?=[\\>\]|/_])")  # it makes a word of each such sign


class Passage(NamedTuple):
    text: str
    start: int  # in the shard's tokens
    opens: bool  # it follows a mark or a boundary, and not the edge of a window
    closes: bool


@frozen
class Decoder:
    tokenizer: Tokenizer
    marks: tuple[int, ...]  # that the shard uses, whatever the tokenizer makes of them
    pad: int | None

    @staticmethod
    def of(case: Case, tokenizer: Tokenizer) -> "Decoder":
        marks = (mark for mark in (case.conventions.bos, case.conventions.eos) if mark is not None)
        # A newline that ends every document may have been taken for one.
        return _shared(tokenizer, tuple(it for it in marks if tokenizer.spelling(it).strip()), case.conventions.pad)

    @cached_property
    def _vocabulary(self) -> tuple[PieceTable, Array]:
        """The pieces, and which ids are text. The last of each stands for all that the tokenizer lacks."""
        tokenizer, table = self.tokenizer, self.tokenizer.table
        bracketed = np.flatnonzero(np.isin(table.content[table.offsets[:-1]], _KNOWN_STARTS)).tolist()
        added = (token for token in bracketed if table[token] in _KNOWN_PIECES)  # as ordinary tokens
        blank = {token for token in (*tokenizer.specials, *self.marks, *added) if 0 <= token < tokenizer.size}
        changes = dict.fromkeys([*blank, tokenizer.size], b"")
        if (unknown := tokenizer.roles.unk) is not None and unknown not in self.marks:
            changes[unknown] = UNKNOWN.encode()
        is_text = np.ones(tokenizer.size + 1, bool)
        is_text[list(changes)] = list(map(bool, changes.values()))
        return table.changed(changes), is_text

    def piece(self, token: int) -> bytes:
        """Empty for an id that is no text."""
        return self._vocabulary[0][token] if 0 <= token < self.tokenizer.size else b""

    def passages(self, ids: Array, positions: Array, breaks: Array, longest: int | None = None) -> list[Passage]:
        """`breaks` is True for an id that does not follow the one before. `longest` holds where marks are few."""
        known = np.minimum(ids.astype(np.int64, copy=False).view(np.uint64), self.tokenizer.size).view(np.int64)
        table, is_text = self._vocabulary[0], self._vocabulary[1].take(known, mode="clip")
        if self.pad is not None:
            runs = true_runs(ids == self.pad)
            is_text[ids == self.pad] &= np.repeat(np.diff(runs).ravel() < _SHORTEST_PADDING, np.diff(runs).ravel())
        is_mark = ~is_text & (ids != -1)
        after_mark, at_end = np.append(False, is_mark[:-1]) & ~breaks, np.append(breaks[1:], True)
        before_mark = np.append(is_mark[1:], False) & ~at_end
        if longest and np.count_nonzero(is_text & after_mark) < _FEWEST_MARKS:
            breaks = breaks | (np.arange(len(ids)) % longest == 0)
        starts = np.flatnonzero(is_text & (breaks | np.append(True, ~is_text[:-1])))
        lasts = np.flatnonzero(is_text & np.append(breaks[1:] | ~is_text[1:], True))
        if len(starts) > _MOST_PASSAGES:  # at random, since turns take their roles in order
            kept = np.sort(np.random.default_rng(0).permutation(len(starts))[:_MOST_PASSAGES])
            starts, lasts = starts[kept], lasts[kept]
        content = table.spelled(known, np.column_stack([starts, lasts + 1]).ravel())
        data, bounds = content.values.tobytes(), content.offsets.reshape(-1, 2).tolist()
        texts = [data[low:high].decode(errors="ignore") for low, high in bounds]  # a window may cut a character
        if self.tokenizer.engine.model == "WordPiece":
            texts = [_WORDPIECE_GAP.sub("", text) for text in texts]
        opens = after_mark[starts] | (positions[starts] == 0)
        return list(map(Passage, texts, positions[starts].tolist(), opens.tolist(), before_mark[lasts].tolist()))


_shared = lru_cache(4)(Decoder)  # among shards, so that its table is made once


def of_sample(case: Case, decoder: Decoder) -> list[Passage]:
    sample = case.unclaimed_windows(case.sample).spread(_MOST_WINDOWS)
    positions = (sample.starts[:, None] + np.arange(WINDOW)).ravel()
    if not len(positions):
        return []
    breaks = np.zeros(sample.windows.shape, bool)
    breaks[:, 0] = np.diff(sample.starts, prepend=-2 * WINDOW) != WINDOW
    usual = int(np.median(case.edges.lengths)) if len(case.edges.lengths) else _UNMARKED_LENGTH
    longest = min(max(usual, _SHORTEST_UNMARKED), _UNMARKED_LENGTH)
    return decoder.passages(sample.windows.ravel(), positions, breaks.ravel(), longest)


def of_rows(rows: Ragged, starts: Array, decoder: Decoder) -> Sequence[Passage]:
    """Each row's edges count as marks."""
    framed = rows.wrap([decoder.tokenizer.size], [decoder.tokenizer.size])
    positions = np.repeat(starts - 1 - framed.offsets[:-1], framed.lengths) + np.arange(len(framed.values))
    return decoder.passages(framed.values, positions, np.zeros(len(positions), bool)) if len(rows) else []
