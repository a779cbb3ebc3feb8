"""From a volume's staged stream to its files, hashed and flushed."""

from collections.abc import Callable, Iterable
from typing import Any

from shardlens import storage
from shardlens.frozen import frozen
from shardlens.storage import manifest
from shardlens.storage.writing.flushing import flush
from shardlens.transforms.volumes import Volumes


@frozen
class Finished:
    """What its manifest needs. The files still lie in the folder of the volumes."""

    staged_as: dict[str, str]  # by final name; the last makes the shard look complete
    files: dict[str, dict[str, Any]]  # their sizes and checksums
    dtype: str
    sequences: int
    tokens: int


def finish(volumes: Volumes, name: str, text_file: str | None, each: Callable[..., Iterable[str]] = map) -> Finished:
    """`each` maps the hashing over a file's blocks."""
    staged, writer = volumes.staged(name), volumes.writer
    volumes.close_sequence(name)
    made = {("" if writer.folder else name) + ending: path for ending, path in writer.finish(staged).items()}
    if text_file:
        staged.file("text").touch()
        made = {text_file: staged.file("text"), **made}
    sources = {final: storage.require(str(path)) for final, path in made.items()}
    files = {final: {"bytes": it.size, "xxh3_64": manifest.checksums(it, each)} for final, it in sources.items()}
    for path in made.values():  # a header that was filled in may have changed neither size nor time
        flush(path)
    staged_as = {final: path.name for final, path in made.items()}
    return Finished(staged_as, files, staged.dtype.name, staged.count("ends"), staged.count("ids"))
