"""What a repair would cost."""

from collections.abc import Sequence

from shardlens.checks.case import Case, merged
from shardlens.dataset.passes import Span
from shardlens.findings import Finding

LEAST_KEPT = 0.5  # of the readable tokens; below it, a repair needs --force
_MOST_WIDENED = 1000  # ranges, since each takes reads of the index


def readable_tokens(case: Case) -> int:
    """In whole sequences, where an index says which those are."""
    shard = case.shard
    is_indexed = shard.index is not None and shard.tokens is not None
    stored = shard.boundaries.offset(shard.readable_sequences) if is_indexed else case.extent
    return stored - case.conventions.fill_of(shard) - sum(stop - start for start, stop in case.declared.gaps)


def kept_at_most(case: Case, damage: Sequence[Span]) -> int:
    """The readable tokens outside the sequences that some ranges touch."""
    shard = case.shard
    if shard.index is not None and shard.tokens is not None and not shard.data.seeks:
        touched = (shard.range(*span).sequences for span in damage[:_MOST_WIDENED])
        damage = merged([*damage, *(Span(*map(shard.boundaries.offset, sequences)) for sequences in touched)])
    gaps = sum(stop - start for start, stop in case.declared.gaps)
    end = readable_tokens(case) + gaps
    return end - max(gaps, sum(min(stop, end) - min(start, end) for start, stop in damage))


def first_resort(faults: Sequence[Finding]) -> str:
    """What to try before a repair that loses much."""
    for found in faults:
        if found.action and (found.action.command == "check" or "trust_index" in found.action.options):
            return found.fix
    return "Download or copy it again." if any(found.severity == "error" for found in faults) else "Check the options."
