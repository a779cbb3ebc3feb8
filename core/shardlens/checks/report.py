"""What a check hands back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from shardlens import findings as levels
from shardlens.dataset.skipping import Skipped
from shardlens.findings import Finding, Verdict

Outcome = Verdict | Literal["unreadable"]  # a shard that could not be read has no verdict


@dataclass(frozen=True)
class Checksum:
    """A file against one published hash."""

    file: str
    algorithm: str
    source: str  # the list, or the Hub's record
    expected: str
    actual: str
    matches: bool


@dataclass(frozen=True)
class ShardReport:
    """One shard. The counts are as its index declares, and None where nothing says."""

    path: str
    format: str
    dtype: str | None
    sequences: int | None
    documents: int | None
    tokens: int | None
    tokenizer: str | None  # identified from the ids
    verdict: Outcome
    findings: tuple[Finding, ...]
    dialect: str = ""
    data_bytes: int = 0
    weight: float | None = None  # in a blend
    error: str | None = None  # why it could not be read; this is no fault of the data
    checksums: tuple[Checksum, ...] = ()
    not_checked: tuple[str, ...] = ()  # each as "what: why"

    @staticmethod
    def unopened(path: str, verdict: Outcome, *findings: Finding, error: str | None = None) -> "ShardReport":
        report = ShardReport(path, "unknown", None, None, None, None, None, verdict, findings, error=error)
        return replace(report, not_checked=("all of it: it could not be opened",))


def status_of(verdict: Outcome, shards: Iterable[ShardReport], strict: bool) -> int:
    if any(shard.error for shard in shards):
        return 2
    return int(verdict == "broken" or (strict and verdict == "warning"))


@dataclass(frozen=True)
class CheckReport:
    shards: tuple[ShardReport, ...]
    skipped: tuple[Skipped, ...] = ()  # what the folders and globs hold besides the shards and their records
    verdict: Outcome = field(init=False)
    totals: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        verdicts = [shard.verdict for shard in self.shards]
        totals = {
            "shards": len(verdicts),
            **{name: verdicts.count(name) for name in ("ok", "warning", "broken", "unreadable")},
            "skipped": len(self.skipped),
            "sequences": sum(shard.sequences or 0 for shard in self.shards),
            "tokens": sum(shard.tokens or 0 for shard in self.shards),
        }
        object.__setattr__(self, "totals", totals)
        worst = (
            "broken" if totals["broken"] else "unreadable" if totals["unreadable"] else levels.verdict(self.findings)
        )
        object.__setattr__(self, "verdict", worst)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(found for shard in self.shards for found in shard.findings)

    def exit_status(self, strict: bool = False) -> int:
        return status_of(self.verdict, self.shards, strict)
