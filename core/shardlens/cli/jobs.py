"""`jobs`."""

from typing import Annotated

import typer

import shardlens
from shardlens import wording
from shardlens.cli import options, terminal
from shardlens.cli.options import flag
from shardlens.cli.terminal import say
from shardlens.cli.writing import print_result
from shardlens.commands import jobs

app = typer.Typer(invoke_without_command=True)
_Id = Annotated[str, typer.Argument(metavar="ID", help="As `shardlens jobs` lists it.", show_default=False)]
_Folder = Annotated[str | None, flag("--folder", metavar="DIR", help="Look in this output folder, at anyone's jobs.")]


@app.callback()
def list_jobs(context: typer.Context, folder: _Folder = None, json: options.Json = False) -> None:
    """List, cancel and resume conversions.

    Example: shardlens jobs
    """
    if context.invoked_subcommand:
        return
    found = shardlens.list_jobs(folder)
    if json:
        terminal.print_json({"jobs": found})
    elif not found:
        say("No jobs yet. retokenize, repair, convert, export and tokenize each run as one.")
    for job in () if json else found:
        share = f" {wording.percent(job.done, job.total)}" if job.total and job.status != "done" else ""
        say((job.id, "bold"), f"  {job.status}{share}, on {job.host}")
        say(job.command_line, indent=2, wrap=False)
        for line in [job.error] if job.error else job.result.losses if job.result else []:
            say(line, indent=2)


@app.command()
def cancel(job_id: _Id, folder: _Folder = None) -> None:
    """Stop a job after the parts under way.

    Example: shardlens jobs cancel 3f2a9c1e
    """
    shardlens.cancel_job(job_id, folder)
    say(f"Asked it to stop. To go on later: shardlens jobs resume {job_id}")


@app.command()
def resume(job_id: _Id, folder: _Folder = None, json: options.Json = False) -> None:
    """Go on with a job, here in the foreground.

    Example: shardlens jobs resume 3f2a9c1e
    """
    with terminal.progress("Resuming") as progress:
        result = shardlens.resume_job(job_id, folder, progress=progress)
    print_result(result, json)


@app.command(hidden=True)
def run_queued(folder: str) -> None:
    jobs.run_queued(folder)
