"""A pass over some parts, and the pool that runs it on this machine's cores or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import tee
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from shardlens import wording
from shardlens.errors import ShardlensError, missing_extra

Part = TypeVar("Part", bound="Sized")
Result = TypeVar("Result")
Total = TypeVar("Total")
Progress = Callable[[int, int], None]  # done, total
_MOST_BY_DEFAULT = 32  # beyond this, threads only add memory
_MOST_WORKERS = 1024  # more is a slip of the keyboard
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 20  # workers that were just started take a while to join


def no_progress(done: int, total: int) -> None:
    pass


def usable_cores() -> int:
    """The cores that this process may use, which on a shared machine is not all of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(cores, _MOST_BY_DEFAULT, int(granted) if granted.isdigit() and int(granted) else cores)


@dataclass(frozen=True)
class Pool:
    executor: Executor
    workers: int
    client: Any = None  # Dask's, on a cluster

    def ordered(self, parts: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Results in the order of the parts, with few enough under way that memory stays flat."""
        pending: deque[Future[Result]] = deque()
        try:
            for part in parts:
                pending.append(self.executor.submit(part))
                if len(pending) > 2 * self.workers:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()

    def _result(self, future: Future[Result]) -> Result:
        if self.client is None:
            return future.result()
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            return future.result()
        except (KilledWorker, CancelledError) as error:
            raise ShardlensError(
                "The cluster lost its scheduler, or one part killed every worker that tried it.",
                "Look at the workers' logs and memory limits, then run the same command again: it resumes.",
                passing=True,
            ) from error

    def require_visible(self, paths: Iterable[str]) -> None:
        """Stop before any work if a worker can't see one of these files."""
        if self.client is None:
            return
        paths = list(paths)

        def unseen() -> list[str]:  # sent by value, so that a worker without shardlens can answer
            import importlib.util
            import os

            package = [] if importlib.util.find_spec("shardlens") else ["the shardlens package"]
            return package + [path for path in paths if not os.path.exists(path)]

        for worker, missing in self.client.run(unseen).items():
            if missing:
                raise ShardlensError(
                    f"The worker at {worker} can't see {missing[0]}.",
                    "Workers need shardlens installed, and the inputs and outputs on a shared file system.",
                )


class Sized(Protocol):
    @property
    def size(self) -> int: ...  # its share of the progress bar


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def spans(length: int, size: int) -> Iterator[Span]:
    return (Span(start, min(start + size, length)) for start in range(0, length, size))


@dataclass(frozen=True)
class Pass(Generic[Part, Result, Total]):
    """`work` goes to the workers, so it must pickle. `merge` stays here, and gets the results in the parts' order."""

    work: Callable[[Part], Result]
    merge: Callable[[Total, Result], Total]
    empty: Total

    def run(self, parts: Iterable[Part], size: int, pool: Pool, progress: Progress = no_progress) -> Total:
        total, done, (sent, received) = self.empty, 0, tee(parts)
        for result, part in zip(pool.ordered(partial(self.work, part) for part in sent), received, strict=True):
            total, done = self.merge(total, result), done + part.size
            progress(min(done, size), size)
        return total


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra("--scheduler", "cluster") from error
    shown = wording.without_secrets(address)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShardlensError(
            f"No Dask scheduler answers at {shown}.", "Give the address that `dask scheduler` prints (tcp://HOST:8786)."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise ShardlensError(
                f"The scheduler at {shown} has no workers.", "Start some with `dask worker`."
            ) from error
        yield Pool(client.get_executor(pure=False), sum(client.nthreads().values()), client)


@contextmanager
def pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """Threads suffice on one machine: NumPy and the tokenizers release the GIL while they work."""
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise ShardlensError(f"--workers is {workers}.", f"Give a number from 1 to {_MOST_WORKERS:,}.")
    if scheduler:
        with _cluster(scheduler) as cluster:
            yield cluster
    else:
        with ThreadPoolExecutor(workers or usable_cores()) as threads:
            yield Pool(threads, workers or usable_cores())
