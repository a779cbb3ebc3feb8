"""Sequences, or documents in a stream, that repeat."""

from collections.abc import Iterator

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, true_runs

_FEWEST_REPEATS, _LARGE_SHARE = 3, 0.2  # corpora hold some scattered repeats
_BLOCK_UNITS, _BLOCK_TOKENS = 8, 2048  # and the odd file twice, so a block must be big to be a fault of the pipeline
_BLOCK_SHARE, _LARGE_BLOCK_TOKENS = 0.005, 1 << 20  # big for its shard, or for any


def _repeats(case: Case, parts: list[Array]) -> tuple[float, list[Span]] | None:
    """The share that repeats, and where, if that is a large share or a whole block."""
    table = np.concatenate([np.zeros((0, 3), np.int64), *parts])
    starts, lengths, hashes = table[~case.claimed(table[:, 0], table[:, 1])].T
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    original = first[which]
    repeated = original != np.arange(len(hashes))
    if repeated.sum() < _FEWEST_REPEATS:
        return None
    share = float(lengths[repeated].sum() / lengths.sum())

    def spans(runs: Array) -> list[Span]:
        return [Span(int(starts[low]), int(starts[high - 1] + lengths[high - 1])) for low, high in runs.tolist()]

    if share >= _LARGE_SHARE or repeated.mean() >= _LARGE_SHARE:
        return share, spans(true_runs(repeated))
    in_order = true_runs(repeated[1:] & repeated[:-1] & (np.diff(original) == 1))
    blocks = spans(in_order[in_order[:, 1] + 1 - in_order[:, 0] >= _BLOCK_UNITS] + [0, 1])
    shortest = max(_BLOCK_TOKENS, min(_BLOCK_SHARE * case.extent, _LARGE_BLOCK_TOKENS))
    blocks = [span for span in blocks if span.size >= shortest]
    return (share, blocks) if blocks else None


def diagnose_duplicates(case: Case) -> Iterator[Conclusion]:
    for noun, parts in (("sequences", case.facts.sequence_hashes), ("documents", case.facts.unit_hashes)):
        if found := _repeats(case, parts):
            share, spans = found
            message = (
                f"{wording.percent(share, 1)} of the tokens compared are in {noun} that repeat earlier ones, "
                f"first at {case.shard.range(*spans[0])}."
            )
            advice = "If the repeats are not meant, keep the first of each:"
            action = case.repair(drop_duplicates=True)
            yield Conclusion(finding("duplicate-sequences", message, advice, action, share=round(share, 4)), spans)
            return
