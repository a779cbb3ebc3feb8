"""Start, watch, cancel and resume jobs."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shardlens import wording
from shardlens.dataset import passes
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError, system_errors
from shardlens.jobs import runner, state
from shardlens.jobs.requests import JobCommand, Request
from shardlens.jobs.results import JobResult
from shardlens.jobs.state import Job

TOKEN_VARIABLE = "SHARDLENS_ACCESS_TOKEN"  # the app's, which a job has no use for
_BEAT_SECONDS = 0.5  # twice for each redraw of the app's cards


class Cancelled(ShardlensError):
    def __init__(self) -> None:
        super().__init__("The job was cancelled.", "Run the same command again to resume it.", passing=True)


class _Tracker:
    """Keeps a job's file fresh while it runs."""

    def __init__(self, job: Job) -> None:
        self.job, self._stop = job, threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)
        self._first: tuple[float, int] | None = None

    def start(self) -> None:
        if not self._beating.is_alive():
            Path(self.job.folder).mkdir(parents=True, exist_ok=True)
            self._beating.start()

    def _beat(self) -> None:
        while not self._stop.wait(_BEAT_SECONDS):
            with suppress(OSError):  # a full disk is for the job itself to report
                state.save(replace(self.job, heartbeat=time.time()))

    def stop_if_cancelled(self) -> None:
        if self.job.cancel_file.exists():
            raise Cancelled

    def advance(self, done: int, total: int) -> None:
        now = time.monotonic()
        began, done_before = self._first = self._first or (now, done)
        rate = (done - done_before) / (now - began) if now > began else 0.0
        self.job = replace(self.job, done=done, total=total, rate=rate)
        self.stop_if_cancelled()

    def finish(self, **outcome: Any) -> None:
        if self._beating.is_alive():
            self._stop.set()
            self._beating.join()
            job = replace(self.job, heartbeat=time.time(), **outcome)
            notes = job.result.notes if job.result else ()
            with suppress(OSError), job.log_file.open("a", errors="backslashreplace") as log:
                state.save(job)
                for line in (*notes, *job.troubles, f"{job.status} on {job.host}"):
                    print(time.strftime("%Y-%m-%d %H:%M:%S"), wording.without_secrets(line), file=log)


@contextmanager
def _tracked(job: Job) -> Iterator[_Tracker]:
    tracker = _Tracker(job)
    try:
        with system_errors():
            yield tracker
    except (Cancelled, KeyboardInterrupt):
        tracker.finish(status="cancelled")
        raise
    except BaseException as error:
        tracker.finish(status="failed", error=str(error) or type(error).__name__)
        raise


def _require_idle(job: Job) -> None:
    if (running := state.load(Path(job.folder))) and running.is_active:
        raise ShardlensError(
            f"Another run is writing this output: job {job.id}, on {running.host}.",
            f"Wait for it, or cancel it: shardlens jobs cancel {job.id}",
        )


def _execute(command: JobCommand, tracker: _Tracker, progress: Progress, started: Callable[[], None]) -> JobResult:
    request = command.completed(tracker.job.request)

    def advance(done: int, total: int) -> None:
        tracker.advance(done, total)
        progress(done, total)

    with passes.pool(request.workers, request.scheduler) as pool:
        plan = command.plan(request, pool)
        tracker.job = replace(tracker.job, status="running", unit=plan.unit)
        result = runner.run(plan, request, pool, request.overwrite, advance, started)
    tracker.finish(status="done", result=result, done=tracker.job.total)
    return result


def run_here(command: JobCommand, request: Request, progress: Progress) -> JobResult:
    """A command that is refused at the outset leaves no trace."""
    job = Job.of(command, request, "running")
    _require_idle(job)
    with _tracked(job) as tracker:

        def started() -> None:
            state.register(tracker.job)
            tracker.start()

        return _execute(command, tracker, progress, started)


def run_queued(command: JobCommand, job: Job) -> JobResult:
    """In the process that `start` made. Jobs started so run one at a time on each machine."""
    from filelock import FileLock

    with _tracked(replace(job, status="queued", pid=os.getpid())) as tracker:
        tracker.start()
        turn = FileLock(state.home() / f"queue-{socket.gethostname()}.lock")
        while not turn.is_locked:
            tracker.stop_if_cancelled()
            with suppress(TimeoutError):
                turn.acquire(timeout=_BEAT_SECONDS)
        tracker.job = replace(tracker.job, status="running")
        return _execute(command, tracker, passes.no_progress, tracker.stop_if_cancelled)


def start(command: JobCommand, request: Request, hub_token: str | None = None) -> Job:
    """In a process of its own, which outlives the page and the server."""
    if state.holds_secrets(request):
        raise ShardlensError(
            "A URL here has a password or signature in it, and those are never stored with a job.",
            "Run the command in a terminal instead.",
        )
    job = replace(Job.of(command, request, "queued"), pid=None)
    _require_idle(job)
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    with system_errors():
        state.register(job)
        with job.log_file.open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "shardlens", "jobs", "run-queued", job.folder],
                cwd=request.working_folder,
                env=environment | ({"HF_TOKEN": hub_token} if hub_token else {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
    threading.Thread(target=process.wait, daemon=True).start()  # or a killed job would linger as a zombie
    return job


def cancel(job: Job) -> None:
    if not job.is_active:
        raise ShardlensError(f"Job {job.id} is not running: it is {job.status}.", "`shardlens jobs` lists them.")
    with system_errors():
        job.cancel_file.touch()
