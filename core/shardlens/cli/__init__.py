"""The command line: parse, call, render."""

import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from shardlens import ShardlensError
from shardlens.cli import checking, jobs, reading, recipes, server, terminal, workbench, writing
from shardlens.errors import system_errors

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)  # fmt: skip
for command in (
    server.app, checking.check, reading.show, reading.identify, reading.stats, reading.search,
    writing.repair, writing.retokenize, writing.convert, writing.export, workbench.compare, workbench.parity,
):  # fmt: skip
    app.command()(command)
app.add_typer(recipes.app, name="tokenize")
app.add_typer(workbench.vocab, name="vocab")
app.add_typer(jobs.app, name="jobs")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"shardlens {metadata.version('shardlens')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, read, repair and rebuild pre-tokenized training shards.

    Example: shardlens check data/ -t llama2
    """


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):  # an ASCII locale must not turn Chinese text into a crash
        getattr(stream, "reconfigure", lambda errors: None)(errors="backslashreplace")
    try:
        with system_errors():
            app(
                recipes.with_repeated_flags(words) if words[:1] == ["tokenize"] else words,
                prog_name="shardlens",
            )
    except ShardlensError as error:
        if "--json" in words:
            terminal.print_json({"error": error.message, "fix": error.fix})
        terminal.say(("error: ", "bold red"), error.message, errors=True)
        terminal.say(error.fix, errors=True, wrap="shardlens " not in error.fix)
        sys.exit(2)
