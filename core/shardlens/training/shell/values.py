"""Values are strings, in which a number between two NULs (which bash cannot hold) stands for each unknown piece."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shardlens.training.shell.words import NAMELESS, Doubt, Word

MARK = re.compile("\0([0-9]+)\0")
ONLY_MARKS = re.compile("(?:\0[0-9]+\0)+")
_MAX_SPELLING = 1 << 20
_ESCAPES = dict(zip("abeEfnrtv\\", "\a\b\x1b\x1b\f\n\r\t\v\\", strict=True))


class Undecided(Exception):
    """What was asked for depends on something unknown."""

    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


@dataclass(frozen=True)
class Unknown:
    spelling: str
    doubt: Doubt
    is_empty: bool | None = None  # to bash
    is_open: bool = False


@dataclass
class Array:
    items: dict[int | str, str] = field(default_factory=dict)  # numbers are kept in order
    is_keyed: bool = False
    may_shift: bool = field(default=False, compare=False)  # spares a search for open elements where there are none

    @staticmethod
    def of(values: Sequence[str]) -> "Array":
        return Array(dict(enumerate(values)), may_shift=any(map(ONLY_MARKS.fullmatch, values)))

    @property
    def end(self) -> int:
        return 0 if self.is_keyed else int(next(reversed(self.items), -1)) + 1


def unescaped(text: str, quotes: bool = False) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567" or len(code) > 1:
            return chr(int(code[1:], 16) if code[0] in "xu" else int(code, 8)).strip("\0")
        return _ESCAPES.get(code, code if quotes and code in "'\"?" else found[0])

    return re.sub(r"\\(0?[0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|.)", character, text)


class Unknowns:
    """The unknown pieces of one reading."""

    def __init__(self) -> None:
        self._pieces: list[Unknown] = []
        self._marks: dict[Unknown, str] = {}

    def mark(self, piece: Unknown) -> str:
        if piece not in self._marks:
            self._marks[piece] = f"\0{len(self._pieces)}\0"
            self._pieces.append(piece)
        return self._marks[piece]

    def pieces(self, value: str) -> list[Unknown]:
        return [self._pieces[int(number)] for number in MARK.findall(value)]

    def spelled(self, value: str) -> str:
        return MARK.sub(lambda found: self._pieces[int(found[1])].spelling, value)

    def doubt(self, value: str) -> Doubt | None:
        doubts = (piece.doubt for piece in self.pieces(value))
        return min(doubts, key=lambda doubt: doubt.is_unset) if "\0" in value else None

    def known(self, value: str) -> str:
        if doubt := self.doubt(value):
            raise Undecided(doubt)
        return value

    def is_open(self, value: str) -> bool:
        return bool(ONLY_MARKS.fullmatch(value)) and any(piece.is_open for piece in self.pieces(value))

    def opened(self, value: str, is_open: bool = True) -> str:
        return "".join(self.mark(replace(piece, is_open=is_open)) for piece in self.pieces(value))

    def word(self, value: str) -> Word:
        return Word(self.spelled(value), self.doubt(value), self.is_open(value)) if "\0" in value else Word(value)

    def named(self, value: str, name: str) -> str:
        """Blame the variable `name` for the pieces that no variable holds yet."""

        def renamed(found: re.Match[str]) -> str:
            piece = self._pieces[int(found[1])]
            doubt = replace(piece.doubt, name=name, why=name + piece.doubt.why.removeprefix(NAMELESS))
            return found[0] if piece.doubt.name else self.mark(replace(piece, doubt=doubt))

        return MARK.sub(renamed, value) if name else value

    def either(self, lists: Sequence[Sequence[str]], doubt: Doubt, is_open: bool) -> tuple[list[str], str, list[str]]:
        """What all lists start with, a mark for where they differ, and what they all end with."""
        head = _shared(lists)
        tail = _shared([items[len(head) :][::-1] for items in lists])[::-1]
        middles = ((" " if is_open else "").join(items[len(head) : len(items) - len(tail)]).strip() for items in lists)
        spelling = self.spelled(" ".join(dict.fromkeys(filter(None, middles))))[:_MAX_SPELLING]
        return head, self.mark(Unknown(spelling, doubt, is_open=is_open)), tail

    def either_text(self, values: Sequence[str], doubt: Doubt) -> str:
        if len(set(values)) == 1:
            return values[0]
        start = min(values, key=len)
        if all(value.startswith(start) and not value[len(start) : len(start) + 1].strip() for value in values):
            lists = [[start, value[len(start) :]] if start else [value] for value in values]  # spares splitting a blend
        else:
            lists = [re.findall(r"\s*\S+|\s+", value) for value in values]
        head, mark, tail = self.either(lists, doubt, False)
        return "".join([*head, " " if head else "", mark, " " if tail and not tail[0][0].isspace() else "", *tail])


def _shared(lists: Sequence[Sequence[str]]) -> list[str]:
    shortest = min(lists, key=len)
    if all(items[: len(shortest)] == shortest for items in lists):
        return list(shortest)
    shared = []
    for items in zip(*lists, strict=False):
        if len(set(items)) > 1:
            break
        shared.append(items[0])
    return shared
