"""The builtins that change the shell itself."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from shardlens.training.shell import arithmetic, assignments, branches, conditions, expansion, files, programs
from shardlens.training.shell.parameters import counted
from shardlens.training.shell.state import ARGUMENTS, Shell
from shardlens.training.shell.syntax import option_letters
from shardlens.training.shell.values import Array, Undecided
from shardlens.training.shell.words import Doubt

Status = int | Doubt | None  # nothing for success
_FOLDERS = "DIRSTACK"
_SHORT_OPTIONS = {"a": "allexport", "f": "noglob"}


def _number(shell: Shell, arguments: list[str], default: int) -> int:
    if arguments and not re.fullmatch("[0-9]{1,9}", shell.unknowns.known(arguments[0])):
        raise Undecided(shell.doubt("a count", "which bash would refuse"))
    return int(arguments[0]) if arguments else default


def _cd(shell: Shell, arguments: list[str]) -> Status:
    paths = [argument for argument in arguments if argument not in ("--", "-P", "-L")]
    if not paths or paths[0] == "-":
        name = "OLDPWD" if paths else "HOME"
        paths = [shell.text(name) or shell.unknown(f"${name}", shell.missing(name))]
    folder = files.whole(shell, paths[0])
    folder = os.path.realpath(folder) if "-P" in arguments and "\0" not in folder else folder
    shell.state.variables |= {"OLDPWD": shell.folder, "PWD": folder}
    is_there = os.path.isdir(shell.unknowns.known(folder))
    return 0 if is_there else shell.doubt("a `cd` to a folder", "which does not exist here")


def _pushd(shell: Shell, arguments: list[str]) -> Status:
    stack = shell.growing(_FOLDERS)
    stack.items[stack.end] = shell.folder
    shell.print(shell.unknown("$(pushd)", shell.doubt("`pushd`")))
    return _cd(shell, arguments)


def _popd(shell: Shell, _: list[str]) -> Status:
    stack = shell.growing(_FOLDERS).items
    return _cd(shell, [stack.popitem()[1]]) if stack else 1


def _set(shell: Shell, arguments: list[str]) -> None:
    waiting = list(arguments)
    while waiting and re.fullmatch(r"[-+]\w+", waiting[0]):
        sign, *letters = list(waiting.pop(0))
        names = {waiting.pop(0) if letter == "o" and waiting else _SHORT_OPTIONS.get(letter, "") for letter in letters}
        shell.state.options = shell.state.options | names if sign == "-" else shell.state.options - names
    if waiting:
        shell.put(ARGUMENTS, Array.of(waiting[waiting[0] == "--" :]))


def _shopt(shell: Shell, arguments: list[str]) -> Status:
    names, options, letters = frozenset(arguments[1:]), shell.state.options, option_letters(arguments)
    shell.state.options = options | names if "s" in letters else options - names if "u" in letters else options
    return 0 if {"s", "u"} & set(letters) else shell.doubt("`shopt`")


def _shift(shell: Shell, arguments: list[str]) -> Status:
    try:
        count = _number(shell, arguments, 1)
        given, old = shell.arguments, shell.array(ARGUMENTS) or Array()
        if len(counted(shell, given[:count])) < count:
            return 1
        shell.spend(len(given) // 500)
        shell.put(ARGUMENTS, replace(old, items=dict(enumerate(given[count:]))))
    except Undecided as undecided:
        shell.taint(ARGUMENTS, undecided.doubt, is_array=True)
        raise
    return 0


def _leave(command: str, shell: Shell, arguments: list[str]) -> Status:
    if command in ("break", "continue"):
        levels = int(arguments[0]) if arguments and re.fullmatch("[1-9]", arguments[0]) else 1
        if shell.loops:
            branches.jump(shell, f"{command} {max(shell.loops - levels + 1, 1)}")
        return 0
    try:
        shell.state.status = _number(shell, arguments, 0) % 256 if arguments else shell.state.status
    except Undecided as undecided:
        shell.state.status = undecided.doubt
    if command == branches.EXIT and not shell.in_subshell:
        end(shell)
    elif command == branches.EXIT or shell.can_return:
        branches.jump(shell, command)
    return shell.state.status


def end(shell: Shell) -> None:
    shell.state.after_exit = shell.state.after_exit or shell.doing("exits")


def _options(arguments: list[str], valued: str) -> tuple[dict[str, str], list[str]]:
    options, waiting = {}, list(arguments)
    while waiting and waiting[0].startswith("-"):
        letters = waiting.pop(0)[1:]
        while letters:
            letter, letters = letters[0], letters[1:]
            options[letter] = ""
            if letter in valued:
                options[letter], letters = letters or (waiting.pop(0) if waiting else ""), ""
    return options, waiting


def _read(shell: Shell, arguments: list[str]) -> Status:
    options, names = _options(arguments, "adnNptui")
    try:
        if shell.state.input is None or set(options) & set("nNu"):
            raise Undecided(shell.doubt("`read`", "whose input is not known"))
        (text, start), delimiter = shell.state.input, options.get("d", "\n")[:1]
        stop = text.find(delimiter, start) if delimiter else -1
        line = text[start:] if stop < 0 else text[start:stop]
        if delimiter or len(names) != 1:  # an unknown piece may hold any number of lines and fields
            shell.unknowns.known(line)
        if "r" not in options and re.search(r"\\(\s|$)", line.replace("\\\n", "")):
            raise Undecided(shell.doubt("`read` with an escaped space"))
        line = line if "r" in options else re.sub(r"(?s)\\\n|\\(.)", r"\1", line)
        trimmed = line.strip("".join(char for char in shell.separators if char.isspace()))
        values = expansion.splitter(shell).split(trimmed, 0 if "a" in options else len(names) - 1)[::2]
    except Undecided as undecided:
        shell.state.input = None
        for name in [options["a"]] if "a" in options else names or ["REPLY"]:
            shell.taint(name, undecided.doubt, is_array="a" in options)
        raise
    shell.state.input = (text, len(text) if stop < 0 else stop + 1)
    if "a" in options:
        shell.put(options["a"], Array.of(values if values[-1] else values[:-1]))
    else:
        values = values if len(names) > 1 else [trimmed if names else line]
        for position, name in enumerate(names or ["REPLY"]):
            shell.put(name, values[position] if position < len(values) else "")
    return int(stop < 0)


def _mapfile(shell: Shell, arguments: list[str]) -> None:
    options, names = _options(arguments, "dnOsuCc")
    name = names[0] if names else "MAPFILE"
    try:
        if set(options) - {"t"}:
            raise Undecided(shell.doubt("an option of `mapfile`"))
        lines = re.findall(r"[^\n]*\n|[^\n]+", shell.unknowns.known(shell.take_input()))
        shell.put(name, Array.of([line.removesuffix("\n") for line in lines] if options else lines))
    except Undecided as undecided:
        shell.taint(name, undecided.doubt, is_array=True)


def _getopts(shell: Shell, arguments: list[str]) -> Status:
    if not any(word.startswith(("-", "\0")) for word in (arguments[2:] or shell.arguments)[:1]):
        shell.put("OPTIND", "1")
        return 1
    doubt = shell.doubt("`getopts`")
    for name in (*arguments[1:2], "OPTARG", "OPTIND"):
        shell.taint(name, doubt)
    return doubt


def print_to_variable(shell: Shell, name: str, arguments: list[str]) -> None:
    try:
        if "[" in name:
            raise Undecided(shell.doubt("`printf` into an array"))
        shell.put(name, programs.printf(shell, arguments))
    except Undecided as undecided:
        shell.taint(name.partition("[")[0], undecided.doubt, is_array="[" in name)


def _let(shell: Shell, arguments: list[str]) -> Status:
    return int(arithmetic.evaluate(shell, ",".join(arguments)) == 0)


BUILTINS: dict[str, Callable[[Shell, list[str]], Status]] = {
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "set": _set,
    "shopt": _shopt,
    "shift": _shift,
    "let": _let,
    "read": _read,
    "mapfile": _mapfile,
    "readarray": _mapfile,
    "getopts": _getopts,
    "unset": assignments.unset,
    **{name: partial(_leave, name) for name in ("break", "continue", "return", "exit")},
    **dict.fromkeys((":", "true", "trap", "ulimit", "umask", "disown"), lambda shell, arguments: 0),
    "false": lambda shell, arguments: 1,
    "test": conditions.test,
    "[": lambda shell, arguments: conditions.test(shell, arguments[:-1]) if arguments[-1:] == ["]"] else 2,
}
