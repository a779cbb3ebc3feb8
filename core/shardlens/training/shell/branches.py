"""Follows every path that a script may take, and merges what they leave."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from shardlens.training.shell.state import Shell, State, Variable
from shardlens.training.shell.syntax import Node
from shardlens.training.shell.values import Array
from shardlens.training.shell.words import NAMELESS, Doubt

Action = Callable[[], object]
EXIT, RETURN = "exit", "return"
_UNCERTAIN = " is not certain, as "


def verdict(shell: Shell) -> bool | Doubt:
    status = shell.state.status
    return status == 0 if isinstance(status, int) else condition(shell, status)


def condition(shell: Shell, cause: Doubt) -> Doubt:
    if _UNCERTAIN in cause.why:  # only the first cause is told, or the chain would grow with each round of a loop
        return Doubt(cause.name, cause.why.partition(_UNCERTAIN)[2])
    if cause.name and not cause.why.startswith("the condition"):
        return Doubt(cause.name, f"the condition at {shell.place} cannot be decided: {cause.why}")
    return Doubt(cause.name, cause.why.replace(f"{NAMELESS} comes from", "a condition depends on", 1))


def split(shell: Shell, doubt: Doubt) -> State:
    """A second path from here on."""
    shell.state.doubt = shell.state.doubt or doubt
    shell.state.owned.clear()
    shell.splits += 1
    shell.spend(len(shell.state.variables) // 20)
    return shell.state.fork()


def choose(shell: Shell, arms: Iterable[tuple[bool | Doubt, Action]]) -> None:
    """Take the first arm that holds, and each before it that may."""
    before, waiting, paths, cause = shell.state.doubt, len(shell.jumps), [], None
    for holds, action in arms:
        if holds is True:
            action()
            break
        if isinstance(holds, Doubt):
            cause, rest = cause or holds, split(shell, holds)
            action()
            paths.append(shell.state)
            shell.state = rest
    if cause:
        merge(shell, paths, cause, before, waiting)


def jump(shell: Shell, label: str) -> None:
    shell.jumps.append((label, replace(shell.state)))
    shell.state.has_jumped = True


@contextmanager
def landing(shell: Shell, label: str) -> Iterator[None]:
    """A block to whose end paths may jump."""
    before, waiting = shell.state.doubt, len(shell.jumps)
    yield
    if paths := [state for name, state in shell.jumps[waiting:] if name == label]:
        shell.jumps[waiting:] = [(name, state) for name, state in shell.jumps[waiting:] if name != label]
        merge(shell, paths, paths[0].doubt or shell.doubt("a jump"), before, waiting)


@contextmanager
def subshell(shell: Shell) -> Iterator[None]:
    outer, waiting = shell.state, len(shell.jumps)
    shell.state = outer.fork()
    with (
        shell.having(in_subshell=True, loops=0, frames=[{}] if shell.frames else [], appending=""),
        landing(shell, EXIT),
        landing(shell, RETURN),
    ):
        yield
    del shell.jumps[waiting:]
    inner, shell.state = shell.state, outer
    outer.status, outer.output, outer.written, outer.input = inner.status, inner.output, inner.written, inner.input


def captured(shell: Shell, node: Node) -> str:
    before, shell.state.output = shell.state.output, ""
    with subshell(shell):
        shell.run(shell, node)
    output, shell.state.output = shell.state.output, before
    return output


def merge(shell: Shell, others: list[State], cause: Doubt, before: Doubt | None, waiting: int) -> None:
    """Join other paths with the current one. The doubt is `before` again, unless a path has jumped meanwhile."""
    paths = [state for state in (*others, shell.state) if not state.has_jumped]
    paths = [state for state in paths if not state.after_exit] or paths
    if not paths:
        return
    shell.state = paths[0] if len(paths) == 1 else _merged(shell, paths, cause)
    shell.state.doubt = before if len(shell.jumps) == waiting else shell.state.doubt or cause


def _merged(shell: Shell, paths: list[State], cause: Doubt) -> State:
    merged, either = paths[0].fork(), shell.unknowns.either_text
    for name in dict.fromkeys(name for state in paths for name in state.variables):
        values = [state.variables.get(name, shell.environment.get(name)) for state in paths]
        if any(value is not values[0] and value != values[0] for value in values):
            merged.variables[name] = _variable(shell, values, Doubt(name, name + _UNCERTAIN + cause.why))
        else:
            merged.variables[name] = values[0]
    for path in dict.fromkeys(path for state in paths for path in state.written):
        merged.written[path] = either([state.written.get(path, "") for state in paths], cause)
    for name in {name for state in paths for name in state.functions}:
        bodies = {id(body): body for state in paths for body in state.functions.get(name, (None,))}
        merged.functions[name] = tuple(bodies.values())
    for state in paths[1:]:
        merged.attributes = state.attributes | merged.attributes
        merged.status = merged.status if merged.status == state.status else cause
        merged.input = merged.input if merged.input == state.input else None
    if merged.output is not None:
        merged.output = either([state.output or "" for state in paths], cause)
    return merged


def _variable(shell: Shell, values: list[Variable], doubt: Doubt) -> Variable:
    arrays = [value if isinstance(value, Array) else Array.of([value] if value else []) for value in values]
    if not any(isinstance(value, Array) for value in values):
        texts = [array.items.get(0, "") for array in arrays]
        shell.spend(sum(map(len, texts)) // 10_000)
        return shell.unknowns.either_text(texts, doubt) if any(texts) else shell.unknown("", doubt)
    shell.spend(sum(len(array.items) for array in arrays) // 1000)
    head, mark, tail = shell.unknowns.either([list(array.items.values()) for array in arrays], doubt, True)
    if any(array.is_keyed for array in arrays):
        return Array({mark: mark}, is_keyed=True)
    is_sparse = any(array.end != len(array.items) for array in arrays)
    return Array.of([mark] if is_sparse else [*head, mark, *tail])
