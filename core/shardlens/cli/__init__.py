"""The command line: parse, call, render."""

import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from shardlens import ShardlensError
from shardlens.cli import checking, jobs, reading, recipes, server, terminal, workbench, writing
from shardlens.errors import system_errors

_COMMANDS = (
    server.app,
    checking.check,
    reading.show,
    reading.identify,
    reading.stats,
    reading.search,
    writing.repair,
    writing.retokenize,
    writing.convert,
    writing.export,
    workbench.compare,
    workbench.parity,
)
_GROUPS = {"tokenize": recipes.app, "vocab": workbench.vocab, "jobs": jobs.app}


def _print_version(wanted: bool) -> None:
    if wanted:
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


def application(first_word: str = "") -> typer.Typer:
    """With only the command that is called, if one is: Typer takes a while to build each."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    every = first_word not in {*_GROUPS, *(command.__name__ for command in _COMMANDS)}
    for command in _COMMANDS:
        if every or command.__name__ == first_word:
            app.command()(command)
    for name, group in _GROUPS.items():
        if every or name == first_word:
            app.add_typer(group, name=name)
    return app


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):  # an ASCII locale must not turn Chinese text into a crash
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with system_errors():
            application("".join(words[:1]))(
                recipes.with_repeated_flags(words) if words[:1] == ["tokenize"] else words,
                prog_name="shardlens",
            )
    except ShardlensError as error:
        if "--json" in words:
            terminal.print_json({"error": error.message, "fix": error.fix})
        terminal.say(("error: ", "bold red"), error.message, errors=True)
        terminal.say(error.fix, errors=True, wrap="shardlens " not in error.fix)
        sys.exit(2)
