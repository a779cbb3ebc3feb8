"""The sampled ids as text, in passages that each lie within one document."""

import re
from collections.abc import Sequence

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.text.mark_spellings import KNOWN
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of, true_runs
from shardlens.shards.sample import WINDOW
from shardlens.tokenizers import Tokenizer

UNKNOWN = "\x1f"  # stands for the unknown token: ASCII, white space, and in no text
_MOST_WINDOWS, _MOST_PASSAGES = 1024, 1024  # enough to know a share to about a point, in bounded time
_FEWEST_MARKS = 8  # with fewer, the marks don't divide the sample
_UNMARKED_LENGTH, _SHORTEST_UNMARKED = 128, 32  # ids; short, so that one bad page does not taint its neighbours
_SHORTEST_PADDING = 3  # the pad's id may be text too
_KNOWN_PIECES = frozenset(spelling.encode() for spelling in KNOWN)
_WORDPIECE_GAP = re.compile(r"(?<=[\\<\[|/_]) | (?=[\\>\]|/_])")  # it makes a word of each such sign


@frozen
class Passage:
    text: str
    start: int  # in the shard's tokens
    opens: bool  # it follows a mark or a boundary, and not the edge of a window
    closes: bool


@frozen
class Decoder:
    """Looks up only the pieces that are used, which is far quicker than a table of the whole vocabulary."""

    tokenizer: Tokenizer
    marks: tuple[int, ...]  # that the shard uses, whatever the tokenizer makes of them
    pad: int | None

    @staticmethod
    def of(case: Case, tokenizer: Tokenizer) -> "Decoder":
        marks = (mark for mark in (case.conventions.bos, case.conventions.eos) if mark is not None)
        # A newline that ends every document may have been taken for one.
        return Decoder(
            tokenizer, tuple(mark for mark in marks if tokenizer.spelling(mark).strip()), case.conventions.pad
        )

    def piece(self, token: int) -> bytes | None:
        """None for an id that is no text."""
        tokenizer = self.tokenizer
        if token == tokenizer.roles.unk and token not in self.marks:
            return UNKNOWN.encode()
        if not 0 <= token < tokenizer.size or token in tokenizer.specials or token in self.marks:
            return None
        piece = tokenizer.engine.piece(token)
        return None if piece in _KNOWN_PIECES else piece  # a mark that was added as an ordinary token

    def passages(self, ids: Array, positions: Array, breaks: Array, longest: int | None = None) -> list[Passage]:
        """`breaks` is True for an id that does not follow the one before. `longest` holds where marks are few."""
        distinct, inverse = np.unique(ids, return_inverse=True)
        pieces = [self.piece(token) for token in distinct.tolist()]
        is_text = np.array([piece is not None for piece in pieces], bool)[inverse]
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
        table = [piece or b"" for piece in pieces]
        spelled = Ragged(np.frombuffer(b"".join(table), np.uint8), offsets_of(np.array([*map(len, table)], np.int64)))
        content = spelled.take(inverse)
        data, bounds = content.values.tobytes(), content.offsets[np.column_stack([starts, lasts + 1])].tolist()
        texts = (self._text(data[low:high]) for low, high in bounds)
        opens = after_mark[starts] | (positions[starts] == 0)
        return list(map(Passage, texts, positions[starts].tolist(), opens.tolist(), before_mark[lasts].tolist()))

    def _text(self, content: bytes) -> str:
        text = content.decode(errors="ignore")  # a character that a window cuts is no damage
        return _WORDPIECE_GAP.sub("", text) if self.tokenizer.engine.model == "WordPiece" else text


def of_sample(case: Case, decoder: Decoder) -> list[Passage]:
    sample = case.unclaimed_windows(case.sample).spread(_MOST_WINDOWS)
    positions = (sample.starts[:, None] + np.arange(WINDOW)).ravel()
    if not len(positions):
        return []
    usual = int(np.median(case.edges.lengths)) if len(case.edges.lengths) else _UNMARKED_LENGTH
    longest = min(max(usual, _SHORTEST_UNMARKED), _UNMARKED_LENGTH)
    return decoder.passages(sample.windows.ravel(), positions, np.diff(positions, prepend=-2) != 1, longest)


def of_rows(rows: Ragged, starts: Array, decoder: Decoder) -> Sequence[Passage]:
    """Each row's edges count as marks."""
    framed = rows.wrap([decoder.tokenizer.size], [decoder.tokenizer.size])
    positions = np.repeat(starts - 1 - framed.offsets[:-1], framed.lengths) + np.arange(len(framed.values))
    return decoder.passages(framed.values, positions, np.zeros(len(positions), bool)) if len(rows) else []
