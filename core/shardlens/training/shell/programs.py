"""What a few commands would print. Each raises `Undecided` for a use that is not modelled."""

import os
import re
import shlex
from collections.abc import Callable

from shardlens.training.shell import arithmetic, files, limits, patterns
from shardlens.training.shell.parameters import counted
from shardlens.training.shell.state import Shell
from shardlens.training.shell.values import Undecided, unescaped

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_CONVERSION = re.compile(r"(%[-+ 0#]*[0-9]{0,4}(?:\.[0-9]{0,3})?.?)")


def _require(shell: Shell, holds: object) -> None:
    if not holds:
        raise Undecided(shell.doubt("a command", "whose output is not worked out"))


def _options(shell: Shell, arguments: list[str], allowed: str) -> tuple[str, list[str]]:
    letters = "".join(argument[1:] for argument in arguments if argument.startswith("-") and argument != "--")
    _require(shell, set(letters) <= set(allowed))
    return letters, [argument for argument in arguments if not argument.startswith("-")]


def _lines(items: list[str]) -> str:
    return "".join(item + "\n" for item in items)


def _echo(shell: Shell, arguments: list[str]) -> str:
    letters = ""
    while arguments and re.fullmatch("-[neE]+", arguments[0]):
        letters, arguments = letters + arguments[0], arguments[1:]
    text = " ".join(arguments)
    return (unescaped(text) if "e" in letters else text) + "\n" * ("n" not in letters)


def printf(shell: Shell, arguments: list[str]) -> str:
    arguments = arguments[arguments[:1] == ["--"] :]
    _require(shell, arguments and r"\0" not in arguments[0].replace(r"\033", ""))
    pieces, waiting = _CONVERSION.split(shell.unknowns.known(arguments[0])), arguments[:0:-1]
    if len(pieces) > 3:
        counted(shell, waiting)
    printed: list[str] = []
    while True:
        before = len(waiting)
        for position, piece in enumerate(pieces):
            if position % 2 == 0 or piece == "%%":
                printed.append("%" if position % 2 else unescaped(piece, quotes=True))
            else:
                printed.append(_converted(shell, piece, waiting.pop() if waiting else ""))
        shell.spend(len(pieces) // 10)
        if len(waiting) in (0, before):
            limits.check_length(sum(map(len, printed)), shell.place)
            return "".join(printed)


def _converted(shell: Shell, conversion: str, value: str) -> str:
    if conversion in ("%s", "%b", "%q"):
        is_plain = conversion == "%s" or shell.unknowns.is_open(value)
        return value if is_plain else unescaped(value) if conversion == "%b" else shlex.quote(value)
    if conversion[-1] == "s":
        return conversion % shell.unknowns.known(value)
    shell.unknowns.known(value)
    if conversion[-1] in "feg" and re.fullmatch(r"-?[0-9]+\.?[0-9]*(e[-+]?[0-9]+)?", value):
        return conversion % float(value)
    _require(shell, conversion[-1] in "dixXo" and _INTEGER.fullmatch(value or "0"))
    return conversion % arithmetic.evaluate(shell, value)


def _cat(shell: Shell, arguments: list[str]) -> str:
    paths = _options(shell, arguments, "")[1]
    return "".join(files.content(shell, path) for path in paths) if paths else shell.take_input()


def _dirname(shell: Shell, arguments: list[str]) -> str:
    paths = map(shell.unknowns.known, _options(shell, arguments, "")[1])
    return _lines([os.path.dirname(path.rstrip("/") or path) or "." for path in paths])


def _basename(shell: Shell, arguments: list[str]) -> str:
    operands = [shell.unknowns.known(operand) for operand in _options(shell, arguments, "")[1]]
    _require(shell, len(operands) in (1, 2))
    name = os.path.basename(operands[0].rstrip("/")) or operands[0][:1]
    return _lines([name.removesuffix("".join(operands[1:])) or name])


def _realpath(shell: Shell, arguments: list[str]) -> str:
    return _lines([os.path.realpath(files.locate(shell, path)) for path in _options(shell, arguments, "fem")[1]])


def _readlink(shell: Shell, arguments: list[str]) -> str:
    _require(shell, _options(shell, arguments, "fem")[0])
    return _realpath(shell, arguments)


def _pwd(shell: Shell, arguments: list[str]) -> str:
    return _realpath(shell, ["."]) if "-P" in arguments else _lines([shell.folder])


def _seq(shell: Shell, arguments: list[str]) -> str:
    waiting, options = [shell.unknowns.known(argument) for argument in arguments], {}
    while waiting and (found := re.fullmatch("(?s)-([wsf])(.*)", waiting[0])):
        del waiting[0]
        options[found[1]] = found[2] or (waiting.pop(0) if waiting and found[1] != "w" else "")
    _require(shell, 0 < len(waiting) <= 3 and all(map(_INTEGER.fullmatch, waiting)))
    first, step = int(waiting[0]) if waiting[1:] else 1, int(waiting[1]) if waiting[2:] else 1
    _require(shell, step)
    numbers = range(first, int(waiting[-1]) + (1 if step > 0 else -1), step)
    limits.check_count(len(numbers), shell.place)
    width = max(len(waiting[0]), len(waiting[-1])) if "w" in options else 0
    items = [printf(shell, [options["f"], str(n)]) if "f" in options else str(n).zfill(width) for n in numbers]
    return _lines([options.get("s", "\n").join(items)] if items else [])


def _expr(shell: Shell, arguments: list[str]) -> str:
    known = [shell.unknowns.known(argument) for argument in arguments]
    _require(shell, known and all(_INTEGER.fullmatch(word) or word in tuple("+-*/%()") for word in known))
    value = arithmetic.evaluate(shell, " ".join(str(int(word)) if word[-1].isdigit() else word for word in known))
    shell.state.status = int(value == 0)
    return _lines([str(value)])


def _ls(shell: Shell, arguments: list[str]) -> str:
    letters, paths = _options(shell, arguments, "1d")
    found = [files.locate(shell, path) for path in paths or ["."]]
    _require(shell, all(map(os.path.exists, found)))
    if "d" in letters or not any(map(os.path.isdir, found)):
        return _lines(files.in_order(shell, paths or ["."]))
    _require(shell, len(found) == 1)
    return _lines(files.in_order(shell, (name for name in files.Lister(shell).names(found[0]) if name[0] != ".")))


def _find(shell: Shell, arguments: list[str]) -> str:
    """Its order is arbitrary, so it is worked out only for a pipe into `sort`."""
    tests = dict(zip(arguments[1::2], map(shell.unknowns.known, arguments[2::2]), strict=False))
    _require(shell, shell.is_sorted and len(arguments) == 2 * len(tests) + 1 and set(tests) <= {"-name", "-type"})
    _require(shell, tests.get("-type", "f") in ("f", "d") and os.path.isdir(root := files.locate(shell, arguments[0])))
    fits, found = patterns.compiled(shell, tests.get("-name", "*"), 16).fullmatch, []
    has_type = {"f": os.path.isfile, "d": os.path.isdir}.get(tests.get("-type", ""))
    _require(shell, arguments[0].endswith("/") or not os.path.islink(root))
    for below in files.Lister(shell).below(root, "", hidden=True):
        path, shown = os.path.join(root, below), os.path.join(arguments[0], below) if below else arguments[0]
        if fits(os.path.basename(shown)) and (not has_type or (has_type(path) and not os.path.islink(path))):
            found.append(shown)
    return _lines(found)


def _sort(shell: Shell, arguments: list[str]) -> str:
    letters, paths = _options(shell, arguments, "ur")
    lines = shell.unknowns.known(_cat(shell, paths)).splitlines()
    return _lines(files.in_order(shell, set(lines) if "u" in letters else lines)[:: -1 if "r" in letters else 1])


PROGRAMS: dict[str, Callable[[Shell, list[str]], str]] = {
    "echo": _echo,
    "printf": printf,
    "cat": _cat,
    "pwd": _pwd,
    "dirname": _dirname,
    "basename": _basename,
    "realpath": _realpath,
    "readlink": _readlink,
    "seq": _seq,
    "expr": _expr,
    "ls": _ls,
    "find": _find,
    "sort": _sort,
}
