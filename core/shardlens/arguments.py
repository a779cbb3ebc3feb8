"""The options that several commands share, and what the library accepts where the command line has words."""

import os
from collections.abc import Sequence
from typing import Annotated

from shardlens.dataset import passes
from shardlens.options import Option
from shardlens.shards import shard
from shardlens.tokenizers import ENGINES

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
_POLITE_WORKERS = min(passes.usable_cores(), 4)  # the app often runs on a login node, which is shared

SHARD = Option(
    "A shard's file or prefix, a folder, a glob or a URL.",
    metavar="PATH",
    positional=True,
    kind="shards",
    label="Source",
    url="path",
)
TOKENIZER = Option("A catalogue name, Hub id, folder or file.", "-t --tokenizer", "T", kind="tokenizer", url="t")
OUTPUT = Option(flags="-o --output", metavar="PREFIX", kind="prefix", label="Output prefix")
FOLDER = Option(flags="-o --output", metavar="DIR", kind="folder", label="Output folder")

Shards = Annotated[Paths, SHARD]
Prefix = Annotated[
    PathLike,
    OUTPUT,
    Option("A prefix or dataset folder, or DIR/ for one for each input.", placeholder="out/train, or a folder/"),
]
Tokenizer = Annotated[PathLike | None, TOKENIZER, Option(placeholder="Identify it", claim="tokenizer")]
Engine = Annotated[str, Option("What encodes the text.", metavar="E", choices=ENGINES, advanced=True)]
Role = Annotated[int | str | None, Option(metavar="TOKEN", placeholder="An id or a spelling", advanced=True)]
Bos = Annotated[Role, Option("The BOS, as an id or a spelling.", label="BOS", claim="bos")]
Eos = Annotated[Role, Option("The end mark, as an id or a spelling.", label="End mark", claim="eos")]
Pad = Annotated[Role, Option("The padding, as an id or a spelling.", label="Padding", claim="pad")]
AnyDtype = Annotated[str | None, Option(metavar="D", kind="dtype")]
Dtype = Annotated[
    AnyDtype,
    Option("Read the ids as this type, such as uint32.", claim="dtype"),
    Option(label="Read ids as", url="dtype", placeholder="As declared", advanced=True),
]
SourceDtype = Annotated[Dtype, Option("Read the source's ids as this type.")]
VocabSize = Annotated[
    int | None, Option("Ids from this one up are faults.", label="Vocabulary size", claim="vocab_size")
]
Column = Annotated[
    str | None,
    Option("The column of ids, in a table that has several.", metavar="NAME", claim="column"),
    Option(label="Column of ids", placeholder="The usual one", advanced=True),
]
Encoding = Annotated[str, Option("Of the text.", metavar="NAME", advanced=True)]
Limit = Annotated[
    int, Option("Matches to list; all are counted.", label="Matches to list", suggested=100, advanced=True)
]
USUAL_WORDS = 13  # as since GPT-3: so many are seldom shared by chance
Others = Annotated[
    Paths,
    Option("A benchmark as JSON, CSV, Parquet or lines of text; or shards.", metavar="OTHER", kind="shards"),
    Option(placeholder="A benchmark's file, or shards"),
]
Words = Annotated[int, Option("The words in a shared run.", label="Words in a run")]
Keys = Annotated[
    Sequence[str],
    Option("Take an item's text from this field only; a.b is a nested one.", "--key", "K"),
    Option(label="Fields of an item", placeholder="All that hold text"),
]
Boilerplate = Annotated[
    int | None,
    Option("Set apart the runs that are in more documents than this (default: 1% of them, from 20 to 1,000)."),
    Option(label="Boilerplate above", placeholder="1% of documents", advanced=True),
]
OtherTokenizer = Annotated[
    PathLike | None,
    Option("The tokenizer of the other shards, where it is not identified.", metavar="T", kind="tokenizer"),
    Option(label="Other tokenizer", placeholder="Identify it", advanced=True),
]
Force = Annotated[
    bool,
    Option("Go on although a source is broken or differs.", claim="force"),
    Option(label="Go on although a source is broken", advanced=True),
]
Overwrite = Annotated[bool, Option("Replace an output that exists.", label="Replace an existing output", url=None)]
Workers = Annotated[
    int | None, Option("Threads (default: the cores you may use).", suggested=_POLITE_WORKERS, advanced=True)
]
Scheduler = Annotated[
    str | None,
    Option("Run on the Dask cluster at this address.", metavar="ADDRESS"),
    Option(label="Dask scheduler", url=None, placeholder="tcp://HOST:8786", advanced=True),
]
Progress = Annotated[passes.Progress, Option("Called with the work done and the total, as it goes.", flags=None)]


def as_list(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def as_name(path: PathLike | None) -> str:
    return os.fspath(path) if path else ""


def as_text(value: object) -> str | None:
    return None if value is None else str(value)


def as_dtype(name: str | None) -> shard.Dtype | None:
    return shard.parse_dtype(name) if name else None
