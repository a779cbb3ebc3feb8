"""What a scan looks for, and the facts that it gathers."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from shardlens.checks.evidence.frames import Frame
from shardlens.checks.labels import scan as label_scan
from shardlens.checks.scanning import padded_holes
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array


@frozen
class Rules:
    ceiling: int  # ids from here up, and negative ones, are suspects
    allowed: tuple[int, ...]  # but for these
    eos: int | None = None
    bos: int | None = None
    packed: bool = False  # only the marks tell documents apart
    end_marks: tuple[int, ...] = ()
    frame: Frame = field(default_factory=Frame)
    harmless_runs: tuple[int, ...] = ()
    anchor: int | None = None  # cuts a stream into units that are compared for repeats
    hash_one_in: int = 0  # 0 for none
    checksum: bool = False
    labels: label_scan.Rules | None = None


class Cluster(NamedTuple):
    start: int
    stop: int
    suspects: int
    smallest: int
    largest: int


class Doubt(NamedTuple):
    """Sequences in a row whose ends the frame does not confirm."""

    first: int
    stop: int
    missed: int  # the ends that it contradicts
    met: int  # those that it confirms, where doubts were joined


@dataclass
class Facts:
    """Counts add up and lists join."""

    tokens: int = 0
    clusters: list[Cluster] = field(default_factory=list)  # of suspect ids
    suspect_ids: list[Array] = field(default_factory=list)  # a few from each part
    runs: list[tuple[int, int, int]] = field(default_factory=list)  # start, stop, id
    unmarked_padding: padded_holes.Unmarked = field(default_factory=padded_holes.Unmarked)
    documents: int = 0
    marked_documents: int = 0
    boundaries_met: int = 0
    boundaries_missed: int = 0
    doubts: list[Doubt] = field(default_factory=list)  # the largest, and those that may go on in the next part
    doubts_with_misses: int = 0
    anchors: int = 0
    doubles: Counter[str] = field(default_factory=Counter)  # of "bos" and "eos"
    first_doubles: list[tuple[str, int]] = field(default_factory=list)
    sequence_hashes: list[Array] = field(default_factory=list)  # rows of start, length, hash and what follows
    unit_hashes: list[Array] = field(default_factory=list)
    spread_hashes: list[Array] = field(default_factory=list)  # of documents chosen by position, short ones too
    spread_documents: int = 0  # that those were chosen from
    checksums: list[str] = field(default_factory=list)
    labels: label_scan.Facts = field(default_factory=label_scan.Facts)

    def absorb(self, other: "Facts") -> "Facts":
        for name, more in vars(other).items():
            vars(self)[name] += more  # in place, or joining the parts' lists would take quadratic time
        return self
