"""The command that starts a trainer, with all that is known around it."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.training.settings import Settings, key_of, unresolved
from shardlens.training.shell.words import Doubt, Script, Word

_LARGEST_FILE = 1 << 24  # bytes; a list of 100,000 prefixes takes less


@dataclass(frozen=True)
class Start:
    words: tuple[Word, ...]
    origin: str  # as in "train.sh"
    folders: tuple[str, ...]  # in which a relative path is tried, in order; "" is the working folder
    stated: Mapping[str, str]  # by the user
    script: Script = field(default_factory=lambda: Script(()))
    files: list[str] = field(default_factory=list)  # that have been read for it

    def locate(self, path: str, endings: Sequence[str] = ("",)) -> str:
        """Where it is with one of these endings, or else where the trainer will look."""
        places = [storage.joined(folder, path) for folder in self.folders]
        return next((place for place in places if any(os.path.lexists(place + end) for end in endings)), places[0])

    def read(self, path: str) -> str:
        if written := self.script.written.get(path):
            if written.doubt:
                raise unresolved(f"What {self.origin} writes to {path}", written.doubt, "NAME")
            return written.text
        file = storage.require(self.locate(path))
        if file.size > _LARGEST_FILE:
            raise ShardlensError(
                f"{path} has {wording.size(file.size)}, over the limit of {wording.size(_LARGEST_FILE)} for settings.",
                "Check the path.",
            )
        self.files.append(file.name)
        return Path(file.name).read_text(encoding="utf-8-sig", errors="surrogateescape")

    def settings(
        self, values: Mapping[str, Sequence[Word]], spelled: Callable[[str], str] = str, unset: Sequence[Doubt] = ()
    ) -> Settings:
        """With what the user states in place of the trainer's own. An empty value takes one away."""
        stated = {key_of(name): _words(value) for name, value in self.stated.items() if name not in self.script.used}
        kept = {name: words for name, words in {**values, **stated}.items() if stated.get(name, True)}
        return Settings(kept, self.origin, spelled, unset)


def _words(value: str) -> list[Word]:
    try:
        return list(map(Word, shlex.split(value)))
    except ValueError:  # a lone quote is part of a name
        return [Word(value)]
