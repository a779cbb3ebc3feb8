"""A job's files lie in its output's folder, which must be known before the job is planned, and before it exists."""

from collections.abc import Callable, Mapping
from typing import Any

from shardlens import formats
from shardlens.dataset.dataset import Dataset
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.shards.shard import Shard
from shardlens.transforms.retokenize import writer_of
from shardlens.transforms.writers import writer_for, writer_like


def _first_source(options: Mapping[str, Any]) -> Shard:
    dataset = Dataset(options["paths"])
    with dataset.opener.visit():
        return formats.open_shard(dataset.opener.entries[0].path, column=options.get("column"), read_index=False)


_WRITERS: dict[str, Callable[[Mapping[str, Any]], Writer]] = {
    "convert": lambda options: writer_for(options["format"], None),
    "repair": lambda options: formats.WRITERS[_first_source(options).layout.rewritten_as],
    "retokenize": lambda options: writer_of(options.get("format"), [_first_source(options)]),
    "select": lambda options: writer_like(options.get("format"), _first_source(options)),
}


def fills_folder(command: str, options: Mapping[str, Any]) -> bool:
    """Whether the output is a folder, although it may be written as a prefix is."""
    try:
        return command in _WRITERS and _WRITERS[command](options).folder is not None
    except (ShardlensError, OSError):  # for the plan to report
        return False
