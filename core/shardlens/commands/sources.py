"""The dataset that a reading command works on."""

from collections.abc import Iterator
from typing import Annotated

from shardlens import tokenizers
from shardlens.arguments import SHARD, PathLike, Paths, as_dtype, as_list, as_name
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.tokenizers import Tokenizer

OneShard = Annotated[Paths, SHARD, Option(f"{SHARD.help} Where each file is signed, the URL of each.")]


def open_all(paths: Paths, tokenizer: PathLike | None, dtype: str | None, eos: int | str | None = None) -> Dataset:
    return Dataset(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), as_dtype(dtype)).readable()


def open_single(path: Paths, dtype: str | None = None) -> Dataset:
    return Dataset.glance(as_list(path), as_dtype(dtype))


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
    if member.shard.withheld:
        notes.append(member.shard.withheld)
    elif member.shard.readable_tokens != member.shard.tokens:
        notes.append(f"{member.shard.path} is damaged, so only what can be read is counted. " + member.shard.see_why)
    try:
        return member.tokenizer
    except ShardlensError as error:
        notes.append(error.text + " Ids are shown without their text.")
        return None
