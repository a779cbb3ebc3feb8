"""Which files of a folder are worth opening, and why the others are not."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from shardlens import formats, storage, wording
from shardlens.errors import ShardlensError, Unfetched
from shardlens.formats.recognition import other_files, other_layouts, side_arrays
from shardlens.formats.recognition.kinds import Kind, Nature

_NEVER_SHARDS = (".json", ".jsonl", ".txt", ".md", ".gz", ".zst", ".py", ".log", ".metadata", ".loss")
_READ_WITH_IDS = (".index", ".idx", ".loss", ".csv.gz")  # the likelier first
_OTHER_NAME = "not named as a shard is, and with no shard's header"


@dataclass(frozen=True)
class Skipped:
    """A file or subfolder that a folder or glob holds, and that was not read."""

    path: str
    reason: str
    may_hold_ids: bool = False  # it may be data to train on, of which the verdict then says nothing
    is_folder: bool = False

    @staticmethod
    def of(path: str, kind: Kind, is_folder: bool = False) -> "Skipped":
        return Skipped(wording.without_secrets(path), kind.reason, kind.may_hold_ids, is_folder)


def has_shard_name(path: str) -> bool:
    name = storage.file_name(path)
    return name.lower().endswith((*formats.ENDINGS, *formats.SIDECARS)) and not side_arrays.recognise(name)


def kind_of(path: str) -> Kind | None:
    """What a file without a shard's name is. A remote one is known by its name alone, to save a request."""
    source = None if storage.is_url(path) else storage.find(path)
    found = other_files.kind_of(source) if source else other_layouts.by_name(path)
    return side_arrays.recognise(storage.file_name(path)) or found


def may_be_shard(path: str) -> bool:
    name = storage.file_name(path)
    is_shared = name.lower().endswith((*formats.SHARED_ENDINGS, *formats.PACKINGS))
    if (name.lower().endswith(_NEVER_SHARDS) and not is_shared) or side_arrays.recognise(name):
        return False
    if has_shard_name(path):
        return True
    if storage.is_url(path) and (not is_shared or name.lower().endswith(".json")):  # most of those are settings
        return False
    try:
        return formats.is_recognised(path, storage.require(path))
    except Unfetched:
        return True  # opening it says why it can't be told
    except ShardlensError:
        return False


def other_file(path: str) -> Skipped:
    if dangling := storage.dangling(path):
        return Skipped(path, dangling.removeprefix("it is "), may_hold_ids=True)
    try:
        kind = kind_of(path)
    except ShardlensError as error:
        return Skipped(path, f"unreadable: {error.message.removesuffix('.')}")
    if kind is None:
        return Skipped(wording.without_secrets(path), _OTHER_NAME)
    is_packed_shard = kind.nature == Nature.IMPOSTOR and has_shard_name(os.path.splitext(path)[0])  # train.bin.gz
    return Skipped(wording.without_secrets(path), kind.reason, kind.may_hold_ids or is_packed_shard)


def withheld(unanswered: Mapping[str, str]) -> str | None:
    """A note on those of the files that a server did not give which would change what is read."""
    urls = [url for ending in _READ_WITH_IDS for url in unanswered if url.endswith(ending)]
    if not urls:
        return None
    others = f", nor {wording.count(len(urls) - 1, 'other such file')}" if len(urls) > 1 else ""
    return f"It is not known whether {urls[0]} exists{others}: {unanswered[urls[0]]}. If so, it was not read."


def subfolder(path: str) -> Skipped:
    if storage.is_url(path) or (kind := other_layouts.of_folder(path)) is None:
        return Skipped(wording.without_secrets(path), "a subfolder that was not entered", is_folder=True)
    return Skipped.of(path, kind, is_folder=True)
