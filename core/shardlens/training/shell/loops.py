"""Loops, also those whose number of rounds is not known."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from shardlens.training.shell import branches, expansion, limits
from shardlens.training.shell.state import Shell
from shardlens.training.shell.syntax import Node, Parts, bare
from shardlens.training.shell.values import Undecided
from shardlens.training.shell.words import Doubt


def calculate(shell: Shell, expression: Parts) -> None:
    try:
        status: int | Doubt = int(expansion.number(shell, expression) == 0)
    except Undecided as undecided:
        status = undecided.doubt
    shell.state.status = status


@contextmanager
def _loop(shell: Shell) -> Iterator[None]:
    with shell.having(loops=shell.loops + 1), branches.landing(shell, f"break {shell.loops}"):
        yield


def _body(shell: Shell, node: Node) -> None:
    with branches.landing(shell, f"continue {shell.loops}"):
        shell.run(shell, node.children[-1])


def _any_number_of(shell: Shell, one_round: branches.Action, doubt: Doubt, is_listed: bool = True) -> None:
    """Repeat a round that may not happen until no more variables turn unknown. Its commands are listed once."""
    count, changed = len(shell.invocations), set[str]()
    while not shell.state.has_jumped:
        del shell.invocations[count:]
        shell.state.owned.clear()
        before = dict(shell.state.variables)
        branches.choose(shell, [(doubt, one_round)])
        now = {name for name, value in shell.state.variables.items() if before.get(name) != value}
        if now <= changed:
            break
        changed |= now
    if not is_listed:
        del shell.invocations[count:]


def over_words(shell: Shell, node: Node) -> None:
    name = bare(node.words[0])
    with shell.having(target=name):
        values = expansion.fields(shell, node.words[1:])
    if node.kind == "select":
        values = [shell.unknown(f"${name}", shell.doubt("`select`"), is_open=True)]

    def one_round(value: str) -> None:
        shell.put(name, value)
        _body(shell, node)

    with _loop(shell):
        for value in values:
            if shell.state.has_jumped:
                break
            if shell.unknowns.is_open(value) and (doubt := shell.unknowns.doubt(value)):
                one = shell.unknown(shell.unknowns.spelled(value), doubt)
                _any_number_of(shell, partial(one_round, one), branches.condition(shell, doubt))
            else:
                one_round(value)


def counting(shell: Shell, node: Node) -> None:
    start, condition, step = node.words

    def holds() -> bool | Doubt:
        calculate(shell, condition if any(not isinstance(part, str) or part.strip() for part in condition) else ("1",))
        return branches.verdict(shell)

    def one_round() -> None:
        _body(shell, node)
        if not shell.state.has_jumped:
            calculate(shell, step)

    calculate(shell, start)
    _repeat(shell, holds, one_round, limits.MAX_ROUNDS)


def conditional(shell: Shell, node: Node) -> None:
    def holds() -> bool | Doubt:
        for child in node.children[:-1]:
            shell.run(shell, child)
        verdict = branches.verdict(shell)
        return verdict if isinstance(verdict, Doubt) else verdict != (node.kind == "until")

    _repeat(shell, holds, partial(_body, shell, node), limits.MAX_WAITING_ROUNDS)


def _repeat(shell: Shell, holds: Callable[[], bool | Doubt], one_round: branches.Action, max_waiting: int) -> None:
    doubt, after_exit, waiting, first = shell.state.doubt, shell.state.after_exit, 0, None
    endless = branches.condition(shell, shell.doubt("a loop", "whose end cannot be foreseen"))

    def later_round() -> None:
        one_round()
        with shell.having(invocations=[]):
            holds()

    with _loop(shell):
        for rounds in range(limits.MAX_ROUNDS + 1):
            count, changes, read = len(shell.invocations), shell.changes, shell.state.input
            verdict = holds()
            if verdict is False or shell.state.has_jumped:
                break
            if isinstance(verdict, Doubt):
                _any_number_of(shell, later_round, verdict)
                break
            one_round()
            if shell.state.has_jumped or shell.state.after_exit != after_exit:
                break
            first = len(shell.invocations) if first is None else first
            has_read = shell.state.input != read
            waiting += len(shell.invocations) > count and not has_read
            is_stuck = not has_read and (shell.changes == changes or shell.state.doubt != doubt)
            if is_stuck or waiting > max_waiting or rounds == limits.MAX_ROUNDS:
                if not is_stuck:
                    del shell.invocations[first:]
                _any_number_of(shell, later_round, endless, is_listed=False)
                break
    if not shell.state.has_jumped:
        shell.state.status = 0
