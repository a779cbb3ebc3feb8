"""What is known of the shard under examination, and what a diagnosis concludes from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from shardlens import wording
from shardlens.checks.evidence.frames import Frame
from shardlens.checks.scanning.facts import Facts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Span
from shardlens.dataset.tuning.observation import Tuning
from shardlens.findings import Finding
from shardlens.frozen import frozen
from shardlens.phrases import Action
from shardlens.shards.ragged import Array
from shardlens.shards.sample import WINDOW, Edges, Sample
from shardlens.shards.shard import Shard
from shardlens.storage.manifest import Manifest
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.identification.ranking import Ranking
from shardlens.tokenizers.models import Model

_MOST_RANGES, _MOST_COSTLY_RANGES = 1000, 20  # of a finding; each takes reads of the index, which may be remote


@frozen
class Settings:
    stated: Profile | None = None
    vocab_size: int | None = None
    quick: bool = False
    dtype_given: bool = False
    roles: tuple[tuple[str, str], ...] = ()  # overrides, for whichever tokenizer is identified
    trust_index: bool = False  # the user vouches that the data lies where the index says
    allows_half: bool = False  # ids whose index can't be fetched are looked at alone; nothing may be written from them
    judges_text: bool = False  # worth the wait for the tokenizer, which is downloaded if the user named it
    model: Model | None = None
    column: str | None = None  # of ids, where the user chose one
    likely: str | None = None  # the catalogue tokenizer of the shards before, which is tried first


@frozen
class Conclusion:
    """A finding and what it explains, so that no later diagnosis reports the same fault again."""

    finding: Finding
    spans: Sequence[Span] = ()  # the tokens that it is reported at
    claims: Sequence[Span] = ()  # the tokens that it explains
    explains_size: bool = False
    replaces: str | None = None  # the code of an earlier finding that it explains
    is_new: bool = True  # if not, an earlier finding stands for it, and only what it explains is added


@frozen
class Case:
    declared: Shard
    shard: Shard  # as the probe corrected it, so that later steps see through the faults found
    settings: Settings
    candidates: Sequence[Profile]  # the user's own tokenizers
    sample: Sample
    edges: Edges
    manifest: Manifest | None = None
    stated: Profile | None = None  # by the user, or else by the shard's metadata
    profile: Profile | None = None  # the tokenizer that the ids are taken to be from
    identified: str | None = None
    ranking: Ranking | None = None  # of all the candidates
    conventions: Conventions = field(default_factory=Conventions)
    frame: Frame = field(default_factory=Frame)
    tuning: Tuning = field(default_factory=Tuning)
    facts: Facts = field(default_factory=Facts)
    findings: tuple[Finding, ...] = ()
    claims: Mapping[str, tuple[Span, ...]] = field(default_factory=dict)  # the tokens that each code explains
    unplaced: tuple[Span, ...] = ()  # those that no code explains, and that may not lie where they belong
    size_explained: bool = False

    def with_finding(self, found: Finding, *spans: Span) -> "Case":
        most = _MOST_COSTLY_RANGES if self.shard.data.seeks else _MOST_RANGES
        ranges = tuple(self.shard.range(*span) for span in spans[:most])
        return replace(self, findings=(*self.findings, replace(found, ranges=ranges or found.ranges)))

    def with_claims(self, code: str, *spans: Span) -> "Case":
        return replace(self, claims={**self.claims, code: self.claims.get(code, ()) + spans}) if spans else self

    def without_claims(self, code: str) -> "Case":
        return replace(self, claims={other: spans for other, spans in self.claims.items() if other != code})

    def has(self, *codes: str) -> bool:
        return any(found.code in codes for found in self.findings)

    @property
    def errors(self) -> list[Finding]:
        return [found for found in self.findings if found.severity == "error"]

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        """Of `profile`, if it loads."""
        download = self.settings.judges_text and self.profile is self.settings.stated
        return self.profile.loaded(download=download) if self.profile else None

    @cached_property
    def claimed_spans(self) -> list[Span]:
        return merged(span for spans in self.claims.values() for span in spans)

    def claimed(self, starts: Array, lengths: Array | int = 1) -> Array:
        """Which ranges of tokens touch a claim."""
        return overlapping(self.claimed_spans, starts, starts + lengths)

    def unclaimed(self, spans: Sequence[Span]) -> list[Span]:
        starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
        return list(compress(spans, ~self.claimed(starts, stops - starts)))

    def unclaimed_windows(self, sample: Sample) -> Sample:
        return sample.select(~self.claimed(sample.starts, WINDOW))

    def where(self, spans: Sequence[Span]) -> str:
        more = f", and {wording.count(len(spans) - 1, 'more place')}" if len(spans) > 1 else ""
        share = wording.percent(sum(span.size for span in spans), self.extent)
        return f"{self.shard.range(*spans[0])}{more} ({share} of the data)"

    @property
    def extent(self) -> int:
        """The tokens to examine: all that are stored, where the index can't be relied on to say."""
        return self.shard.stored_tokens if self.shard.tokens is None else self.shard.readable_tokens

    def _restated(self) -> dict[str, str | bool]:
        """The user's claims, so that a suggested command sees the shard as this check does."""
        profile, size = self.settings.stated or self.profile, self.settings.vocab_size
        is_needed = profile is not None and (profile.family is None or profile is self.settings.stated)
        named = {"tokenizer": profile.name if profile and is_needed else None, "vocab_size": size and str(size)}
        named["column"] = self.settings.column
        return {name: value for name, value in {**named, **dict(self.settings.roles)}.items() if value}

    def repair(self, **options: str | bool) -> Action:
        claims = {name: value for name, value in self._restated().items() if name not in ("bos", "pad")}
        if self.settings.dtype_given:
            claims["source_dtype"] = self.declared.dtype.name
        return self.declared.action("repair", "repaired", **{**claims, **options})

    def check_again(self, **options: str | None) -> Action:
        """With some claims corrected, or with None left out."""
        given = {"dtype": self.declared.dtype.name if self.settings.dtype_given else None}
        claims = {**self._restated(), **given, **options}
        return Action("check", self.declared.path, {name: value for name, value in claims.items() if value})


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start <= result[-1].stop:
            result[-1] = Span(result[-1].start, max(span.stop, result[-1].stop))
        else:
            result.append(span)
    return result


def overlapping(spans: Sequence[Span], starts: Array, stops: Array) -> Array:
    """Which ranges overlap one of some sorted, disjoint spans."""
    edges = np.array(spans, np.int64).reshape(-1, 2)
    return np.asarray(np.searchsorted(edges[:, 0], stops) > np.searchsorted(edges[:, 1], starts, side="right"))
