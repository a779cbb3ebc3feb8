"""Start, watch, cancel and resume jobs."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shardlens import wording
from shardlens.dataset import passes
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError, system_errors
from shardlens.jobs import runner, state
from shardlens.jobs.consent import Consent
from shardlens.jobs.requests import JobCommand, Request
from shardlens.jobs.results import JobResult
from shardlens.jobs.state import Job
from shardlens.phrases import Action, phrase
from shardlens.storage.writing import claims
from shardlens.transforms.recipes import hub_upload

TOKEN_VARIABLE = "SHARDLENS_ACCESS_TOKEN"  # the app's, which a job has no use for
_BEAT_SECONDS = 0.5  # twice for each redraw of the app's cards
_hub_tokens: dict[str, str | None] = {}  # by the job's folder; in memory only, so that this process can resume it
_starting = threading.Lock()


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

    def announce(self) -> None:
        """From now on the job is listed, and can be cancelled."""
        if not self._beating.is_alive():
            state.register(self.job)
            self.start()

    def _beat(self) -> None:
        while not self._stop.wait(_BEAT_SECONDS):
            with suppress(OSError):  # a full disk is for the job itself to report
                state.save(replace(self.job, heartbeat=time.time()))

    def stop_if_cancelled(self) -> None:
        if self._beating.is_alive() and self.job.cancel_file.exists():
            raise Cancelled

    def wait_for_workers(self) -> None:
        self.announce()
        self.stop_if_cancelled()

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
        if job.cancel_file.exists():  # while it waited for something that then failed
            tracker.finish(status="cancelled")
        why = error.text if isinstance(error, ShardlensError) else str(error)
        tracker.finish(status="failed", error=why or type(error).__name__)
        raise


def _require_idle(job: Job) -> None:
    if (running := state.load(Path(job.folder))) and running.is_active:
        raise ShardlensError(
            f"Another run is writing this output: job {job.id}, on {running.host}.",
            phrase("Wait for it, or cancel it: {cancel}", cancel=Action("jobs cancel", job.id)),
        )


def _execute(command: JobCommand, tracker: _Tracker, progress: Progress, consent: Consent) -> JobResult:
    request = command.completed(tracker.job.request)

    def advance(done: int, total: int) -> None:
        tracker.advance(done, total)
        progress(done, total)

    def started() -> None:
        tracker.announce()
        tracker.stop_if_cancelled()

    waiting = passes.Waiting(tracker.stop_if_cancelled, tracker.wait_for_workers)
    with passes.pool(request.workers, request.scheduler, waiting) as pool:
        plan = command.plan(request, pool)
        tracker.job = replace(tracker.job, status="running", unit=plan.unit)
        result = runner.run(plan, replace(tracker.job, request=request), pool, advance, started, consent)
    tracker.job = tracker.job.with_result(result)
    tracker.finish()
    return result


def _job_of(command: JobCommand, request: Request, status: str, resumed: Job | None) -> Job:
    """A resumed job keeps its age, which limits what its --overwrite covers."""
    job = Job.of(command, request, status)
    _require_idle(job)
    return replace(job, created=resumed.created) if resumed else job


def _hub_token(job: Job, given: str | None, resumed: Job | None) -> str | None:
    _hub_tokens[job.folder] = token = given or (_hub_tokens.get(job.folder) if resumed else None)
    return token


@contextmanager
def uploading_with(hub_token: str | None) -> Iterator[None]:
    previous = hub_upload.access_token.set(hub_token)
    try:
        yield
    finally:
        hub_upload.access_token.reset(previous)


def run_here(
    command: JobCommand, request: Request, progress: Progress, hub_token: str | None = None, resumed: Job | None = None
) -> JobResult:
    """A command that is refused at the outset leaves no trace."""
    job = _job_of(command, request, "running", resumed)
    with _tracked(job) as tracker, uploading_with(_hub_token(job, hub_token, resumed)):
        return _execute(command, tracker, progress, Consent.given_earlier(job) if resumed else Consent())


def run_queued(command: JobCommand, job: Job) -> JobResult:
    """In the process that `start` made. Jobs started so run one at a time on each machine."""
    with _tracked(replace(job, status="queued", pid=os.getpid())) as tracker, ExitStack() as turn:
        tracker.start()
        while True:
            tracker.stop_if_cancelled()
            with suppress(claims.Busy):
                turn.enter_context(claims.claimed(state.home(), [f"queue of {socket.gethostname()}"]))
                break
            time.sleep(_BEAT_SECONDS)
        tracker.job = replace(tracker.job, status="running")
        return _execute(command, tracker, passes.no_progress, Consent.given_earlier(job))


def start(command: JobCommand, request: Request, hub_token: str | None = None, resumed: Job | None = None) -> Job:
    """In a process of its own, which outlives the page and the server. Asked twice, it gives the one that runs."""
    with _starting:
        running = state.load(Path(Job.of(command, request, "queued").folder))
        return running if running and running.is_active else _spawned(command, request, hub_token, resumed)


def _spawned(command: JobCommand, request: Request, hub_token: str | None, resumed: Job | None) -> Job:
    if state.holds_secrets(request):
        raise ShardlensError(
            "A URL here has a password or signature in it, and those are never stored with a job.",
            "Run the command in a terminal instead.",
        )
    job = replace(_job_of(command, request, "queued", resumed), pid=None)
    hub_token = _hub_token(job, hub_token, resumed)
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
        raise ShardlensError(f"Job {job.id} is not running: it is {job.status}.", state.SEE_THE_LIST)
    with system_errors():
        job.cancel_file.touch()


def remove(job: Job) -> None:
    _require_idle(job)
    with system_errors():
        state.unregister(job)
