"""Every command by name, for the command line and the forms."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, get_type_hints

from shardlens import storage
from shardlens.commands import SUMMARIES
from shardlens.errors import system_errors
from shardlens.loading import imported
from shardlens.options import Command, Option, document, options_of

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _file_of(word: str) -> object:
    return imported("commands." + word.replace("-", "_"))


class _Commands(Mapping[str, Command]):
    """A command's file is imported when the command is first asked for."""

    def __init__(self) -> None:
        self._registered: dict[str, Command] = {}

    def add(self, command: Command) -> None:
        self._registered[command.name] = command

    def __getitem__(self, name: str) -> Command:
        if (word := name.partition(" ")[0]) in SUMMARIES:
            _file_of(word)
        return self._registered[name]

    def __iter__(self) -> Iterator[str]:
        for word in SUMMARIES:
            _file_of(word)
        return iter(sorted(self._registered))

    def __len__(self) -> int:
        return sum(1 for _ in self)


COMMANDS = _Commands()


@contextmanager
def one_command() -> Iterator[None]:
    """The system's refusals become `ShardlensError`, and what is learnt of remote files lasts this long."""
    with system_errors(), storage.visit():
        yield


def summary_of(declaration: Any) -> str:
    """The first paragraph of its docstring. The others are for the library's users."""
    return inspect.cleandoc(declaration.__doc__ or "").partition("\n\n")[0]


def documented_options(function: Callable[..., Any]) -> tuple[Option, ...]:
    """Move the options of a function from its annotations, where they would clutter `help`, to its docstring."""
    options = tuple(options_of(function))
    document(function, options)
    function.__annotations__ = get_type_hints(function)
    return options


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Document a function's arguments, and have it raise `ShardlensError` for the system's refusals."""
    documented_options(function)
    return one_command()(function)


def command(
    name: str, example: str, activity: str = ""
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A public function that is also a command."""

    def register(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        options, guarded = documented_options(function), one_command()(function)
        COMMANDS.add(Command(name, guarded, options, summary_of(function), example, activity))
        return guarded

    return register
