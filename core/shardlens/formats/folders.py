"""A folder that may be one dataset, and what a format says of one that is."""

import json
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property
from typing import Any

from shardlens import storage, wording
from shardlens.errors import Refused
from shardlens.frozen import frozen
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, urls
from shardlens.storage.memory import remembering

_LARGEST_RECORD = 1 << 28  # the index of half a million files
_LARGEST_COUNT = 1 << 48  # of rows or bytes in a file; sums of such stay within 64 bits
_LOOKUP_THREADS = 16  # each remote file costs a round trip


@frozen
class Folder:
    inside: str  # the path of any name in it, spelled as the user did, so that a signature goes with its files
    wanted: str | None = None  # the record that it was asked for by

    @staticmethod
    def at(path: str) -> "Folder":
        address, query = urls.split_query(path)
        return Folder(address.rstrip("/") + "/" + query)

    def place(self, name: str) -> str:
        return storage.sibling(self.inside, name)

    @property
    def path(self) -> str:
        """As reports give it. It ends in the folder's own name."""
        address = urls.split_name(self.inside)[0].rstrip("/")
        if storage.is_url(address):
            return wording.without_secrets(address)
        return storage.absolute(self.place(".")) if os.path.basename(address) in ("", ".", "..", "~") else address

    @property
    def name(self) -> str:
        return storage.file_name(self.path)

    @property
    def parent(self) -> "Folder | None":
        if not storage.is_url(self.inside):
            return Folder.at(os.path.dirname(self.path) or ".")
        address, query = urls.split_name(self.inside)[0].rstrip("/"), urls.split_query(self.inside)[1]
        return Folder(urls.split_name(address)[0] + query) if address.count("/") > 2 else None

    def below(self, name: str) -> "Folder":
        return Folder(self.place(f"{name}/"))

    @cached_property
    def names(self) -> Sequence[str] | None:
        """Of its files, without the hidden ones. None where it can't be listed."""
        try:
            if storage.is_url(self.inside):
                files = storage.files_and_folders(storage.pattern_in(self.place("")))[0]
                return [name for name in map(storage.file_name, files) if not name.startswith(".")]
            with os.scandir(storage.absolute(self.place("."))) as entries:
                return [entry.name for entry in entries if not entry.name.startswith(".") and not entry.is_dir()]
        except (OSError, ValueError, Refused, storage.Unlisted):
            return None

    def named(self, pattern: re.Pattern[str]) -> list[str]:
        return sorted(filter(pattern.fullmatch, self.names or ()), key=storage.natural_order)

    def record(self, name: str) -> Source | None:
        """A file that need not be there. A server that lists the folder is not asked for one that it doesn't list."""
        if name == self.wanted or not storage.is_url(self.inside):
            return storage.find(self.place(name))
        if self.names is None:
            return storage.find_if_given(self.place(name))
        return storage.find(self.place(name)) if name in self.names else None

    def find_all(self, names: Sequence[str], find: Callable[[str], Source | None] = storage.find) -> list[Any]:
        """The source of each, or None."""
        places = list(map(self.place, names))
        if len(places) < 2 or not storage.is_url(self.inside):
            return list(map(find, places))
        with ThreadPoolExecutor(_LOOKUP_THREADS) as threads:
            first, context = find(places[0]), copy_context()  # the first fills the visit with what the others need
            return [first, *threads.map(lambda place: context.copy().run(find, place), places[1:])]

    def why_absent(self, name: str, record: str) -> str:
        return storage.dangling(self.place(name)) or f"{record} lists it"


@frozen
class Claim:
    """A folder is one shard, or has one in each of some subfolders."""

    record: str  # the file that stands for it, though that may be missing
    files: Sequence[str] = ()  # its other files, from the folder
    read: Callable[[Dtype | None, str | None], Shard] | None = None
    splits: Sequence[str] = ()  # the record in each subfolder
    stray: re.Pattern[str] | None = None  # files and folders/ that are named as its own, and count only if listed
    leftover: re.Pattern[str] | None = None  # files that its tools leave there


def is_inside(name: object) -> bool:
    """Whether a record's name for a file can be one of its folder."""
    return isinstance(name, str) and name.isprintable() and not {"", ".."} & set(name.split("/"))


def is_count(number: object) -> bool:
    return isinstance(number, int) and 0 <= number < _LARGEST_COUNT


@remembering(64)
def parsed(record: Source, parse: Callable[[bytes], Any] = json.loads) -> Any:
    """None where the record is not what `parse` takes it for."""
    try:
        return parse(record.head(_LARGEST_RECORD))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
