"""A job's files lie in its output's folder, which must be known before the job is planned, and before it exists."""

from collections.abc import Callable, Mapping
from typing import Any

from shardlens import formats
from shardlens.dataset.dataset import Dataset
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.transforms.convert import writer_for


def _of_source(options: Mapping[str, Any]) -> Writer:
    dataset = Dataset(options["paths"])
    with dataset.visit():
        shard = formats.open_shard(dataset.entries[0].path, column=options.get("column"), read_index=False)
    return formats.WRITERS[shard.layout.rewritten_as]


_WRITERS: dict[str, Callable[[Mapping[str, Any]], Writer]] = {
    "convert": lambda options: writer_for(options["format"], None),
    "repair": _of_source,
}


def fills_folder(command: str, options: Mapping[str, Any]) -> bool:
    """Whether the output is a folder, although it may be written as a prefix is."""
    try:
        return command in _WRITERS and _WRITERS[command](options).folder is not None
    except (ShardlensError, OSError):  # for the plan to report
        return False
