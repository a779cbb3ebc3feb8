"""What `preflight` and `step` hand back. It imports none of the rest of its folder, which is slow to load."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

from shardlens import findings as levels
from shardlens.checks.report import CheckReport, Outcome, ShardReport, status_of
from shardlens.findings import Finding
from shardlens.shards.ragged import Array

MOST_EPOCHS = 4  # up to about here, repeated text is worth nearly as much as new text
# What a kind weighs at least, and what it gains with the whole sample. A rare script is often sound.
_WEIGHTS = {
    "damage": (1, 1),
    "filler": (0.5, 1),
    "repetition": (0.3, 1),
    "rare-script": (0.1, 0.5),
    "rare-tokens": (0, 0.4),
}


def is_about_the_runs_mark(found: Finding) -> bool:
    return found.code == "end-mark-mismatch" and "model" not in found.evidence


@dataclass(frozen=True)
class Share:
    """A source's part in the training. One that could not be opened has no tokens."""

    path: str  # as the launch file spells it
    weight: float
    train_tokens: int
    valid_tokens: int
    samples: int
    epochs: float | None  # an average, since epochs are shuffled together


@dataclass(frozen=True)
class HeldOut:
    path: str
    valid_tokens: int


@dataclass(frozen=True)
class Preflight:
    trainer: str
    verdict: Outcome = field(init=False)
    seq_length: int
    global_batch_size: int  # of the last iteration
    iterations: int
    samples: int
    tokens: int  # that are trained on
    tokenizer: str | None
    vocab_size: int | None  # with the trainer's padding
    sources: tuple[Share, ...]
    valid_only_sources: tuple[HeldOut, ...]
    findings: tuple[Finding, ...]  # of the run as a whole
    shards: tuple[ShardReport, ...]
    not_checked: tuple[str, ...]  # each as "what: why"
    notes: tuple[str, ...]  # what the reading of the launch file rests on
    trainer_title: str = field(repr=False)

    def __post_init__(self) -> None:
        of_shards = CheckReport(self.shards)
        whole = levels.verdict((*self.findings, *of_shards.findings))
        is_open = of_shards.verdict == "unreadable" and whole != "broken"
        object.__setattr__(self, "verdict", "unreadable" if is_open else whole)

    @property
    def faulty_shards(self) -> list[ShardReport]:
        """Without their notes, and without what a finding of the run stands for."""

        def is_own(found: Finding) -> bool:
            return found.severity != "note" and not is_about_the_runs_mark(found)

        shards = (replace(shard, findings=tuple(filter(is_own, shard.findings))) for shard in self.shards)
        return [shard for shard in shards if shard.findings or shard.error]

    def exit_status(self, strict: bool = False) -> int:
        return status_of(self.verdict, self.shards, strict)


@dataclass(frozen=True)
class Piece:
    """A stretch of one sequence."""

    sequence: int
    offset: int
    tokens: int


@dataclass(frozen=True)
class Oddity:
    kind: str
    message: str
    share: float  # of the sample
    offset: int = 0  # in its ids, at or a little before which it starts
    rarity: float = field(default=1, repr=False)  # from 0, for what the run nearly reads as a rule

    @property
    def weight(self) -> float:
        least, gain = _WEIGHTS[self.kind]
        return least + gain * self.share * self.rarity


@dataclass(frozen=True, eq=False)
class Sample:
    source: str  # as the launch file spells it
    documents: tuple[int, ...]  # one for each piece
    pieces: tuple[Piece, ...]
    ids: Array  # the inputs, and the last label
    text: str | None
    unusual: tuple[Oddity, ...]  # the weightiest first
    path: str = field(repr=False)  # that opens the source
    odd_from: int = field(repr=False)  # in the text: where the weightiest oddity starts

    @property
    def text_or_ids(self) -> str:
        return " ".join(map(str, self.ids.tolist())) if self.text is None else self.text

    @property
    def telling_pieces(self) -> list[tuple[Piece, int]]:
        """With their documents: the one in which it turns odd, and then the longest."""
        ends = accumulate(piece.tokens for piece in self.pieces)
        odd = (
            next(it for it, end in zip(self.pieces, ends, strict=True) if end > self.unusual[0].offset)
            if self.unusual
            else None
        )
        return sorted(zip(self.pieces, self.documents, strict=True), key=lambda it: (it[0] is not odd, -it[0].tokens))

    @property
    def oddness(self) -> float:
        return self.unusual[0].weight if self.unusual else 0


@dataclass(frozen=True)
class Step:
    iteration: int
    samples: tuple[Sample, ...]  # in the order of the global batch

    @property
    def unusual_first(self) -> list[tuple[int, Sample]]:
        """With their places in the batch."""
        return sorted(enumerate(self.samples), key=lambda item: -item[1].oddness)


@dataclass(frozen=True)
class Occurrence:
    iteration: int
    sample: int  # its place in the batch
    source: str
    document: int
    sequence: int
    offset: int  # in tokens, from the start of the sequence
    whole: bool  # if not, the rest of the text is in another sample


@dataclass(frozen=True)
class Steps:
    iterations: tuple[int, ...]  # that were asked for, or that train on the text
    steps: tuple[Step, ...]  # none for a text
    occurrences: tuple[Occurrence, ...]  # of a text
    tokenizer: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]  # the notes on why the trainer may do otherwise
