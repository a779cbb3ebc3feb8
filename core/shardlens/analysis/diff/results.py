"""What `diff` hands back."""

from dataclasses import dataclass, field
from typing import Literal

from shardlens.analysis.excerpts import Excerpt

Relation = Literal["same-ids", "same-documents", "same-text", "different"]


@dataclass(frozen=True)
class Quoted:
    path: str
    document: int  # in that shard
    text: str
    parts: Excerpt = field(repr=False)  # before, at and after the difference


@dataclass(frozen=True)
class FirstDifference:
    document: int  # counted through all the shards
    a: Quoted | None  # None where that side has ended
    b: Quoted | None


@dataclass(frozen=True)
class Side:
    path: str
    tokenizer: str | None
    sequences: int
    documents: int | None  # None where they did not have to be counted
    tokens: int
    examples: tuple[Quoted, ...]  # of the documents that only it has


@dataclass(frozen=True)
class Diff:
    relation: Relation
    summary: str  # with any systematic difference
    only_a: int
    only_b: int
    first_difference: FirstDifference | None
    a: Side
    b: Side
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # the notes that put the result in doubt
