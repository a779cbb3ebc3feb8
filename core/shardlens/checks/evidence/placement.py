"""Which tokens of a damaged shard may not lie where the index says. Repair keeps none of them."""

import numpy as np

from shardlens.checks.case import Case, merged
from shardlens.checks.evidence import surplus
from shardlens.checks.evidence.doubts import (
    MOST_READ,
    doubts_of,
    ends_as_meant,
    excerpt_of,
    last_doubt,
    tokens_of,
    unexplained,
)
from shardlens.checks.evidence.frames import Excerpt
from shardlens.checks.faults import noise
from shardlens.dataset.passes import Span

_FEW_DOUBTS, _FEW_DOUBTS_SHARE, _SMALL_DOUBT = 3, 0.02, 3  # with more, the shard does not mark every document
_FEWEST_MET = 3  # among many boundaries, one or two meet a mark by chance


def _may_have_moved(case: Case) -> bool:
    """Rather than been overwritten or cut, after which the rest is in place."""
    shard = case.shard
    is_shifted = shard.extra_bytes != 0 and case.has("misaligned", "bin-trailing-bytes")
    return is_shifted or shard.tokens is None or shard.gaps != case.declared.gaps or case.has("pair-mismatch")


def _beside_missed_marks(case: Case) -> list[Span]:
    """In a damaged shard that marks nearly every document, even one unmarked end is not trusted."""

    def is_suspect(excerpt: Excerpt) -> bool:
        return not ends_as_meant(case, excerpt) or (case.has("pair-mismatch") and bool(excerpt.strays.any()))

    may_have_moved = _may_have_moved(case)
    few = max(_FEW_DOUBTS, _FEW_DOUBTS_SHARE * case.facts.boundaries_met)
    doubts = [doubt for doubt in doubts_of(case) if doubt.missed] if may_have_moved else unexplained(case)
    return [
        tokens_of(case, doubt)
        for doubt in (doubts[:MOST_READ] if case.facts.doubts_with_misses <= few else [])
        if doubt.missed <= _SMALL_DOUBT or (may_have_moved and is_suspect(excerpt_of(case, doubt.first, doubt.stop)))
    ]


def _bursts_of_bad_ids(case: Case) -> list[Span]:
    found = (noise.widened(case, cluster) for cluster in (case.facts.clusters if case.has("id-out-of-range") else ()))
    return [span for span in found if span and not case.unclaimed([span])]


def _beside_noise(case: Case) -> list[Span]:
    """Some of the ids in noise are valid."""
    advised = (error.action for error in case.errors if error.code == "id-out-of-range")
    is_damage = any(action and action.command == "repair" for action in advised)  # and no larger vocabulary
    return _bursts_of_bad_ids(case) if is_damage else []


def _may_be_inserted(case: Case, start: int) -> list[Span]:
    """The damage from a position on that lost or added bytes would explain. A hole of whole sectors moves nothing."""
    holes = case.claims.get("zero-filled", ())
    odd_holes = (span for span in holes if not case.shard.on_sector_edges(np.array(span)).all())
    spans = [*_out_of_step(case), *odd_holes, *_bursts_of_bad_ids(case), *case.claims.get("noise", ())]
    return [span for span in merged(spans) if span.stop > start]


def _out_of_step(case: Case) -> list[Span]:
    """Under an unknown tokenizer, ids that are shifted by a byte can pass for swapped ones."""
    is_odd = case.shard.extra_bytes % case.shard.width != 0
    everything = [Span(0, case.extent)] if case.has("byte-swapped") and not case.profile else []
    return [*case.claims.get("misaligned", ()), *(case.claims.get("byte-swapped", everything) if is_odd else ())]


def _starts_in_place(case: Case) -> bool:
    """If the first document is damaged, the frame may have been learnt from data that had already moved."""
    shard, opener = case.shard, case.frame.opener
    is_opened = opener is None or case.frame.padding is not None or opener in shard.ids(0, 1)
    return is_opened and bool(case.unclaimed([Span(*shard.document_boundaries.span(0))]))


def _ends_whole(case: Case) -> bool:
    """A cut seldom falls just after an end mark, unless a sequence ends there."""
    shard, stored = case.shard, case.shard.stored_tokens
    closers = case.frame.closers or (case.conventions.eos,)
    is_inside = shard.boundaries.offset(shard.readable_sequences) < stored
    return not shard.row_length and is_inside and shard.ids(stored - 1, stored)[0] in closers


def _first_moved_by_gain(case: Case, start: int) -> int | None:
    if surplus.lies_at_the_end(case):
        return next((span.start for span in merged(_out_of_step(case)) if span.stop > start), None)
    damage = _may_be_inserted(case, start)
    is_placed = len(damage) == 1 and surplus.shifts_the_rest(case, damage[0])
    return max(damage[0].start - case.shard.extra_bytes // case.shard.width, start) if is_placed else start


def _first_moved_by_loss(case: Case, start: int) -> int | None:
    if damage := _may_be_inserted(case, start):
        return damage[0].start
    return start if _ends_whole(case) else None


def _by_size_alone(case: Case, start: int) -> list[Span]:
    """From a position on, no mark shows where the file gained or lost its bytes."""
    first = (_first_moved_by_gain if case.shard.extra_bytes > 0 else _first_moved_by_loss)(case, start)
    return [] if first is None else [Span(first, case.extent)]


def _last_row_if_pushed(case: Case) -> list[Span]:
    """Ids that were added inside it push only its padding past the declared end."""
    shard, padding = case.shard, case.frame.padding
    row = Span(*shard.boundaries.span(shard.boundaries.count - 1))
    if padding is None or padding.left or not 0 < shard.extra_bytes < row.size * shard.width:
        return []
    return [row] if np.all(shard.ids(row.stop - 1, shard.stored_tokens) == padding.id) else []


def _past_the_last_proof(case: Case) -> list[Span]:
    """The file has another size than its index says. That may have begun anywhere after the last boundary confirmed."""
    is_garbled = Span(0, case.extent) in _out_of_step(case)  # then so is the frame
    if not case.frame or is_garbled or (case.shard.extra_bytes > 0 and not _starts_in_place(case)):
        return _by_size_alone(case, 0)
    if (last := last_doubt(case)) is None:
        return _last_row_if_pushed(case)
    if last.missed:
        is_chance = case.facts.boundaries_met < min(_FEWEST_MET, last.missed)
        return [Span(0, case.extent) if is_chance else tokens_of(case, last, margin=last.missed > 1)]
    return _by_size_alone(case, tokens_of(case, last).start)


def unplaced(case: Case) -> list[Span]:
    """The tokens that no finding claims, but that the evidence can't show to be the right ones in the right place."""
    shard = case.shard
    if not case.errors or not case.extent:
        return []
    if shard.layout.decoded and all(shard.has_defect(found.code) for found in case.errors):
        return []  # the rows that a table still has were each read from its own offsets
    spans = _beside_noise(case)
    if shard.index is not None and shard.readable_sequences and not case.settings.trust_index:
        spans += _beside_missed_marks(case)
        if shard.extra_bytes:
            spans += _past_the_last_proof(case)
    elif shard.index is None and shard.extra_bytes > 0 and not shard.is_bare and not case.settings.trust_index:
        spans += _by_size_alone(case, 0)
    claims = merged(span for code, spans in case.claims.items() if code != "id-out-of-range" for span in spans)
    return [span for span in merged(spans) if not any(low <= span.start and span.stop <= high for low, high in claims)]
