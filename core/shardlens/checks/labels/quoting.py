"""The count and the example that a finding on labels gives."""

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.dataset.decoding import marked_text

_SHOWN_TOKENS, _SHOWN_IDS = 14, 6  # about half a line


def share(count: int, total: int, noun: str = "example") -> str:
    return f"{count:,} of {wording.count(total, noun)} ({wording.percent(count, total)})"


def sequence_at(case: Case, position: int) -> int:
    index = case.shard.boundaries
    return min(index.ended_by(position), index.count - 1)


def spelled(case: Case, token: int) -> str:
    known = case.tokenizer and 0 <= token < case.tokenizer.size
    return (
        f"{wording.one_line(case.tokenizer.spelling(token))} (id {token})"
        if case.tokenizer and known
        else f"id {token}"
    )


def quote(case: Case, position: int, after: int = 0) -> str:
    """The tokens of its sequence that come before a position, and so many from it on. As ids where nothing decodes."""
    first, end = case.shard.boundaries.span(sequence_at(case, position if after else position - 1))
    stop = min(position + after, end)
    start = max(first, stop - (_SHOWN_TOKENS if case.tokenizer else _SHOWN_IDS))
    ids, more = case.shard.ids(start, stop).astype(np.int64), "…" * (start > first)
    if case.tokenizer is None:
        return f"ids {more}{' '.join(map(str, ids.tolist()))}"
    return f"“{more}{wording.one_line(marked_text(ids, case.tokenizer, case.conventions.sentinel))}”"


def shown_at(case: Case, position: int, verb: str, after: int = 0) -> str:
    """A sentence such as: Sequence 3 ends “…text”."""
    return f"Sequence {sequence_at(case, position if after else position - 1):,} {verb} {quote(case, position, after)}."
