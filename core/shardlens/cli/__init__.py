"""The command line: parse, call, render. Only the code of the command that is called is imported.

A file of printers has `PRINTERS`, by command. It may also have `HELP` for a group of commands, `foreign_flags`, and
`for_typer`, which rewrites the words that Typer would misread.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shardlens import wording
from shardlens.cli.pipes import quiet_when_closed
from shardlens.commands import SUMMARIES
from shardlens.errors import ShardlensError, system_errors
from shardlens.loading import imported

_SUMMARIES = {"app": "Open the app, and print its URL.", **SUMMARIES}
_PRINTED_IN = {  # the others have a file of their own name
    "app": "server",
    **dict.fromkeys(("parity", "verify-engine"), "compare"),
    **dict.fromkeys(("preflight", "step"), "runs"),
    **dict.fromkeys(("repair", "retokenize", "convert", "select", "export"), "jobs"),
}
_COMPLETION = "_SHARDLENS_COMPLETE"  # a shell sets it, and passes the words in other variables


class _Discreet(TyperGroup):
    """A usage error quotes what was typed, which may be a signed URL."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            quoted = error.message.removesuffix(")")  # it closes a list of words, and would pass for part of a query
            error.message = wording.without_secrets(quoted) + error.message[len(quoted) :]
            raise


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"shardlens {metadata.version('shardlens')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, read, repair and rebuild pre-tokenized training shards.

    Example: shardlens check data/ -t llama2
    """


def _printers(word: str) -> ModuleType:
    return imported(f"cli.{_PRINTED_IN.get(word, word)}")


def _add(app: typer.Typer, word: str) -> None:
    from shardlens.cli import flags
    from shardlens.commands.registry import COMMANDS

    printers = _printers(word)
    foreign_flags: Callable[[str], Any] = getattr(printers, "foreign_flags", lambda name: ())
    functions = {
        name.removeprefix(word).strip(): flags.for_typer(COMMANDS[name], printer, foreign_flags(name))
        for name, printer in printers.PRINTERS.items()
        if name.split()[0] == word
    }
    if list(functions) == [""]:
        settings = {"allow_extra_args": word in flags.MORE_PATHS}
        app.command(word, context_settings=settings)(functions[""])
        return
    if "" in functions:  # `jobs` is a command as well as a group
        from shardlens.commands.jobs import run_queued

        group = typer.Typer()
        group.callback(invoke_without_command=True)(functions.pop(""))
        group.command(hidden=True)(run_queued)
    else:
        group = typer.Typer(help=printers.HELP, no_args_is_help=True)
    for member, function in functions.items():
        group.command(member)(function)
    app.add_typer(group, name=word)


def application(called: str | None = None) -> typer.Typer:
    """Commands other than the `called` one are only listed, since importing and building each takes a while."""
    app = typer.Typer(
        cls=_Discreet,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for word, summary in _SUMMARIES.items():
        if called in (word, None):
            _add(app, word)
        elif called not in _SUMMARIES:
            app.command(word, short_help=summary)(lambda: None)
    return app


def _started(called: str | None) -> typer.Typer:
    """What the imports make lives until the end, so no collection need look at it."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core
    gc.disable()
    app = application(called)
    gc.freeze()
    gc.enable()
    return app


@quiet_when_closed()
def _run(words: list[str], start: Callable[[str | None], typer.Typer]) -> None:
    called = next((word for word in words if not word.startswith("-")), "")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):  # an ASCII locale must not turn Chinese text into a crash
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with system_errors():
            app = start(None if _COMPLETION in os.environ else called)
            if called in _SUMMARIES:
                words = getattr(_printers(called), "for_typer", list)(words)
            app(words, prog_name="shardlens")
    except ShardlensError as error:
        from shardlens.cli import terminal

        if "--json" in words:
            terminal.print_json({"error": error.message, "fix": error.fix})
        terminal.say(("error: ", "bold red"), error.message, errors=True)
        terminal.say(error.fix, errors=True, wrap=False)  # it may hold something to paste
        sys.exit(2)


def main(words: list[str] | None = None) -> None:
    _run(sys.argv[1:] if words is None else words, application)


def as_process() -> None:
    """As `main`, for a process that does nothing else. It ends without freeing each object, which takes a while."""
    statuses = list[int]()
    atexit.register(lambda: statuses and os._exit(*statuses))  # the first, so it runs after all the others
    try:
        _run(sys.argv[1:], _started)
    except SystemExit as stop:
        statuses += [stop.code] if isinstance(stop.code, int) else []
        raise
