"""A command with the values from a form: all that a page's result depends on, beside the files themselves."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from shardlens.arguments import as_list
from shardlens.commands.registry import one_command
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError
from shardlens.hosting.stamps import stamp, stamp_of_run
from shardlens.jobs.anchoring import anchored
from shardlens.options import Command, Option

_ROLES = ("bos", "eos", "pad")
_NO_PART_OF_A_RESULT = ("workers", "overwrite")


@dataclass(frozen=True)
class Call:
    command: Command
    values: Mapping[str, Any]  # with whole paths, so that what is shown of them holds in any folder

    @staticmethod
    def of(command: Command, given: Mapping[str, Any], folder: str | None = None) -> "Call":
        return Call(command, anchored(command, given, folder or os.getcwd()))

    def given(self, **more: Any) -> "Call":
        """With values that no form has a field for."""
        return Call(self.command, {**self.values, **more})

    def _files(self, outputs: bool) -> dict[Option, list[str]]:
        naming = (it for it in self.command.settable if it.is_path or it.kind == "tokenizer")
        return {it: as_list(self.values[it.name]) for it in naming if self.values[it.name] and it.is_output == outputs}

    @property
    def paths(self) -> list[str]:
        """Of the data that it reads, or else of its tokenizers."""
        read = self._files(outputs=False)
        data = [path for option, paths in read.items() if option.is_path for path in paths]
        return data or [name for names in read.values() for name in names]

    @property
    def claims_on_output(self) -> dict[str, Any]:
        """As `check` takes them. The ids keep their tokenizer and marks, unless the call has a target."""
        if "target" in self.values:
            return {"tokenizer": self.values["target"]} | {role: self.values[f"target_{role}"] for role in _ROLES}
        kept = ("tokenizer", "vocab_size", *_ROLES)
        return {
            it.name: self.values[it.name] for it in self.command.settable if it.name in kept and (it.claim or it.kind)
        }

    @property
    def is_local(self) -> bool:
        return not any("://" in path for path in self.paths)  # also inside a blend

    @property
    def key(self) -> Hashable:
        return self.command.name, *(item for item in self.values.items() if item[0] not in _NO_PART_OF_A_RESULT)

    @one_command()
    def stamp(self, outputs: bool = False) -> Hashable:
        """Of the files that it reads, or of the place where it writes."""
        files = self._files(outputs).items()
        return tuple(stamp_of_run(self.values) if it.kind == "launch" else stamp(it, paths) for it, paths in files)

    def run(self, **more: Any) -> Any:
        """`progress` is passed on only to a command that takes it."""
        taken = {name: value for name, value in more.items() if any(it.name == name for it in self.command.options)}
        return self.command.function(**{**self.values, **taken})

    def outcome(self, progress: Progress) -> "Outcome":
        """Of a run that writes. The stamps are taken after it, since its output may lie among its inputs."""
        result, refusal = None, None
        try:
            result = self.run(progress=progress)
        except ShardlensError as error:
            refusal = error
        return Outcome(result, refusal, bool(self.values.get("overwrite")), (self.stamp(), self.stamp(outputs=True)))


@dataclass(frozen=True)
class Outcome:
    result: Any
    error: ShardlensError | None
    overwrite: bool
    stamps: Hashable

    def holds_for(self, call: Call) -> bool:
        """A refusal may be for the lack of consent, which a result doesn't depend on."""
        is_asked_alike = self.error is None or self.overwrite == bool(call.values.get("overwrite"))
        return is_asked_alike and self.stamps == (call.stamp(), call.stamp(outputs=True))
