"""A job as plain data, and the command that makes sense of it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shardlens import wording
from shardlens.dataset.passes import Pool
from shardlens.jobs import released
from shardlens.jobs.anchoring import anchored
from shardlens.jobs.homes import fills_folder
from shardlens.options import Command
from shardlens.storage import joined
from shardlens.tokenizers import locating
from shardlens.transforms.plan import Plan, is_folder, local_path

Planner = Callable[[Pool, bool], Plan]  # with True, sources get the quick check only: for a preview, not for the run


@dataclass(frozen=True)
class Request:
    command: str  # such as "convert" or "tokenize yuan"
    options: Mapping[str, Any]  # as they were typed, so paths may be relative to the working folder
    overwrite: bool = False
    workers: int | None = None
    scheduler: str | None = None
    working_folder: str = field(default_factory=os.getcwd)


@dataclass(frozen=True)
class JobCommand(Command):
    """A command that writes."""

    planner: Callable[..., Planner]  # of the options' values

    def completed(self, request: Request) -> Request:
        """A job file may lack the options that were left at their defaults, or added since."""
        return replace(request, options=self.values(request.options))

    def plan(self, request: Request, pool: Pool, quick: bool = False) -> Plan:
        is_here = os.path.samefile(request.working_folder, os.curdir)  # then paths are reported as they were typed
        return self.planner(**self.values((request if is_here else self._anchored(request)).options))(pool, quick)

    def _anchored(self, request: Request) -> Request:
        return replace(request, options=anchored(self, request.options, request.working_folder))

    def _chosen(self, request: Request) -> dict[str, Any]:
        values = self.values(request.options)
        return {name: value for name, value in values.items() if value != self.option(name).default}

    def job_id(self, request: Request) -> str:
        """The same for a command that is run again, however many workers it gets."""
        return released.job_id(request.working_folder, self.name, self.values(request.options), self._chosen(request))

    def output_folder(self, request: Request) -> Path:
        output = request.options["output"]
        path = Path(request.working_folder, local_path(output))
        names_folder = self.option("output").kind == "folder" or is_folder(joined(request.working_folder, output))
        return path if names_folder or fills_folder(self.name, self._anchored(request).options) else path.parent

    def command_line(self, request: Request) -> str:
        """What to type to do the same, without the options left at their defaults."""
        words = [word for name, value in self._chosen(request).items() for word in self.option(name).words(value)]
        if request.workers is not None:
            words += ["--workers", str(request.workers)]
        if request.scheduler:
            words += ["--scheduler", request.scheduler]
        if request.overwrite:
            words.append("--overwrite")
        return wording.command(*self.name.split(), *words)

    def line_for_any_shell(self, request: Request) -> str:
        """With whole paths, and what the names of its tokenizers need."""
        names = (request.options.get(option.name) for option in self.settable if option.kind == "tokenizer")
        return locating.setting_for(filter(None, names)) + self.command_line(self._anchored(request))
