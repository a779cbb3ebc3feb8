"""How a job runs, apart from what it writes."""

from dataclasses import dataclass
from typing import Annotated

from shardlens import arguments
from shardlens.dataset import passes
from shardlens.options import Option, document, options_of


@dataclass(frozen=True)
class Run:
    """How a job runs. Nothing here changes the bytes that it writes."""

    overwrite: arguments.Overwrite = False
    workers: arguments.Workers = None
    scheduler: arguments.Scheduler = None
    dry_run: Annotated[bool, Option("Give the plan and write nothing.")] = False
    progress: arguments.Progress = passes.no_progress


RUN_OPTIONS = tuple(options_of(Run))
OVERWRITE = RUN_OPTIONS[0]
document(Run, RUN_OPTIONS)
RUN = Option("Workers, a cluster, a dry run and the like: see `Run`.", flags=None, name="run")
HowToRun = Annotated[Run, RUN]
