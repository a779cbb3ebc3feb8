"""Ranges where the frame does not confirm the boundaries: is that damage, or what the writer meant?"""

from collections.abc import Iterator

import numpy as np

from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.evidence import frames
from shardlens.checks.evidence.frames import Excerpt
from shardlens.checks.scanning.facts import Doubt
from shardlens.dataset.passes import Span
from shardlens.findings import Severity, finding
from shardlens.shards import sample
from shardlens.shards.ragged import commonest, frequency
from shardlens.shards.shard import Shard

_LONG_STREAK = 8  # so many rows in a row don't start with the rest of a document, unless many others do
_CHANCE_STREAK = 2  # amid misplaced data, so many boundaries in a row may meet a mark by chance
_MET_BY_CHANCE = 0.25  # and at worst so many for each that is missed beside them
MOST_READ, _READ_SEQUENCES, _READ_TOKENS = 200, 256, 1 << 18  # bound the reads: of doubts, and of each
_STRAYS_PER_MISS, _MOST_CONFIRMED = 0.3, 1 / 3  # in misplaced data the marks are elsewhere, and few are met
_UNLIKELY, _RULED_OUT = 0.02, 0.001  # the chance that a shard with the odd unmarked document has such a range
_MOSTLY_CLOSED = 0.75  # of the rows; the others may have been passed over for a run at their edge
_USUAL_ENDING, _MAJORITY, _FEWEST_ALIKE = 0.1, 0.5, 3  # a full stop ends a tenth of the documents or more


def doubts_of(case: Case) -> list[Doubt]:
    """Joined across the scan's parts, and across the boundaries that met a mark by chance."""
    found: list[Doubt] = []
    for doubt in case.facts.doubts:
        before = found[-1] if found else None
        reach = _CHANCE_STREAK if before and before.missed and doubt.missed else 0
        if before and doubt.first - before.stop <= reach:
            met = before.met + doubt.met + doubt.first - before.stop
            doubt = Doubt(found.pop().first, doubt.stop, before.missed + doubt.missed, met)
        found.append(doubt)
    return found


def last_doubt(case: Case) -> Doubt | None:
    """The one that no proof follows. For a repair, a few boundaries that are met amid many missed are no proof."""
    end, found = case.shard.readable_sequences, None
    for doubt in reversed(doubts_of(case)):
        met, missed = (
            (found.first - doubt.stop, min(doubt.missed, found.missed)) if found else (end - doubt.stop, doubt.missed)
        )
        if met > _MET_BY_CHANCE * missed:
            break
        found = Doubt(doubt.first, end, doubt.missed + (found.missed if found else 0), 0)
    return found


def _one_document_wider(shard: Shard, first: int, stop: int) -> tuple[int, int]:
    low, high = max(first - _READ_SEQUENCES, 0), min(stop + _READ_SEQUENCES, shard.readable_sequences)
    before = np.flatnonzero(sample.document_flags(shard, low, first)[:-1])
    after = np.flatnonzero(sample.document_flags(shard, stop, high)[1:])
    return low + int(before.max(initial=0)), stop + 1 + int(after.min(initial=high - stop - 1))


def tokens_of(case: Case, doubt: Doubt, margin: bool = False) -> Span:
    """The sequences on both sides of the boundaries. With a `margin`, one more document on each."""
    edges = doubt.first, min(doubt.stop + 1, case.shard.readable_sequences)
    return Span(*map(case.shard.boundaries.offset, _one_document_wider(case.shard, *edges) if margin else edges))


def excerpt_of(case: Case, first: int, stop: int) -> Excerpt:
    """Of the first sequences of a range."""
    shard = case.shard
    affordable = shard.boundaries.ended_by(shard.boundaries.offset(first) + _READ_TOKENS) + 2
    return case.frame.excerpt(shard, first, min(stop, first + _READ_SEQUENCES, affordable, shard.readable_sequences))


def ends_as_meant(case: Case, excerpt: Excerpt) -> bool:
    """Whether the unmarked sequences end as text does, in another mark, or at one length: all signs of a writer."""
    missed, edges = excerpt.states == frames.CONTRADICTED, case.edges
    if not missed.any():
        return False
    if case.frame.padding:
        starts, stops = excerpt.frame.contents(excerpt.ids, excerpt.offsets)
        are_cut_alike = commonest((stops - starts)[missed])[1] > _MAJORITY and not excerpt.strays.any()
        return bool(are_cut_alike and missed.sum() >= _FEWEST_ALIKE)
    is_closed = np.isin(edges.last, case.frame.closers)
    endings = np.where(is_closed, edges.before_last, edges.last)
    tokens, counts = np.unique(endings, return_counts=True)
    usual = tokens[counts >= max(_USUAL_ENDING * len(endings), _FEWEST_ALIKE)]
    ending = commonest(excerpt.last_ids[missed])[0]
    if ending == case.frame.opener or frequency(case.sample.ids, ending) > frames.FREQUENT:
        return False  # a BOS that came one id early, or the space among bytes, which ends anything by chance
    length = commonest(excerpt.lengths[missed])[0]
    is_usual_length = case.shard.row_length or frequency(edges.lengths[is_closed], length) > _USUAL_ENDING
    repeated = [excerpt.last_ids[missed], *([] if is_usual_length else [excerpt.lengths[missed]])]
    alike = max(commonest(values)[1] for values in repeated) * missed.sum()
    return bool(
        np.isin(excerpt.last_ids[missed], usual).mean() > _MAJORITY or alike >= max(_FEWEST_ALIKE, missed.sum() / 2)
    )


def _usual_share_with_strays(case: Case) -> float:
    """As in chat, or in rows of several documents. It is never 0, since the sample is not all there is."""
    count = case.shard.readable_sequences
    excerpts = [excerpt_of(case, first, count) for first in {0, max(0, count - _READ_SEQUENCES)}]
    placed = [excerpt.strays[1:][(excerpt.states[1:] > 0) & (excerpt.states[:-1] > 0)] for excerpt in excerpts]
    return (sum(map(np.count_nonzero, placed)) + 1) / (sum(map(len, placed)) + 1)


def _open_alike(excerpt: Excerpt) -> bool:
    """As the conversations of a source with another template do. Misplaced data opens with any id."""
    after_misses = excerpt.offsets[1:][excerpt.states == frames.CONTRADICTED]
    return commonest(excerpt.ids.take(after_misses, mode="clip"))[1] > _MAJORITY


def _follows_from_packing(case: Case, doubt: Doubt, excerpt: Excerpt, usual_strays: float, miss_rate: float) -> bool:
    if case.frame.padding:
        return False
    if case.shard.row_length:
        # Codes of an unknown kind may recur in equal rows, and a long document fills several in succession.
        is_periodic = case.profile is None and usual_strays > _MAJORITY
        are_often_open = (
            bool(case.frame.closers) and np.isin(case.edges.last, case.frame.closers).mean() < _MOSTLY_CLOSED
        )
        is_usual = are_often_open or 2 * doubt.missed <= case.facts.boundaries_missed
        is_one_document = are_often_open and not excerpt.strays[excerpt.states != frames.CONFIRMED].any()
        return is_periodic or bool(is_one_document or (doubt.missed < _FEWEST_ALIKE and is_usual))
    # A row that is packed with several documents may start with the rest of a long one, and so without BOS.
    is_packed = not case.frame.closers and usual_strays > _USUAL_ENDING
    return is_packed and (doubt.missed < _LONG_STREAK or miss_rate > _USUAL_ENDING or _open_alike(excerpt))


def _chance_of(case: Case, doubt: Doubt, usual_strays: float) -> float:
    """That a healthy shard has such a range, given how often this one has unmarked ends and inner marks elsewhere."""
    excerpt = excerpt_of(case, doubt.first, doubt.stop + 1)
    strays, missed = int(excerpt.strays.sum()), int(np.sum(excerpt.states == frames.CONTRADICTED))
    if case.frame.padding and missed >= _FEWEST_ALIKE:  # in row after row, even a shift by one id is no chance
        strays = max(strays, missed)
    if strays < max(1, _STRAYS_PER_MISS * missed) or doubt.met > _MOST_CONFIRMED * doubt.missed:
        return 1
    if ends_as_meant(case, excerpt):
        return 1
    judged = case.facts.boundaries_met + case.facts.boundaries_missed - doubt.missed + 2
    miss_rate = (case.facts.boundaries_missed - doubt.missed + 1) / judged
    has_no_rule = case.facts.boundaries_met - doubt.met < _FEWEST_ALIKE or miss_rate > _MAJORITY
    if has_no_rule or _follows_from_packing(case, doubt, excerpt, usual_strays, miss_rate):
        return 1
    return float(judged * miss_rate**doubt.missed * usual_strays ** min(strays, doubt.missed))


def unexplained(case: Case) -> list[Doubt]:
    """Without those whose missed boundaries all lie in sequences that an earlier finding touches."""

    def is_explained(doubt: Doubt) -> bool:
        span = tokens_of(case, doubt)
        claims = [claim for claim in case.claimed_spans if claim.start < span.stop and span.start < claim.stop]
        touched = (case.shard.range(*claim).sequences for claim in claims)
        return sum(stop - first for first, stop in touched) >= doubt.missed

    doubts = sorted((doubt for doubt in doubts_of(case) if doubt.missed), key=lambda doubt: -doubt.missed)
    return [doubt for doubt in doubts[:MOST_READ] if not is_explained(doubt)]


def diagnose_stray_boundaries(case: Case) -> Iterator[Conclusion]:
    """Ranges where the boundaries miss the marks, in a shard where elsewhere they meet."""
    if case.conventions.are_labels or case.shard.layout.rows_are_parsed or not (doubts := unexplained(case)):
        return
    usual_strays = _usual_share_with_strays(case)
    chances = {doubt: chance for doubt in doubts if (chance := _chance_of(case, doubt, usual_strays)) < _UNLIKELY}
    if not chances:
        return
    spans = merged(tokens_of(case, doubt) for doubt in chances)
    claims = merged(tokens_of(case, doubt, margin=True) for doubt in chances)  # the last mark met may be another's
    mark = case.frame.closers[0] if case.frame.closers else case.frame.opener
    what = "the padding" if case.frame.padding else f"the marks (id {mark})"
    message = (
        f"The sequence boundaries miss {what} at {case.where(spans)}: "
        "the data there has moved, or is not what the index was written for."
    )
    is_certain = min(chances.values()) < _RULED_OUT and sum(doubt.missed for doubt in chances) > 1
    severity: Severity = "error" if is_certain else "warning"
    advice = "Copy both files again, or drop those sequences:"
    found = finding("pair-mismatch", message, advice, case.repair(), severity=severity, end_mark=mark)
    reaches_end = max(doubt.stop for doubt in chances) >= case.shard.readable_sequences
    is_new = len(case.unclaimed(spans)) > 0 or not case.errors  # else it only shows how far that fault reaches
    yield Conclusion(found, spans, claims=claims, explains_size=reaches_end and is_new, is_new=is_new)
