"""The command line: parse, call, render."""

import os
import sys
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shardlens import ShardlensError, wording
from shardlens.cli import (
    check,
    compare,
    diff,
    flags,
    identify,
    jobs,
    overlap,
    runs,
    search,
    server,
    show,
    stats,
    terminal,
    tokenize,
    vocab,
)
from shardlens.cli.pipes import quiet_when_closed
from shardlens.commands.jobs import run_queued
from shardlens.commands.registry import COMMANDS
from shardlens.errors import system_errors

_PRINTERS: dict[str, flags.Printer] = {
    "app": server.serve,
    "check": check.check,
    "preflight": runs.preflight,
    "step": runs.step,
    "show": show.show,
    "identify": identify.identify,
    "stats": stats.stats,
    "search": search.search,
    "overlap": overlap.overlap,
    "diff": diff.diff,
    "repair": jobs.write,
    "retokenize": jobs.write_and_offer_diff,
    "convert": jobs.write_and_offer_diff,
    "select": jobs.write,
    "export": jobs.write,
    "compare": compare.compare,
    "parity": compare.parity,
    **tokenize.PRINTERS,
    "vocab check": vocab.check,
    "vocab repair": vocab.write,
    "vocab train": vocab.write,
    "jobs": jobs.listing,
    "jobs cancel": jobs.cancel,
    "jobs remove": jobs.remove,
    "jobs resume": jobs.write,
}
_GROUPS = {"tokenize": tokenize.HELP, "vocab": vocab.HELP}  # `jobs` is a command as well as a group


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
        cls=_Discreet,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    groups = {name: typer.Typer(help=text, no_args_is_help=True) for name, text in _GROUPS.items()}
    groups["jobs"] = typer.Typer()
    groups["jobs"].command(hidden=True)(run_queued)
    for name in [name for name in _PRINTERS if name.split()[0] == first_word] or _PRINTERS:
        if first_word in ("-h", "--help", "--version"):
            function = flags.listed_only(COMMANDS[name])
        else:
            function = flags.for_typer(COMMANDS[name], _PRINTERS[name], tokenize.foreign_flags(name))
        group, _, word = name.rpartition(" ")
        if name in groups:
            groups[name].callback(invoke_without_command=True)(function)
        else:
            settings = {"allow_extra_args": name in flags.MORE_PATHS}
            groups.get(group, app).command(word, context_settings=settings)(function)
    for name, members in groups.items():
        app.add_typer(members, name=name)
    return app


@quiet_when_closed()
def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    first_word = words[0] if words else ""
    if first_word == "tokenize":
        words = tokenize.with_repeated_flags(words)
    if first_word in runs.COMMANDS:
        words = runs.with_arguments_as_flags(words)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):  # an ASCII locale must not turn Chinese text into a crash
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with system_errors():
            application(first_word)(words, prog_name="shardlens")
    except ShardlensError as error:
        if "--json" in words:
            terminal.print_json({"error": error.message, "fix": error.fix})
        terminal.say(("error: ", "bold red"), error.message, errors=True)
        terminal.say(error.fix, errors=True, wrap=False)  # it may hold something to paste
        sys.exit(2)
