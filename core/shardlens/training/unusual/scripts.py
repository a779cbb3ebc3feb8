"""The scripts that a sample is written in, and the damage that shows in its characters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shardlens.checks.text import mojibake
from shardlens.training.results import Oddity

_PROMINENT, _FEWEST_LETTERS = 0.15, 8  # a share of the tokens
_STRAY_SHARE, _FEWEST_STRAY = 0.05, 7  # bytes; a sample's edges may cut two characters
_FEWEST_GARBLED = 4
# A first byte of UTF-8 and the one after it, each as a character of Windows-1252.
_GARBLED = re.compile(rb"\xc3[\x82-\xb4](?:[\xc2\xc5]|\xe2[\x80\x82])")
_TITLES = {"Cjk": "Han", "Ideographic": "Han"} | dict.fromkeys(("Hiragana", "Katakana", "Katakana-Hiragana"), "Kana")
_LATIN, _SYMBOLS, _STRAY, _ASCII = "Latin", "emoji and symbols", "", bytes(range(0x80))


@cache
def _script(point: int) -> str | None:
    if 0xDC80 <= point <= 0xDCFF or point == 0xFFFD:
        return _STRAY
    if (category := unicodedata.category(character := chr(point)))[0] not in "LM":
        return _SYMBOLS if category in ("So", "Co", "Cn") else None
    name = unicodedata.name(character, "Unnamed").split()[0].title()
    return _TITLES.get(name, name)


@dataclass(frozen=True)
class Text:
    content: bytes
    beyond_ascii: float  # the share of its tokens
    offset: int  # of the first of those

    @cached_property
    def _characters(self) -> Counter[str]:
        """Those beyond ASCII, by script."""
        found = Counter[str]()
        if others := self.content.translate(None, _ASCII).decode(errors="surrogateescape"):
            points = np.frombuffer(others.encode("utf-32-le", "surrogatepass"), "<u4")
            for point, count in zip(*(it.tolist() for it in np.unique(points, return_counts=True)), strict=True):
                if (script := _script(point)) is not None:
                    found[script] += count
        return found

    @property
    def scripts(self) -> dict[str, float]:
        """The prominent ones, with their shares of the tokens: a rare script takes several for each letter."""
        shares = {_LATIN: 1 - self.beyond_ascii}
        for name, count in self._characters.items() if self.beyond_ascii >= _PROMINENT else ():
            if name != _STRAY and count >= _FEWEST_LETTERS:
                shares[name] = shares.get(name, 0) + self.beyond_ascii * count / self._characters.total()
        return {name: share for name, share in shares.items() if share >= _PROMINENT}

    def damage(self) -> Iterator[Oddity]:
        content = self.content
        if not self.beyond_ascii:
            return
        if (stray := self._characters[_STRAY]) >= max(_FEWEST_STRAY, _STRAY_SHARE * len(content)):
            yield Oddity("damage", f"{stray:,} bytes that are no characters", stray / len(content), self.offset)
        elif len(garbled := list(_GARBLED.finditer(content))) >= _FEWEST_GARBLED:
            start, stop = garbled[0].start(), garbled[-1].end()
            if mojibake.is_garbled(content[start:stop].decode(errors="ignore")):
                yield Oddity(
                    "damage", "text that was read in the wrong encoding", (stop - start) / len(content), self.offset
                )
