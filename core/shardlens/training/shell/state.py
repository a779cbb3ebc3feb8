"""What a shell holds while a script is read."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from shardlens.training.shell import limits
from shardlens.training.shell.syntax import Node
from shardlens.training.shell.values import ONLY_MARKS, Array, Undecided, Unknown, Unknowns
from shardlens.training.shell.words import NAMELESS, Doubt, Invocation

ARGUMENTS = "@"
DEFAULT_IFS = " \t\n"
_AT_RUN_TIME = re.compile(
    r"[-$!_]|S?RANDOM|SECONDS|EPOCH\w+|LINENO|HOSTNAME|(OS|HOST|MACH)TYPE|E?UID|PPID|BASHPID|BASH_VERS\w+|PIPESTATUS"
)
_JOB_SIZES = ("SLURM_NNODES", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE")
Variable = str | Array | None
Frame = dict[str, tuple[Variable, str]]  # the values and attributes that local variables hide


@dataclass
class State:
    """One path through the script."""

    variables: dict[str, Variable]
    attributes: dict[str, str] = field(default_factory=dict)  # the letters that `declare` gave
    functions: dict[str, tuple[Node | None, ...]] = field(default_factory=dict)  # each body that it may have
    written: dict[str, str] = field(default_factory=dict)  # by whole path
    options: frozenset[str] = frozenset()
    owned: set[str] = field(default_factory=set)  # arrays that no other state shares, and so can grow in place
    status: int | Doubt = 0
    input: tuple[str, int] | None = None  # and how far it has been read
    output: str | None = None  # where something collects it
    doubt: Doubt | None = None
    after_exit: str = ""
    has_jumped: bool = False

    def fork(self) -> "State":
        return replace(
            self,
            variables=dict(self.variables),
            attributes=dict(self.attributes),
            functions=dict(self.functions),
            written=dict(self.written),
            owned=set(),
        )


@dataclass
class Shell:
    run: Callable[["Shell", Node], None]
    state: State
    pinned: Mapping[str, str]
    environment: Mapping[str, str]
    start: str  # the folder
    scripts: list[str]  # those being read, outermost first
    place: str
    unknowns: Unknowns = field(default_factory=Unknowns)
    invocations: list[Invocation] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    inherited: dict[str, None] = field(default_factory=dict)
    unset: dict[str, Doubt] = field(default_factory=dict)
    files: dict[str, None] = field(default_factory=dict)
    unread: dict[str, None] = field(default_factory=dict)
    may_be_set: bool = False  # any variable, by what was not read
    relied_on: dict[str, None] = field(default_factory=dict)
    reordered: dict[str, None] = field(default_factory=dict)
    touched: dict[str, Doubt] = field(default_factory=dict)  # paths that a program would make, change or remove
    removed: frozenset[str] = frozenset()  # those of them that are surely gone
    wrappers: tuple[str, ...] = ()  # the words before each command
    jumps: list[tuple[str, State]] = field(default_factory=list)  # paths on their way to the end of a block
    frames: list[Frame] = field(default_factory=list)
    target: str = ""  # the variable being assigned
    appending: str = ""  # the same, if it may start from nothing
    is_job: bool = False
    in_subshell: bool = False
    can_return: bool = False
    is_sorted: bool = False  # the output goes straight into `sort`
    loops: int = 0
    depth: int = 0
    steps: int = 0
    changes: int = 0
    substitutions: int = 0
    splits: int = 0
    calls: tuple[tuple[Node, int, dict[str, Variable]], ...] = ()  # under way, with the splits and variables by then
    has_given_arguments: bool = True  # $1 is the user's to give, and not only a caller's
    passes_arguments_on: bool = False  # the current command hands those on

    @contextmanager
    def having(self, **values: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.MAX_STEPS:
            raise limits.too_much(self.place, f"the script takes more than {limits.MAX_STEPS:,} steps to read")

    def doing(self, verb: str) -> str:
        """As in "train.sh exits at line 9"."""
        return f" {verb} at ".join(self.place.rsplit(", ", 1))

    def doubt(self, source: str, which: str = "which is not worked out") -> Doubt:
        return Doubt("", f"{NAMELESS} comes from {source} ({self.place}), {which}")

    def unknown(self, spelling: str, doubt: Doubt, is_empty: bool | None = None, is_open: bool = False) -> str:
        return self.unknowns.named(self.unknowns.mark(Unknown(spelling, doubt, is_empty, is_open)), self.target)

    def missing(self, name: str) -> Doubt:
        subject = f"the script's argument {name}" if name.isdigit() else name
        return Doubt(name, f"{subject} is not set ({self.place})", is_unset=True)

    def get(self, name: str) -> Variable:
        self.used.add(name)
        if name in self.state.variables:
            return self.state.variables[name]
        if name in self.environment:
            self.inherited[name] = None
            return self.environment[name]
        if _AT_RUN_TIME.fullmatch(name) or (self.is_job and name.startswith(("SLURM_", "SLURMD_"))):
            is_empty = False if re.fullmatch(r"SLURM_(JOB_?ID|PROCID|NODEID|(JOB_)?NODELIST)", name) else None
            doubt = Doubt(name, f"{name} has a value only when the script runs")
            return self.unknowns.mark(Unknown(f"${name}", doubt, is_empty))
        if self.may_be_set and name != self.appending:
            self.relied_on[name] = None
        return None

    def text(self, name: str) -> str | None:
        value = self.get(name)
        if not isinstance(value, Array):
            return value
        first = value.items.get(0)
        return self.unknowns.opened(first, False) if first and self.unknowns.is_open(first) else first

    def array(self, name: str) -> Array | None:
        value = self.get(name)
        if isinstance(value, str):
            return Array.of(split_setting(value) if name in self.pinned else [value])
        return value

    @property
    def arguments(self) -> list[str]:
        return list((self.array(ARGUMENTS) or Array()).items.values())

    @property
    def folder(self) -> str:
        return self.text("PWD") or self.start

    @property
    def separators(self) -> str:
        value = self.state.variables.get("IFS")
        return value if isinstance(value, str) else DEFAULT_IFS

    def is_fixed(self, name: str) -> bool:
        self.used.add(name)
        return name in self.pinned or "r" in self.state.attributes.get(name, "")

    def put(self, name: str, value: Variable) -> None:
        if self.is_fixed(name):
            return
        if isinstance(value, str):
            limits.check_length(len(value), self.place)
            self.spend(len(value) // limits.CHARACTERS_PER_STEP)
        if set(self.state.attributes.get(name, "")) & set("nlu"):
            value = self.unknowns.named(self.unknown(f"${name}", self.doubt("an option of `declare`")), name)
        if "allexport" in self.state.options:
            self.give(name, "x")
        self.changes += self.state.variables.get(name) != value
        self.state.variables[name] = value
        self.state.owned.discard(name)

    def give(self, name: str, letters: str) -> None:
        self.state.attributes[name] = "".join(sorted({*self.state.attributes.get(name, ""), *letters}))

    def taint(self, name: str, doubt: Doubt, is_array: bool = False) -> None:
        mark = self.unknowns.named(self.unknowns.mark(Unknown(f"${name}", doubt, is_open=is_array)), name)
        self.put(name, Array.of([mark]) if is_array else mark)

    def growing(self, name: str) -> Array:
        """The array of this name, to be changed in place."""
        array = self.array(name) or Array()
        if name not in self.state.owned:
            array = replace(array, items=dict(array.items))
            self.put(name, array)
            if self.state.variables.get(name) is array:
                self.state.owned.add(name)
        self.changes += not self.is_fixed(name)
        return array

    def tested(self, value: str) -> str:
        """The value as a condition sees it: with nothing in place of what is unset."""
        for piece in set(self.unknowns.pieces(value)):
            if piece.is_empty:
                self.unset.setdefault(piece.doubt.name, piece.doubt)
                value = value.replace(self.unknowns.mark(piece), "")
        return value

    def is_empty(self, value: str) -> bool:
        if value and not ONLY_MARKS.fullmatch(value):
            return False
        if any(piece.is_empty is False for piece in self.unknowns.pieces(value)):
            return False
        return not self.unknowns.known(self.tested(value))

    def print(self, text: str) -> None:
        if self.state.output is not None:
            self.state.output += text
            limits.check_length(len(self.state.output), self.place)
            self.spend(len(self.state.output) // limits.CHARACTERS_PER_STEP)

    def take_input(self) -> str:
        if self.state.input is None:
            raise Undecided(self.doubt("the script's input", "which is not known"))
        text, offset = self.state.input
        self.state.input = (text, len(text))
        return text[offset:]

    def record(self, words: list[str]) -> None:
        self.spend(len(words) // 10)
        folder = self.unknowns.word(self.folder)
        is_inside = not folder.doubt and folder.text.startswith(self.start + os.sep)
        shown = os.path.relpath(folder.text, self.start) if is_inside else folder.text
        line, state = tuple(map(self.unknowns.word, (*self.wrappers, *words))), self.state
        where = None if shown == self.start else shown
        job = {
            name: self.unknowns.word(size) for name in _JOB_SIZES if isinstance(size := state.variables.get(name), str)
        }
        self.invocations.append(Invocation(line, self.place, where, state.doubt, state.after_exit, folder.doubt, job))


def split_setting(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError:  # a lone quote
        return value.split()
