"""The command that starts a trainer, with all that is known around it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.training.settings import Settings, key_of, offer
from shardlens.training.shell.files import load as text_of
from shardlens.training.shell.state import split_setting
from shardlens.training.shell.words import Doubt, Invocation, Script, Word

_MOUNTS = re.compile(r"-[vB]|--(container-mounts|volume|bind)")  # the flags of Docker, Apptainer and Slurm's Pyxis


@dataclass(frozen=True)
class Start:
    words: tuple[Word, ...]
    origin: str  # as in "train.sh"
    folders: tuple[str, ...]  # in which a relative path is tried, in order; "" is the working folder
    stated: Mapping[str, str]  # by the user
    script: Script = field(default_factory=lambda: Script(()))
    invocation: Invocation = field(default_factory=lambda: Invocation((), ""))
    files: list[str] = field(default_factory=list)  # that have been read for it

    @cached_property
    def _mounts(self) -> dict[str, str]:
        """By its folder in the container, each one outside."""
        texts = [piece for word in self.words if not word.doubt for piece in word.text.split("=", 1)]
        lists = (value for flag, value in pairwise(texts) if _MOUNTS.fullmatch(flag))
        pairs = (mount.split(":") for mounts in lists for mount in mounts.split(","))
        return {os.path.normpath(pair[1]): pair[0] for pair in pairs if len(pair) > 1}

    def _outside(self, path: str) -> str | None:
        inside = max((it for it in self._mounts if f"{path}/".startswith(f"{it}/")), key=len, default=None)
        return inside and self._mounts[inside] + path.removeprefix(inside)

    def locate(self, path: str, endings: Sequence[str] = ("",)) -> str:
        """Where it is with one of these endings, or else where the trainer will look."""
        places = [storage.joined(folder, path) for folder in self.folders]
        places = [*filter(None, map(self._outside, places)), *places]
        return next((place for place in places if any(os.path.lexists(place + end) for end in endings)), places[0])

    def _whole(self, path: str) -> str:
        return os.path.abspath(storage.joined(self.folders[0], path))

    def maker_of(self, prefix: str) -> Doubt | None:
        """If the script itself would copy, write or remove what lies at a prefix."""
        whole = self._whole(prefix)
        made = (
            word.doubt for path, word in self.script.written.items() if re.match(rf"{re.escape(path)}([/_]|$)", whole)
        )
        return next(filter(None, made), None)

    def read(self, path: str) -> str:
        if written := self.script.written.get(self._whole(path)):
            if written.doubt:
                fix = (
                    offer(written.doubt.name) if written.doubt.name else "Make the file first, and take that step out."
                )
                raise ShardlensError(f"What {path} will hold is not known: {written.doubt.reason}.", fix)
            return written.text
        self.files.append(place := storage.require(self.locate(path)).name)
        return text_of(os.path.expanduser(place))

    def settings(
        self, values: Mapping[str, Sequence[Word]], spelled: Callable[[str], str] = str, unset: Sequence[Doubt] = ()
    ) -> Settings:
        """With what the user states in place of the trainer's own. An empty value takes one away."""
        stated = {
            key_of(name): list(map(Word, split_setting(value)))
            for name, value in self.stated.items()
            if name not in self.script.used
        }
        kept = {name: words for name, words in {**values, **stated}.items() if stated.get(name, True)}
        return Settings(kept, self.origin, spelled, unset)
