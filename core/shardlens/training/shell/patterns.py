"""Bash's patterns and braces."""

import re
import warnings

from shardlens.training.shell import limits
from shardlens.training.shell.state import Shell
from shardlens.training.shell.syntax import Parts
from shardlens.training.shell.values import Undecided

_TOKEN = re.compile(r"(?s)\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.")
_RANGE = re.compile(r"(?:(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?([0-9]{1,18}))?")
_CLASSES = {"digit": "0-9", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}
_CLASSES |= {"space": r"\s", "blank": r" \t", "xdigit": "0-9a-fA-F"}
_MAX_BACKTRACKING = 10**9


def escaped(text: str) -> str:
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", text)


def has_wildcard(pattern: str) -> bool:
    return any(token[0] in "*?" or (token[0] == "[" and len(token) > 1) for token in _TOKEN.findall(pattern))


def regex(shell: Shell, source: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(re.sub(r"\[:(\w+):\]", lambda found: _CLASSES[found[1]], source), re.DOTALL)
    except (re.error, KeyError, OverflowError):
        raise Undecided(shell.doubt("a pattern")) from None


def compiled(shell: Shell, pattern: str, length: int, star: str = ".*", step: int = 1) -> re.Pattern[str]:
    """For a text of this length, which is read backwards if `step` is -1."""
    pieces = []
    for token in _TOKEN.findall(shell.unknowns.known(pattern))[::step]:
        if token[0] == "[" and len(token) > 1:
            pieces.append(re.sub(r"^\[!", "[^", token))
        else:
            pieces.append({"*": star, "?": "."}.get(token[0]) or re.escape(token[-1]))
    if "nocasematch" in shell.state.options or length ** (pieces.count(star) - 1 or 1) > _MAX_BACKTRACKING:
        raise Undecided(shell.doubt("a pattern"))
    return regex(shell, "".join(pieces))


def matches(shell: Shell, pattern: str, text: str) -> bool:
    if pattern == "*":
        return True
    return bool(compiled(shell, pattern, len(text) or 1).fullmatch(shell.unknowns.known(text)))


def braces(word: Parts, place: str) -> list[Parts]:
    if not any(isinstance(part, str) and "{" in part for part in word):
        return [word]
    atoms = tuple(a for part in word for a in (re.findall("[{},]|[^{},]+", part) if isinstance(part, str) else [part]))
    waiting = [atoms]
    done: list[Parts] = []
    while waiting:
        current = waiting.pop()
        if choices := _first_braces(current, place):
            waiting += reversed(choices)
            limits.check_count(len(waiting) + len(done), place)
        else:
            done.append(current)
    return done


def _first_braces(atoms: Parts, place: str) -> list[Parts]:
    for start in (position for position, atom in enumerate(atoms) if atom == "{"):
        level, cuts = 0, [start]
        for end in range(start, len(atoms)):
            level += (atoms[end] == "{") - (atoms[end] == "}")
            if level == 0 or (level == 1 and atoms[end] == ","):
                cuts.append(end)
            if level == 0:
                choices = [atoms[cuts[n] + 1 : cuts[n + 1]] for n in range(len(cuts) - 1)]
                if choices := choices if len(choices) > 1 else _sequence(choices[0], place):
                    return [(*atoms[:start], *choice, *atoms[end + 1 :]) for choice in choices]
                break
    return []


def _sequence(inner: Parts, place: str) -> list[Parts]:
    if len(inner) != 1 or not isinstance(inner[0], str) or not (found := _RANGE.fullmatch(inner[0])):
        return []
    first, last = (ord(found[3]), ord(found[4])) if found[3] else (int(found[1]), int(found[2]))
    direction = 1 if first <= last else -1
    numbers = range(first, last + direction, direction * (int(found[5] or 1) or 1))
    limits.check_count(len(numbers), place)
    if found[3]:
        return [(chr(number),) for number in numbers]
    ends = found.group(1, 2)
    width = max(map(len, ends)) if any(re.match(r"-?0.", end) for end in ends) else 0
    return [(str(number).zfill(width),) for number in numbers]
