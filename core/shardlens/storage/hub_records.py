"""The hash that huggingface_hub keeps of a file that it downloaded: its etag."""

import os
import re
from pathlib import Path

from shardlens.storage.hashing import GIT

_ETAG = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RECORDS = ".cache/huggingface/download"
_MOST_LINKS = 8  # a user's own, then the snapshot's
_LARGEST_GIT_FILE = 10 << 20  # the Hub keeps larger ones in LFS or Xet
_LONGEST_METADATA = 1024  # a commit, the etag and a time


def _in_cache(path: Path) -> tuple[str, None] | None:
    """The first link into a repository's `blobs`. That may lead on to a store where names are Xet's hashes."""
    for _ in range(_MOST_LINKS):
        if not path.is_symlink():
            break
        path = path.parent.resolve() / path.readlink()
        blobs = path.parent.resolve()
        if blobs.name == "blobs" and _ETAG.fullmatch(path.name) and blobs.with_name("snapshots").is_dir():
            return path.name, None
    return None


def _in_local_dir(path: Path) -> tuple[str, str] | None:
    """The client's own reader takes a lock, deletes what it can't parse, and disowns a file that has changed."""
    for folder in path.parents:
        if not os.path.isdir(f"{folder}/{_RECORDS}"):
            continue
        record = folder / _RECORDS / f"{path.relative_to(folder)}.metadata"
        if os.access(record, os.R_OK) and record.is_file():
            with record.open(errors="replace") as file:
                etag = "".join(file.read(_LONGEST_METADATA).split()[1:2])
            return (etag, str(record)) if _ETAG.fullmatch(etag) else None
    return None


def recorded(path: str) -> tuple[str, str | None] | None:
    """The etag, and the file that records it. The cache has none: there the etag is the blob's name."""
    return _in_cache(Path(path)) or _in_local_dir(Path(path)) or _in_local_dir(Path(path).resolve())


def algorithms(etag: str, size: int) -> tuple[str, ...]:
    """Those that may have made it. A small file's is Git's, in SHA-1 or, in a newer repository, in SHA-256."""
    if len(etag) == 40:
        return (f"{GIT}sha1",)
    return ("sha256", f"{GIT}sha256") if size <= _LARGEST_GIT_FILE else ("sha256",)
