"""The dataset that a reading command works on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from shardlens import tokenizers
from shardlens.arguments import SHARD, PathLike, Paths, as_dtype, as_list, as_name
from shardlens.commands.registry import one_command
from shardlens.dataset import blends, discovery
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.shards.shard import Shard
from shardlens.tokenizers import Tokenizer

OneShard = Annotated[Paths, SHARD, Option(f"{SHARD.help} Where each file is signed, the URL of each.")]


def open_all(
    paths: Paths, tokenizer: PathLike | None, dtype: str | None, eos: int | str | None = None, column: str | None = None
) -> Dataset:
    return Dataset(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), as_dtype(dtype), column).readable()


def open_single(path: Paths, dtype: str | None = None, column: str | None = None) -> Dataset:
    """For a look at a few sequences, which should not cost the download of a whole index."""
    return Dataset(as_list(path), _dtype=as_dtype(dtype), _column=column, _whole_index=False).single()


@dataclass(frozen=True)
class Choice:
    """Among the shards of some paths, for a page that shows one at a time."""

    shards: list[str]
    chosen: str | None  # None for a series as a whole
    is_series: bool
    paths: Sequence[str]  # that open it
    sequel: Sequence[str] = ()


@one_command()
def choose_shard(paths: Sequence[str], wanted: str) -> Choice:
    dataset = Dataset(paths, _whole_index=False)
    if len(dataset.opener.entries) == 1:
        return Choice([], None, False, paths)
    entries = {discovery.identity(entry.path): entry for entry in dataset.opener.entries}
    shards, first = [entry.path for entry in entries.values()], first_shard(dataset)
    is_series = bool(first and first.layout.series)
    key = discovery.identity(wanted) if wanted else ""
    if key not in entries and is_series:
        return Choice(shards, None, True, paths)
    key = key if key in entries else discovery.identity(first.path if first else shards[0])
    chosen = entries.get(key, dataset.opener.entries[0]).path
    named = [path for path in blends.given_paths(paths) if discovery.identity(path) == key]  # each may be signed
    sequel = shards[shards.index(chosen) + 1 :][:1] if is_series else []  # its documents go on there
    return Choice(shards, chosen, is_series, named or [chosen], sequel)


def first_shard(dataset: Dataset) -> Shard | None:
    """That can be read. No other is opened."""
    with dataset.opener.visit():
        for entry in dataset.opener.entries:
            with suppress(ShardlensError):
                if isinstance(shard := dataset.opener.open(entry), Shard) and shard.stored_tokens:
                    return shard
    return None


def tokenizer_notes(datasets: Sequence[Dataset]) -> list[str]:
    named = ((it, {m.profile.name for m in it.members if m.profile and not m.stated}) for it in datasets)
    return [f"Reading {it} with {', '.join(sorted(names))}, identified from the ids." for it, names in named if names]


def tokenizer_if_any(member: Member, notes: list[str]) -> Tokenizer | None:
    if member.stated is None and member.profile:
        notes.append(f"Using {member.profile.name}, identified from the ids.")
    try:
        return member.tokenizer
    except ShardlensError as error:
        notes.append(error.text + " Ids are shown without their text.")
        return None
