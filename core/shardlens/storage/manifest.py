"""The record that lies beside every shard that shardlens writes, or in the folder that a dataset owns."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import xxhash

from shardlens import storage, wording
from shardlens.errors import ShardlensError, Unfetched
from shardlens.frozen import frozen
from shardlens.storage import Source, urls
from shardlens.storage.source import Array

VERSION = 1
SUFFIX = ".shardlens.json"
IN_FOLDER = ".dataset" + SUFFIX  # hidden, so that no loader takes it for data
_FILE_ENDINGS = (".bin", ".idx", ".ds", ".npy", ".npz", ".parquet", ".pbin", ".jsonl", ".tar", ".gz", ".zst")
BLOCK_BYTES = 1 << 24  # a checksum per block lets workers share a file, and says where it changed
_LARGEST = 1 << 28  # the checksums of over 100 TB


def checksum(block: Array) -> str:
    return xxhash.xxh3_64_hexdigest(block.data)


def checksums(source: Source, each: Callable[..., Iterable[str]] = map) -> list[str]:
    return list(each(lambda start: checksum(source.read(start, BLOCK_BYTES)), range(0, source.size, BLOCK_BYTES)))


@frozen
class Manifest:
    name: str
    signature: str  # of the inputs and options that made the shard
    tokenizer: str | None
    tokenizer_hash: str | None
    dtype: str
    sizes: Mapping[str, int]
    checksums: Mapping[str, list[str]]
    content: Mapping[str, Any]


def name_for(data_name: str) -> str:
    """Hidden beside Parquet and text, whose loaders would take a visible JSON file for data."""
    return ("" if data_name.endswith((".bin", ".ds")) else ".") + data_name + SUFFIX


def relative(path: str, folder: Path) -> str:
    """A local path as a manifest in that folder holds it. Manifests get published, so none is absolute."""
    if not os.path.isabs(path):
        return path
    found = os.path.relpath(storage.real_place(path), os.path.realpath(folder))
    return found if found.startswith("../") else f"./{found}"  # as no Hub id or catalogue name starts


def _resolved(name: str, own_path: str) -> str:
    if not name.startswith(("./", "../")):
        return name
    if storage.is_url(own_path):
        return wording.without_secrets(storage.sibling(own_path, name))
    return os.path.normpath(storage.sibling(storage.real_place(own_path), name))


def _is_folder(path: str) -> bool:
    """To spare a request, a URL is judged by its name."""
    if storage.is_url(path):
        return not storage.file_name(path).lower().endswith(_FILE_ENDINGS)
    return os.path.isdir(os.path.expanduser(path))


def path_for(data_path: str) -> str:
    """`train.bin.shardlens.json` for `train.bin`; for a folder, a file inside it."""
    if not _is_folder(data_path):
        return storage.sibling(data_path, name_for(storage.file_name(data_path)))
    address, query = urls.split_query(data_path)
    return f"{address.rstrip('/')}/{IN_FOLDER}{query}"


def read(data_path: str) -> Manifest | None:
    """The manifest of a data file, or of a dataset's folder."""
    source = storage.find_optional(path := path_for(data_path))
    if source is None:
        return None
    try:
        content = json.loads(source.head(_LARGEST))
        if content["version"] > VERSION:
            raise ShardlensError(f"{source.name} is from a newer shardlens.", "Upgrade shardlens.")
        if tokenizer := content["tokenizer"] or {}:
            tokenizer["name"] = _resolved(str(tokenizer["name"]), path)
        return Manifest(
            source.name,
            str(content["signature"]),
            tokenizer.get("name"),
            tokenizer.get("hash"),
            str(content["dtype"]),
            {name: int(file["bytes"]) for name, file in content["files"].items()},
            {name: list(file["xxh3_64"]) for name, file in content["files"].items()},
            content,
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ShardlensError(
            f"{source.name} is not a readable manifest.", "Copy it again, or delete it: the shard works without it."
        ) from error


def if_readable(data_path: str) -> Manifest | None:
    """A damaged manifest must not keep the shard from opening; the check reports it."""
    try:
        return read(data_path)
    except Unfetched:  # it may hold the dtype and the tokenizer, so the result would depend on the network
        raise
    except ShardlensError:
        return None
