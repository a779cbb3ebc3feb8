"""Indexes that have been built or tested once, kept in the user's cache folder. All of it may be deleted."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from shardlens import formats, storage
from shardlens.errors import ShardlensError
from shardlens.storage.writing.files import stamp_of
from shardlens.storage.writing.flushing import flush
from shardlens.training import indexes
from shardlens.training.indexes import Indexes
from shardlens.training.launch import Cache, Draw, Launch

_FORMAT_VERSION = 1
_MOST_BYTES = 20 * 10**9  # beyond what the present run needs, the longest unused go first
_MOST_MAPPED = 64  # sources, each of which holds three of the usual 1,024 descriptors
Files = tuple[Path, ...]
_NAMES = ("order.npy", "table.npy", "shuffle.npy")


def folder() -> Path:
    return platformdirs.user_cache_path("shardlens") / "indexes"


def _require_sound(draw: Draw) -> None:
    draw.source.require_sound(formats.open_cached(draw.source.opened.path))


@dataclass(frozen=True)
class Shelf:
    launch: Launch
    notes: list[str] = field(default_factory=list)
    stale: dict[Draw, tuple[Cache, str]] = field(default_factory=dict)
    _found: dict[Draw, Indexes | Files] = field(default_factory=dict)
    _in_use: set[Path] = field(default_factory=set)

    @cached_property
    def _mapped(self) -> Callable[[Files], Indexes]:
        return lru_cache(_MOST_MAPPED)(Indexes.load)

    def _place(self, draw: Draw, cache: Cache | None = None) -> Path:
        """Named for all that decides its content. With a cache, it is empty and says that the cache fits."""
        index = draw.source.opened.files[0]
        identity = {
            "version": _FORMAT_VERSION,
            "index": [storage.real_place(index.name), index.size, str(index.version), getattr(index, "generation", 0)],
            "sequences": tuple(draw.sequences),
            "epochs": draw.epochs,
            "last_epoch_apart": self.launch.has_last_epoch_apart(draw),
            "seq_length": draw.seq_length,
            "seed": self.launch.seed,
            "cache": [(os.path.abspath(file), stamp_of(file)) for file in cache.files] if cache else None,
        }
        return folder() / xxhash.xxh3_128_hexdigest(ascii(identity).encode())

    def _keep(self, place: Path, found: Indexes | None) -> bool:
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
                (draft := Path(scratch) / "draft").mkdir()
                for name, array in zip(
                    _NAMES, (found.order, found.table, found.shuffle) if found else (), strict=False
                ):
                    np.save(draft / name, array)
                    flush(draft / name)
                shutil.rmtree(place, ignore_errors=True)
                draft.rename(place)
        except OSError as error:
            why = error.strerror or "there is no room"
            self.notes.append(f"The indexes could not be kept in {folder()} ({why}), so each query builds them again.")
            return False
        return True

    def _kept(self, place: Path) -> Files | None:
        with suppress(OSError, ValueError, EOFError):
            self._mapped(files := tuple(place / name for name in _NAMES))
            with suppress(OSError):
                os.utime(place)
            return files
        return None

    def _trainers(self, draw: Draw) -> Files | None:
        if (cache := self.launch.cache(draw)) is None or cache.reader:
            return None
        if not (place := self._place(draw, cache)).exists():
            _require_sound(draw)
            if why := indexes.misfit(draw, cache):
                self.stale[draw] = cache, why
                return None
            self._keep(place, None)
        return cache.files

    def is_ready(self, draw: Draw) -> bool:
        return self.launch.cache(draw) is not None or self._place(draw).exists()

    def _built(self, draw: Draw, place: Path) -> Indexes | Files:
        _require_sound(draw)
        try:
            found = indexes.built(self.launch, draw)
        except MemoryError:
            raise ShardlensError(
                f"The {indexes.entries_of(draw):,} entries of {draw.source.path}'s index do not fit in memory.",
                "Ask on a machine with more, or once the trainer has written its own indexes.",
            ) from None
        return (self._keep(place, found) and self._kept(place)) or found  # so that its memory is free for the next

    def indexes_of(self, draw: Draw) -> Indexes:
        if draw not in self._found:
            self._in_use.add(place := self._place(draw))
            self._found[draw] = self._trainers(draw) or self._kept(place) or self._built(draw, place)
        return found if isinstance(found := self._found[draw], Indexes) else self._mapped(found)

    def make_room(self) -> None:
        with suppress(OSError):  # another process may be doing the same
            total = 0
            for place in sorted(folder().iterdir(), key=os.path.getmtime, reverse=True):
                total += sum(file.stat().st_size for file in place.rglob("*"))
                if total > _MOST_BYTES and place not in self._in_use:
                    shutil.rmtree(place)
