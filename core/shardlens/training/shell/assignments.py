"""Assignments, and the builtins that declare variables."""

import re
from dataclasses import replace

from shardlens.training.shell import arithmetic, expansion, limits, parser
from shardlens.training.shell.state import Frame, Shell
from shardlens.training.shell.syntax import (
    NAME,
    Assignment,
    BadSyntax,
    Parameter,
    Parts,
    Quoted,
    option_letters,
    unquoted,
)
from shardlens.training.shell.values import MARK, ONLY_MARKS, Array, Undecided
from shardlens.training.shell.words import Doubt

_ORDINALS = dict(zip("12345", ("first", "second", "third", "fourth", "fifth"), strict=True))


def assign(shell: Shell, assignment: Assignment) -> None:
    if not shell.is_fixed(assignment.name):
        store(shell, assignment, evaluated(shell, assignment))


def evaluated(shell: Shell, assignment: Assignment) -> list[tuple[str | None, str]]:
    """The values that it gives, each with its index if it has one."""
    name = assignment.name
    with shell.having(target=name, appending=name if _builds_up(assignment) else ""):
        if assignment.elements is None:
            index = None if assignment.index is None else expansion.text(shell, assignment.index)
            return [(index, _claimed(shell, name, expansion.text(shell, assignment.value)))]
        entries: list[tuple[str | None, str]] = []
        for word in assignment.elements:
            if isinstance(word[0], Assignment):
                entries.append((expansion.text(shell, word[0].index or ()), expansion.text(shell, word[0].value)))
            else:
                entries += ((None, value) for value in expansion.fields(shell, [word]))
        return entries


def _builds_up(assignment: Assignment) -> bool:
    """Neither `X=$X` nor `X=$X/web` does: they expect X to be given."""
    parts = unquoted(assignment.value)
    if not parts or not isinstance(parts[0], Parameter) or parts[0].name != assignment.name:
        return True
    return len(parts) > 1 and not (isinstance(parts[1], str) and parts[1].startswith("/"))


def _claimed(shell: Shell, name: str, value: str) -> str:
    if not MARK.fullmatch(value):
        return value
    piece = shell.unknowns.pieces(value)[0]
    if (number := piece.doubt.name).isdigit():
        which = f"{_ORDINALS[number]} argument" if number in _ORDINALS else f"argument {number}"
        why = f"{name} is the script's {which} ({shell.place}), which is not given"
        piece = replace(piece, doubt=Doubt(name, why, is_unset=True))
    return shell.unknowns.named(shell.unknowns.mark(replace(piece, is_open=False)), name)


def store(shell: Shell, assignment: Assignment, entries: list[tuple[str | None, str]]) -> None:
    if shell.is_fixed(assignment.name):
        return None
    name, old = assignment.name, shell.state.variables.get(assignment.name)
    is_array = assignment.elements is not None or assignment.index is not None or isinstance(old, Array)
    try:
        if not is_array:
            return shell.put(
                name, _combined(shell, assignment, shell.text(name) if assignment.appends else "", entries[0][1])
            )
        if assignment.elements is not None and not assignment.appends:
            shell.put(name, Array(is_keyed=isinstance(old, Array) and old.is_keyed))
        array = shell.growing(name)
        for index, value in entries:
            is_next = index is None and assignment.elements is not None
            if is_next and array.is_keyed:
                raise Undecided(shell.doubt("an element without a key"))
            key = array.end if is_next else arithmetic.key_of(shell, array, index or "0")
            is_early = isinstance(key, int) and key < array.end and key not in array.items
            if assignment.elements is None:
                value = _combined(shell, assignment, array.items.get(key), value)
            array.items[key] = value
            array.may_shift |= bool(ONLY_MARKS.fullmatch(value))
            if is_early:
                shell.spend(len(array.items) // 100)
                array.items = dict(sorted(array.items.items()))
        return limits.check_count(len(array.items), shell.place)
    except Undecided as undecided:
        return shell.taint(name, undecided.doubt, is_array)


def _combined(shell: Shell, assignment: Assignment, old: str | None, new: str) -> str:
    old = old if old and assignment.appends else ""
    if "i" in shell.state.attributes.get(assignment.name, ""):
        return str(arithmetic.evaluate(shell, old) + arithmetic.evaluate(shell, new))
    return old + new


def hide(shell: Shell, name: str, frame: Frame) -> None:
    """Make a variable local to a frame."""
    if name not in frame and name not in shell.pinned:
        attributes = shell.state.attributes.get(name, "")
        frame[name] = (shell.state.variables.get(name, shell.environment.get(name)), attributes)
        shell.state.attributes[name] = "x" * ("x" in attributes)
        shell.state.variables[name] = None


def reveal(shell: Shell, frame: Frame) -> None:
    state = shell.state
    for name, (value, attributes) in frame.items():
        state.variables[name], state.attributes[name] = value, attributes
        state.owned.discard(name)
        if value is shell.environment.get(name):  # as if the script had never touched it
            del state.variables[name]


def declare(shell: Shell, command: str, words: list[Parts]) -> None:
    letters, removed = {"export": "x", "readonly": "r"}.get(command, ""), ""
    wanted: list[tuple[str, Assignment | None]] = []
    for word in words:
        if isinstance(word[0], Assignment):
            wanted.append((word[0].name, word[0]))
            continue
        for text in expansion.fields(shell, [word]):
            if found := re.fullmatch(rf"(?s)({NAME})(?:(?:\[(.*?)\])?(\+?)=(.*))?", text):
                wanted.append((found[1], None if found[4] is None else _respelled(shell, found, letters)))
            elif text.startswith(("-", "+")):
                letters, removed = (letters + text[1:], removed) if text[0] == "-" else (letters, removed + text[1:])
            else:
                shell.unread[f"the variables that `{command}` sets at {shell.place}: their names are not known"] = None
                shell.may_be_set = True
    if set(letters) & set("fFp"):
        return
    if command == "export" and "n" in letters:
        letters, removed = "", "x"
    is_local = command in ("local", "declare", "typeset") and "g" not in letters and shell.frames
    # All values are worked out before the first is stored.
    values = [evaluated(shell, given) if given and not shell.is_fixed(name) else None for name, given in wanted]
    for (name, given), entries in zip(wanted, values, strict=True):
        if is_local:
            hide(shell, name, shell.frames[-1])
        if "n" in letters and entries:  # whatever it refers to may be changed through it
            shell.taint(entries[0][1], shell.doubt("a reference to it"), is_array=True)
        if set(letters) & set("aA") and not isinstance(shell.state.variables.get(name), Array):
            shell.put(name, Array(is_keyed=True) if "A" in letters else shell.array(name) or Array())
        shell.give(name, letters.replace("r", ""))
        if given and entries is not None:
            store(shell, given, entries)
        shell.give(name, letters)
        shell.state.attributes[name] = "".join(set(shell.state.attributes[name]) - set(removed))
    shell.state.status = 0


def _respelled(shell: Shell, found: re.Match[str], letters: str) -> Assignment:
    if set(letters) & set("aA") and found[4].startswith("("):
        try:
            first = parser.parse(found[0], "", shell.place).children[0].words[0][0]
        except (BadSyntax, IndexError):
            first = ""
        if isinstance(first, Assignment):
            return first
    return Assignment(found[1], (found[2],) if found[2] else None, bool(found[3]), (Quoted((found[4],)),))


def unset(shell: Shell, arguments: list[str]) -> None:
    for argument in arguments:
        name, _, index = argument.removesuffix("]").partition("[")
        if "f" in option_letters(arguments):
            shell.state.functions.pop(name, None)
        elif index:
            try:
                array = shell.growing(name)
                array.items.pop(arithmetic.key_of(shell, array, index), None)
            except Undecided as undecided:
                shell.taint(name, undecided.doubt, is_array=True)
        elif re.fullmatch(NAME, name) and not shell.is_fixed(name):
            shell.state.attributes.pop(name, None)
            shell.put(name, None)
