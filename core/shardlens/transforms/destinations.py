"""Which inputs go into which output, and where that lies."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from functools import cached_property
from pathlib import Path

from shardlens import storage
from shardlens.dataset import blends
from shardlens.dataset.members import Member
from shardlens.dataset.splits import named_in
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.shard import Shard
from shardlens.storage import urls
from shardlens.storage.local import LocalFile
from shardlens.transforms import plan
from shardlens.transforms.plan import Place

_ELSEWHERE = "Choose an output outside it."


@frozen
class Destination:
    folder: Path
    members: list[Member]
    stem: str = ""  # of its files, unless it owns a folder
    place: Place = field(default_factory=Place)


def _real(path: str) -> str:
    return urls.address(path).rstrip("/") if storage.is_url(path) else os.path.realpath(os.path.expanduser(path))


def _require_distinct(names: Iterable[str], output: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ShardlensError(
                f"Two inputs are called {name}, so their outputs in {output} would collide.",
                "Convert them in separate runs.",
            )


@frozen
class Destinations:
    paths: Sequence[str]  # as given
    members: Sequence[Member]
    output: str

    @cached_property
    def _given(self) -> set[str]:
        return set(map(_real, blends.given_paths(self.paths)))

    def split_of(self, shard: Shard) -> str:
        """A split that the user named is a dataset like any other."""
        return "" if _real(shard.path) in self._given else shard.layout.split

    def _whole_of(self, shard: Shard) -> str:
        """The path of the dataset that a shard is, or is a split of."""
        path = shard.path.rstrip("/")
        if not self.split_of(shard):
            return path
        return urls.address(path).rpartition("/")[0] if storage.is_url(path) else os.path.dirname(os.path.abspath(path))

    @property
    def is_one_dataset(self) -> bool:
        return len({self._whole_of(member.shard) for member in self.members}) == 1

    def require_outside_inputs(self, folder: Path) -> None:
        owners = (member.shard for member in self.members if member.shard.layout.owns_folder)
        for shard in (shard for shard in owners if not storage.is_url(shard.path)):
            if Path(_real(str(folder))).is_relative_to(_real(whole := self._whole_of(shard))):
                raise ShardlensError(f"{whole} is an input, and nothing is ever written into one.", _ELSEWHERE)

    def require_one_split(self, or_else: str = "") -> None:
        """For an output that has no place for splits."""
        splits = {self.split_of(member.shard): member.shard for member in self.members}
        if len(splits) > 1:
            names, first = [name for name in splits if name], next(splits[name] for name in splits if name)
            raise ShardlensError(
                f"The inputs have splits ({', '.join(names)}), which one output would mix.",
                f"Name one split, such as {first.path}" + or_else + ".",
            )

    def notes_on(self, merged: Sequence[Member]) -> list[str]:
        shards = [member.shard for member in merged]
        if len(found := dict.fromkeys(filter(None, (shard.layout.split for shard in shards)))) > 1:
            return [f"The splits {', '.join(found)} are merged, since each was named."]
        if len(found := dict.fromkeys(filter(None, (named_in(shard.stem) for shard in shards)))) > 1:
            return [f"By their names the inputs are the splits {', '.join(found)}, and this one output mixes them."]
        return []

    def _owned(self, members: Sequence[Member], dataset: str = "") -> list[Destination]:
        """One dataset that owns its folder, or a subfolder for each split."""
        by_split, folder = defaultdict(list), plan.local_path(self.output)
        for member in members:
            by_split[self.split_of(member.shard)].append(member)
        if "" in by_split and len(by_split) > 1:
            raise ShardlensError(
                f"{by_split[''][0].shard.path} is no split, so it has no place among those of the other inputs.",
                "Name the splits that it is to be merged with, or convert it by itself.",
            )
        places = [Place(dataset, split, tuple(filter(None, by_split))) for split in by_split]
        read = {file for member in self.members for file in member.shard.files if isinstance(file, LocalFile)}
        holding = {_real(os.path.dirname(file.path)): file for file in read}
        for home in {folder / dataset, *(folder / place.subfolder for place in places)}:
            self.require_outside_inputs(home)
            if file := holding.get(_real(str(home))):
                raise ShardlensError(
                    f"{home} holds the input {storage.file_name(file.name)}, and the output needs its own folder.",
                    phrase("Give a new or empty folder with {@output}."),
                )
        return [Destination(folder, by_split[place.split], place=place) for place in places]

    def in_one_folder(self) -> list[Destination]:
        return self._owned(self.members)

    def for_writer(self, writer: Writer) -> list[Destination]:
        return self.in_one_folder() if writer.folder else self.by_prefix()

    def by_prefix(self) -> list[Destination]:
        """One output for a prefix; for a folder, one for each input, under its own name."""
        if not plan.is_folder(self.output):
            folder, stem = plan.prefix(self.output)
            self.require_one_split(", or give a folder, which ends in a slash, for an output for each")
            self.require_outside_inputs(folder)
            return [Destination(folder, list(self.members), stem)]
        return self.each_apart(lambda shard: False)

    def each_apart(self, needs_folder: Callable[[Shard], bool]) -> list[Destination]:
        """In the output folder, each under its own name."""
        folder, found, wholes = plan.local_path(self.output), [], defaultdict(list)
        self.require_outside_inputs(folder)
        for member in self.members:
            if needs_folder(member.shard):
                wholes[self._whole_of(member.shard)].append(member)
            else:
                found.append(Destination(folder, [member], member.shard.stem))
        names = [
            storage.file_name(storage.absolute(whole)) if group[0].shard.layout.owns_folder else group[0].shard.stem
            for whole, group in wholes.items()
        ]
        _require_distinct([*(item.stem for item in found), *names], self.output)
        owned = (self._owned(group, name) for name, group in zip(names, wholes.values(), strict=True))
        return [*found, *(item for splits in owned for item in splits)]
