"""A Dask cluster, whose workers come and go."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from shardlens import wording
from shardlens.errors import ShardlensError, missing_extra
from shardlens.phrases import Mention

Result = TypeVar("Result")
POLL_SECONDS = 0.25  # how soon a new worker gets parts, and a cancellation is seen
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 20  # workers that were just started take a while to join
_CLIENT_LOGGERS = ("distributed.client", "distributed.batched")  # the one that reads, and the one that sends


def _lost() -> ShardlensError:
    return ShardlensError(
        "The cluster lost its scheduler, or one part killed every worker that tried it.",
        "Look at the workers' logs and memory limits, then run the same command again: it resumes.",
        passing=True,
    )


class Cluster:
    def __init__(self, client: Any, for_an_answer: Callable[[], None]) -> None:
        self._client, self._for_an_answer = client, for_an_answer
        self._threads, self._counted = 0, -math.inf

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """A client whose scheduler is gone fails in many ways, according to how far it has closed."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise _lost() from error
            raise

    def _answer(self, question: Callable[[], Awaitable[Any]]) -> Any:
        """Asked on the client's loop, so that a job can be cancelled while the scheduler is silent."""
        import asyncio

        async def ask() -> Any:
            return await question()

        with self._asking():
            answer = asyncio.run_coroutine_threadsafe(ask(), self._client.loop.asyncio_loop)
        try:
            while not wait([answer], POLL_SECONDS).done:
                self._for_an_answer()
            with self._asking():
                return answer.result()
        finally:
            answer.cancel()

    def threads(self) -> int:
        """As of now."""
        if time.monotonic() - self._counted > POLL_SECONDS:
            self._threads, self._counted = sum(self._answer(self._client.nthreads).values()), time.monotonic()
        return self._threads

    async def _fetched(self, task: Any) -> Any:
        import asyncio

        from distributed import KilledWorker

        fetch = asyncio.ensure_future(task)
        fetch.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio logs an unread error
        try:
            await asyncio.wait([fetch])  # which never cancels it: a fetch that is cut short logs tracebacks
            return fetch.result()
        except (KilledWorker, CancelledError) as error:
            raise _lost() from error
        except Exception:
            if task.status == "error":  # the part's own
                raise
            with self._asking():
                raise
        finally:
            task.release()  # a part that is no longer awaited leaves the scheduler's queue

    def submit(self, part: Callable[[], Result]) -> Future[Result]:
        """Not by Dask's executor, which crashes or hangs if the cluster changes while it fetches a result."""
        import asyncio

        with self._asking():
            task = self._client.submit(part, pure=False)
            return asyncio.run_coroutine_threadsafe(self._fetched(task), self._client.loop.asyncio_loop)

    def await_worker(self, shown: str, meanwhile: Callable[[], None]) -> None:
        if self.threads():
            return
        self.submit(int)  # an adaptive cluster starts no worker until it has a task
        deadline = time.monotonic() + _WORKER_SECONDS
        while not self.threads():
            if time.monotonic() > deadline:
                raise ShardlensError(
                    f"The scheduler at {shown} has no workers, after {_WORKER_SECONDS} seconds.",
                    "Start some with `dask worker`, or wait until they have left the queue.",
                    passing=True,
                )
            meanwhile()
            time.sleep(POLL_SECONDS)

    def require_visible(self, paths: list[str]) -> None:
        def unseen() -> list[str]:  # sent by value, so that a worker without shardlens can answer
            import importlib.util
            import os

            package = [] if importlib.util.find_spec("shardlens") else ["the shardlens package"]
            return package + [path for path in paths if not os.path.exists(path)]

        answers = self._answer(partial(self._client.run, unseen, on_error="ignore"))  # a worker may be leaving
        for worker, missing in answers.items():
            if missing:
                raise ShardlensError(
                    f"The worker at {worker} can't see {missing[0]}.",
                    "Workers need shardlens installed, and the inputs and outputs on a shared file system.",
                )


@contextmanager
def _without_client_log() -> Iterator[None]:
    """It logs a lost scheduler as a traceback, and the error that is raised says it better."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return record.exc_info is None

    loggers = list(map(logging.getLogger, _CLIENT_LOGGERS))
    for logger in loggers:
        logger.addFilter(is_worth_logging)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_worth_logging)


@contextmanager
def connected(address: str, for_workers: Callable[[], None], for_an_answer: Callable[[], None]) -> Iterator[Cluster]:
    """The two are called for as long as the scheduler has no worker, or gives no answer."""
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra(Mention("scheduler"), "cluster") from error
    shown = wording.without_secrets(address)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShardlensError(
            f"No Dask scheduler answers at {shown}.", "Give the address that `dask scheduler` prints (tcp://HOST:8786)."
        ) from error
    with _without_client_log(), client:
        cluster = Cluster(client, for_an_answer)
        cluster.await_worker(shown, for_workers)
        yield cluster
