"""A job's state, in files beside its output, so that any login node can show, cancel or resume it."""

import json
import os
import re
import shutil
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import platformdirs

from shardlens import phrases, wording
from shardlens.errors import ShardlensError
from shardlens.jobs.requests import JobCommand, Request
from shardlens.jobs.results import JobResult, Written
from shardlens.phrases import phrase
from shardlens.storage.writing import claims, files
from shardlens.storage.writing.swaps import HIDDEN

VERSION = 1
_LOG_TAIL = 20_000  # characters, a few screens
_ADDRESSES = re.compile(r"""\s*([\d.][\d.eE+-]*\s+['"]?.*)?(http|s3:|tcp:|tls:)""", re.DOTALL)  # one, or a blend
ACTIVE = ("queued", "running")
SEE_THE_LIST = phrase("Look at the list with {$jobs}.")


@dataclass(frozen=True)
class Job:
    id: str
    command_line: str
    status: str  # "queued", "running", "done", "failed", "cancelled" or "interrupted"
    folder: str
    request: Request
    host: str
    pid: int | None
    created: float
    heartbeat: float
    done: int = 0
    total: int = 0
    unit: str = ""
    rate: float = 0.0  # units a second
    error: str | None = None
    result: JobResult | None = None
    left: Mapping[str, Sequence[int]] = field(default_factory=dict, repr=False)  # the stamp of each file that it wrote

    @staticmethod
    def of(command: JobCommand, request: Request, status: str) -> "Job":
        job_id, line, now = command.job_id(request), command.command_line(request), time.time()
        folder = str(command.output_folder(request) / HIDDEN / "jobs" / job_id)
        return Job(job_id, line, status, folder, request, socket.gethostname(), os.getpid(), now, now)

    @property
    def troubles(self) -> list[str]:
        """Why it failed, or else what it lost or found too long."""
        if self.error:
            return [self.error]
        return self.result.losses + self.result.overlong if self.result else []

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def output_folder(self) -> Path:
        return Path(self.folder).parents[2]

    @property
    def output_paths(self) -> list[str]:
        """From any working folder."""
        return [
            os.path.join(self.request.working_folder, output.path)
            for output in (self.result.outputs if self.result else ())
        ]

    def _place(self, name: str) -> Path:
        return Path(self.request.working_folder, name)

    def with_result(self, result: JobResult) -> "Job":
        names = (name for output in result.outputs for name in output.files)
        left = {name: files.stamp_of(place) for name in names if (place := self._place(name)).exists()}
        return replace(self, status="done", result=result, done=self.total, left=left)

    def fate_of(self, output: Written) -> str:
        """Empty while it is as the job left it. A job of an earlier release can only tell whether it is there."""
        try:
            now = {name: files.stamp_of(self._place(name)) for name in output.files or [output.path]}
        except OSError:
            return "is gone"
        return "" if all(tuple(self.left.get(name, now[name])) == now[name] for name in now) else "has changed since"

    @property
    def cancel_file(self) -> Path:
        return Path(self.folder, "cancel")

    @property
    def log_file(self) -> Path:
        return Path(self.folder, "log")

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")[-_LOG_TAIL:] if self.log_file.exists() else ""


def home() -> Path:
    """Holds only pointers to the jobs, and the app's queue."""
    return platformdirs.user_state_path("shardlens")


def _scrubbed(value: object) -> object:
    if isinstance(value, dict):
        return {key: _scrubbed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrubbed(item) for item in value]
    return wording.without_secrets(value) if isinstance(value, str) and _ADDRESSES.match(value) else value


def holds_secrets(request: Request) -> bool:
    return json.dumps(_scrubbed(asdict(request))) != json.dumps(asdict(request))


def save(job: Job) -> None:
    texts = phrases.to_stored([job.error, *(job.result.notes if job.result else ())])
    fields = asdict(job)  # what is newer than the format's version stands beside them, where no release trips over it
    content = files.as_json(
        _scrubbed({"version": VERSION, "left": fields.pop("left"), "phrases": texts, "job": fields})
    )
    files.replace_with(Path(job.folder, "job.json"), content, durable=False)


def register(job: Job) -> None:
    claims.shared_folder(job.output_folder, "jobs", job.id)
    if not os.access(job.log_file, os.W_OK):  # another user ran it before
        job.log_file.unlink(missing_ok=True)
    job.cancel_file.unlink(missing_ok=True)
    save(job)
    with suppress(OSError):  # a read-only home only keeps the job out of the list
        (home() / "jobs").mkdir(parents=True, exist_ok=True)
        files.replace_with(home() / "jobs" / job.id, os.fsencode(job.folder), durable=False)


def unregister(job: Job) -> None:
    shutil.rmtree(job.folder)
    with suppress(OSError):
        (home() / "jobs" / job.id).unlink()
    with suppress(OSError):  # only if it was the last
        Path(job.folder).parent.rmdir()
    claims.tidy(job.output_folder)


def _is_dead(job: Job) -> bool:
    """Its claim has the last word: it may be paused, in another container, or on a host whose clock is behind."""
    seems_gone = claims.is_gone(job.host, job.pid, time.time() - job.heartbeat)
    return seems_gone and not claims.is_at_work(job.output_folder, job.id)


def load(folder: Path) -> Job | None:
    try:
        stored = json.loads((folder / "job.json").read_bytes())
        if stored["version"] > VERSION:
            raise ShardlensError(f"The job in {folder} is from a newer shardlens.", "Upgrade shardlens.")
        found, result = stored["job"], stored["job"]["result"]
        known = phrases.from_stored(stored.get("phrases", ()))
        if result:
            outputs = tuple(Written(**{**item, "files": tuple(item["files"])}) for item in result["outputs"])
            lists = (tuple(result.get(key, ())) for key in ("replaced", "deleted"))
            result = JobResult(
                outputs, result["counts"], tuple(known.get(note, note) for note in result["notes"]), *lists
            )
        request, error = Request(**found["request"]), known.get(found["error"], found["error"])
        job = Job(**{**found, "folder": str(folder), "request": request, "error": error, "result": result})
        job = replace(job, left=stored.get("left", {}))
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return replace(job, status="interrupted") if job.is_active and _is_dead(job) else job


def require(folder: str) -> Job:
    if (job := load(Path(folder))) is None:
        raise ShardlensError(f"There is no job in {folder}.", SEE_THE_LIST)
    return job


def all_jobs(output_folder: str | None = None) -> list[Job]:
    """This user's jobs, or those of one output folder; the newest first."""
    if output_folder:
        folders = list(Path(output_folder, HIDDEN, "jobs").absolute().glob("*"))
    else:
        folders = [Path(os.fsdecode(pointer.read_bytes())) for pointer in (home() / "jobs").glob("[!.]*")]
    return sorted(filter(None, map(load, folders)), key=lambda job: -job.created)


def find(job_id: str, output_folder: str | None = None) -> Job:
    for job in all_jobs(output_folder):
        if job.id == job_id.strip().lower():
            return job
    raise ShardlensError(f"There is no job {job_id}.", SEE_THE_LIST)
