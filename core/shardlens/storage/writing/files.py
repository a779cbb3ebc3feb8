"""Write small files whole or not at all."""

import json
import os
import tempfile
import uuid
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError, system_errors
from shardlens.phrases import phrase
from shardlens.storage.writing import access, claims, swaps
from shardlens.storage.writing.flushing import flush

Stamp = tuple[int, int]  # a file's size, and its time in nanoseconds


def stamp_of(path: Path) -> Stamp:
    status = path.stat() if path.exists() else path.lstat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Gives a file to write, which then takes the place of `path`."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield temporary
        if durable:
            flush(temporary)
        os.replace(temporary, path)
        if durable:
            flush(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def replace_with(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as temporary:
        temporary.write_bytes(content)


def as_json(content: Any) -> bytes:
    return json.dumps(content, indent=1, default=str).encode()


def is_taken(path: Path) -> bool:
    return os.path.lexists(path) and not swaps.is_placeholder(path)


def require_replaceable(taken: Iterable[Path], read: Container[str]) -> None:
    """`read` holds the inputs' real paths."""
    for path in taken:
        if os.path.realpath(path) in read:
            raise ShardlensError(f"{path} is an input, and inputs are never changed.", "Choose another output.")
        if path.is_dir():
            raise ShardlensError(f"{path} is a folder.", "Choose another output.")


def require_free(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    taken = list(filter(is_taken, outputs))
    require_replaceable(taken, {os.path.realpath(path) for path in inputs})
    if taken and not overwrite:
        raise ShardlensError(
            f"{taken[0]} already exists.", phrase("Choose another output, or {+overwrite} to replace it.")
        )


def require_writable(path: Path) -> None:
    """Before long work, and without making anything: the nearest folder that exists must take a new file."""
    folder = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if path.is_dir():
        raise ShardlensError(f"{path} is a folder.", "Choose another output.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ShardlensError(f"{path} can't be written: {error.strerror}.", "Write somewhere else.") from error


@system_errors()
def write_outputs(contents: Mapping[Path, bytes], overwrite: bool, stale: Sequence[Path] = ()) -> None:
    """Files of one folder, which all change at one instant. The `stale` ones go at that instant too."""
    paths = [*contents, *stale]
    folder = paths[0].parent
    with claims.claimed(folder, (path.name for path in paths)) as claim:
        drafts = {path.name: claim.place / f"draft-{number}" for number, path in enumerate(contents)}
        for draft, content in zip(drafts.values(), contents.values(), strict=True):
            draft.write_bytes(content)
            flush(draft)
        require_free(paths, (), overwrite)  # again, since the work may have taken long
        access.hand_down(taken := list(filter(is_taken, paths)), drafts)
        swaps.swap(folder, claim.swap_place, drafts, [path.name for path in taken])
    claims.tidy(folder)
