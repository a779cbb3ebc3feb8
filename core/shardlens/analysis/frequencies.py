"""How often each id occurs in a shard."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pass, Pool, Progress, Span, spans
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard
from shardlens.tokenizers import Tokenizer

_PART_TOKENS = 1 << 23  # far more than a vocabulary, so that adding up the counts costs little
_CHUNK_TOKENS = 1 << 19  # as 64-bit positions, they stay in the processor's cache


@dataclass(frozen=True)
class TokenCount:
    id: int
    text: str | None
    count: int
    share: float


@dataclass(frozen=True)
class TokenShift:
    id: int
    text: str | None
    per_million_a: float
    per_million_b: float


@frozen(eq=False)
class Frequencies:
    counts: Array  # by id; sentinels, ignored labels and images are not counted
    min_id: int | None  # of all that is stored
    max_id: int | None
    tokenizer: Tokenizer | None = None

    def text(self, token: int) -> str | None:
        return self.tokenizer.spelling(token) if self.tokenizer else None

    def listed(self, ids: Array) -> tuple[TokenCount, ...]:
        total = max(int(self.counts.sum()), 1)
        return tuple(
            TokenCount(t, self.text(t), int(self.counts[t]), float(self.counts[t] / total)) for t in ids.tolist()
        )

    @property
    def by_rank(self) -> Array:
        """The ids that occur, the commonest first."""
        return np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]

    def unused(self, size: int) -> Array:
        return np.setdiff1d(np.arange(size), np.flatnonzero(self.counts))

    def bytes_per_token(self, pads: Mapping[int, int]) -> float | None:
        """`pads` counts the uses of ids as padding, which may be text elsewhere."""
        if self.tokenizer is None:
            return None
        known = min(len(self.counts), self.tokenizer.size)
        counts = self.counts[:known].copy()
        for pad, number in pads.items():
            counts[pad : pad + 1] -= number
        counts *= ~self.tokenizer.is_special[:known]
        return round(float(counts @ self.tokenizer.table.lengths[:known] / counts.sum()), 3) if counts.any() else None

    def rank_curve(self, points: int = 400) -> tuple[Array, Array]:
        """Ranks from 1, thinned evenly on a log scale, and the id at each."""
        order = self.by_rank
        ranks = np.unique(np.geomspace(1, max(len(order), 1), points).round().astype(int))[: len(order)]
        return ranks, order[ranks - 1]


NOTHING = Frequencies(np.zeros(0, np.int64), None, None)


def _added(first: Array, second: Array) -> Array:
    size = max(len(first), len(second))
    return np.asarray(np.pad(first, (0, size - len(first))) + np.pad(second, (0, size - len(second))))


def _count_part(shard: Shard, sentinel: int | None, span: Span) -> Frequencies:
    ids, text = shard.ids(*span), shard.text_mask(*span)
    low, high = int(ids.min()), int(ids.max())
    ids = ids if text is None else ids[text]
    if low < 0 or high >= LARGEST_VOCABULARY or high == sentinel:
        ids = ids[(ids >= 0) & (ids.astype(np.int64) < LARGEST_VOCABULARY) & (ids != (sentinel or -1))]
    counts = np.zeros(int(ids.max(initial=0)) + 1, np.int64)
    for first, stop in spans(len(ids), _CHUNK_TOKENS):
        counts += np.bincount(ids[first:stop].astype(np.intp), minlength=len(counts))
    return Frequencies(counts, low, high)


def merged(total: Frequencies, part: Frequencies) -> Frequencies:
    extremes = [token for token in (total.min_id, total.max_id, part.min_id, part.max_id) if token is not None]
    low, high = min(extremes, default=None), max(extremes, default=None)
    return Frequencies(_added(total.counts, part.counts), low, high, total.tokenizer or part.tokenizer)


def count(member: Member, tokenizer: Tokenizer | None, pool: Pool, progress: Progress) -> Frequencies:
    shard, empty = member.shard, replace(NOTHING, tokenizer=tokenizer)
    counting = Pass(partial(_count_part, shard, member.conventions.sentinel), merged, empty)
    present = (part for span in shard.present_spans for part in Span(*span).parts(_PART_TOKENS))
    return counting.run(present, shard.readable_tokens, pool, progress)


def shifts(first: Frequencies, second: Frequencies, top: int) -> tuple[TokenShift, ...]:
    """The ids whose rates differ most surely between two shards of one tokenizer."""
    both = _added(first.counts, second.counts)
    a, b = (_added(side.counts, 0 * both) / max(side.counts.sum(), 1) for side in (first, second))
    chosen = np.argsort(-np.abs(np.sqrt(a) - np.sqrt(b)), kind="stable")[:top].tolist()
    return tuple(
        TokenShift(t, first.text(t), round(1e6 * a[t], 1), round(1e6 * b[t], 1)) for t in chosen if a[t] != b[t]
    )
