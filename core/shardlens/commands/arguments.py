"""What the library accepts where the command line has words."""

import os
from collections.abc import Sequence

from shardlens.shards.shard import Dtype, parse_dtype

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


def as_list(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def as_name(path: PathLike | None) -> str:
    return os.fspath(path) if path else ""


def as_dtype(name: str | None) -> Dtype | None:
    return parse_dtype(name) if name else None
