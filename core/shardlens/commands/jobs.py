"""`jobs`: list, start, cancel, resume and remove conversions."""

from typing import Annotated

from shardlens import arguments
from shardlens.arguments import PathLike, as_name
from shardlens.commands.registry import command, one_command
from shardlens.commands.writing import HubToken, job_command
from shardlens.dataset.passes import no_progress
from shardlens.jobs import control, state
from shardlens.jobs.requests import Request
from shardlens.jobs.results import JobResult
from shardlens.jobs.state import Job
from shardlens.options import Option

JobId = Annotated[str, Option("As `shardlens jobs` lists it.", metavar="ID", positional=True)]
Folder = Annotated[
    PathLike | None,
    Option("Look in this output folder, at anyone's jobs.", metavar="DIR", kind="input"),
    Option(label="Output folder", placeholder="None: your own jobs, wherever they write"),
]


@command("jobs", "")
def list_jobs(folder: Folder = None) -> list[Job]:
    """List conversions, the newest first, to cancel or resume them."""
    return state.all_jobs(as_name(folder))


@command("jobs cancel", "3f2a9c1e")
def cancel_job(job_id: JobId, folder: Folder = None) -> None:
    """Stop a job after the parts under way. It can be resumed."""
    control.cancel(state.find(job_id, as_name(folder)))


@command("jobs remove", "3f2a9c1e")
def remove_job(job_id: JobId, folder: Folder = None) -> None:
    """Take a job that has ended off the list, with its log. What it wrote stays, and so does unfinished work."""
    control.remove(state.find(job_id, as_name(folder)))


@command("jobs resume", "3f2a9c1e", "Resuming")
def resume_job(
    job_id: JobId, folder: Folder = None, *, hub_token: HubToken = None, progress: arguments.Progress = no_progress
) -> JobResult:
    """Go on with a job, here in the foreground.

    Its relative paths count from the folder that it was started in. Its --overwrite covers only the files
    that were there when it was started.
    """
    job = state.find(job_id, as_name(folder))
    return control.run_here(job_command(job.request.command), job.request, progress, hub_token, job)


def pasteable(request: Request) -> str:
    return job_command(request.command).line_for_any_shell(request)


def start(request: Request, hub_token: str | None = None) -> Job:
    return control.start(job_command(request.command), request, hub_token)


def restart(job: Job, hub_token: str | None = None) -> Job:
    return control.start(job_command(job.request.command), job.request, hub_token, job)


@one_command()
def run_queued(folder: str) -> None:
    job = state.require(folder)
    control.run_queued(job_command(job.request.command), job)
