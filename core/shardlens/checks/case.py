"""Everything known so far about the shard under examination."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shardlens import wording
from shardlens.checks.scan import Facts
from shardlens.dataset.conventions import Conventions
from shardlens.findings import Action, Finding, Range
from shardlens.shards.ragged import Array
from shardlens.shards.sample import Edges, Sample
from shardlens.shards.shard import Shard
from shardlens.storage.manifest import Manifest
from shardlens.tokenizers.identification.profiles import Profile

Span = tuple[int, int]  # tokens, the end exclusive
_MOST_RANGES = 1000


@dataclass(frozen=True)
class Settings:
    stated: Profile | None = None
    vocab_size: int | None = None
    quick: bool = False
    dtype_given: bool = False
    roles: tuple[tuple[str, str], ...] = ()  # overrides, for whichever tokenizer is identified


@dataclass
class Case:
    """`shard` is corrected as faults are found, so that later steps see through the earlier ones."""

    declared: Shard
    shard: Shard
    settings: Settings
    stated: Profile | None
    manifest: Manifest | None
    sample: Sample
    edges: Edges
    profile: Profile | None = None  # the tokenizer that the ids are taken to be from
    identified: str | None = None
    conventions: Conventions = field(default_factory=Conventions)
    facts: Facts = field(default_factory=Facts)
    findings: list[Finding] = field(default_factory=list)
    claims: dict[str, list[Span]] = field(default_factory=dict)
    size_explained: bool = False

    def has(self, *codes: str) -> bool:
        return any(found.code in codes for found in self.findings)

    def claim(self, code: str, span: Span) -> None:
        """Put tokens down to one cause, so that no later finding counts them again."""
        self.claims.setdefault(code, []).append((int(span[0]), int(span[1])))

    def claimed(self, starts: Array, stops: Array | None = None) -> Array:
        """Which positions, or which ranges, touch a claim."""
        stops = starts + 1 if stops is None else stops
        spans = merged(span for spans in self.claims.values() for span in spans)
        return overlapping(spans, starts, stops)

    def report(self, found: Finding, spans: Sequence[Span] = ()) -> None:
        ranges = tuple(self.shard.range(*span) for span in spans[: 20 if self.shard.data.seeks else _MOST_RANGES])
        self.findings.append(replace(found, ranges=ranges) if ranges else found)

    def where(self, spans: Sequence[Span]) -> str:
        first: Range = self.shard.range(*spans[0])
        more = f", and {wording.count(len(spans) - 1, 'more place')}" if len(spans) > 1 else ""
        share = wording.percent(sum(stop - start for start, stop in spans), self.extent)
        return f"{first}{more} ({share} of the data)"

    @property
    def extent(self) -> int:
        """The tokens to examine: all that are stored, where the index can't be relied on to say."""
        return self.shard.stored_tokens if self.shard.tokens is None else self.shard.readable_tokens

    def repair(self, **options: str | bool) -> Action:
        own = self.profile and self.profile.family is None
        tokenizer = {"tokenizer": self.profile.name} if self.profile and own else {}
        return self.declared.action("repair", "repaired", **tokenizer, **options)


def merged(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    result: list[Span] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1] + gap:
            result[-1] = (result[-1][0], max(stop, result[-1][1]))
        else:
            result.append((start, stop))
    return result


def overlapping(spans: Sequence[Span], starts: Array, stops: Array) -> Array:
    """Which ranges overlap one of some sorted, disjoint spans."""
    edges = np.array(spans, np.int64).reshape(-1, 2)
    return np.asarray(np.searchsorted(edges[:, 0], stops) > np.searchsorted(edges[:, 1], starts, side="right"))
