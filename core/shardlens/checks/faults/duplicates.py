"""Sequences, or documents in a stream, that repeat."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.scanning.unit_hashes import SHORTEST_HASHED
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, true_runs

_SHORTEST_TEXT = 3  # ids; a shorter document is only its marks
_FEWEST_REPEATS, _LARGE_SHARE = 3, 0.2  # corpora hold some scattered repeats
_BLOCK_UNITS, _BLOCK_TOKENS = 8, 2048  # and the odd file twice, so a block must be big to be a fault of the pipeline
_BLOCK_SHARE, _LARGE_BLOCK_TOKENS = 0.005, 1 << 20  # big for its shard, or for any
_FLOOD, _FLOOD_SHARE, _SMALL_FLOOD = 1000, 0.005, 100  # copies of one text; so few count where they are a large share
_FEWEST_COPIES_SEEN = 10  # to count those in the rest by
_PROMPT_SHARE = 0.05  # of the tokens; the pieces at its edges are not counted, since they differ
_LONGEST_PROMPT = 1 << 15  # ids
_LONG_TEXT = 64  # ids; where the others are shorter, as lines of dialogue are, a flood of one is natural
_TEMPLATE_COPIES, _MOST_TEMPLATE = 4, 0.6  # a system prompt comes with at least a turn or two of their own


@frozen
class Units:
    """Sequences or documents, in order."""

    starts: Array
    lengths: Array
    original: Array  # for each, the first that equals it
    copies: Array  # for each, how many equal it
    following: Array | None  # of documents: how the next one opens

    @staticmethod
    def of(starts: Array, lengths: Array, hashes: Array, following: Array | None) -> "Units":
        _, first, which, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
        return Units(starts, lengths, first[which], counts[which], following)

    @property
    def are_repeats(self) -> Array:
        return np.asarray(self.original != np.arange(len(self.starts)))

    @property
    def are_template(self) -> Array:
        """Parts of documents that many share, such as a system prompt: frequent, and never twice in a row.

        After a system prompt it is always the user's turn, where any text may follow a document that was copied.
        """
        adjacent = (np.diff(self.original) == 0) & (np.diff(self.starts) == self.lengths[:-1])
        found = (self.copies >= _TEMPLATE_COPIES) & ~np.isin(self.original, self.original[:-1][adjacent])
        if self.following is not None:
            alike = np.bincount(self.original, self.following == self.following[self.original], len(found))
            found &= alike[self.original] > self.copies / 2
        return np.asarray(found & (found.sum() <= _MOST_TEMPLATE * len(found)))

    def are_faults(self, are_fragments: bool) -> Array:
        """The repeats that a repair drops."""
        is_text = (self.lengths >= SHORTEST_HASHED) | ((self.lengths >= _SHORTEST_TEXT) & (self.copies >= _SMALL_FLOOD))
        repeated = self.are_repeats & is_text
        return np.asarray(repeated & ~self.are_template if are_fragments else repeated)

    def spans(self, runs: Array) -> list[Span]:
        return [Span(int(self.starts[low]), int(self.starts[high - 1] + self.lengths[high - 1])) for low, high in runs]


def _units(case: Case, parts: list[Array], shortest: int) -> Units:
    table = np.concatenate([np.zeros((0, 4), np.int64), *parts])
    starts, lengths, hashes, following = table[~case.claimed(table[:, 0], table[:, 1]) & (table[:, 1] >= shortest)].T
    return Units.of(starts, lengths, hashes, following)


def _blocks(case: Case, units: Units, are_whole: bool) -> list[Span]:
    repeated = units.are_repeats
    in_order = true_runs(repeated[1:] & repeated[:-1] & (np.diff(units.original) == 1))
    blocks = merged(units.spans(in_order[in_order[:, 1] + 1 - in_order[:, 0] >= _BLOCK_UNITS] + [0, 1]))
    shortest = max(_BLOCK_TOKENS, min(_BLOCK_SHARE * case.extent, _LARGE_BLOCK_TOKENS))
    blocks = [span for span in blocks if span.size >= shortest]
    if case.conventions.packed and blocks and _lies_in_a_prompt(case, least := min(blocks, key=lambda it: it.size)):
        blocks = [span for span in blocks if span.size > 2 * least.size]
    # A block of pieces that comes again and again, with other text between, is a long prompt.
    return blocks if are_whole or len(blocks) < _TEMPLATE_COPIES - 1 else _without_prompts(units, blocks)


def _lies_in_a_prompt(case: Case, block: Span) -> bool:
    """Whether its text comes often nearby, with other text between. Of a prompt's copies, only some fall in step."""
    if block.size > _LONGEST_PROMPT:
        return False
    reach = _TEMPLATE_COPIES * _LONGEST_PROMPT
    nearby = case.shard.ids(max(block.start - reach, 0), min(block.stop + reach, case.extent)).tobytes()
    between = nearby.split(case.shard.ids(*block).tobytes())[1:-1]
    return len(set(between)) >= _TEMPLATE_COPIES


def _without_prompts(units: Units, blocks: list[Span]) -> list[Span]:
    copies = units.copies[np.searchsorted(units.starts, [(span.start + span.stop) // 2 for span in blocks]) - 1]
    return list(compress(blocks, copies < _TEMPLATE_COPIES))


def _outside_prompts(parts: list[Array], documents: Units, has_marks: bool) -> list[Array]:
    """Packed rows that lie wholly inside a shared prompt are equal wherever two copies of it fall in step."""
    shared = np.flatnonzero(documents.copies >= _TEMPLATE_COPIES)
    share = documents.lengths[shared].sum() / max(documents.lengths.sum(), 1)
    if share > _MOST_TEMPLATE and not (has_marks and documents.are_template.any()):  # a prompt may dwarf its answers
        return parts
    if not has_marks and share > _PROMPT_SHARE:
        return []  # the prompt's edges are unknown, and a copied block shows in the pieces too
    prompts = np.array(merged(documents.spans(shared[:, None] + [0, 1])), np.int64).reshape(-1, 2)
    stops = np.append(0, prompts[:, 1])
    return [
        rows[rows[:, :2].sum(axis=1) > stops[np.searchsorted(prompts[:, 0], rows[:, 0], "right")]] for rows in parts
    ]


def _warning(case: Case, message: str, share: float, spans: list[Span]) -> Conclusion:
    action = case.repair(drop_duplicates=True)
    advice = "If the repeats are not meant, keep the first of each:"
    return Conclusion(finding("duplicate-sequences", message, advice, action, share=round(share, 4)), spans)


def _many_repeats(case: Case, noun: str, units: Units, are_whole: bool) -> Conclusion | None:
    """A large share, or a whole block. Pieces of documents have phrases in common, so of those only a block counts."""
    repeated = units.are_faults(case.conventions.packed) if are_whole else units.are_repeats
    if units.are_repeats.sum() < _FEWEST_REPEATS:
        return None
    share = float(units.lengths[repeated].sum() / units.lengths.sum())
    is_large = are_whole and repeated.sum() >= _FEWEST_REPEATS and max(share, repeated.mean()) >= _LARGE_SHARE
    if not (spans := units.spans(true_runs(repeated)) if is_large else _blocks(case, units, are_whole)):
        return None
    message = (
        f"{wording.percent(share, 1)} of the tokens compared are in {noun} that repeat earlier ones, "
        f"first at {case.shard.range(*spans[0])}."
    )
    return _warning(case, message, share, spans)


def _flood(case: Case) -> Conclusion | None:
    """One text again and again. It is looked for by position, since a choice by content would mostly miss it."""
    units, shard = _units(case, case.facts.spread_hashes, _SHORTEST_TEXT), case.shard
    if not len(units.starts):
        return None
    copies = np.flatnonzero(units.original == units.original[units.copies.argmax()])
    one_in = case.facts.spread_documents / sum(map(len, case.facts.spread_hashes))
    count, share, length = round(len(copies) * one_in), len(copies) / len(units.starts), int(units.lengths[copies[0]])
    is_flood = (count >= _FLOOD and share >= _FLOOD_SHARE) or (count >= _SMALL_FLOOD and share >= _LARGE_SHARE)
    if not is_flood or len(copies) < _FEWEST_COPIES_SEEN or np.median(units.lengths[~units.are_repeats]) < _LONG_TEXT:
        return None
    if case.conventions.packed and units.are_template[copies[0]]:
        return None
    spans = units.spans(copies[:, None] + [0, 1])
    message = (
        f"One document of {wording.count(length, 'token')} comes {'about ' if one_in > 1 else ''}{count:,} times "
        f"({wording.percent(share, 1)} of the documents), first at {shard.range(*spans[0])}."
    )
    return _warning(case, message, count * length / case.extent, spans)


def diagnose_duplicates(case: Case) -> Iterator[Conclusion]:
    shard, facts, is_packed = case.shard, case.facts, case.conventions.packed
    has_marks = case.conventions.separator is not None
    are_documents = not is_packed and (shard.documents or np.inf) >= shard.boundaries.count
    documents = _units(case, facts.unit_hashes, SHORTEST_HASHED)
    hashes = _outside_prompts(facts.sequence_hashes, documents, has_marks) if is_packed else facts.sequence_hashes
    sequences = replace(_units(case, hashes, SHORTEST_HASHED), following=None)
    # Packed rows can lie wholly inside a prompt that many documents share.
    rows_differ = is_packed and has_marks and not documents.are_template.any()
    found = _many_repeats(case, "sequences", sequences, are_documents or rows_differ)
    if is_packed:
        found = found or _many_repeats(case, "documents", documents, has_marks)
    if are_documents or (is_packed and has_marks):
        found = found or _flood(case)
    if found:
        yield found
