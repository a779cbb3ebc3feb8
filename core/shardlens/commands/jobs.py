"""`jobs`: list, start, cancel and resume conversions."""

from contextlib import chdir

from shardlens.commands.arguments import PathLike, as_name
from shardlens.dataset.passes import Progress, no_progress
from shardlens.errors import system_errors
from shardlens.jobs import control, state
from shardlens.jobs.control import run_queued, start
from shardlens.jobs.requests import Request
from shardlens.jobs.results import JobResult
from shardlens.jobs.state import Job

__all__ = ["Job", "JobResult", "Request", "cancel_job", "list_jobs", "resume_job", "run_queued", "start"]


@system_errors()
def list_jobs(folder: PathLike | None = None) -> list[Job]:
    """Your jobs or, given an output folder, everyone's there. The newest come first."""
    return state.all_jobs(as_name(folder))


@system_errors()
def cancel_job(job_id: str, folder: PathLike | None = None) -> None:
    """Ask a job to stop after the parts under way. It can be resumed."""
    control.cancel(state.find(job_id, as_name(folder)))


@system_errors()
def resume_job(job_id: str, folder: PathLike | None = None, *, progress: Progress = no_progress) -> JobResult:
    """Run a job again in this process, from the working folder that it was started in."""
    request = state.find(job_id, as_name(folder)).request
    with chdir(request.working_folder):
        return control.run_here(request, progress)
