"""What a trainer is told to do, and the rules by which it turns that into samples. Each trainer has a subclass."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from shardlens.dataset.passes import Span
from shardlens.errors import ShardlensError
from shardlens.findings import Finding, Severity
from shardlens.shards.shard import Shard
from shardlens.tokenizers import TokenizerSpec
from shardlens.training.blend import Blend
from shardlens.training.schedule import Schedule
from shardlens.training.settings import Settings
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.vocabulary import Vocabulary

SPLITS = TRAIN, VALID, TEST = range(3)
SPLIT_KEYS, SPLIT_TITLES = ("train", "valid", "test"), ("training", "validation", "test")
USUAL_SPLIT, _USUAL_SEED = "969, 30, 1", 1234
_MOST_SAMPLES = 1 << 44  # thousands of times the longest runs


@dataclass(frozen=True)
class Source:
    path: str  # as the launch file spells it, but for a URL's secrets
    prefix: str  # from the working folder
    shard: Shard | None = None  # None where there is no pair to open

    @property
    def index_path(self) -> str:
        return self.prefix + ".idx"

    @property
    def opened(self) -> Shard:
        if self.shard is None:
            raise ShardlensError(f"There is no pair to read at {self.path}.", "Correct the path.")
        return self.shard

    def require_sound(self, shard: Shard) -> None:
        if shard.defects:
            raise ShardlensError(f"{self.path} is broken: " + shard.defects[0].message, shard.see_why)

    @property
    def sequences(self) -> int:
        return self.shard.index.count if self.shard and self.shard.index else 0


class Prefixes(NamedTuple):
    paths: tuple[str, ...] = ()
    weights: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Draw:
    """The part of a source that goes to one split, and the samples that the trainer cuts from it."""

    source: Source
    split: int
    number: int  # of the source in its split
    sequences: Span
    asked: int | None  # samples; None for one epoch
    seq_length: int

    @cached_property
    def tokens(self) -> int:
        if not (shard := self.source.shard) or not self.sequences.size:
            return 0
        return max(0, shard.boundaries.offset(self.sequences.stop) - shard.boundaries.offset(self.sequences.start))

    @property
    def epochs(self) -> int:
        return max(1, -(-(self.asked * self.seq_length + 1) // self.tokens)) if self.asked and self.tokens else 1

    def samples_in(self, epochs: int) -> int:
        """A sample's last id is the next one's first."""
        return max(0, (epochs * self.tokens - 1) // self.seq_length)

    @property
    def samples(self) -> int:
        return self.samples_in(self.epochs)


class Cache(NamedTuple):
    """The trainer's own index files."""

    files: tuple[Path, ...]  # of a draw: the order, the table and the shuffle
    stem: str  # that the names of all its files start with
    reader: str = ""  # which versions use it, if not the modelled one


class Unmodelled(NamedTuple):
    """A setting under which the order of samples is not known."""

    option: str
    why: str  # follows the option's name
    fix: str = ""
    same_indexes: bool = False  # the trainer cuts its samples as usual, and takes them in another order


class Rival(NamedTuple):
    """Another blend that the trainer may compute from the same settings."""

    blend: Blend
    depends_on: str
    fix: str


class Consequence(NamedTuple):
    severity: Severity
    what: str  # follows the trainer's name


def seed_of(given: Settings) -> int:
    if (seed := given.number("seed", _USUAL_SEED, 0)) >= 1 << 32:
        raise given.invalid("seed", "a number of 32 bits")
    return seed


def shares_in(given: Settings, texts: Sequence[str]) -> tuple[float, ...]:
    """One for each split, from the numbers in the setting `split`."""
    shares = given.reals("split", texts)
    if not 0 < len(shares) <= len(SPLITS) or not shares[TRAIN]:
        raise given.invalid("split", "up to three shares, the first for training")
    return (*shares, 0.0, 0.0)[: len(SPLITS)]


def version_in(given: Settings, name: str) -> tuple[int, ...] | None:
    """Of a program that the launch file says nothing of, if the user has."""
    if given.has(name) and not re.match(r"\d{1,4}\.\d{1,4}(?!\d)", given.text(name)):
        raise ShardlensError(f"'{given.text(name)}' is no version for {name}.", "Give it as in 0.17 or 3.10.")
    return tuple(map(int, re.findall(r"\d+", given.text(name))[:2])) or None


def is_arm(given: Settings) -> bool:
    return given.text("cpu").lower() in ("arm", "arm64", "aarch64")


@dataclass(frozen=True, kw_only=True)
class Launch(ABC):
    name: ClassVar[str]  # as in JSON
    title: ClassVar[str]
    stale_effect: ClassVar[str]  # of reading other data by a cache
    without_validation: ClassVar[str] = ""  # what goes wrong, if anything

    start: Start
    given: Settings
    seq_length: int
    seed: int
    schedule: Schedule
    prefixes: tuple[Prefixes, ...]  # for each split
    shares: tuple[float, ...] | None  # of each source that go to each split; None where each split has its own
    sizes: tuple[int | None, ...]  # the samples that each split is asked for, where that is known
    vocabulary: Vocabulary
    findings: tuple[Finding, ...] = ()  # about the settings alone
    unmodelled: tuple[Unmodelled, ...] = ()
    notes: tuple[str, ...] = ()
    unknown_caches: str = ""  # why it is not known where they lie

    def __post_init__(self) -> None:
        if not 0 < (samples := self.schedule.samples) < _MOST_SAMPLES:
            amount = f"{samples:,} samples, over the limit of {_MOST_SAMPLES:,}" if samples else "less than one batch"
            raise ShardlensError(f"The run in {self.start.origin} takes {amount}.", "Correct its length.")
        if any("\0" in path for prefixes in self.prefixes for path in prefixes.paths):
            raise ShardlensError(f"A prefix in {self.start.origin} has a control character.", "Take it out.")

    @staticmethod
    @abstractmethod
    def is_started_by(words: Sequence[Word]) -> bool: ...

    @classmethod
    @abstractmethod
    def read(cls, start: Start) -> "Launch": ...

    @property
    def has_other_rules(self) -> bool:
        """Whether the sources may be cut and indexed otherwise than is modelled."""
        return not all(found.same_indexes for found in self.unmodelled)

    def with_tokenizer(self, name: str) -> "Launch":
        """The user's copy, in place of one that is not at hand."""
        own = replace(self.vocabulary, spec=TokenizerSpec(name), is_file=False, doubt=None)
        return replace(self, vocabulary=own) if name else self

    def draws(self, sources: Mapping[str, Source], split: int) -> list[Draw]:
        """None for a split that has no share."""
        paths = self.prefixes[split].paths if not self.shares or self.shares[split] else ()
        found = []
        for number, (path, asked) in enumerate(zip(paths, self.asked(split), strict=False)):
            count = sources[path].sequences
            sequences = Span(*self.bounds(self.shares, count)[split : split + 2]) if self.shares else Span(0, count)
            found.append(Draw(sources[path], split, number, sequences, asked, self.seq_length))
        return found

    def sized(self, sources: Mapping[str, Source]) -> "Launch":
        """With the settings that the trainer works out from the data."""
        return self

    @abstractmethod
    def bounds(self, shares: Sequence[float], sequences: int) -> list[int]:
        """Where a source is cut: the start of each split, and the end of the last."""

    @abstractmethod
    def asked(self, split: int) -> Sequence[int | None]:
        """The samples that it asks of each source."""

    def has_last_epoch_apart(self, draw: Draw) -> bool:
        return False

    @abstractmethod
    def blend(self, draws: Sequence[Draw]) -> Blend: ...

    def rival(self, draws: Sequence[Draw]) -> Rival | None:
        return None

    def blend_cache(self, draws: Sequence[Draw]) -> Cache | None:
        """The files that give each position its source and its sample."""
        return None

    @abstractmethod
    def available(self, draws: Sequence[Draw]) -> int:
        """The samples that it can draw for training."""

    def restart(self, available: int) -> int | None:
        """The position at which it starts again from the first, unless it stops when the samples run out."""
        return None

    @abstractmethod
    def cache(self, draw: Draw) -> Cache | None:
        """The files that it would use in place of building indexes, if they are all there."""

    @abstractmethod
    def refusal(self, shard: Shard) -> str | None:
        """Why it can't read a pair, as in "it has fairseq's index"."""

    @abstractmethod
    def with_too_little(self, draw: Draw) -> Consequence | None:
        """What it does with a draw too short for one sample, unless that is to repeat it."""
