"""`test`, `[ ]` and `[[ ]]`."""

import operator
import os
import re
from collections.abc import Callable, Sequence

from shardlens.training.shell import arithmetic, expansion, files, patterns
from shardlens.training.shell.state import Shell
from shardlens.training.shell.syntax import Parts, Quoted, bare
from shardlens.training.shell.values import Array, Undecided
from shardlens.training.shell.words import Doubt

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_BINARY = {"=", "==", "!=", "<", ">", "=~", "-nt", "-ot", "-ef", *_NUMERIC}
_FILE_TESTS: dict[str, Callable[[str], bool]] = {
    "e": os.path.exists,
    "f": os.path.isfile,
    "d": os.path.isdir,
    "L": os.path.islink,
    "h": os.path.islink,
    "s": lambda path: os.path.exists(path) and os.path.getsize(path) > 0,
    "r": lambda path: os.access(path, os.R_OK),
    "w": lambda path: os.access(path, os.W_OK),
    "x": lambda path: os.access(path, os.X_OK),
}
_MAX_REPEATED_LENGTH = 24  # a group that repeats can take exponential time to fail
_MISUSE = 2


def test(shell: Shell, arguments: list[str]) -> int | Doubt:
    kept = [argument for argument in arguments if not shell.unknowns.is_open(argument) or shell.tested(argument)]
    return status(shell, [(Quoted((argument,)),) for argument in kept], kept)


def status(shell: Shell, words: Sequence[Parts], texts: list[str] | None = None) -> int | Doubt:
    """`texts` are the arguments of `test`; `[[` has none, as it expands only what it needs."""
    reader = _Reader(shell, words, texts)
    try:
        holds = reader.alternatives(True) if words else False
    except IndexError:
        holds = False
        reader.at = -1
    if reader.at != len(words):
        return shell.unknowns.doubt("".join(texts or ())) or _MISUSE
    return holds if isinstance(holds, Doubt) else int(not holds)


class _Reader:
    def __init__(self, shell: Shell, words: Sequence[Parts], texts: list[str] | None) -> None:
        self.shell, self.words, self.at, self.is_extended = shell, words, 0, texts is None
        self.signs = [bare(word) for word in words] if texts is None else texts

    def takes(self, sign: str) -> bool:
        found = self.signs[self.at : self.at + 1] == [sign]
        self.at += found
        return found

    def alternatives(self, is_live: bool, decisive: bool = True) -> bool | Doubt:
        """A chain of `or`, which a true link decides, or of `and`, which a false one does."""
        sign = ("&&", "||")[decisive] if self.is_extended else "-" + "ao"[decisive]
        holds: bool | Doubt = not decisive
        while True:
            is_needed = is_live and holds is not decisive
            link = self.alternatives(is_needed, False) if decisive else self.term(is_needed)
            if is_needed and (link is decisive or not isinstance(holds, Doubt)):
                holds = link
            if not self.takes(sign):
                return holds

    def term(self, is_live: bool) -> bool | Doubt:
        start, left = self.at, len(self.signs) - self.at
        sign = self.signs[start]
        if left > 2 and self.signs[start + 1] in _BINARY:
            size = 3
        elif left > 1 and self.takes("!"):
            return holds if isinstance(holds := self.term(is_live), Doubt) else not holds
        elif left > 1 and self.takes("("):
            holds = self.alternatives(is_live)
            if not self.takes(")"):
                raise IndexError
            return holds
        else:
            size = 2 if left > 1 and re.fullmatch("-[a-zA-Z]", sign) else 1
        self.at += size
        try:
            if not is_live:
                return False
            if size == 3:
                return self.binary(self.words[start], self.signs[start + 1], self.words[start + 2])
            return self.unary(sign[1] if size == 2 else "n", expansion.text(self.shell, self.words[self.at - 1]))
        except Undecided as undecided:
            return undecided.doubt

    def unary(self, letter: str, value: str) -> bool:
        shell = self.shell
        if letter in ("z", "n"):
            return shell.is_empty(value) == (letter == "z")
        if letter == "v" and "[" not in value:
            if (held := shell.text(shell.unknowns.known(value))) is None:
                shell.unset.setdefault(value, shell.missing(value))
                return False
            shell.is_empty(held)  # undecided if it may be unset on one path
            return True
        if letter not in _FILE_TESTS:
            raise Undecided(shell.doubt("a rare kind of test"))
        if (path := files.locate(shell, value)) not in shell.state.written:
            return bool(value) and _FILE_TESTS[letter](path)
        is_empty = shell.is_empty(shell.state.written[path])
        return letter in ("e", "f", "r", "w", "x") or (letter == "s" and not is_empty)

    def binary(self, first: Parts, sign: str, second: Parts) -> bool:
        shell, known = self.shell, self.shell.unknowns.known
        left = expansion.text(shell, first)
        if sign in _NUMERIC:
            sides = known(left), known(expansion.text(shell, second))
            if self.is_extended:
                return bool(_NUMERIC[sign](*(arithmetic.evaluate(shell, side) for side in sides)))
            if not all(re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", side) for side in sides):
                raise IndexError
            return bool(_NUMERIC[sign](*map(int, sides)))
        left = shell.tested(left)
        if sign == "=~":
            return self.search(known(left), known(expansion.pattern(shell, second, re.escape)))
        if sign not in ("=", "==", "!="):  # these depend on the locale or on the time
            raise Undecided(shell.doubt("a rare kind of test"))
        wanted = shell.tested(expansion.pattern(shell, second))
        return (patterns.matches(shell, wanted, left) if wanted else shell.is_empty(left)) == (sign != "!=")

    def search(self, text: str, source: str) -> bool:
        if len(text) > _MAX_REPEATED_LENGTH and re.search(r"\)[*+{]", source):
            self.shell.taint("BASH_REMATCH", doubt := self.shell.doubt("a pattern"), is_array=True)
            raise Undecided(doubt)
        found = patterns.regex(self.shell, source).search(text)
        self.shell.put("BASH_REMATCH", Array.of([found[0], *found.groups("")] if found else []))
        return bool(found)
