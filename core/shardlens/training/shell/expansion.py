"""From a word as it is spelled to the words that a command gets."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto

from shardlens.training.shell import arithmetic, branches, files, limits, parameters, patterns
from shardlens.training.shell.state import DEFAULT_IFS, Shell
from shardlens.training.shell.syntax import Assignment, Expression, Parameter, Parts, Quoted, Substitution
from shardlens.training.shell.values import MARK, ONLY_MARKS, Undecided


class _Kind(Enum):
    BARE = auto()
    QUOTED = auto()
    EXPANDED = auto()  # and so to be split
    BETWEEN = auto()  # two elements of an array


def text(shell: Shell, word: Parts) -> str:
    """Without splitting and globs, as in an assignment."""
    return _joined(shell, [piece for piece, _ in _pieces(shell, _with_home(word), False)])


def pattern(shell: Shell, word: Parts, escape: Callable[[str], str] = patterns.escaped) -> str:
    return "".join(escape(piece) if kind is _Kind.QUOTED else piece for piece, kind in _pieces(shell, word, False))


def number(shell: Shell, expression: Parts) -> int:
    spelled = " ".join(part for part in expression if isinstance(part, str))
    return arithmetic.evaluate(shell, text(shell, (Quoted(expression),)), spelled)


def fields(shell: Shell, words: Iterable[Parts]) -> list[str]:
    found: list[str] = []
    for word in words:
        for choice in patterns.braces(word, shell.place):
            for pieces in _split(shell, _pieces(shell, _with_home(choice), False)):
                found += _globbed(shell, pieces)
            limits.check_count(len(found), shell.place)
    shell.spend(len(found) // 10)
    limits.check_length(sum(map(len, found)), shell.place)
    return found


def _joined(shell: Shell, pieces: list[str]) -> str:
    limits.check_length(sum(map(len, pieces)), shell.place)
    return "".join(pieces)


def _with_home(word: Parts) -> Parts:
    if not word or not isinstance(word[0], str) or not (found := re.match(r"~([\w+-]*)(?=/|$)", word[0])):
        return word
    name = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(found[1], found[0])
    return (Quoted((Parameter(found[0], name),)), word[0][found.end() :], *word[1:])


def _pieces(shell: Shell, word: Parts, quoted: bool, bare: _Kind = _Kind.BARE) -> Iterator[tuple[str, _Kind]]:
    kind = _Kind.QUOTED if quoted else _Kind.EXPANDED
    for part in word:
        if isinstance(part, str):
            yield part, kind if quoted else bare
        elif isinstance(part, Quoted):
            yield from _pieces(shell, part.parts or ("",), True)
        elif isinstance(part, Assignment):
            yield f"{part.name}={text(shell, part.value)}", _Kind.QUOTED
        else:
            try:
                if isinstance(part, Parameter):
                    yield from _parameter(shell, part, kind)
                elif isinstance(part, Expression):
                    yield str(number(shell, part.parts)), kind
                elif isinstance(part, Substitution):
                    yield _substituted(shell, part), kind
                else:
                    raise Undecided(shell.doubt("a rare kind of expansion"))
            except Undecided as undecided:
                is_open = isinstance(part, Parameter) and parameters.spread(part) == "@" and part.prefix != "#"
                yield shell.unknown(shell.unknowns.spelled(part.spelling), undecided.doubt, is_open=is_open), kind


def _parameter(shell: Shell, part: Parameter, kind: _Kind) -> Iterator[tuple[str, _Kind]]:
    value = parameters.expand(shell, part, text, pattern)
    if isinstance(value, tuple):
        yield from _pieces(
            shell, _with_home(value) if kind is _Kind.EXPANDED else value or ("",), kind is _Kind.QUOTED, kind
        )
    elif isinstance(value, str):
        yield value, kind
    elif parameters.spread(part) == "*" and kind is _Kind.QUOTED:
        yield shell.separators[:1].join(value), kind
    else:
        for position, element in enumerate(value):
            if position:
                yield " ", _Kind.BETWEEN
            yield element, kind


def _substituted(shell: Shell, part: Substitution) -> str:
    with shell.having(place=shell.place):
        output = branches.captured(shell, part.body)
    shell.substitutions += 1
    if part.spelling[0] in "<>":
        path = f"/dev/fd/{len(shell.state.written) + 3}"
        shell.state.written[path] = output
        return path
    output = output.rstrip("\n")
    if MARK.fullmatch(output) and not (piece := shell.unknowns.pieces(output)[0]).doubt.name:
        return shell.unknown(shell.unknowns.spelled(part.spelling), piece.doubt)
    return shell.unknowns.named(output, shell.target)


def splitter(shell: Shell) -> re.Pattern[str]:
    """Matches what parts two fields. Its group holds a separator that is not white space."""
    separators = shell.unknowns.known(shell.separators)
    soft = "".join(char for char in separators if char in DEFAULT_IFS)
    hard = "".join(char for char in separators if char not in DEFAULT_IFS)
    if re.search("[0-9]", hard):  # which would cut through the marks of unknown pieces
        raise Undecided(shell.doubt("splitting at digits"))
    space, sign = (f"[{re.escape(chars)}]" if chars else r"[^\s\S]" for chars in (soft, hard))
    return re.compile(f"{space}*({sign}){space}*|{space}+")


def _split(shell: Shell, pieces: Iterable[tuple[str, _Kind]]) -> Iterator[list[tuple[str, _Kind]]]:
    current: list[tuple[str, _Kind]] = []
    for piece, kind in pieces:
        if kind in (_Kind.BARE, _Kind.QUOTED):
            current += [(piece, kind)] if piece or kind is _Kind.QUOTED else []
            continue
        try:
            chunks = ["", None, ""] if kind is _Kind.BETWEEN else splitter(shell).split(piece)
        except Undecided as undecided:
            chunks = [shell.unknown(shell.unknowns.spelled(piece), undecided.doubt)]
        limits.check_count(len(chunks) // 2, shell.place)
        for position, chunk in enumerate(chunks):
            if position % 2 == 0:
                current += [(chunk, kind)] if chunk else []
            elif current or chunk:
                yield current
                current = []
    if current:
        yield current


def _globbed(shell: Shell, pieces: list[tuple[str, _Kind]]) -> list[str]:
    value = _joined(shell, [piece for piece, _ in pieces])
    unquoted = "".join(piece for piece, kind in pieces if kind is not _Kind.QUOTED)
    if unquoted and ONLY_MARKS.fullmatch(value):
        return [shell.unknowns.opened(value)]
    if not re.search(r"[*?\[]", unquoted) or "noglob" in shell.state.options:
        return [value]
    wanted = "".join(patterns.escaped(piece) if kind is _Kind.QUOTED else piece for piece, kind in pieces)
    if not patterns.has_wildcard(wanted):
        return [value]
    try:
        return files.glob(shell, shell.unknowns.known(wanted)) or [value] * ("nullglob" not in shell.state.options)
    except Undecided as undecided:
        return [shell.unknown(shell.unknowns.spelled(value), undecided.doubt, is_open=True)]
