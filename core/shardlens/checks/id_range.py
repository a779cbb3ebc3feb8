"""Ids beyond the vocabulary that no earlier finding explains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.checks import scan
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array
from shardlens.shards.shard import LARGEST_VOCABULARY
from shardlens.tokenizers.catalogue import CATALOGUE

Cluster = tuple[int, int, int, int, int]  # start, stop, count, smallest id, largest id


def stated_limit(case: Case) -> int | None:
    """The vocabulary size that the user, or the shard's own record, vouches for."""
    if case.has("tokenizer-mismatch"):
        return None
    return case.settings.vocab_size or (case.stated.size if case.stated else None)


def allowed_ids(case: Case) -> tuple[int, ...]:
    conventions = case.conventions
    added = (conventions.eos, conventions.pad) if stated_limit(case) is None else ()
    allowed = (
        conventions.sentinel,
        -100 if conventions.labels else None,
        *(token for token in added if token and token > 0),
    )
    return tuple(token for token in allowed if token is not None)


def _beyond(case: Case, limit: int) -> list[Cluster]:
    """The scan's suspects that are past the limit and unclaimed. Only doubtful clusters are read again."""
    rules = scan.Rules(limit, allowed_ids(case))
    suspects = [found for found in case.facts.suspects if found[3] < 0 or found[4] >= limit]
    edges = np.array([found[:2] for found in suspects], np.int64).reshape(-1, 2)
    clusters = []
    for (start, stop, count, low, high), touched in zip(
        suspects, case.claimed(edges[:, 0], edges[:, 1] - edges[:, 0]), strict=True
    ):
        if touched and any(first <= start and stop <= last for first, last in case.claimed_spans):
            continue
        if touched or 0 <= low < limit:
            ids = case.shard.ids(start, stop)
            places = np.flatnonzero(scan.suspects_in(ids, rules)) + start
            if not len(places := places[~case.claimed(places)]):
                continue
            values = ids[places - start]
            start, stop, count = int(places[0]), int(places[-1]) + 1, len(places)
            low, high = int(values.min()), int(values.max())
        clusters.append((start, stop, count, low, high))
    return clusters


def _extends_vocabulary(case: Case, size: int, clusters: list[Cluster]) -> bool:
    """Added pieces are used like any others: again and again. Damage doesn't repeat itself."""
    clusters = [found for found in clusters if found[3] >= 0 and found[4] < LARGEST_VOCABULARY]
    count, largest = sum(found[2] for found in clusters), max((found[4] for found in clusters), default=0)
    if count and (largest < size + 16 or (largest < size + 1024 and count >= 3)):
        return True
    seen: Array = np.concatenate([np.zeros(0, np.int64), *case.facts.suspect_ids[:8]])
    distinct = len(np.unique(seen))
    return count >= 32 and 8 <= distinct < 0.8 * len(seen)


def _sizes(case: Case, limit: int, largest: int) -> tuple[str, dict[str, Any]]:
    profile = case.profile
    if case.settings.vocab_size or profile is None:
        return f"a vocabulary of {limit:,}" if limit < LARGEST_VOCABULARY else "any vocabulary", {"vocab_size": limit}
    if profile.family is None:
        return f"the {limit:,} ids of {profile.name}", {"vocab_size": limit}
    entry = CATALOGUE[profile.family]
    added = f" ({entry.base_size:,} trained and {profile.size - entry.base_size:,} added)" * (
        profile.size > entry.base_size
    )
    text = f"the {profile.size:,} ids of {profile.name}{added}"
    if entry.padded_size > profile.size:
        inside = profile.size <= largest < entry.padded_size
        text += f"; its models pad the embedding to {entry.padded_size:,}" + ", so these hit untrained rows" * inside
    return text, {"vocab_size": limit, "base_size": entry.base_size, "padded_size": entry.padded_size}


def effective_limit(case: Case) -> int:
    """The first id that is a fault in this shard."""
    if case.has("tokenizer-extended"):
        return LARGEST_VOCABULARY
    return stated_limit(case) or (case.profile.size if case.profile else LARGEST_VOCABULARY)


def diagnose_added_ids(case: Case) -> Iterator[Conclusion]:
    profile = case.profile
    if profile is None or stated_limit(case) is not None or case.has("ids-wrapped"):
        return
    clusters = _beyond(case, profile.size)
    if _extends_vocabulary(case, profile.size, clusters):
        more = max(found[4] for found in clusters if found[4] < LARGEST_VOCABULARY) + 1 - profile.size
        title = CATALOGUE[profile.family].title if profile.family else profile.name
        message = f"The vocabulary is {title} and at least {wording.count(more, 'more id')}."
        advice = "Give its real size with --vocab-size, or the tokenizer with -t, to have those ids checked."
        yield Conclusion(finding("tokenizer-extended", message, advice, base=profile.label, extra_ids=more))


def diagnose_id_range(case: Case) -> Iterator[Conclusion]:
    if case.has("ids-wrapped") or not (clusters := _beyond(case, effective_limit(case))):
        return
    count = sum(found[2] for found in clusters)
    smallest, largest = min(found[3] for found in clusters), max(found[4] for found in clusters)
    sizes, evidence = _sizes(case, effective_limit(case), largest)
    spans = merged(Span(found[0], found[1]) for found in clusters)
    values = f"{largest}" if smallest == largest else f"{smallest} to {largest}"
    message = (
        f"{wording.count(count, 'id')} ({values}; {wording.percent(count, case.facts.tokens)} of those read) "
        f"{'is' if count == 1 else 'are'} outside {sizes}. The first is in {case.shard.range(*spans[0])}."
    )
    advice = "If tokens were added, check with that tokenizer or --vocab-size. If not, drop the sequences touched:"
    limit = {"vocab_size": str(stated_limit(case))} if stated_limit(case) else {}
    found = finding(
        "id-out-of-range",
        message,
        advice,
        case.repair(**limit),
        count=count,
        min_id=smallest,
        max_id=largest,
        **evidence,
    )
    yield Conclusion(found, spans, claims=spans)
