"""A pass over some parts, and the pool that runs it on this machine's cores or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from itertools import islice, tee
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from shardlens.dataset.cluster import POLL_SECONDS, Cluster, connected
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import phrase

Part = TypeVar("Part", bound="Sized")
Item = TypeVar("Item")
Result = TypeVar("Result")
Total = TypeVar("Total")
Progress = Callable[[int, int], None]  # done, total
_MOST_BY_DEFAULT = 32  # beyond this, threads only add memory
_MOST_WORKERS = 1024  # more is a slip of the keyboard


def no_progress(done: int, total: int) -> None:
    pass


def stage(progress: Progress, number: int, of: int) -> Progress:
    """For one of several equal stages of the work, counted from 0."""
    return lambda done, total: progress(number * total + done, of * total)


def usable_cores() -> int:
    """The cores that this process may use, which on a shared machine is not all of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(cores, _MOST_BY_DEFAULT, int(granted) if granted.isdigit() and int(granted) else cores)


def _go_on() -> None:
    pass


@frozen
class Waiting:
    """Called again and again during a wait. Each may raise, to end it."""

    for_a_part: Callable[[], None] = _go_on
    for_workers: Callable[[], None] = _go_on


@frozen
class Pool:
    submit: Callable[[Callable[[], Any]], Future[Any]]
    threads: int = 1  # on this machine
    cluster: Cluster | None = None
    waiting: Waiting = field(default_factory=Waiting)
    planning: Progress = no_progress  # for the check of each source, which comes before a plan's own work

    @property
    def workers(self) -> int:
        """With no worker left on a cluster it is 1, so that parts wait at the scheduler for the next."""
        return max(1, self.cluster.threads()) if self.cluster else self.threads

    def ordered(self, parts: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Results in the order of the parts, with few enough under way that memory stays flat."""
        pending: deque[Future[Result]] = deque()
        unsent = iter(parts)
        try:
            while True:
                pending += map(self.submit, islice(unsent, max(0, 2 * self.workers + 1 - len(pending))))
                if not pending:
                    return
                self.waiting.for_a_part()
                if pending[0].done() or wait([pending[0]], POLL_SECONDS).done:
                    yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        sent, received = tee(items)
        for result, item in zip(self.ordered(partial(work, item) for item in sent), received, strict=True):
            yield item, result

    def awaited(self, part: Future[Result]) -> Result:
        while not wait([part], POLL_SECONDS).done:
            self.waiting.for_a_part()
        return part.result()

    def require_visible(self, paths: Iterable[str]) -> None:
        """Stop before any work if a worker can't see one of these files."""
        if self.cluster:
            self.cluster.require_visible(list(paths))


def _at_once(part: Callable[[], Result]) -> Future[Result]:
    future = Future[Result]()
    future.set_result(part())
    return future


HERE = Pool(_at_once)  # on the calling thread


class Sized(Protocol):
    @property
    def size(self) -> int: ...  # its share of the progress bar


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def parts(self, size: int) -> Iterator["Span"]:
        return (Span(start, min(start + size, self.stop)) for start in range(self.start, self.stop, size))


def spans(length: int, size: int) -> Iterator[Span]:
    return Span(0, length).parts(size)


@frozen
class Pass(Generic[Part, Result, Total]):
    """`work` goes to the workers, so it must pickle. `merge` stays here, and gets the results in the parts' order."""

    work: Callable[[Part], Result]
    merge: Callable[[Total, Result], Total]
    empty: Total

    def run(self, parts: Iterable[Part], size: int, pool: Pool, progress: Progress = no_progress) -> Total:
        total, done = self.empty, 0
        for part, result in pool.each(self.work, parts):
            total, done = self.merge(total, result), done + part.size
            progress(min(done, size), size)
        return total


@contextmanager
def pool(workers: int | None = None, scheduler: str | None = None, waiting: Waiting | None = None) -> Iterator[Pool]:
    """Threads suffice on one machine: NumPy and the tokenizers release the GIL while they work."""
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise ShardlensError(phrase("{@workers}") + f" is {workers}.", f"Give a number from 1 to {_MOST_WORKERS:,}.")
    waiting = waiting or Waiting()
    if scheduler:
        with connected(scheduler, waiting.for_workers, waiting.for_a_part) as cluster:
            yield Pool(cluster.submit, cluster=cluster, waiting=waiting)
    else:
        with ThreadPoolExecutor(workers or usable_cores()) as threads:
            yield Pool(threads.submit, workers or usable_cores(), waiting=waiting)
