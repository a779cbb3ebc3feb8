"""Encode the same texts with two tokenizers, a part at a time, and tally how they differ."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shardlens.dataset import parts
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import document_texts
from shardlens.dataset.passes import Pass, Pool, Progress
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.shards.ragged import Array, Ragged
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.comparison import differences, round_trips, special_tokens
from shardlens.tokenizers.comparison.round_trips import Loss
from shardlens.tokenizers.comparison.vocabularies import Vocabularies

_PART_TOKENS = 1 << 19
_EXAMPLES_PER_CAUSE = 5
_CHARTED = 3000
_LONGEST_SPAN, _LONGEST_TEXT = 40, 300  # of an example, which should fit a screen
_OF_VOCABULARIES = ("other vocabulary", "same pieces, other ids")
# Where conversions of one tokenizer are known to part: spaces, digits, case and composed characters.
_PROBES = ("one two", " one", "one  two", "one\n\ttwo", "one  12345", "One ﬁne cafe\u0301")


class Texts(NamedTuple):
    size: int
    read: Callable[[], Sequence[str]]
    file: str = ""  # whose lines they are


@dataclass(frozen=True)
class Example:
    """`a` and `b` are the ids of the smallest span outside which the two agree."""

    line: int
    cause: str
    a: tuple[int, ...]
    b: tuple[int, ...]
    pieces_a: tuple[str, ...]
    pieces_b: tuple[str, ...]
    text: str
    file: str = ""

    @property
    def spans(self) -> tuple[str, str]:
        """The pieces under A and under B, for people: spaces show, since they are often all that differs."""
        a, b = ("|".join(pieces).replace(" ", "␣") or "(nothing)" for pieces in (self.pieces_a, self.pieces_b))
        return a, b


@dataclass
class Tally:
    seen: int = 0  # of the last file, blank lines too, for the line numbers
    file: str = ""
    counts: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    examples: list[Example] = field(default_factory=list)
    token_counts: list[tuple[int, int]] = field(default_factory=list)
    losses: dict[str, list[Loss]] = field(default_factory=lambda: {"a": [], "b": []})

    def absorb(self, other: "Tally") -> "Tally":
        self.seen, self.file = self.seen if other.file == self.file else 0, other.file
        for example in other.examples:
            if sum(known.cause == example.cause for known in self.examples) < _EXAMPLES_PER_CAUSE:
                self.examples.append(replace(example, line=example.line + self.seen, file=self.file))
        for side, losses in other.losses.items():
            placed = [replace(loss, line=loss.line + self.seen, file=self.file) for loss in losses]
            self.losses[side] = round_trips.merged(self.losses[side], placed)
        self.seen += other.seen
        self.counts.update(other.counts)
        self.causes.update(other.causes)
        self.token_counts += other.token_counts[: _CHARTED - len(self.token_counts)]
        return self


def _equal_rows(a: Ragged, b: Ragged) -> Array:
    equal = a.lengths == b.lengths
    rows = np.flatnonzero(equal)
    a, b = (a, b) if equal.all() else (a.take(rows), b.take(rows))
    equal[rows[a.rows_with(a.values != b.values)]] = False
    return np.asarray(equal)


def _example(line: int, cause: str, text: str, a: list[int], b: list[int], pair: Vocabularies) -> Example:
    ours, theirs = [pair.a.pieces[token] for token in a], [pair.b.pieces[token] for token in b]
    is_of_spaces = cause in (special_tokens.AFTER, special_tokens.BEFORE)  # then the ids may differ throughout
    here, there = differences.differing_span(ours, theirs) if is_of_spaces else differences.differing_span(a, b)
    groups = differences.aligned(ours, theirs)
    # A long line may differ in many places; the first is enough to show.
    unequal = [g for g in groups if ours[g.a] != theirs[g.b]] or [g for g in groups if a[g.a] != b[g.b]]
    if unequal and cause in ("another split", *_OF_VOCABULARIES):
        here, there = unequal[0].a, unequal[0].b
    first, second = tuple(a[here][:_LONGEST_SPAN]), tuple(b[there][:_LONGEST_SPAN])
    return Example(
        line,
        cause,
        first,
        second,
        tuple(map(pair.a.spelling, first)),
        tuple(map(pair.b.spelling, second)),
        text[:_LONGEST_TEXT],
    )


def _causes(
    pair: Vocabularies, scores: Sequence[float] | None, texts: Sequence[str], a: Ragged, b: Ragged, rows: list[int]
) -> dict[str, list[int]]:
    """The rows that differ, by cause."""
    by_cause: dict[str, list[int]] = {}
    specials, relation = pair.special_tokens, pair.relation
    renumbered = None if relation == "identical" else _equal_rows(Ragged(pair.in_b[a.values], a.offsets), b)
    for row in rows:
        spelled = relation != "different" and specials.pattern.search(texts[row])
        cause = specials.cause(a[row], b[row]) if spelled else None
        if cause is None and renumbered is not None:
            cause = "same pieces, other ids" if renumbered[row] else "other vocabulary"
        elif cause is None:
            ours, theirs = a[row].tolist(), b[row].tolist()
            tie = scores is not None and differences.is_tie(ours, theirs, pair.a, scores)
            cause = "ambiguous" if tie else differences.cause(ours, theirs, pair.a)
        by_cause.setdefault(cause, []).append(row)
    return by_cause


def _tally(pair: Vocabularies, scores: Sequence[float] | None, parse_specials: bool, part: Texts) -> Tally:
    every = part.read()
    numbers = [number for number, text in enumerate(every, 1) if text and not text.isspace()]
    texts = [every[number - 1] for number in numbers]
    a, b = pair.a.encode(texts, parse_specials), pair.b.encode(texts, parse_specials)
    tally = Tally(
        len(every),
        part.file,
        token_counts=list(zip(a.lengths[:_CHARTED].tolist(), b.lengths[:_CHARTED].tolist(), strict=True)),
    )
    identical = _equal_rows(a, b)
    tally.counts.update(lines=len(texts), identical=int(identical.sum()), bytes=len("".join(texts).encode()))
    for side, tokenizer, encoded in (("a", pair.a, a), ("b", pair.b, b)):
        tally.counts[f"tokens_{side}"] = len(encoded.values)
        tally.losses[side] = round_trips.losses(texts, numbers, encoded, tokenizer)
    by_cause = _causes(pair, scores, texts, a, b, np.flatnonzero(~identical).tolist())
    tally.counts["ambiguous"] = len(by_cause.pop("ambiguous", []))
    for cause, rows in by_cause.items():
        tally.causes[cause] = len(rows)
        tally.examples += [
            _example(numbers[r], cause, texts[r], a[r].tolist(), b[r].tolist(), pair)
            for r in rows[:_EXAMPLES_PER_CAUSE]
        ]
    return tally


def tally(
    pair: Vocabularies, texts: Iterable[Texts], total: int, pool: Pool, progress: Progress, parse_specials: bool
) -> Tally:
    scores = pair.a.engine.scores() if pair.relation == "identical" else None
    return Pass(partial(_tally, pair, scores, parse_specials), Tally.absorb, Tally()).run(texts, total, pool, progress)


def probe(pair: Vocabularies) -> list[Example]:
    """One example of each way in which the two treat some short texts differently, beyond their vocabularies."""
    if pair.relation == "different":
        return []
    texts = [*pair.special_tokens.in_settings(), *_PROBES]
    found: dict[str, Example] = {}
    for example in _tally(pair, None, True, Texts(1, lambda: texts)).examples:
        if example.cause not in _OF_VOCABULARIES:
            found.setdefault(example.cause, replace(example, line=0))
    return list(found.values())


def _lines(records: text_files.Records, strip: bool) -> list[str]:
    lines = records.decoded()
    if lines and not isinstance(lines[0], str):
        raise ShardlensError(f"{records.name} is a table.", "Give a text file with one sample on each line.")
    return [line.strip() for line in lines] if strip else lines


def lines_of(files: Sequence[Source], encoding: str, strip: bool) -> Iterator[Texts]:
    for file in files:
        for records in text_files.records_of(file, encoding):
            yield Texts(records.size, partial(_lines, records, strip), file.name)


def documents_of(dataset: Dataset, fallback: Tokenizer) -> Iterator[Texts]:
    """Each shard's are decoded with its own tokenizer, where that is known."""

    def read(tokenizer: Tokenizer, part: parts.Part) -> list[str]:
        return document_texts(parts.whole_documents(part), tokenizer, part.conventions, Counter())

    members = [it if it.profile else replace(it, spec=fallback.spec) for it in dataset.members]
    by_path = {member.shard.path: member for member in members}
    for segment in parts.text_segments(members):
        first = by_path[segment.shards[0].path]
        for part in segment.parts(_PART_TOKENS):
            yield Texts(part.size, partial(read, first.tokenizer, part), first.shard.path)
