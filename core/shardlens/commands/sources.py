"""The dataset that a reading command works on, and what its results must be read with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from shardlens import tokenizers, wording
from shardlens.arguments import SHARD, PathLike, Paths, as_dtype, as_list, as_name
from shardlens.checks.case import Case, Settings
from shardlens.checks.misreadings import probed
from shardlens.commands.registry import one_command
from shardlens.dataset import discovery
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.options import Option
from shardlens.shards.shard import Shard
from shardlens.storage.memory import remembering
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles

OneShard = Annotated[Paths, SHARD, Option(f"{SHARD.help} Where each file is signed, the URL of each.")]


def open_all(paths: Paths, tokenizer: PathLike | None, dtype: str | None, eos: int | str | None = None) -> Dataset:
    return Dataset(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), as_dtype(dtype)).readable()


def open_single(path: Paths, dtype: str | None = None) -> Dataset:
    return Dataset.glance(as_list(path), as_dtype(dtype))


@dataclass(frozen=True)
class Choice:
    """Among the shards of some paths, for a page that shows one at a time."""

    shards: list[str]
    chosen: str | None  # None for a series as a whole
    is_series: bool
    paths: Sequence[str]  # that open it


@one_command()
def choose_shard(paths: Sequence[str], wanted: str) -> Choice:
    dataset = Dataset(paths, _whole_index=False)
    if len(dataset.entries) == 1:
        return Choice([], None, False, paths)
    entries = {discovery.identity(entry.path): entry for entry in dataset.entries}
    shards, first = [entry.path for entry in entries.values()], first_shard(dataset)
    is_series = bool(first and first.layout.series)
    key = discovery.identity(wanted) if wanted else ""
    if key not in entries and is_series:
        return Choice(shards, None, True, paths)
    key = key if key in entries else discovery.identity(first.path if first else shards[0])
    chosen = entries.get(key, dataset.entries[0]).path
    named = [path for path in discovery.given_paths(paths) if discovery.identity(path) == key]  # each may be signed
    return Choice(shards, chosen, is_series, named or [chosen])


def first_shard(dataset: Dataset) -> Shard | None:
    """That can be read. No other is opened."""
    with dataset.visit():
        for entry in dataset.entries:
            with suppress(ShardlensError):
                if isinstance(shard := dataset.open(entry), Shard) and shard.stored_tokens:
                    return shard
    return None


def with_progress(dataset: Dataset, progress: Progress) -> Iterator[tuple[Member, Progress]]:
    """Each member, with its share of one progress bar."""
    before, total = 0, sum(shard.readable_tokens for shard in dataset.shards)

    def advance(done: int, _: int) -> None:
        progress(before + done, total)

    for member in dataset.members:
        yield member, advance
        before += member.shard.readable_tokens


def tokenizer_if_any(member: Member, notes: list[str]) -> Tokenizer | None:
    if member.stated is None and member.profile:
        notes.append(f"Using {member.profile.name}, identified from the ids.")
    try:
        return member.tokenizer
    except ShardlensError as error:
        notes.append(error.text + " Ids are shown without their text.")
        return None


def glanced_at(member: Member, dtype: str | None) -> tuple[Case, list[Finding]]:
    stated = member.stated if member.spec.name else None
    settings = Settings(stated, quick=True, dtype_given=dtype is not None, allows_half=True)
    return probed(member.shard, settings, installed_profiles())


@remembering(1024)  # pages ask at every click
def _outcome(member: Member, stated: Profile | None, dtype: str | None) -> tuple[Profile | None, list[Finding]]:
    case, faults = glanced_at(member, dtype)
    return case.profile, faults


def written_with(member: Member, dtype: str | None) -> Profile | None:
    """The stated tokenizer unless the ids refute it, and otherwise the identified one."""
    return _outcome(member, member.stated, dtype)[0]


def _troubles(member: Member, dtype: str | None) -> Iterator[tuple[str, str]]:
    shard = member.shard
    if shard.withheld:
        yield "withheld", shard.withheld
    elif shard.gaps or shard.extra_bytes < 0 or (shard.defects and shard.tokens is None):
        yield "damaged", f"{shard.path} is damaged, so only what can be read is counted."
    yield from ((found.code, found.message) for found in _outcome(member, member.stated, dtype)[1])


def warnings_on(dataset: Dataset, dtype: str | None) -> tuple[str, ...]:
    """Why a count may not be what it seems. Each cause is told once, of the first shard that has it."""
    by_cause: dict[str, list[tuple[Shard, str]]] = defaultdict(list)
    for member in dataset.members:
        for cause, message in _troubles(member, dtype):
            by_cause[cause].append((member.shard, message))
    warnings = []
    for (shard, message), *others in by_cause.values():
        likewise = f" Likewise {wording.count(len(others), 'more shard')}." if others else ""
        warnings.append(f"{message}{likewise} " + shard.see_why)
    return (*warnings, *dataset.left_out)
