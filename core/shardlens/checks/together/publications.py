"""Which published hash is of which file, and which listed files are not here."""

import fnmatch
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from shardlens import formats, storage, wording
from shardlens.dataset import skipping
from shardlens.dataset.dataset_folders import DatasetFolders
from shardlens.errors import Refused, ShardlensError, Unfetched
from shardlens.formats.folders import Folder
from shardlens.frozen import frozen
from shardlens.storage import Source, hash_lists, hub_records, urls, visits
from shardlens.storage.hash_lists import HashList, Listed
from shardlens.storage.local import LocalFile

Place = tuple[str, ...]  # the parts of a path
_HUB = "the Hub's record of the download"
_HOST_PARTS = 3  # of a URL that is split at its slashes
_LEVELS_UP = 3  # a release's list lies at its top, above folders such as data/train/
_NO_SHARD = re.compile(  # a hidden file, such as macOS's ._train.bin, or a checkpoint
    r"\..*|(pytorch_model|adapter_model|diffusion_pytorch_model|model|optimizer|training_args)\b.*\.bin"
)


@frozen
class PublishedHash:
    """What one source says of a file. Where it can't be told which hash is meant, any will do."""

    source: str
    alternatives: tuple[tuple[str, str], ...]  # algorithm, digest
    record: str | None = None  # to edit or delete, if the file was changed on purpose


def _place(path: str) -> Place:
    return tuple(urls.address(storage.absolute(path)).split("/"))


def _path(place: Sequence[str]) -> str:
    is_web = urls.is_web("/".join(place))
    return "/".join(urls.escaped(part) if is_web and depth >= _HOST_PARTS else part for depth, part in enumerate(place))


def _exists(place: Sequence[str]) -> bool | None:
    return storage.exists(_path(place))


def _shared_end(a: Sequence[str], b: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, reversed(a), reversed(b)))))


def _would_list(pattern: Sequence[str], place: Sequence[str]) -> bool:
    """Whether a glob would find the file if it were there. Only `**` enters subfolders."""
    if not pattern or not place:
        return not pattern and not place
    if pattern[0] == "**":
        return _would_list(pattern[1:] or ["*"], place) or _would_list(pattern, place[1:])
    return fnmatch.fnmatchcase(place[0], pattern[0]) and _would_list(pattern[1:], place[1:])


class _Matcher:
    """One list against the files that are checked. It may come from another machine, where they lay elsewhere."""

    def __init__(self, listed: HashList, is_stated: bool) -> None:
        self.list, self.is_stated, self.folder = listed, is_stated, _place(listed.path)[:-1]
        self._matched: set[Listed] = set()
        # A folder as the list names it, and as it is named here.
        self._roots: set[tuple[Place, Place]] = set() if is_stated else {((), self.folder)}

    @cached_property
    def _by_name(self) -> dict[str, list[Listed]]:
        found = defaultdict(list)
        for entry in self.list.entries:
            found[entry.parts[-1]].append(entry)
        return dict(found)

    def _is_of_another(self, entry: Listed, place: Place, checked: set[Place]) -> bool:
        """Whether the entry names a file of the same name nearby, as train/0.bin does beside valid/0.bin."""
        if len(entry.parts) == 1:  # a stated list may lie beside the originals of the files that are checked
            rival = (*self.folder, *entry.parts)
            return rival != place and self.folder in checked and bool(_exists(rival))
        is_url = storage.is_url(_path(place))
        ups = range(1, min(_LEVELS_UP + 1, len(place) - _HOST_PARTS if is_url else len(place)) + 1)
        rivals = {(*place[:-up], *entry.parts[-kept:]) for up in ups for kept in (2, len(entry.parts))}
        return _shared_end(entry.parts, place) == 1 and any(rival != place and _exists(rival) for rival in rivals)

    def entries_for(self, path: str, checked: set[Place]) -> list[Listed]:
        place = _place(path)
        stem = place[-1].removesuffix(".bin")  # a lone hash in train.sha256
        named = self._by_name.get(place[-1]) or self._by_name.get(stem, [])
        found = [entry for entry in named if (*self.folder, *entry.parts) == place]
        if not found and (self.is_stated or self.folder == place[:-1]):
            longest = max((_shared_end(entry.parts, place) for entry in named), default=0)
            best = [entry for entry in named if _shared_end(entry.parts, place) == longest]
            found = [entry for entry in best if not self._is_of_another(entry, place, checked)]
        elif not found:  # in a list further up, under another machine's absolute path
            below = place[len(self.folder) :]
            found = [entry for entry in named if _shared_end(entry.parts, place) >= len(below) > 1]
        for entry in found:
            shared = max(_shared_end(entry.parts, place), 1)
            self._roots.add((entry.parts[:-shared], place[:-shared]))
        self._matched.update(found)
        return found

    def absent(self, checked: set[Place]) -> Iterator[str]:
        """Where each shard's file that is listed and not there would lie."""
        roots = sorted(self._roots, key=lambda root: (-len(root[0]), root))
        for entry in self.list.entries:
            name = entry.parts[-1]
            if entry in self._matched or not skipping.has_shard_name(name) or _NO_SHARD.fullmatch(name):
                continue
            places = [
                (*ours, *entry.parts[len(theirs) :]) for theirs, ours in roots if entry.parts[: len(theirs)] == theirs
            ]
            places = places or [(*folder, name) for folder in sorted(checked)]
            if places and all(_exists(place) is False for place in places):
                yield _path(places[0])


class Publications:
    """The list that the user stated, those that lie beside or above the shards, and the Hub's records."""

    def __init__(self, stated: HashList | None, shard_paths: Sequence[str]) -> None:
        self._checked = {_place(path)[:-1] for path in shard_paths}
        self._records = [path for path in shard_paths if storage.file_name(path) in formats.RECORDS]
        self._stated = [_Matcher(stated, is_stated=True)] if stated else []
        self._lists: dict[Place, list[_Matcher]] = {}
        self._unfetched: dict[Place, dict[str, Unfetched]] = defaultdict(dict)

    def _list_paths(self, folder: Place) -> list[str]:
        try:
            return storage.files_named(_path(folder), hash_lists.is_list_name)
        except Unfetched as error:  # a server need not list its folders
            self._unfetched[folder][_path(folder) + "/"] = error
            return []

    def _read(self, path: str, folder: Place) -> Iterator[HashList]:
        try:
            yield hash_lists.read(storage.require(path))
        except Refused as refusal:
            self._unfetched[folder][path] = refusal
        except Unfetched:
            raise
        except ShardlensError as error:
            yield HashList(wording.without_secrets(path), (), f"can't be read: {error.message.removesuffix('.')}")

    def _in_folder(self, folder: Place) -> list[_Matcher]:
        if folder not in self._lists:
            stated = [_place(matcher.list.path) for matcher in self._stated]
            paths = (path for path in self._list_paths(folder) if _place(path) not in stated)
            read = (listed for path in paths for listed in self._read(path, folder))
            self._lists[folder] = [_Matcher(listed, is_stated=False) for listed in read]
        for path, error in self._unfetched[folder].items():  # for each shard that asks
            visits.do_without(path, error)
        return self._lists[folder]

    def _matchers(self, path: str) -> list[_Matcher]:
        place = _place(path)
        ups = range(1, min(2 if storage.is_url(path) else _LEVELS_UP + 2, len(place)))
        return [*self._stated, *(matcher for up in ups for matcher in self._in_folder(place[:-up]))]

    def states(self, path: str) -> bool:
        """Whether the stated list has a hash for the file."""
        return any(matcher.entries_for(path, self._checked) for matcher in self._stated)

    def hashes_of(self, file: Source) -> list[PublishedHash]:
        found = []
        for matcher in self._matchers(file.name):
            if entries := matcher.entries_for(file.name, self._checked):
                name = matcher.list.path if matcher.is_stated else _as_near(matcher.list.path, file.name)
                found.append(PublishedHash(name, tuple((entry.algorithm, entry.digest) for entry in entries), name))
        if isinstance(file, LocalFile) and (recorded := hub_records.recorded(file.path)):
            etag, record = recorded
            hashes = tuple((algorithm, etag) for algorithm in hub_records.algorithms(etag, file.size))
            found.append(PublishedHash(_HUB, hashes, record))
        return found

    @property
    def lists(self) -> list[HashList]:
        """Those that were stated, or lie beside a shard."""
        beside = (matcher for folder in sorted(self._checked) for matcher in self._lists.get(folder, ()))
        return [matcher.list for matcher in (*self._stated, *beside)]

    def absent(self, patterns: Sequence[str]) -> dict[str, str]:
        """Each file, with the list that has it. Unless that was stated, only where a folder or glob would hold it."""
        globs = [_place(storage.joined_pattern(os.getcwd(), pattern)) for pattern in patterns]
        found: dict[str, str] = {}
        for matcher in (*self._stated, *(matcher for lists in self._lists.values() for matcher in lists if globs)):
            for path in matcher.absent(self._checked):
                if matcher.is_stated or any(_would_list(pattern, _place(path)) for pattern in globs):
                    found.setdefault(path, storage.file_name(matcher.list.path))
        whole = DatasetFolders()  # each reports the files that it lacks by itself
        whole.add_all(Folder(record, storage.file_name(record)) for record in (self._records if found else ()))
        return {path: listed_in for path, listed_in in found.items() if not whole.owns(path)}


def _as_near(path: str, neighbour: str) -> str:
    """Relative, if the user's path is."""
    return path if storage.is_url(path) or os.path.isabs(os.path.expanduser(neighbour)) else os.path.relpath(path)
