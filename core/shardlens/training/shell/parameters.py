"""What `$name` and `${name…}` stand for."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from shardlens.training.shell import arithmetic, limits, patterns
from shardlens.training.shell.state import ARGUMENTS, Shell
from shardlens.training.shell.syntax import NAME, Parameter, Parts, bare
from shardlens.training.shell.values import MARK, Array, Undecided

Expander = Callable[[Shell, Parts], str]


def spread(part: Parameter) -> str:
    """The @ or * by which it asks for all elements."""
    sign = part.name if part.index is None else bare(part.index)
    return sign if sign in ("@", "*") else ""


def counted(shell: Shell, elements: list[str]) -> list[str]:
    """The elements, if it is certain how many words they are."""
    shell.spend(len(elements) // 100)
    for element in filter(shell.unknowns.is_open, elements):
        shell.unknowns.known(element)
    return elements


def expand(shell: Shell, part: Parameter, text: Expander, pattern: Expander) -> str | list[str] | Parts:
    """A value, the elements of an array, or the word that is to be expanded instead."""
    if part.prefix == "!" and not spread(part):
        name = expand(shell, Parameter(part.spelling, part.name, index=part.index), text, pattern)
        if not (found := re.fullmatch(rf"({NAME}|[0-9]{{1,9}})(?:\[(.+)\])?", shell.unknowns.known(str(name)))):
            raise Undecided(shell.doubt("an indirect name"))
        part = replace(part, prefix="", name=found[1], index=(found[2],) if found[2] else None)
        if not part.operator and _look_up(shell, part, text) is None:  # the name is a value, so it is not told
            raise Undecided(shell.doubt("an indirect name", "which is not set"))
    if part.name == "#" or (part.prefix == "#" and spread(part)):
        array = shell.array(ARGUMENTS if part.index is None else part.name) or Array()
        if array.may_shift:
            counted(shell, list(array.items.values()))
        return str(len(array.items))
    value = _look_up(shell, part, text)
    if part.operator[-1:] in ("-", "=", "+", "?"):
        return _defaulted(shell, part, value, text)
    if value is None:
        if part.name == shell.appending:
            return "0" if part.prefix == "#" else [] if spread(part) else ""
        if part.prefix:
            raise Undecided(shell.missing(part.name))
        return shell.unknown(part.spelling, shell.missing(part.name), is_empty=True, is_open=spread(part) == "@")
    if part.prefix == "#":
        return str(len(shell.unknowns.known(str(value))))
    if not part.operator:
        return value
    if part.operator == ":":
        return _sliced(shell, part, value, text)
    if isinstance(value, str):
        return _edited(shell, part, value, text, pattern)
    return [_edited(shell, part, element, text, pattern) for element in value]


def _look_up(shell: Shell, part: Parameter, text: Expander) -> str | list[str] | None:
    name = part.name
    shell.used.add(name)
    if name in ("@", "*"):
        return shell.arguments
    if name == "?":
        if not isinstance(status := shell.state.status, int):
            raise Undecided(status)
        return str(status)
    is_argument = name.isdigit() and int(name) > 0
    if part.index is None and not is_argument:
        return shell.text(name)
    if (array := shell.array(ARGUMENTS if is_argument else name)) is None:
        return None
    if spread(part):
        elements = list(array.items.values())
        if part.prefix == "!" or (part.operator == ":" and array.end != len(elements)):
            counted(shell, elements)
        if array.is_keyed and len(elements) > 1:
            # Bash lists these in the order of its hash table, which matters to a blend.
            raise Undecided(shell.doubt("the order of an associative array"))
        return list(map(str, array.items)) if part.prefix == "!" else elements
    index = str(int(name) - 1) if is_argument else text(shell, part.index or ())
    value = array.items.get(arithmetic.key_of(shell, array, index))
    is_left_out = is_argument and not shell.has_given_arguments and not part.operator
    return "" if value is None and is_left_out else value


def _defaulted(shell: Shell, part: Parameter, value: str | list[str] | None, text: Expander) -> str | list[str] | Parts:
    sign, joined = part.operator[-1], " ".join(value) if isinstance(value, list) else value
    if value is None or value == [] or joined is None:
        is_missing = True
    elif sign == "?":
        is_missing = not joined and part.operator == ":?"
    else:
        if len(part.operator) == 1 and MARK.fullmatch(joined):  # it may be unset on one path
            shell.is_empty(joined)
        with shell.having(unset={}):
            is_missing = part.operator[0] == ":" and shell.is_empty(joined)
    if sign == "+":
        return "" if is_missing else part.operand
    if not is_missing:
        return value or ""
    if sign == "?":
        raise Undecided(shell.missing(part.name))
    if sign == "-":
        return part.operand
    if part.index is not None:
        shell.taint(part.name, shell.doubt("a default for an element"), is_array=True)
        return part.operand
    with shell.having(target=part.name):
        shell.put(part.name, default := text(shell, part.operand))
    return default


def _sliced(shell: Shell, part: Parameter, value: str | list[str], text: Expander) -> str | list[str]:
    if isinstance(value, str):
        shell.unknowns.known(value)
    elif part.index is None:
        value = [shell.text("0") or "", *value]
    elif (array := shell.array(part.name)) and array.end != len(value):
        raise Undecided(shell.doubt("a slice of an array with gaps"))
    start = arithmetic.evaluate(shell, text(shell, part.operand))
    length = len(value) if part.second is None else arithmetic.evaluate(shell, text(shell, part.second))
    if isinstance(value, list):
        counted(shell, value if start < 0 or part.second is not None else value[:start])
    start += len(value) if start < 0 else 0
    return value[start : length if length < 0 else start + length] if start >= 0 else value[:0]


def _edited(shell: Shell, part: Parameter, value: str, text: Expander, pattern: Expander) -> str:
    sign, wanted = part.operator, pattern(shell, part.operand)
    shell.unknowns.known(value)
    shell.spend(len(value) // 10_000)
    if sign[0] in "#%":
        step = 1 if sign[0] == "#" else -1
        found = patterns.compiled(shell, wanted, len(value) or 1, ".*" if sign[1:] else ".*?", step).match(
            value[::step]
        )
        return value[::step][found.end() :][::step] if found else value
    if sign[0] == "/":
        new = text(shell, part.second or ())
        if "&" in new:  # which stands for the match since bash 5.2 only
            raise Undecided(shell.doubt("a replacement with &"))
        source = patterns.compiled(shell, wanted, len(value) or 1).pattern
        source = {"/#": rf"\A{source}", "/%": rf"{source}\Z"}.get(sign, rf"(?!\Z){source}" if source else "(?!)")
        kept = re.split(source, value, maxsplit=int(sign != "//"), flags=re.DOTALL)
        limits.check_length(len(kept) * len(new), shell.place)
        return new.join(kept)
    edits: dict[str, Callable[[str], str]] = {
        "^^": str.upper,
        ",,": str.lower,
        "@U": str.upper,
        "@L": str.lower,
        "^": lambda old: old[:1].upper() + old[1:],
        ",": lambda old: old[:1].lower() + old[1:],
        "@Q": lambda old: quoted if (quoted := shlex.quote(old)) != old else f"'{old}'",
    }
    if sign + wanted not in edits:
        raise Undecided(shell.doubt("a rare kind of expansion"))
    return edits[sign + wanted](value)
