"""A job as plain data: a command's name and its options."""

import os
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

from shardlens import wording
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.jobs import released
from shardlens.transforms import convert, export, plan, repair, retokenize
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import RECIPES

_COMMANDS: dict[str, tuple[type, Callable[[Any, Pool, bool], Plan]]] = {
    "retokenize": (retokenize.RetokenizeOptions, retokenize.plan_retokenize),
    "repair": (repair.RepairOptions, repair.plan_repair),
    "convert": (convert.ConvertOptions, convert.plan_convert),
    "export": (export.ExportOptions, export.plan_export),
}
_FLAGS = {
    "output": "-o",
    "tokenizer": "-t",
    "source": "--from",
    "target": "--to",
    "inputs": "--input",
    "splits": "--split",
    "map_tokens": "--map-token",
    "target_bos": "--to-bos",
    "target_eos": "--to-eos",
    "target_pad": "--to-pad",
    "special_tokens": "--tokenizer-hf-no-include-special-tokens",
}


@dataclass(frozen=True)
class Request:
    command: str  # such as "convert" or "tokenize yuan"
    options: Mapping[str, Any]
    overwrite: bool = False
    workers: int | None = None
    scheduler: str | None = None
    working_folder: str = field(default_factory=os.getcwd)

    @property
    def _recipe(self) -> str | None:
        return self.command.removeprefix("tokenize ") if self.command.startswith("tokenize ") else None

    def _options(self) -> Any:
        if self._recipe is not None and self._recipe not in RECIPES:
            raise ShardlensError(f"There is no recipe '{self._recipe}'.", f"Use one of {', '.join(RECIPES)}.")
        kind = RECIPES[self._recipe][0] if self._recipe else _COMMANDS[self.command][0]
        known = {item.name: item for item in fields(kind)}
        if unknown := [name for name in self.options if name not in known]:
            raise ShardlensError(f"{self.command} has no option '{unknown[0]}'.", f"It has: {', '.join(known)}.")
        given = {name: value for name, value in self.options.items() if value is not None}
        if lacking := [name for name, item in known.items() if item.default is MISSING and name not in given]:
            raise ShardlensError(f"{self.command} needs {_flag(lacking[0])}.", f"See: shardlens {self.command} --help")
        return kind(**given)

    def plan(self, pool: Pool, quick: bool = False) -> Plan:
        """With `quick`, sources get the quick check only: for a preview, not for the run."""
        options = self._options()
        return RECIPES[self._recipe][1](options) if self._recipe else _COMMANDS[self.command][1](options, pool, quick)

    @property
    def identity(self) -> str:
        """The same for a command that is run again, however many workers it gets."""
        defaults = {item.name: item.default for item in fields(self._options())}
        chosen = {name: value for name, value in self.values.items() if value != defaults[name]}
        return released.job_id(self.working_folder, self.command, self.values, chosen)

    @property
    def values(self) -> dict[str, Any]:
        options = self._options()
        return {item.name: getattr(options, item.name) for item in fields(options)}

    @property
    def output_folder(self) -> Path:
        output = self.options["output"]
        path = Path(self.working_folder, plan.local_path(output))
        return path if output.endswith("/") or path.is_dir() or self._recipe not in (None, "megatron") else path.parent

    @property
    def command_line(self) -> str:
        return wording.command(*self._words())

    def _words(self) -> list[str]:
        """The command line that does the same, without the options left at their defaults."""
        options = self._options()
        words = [*self.command.split(), *getattr(options, "paths", ())]
        chosen = {
            item.name: value for item in fields(options) if (value := getattr(options, item.name)) != item.default
        }
        for name, value in {
            **chosen,
            "workers": self.workers,
            "scheduler": self.scheduler,
            "overwrite": self.overwrite or None,
        }.items():
            for item in (
                [] if name == "paths" or value is None else value if isinstance(value, list | tuple) else [value]
            ):
                words += [_flag(name)] if isinstance(item, bool) else [_flag(name), str(item)]
        return words


def _flag(name: str) -> str:
    return _FLAGS.get(name, "--" + name.replace("_", "-"))
