"""Splits words into their quotes and expansions, many of which tree-sitter-bash misreads without an error."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from shardlens.training.shell import limits
from shardlens.training.shell.syntax import (
    NAME,
    Assignment,
    BadSyntax,
    Expression,
    Node,
    Parameter,
    Part,
    Parts,
    Quoted,
    RareExpansion,
    Substitution,
)
from shardlens.training.shell.values import unescaped

WORD_ENDS = " \t\n;&|()<>"
GAP = r"(?:[ \t\n]+|\\\n|#[^\n]*)*+"
_OPERATOR = r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:|@|"
_compiled = cache(re.compile)


class Scanner:
    def __init__(self, text: str, name: str, place: str, parse: "Callable[[Scanner, bool], Node]") -> None:
        """`place` stands for all lines of a text that is no file. `parse` reads statements, up to a `)` if asked."""
        self.text, self.name, self.fixed_place, self.parse = text, name, place, parse
        self.at = self.depth = 0
        self.subshells: set[int] = set()  # where `((` has turned out to be no arithmetic
        self.line_ends = [] if place else [found.start() for found in re.finditer("\n", text)]

    def place(self, at: int | None = None) -> str:
        line = bisect_left(self.line_ends, self.at if at is None else at) + 1
        return self.fixed_place or f"{self.name}, line {line}"

    def error(self, what: str, at: int | None = None) -> BadSyntax:
        return BadSyntax(f"{self.place(at)} is not valid bash: {what}.")

    def sees(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.text, self.at)

    def take(self, pattern: str) -> str:
        found = self.sees(pattern)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def close(self, closer: str, start: int) -> None:
        if not self.text.startswith(closer, self.at):
            raise self.error(f"a closing {closer} is missing", start)
        self.at += len(closer)

    def within(self, text: str) -> "Scanner":
        inner = Scanner(text, self.name, self.place(), self.parse)
        inner.depth = self.depth
        return inner

    def parts(self, ends: str, quoted: bool = False, pair: str = "") -> Parts:
        """Read up to one of `ends`, other than between the brackets of `pair`."""
        self.depth += 1
        if self.depth > limits.MAX_DEPTH:
            raise limits.too_deep(self.place())
        found: list[Part] = []
        plain, level = "[^" + re.escape(ends + pair + "\\'\"$`") + "]+", 0
        while char := self.text[self.at : self.at + 1]:
            if ends == WORD_ENDS and not level and (special := self._parenthesized(found)):
                found.append(special)
            elif char in ends and not level:
                break
            elif text := self.take(plain):
                found.append(text)
            else:
                level += (char == pair[:1]) - (char == pair[1:])
                found.extend(self._special(char, quoted, ends))
        self.depth -= 1
        return tuple(found)

    def word(self) -> Parts:
        return self.parts(WORD_ENDS)

    def assignment(self) -> Parts:
        """An assignment if one starts here, or else nothing."""
        if not self.sees(rf"{NAME}(\[(?:[^\[\]\n]|\[[^\]\n]*\])*\])?\+?="):
            return ()
        start, name, index = self.at, self.take(NAME), self._index()
        appends = self.take(r"\+?=") == "+="
        if not self.take(r"\("):
            return (Assignment(name, index, appends, self.word()),)
        elements: list[Parts] = []
        while True:
            self.take(GAP)
            key = self._index() if self.sees(r"\[[^\]\n]*\]=") else None
            element = self.word() if key is None else (Assignment("", key, self.take("=") == "", self.word()),)
            if not element:
                self.close(")", start)
                return (Assignment(name, index, appends, (), tuple(elements)),)
            elements.append(element)

    def expression(self) -> Parts | None:
        """What stands between `((` and `))`; nothing where these open two subshells."""
        start = self.at
        if start not in self.subshells and self.take(r"\(\("):
            parts = self.parts(")", quoted=True, pair="()")
            if self.take(r"\)\)"):
                return parts
            self.subshells.add(start)
        self.at = start
        return None

    def _index(self) -> Parts | None:
        start = self.at
        if not self.take(r"\["):
            return None
        index = self.parts("]", pair="[]")
        self.close("]", start)
        return index

    def _parenthesized(self, before: list[Part]) -> Part | None:
        start = self.at
        if self.take(r"[<>]\("):
            body = self.parse(self, True)
            return Substitution(self.text[start : self.at], body)
        if before and self.take(r"(?<=[?*+@!])\((?!\))"):  # an extended glob
            self.parts(")", pair="()")
            self.close(")", start)
            return RareExpansion(self.text[start : self.at])
        return None

    def _special(self, char: str, quoted: bool, ends: str) -> Parts:
        start = self.at
        self.at += 1
        if char == "\\":
            if self.take("\n"):
                return ()
            escaped = self.take("[" + re.escape("$`\\" + ends) + "]" if quoted else "(?s:.)")
            return (Quoted((escaped or char,)),)
        if char == "'" and not quoted:
            text = self.take("[^']*")
            self.close("'", start)
            return (Quoted((text,)),)
        if char == '"' and ends:
            parts = self.parts('"', quoted=True)
            self.close('"', start)
            return (Quoted(parts),)
        if char == "`":
            text = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", self.take(r"(?s:[^`\\]+|\\.)*"))
            self.close("`", start)
            spelling = self.text[start : self.at]
            try:
                return (Substitution(spelling, self.parse(self.within(text), False)),)
            except BadSyntax:  # bash goes on as well
                return (RareExpansion(spelling),)
        return self._dollar(start, quoted) if char == "$" else (char,)

    def _dollar(self, start: int, quoted: bool) -> Parts:
        if not quoted and self.take("'"):
            text = self.take(r"(?s:[^'\\]+|\\.)*")
            self.close("'", start)
            return (Quoted((unescaped(text, quotes=True),)),)
        if not quoted and self.sees('"'):
            return ()
        if (parts := self.expression()) is not None or (parts := self._index()) is not None:
            return (Expression(self.text[start : self.at], parts),)
        if self.take(r"\("):
            body = self.parse(self, True)
            return (Substitution(self.text[start : self.at], body),)
        if self.take(r"\{"):
            return (self._braced(start, quoted),)
        name = self.take(NAME + r"|[-0-9@*#?$!]")
        return (Parameter("$" + name, name) if name else "$",)

    def _braced(self, start: int, quoted: bool) -> Part:
        prefix = self.take(r"[#!](?=[\w@*#])")
        name, index, operator = self.take(NAME + r"|[0-9]{1,9}|[-@*#?$!]"), self._index(), self.take(_OPERATOR)
        divider = operator[:1] if operator == ":" or operator.startswith("/") else ""
        operand = self.parts("}" + divider, quoted and operator[-1:] in ("-", "=", "+", "?"))
        second = self.parts("}") if divider and self.take(divider) else None
        self.close("}", start)
        spelling = self.text[start : self.at]
        if not name or (operand and not operator):
            return RareExpansion(spelling)
        return Parameter(spelling, name, prefix, index, operator, operand, second)
