"""A shard as a member of a dataset: its weight, and what a sample says of its tokenizer and conventions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from shardlens import tokenizers
from shardlens.dataset import contents
from shardlens.dataset.contents import Contents
from shardlens.dataset.conventions import Conventions, observe
from shardlens.dataset.passes import Progress
from shardlens.dataset.tuning import observation
from shardlens.dataset.tuning.observation import Tuning
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards import sample
from shardlens.shards.shard import Shard
from shardlens.storage import manifest
from shardlens.storage.memory import remembering
from shardlens.tokenizers import Tokenizer, TokenizerSpec, locating
from shardlens.tokenizers.identification import ranking
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles, profile_of

_WINDOWS = 256  # 65,536 ids, which hold some dozens of documents of the usual length
_TELLING = 1024  # ids, from which a known tokenizer is all but always named


@frozen
class Member:
    """The sample is taken once, when it is first needed. A spec's roles apply even where it names no tokenizer."""

    shard: Shard
    spec: TokenizerSpec
    weight: float | None = None
    origin: int | None = None  # in a blend, the position of the path that it was found by
    known: tuple[Profile | None, Conventions] | None = None  # from a check, which has taken a larger sample

    @cached_property
    def stated(self) -> Profile | None:
        """The tokenizer that the user or the manifest names."""
        record = manifest.if_readable(self.shard.data.name)
        if self.spec.name:
            recorded = record.tokenizer if record and locating.refines(record.tokenizer, self.spec.name) else None
            return profile_of(replace(self.spec, name=recorded or self.spec.name))
        try:
            return profile_of(TokenizerSpec(record.tokenizer), download=False) if record and record.tokenizer else None
        except ShardlensError:
            return None

    @cached_property
    def _observed(self) -> tuple[Profile | None, Conventions]:
        return self.known or _observe(self.shard, self.spec, self.stated)

    @property
    def profile(self) -> Profile | None:
        """The stated tokenizer, else the identified one."""
        return self._observed[0]

    @property
    def is_too_short_to_identify(self) -> bool:
        return self.shard.readable_tokens < _TELLING

    @property
    def conventions(self) -> Conventions:
        return self._observed[1]

    @cached_property
    def contents(self) -> Contents:
        return contents.observe(self.shard, self.conventions, self.profile)

    @cached_property
    def tuning(self) -> Tuning:
        return _tuning(self.shard, self.conventions, self.profile)

    @property
    def has_examples(self) -> bool:
        """Whether a table's own columns tell its documents apart better than the marks do."""
        if not (self.shard.table and self.tuning.scheme) or self.tuning.scheme.rows_run_on:
            return False
        return self.tuning.shows_examples or not self.contents.by_marks

    def reach(self, sequence: int) -> tuple[int, int]:
        """The tokens that a sequence's text may go on in: its document's or, where only marks end those, all."""
        shard, documents = self.shard, self.shard.document_boundaries
        if self.contents.by_marks:
            return 0, shard.readable_tokens
        first, end = shard.boundaries.span(sequence)
        low, high = documents.span(min(documents.ended_by(first), documents.count - 1)) if first < end else (first, end)
        return min(low, first), min(max(high, end), shard.readable_tokens)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.profile is None:
            raise ShardlensError(
                f"No known tokenizer fits the ids of {self.shard.path}.",
                phrase("Name its tokenizer with {@tokenizer}."),
            )
        if self.profile.tokenizer:
            return self.profile.tokenizer
        # Shared where it can be, since its tables take long to build.
        loaded = self.profile.loaded() or tokenizers.load(self.profile.name)
        return loaded if loaded.roles == self.profile.roles else replace(loaded, roles=self.profile.roles)


def with_progress(members: Sequence[Member], progress: Progress) -> Iterator[tuple[Member, Progress]]:
    """Each member, with its share of one progress bar."""
    before, total = 0, sum(member.shard.readable_tokens for member in members)

    def advance(done: int, _: int) -> None:
        progress(before + done, total)

    for member in members:
        yield member, advance
        before += member.shard.readable_tokens


@remembering(8)  # each holds its sample
def _tuning(shard: Shard, conventions: Conventions, profile: Profile | None) -> Tuning:
    if not observation.is_tuning_data(shard, conventions):
        return Tuning()
    return observation.observe(shard, conventions, profile, profile.loaded() if profile else None)


@remembering(32)  # a page asks again at every click
def _observe(shard: Shard, spec: TokenizerSpec, profile: Profile | None) -> tuple[Profile | None, Conventions]:
    windows = sample.take(shard, _WINDOWS)
    if profile is None:
        best = ranking.identify(windows.usable(), installed_profiles(), False).best
        profile = best.profile if best else None
    if spec.roles and not spec.name and profile:
        profile = profile_of(replace(spec, name=profile.name))
    return profile, observe(shard, profile, windows, sample.edges(shard), spec.roles)
