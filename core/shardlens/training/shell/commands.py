"""Simple commands and their redirections."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise

from shardlens.training.shell import assignments, branches, builtins, expansion, files, parser, programs, scripts
from shardlens.training.shell.state import ARGUMENTS, Frame, Shell
from shardlens.training.shell.syntax import (
    NAME,
    Assignment,
    Node,
    Parameter,
    Quoted,
    Redirect,
    bare,
    option_letters,
    unquoted,
)
from shardlens.training.shell.values import Array, Undecided

_TRANSPARENT = ("exec", "time", "nohup", "command", "builtin", "env")
_WRITING = (">", ">>", ">|", "&>", "&>>", ">&")


@contextmanager
def redirected(shell: Shell, redirects: list[Redirect]) -> Iterator[None]:
    given, sink = None, None
    for redirect in redirects:
        target = expansion.text(shell, redirect.target)
        if redirect.operator in _WRITING and redirect.descriptor in ("", "1"):
            if target not in ("/dev/stdout", "1"):
                sink = (os.devnull if redirect.operator == ">&" and len(target) == 1 else target, redirect.operator)
        elif redirect.operator.startswith("<") and redirect.descriptor in ("", "0"):
            try:
                given = target + "\n" * (redirect.operator == "<<<")
                given = given if redirect.operator.startswith("<<") else files.content(shell, target)
            except Undecided as undecided:
                given = shell.unknown(f"$(< {shell.unknowns.spelled(target)})", undecided.doubt)
    before, output, waiting = shell.state.input, shell.state.output, len(shell.jumps)
    shell.state.input = before if given is None else (given, 0)
    shell.state.output = "" if sink else output
    yield
    current = shell.state
    for state in (current, *(jumped for _, jumped in shell.jumps[waiting:])):
        shell.state = state
        if given is not None:
            state.input = before
        if sink and not state.has_jumped:
            files.write(shell, sink[0], state.output or "", appends=sink[1].endswith(">>"))
        if sink:
            state.output = output
    shell.state = current


def simple(shell: Shell, node: Node) -> None:
    count = next((n for n, word in enumerate(node.words) if not isinstance(word[0], Assignment)), len(node.words))
    given = [word[0] for word in node.words[:count] if isinstance(word[0], Assignment)]
    if count < len(node.words) and bare(node.words[count]) in parser.DECLARING:
        return assignments.declare(shell, bare(node.words[count]), node.words[count + 1 :])
    words = expansion.fields(shell, node.words[count:])
    frame: Frame = {}
    if not words:
        substitutions = shell.substitutions
        for assignment in given:
            assignments.assign(shell, assignment)
        shell.state.status = 0 if shell.substitutions == substitutions else shell.state.status
        if not node.words and [redirect.operator for redirect in node.redirects] == ["<"]:
            words = ["cat"]
    else:
        for assignment in given:
            _export(shell, assignment, frame)
    parts = (part for word in node.words for part in unquoted(word) if isinstance(part, Parameter))
    shell.passes_arguments_on = shell.has_given_arguments and any(part.name in ("@", "*") for part in parts)
    spelled = bare(node.words[count]) if words and node.words and node.is_spelled else ""
    label = f"`{spelled}`" if re.fullmatch(r"[\w./+-]+", spelled) else "a command"
    if node.redirects:
        with redirected(shell, node.redirects):
            _dispatch(shell, words, label, frame)
    else:
        _dispatch(shell, words, label, frame)
    return assignments.reveal(shell, frame)


def _export(shell: Shell, assignment: Assignment, frame: Frame) -> None:
    """For one command."""
    entries = assignments.evaluated(shell, assignment)
    assignments.hide(shell, assignment.name, frame)
    assignments.store(shell, assignment, entries)
    shell.give(assignment.name, "x")


def _dispatch(shell: Shell, words: list[str], label: str, frame: Frame) -> None:
    if not words:
        return
    if bodies := shell.state.functions.get(words[0]):
        doubt = branches.condition(shell, shell.doubt("a function", "which is defined under a condition"))
        calls = [partial(_call, shell, body, words) if body else partial(_run, shell, words, label) for body in bodies]
        branches.choose(shell, [(call is calls[-1] or doubt, call) for call in calls])
        return
    replaces_shell = words[0] == "exec" and len(words) > 1
    while words and words[0] in _TRANSPARENT and not "".join(words[1:2]).startswith("-"):
        words = words[1:]
        while words and (found := re.fullmatch(rf"(?s)({NAME})=(.*)", words[0])):
            _export(shell, Assignment(found[1], None, False, (Quoted((found[2],)),)), frame)
            words = words[1:]
    if words:
        _run(shell, words, label)
    if replaces_shell:
        builtins.end(shell)


def _call(shell: Shell, body: Node, words: list[str]) -> None:
    earlier = [(splits, variables) for other, splits, variables in shell.calls if other is body]
    if len(earlier) > 1 and earlier[-1][0] != shell.splits:  # it calls itself, and nobody knows how often
        shell.state.status = doubt = shell.doubt("a function", "which calls itself")
        shell.print(shell.unknown("", doubt))
        for name, value in list(shell.state.variables.items()):
            if name != ARGUMENTS and earlier[-1][1].get(name) != value:
                shell.taint(name, doubt, isinstance(value, Array))
        return
    if earlier:  # so that a change to an array shows
        shell.state.owned.clear()
    call = (body, shell.splits, dict(shell.state.variables) if earlier else {})
    frame: Frame = {}
    assignments.hide(shell, ARGUMENTS, frame)
    shell.state.variables[ARGUMENTS] = Array.of(words[1:])
    with (
        shell.having(frames=[*shell.frames, frame], has_given_arguments=shell.passes_arguments_on),
        shell.having(can_return=True, loops=0, place=shell.place, calls=(*shell.calls, call)),
        branches.landing(shell, branches.RETURN),
    ):
        shell.run(shell, body)
    assignments.reveal(shell, frame)


def _run(shell: Shell, words: list[str], label: str) -> None:
    name, arguments = words[0], words[1:]
    if name in builtins.BUILTINS:
        try:
            status = builtins.BUILTINS[name](shell, arguments) or 0
        except Undecided as undecided:
            status = undecided.doubt
        shell.state.status = status
    elif name in parser.DECLARING:
        assignments.declare(shell, name, [(Quoted((argument,)),) for argument in arguments])
    elif name in ("source", "."):
        scripts.source(shell, arguments)
    elif name == "printf" and option_letters(arguments[:1]) == "v" and arguments[1:]:
        builtins.print_to_variable(shell, arguments[1], arguments[2:])
    elif not (scripts.evaluate(shell, arguments) if name == "eval" else _emulate(shell, words)):
        _start(shell, arguments if name == "eval" else words, label)


def _emulate(shell: Shell, words: list[str]) -> bool:
    if not (program := programs.PROGRAMS.get(re.sub("^(/usr)?/bin/", "", words[0]))):
        return False
    shell.state.status = 0
    try:
        shell.print(program(shell, words[1:]))
    except Undecided as undecided:
        shell.print(shell.unknown(f"$({shell.unknowns.spelled(words[0])} …)", undecided.doubt))
        shell.state.status = undecided.doubt
    return True


def _start(shell: Shell, words: list[str], label: str) -> None:
    if scripts.open_up(shell, words):
        return
    shell.record(words)
    shell.state.status = doubt = shell.doubt(label, "which is not run")
    shell.print(shell.unknown(f"$({shell.unknowns.spelled(words[0])} …)", doubt))
    paths = [files.whole(shell, word) for word in _changed_paths(words)]
    if words[0] == "tee":
        with suppress(Undecided):
            text = shell.take_input()
            for path in _changed_paths(words):
                files.write(shell, path, text, appends="a" in option_letters(words))
            return
    for path in paths:
        if words[0] not in ("mkdir", "touch") or "\0" in path or not os.path.exists(path):
            shell.touched[path] = shell.doubt("a file", f"which would be changed by {label} first")
            is_emptied = words[0] == "rm" and not shell.state.doubt
            shell.removed = shell.removed | {path} if is_emptied else shell.removed - {path}
            if words[0] != "touch":
                shell.state.written.pop(path, None)


def _changed_paths(words: list[str]) -> list[str]:
    operands = [word for word in words[1:] if not word.startswith("-")]
    if words[0] in ("mkdir", "touch", "rm", "mv", "tee"):
        return operands
    edits = words[0] == "sed" and ("i" in option_letters(words) or "--in-place" in words)
    if edits or words[0] in ("cp", "ln", "rsync", "sbcast"):
        return operands[-1:]
    split = [piece for word in words for piece in (word.split("=", 1) if word.startswith("--out") else [word])]
    return [path for option, path in pairwise(split) if option_letters([option]) == "o" or option.startswith("--out")]
