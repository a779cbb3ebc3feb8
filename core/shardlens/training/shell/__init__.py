"""Reads a bash script for the commands that it would run, without running any part of it."""

import os
import re
from collections.abc import Mapping

from shardlens.training.shell import files, limits, parser, slurm, statements
from shardlens.training.shell.state import ARGUMENTS, DEFAULT_IFS, Shell, State, split_setting
from shardlens.training.shell.syntax import NAME
from shardlens.training.shell.values import Array
from shardlens.training.shell.words import Script, Word


def read(path: str, settings: Mapping[str, str], environment: Mapping[str, str], folder: str) -> Script:
    """`settings` pin variables and give the arguments. The script inherits `environment` and starts in `folder`."""
    text, name = files.load(path), os.path.basename(path)
    path, folder = os.path.abspath(path), os.path.abspath(folder)
    pinned = {key: value for key, value in settings.items() if re.fullmatch(NAME, key)}
    state = State({"0": path, "BASH_SOURCE": path, "PWD": folder, "IFS": DEFAULT_IFS, **pinned})
    shell = Shell(statements.run, state, pinned, environment, folder, [path], name, files={path: None})
    state.variables[ARGUMENTS] = Array.of(_arguments(shell, settings))
    if directives := slurm.directives(text):
        slurm.enter(shell, directives)
    try:
        statements.run(shell, parser.parse(text, name))
    except RecursionError:  # several kinds of nesting at once, each within the limit
        raise limits.too_deep(shell.place) from None
    return _result(shell)


def _arguments(shell: Shell, settings: Mapping[str, str]) -> list[str]:
    given = dict(enumerate(split_setting(settings.get(ARGUMENTS, "")), 1))
    given |= {int(name): value for name, value in settings.items() if re.fullmatch("[1-9][0-9]{0,3}", name)}
    return [
        given[number] if number in given else shell.unknown(f"${number}", shell.missing(str(number)), is_empty=True)
        for number in range(1, max(given, default=0) + 1)
    ]


def _result(shell: Shell) -> Script:
    word = shell.unknowns.word
    changed = {path: Word("", doubt) for path, doubt in shell.touched.items()}
    changed |= {path: word(text) for path, text in shell.state.written.items()}
    return Script(
        invocations=tuple(shell.invocations),
        used=frozenset(shell.used),
        inherited=tuple(shell.inherited),
        unset=tuple(shell.unset.values()),
        files=tuple(shell.files),
        unread=tuple(shell.unread),
        written={os.path.abspath(word(path).text): content for path, content in changed.items()},
        relied_on=tuple(shell.relied_on),
        reordered=tuple(shell.reordered),
    )
