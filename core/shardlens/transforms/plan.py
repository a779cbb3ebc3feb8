"""What a command will write, settled before any of it is."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import xxhash

from shardlens import storage, tokenizers
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress
from shardlens.errors import ShardlensError
from shardlens.formats import WRITERS
from shardlens.formats.staged import Carried, Writer
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source
from shardlens.storage.local import LocalFile
from shardlens.tokenizers import Tokenizer, locating
from shardlens.transforms.packers import Packer

SOURCE_TOKENIZER = "source_tokenizer"  # among the settings
_SIGNATURE_VERSION = 2
_EXTENSIONS = {extension for writer in WRITERS.values() for extension in writer.extensions}


@frozen
class Task:
    """The work on one input. Its parts say where they lie in it, so a job can go on from any position."""

    parts: Callable[[int], Iterable[Any]]  # of about so many tokens or bytes
    work: Callable[[Any], Batch]


class Preparation(Protocol):
    """Work that must be done before an output's tasks are known."""

    def tasks(self, scratch: Path, pool: Pool, progress: Progress) -> Iterable[Task]:
        """`scratch` is seen by the workers, and is kept for a run that resumes. The tasks have the rest of the size."""

    def rehearse(self, pool: Pool, progress: Progress) -> Counter[str]:
        """What the run will count, with nothing written."""


@frozen
class Inspection:
    verdict: str
    notes: Sequence[str]


@frozen
class Place:
    """Where an output lies that owns a folder."""

    dataset: str = ""  # the subfolder of the whole dataset, where a run writes several
    split: str = ""
    splits: tuple[str, ...] = ()  # all of that dataset's

    @property
    def subfolder(self) -> Path:
        return Path(self.dataset, self.split)

    @property
    def is_last(self) -> bool:
        """The last split answers for what lies above them all."""
        return self.splits[-1:] in ((), (self.split,))


@frozen
class Output:
    """One stream of work, which becomes one shard, a numbered series, or the files of a folder."""

    folder: Path
    writer: Writer
    dtype: Dtype
    packer: Packer
    tasks: Callable[[], Iterable[Task]]
    part_size: int
    settings: Mapping[str, Any]  # with the inputs and the tokenizer, all that decides the bytes
    tokenizer: Mapping[str, Any] | None = None
    members: Sequence[Member] = ()  # the inputs that are shards
    texts: Sequence[Source] = ()  # those that are text
    own_size: int | None = None  # of all the parts, where that is not the inputs' size
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of the settings; None where none is given
    carried: Carried = field(default_factory=Carried)
    records_documents: bool = True
    text_file: str | None = None
    supersedes: Sequence[str] = ()  # volumes that an earlier run may have written with this one, and this run doesn't
    adopts: Callable[[Shard], bool] | None = None  # whether another tool's pair is this output; a broken one is redone
    may_skip_most: bool = False
    share_kept: Callable[[int], float] | None = None  # where only the work shows it: of its tokens; may refuse them
    inspect: Callable[[Path, Pool], Inspection] | None = None  # of a file; may forbid publishing it
    place: Place = field(default_factory=Place)
    preparation: Preparation | None = None  # whose tasks are run, in place of `tasks`

    @property
    def home(self) -> Path:
        """The folder that its files lie in."""
        return self.folder / self.place.subfolder

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def path_of(self, volume: str, folder: Path | None = None) -> Path:
        """What to open a volume by, in the output's folder or in another."""
        folder = folder or self.folder
        return folder / (self.place.subfolder if self.writer.folder else volume + self.writer.extensions[-1])

    @property
    def shared_files(self) -> dict[Path, bytes]:
        """What it writes for all the splits, with the content."""
        layout, place = self.writer.folder, self.place
        if not (layout and layout.split_list and place.splits and place.is_last):
            return {}
        return {self.folder / place.dataset / layout.split_list: layout.list_splits(place.splits)}

    @property
    def inputs(self) -> list[Source]:
        return [*(file for member in self.members for file in member.shard.files), *self.texts]

    @property
    def size(self) -> int:
        of_inputs = sum(member.shard.readable_tokens for member in self.members) + sum(file.size for file in self.texts)
        return of_inputs if self.own_size is None else self.own_size

    def as_signed(self, engines: Mapping[str, str] | None = None) -> "Output":
        """Without its tokenizers' commits, since their hashes and marks decide the ids. `engines` replaces, by
        a tokenizer's hash, the engine that is named for it."""

        def signed(tokenizer: Mapping[str, Any]) -> dict[str, Any]:
            engine = (engines or {}).get(tokenizer.get("hash", ""))
            kept = {key: value for key, value in tokenizer.items() if key not in ("repository", "commit")}
            return kept | ({"engine": engine} if engine else {})

        source = {key: signed(value) for key, value in self.settings.items() if key == SOURCE_TOKENIZER}
        return replace(self, tokenizer=self.tokenizer and signed(self.tokenizer), settings={**self.settings, **source})

    @cached_property
    def signature(self) -> str:
        """Manifests store this, so the names are fixed. Settings at their defaults are left out, so that a new
        option doesn't disown what was written without it."""
        signed = self.as_signed()
        return digest(
            {
                "version": _SIGNATURE_VERSION,
                "format": self.writer.name,
                "carried": [*self.carried.columns, *self.carried.fields],
                "dtype": self.dtype.name,
                "packing": self.packer.settings,
                "settings": {
                    name: value for name, value in signed.settings.items() if value != self.defaults.get(name)
                },
                "tokenizer": signed.tokenizer,
                "sources": list(map(describe, self.inputs)),
            }
            | ({"splits": self.place.splits} if self.place.splits else {})
        )


@frozen
class Plan:
    outputs: Sequence[Output]
    unit: str  # of the progress bar: "tokens" or "bytes"
    notes: Sequence[str] = ()
    tokenizers: Sequence[Tokenizer] = ()
    check_result: bool = False
    is_exact: bool = True  # False where the run's own check of the sources may change it
    prepare: Callable[[bool, float | None], None] = field(default=lambda overwrite, asked: None)  # before the work
    deliver: Callable[[Sequence[Path]], Sequence[str]] = field(default=lambda files: ())  # after it; returns notes

    @property
    def folder(self) -> Path:
        """Of all its outputs."""
        return self.outputs[0].folder

    @property
    def is_one_whole(self) -> bool:
        """Whether its outputs are made of the same input, as two splits or two keys are, and so used together."""
        first, last = self.outputs[0], self.outputs[-1]
        return first is last or (bool(first.inputs) and first.inputs == last.inputs)

    @property
    def appears_at_once(self) -> bool:
        return self.is_one_whole or any(output.place.splits for output in self.outputs)


def digest(values: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())


def describe(source: Source) -> dict[str, Any]:
    if isinstance(source, LocalFile):
        return {"path": source.path, "bytes": source.size, "modified_ns": source.modified}
    return {"path": source.name, "bytes": source.size, "version": source.version}


def describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    roles = {
        role: token for role in ("bos", "eos", "pad", "unk") if (token := getattr(tokenizer.roles, role)) is not None
    }
    name, commit = locating.portable(tokenizer.name), tokenizers.commit_of(tokenizer)
    return {
        "name": name,
        "hash": tokenizer.engine.digest,
        "engine": tokenizer.bulk_engine,
        "size": tokenizer.size,
        **roles,
        **({"repository": tokenizers.repository_of(tokenizer), "commit": commit} if commit else {}),
    }


def local_path(output: str) -> Path:
    if not output.strip() or storage.is_url(output) or "\0" in output:
        raise ShardlensError(
            "The output must be a path on this machine.",
            phrase("Give one with {@output}, and upload the result afterwards."),
        )
    path = Path(os.path.expanduser(output))
    return path.absolute() if str(path).startswith("~") else path  # `Path` drops the ./ that kept it from meaning home


def is_folder(output: str) -> bool:
    return output.endswith(("/", "/.")) or local_path(output).is_dir()


def prefix(output: str) -> tuple[Path, str]:
    """The folder and the name without an extension."""
    path = local_path(output)
    return path.parent, path.stem if path.suffix.lower() in _EXTENSIONS else path.name
