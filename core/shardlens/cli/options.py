"""Options that several commands share."""

from typing import Annotated, Any

import typer

from shardlens.hosting.server import tokenizer_names


def flag(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def tokenizer_option(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, metavar="T", show_default=False, autocompletion=tokenizer_names)


_PATH_HELP = "A shard's file or prefix, a folder, a glob or a URL."
OnePath = Annotated[str, typer.Argument(metavar="PATH", help=_PATH_HELP, show_default=False)]
ManyPaths = Annotated[list[str], typer.Argument(metavar="PATH...", help=_PATH_HELP, show_default=False)]
Tokenizer = Annotated[
    str | None, tokenizer_option("-t", "--tokenizer", help="A catalogue name, Hub id, folder or file.")
]
Json = Annotated[bool, flag("--json", help="Print one JSON object and nothing else.")]
Dtype = Annotated[str | None, flag("--dtype", metavar="D", help="Read the ids as this type, such as uint32.")]
SourceDtype = Annotated[str | None, flag("--source-dtype", metavar="D", help="Read the source's ids as this type.")]
Engine = Annotated[str, flag("--engine", metavar="E", help="auto (default), reference or transformers.")]
Bos = Annotated[str | None, flag("--bos", metavar="TOKEN", help="The BOS, as an id or a spelling.")]
Eos = Annotated[str | None, flag("--eos", metavar="TOKEN", help="The end mark, as an id or a spelling.")]
Pad = Annotated[str | None, flag("--pad", metavar="TOKEN", help="The padding, as an id or a spelling.")]
VocabSize = Annotated[int | None, flag("--vocab-size", metavar="N", help="Ids from N up are faults.")]
Workers = Annotated[int | None, flag("--workers", metavar="N", help="Threads (default: the cores you may use).")]
Scheduler = Annotated[str | None, flag("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")]
Overwrite = Annotated[bool, flag("--overwrite", help="Replace an output that exists.")]
DryRun = Annotated[bool, flag("--dry-run", help="Print the plan and write nothing.")]
Force = Annotated[bool, flag("--force", help="Go on although a source is broken or differs.")]
Encoding = Annotated[str, flag("--encoding", metavar="NAME", help="Of the text (default utf-8).")]
Prefix = Annotated[
    str, flag("-o", "--output", metavar="PREFIX", help="The output's prefix, or DIR/ for one for each input.")
]
