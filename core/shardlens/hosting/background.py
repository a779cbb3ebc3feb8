"""Work on threads of its own, and its results, so that reloading a page loses nothing."""

import threading
import time
from collections.abc import Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

from shardlens.errors import ShardlensError
from shardlens.storage import memory

Result = TypeVar("Result")
_MOST_KEPT = 24  # results that were quick to get, and as many others; enough for every page of a few tabs
_QUICK = 5  # seconds
_PATIENCE = 60  # seconds; a reload takes far less


class _Abandoned(Exception):
    pass


class Background(Generic[Result]):
    """A call that takes `progress`. It stops once no page has asked after it for a while."""

    def __init__(self, work: Callable[..., Result], paths: Collection[str]) -> None:
        self.paths, self.began, self.share = frozenset(paths), time.time(), 0.0
        self.is_quick = False  # known when it has ended
        self._outcome: list[Result] = []
        self._error: BaseException | None = None
        self._wanted_until = time.monotonic() + _PATIENCE
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _advance(self, done: int, total: int) -> None:
        self.share = done / max(total, 1)
        if time.monotonic() > self._wanted_until:
            raise _Abandoned

    def _run(self, work: Callable[..., Result]) -> None:
        try:
            self._outcome.append(work(progress=self._advance))
        except Exception as error:  # noqa: BLE001 - raised again in `result`
            self._error = error
        self.is_quick = time.time() - self.began < _QUICK

    @property
    def failed(self) -> bool:
        return self._error is not None

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        self._wanted_until = time.monotonic() + _PATIENCE
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def abandon(self) -> None:
        self._wanted_until = 0

    def result(self) -> Result:
        if isinstance(self._error, _Abandoned):
            raise ShardlensError("This was stopped while no page was showing it.", "Run it again.")
        if self._error:
            raise self._error
        return self._outcome[0]


_tasks: dict[Hashable, Background[Any]] = {}  # the one that was last asked for comes last
_changing = threading.Lock()


def started(
    key: Hashable, work: Callable[..., Result], paths: Collection[str] = (), again: bool = False
) -> Background[Result]:
    """The call with this key, which reads `paths`. It is started unless it is under way or, without `again`, done."""
    with _changing:
        task = _tasks.pop(key, None)
        is_over = task is None or task.failed or (again and task.wait(0))
        _tasks[key] = task = Background(work, paths) if task is None or is_over else task
        for is_quick in (True, False):
            for old in [known for known, other in _tasks.items() if other.is_quick == is_quick][:-_MOST_KEPT]:
                del _tasks[old]
        return task


def known(key: Hashable) -> Background[Any] | None:
    return _tasks.get(key)


def forget(paths: Collection[str]) -> None:
    """Whatever was learnt from these paths, for a user who knows more than their sizes and times tell."""
    with _changing:
        for key in [key for key, task in _tasks.items() if not task.paths.isdisjoint(paths)]:
            _tasks.pop(key).abandon()
    memory.forget_everything()
