"""What a long-running server needs around the commands: folders to browse, and work in the background."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shardlens import storage, tokenizers
from shardlens.dataset import discovery
from shardlens.errors import ShardlensError, system_errors
from shardlens.hosting.access import RequireToken
from shardlens.hosting.proxies import KnownHostsOnly, UnderBasePath
from shardlens.storage import absolute
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.transforms.plan import describe

__all__ = [
    "KnownHostsOnly",
    "RequireToken",
    "UnderBasePath",
    "absolute",
    "in_background",
    "listing",
    "stamp",
    "tokenizer_names",
]

Result = TypeVar("Result")
_MOST_KEPT = 24  # results; enough for every page of a few tabs
_PATIENCE = 60  # seconds; a reload takes far less


def tokenizer_names() -> list[str]:
    return list(dict.fromkeys([*CATALOGUE, *tokenizers.installed()]))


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


def stamp(paths: Sequence[str]) -> str:
    """Changes when a file at, or under the prefix of, one of the paths does. Remote files count as unchanged."""
    names = []
    for path in (path for path in paths if not storage.is_url(path)):
        stem = os.path.expanduser(path).rstrip("/")
        stem = stem + "/" if os.path.isdir(stem) else os.path.splitext(stem)[0]
        names += storage.starting_with(stem) or storage.matching(path)
    return str([describe(file) for name in names if (file := storage.find(name))])


class _Abandoned(Exception):
    pass


class Background(Generic[Result]):
    """A call that takes `progress`, on a thread of its own. It stops once no page has asked after it for a while."""

    def __init__(self, work: Callable[..., Result]) -> None:
        self.share = 0.0
        self._outcome: list[Result] = []
        self._error: BaseException | None = None
        self._asked = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _advance(self, done: int, total: int) -> None:
        self.share = done / max(total, 1)
        if time.monotonic() - self._asked > _PATIENCE:
            raise _Abandoned

    def _run(self, work: Callable[..., Result]) -> None:
        try:
            self._outcome.append(work(progress=self._advance))
        except Exception as error:  # noqa: BLE001 - raised again in `result`
            self._error = error

    @property
    def failed(self) -> bool:
        return self._error is not None

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        self._asked = time.monotonic()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> Result:
        if isinstance(self._error, _Abandoned):
            raise ShardlensError("This was stopped while no page was showing it.", "Reload the page to run it again.")
        if self._error:
            raise self._error
        return self._outcome[0]


_running: dict[Hashable, Background[Any]] = {}
_starting = threading.Lock()


def in_background(key: Hashable, work: Callable[..., Result]) -> Background[Result]:
    """The call with this key, started if it isn't under way or done. Reloading a page thus loses nothing."""
    with _starting:
        task = _running.pop(key, None)
        _running[key] = task = Background(work) if task is None or task.failed else task
        for old in list(_running)[:-_MOST_KEPT]:
            del _running[old]
        return task
