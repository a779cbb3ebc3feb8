"""Text without its letter case, accents, punctuation and spacing, and where its words begin."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of

_POINTS, GAP = 0x110000, 0
UNSPACED, MARK = 1 << 21, 1 << 22  # above the bits of a letter
SEVERAL, UNSEEN = 1 << 23, 1 << 24  # in the table only
SILENT = SEVERAL  # for a character that is no letter, and doesn't end a word
MOST_LETTERS = 3  # of one character, as of a syllable of Hangul; a few signs spell out more, which is left off
_WITHOUT_SPACES = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1980-\u19ff\u1a20-\u1aaf"  # Thai, Lao, Myanmar, Khmer, Tai
    "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff\u3400-\u9fff\ua000-\ua48f\uf900-\ufaff\U00020000-\U0003ffff]"  # CJK, Yi
)
# Accents, which some tokenizers strip; and soft hyphens, joiners and variation selectors, which don't show.
_IGNORED = re.compile("[\u0300-\u036f\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]")


def _code(character: str) -> int:
    kind = unicodedata.category(character)[0]
    flags = UNSPACED * bool(_WITHOUT_SPACES.match(character)) | MARK * (kind == "M")
    return ord(character) | flags if kind in "LNM" else GAP


def _folded(point: int) -> list[int]:
    """The codes of a character's letters."""
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(point)).upper().casefold())
    shown = _IGNORED.sub("", plain)
    first, *more = [code for code in map(_code, shown) if code][:MOST_LETTERS] or [GAP if shown else SILENT]
    return [first | SEVERAL * bool(more), *more, *[GAP] * (MOST_LETTERS - 1 - len(more))]


@cache
def tables() -> tuple[Array, Array]:
    """By code point, the first letter and any more. They are filled as needed, since all of Unicode takes seconds."""
    return np.full(_POINTS, UNSEEN, np.uint32), np.zeros((_POINTS, MOST_LETTERS - 1), np.uint32)


def learn(points: Array) -> None:
    (firsts, more), new = tables(), np.unique(points)
    folded = np.array(list(map(_folded, new.tolist())), np.uint32)
    more[new] = folded[:, 1:]
    firsts[new] = folded[:, 0]  # last, since another thread may be reading


def _first_letters(points: Array) -> Array:
    if (codes := tables()[0].take(points)).max() < UNSEEN:
        return codes
    learn(points[codes == UNSEEN])
    return tables()[0].take(points)


@frozen
class Letters:
    """The letters and digits of some texts, end to end. In a script without spaces, each character is a word."""

    codes: Array
    offsets: Array  # where each text's letters begin, and where the last one's end
    is_edge: Array  # True where a word begins, and at the end
    _places: Array  # of the characters that are letters, in the texts with one more between each two
    _added: Array  # the letters that are not their character's first
    _text_starts: Array

    @staticmethod
    def of(texts: Sequence[str]) -> "Letters":
        points = np.frombuffer("\n".join([*texts, "\n"]).encode("utf-32-le", "surrogatepass"), np.uint32)
        codes = _first_letters(points)
        is_letter, is_edge = codes != GAP, np.ones(len(codes), bool)
        np.logical_not(is_letter[:-1], out=is_edge[1:])
        if (highest := codes.max()) >= UNSPACED:
            stands_alone = codes & UNSPACED != 0
            is_edge[1:] |= (stands_alone[1:] | stands_alone[:-1]) & (codes[1:] & MARK == 0)
        uneven = np.flatnonzero(codes >= SEVERAL) if highest >= SEVERAL else np.zeros(0, np.intp)
        silent, several = uneven[codes[uneven] == SILENT], uneven[codes[uneven] != SILENT]
        is_letter[silent], codes[several] = False, codes[several] - SEVERAL
        places = np.flatnonzero(is_letter)
        codes, after_silent = codes.take(places), np.searchsorted(places, silent[is_edge[silent]])
        is_edge = np.append(is_edge.take(places), True)
        is_edge[after_silent] = True
        more = tables()[1][points[several]]
        before = np.searchsorted(places, several)[np.nonzero(more)[0]] + 1
        if len(before):
            codes, is_edge = np.insert(codes, before, more[more != GAP]), np.insert(is_edge, before, False)
        text_starts = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
        offsets = np.searchsorted(places, text_starts)
        offsets += np.searchsorted(before, offsets, side="right")
        return Letters(codes, offsets, is_edge, places, before + np.arange(len(before)), text_starts)

    @property
    def rows(self) -> Ragged:
        return Ragged(self.codes, self.offsets)

    def characters(self, text: int, start: int, stop: int) -> tuple[int, int]:
        """Where some letters lie in their text."""
        ends = np.array([start, stop - 1])
        first, last = self._places[ends - np.searchsorted(self._added, ends, side="right")] - self._text_starts[text]
        return int(first), int(last) + 1
