"""The folders among some paths that are a dataset as a whole, and what becomes of the files in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from shardlens import formats, storage, wording
from shardlens.dataset.skipping import Skipped
from shardlens.errors import ShardlensError
from shardlens.formats.folders import Claim, Folder
from shardlens.storage import urls

_MOST_REMOTE_FOLDERS = 64  # that are looked into unasked; each costs a listing


def _place(folder: Folder) -> str:
    return storage.real_place(folder.place(""))


def _outer_first(folders: Iterable[Folder]) -> list[Folder]:
    return sorted(folders, key=lambda folder: urls.split_name(folder.inside)[0].count("/"))


@dataclass
class DatasetFolders:
    shards: list[str] = field(default_factory=list)  # the record that stands for each
    _claims: dict[str, Claim | None] = field(default_factory=dict)  # by the folder's place
    _owned: set[str] = field(default_factory=set)  # the places of their files
    _entered: set[str] = field(default_factory=set)  # and of the folders that those lie in

    def add(self, folder: Folder) -> None:
        """An outer folder must come first, since its index may cover those of the inner ones."""
        if (place := _place(folder)) in self._claims or place in self._entered:
            return
        if (claim := self._claims.setdefault(place, formats.claim_of(folder))) is None:
            return
        paths = list(map(folder.place, (claim.record, *claim.files)))
        self._owned.update(map(storage.real_place, paths))
        self._entered.update(storage.real_place(inside) for inside in {storage.sibling(path, "") for path in paths})
        self.shards += paths[:1] if claim.read else []
        for record in map(folder.place, claim.splits):
            self.add(Folder(record, storage.file_name(record)))

    def add_all(self, folders: Iterable[Folder]) -> None:
        for folder in _outer_first(folders):
            self.add(folder)

    @staticmethod
    def among(pattern: str, files: Sequence[str], folders: Sequence[str]) -> "DatasetFolders":
        """A folder counts if the glob matches it, or its record, or all that is in it."""
        found, query = DatasetFolders(), urls.split_query(pattern)[1]
        takes_all = urls.split_name(pattern)[1] in ("*", "**")
        holders = {
            storage.sibling(path, "") for path in files if takes_all or storage.file_name(path) in formats.RECORDS
        }
        is_few = not storage.is_url(pattern) or len(folders) <= _MOST_REMOTE_FOLDERS
        visible = (
            folder.rstrip("/") for folder in folders if not storage.file_name(folder.rstrip("/")).startswith(".")
        )
        unasked = {f"{folder}/{query}" for folder in visible if is_few} - holders
        for folder in _outer_first(map(Folder, sorted(holders | unasked, key=storage.natural_order))):
            if folder.inside in unasked and found.stray(folder.path, is_folder=True):
                continue
            try:
                found.add(folder)
            except ShardlensError:
                if folder.inside not in unasked:  # else it is named as one that was not entered
                    raise
        return found

    def owns(self, path: str) -> bool:
        return bool(self._owned) and storage.real_place(path) in self._owned

    def includes(self, path: str) -> bool:
        """Whether a file or an inner index is a part of one of the shards, and does not stand for one."""
        return self.owns(path) and storage.real_place(path) not in map(storage.real_place, self.shards)

    def covers(self, folder: str) -> bool:
        return _place(Folder.at(folder)) in self._entered

    def stray(self, path: str, is_folder: bool = False) -> Skipped | None:
        """A file or subfolder that lies among a dataset's and is named as they are, but is none of them."""
        claim = self._claims.get(_place(Folder(path))) if self._owned else None
        name, shown = storage.file_name(path), wording.without_secrets(path)
        if claim and claim.leftover and claim.leftover.fullmatch(name):
            return Skipped(shown, "a working file that is no part of the dataset")
        if claim and claim.stray and claim.stray.fullmatch(name + "/" * is_folder):
            reason = f"not listed in {claim.record}, so no trainer reads it"
            return Skipped(shown, reason, may_hold_ids=True, is_folder=is_folder)
        return None
