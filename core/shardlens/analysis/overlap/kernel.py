"""`Letters`, `Hashes` and the sieves in one loop over the ids, which Numba compiles. The results are the same."""

from functools import partial
from typing import Any

import numpy as np

from shardlens.analysis import compiling, letters
from shardlens.analysis.letters import GAP, MARK, MOST_LETTERS, SEVERAL, SILENT, UNSEEN, UNSPACED
from shardlens.analysis.overlap.hashes import Hashes, powers_for
from shardlens.analysis.overlap.seeds import Scan, Seeds, by_size
from shardlens.analysis.overlap.words import Words
from shardlens.shards.ragged import Array, Ragged
from shardlens.tokenizers.piece_table import SLACK, PieceTable

WORTHWHILE_TOKENS = 50_000_000  # fewer are read in the time that compiling takes
_MOST_UNSEEN = 1 << 16  # characters that one try reports
_SPACES = np.frombuffer(b" " * SLACK, np.uint64)[0]
_U: Any = np.uint64  # an index that can't be negative takes no test


def _join(ids: Array, rows: Array, source: Array, pieces: Array, text: Array, ends: Array) -> int:
    """Fills `text`, with a space after each row, and `ends`. It copies by `_eights`, and writes over the surplus."""
    size = _U(0)
    for row in range(len(ends)):
        for place in range(rows[row], rows[row + 1]):
            token = _U(ids[_U(place)])
            start, stop = _U(pieces[token]), _U(pieces[token + _U(1)])
            text[size] = source[start]
            for byte in range(SLACK, int(stop - start), SLACK):
                text[size + _U(byte)] = source[start + _U(byte)]
            size += stop - start
        text[size], size = _SPACES, size + _U(1)
        ends[row] = size
    return int(size)


def _eights(content: Array) -> Array:
    """The eight bytes from each place on, as one number."""
    return np.ndarray(len(content) - SLACK + 1, np.uint64, content, strides=(1,))


def _spell(
    text: Array, ends: Array, firsts: Array, more: Array, powers: Array, sums: Array, is_edge: Array, unseen: Array
) -> int:
    """Fills the last three, and turns `ends` into letters. Gives how many characters the tables lack."""
    at, count, total, lacking = _U(0), _U(0), _U(0), 0
    after_gap = was_alone = True
    for row in range(len(ends)):
        while at < _U(ends[row]):
            point, at = _U(text[at]), at + _U(1)
            if point >= 0x80:  # what is no UTF-8 becomes a gap
                size = 1 + (point >= 0xE0) + (point >= 0xF0)
                is_valid, point = 0xC2 <= point < 0xF5, point & _U(0x3F >> size)
                for _ in range(size):
                    is_valid &= text[at] & 0xC0 == 0x80
                    point, at = point << _U(6) | _U(text[at] & 0x3F), at + _U(is_valid)
                point *= _U(is_valid & (point < len(firsts)) & ((size == 1) | (point >> _U(5 * size + 1) > 0)))
            code = firsts[point]
            is_alone = code & UNSPACED != 0
            is_edge[count] = after_gap | ((is_alone | was_alone) & (code & MARK == 0))
            total += _U(code & SEVERAL - 1) * powers[count]
            count += _U(code & SEVERAL - 1 != GAP)
            sums[count], after_gap, was_alone = total, code == GAP, is_alone
            if code >= UNSEEN:
                unseen[lacking % len(unseen)], lacking = point, lacking + 1
            elif code >= SEVERAL:
                after_gap = (code == SILENT) & is_edge[count]
                for letter in range(MOST_LETTERS - 1):
                    is_edge[count], total = False, total + _U(more[point, letter]) * powers[count]
                    count += _U(more[point, letter] != GAP)
                    sums[count] = total
        ends[row] = count
    return lacking


def _sift(words: Array, sums: Array, inverses: Array, size: int, sieve: Array, shift: int, kept: Array) -> int:
    """Gives how many words it keeps."""
    count, last = _U(0), _U(len(sums) - 1)
    for word in range(len(words)):
        start = _U(words[word])
        seed = (sums[min(start + _U(size), last)] - sums[start]) * inverses[start]
        bits = _U(1) << (seed >> _U(27) & _U(63)) | _U(1) << (seed >> _U(33) & _U(63))
        kept[count], count = start, count + _U(sieve[seed >> _U(shift)] & bits == bits)
    return int(count)


def compile_now() -> None:
    one_word = Words(PieceTable.of([b"a"]), Ragged(np.zeros(1, np.intp), np.array([0, 1], np.int64)))
    scan(one_word, by_size(np.ones(1, np.uint64)))


def scan(words: Words, every: list[Seeds]) -> Scan:
    join, spell, sift = (partial(compiling.run, loop) for loop in (_join, _spell, _sift))
    ids, pieces = words.rows.values, words.pieces
    text = np.empty(pieces.lengths.take(ids).sum() + len(words.rows) + SLACK, np.uint8)
    byte_ends, unseen = np.empty(len(words.rows), np.int64), np.empty(_MOST_UNSEEN, np.int64)
    join(ids, words.rows.offsets, _eights(pieces.content), pieces.offsets, _eights(text), byte_ends)
    room = len(text) * MOST_LETTERS // 2  # a character of several letters has two bytes at least
    sums, is_edge, (powers, inverses) = np.empty(room, np.uint64), np.empty(room, bool), powers_for(room)
    sums[0] = 0
    while lacking := spell(text, ends := byte_ends.copy(), *letters.tables(), powers, sums, is_edge, unseen):
        letters.learn(unseen[:lacking])
    sums, is_edge = sums[: ends[-1] + 1], is_edge[: ends[-1] + 1]
    is_edge[-1], kept = True, np.empty_like(starts := np.flatnonzero(is_edge[:-1]))
    likely = [kept[: sift(starts, sums, inverses, it.size, it.sieve, it.shift, kept)].copy() for it in every]
    return Scan(Hashes(sums, inverses), np.append(0, ends), is_edge, likely)
