"""A Dask cluster, whose workers come and go."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from shardlens import wording
from shardlens.errors import ShardlensError, missing_extra

Result = TypeVar("Result")
POLL_SECONDS = 0.25  # how soon a new worker gets parts, and a cancellation is seen
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 20  # workers that were just started take a while to join


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.executor: Executor = client.get_executor(pure=False)
        self._threads, self._counted = 1, -math.inf

    def threads(self) -> int:
        """As of now. With no worker left it is 1, so that parts wait at the scheduler for the next."""
        if time.monotonic() - self._counted > POLL_SECONDS:
            with suppress(OSError):  # a lost scheduler shows in the parts' results
                self._threads = max(1, sum(self._client.nthreads().values()))
            self._counted = time.monotonic()
        return self._threads

    def result(self, future: Future[Result]) -> Result:
        from distributed import KilledWorker

        try:
            return future.result()
        except (KilledWorker, CancelledError) as error:
            raise ShardlensError(
                "The cluster lost its scheduler, or one part killed every worker that tried it.",
                "Look at the workers' logs and memory limits, then run the same command again: it resumes.",
                passing=True,
            ) from error

    def require_visible(self, paths: list[str]) -> None:
        def unseen() -> list[str]:  # sent by value, so that a worker without shardlens can answer
            import importlib.util
            import os

            package = [] if importlib.util.find_spec("shardlens") else ["the shardlens package"]
            return package + [path for path in paths if not os.path.exists(path)]

        for worker, missing in self._client.run(unseen, on_error="ignore").items():  # one may be leaving
            if missing:
                raise ShardlensError(
                    f"The worker at {worker} can't see {missing[0]}.",
                    "Workers need shardlens installed, and the inputs and outputs on a shared file system.",
                )


def _await_worker(client: Any, shown: str, meanwhile: Callable[[], None]) -> None:
    if client.nthreads():
        return
    demand = client.submit(int, pure=False)  # an adaptive cluster starts no worker until it has a task
    deadline = time.monotonic() + _WORKER_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise ShardlensError(
                f"The scheduler at {shown} has no workers, after {_WORKER_SECONDS} seconds.",
                "Start some with `dask worker`, or wait until they have left the queue.",
                passing=True,
            )
        meanwhile()
        time.sleep(POLL_SECONDS)
    demand.release()


@contextmanager
def connected(address: str, meanwhile: Callable[[], None]) -> Iterator[Cluster]:
    """`meanwhile` is called for as long as the scheduler has no worker."""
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
        _await_worker(client, shown, meanwhile)
        yield Cluster(client)
