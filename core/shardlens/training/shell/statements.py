"""Follows a script's statements."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from shardlens.training.shell import branches, commands, conditions, expansion, limits, loops, patterns
from shardlens.training.shell.state import Shell, State
from shardlens.training.shell.syntax import Node, bare
from shardlens.training.shell.values import Undecided
from shardlens.training.shell.words import Doubt

Arms = Iterator[tuple[bool | Doubt, branches.Action]]


def run(shell: Shell, node: Node) -> None:
    if shell.state.has_jumped:
        return
    shell.place = node.place or shell.place
    shell.spend(1)
    shell.depth += 1
    if shell.depth > limits.MAX_DEPTH:
        raise limits.too_deep(shell.place)
    handle = _HANDLERS.get(node.kind, _block)
    if node.redirects and node.kind != "command":
        with commands.redirected(shell, node.redirects):
            handle(shell, node)
    else:
        handle(shell, node)
    shell.depth -= 1


def _all(shell: Shell, nodes: Sequence[Node]) -> None:
    for node in nodes:
        run(shell, node)


def _block(shell: Shell, node: Node) -> None:
    _all(shell, node.children)


def _subshell(shell: Shell, node: Node) -> None:
    with branches.subshell(shell):
        _block(shell, node)
    if node.kind == "background":
        shell.state.status = 0


def _negated(shell: Shell, node: Node) -> None:
    _block(shell, node)
    if isinstance(shell.state.status, int):
        shell.state.status = int(not shell.state.status)


def _list(shell: Shell, node: Node) -> None:
    before, waiting = shell.state.doubt, len(shell.jumps)
    skipping: list[State] = []  # the paths that leave out the rest of a run of && or of ||
    run(shell, node.children[0])
    for link, following in zip(node.children[1:], [*node.children[2:], None], strict=True):
        holds, wanted = branches.verdict(shell), link.joint == "&&"
        if isinstance(holds, Doubt) and not shell.state.has_jumped:
            cause = holds
            skipping.append(branches.split(shell, holds))
            skipping[-1].status = int(wanted)
        if isinstance(holds, Doubt) or holds == wanted:
            run(shell, link)
        if skipping and (following is None or following.joint != link.joint):
            branches.merge(shell, skipping, cause, before, waiting)
            skipping = []


def _pipeline(shell: Shell, node: Node) -> None:
    before, doubt = shell.state.input, None
    for stage, following in zip(node.children, node.children[1:], strict=False):
        with shell.having(is_sorted=stage.kind == "command" and following.words[:1] == [("sort",)]):
            output = branches.captured(shell, stage)
        shell.state.input = (output, 0)
        doubt = doubt or shell.state.status
    with branches.subshell(shell):
        run(shell, node.children[-1])
    shell.state.input = before
    if "pipefail" in shell.state.options:
        shell.state.status = shell.state.status or doubt or 0


def _succeed(shell: Shell) -> None:
    shell.state.status = 0


def _if_arms(shell: Shell, node: Node) -> Arms:
    clauses = [child for child in node.children if child.kind in ("elif_clause", "else_clause")]
    for children in (node.children[: len(node.children) - len(clauses)], *(clause.children for clause in clauses)):
        if clauses and clauses[-1].kind == "else_clause" and children is clauses[-1].children:
            yield True, partial(_all, shell, children)
        else:
            run(shell, children[0])
            yield shell.state.has_jumped or branches.verdict(shell), partial(_all, shell, children[1:])
    yield True, partial(_succeed, shell)


def _case_arms(shell: Shell, subject: str, items: list[Node]) -> Arms:
    for position, item in enumerate(items):
        holds: bool | Doubt = False
        for word in item.words:
            try:
                holds = patterns.matches(shell, shell.tested(expansion.pattern(shell, word)), subject) or holds
            except Undecided as undecided:
                holds = holds or branches.condition(shell, undecided.doubt)
        yield holds, partial(_case_body, shell, subject, items[position:])


def _case_body(shell: Shell, subject: str, items: list[Node]) -> None:
    _block(shell, items[0])
    if items[0].joint == ";&" and items[1:]:
        _case_body(shell, subject, items[1:])
    elif items[0].joint == ";;&":
        branches.choose(shell, _case_arms(shell, subject, items[1:]))


def _case(shell: Shell, node: Node) -> None:
    subject = shell.tested(expansion.text(shell, node.words[0]))
    _succeed(shell)
    branches.choose(shell, _case_arms(shell, subject, node.children))


def _define(shell: Shell, node: Node) -> None:
    shell.state.functions[bare(node.words[0])] = (node.children[0],)
    _succeed(shell)


def _test(shell: Shell, node: Node) -> None:
    status = conditions.status(shell, node.words)
    shell.state.status = status


_HANDLERS: dict[str, Callable[[Shell, Node], None]] = {
    "command": commands.simple,
    "[[": _test,
    "((": lambda shell, node: loops.calculate(shell, node.words[0]),
    "list": _list,
    "pipeline": _pipeline,
    "negated": _negated,
    "subshell": _subshell,
    "background": _subshell,
    "function_definition": _define,
    "if_statement": lambda shell, node: branches.choose(shell, _if_arms(shell, node)),
    "case_statement": _case,
    "for_statement": loops.over_words,
    "select": loops.over_words,
    "for ((": loops.counting,
    "while_statement": loops.conditional,
    "until": loops.conditional,
}
