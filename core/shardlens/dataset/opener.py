"""Open the shards that some paths lead to, and tell them from the other files that lie among them."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from shardlens import formats, storage
from shardlens.dataset import blends, discovery, skipping
from shardlens.dataset.skipping import Skipped
from shardlens.errors import ShardlensError, Unfetched
from shardlens.formats.recognition import other_files
from shardlens.formats.recognition.kinds import OtherKind
from shardlens.frozen import frozen
from shardlens.shards.shard import Dtype, Shard


@frozen(eq=False)
class Opener:
    paths: Sequence[str]
    dtype: Dtype | None = None
    column: str | None = None
    whole_index: bool = True  # if not, a remote index is trusted where its last entry agrees with the data

    def no_shards(self, skipped: Sequence[Skipped]) -> ShardlensError:
        return discovery.no_shards(self.paths[0], skipped)

    @cached_property
    def found(self) -> discovery.Found:
        with self.visit():
            return discovery.discover(self.paths)

    def visit(self) -> AbstractContextManager[None]:
        """Inside, each of its URLs is used for the file that it names, and lends its credentials to the others."""
        return storage.visit(blends.given_paths(self.paths))

    @property
    def entries(self) -> list[discovery.Entry]:
        """One for each shard. Among several paths, one that can't be found fails only when it is opened."""
        return self.found.entries

    def _open(self, entry: discovery.Entry) -> Shard:
        if not self.whole_index and len(self.entries) == 1 and storage.is_url(entry.path):
            shard = formats.open_shard(entry.path, self.dtype, self.column, read_index=False)
            if shard.is_whole:
                return shard
        return formats.open_cached(entry.path, self.dtype, self.column)

    def _is_shard(self, entry: discovery.Entry) -> bool:
        try:
            return not other_files.is_bystander(formats.open_shard(entry.path, self.dtype, read_index=False))
        except Unfetched:
            raise
        except ShardlensError:
            return False

    @cached_property
    def _numberings(self) -> dict[str, Unfetched | None]:
        """Those under which there is a real shard; or may be, with the reason why that is not known."""
        found: dict[str, Unfetched | None] = {}
        for entry in self.entries:
            numbering = _numbering(entry.path)
            try:
                if entry.listed and found.get(numbering, True) and self._is_shard(entry):
                    found[numbering] = None
            except Unfetched as error:
                found[numbering] = error
        return found

    def _is_numbered_as_shard(self, entry: discovery.Entry) -> bool:
        if error := self._numberings.get(_numbering(entry.path)):
            raise error
        return _numbering(entry.path) in self._numberings

    def open(self, entry: discovery.Entry) -> Shard | Skipped:
        """Some other file that lies among the shards is skipped, unless it is numbered as one of them."""
        if entry.error:
            raise entry.error
        try:
            shard = self._open(entry)
        except OtherKind as error:
            if not entry.listed or self._is_numbered_as_shard(entry):
                raise
            return Skipped.of(entry.path, error.kind)
        if entry.listed and other_files.is_bystander(shard) and not self._is_numbered_as_shard(entry):
            return Skipped(shard.path, f"{shard.defects[0].evidence['kind']}, not a token shard")
        return shard

    @cached_property
    def _opening(self) -> tuple[list[tuple[discovery.Entry, Shard | Skipped]], dict[str, str]]:
        with self.visit():
            entries = self.entries
            with storage.unanswered() as unanswered:
                return [(entry, self.open(entry)) for entry in entries], unanswered

    @property
    def opened(self) -> list[tuple[discovery.Entry, Shard | Skipped]]:
        return self._opening[0]

    @property
    def skipped(self) -> list[Skipped]:
        """What the folders and globs hold besides shards."""
        read = {file.name for _, shard in self.opened if isinstance(shard, Shard) for file in shard.files}
        beside = (item for item in self.found.skipped if item.path not in read)
        return [*(item for _, item in self.opened if isinstance(item, Skipped)), *beside]

    @property
    def left_out(self) -> list[str]:
        """Notes on what may be data and is not read, and on indexes and labels that a server kept quiet about."""
        unread = [item for item in self.skipped if item.may_hold_ids]
        notes = [f"Left out {len(unread):,} that may hold data, such as {it.path}: {it.reason}." for it in unread[:1]]
        return [*notes, *filter(None, [skipping.withheld(self._opening[1])])]


def _numbering(path: str) -> str:
    """The same for `train_1.bin` and `train_20.bin` in one folder."""
    return storage.sibling(path, re.sub(r"\d+", "0", storage.file_name(path)))
