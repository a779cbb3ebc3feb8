"""What the server offers beside the commands: its guards, folders to browse, and the names of tokenizers."""

import os
from dataclasses import dataclass

from shardlens import storage
from shardlens.dataset import discovery
from shardlens.errors import system_errors
from shardlens.hosting.access import RequireToken
from shardlens.hosting.proxies import KnownHostsOnly, UnderBasePath
from shardlens.storage import absolute
from shardlens.tokenizers import locating
from shardlens.tokenizers.catalogue import CATALOGUE

__all__ = ["KnownHostsOnly", "RequireToken", "UnderBasePath", "absolute", "listing", "tokenizer_names"]


def tokenizer_names() -> list[str]:
    return list(dict.fromkeys([*CATALOGUE, *locating.installed()]))


@dataclass(frozen=True)
class Listing:
    folder: str
    folders: list[str]
    files: list[str]


@system_errors()
def listing(path: str, shards_only: bool) -> Listing:
    """Of the folder at, or nearest above, a path."""
    folder = os.getcwd() if not path or storage.is_url(path) else os.path.abspath(os.path.expanduser(path))
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    with os.scandir(folder) as scan:
        entries = sorted(
            (entry for entry in scan if not entry.name.startswith(".")), key=lambda e: storage.natural_order(e.name)
        )
    files = [entry.path for entry in entries if entry.is_file()]
    return Listing(
        folder,
        [entry.path for entry in entries if entry.is_dir()],
        discovery.shard_files(files) if shards_only else files,
    )
