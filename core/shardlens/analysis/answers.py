"""How much of fine-tuning data is trained, and what a maximum length would cut off of that."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from shardlens.analysis import lengths
from shardlens.analysis.lengths import Distribution, Tally
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.rows import Rows
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard


@frozen
class Cut:
    trained_tokens: int
    shortened: int  # examples that lose some of their trained tokens, and so their end mark
    emptied: int  # those of them that lose all


@frozen(eq=False)
class Answers:
    """Positions count from the start of their example."""

    tokens: int  # as the labels or the mask have them
    lengths: Distribution  # the trained tokens of each example
    starts: Distribution  # of all runs of trained tokens
    stops: Distribution
    first_starts: Distribution  # of each example's
    last_stops: Distribution

    def cut_at(self, length: int) -> Cut:
        def beyond(found: Distribution) -> int:
            return round(float(np.maximum(found.values - length, 0) @ found.counts))

        def count(found: Distribution, least: int) -> int:
            return round(float(found.counts[found.values >= least].sum()))

        return Cut(
            beyond(self.stops) - beyond(self.starts),
            count(self.last_stops, length + 1),
            count(self.first_starts, length),
        )

    def scaled(self, factor: float) -> "Answers":
        """From a sample, for the whole."""
        parts = (getattr(self, item.name) for item in fields(self)[1:])
        return Answers(
            round(self.tokens * factor), *(replace(it, counts=it.counts * factor, sampled=True) for it in parts)
        )


def together(every: Sequence[Answers]) -> Answers:
    parts = (lengths.together([getattr(found, item.name) for found in every]) for item in fields(Answers)[1:])
    return Answers(sum(found.tokens for found in every), *parts)


def _distribution(values: Array) -> Distribution:
    return Distribution(*np.unique(values, return_counts=True), (), ())


class Measured(NamedTuple):
    """Of some rows."""

    starts: Array  # of their examples, in the shard
    stops: Array
    padding: int
    answers: Answers | None


def _answers(examples: Examples, shard: Shard, base: int) -> Answers:
    (starts, stops), (low, high, owners), tally = examples.spans, examples.pieces, Tally(shard)
    tally.add(starts + base, stops + base, examples.trained_runs.within(starts, stops))
    low, high = low - starts[owners], high - starts[owners]
    is_first, is_last = np.diff(owners, prepend=-1) > 0, np.diff(owners, append=len(starts)) > 0
    runs = map(_distribution, (low, high, low[is_first], high[is_last]))
    return Answers(int(np.count_nonzero(examples.counted)), tally.distribution(), *runs)


def measure(scheme: Scheme, rows: Rows) -> Measured:
    examples = Examples(rows.read(scheme), scheme)
    starts, stops = examples.spans
    answers = _answers(examples, rows.shard, rows.start) if scheme.has_loss else None
    return Measured(starts + rows.start, stops + rows.start, rows.size - int(np.sum(stops - starts)), answers)
