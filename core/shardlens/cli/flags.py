"""Make a function for Typer out of a `Command` and its printer.

A printer's first parameter is a `Call`, which runs the command. Its other parameters are flags that only the command
line has or, under the name of one of the command's options, that option with whatever the printer changes of it.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

import typer

from shardlens import ShardlensError
from shardlens.cli import terminal
from shardlens.commands.running import RUN, RUN_OPTIONS, Run
from shardlens.options import REQUIRED, Command, Option, options_of
from shardlens.phrases import Mention, worded

Result = TypeVar("Result")
Call = Callable[..., Result]  # its keywords take the place of what was typed
Printer = Callable[..., int | None]  # gives the exit status

Json = Annotated[bool, Option("Print one JSON object and nothing else.")]
Strict = Annotated[bool, Option("Count warnings as faults.")]

# Their one argument is released as such, so further paths come as the words that are left over.
MORE_PATHS = ("show", "identify")


def _help(option: Option) -> str:
    text, default = option.description.removesuffix("."), option.default
    if default is REQUIRED and not option.positional:
        return f"{text} (required)."
    if default is True:
        return f"{option.title}." if option.turns_off else f"{text} (on by default)."
    if default is REQUIRED or not default:
        return option.description
    if option.takes is int:
        return f"{text} (default {default:,})."
    return f"{text} (default {' '.join(default) if option.many else default})."


def _tokenizer_names() -> list[str]:
    from shardlens.hosting.server import tokenizer_names

    return tokenizer_names()


def _completion(choices: Sequence[str]) -> Callable[[], list[str]] | None:
    return (lambda: list(choices)) if choices else None


def _parameter(option: Option) -> inspect.Parameter:
    settings: dict[str, Any] = {"help": _help(option), "hidden": option.hidden, "show_default": False}
    # `Command.values` reports a missing flag, so that --json gets that error too.
    default = None if option.many or option.default is REQUIRED else option.default
    if option.positional:
        metavar = f"{option.metavar}..." if option.many and "..." not in option.metavar else option.metavar
        declared, default = (
            typer.Argument(metavar=metavar, **settings),
            None if option.default == () else option.default,
        )
    elif option.takes is bool:
        declared, default = typer.Option(*option.spellings, **settings), default and not option.turns_off
    else:
        metavar = option.metavar or ("N" if option.takes is int else "TEXT")
        complete = _tokenizer_names if option.kind == "tokenizer" else _completion(option.choices)
        declared = typer.Option(*option.spellings, metavar=metavar, autocompletion=complete, **settings)
    annotation = Annotated[list[str] if option.many else option.takes, declared]  # type: ignore[valid-type]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _among(options: Iterable[Option], values: Mapping[str, Any]) -> dict[str, Any]:
    return {option.name: values[option.name] for option in options if option.name in values}


def _as_typed(command: Command, mention: Mention) -> str:
    option = command.meant_by(mention)
    return mention.as_flag(option.spellings[0]) if option and not option.positional else str(mention)


def _call(command: Command, given: Mapping[str, Any]) -> Any:
    values = command.values(_among(command.settable, given))
    with terminal.progress(command.activity) as progress:
        known = {**given, **values, "progress": progress}
        known[RUN.name] = Run(**_among(RUN_OPTIONS, known))
        try:
            return command.function(**_among(command.options, known))
        except ShardlensError as error:
            error.message, error.fix = (
                worded(text, partial(_as_typed, command)) for text in (error.message, error.fix)
            )
            raise


def for_typer(command: Command, printer: Printer, foreign: Sequence[Option] = ()) -> Callable[..., None]:
    """`foreign` are another program's flags. One with a help text is refused for that reason; the rest do nothing."""
    shared = sorted(command.options, key=lambda option: option.advanced)
    if any(option.name == RUN.name for option in shared):
        shared += RUN_OPTIONS
    _, *own = options_of(printer, known=shared)
    by_name = {option.name: option for option in (*shared, *own, *foreign)}
    if command.name in MORE_PATHS:
        by_name["path"] = replace(by_name["path"], many=False)
    typed = [option for option in by_name.values() if option.flags is not None]

    def function(context: typer.Context, **given: Any) -> None:
        if context.invoked_subcommand:  # `jobs` is both a command and a group
            return
        if refused := next((option for option in foreign if option.help and given[option.name]), None):
            raise ShardlensError(f"{refused.flags} is not supported: {refused.help}.", "Leave it out.")
        given |= {option.name: not given[option.name] for option in typed if option.turns_off}
        if context.args:
            given["path"] = [given["path"], *context.args]
        raise typer.Exit(printer(lambda **changes: _call(command, given | changes), **_among(own, given)) or 0)

    parameters = [inspect.signature(function).parameters["context"], *map(_parameter, typed)]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    example = f"Example: shardlens {command.name} {command.example}"
    function.__doc__ = "\n\n".join(filter(None, [command.summary, inspect.getdoc(printer), example]))
    return function
