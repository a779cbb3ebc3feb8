"""Read the labels and masks of a range once, into facts that merge."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from shardlens.dataset.passes import Span
from shardlens.dataset.tuning import masks
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.masks import Seams
from shardlens.dataset.tuning.rows import Rows
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.frozen import frozen
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

_CHUNK_TOKENS = 1 << 20  # in smaller ones the threads wait for the interpreter; larger ones leave the cache
_KEPT_OF_A_CHUNK, _KEPT = 16, 200  # places; the fault is the script's, so some will do
_FEWEST_PADS = 2  # one may be a mark that has the pad's id
Trait = (
    Literal["untrained", "only marks", "open", "masked marks", "any masked marks"]
    | Literal["trained padding", "shifted", "other labels", "other negatives"]
    | Literal["negative masks", "hidden text", "hidden lookalikes", "wrong sums", "contradictions", "stray cuts"]
)


@dataclass
class Tally:
    """Of the examples or rows that have one thing in common."""

    count: int = 0
    spans: list[Span] = field(default_factory=list)  # where it shows, in the first of them and some all over
    lengths: Counter[int] = field(default_factory=Counter)  # of the examples, where those matter

    def __iadd__(self, other: Self) -> Self:
        self.count += other.count
        spans = self.spans + other.spans
        self.spans = spans[:1] + sorted(sorted(spans[1:], key=hash)[: _KEPT - 1])  # so that no part is favoured
        self.lengths.update(other.lengths)
        return self


@dataclass
class Facts:
    rows: int = 0
    examples: int = 0
    longest: int = 0  # of the examples
    trained_tokens: int = 0
    prompted: int = 0  # examples that start with untrained text
    closed: int = 0  # those that train an end mark
    cuts: int = 0  # between the examples of a row
    unmarked_rows: int = 0  # that neither start nor end as most do
    tallies: defaultdict[Trait, Tally] = field(default_factory=lambda: defaultdict(Tally))
    uneven: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))  # by column

    def __iadd__(self, other: Self) -> Self:
        longest = max(self.longest, other.longest)
        for name, more in vars(other).items():
            if isinstance(more, dict):
                for key, tally in more.items():
                    vars(self)[name][key] += tally
            else:
                vars(self)[name] += more
        self.longest = longest
        return self


@frozen
class Rules:
    scheme: Scheme
    seams: Seams


@frozen
class _Chunk:
    examples: Examples
    base: int
    facts: Facts

    def _tally(self, starts: Array, stops: Array) -> Tally:
        chosen = np.linspace(0, len(starts) - 1, min(len(starts), _KEPT_OF_A_CHUNK), dtype=int)
        kept = (edges[chosen] + self.base for edges in (starts, stops))
        return Tally(len(starts), list(map(Span, *(edges.tolist() for edges in kept))))

    def of_rows(self, chosen: Array) -> Tally:
        offsets = self.examples.row_offsets
        return self._tally(offsets[:-1][chosen], offsets[1:][chosen])

    def note_examples(self, name: Trait, chosen: Array) -> None:
        if chosen.any():
            starts, stops = (edges[chosen] for edges in self.examples.spans)
            tally = self.facts.tallies[name] = self._tally(starts, stops)
            tally.lengths = Counter(
                dict(zip(*(it.tolist() for it in np.unique(stops - starts, return_counts=True)), strict=True))
            )

    def note_places(self, name: Trait, places: Array, owners: Array | None = None) -> None:
        """One for each row, or for each of their `owners`."""
        if len(places):
            first = places[np.unique(self.examples.rows_of(places) if owners is None else owners, return_index=True)[1]]
            self.facts.tallies[name] = self._tally(first, first + 1)


def _note_masks(chunk: _Chunk, seams: Seams) -> None:
    examples, facts = chunk.examples, chunk.facts
    for name in examples.scheme.uneven:
        facts.uneven[name] += chunk.of_rows(masks.uneven_rows(examples, name))
    chunk.note_places("hidden text", masks.hidden_text(examples))
    chunk.note_places("hidden lookalikes", masks.hidden_lookalikes(examples))
    if examples.cuts:
        facts.tallies["wrong sums"] = chunk.of_rows(examples.wrong_sums)
        chunk.note_places("contradictions", masks.contradictions(examples))
        chunk.note_places("stray cuts", strays := seams.stray_cuts(examples), strays)
        facts.cuts = len(examples.inner_starts)
        facts.unmarked_rows = int(seams.are_missed(examples.batch.ids, *examples.contents[::-1]).sum())


def _note_values(chunk: _Chunk, labels: Array) -> None:
    examples, ids = chunk.examples, chunk.examples.batch.ids
    chunk.note_examples("shifted", examples.are_shifted & (not examples.scheme.is_shifted))
    chunk.note_examples("other labels", examples.have_other_labels)
    if np.count_nonzero(labels == IGNORED_LABEL) + chunk.facts.trained_tokens < len(labels):
        chunk.note_places("other negatives", np.flatnonzero((labels < 0) & (labels != IGNORED_LABEL) & (labels != ids)))


def _note_padding(chunk: _Chunk) -> None:
    examples = chunk.examples
    offsets, (starts, stops), runs = examples.row_offsets, examples.contents, examples.trained_runs
    before, after = runs.within(offsets[:-1], starts), runs.within(stops, offsets[1:])
    chosen = before + after >= _FEWEST_PADS
    chunk.note_places("trained padding", np.where(after > before, stops, starts - 1)[chosen])


def _note_training(chunk: _Chunk) -> None:
    examples, facts = chunk.examples, chunk.facts
    starts, _ = examples.spans
    facts.trained_tokens = int(np.count_nonzero(examples.counted))
    facts.prompted = int(np.count_nonzero(~examples.trained.take(starts + 1, mode="clip")))
    facts.closed = int(np.count_nonzero(examples.train_a_mark))
    chunk.note_examples("untrained", examples.train_nothing)
    chunk.note_examples("only marks", examples.train_only_marks)
    is_open, (places, owners) = ~examples.train_a_mark & ~examples.train_nothing, examples.masked_marks
    chunk.note_places("any masked marks", places, owners)
    chunk.note_places("masked marks", places[is_open[owners]], owners[is_open[owners]])
    is_open[owners] = False
    chunk.note_examples("open", is_open)
    if examples.labels is not None:
        _note_values(chunk, examples.labels)
    if examples.scheme.loss:
        _note_padding(chunk)
        chunk.note_places("negative masks", masks.negative_entries(examples))


def _of_rows(rows: Rows, rules: Rules, ids: Array | None) -> Facts:
    scheme, facts = rules.scheme, Facts(rows=len(rows))
    chunk = _Chunk(examples := Examples(rows.read(scheme, ids), scheme), rows.start, facts)
    if len(examples.batch.columns) < len(scheme.columns):  # a companion file is cut short
        return facts
    starts, stops = examples.spans
    facts.examples, facts.longest = len(starts), int((stops - starts).max(initial=0))
    _note_masks(chunk, rules.seams)
    if scheme.has_loss:
        _note_training(chunk)
    return facts


def scan(shard: Shard, rules: Rules, span: Span, ids: Array) -> Facts:
    """Of the rows that end in a range, whose `ids` have been read."""
    facts, every = Facts(), Rows.ending_in(shard, *span)
    for name in rules.scheme.columns if shard.table else ():
        if (differ := every.differ_in(name)).any():
            starts, stops = every.offsets[:-1][differ], every.offsets[1:][differ]
            facts.uneven[name] = Tally(len(starts), list(map(Span, starts[:_KEPT].tolist(), stops[:_KEPT].tolist())))
    if facts.uneven:  # its values then lie beside other tokens than their own
        facts.rows = len(every)
        return facts
    for rows in every.parts(_CHUNK_TOKENS):
        skip = rows.start - span.start
        if rows.size:
            facts += _of_rows(rows, rules, ids[skip : skip + rows.size] if skip >= 0 else None)
    return facts
