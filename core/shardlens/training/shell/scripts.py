"""Scripts within the script: sourced, evaluated, or handed to another shell."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from shardlens.training.shell import branches, files, parser, slurm
from shardlens.training.shell.state import ARGUMENTS, Shell
from shardlens.training.shell.syntax import NAME, BadSyntax, Node
from shardlens.training.shell.values import ONLY_MARKS, Array, Undecided

_SHELLS, _CONTAINERS = ("bash", "sh", "dash"), ("singularity", "apptainer")
# After other programs, such as `cp` or `chmod`, a script's name is only a name.
_LAUNCHERS = re.compile(
    r"srun|sbatch|salloc|mpirun|mpiexec|jsrun|aprun|torchrun|singularity|apptainer|docker|podman|enroot|shifter"
    r"|numactl|taskset|timeout|stdbuf|nice|setsid|sudo|env|conda|uv|nsys"
)
_SETS_UP_TOOLS = re.compile(r"(?i)conda|mamba|activate|venv|pyenv|module|lmod|spack|bashrc|profile|setvars")
_SHEBANG = re.compile(r"#!.*\b(ba|da)?sh\b")
_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch")


@dataclass(frozen=True)
class _Inner:
    position: int  # of the first word that is not the wrapper's
    text: str
    arguments: Sequence[str]  # from $0 on
    path: str = ""


def _shown(shell: Shell, name: str) -> str:
    """Without the arguments of a command that gives it, which may be secrets."""
    return re.sub(r"(\$\(\S+|`\S+) .*([)`])", r"\1 …\2", shell.unknowns.spelled(name))


def _pass_over(shell: Shell, text: str, line: str) -> None:
    """For what would have run in this shell."""
    shell.unread[line] = None
    shell.may_be_set |= not _SETS_UP_TOOLS.search(shell.unknowns.spelled(text))


def _parsed(shell: Shell, text: str, path: str) -> Node | None:
    """A file that is not valid is refused. A string may only seem so, for the pieces that are not known of it."""
    shell.spend(len(text) // 100)
    if path and path not in shell.state.written:
        return parser.parse(text, os.path.basename(path))
    try:
        if not ONLY_MARKS.fullmatch(text.strip()):
            return parser.parse(text, "", shell.place)
        reason = "it is not known"
    except BadSyntax:
        reason = "it is not valid bash"
    _pass_over(shell, text, f"the command line that is put together at {shell.place}: {reason}")
    return None


def evaluate(shell: Shell, arguments: list[str]) -> bool:
    if node := _parsed(shell, " ".join(arguments), ""):
        shell.run(shell, node)
    return node is not None


def source(shell: Shell, arguments: list[str]) -> None:
    name = arguments[0] if arguments else ""
    try:
        text, path = files.content(shell, name), os.path.normpath(files.locate(shell, name))
    except Undecided as undecided:
        reason = "its path is not known" if "\0" in name else "it " + undecided.doubt.why.rpartition(", which ")[2]
        where = shell.doing("sources")
        _pass_over(shell, name, f"{_shown(shell, name)}, which {where}: {reason}")
        shell.state.status = shell.doubt("a sourced file", "which is not read")
        return
    if node := _parsed(shell, text, path):
        changed = {"BASH_SOURCE": path} | ({ARGUMENTS: Array.of(arguments[1:])} if arguments[1:] else {})
        before = {name: shell.state.variables.get(name) for name in changed}
        shell.state.variables |= changed
        with shell.having(can_return=True), branches.landing(shell, branches.RETURN):
            shell.run(shell, node)
        shell.state.variables |= before


def _file(shell: Shell, words: list[str], position: int, is_script: bool) -> _Inner | None:
    name = words[position]
    try:
        path = os.path.normpath(files.locate(shell, name))
        with shell.having(files={}):
            text = files.content(shell, name)
    except Undecided:
        if name.endswith(_SUFFIXES):
            where = shell.doing("runs")
            shell.unread[f"{_shown(shell, name)}, which {where}: it cannot be found or read"] = None
        return None
    is_script = is_script or bool(_SHEBANG.match(text)) or (name.endswith(_SUFFIXES) and not text.startswith("#!"))
    # A script may start itself once, as those do that submit themselves.
    return (
        _Inner(position, text, [path, *words[position + 1 :]], path)
        if is_script and shell.scripts.count(path) < 2
        else None
    )


def _input(shell: Shell, position: int, arguments: list[str]) -> _Inner | None:
    return _Inner(position, shell.take_input(), ["bash", *arguments]) if shell.state.input else None


def _behind_shell(shell: Shell, words: list[str], position: int, takes_files: bool) -> _Inner | None:
    at, letters = position + 1, ""
    while at < len(words) and words[at].startswith(("-", "+")):
        option = "" if words[at].startswith("--") else words[at]
        letters, at = letters + option, at + 1 + option.endswith(("o", "O"))
    if "c" in letters:
        return _Inner(position, words[at], words[at + 1 :] or ["bash"]) if at < len(words) else None
    if "n" in letters or not (takes_files or "".join(words[at : at + 1]).endswith(_SUFFIXES)):
        return None
    if at >= len(words) or "s" in letters:
        return _input(shell, position, words[at:])
    inner = _file(shell, words, at, is_script=True)
    return inner and _Inner(position, inner.text, inner.arguments, inner.path)


def _find(shell: Shell, words: list[str]) -> _Inner | None:
    program = os.path.basename(words[0])
    launches = bool(_LAUNCHERS.fullmatch(program))
    for position, word in enumerate(words):
        inner, may_run = None, launches or position == 0
        if word.rpartition("/")[2] in _SHELLS:
            inner = _behind_shell(shell, words, position, may_run)
        elif program == "sbatch" and (word.startswith("--wrap=") or words[position - 1] == "--wrap"):
            inner = _Inner(position - (not word.startswith("--wrap=")), word.removeprefix("--wrap="), ["sh"])
        elif may_run and word.endswith(".py"):  # the rest are its arguments
            return None
        elif (
            may_run
            and word[:1] != "-"
            and (word.endswith(_SUFFIXES) or word.startswith("./") or (position == 0 and "/" in word))
        ):
            inner = _file(shell, words, position, is_script=False)
        if inner:
            return inner
    return _input(shell, len(words), []) if program == "sbatch" else None


def open_up(shell: Shell, words: list[str]) -> bool:
    """Read the script that this command hands to a shell, if it does."""
    if not (inner := _find(shell, words)) or not (node := _parsed(shell, inner.text, inner.path)):
        return False
    wrappers, scripts = words[: inner.position], [*shell.scripts, inner.path]
    program = os.path.basename(words[0])
    if inner.path and inner.path not in shell.state.written:
        shell.files[inner.path] = None
    with (
        branches.subshell(shell),
        shell.having(wrappers=(*shell.wrappers, *wrappers), scripts=scripts, is_job=shell.is_job),
        shell.having(in_subshell=False, can_return=False, frames=[], has_given_arguments=shell.passes_arguments_on),
    ):
        _keep_exported(shell)
        shell.state.variables |= {"0": inner.arguments[0], "BASH_SOURCE": inner.path}
        shell.state.variables[ARGUMENTS] = Array.of(inner.arguments[1:])
        if program == "sbatch":
            slurm.enter(shell, [*slurm.directives(inner.text), *wrappers])
        elif program == "srun":
            slurm.enter(shell, wrappers[: _next_launcher(wrappers)], is_step=True)
        for word in wrappers:  # as in `env A=b` and `docker run -e A=b`
            if found := re.fullmatch(rf"(?s)(?:--env=)?({NAME})=(.*)", word):
                shell.put(found[1], found[2])
                shell.give(found[1], "x")
        if any(os.path.basename(word) in _CONTAINERS for word in wrappers):
            _enter_container(shell)
        shell.run(shell, node)
    shell.state.status = shell.doubt("another script's result")
    return True


def _enter_container(shell: Shell) -> None:
    for name in {*shell.environment, *shell.state.variables}:
        if (found := re.fullmatch(rf"(?:SINGULARITY|APPTAINER)ENV_({NAME})", name)) and (value := shell.text(name)):
            shell.put(found[1], value)
            shell.give(found[1], "x")


def _next_launcher(words: list[str]) -> int:
    return next((n for n, word in enumerate(words) if n and _LAUNCHERS.fullmatch(os.path.basename(word))), len(words))


def _keep_exported(shell: Shell) -> None:
    state, kept = shell.state, {"PWD", *shell.pinned}
    for name, value in list(state.variables.items()):
        is_exported = "x" in state.attributes.get(name, "") or name in shell.environment
        if name not in kept and (not is_exported or isinstance(value, Array)):
            state.variables[name] = None
    state.attributes = {name: "x" for name, letters in state.attributes.items() if "x" in letters}
    state.options = frozenset()
