"""A second dataset, which is compared with the first."""

from collections.abc import Sequence
from dataclasses import replace

from shardlens import tokenizers
from shardlens.dataset.dataset import Dataset
from shardlens.phrases import phrase


def beside(
    first: Dataset, paths: Sequence[str], tokenizer: str, eos: int | str | None = None, column: str | None = None
) -> Dataset:
    """Where its own tokenizer is neither stated nor identified, it has the first one's if that was stated or if it is
    too short to tell; and otherwise that one's end mark."""
    other = Dataset(paths, tokenizers.spec_of(tokenizer, eos=eos), None, column).readable()
    leader = first.readers[0]
    if any(member.profile for member in other.members):
        return other
    if leader.profile and (leader.stated or all(member.is_too_short_to_identify for member in other.members)):
        return replace(other, _spec=replace(leader.spec, name=leader.profile.name))
    if leader.conventions.eos is not None and all(it.conventions.eos is None for it in other.members):
        return replace(other, _spec=tokenizers.spec_of("", eos=leader.conventions.eos))
    return other


def guesses(other: Dataset, tokenizer: str) -> list[str]:
    """A warning where `beside` gave it a tokenizer that its ids are too few to refute."""
    first = other.members[0]
    if tokenizer or not (first.spec.name and all(member.is_too_short_to_identify for member in other.members)):
        return []
    guess = f"{other} is too short to show its tokenizer, and was read with {first.spec.name}. "
    return [guess + phrase("If it has another, name that with {@other_tokenizer}.")]
