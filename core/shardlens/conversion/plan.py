"""What a command will write, settled before any of it is."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from shardlens import sources, tokenizers
from shardlens.batch import Batch
from shardlens.conversion.packers import Packer
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.shard import Dtype
from shardlens.sources import Source
from shardlens.sources.local import LocalFile
from shardlens.tokenizers import Tokenizer

Task = tuple[int, Callable[[], Batch]]  # its share of the progress bar, and the work
_EXTENSIONS = (".bin", ".idx", ".ds", ".parquet")


@dataclass(frozen=True)
class Output:
    """One stream of work, which becomes one shard or a numbered series."""

    folder: Path
    format: str
    writer: Writer
    dtype: Dtype
    packer: Packer
    tasks: Callable[[], Iterable[Task]]
    size: int  # the sum of the tasks' shares
    inputs: Sequence[Source]
    recipe: Mapping[str, Any]  # with the inputs and the tokenizer, all that decides the bytes
    tokenizer: Mapping[str, Any] | None = None
    records_documents: bool = True
    text_file: str | None = None
    adopts_whole_pairs: bool = False  # skip a sound pair that another tool wrote, and redo a broken one

    @property
    def signature(self) -> str:
        decisive = [
            self.format,
            self.dtype.name,
            repr(self.packer),
            self.recipe,
            self.tokenizer,
            *map(describe, self.inputs),
        ]
        return xxhash.xxh3_128_hexdigest(json.dumps(decisive, sort_keys=True, default=str).encode())


@dataclass(frozen=True)
class Plan:
    outputs: Sequence[Output]
    unit: str  # of the progress bar: "tokens" or "bytes"
    notes: Sequence[str] = ()
    tokenizers: Sequence[Tokenizer] = ()
    check_result: bool = False
    prepare: Callable[[bool], None] = field(default=lambda may_replace: None)  # before the work
    deliver: Callable[[Sequence[Path]], Sequence[str]] = field(default=lambda files: ())  # after it; returns notes


def describe(source: Source) -> dict[str, Any]:
    if isinstance(source, LocalFile):
        return {"path": source.path, "bytes": source.size, "modified_ns": source.modified}
    return {"path": source.name, "bytes": source.size, "version": getattr(source, "version", None)}


def describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    roles = {role: token for role, token in vars(tokenizer.roles).items() if token is not None}
    name = tokenizers.portable(tokenizer.name)
    return {
        "name": name,
        "hash": tokenizer.engine.digest,
        "engine": tokenizer.bulk_engine,
        "size": tokenizer.size,
        **roles,
    }


def local_path(output: str) -> Path:
    if not output.strip() or sources.is_url(output) or "\0" in output:
        raise ShardlensError(
            "The output must be a path on this machine.",
            "Give one with -o, and upload the result afterwards.",
        )
    return Path(os.path.expanduser(output))


def is_folder(output: str) -> bool:
    return output.endswith("/") or local_path(output).is_dir()


def prefix(output: str) -> tuple[Path, str]:
    """The folder and the name without an extension."""
    path = local_path(output)
    return path.parent, path.stem if path.suffix.lower() in _EXTENSIONS else path.name


def require_positive(**options: int | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < 1 << 62:
            raise ShardlensError(f"--{name.replace('_', '-')} is {value}.", "Give a positive number.")
