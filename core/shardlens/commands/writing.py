"""What the commands that write share. Each is a job: run the same call again and it resumes."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral
from typing import Annotated, Any

from shardlens.commands.registry import COMMANDS, Parameters, documented_options, one_command, summary_of
from shardlens.commands.running import Run
from shardlens.dataset import passes
from shardlens.errors import ShardlensError
from shardlens.jobs import control, sites
from shardlens.jobs.forecasts import forecast
from shardlens.jobs.requests import JobCommand, Planner, Request
from shardlens.jobs.results import JobResult
from shardlens.options import Option

HubToken = Annotated[str | None, Option("For an upload, in place of your login's. It is never stored.", flags=None)]


def job_command(name: str) -> JobCommand:
    if not isinstance(found := COMMANDS.get(name), JobCommand):  # as in a job file from a later release
        raise ShardlensError(f"This shardlens has no command '{name}' that writes.", "Upgrade shardlens.")
    return found


def request_for(name: str, given: Mapping[str, Any], run: Run) -> Request:
    return Request(name, job_command(name).values(given), run.overwrite, run.workers, run.scheduler)


@one_command()
def execute(name: str, given: Mapping[str, Any], run: Run, hub_token: str | None = None) -> JobResult:
    command, request = job_command(name), request_for(name, given, run)
    if not run.dry_run:
        return control.run_here(command, request, run.progress, hub_token)
    with passes.pool(run.workers, run.scheduler) as pool, control.uploading_with(hub_token):
        plan = command.plan(request, pool)
        return forecast(plan, sites.survey(plan, request), pool, run.progress)


def job(
    name: str, example: str, activity: str
) -> Callable[[Callable[Parameters, Planner]], Callable[Parameters, JobResult]]:
    """Turn a function that gives a planner into the public one, which runs that plan as a job."""

    def register(declaration: Callable[Parameters, Planner]) -> Callable[Parameters, JobResult]:
        options, signature = documented_options(declaration), inspect.signature(declaration)

        @wraps(declaration)
        def function(*positional: Parameters.args, **named: Parameters.kwargs) -> JobResult:
            signature.bind(*positional, **named)  # a wrong call raises TypeError, as for any function
            given = dict(zip(signature.parameters, positional, strict=False)) | named
            run: Any = given.pop("run", Run())
            # An id is stored as it would be typed, so that the call and the command line are the same job.
            texts = {option.name for option in options if option.takes is str}
            ids = {key: str(value) for key, value in given.items() if key in texts and isinstance(value, Integral)}
            return execute(name, given | ids, run)

        vars(function)["__signature__"] = signature.replace(return_annotation=JobResult)
        COMMANDS.add(JobCommand(name, function, options, summary_of(function), example, activity, declaration))
        return function

    return register
