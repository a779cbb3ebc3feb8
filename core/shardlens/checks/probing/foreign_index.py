"""Probe: no sequence has a frame, yet the data has marks. Is the index another file's, or has all the data moved?"""

from collections import Counter
from dataclasses import replace

import numpy as np

from shardlens import storage
from shardlens.checks.case import Case
from shardlens.checks.evidence import likely_marks
from shardlens.checks.evidence.frames import FREQUENT
from shardlens.checks.evidence.likely_marks import Mark
from shardlens.checks.probing import offsets
from shardlens.dataset.passes import Span
from shardlens.findings import Severity, finding
from shardlens.phrases import Action
from shardlens.shards.ragged import Array, commonest, frequency

_FEWEST, _MAJORITY = 3, 0.5  # fewer marks or documents can agree by chance
_CHANCE_COUNT, _CHANCE_SHARE, _TINY_SHARD_SHARE = 2, 0.1, 0.7  # boundaries that may meet a mark by chance
_FEWEST_MARKS_EACH, _ONE_EACH = 0.1, 0.7  # for each document: a rarer id ends none, and a sample may miss some
_MARKS_MET = 0.4  # the share of the marks that clears an index by lying at its boundaries
_ROW_LENGTHS, _ROWS_SHARE = 3, 0.75  # so few lengths for so many sequences are those of packed rows
_ROUND_STEP = 8  # and so are lengths that differ only by multiples of this, as in a warm-up
_VARIED = 0.25  # the share of distinct ids from which on they are text
_NEAR_SIZE = 0.25  # a share by which other data would seldom come so near
_FIRST_DOCUMENTS, _ENDS_READ, _IDS_READ = 4096, 12, 1 << 18  # bound the reads


def _candidates(case: Case) -> list[Mark]:
    found = case.conventions
    if case.profile or found.separator is not None:
        marks = [(found.separator, found.separator_leads), (found.bos if found.bos != found.eos else None, True)]
        first = int(case.shard.ids(0, 1)[0])
        if case.profile and first >= 0 and not case.profile.is_text(first) and found.separator not in case.sample.ids:
            marks.append((first, True))  # the BOS of a relative, as RoBERTa is of OPT
        return [Mark(mark, leads) for mark, leads in marks if mark is not None]
    guesses = likely_marks.at_the_edges(case)
    return guesses if guesses or case.shard.is_whole else [*filter(None, [likely_marks.best(case)])]


def _first_offsets(case: Case) -> Array:
    documents = case.shard.document_boundaries
    found = documents.offsets(0, min(documents.count, _FIRST_DOCUMENTS))
    return np.asarray(found[found <= case.shard.stored_tokens])


def _marks_each(case: Case, mark: Mark) -> float:
    return float(frequency(case.sample.ids, mark.id) * np.diff(_first_offsets(case)).mean())


def _boundaries_mean_something(case: Case, mark: Mark) -> bool:
    """They meet the mark or, as in chat data, some other id again and again."""
    edges = case.edges
    near = np.any(np.array([edges.last, edges.before_last, edges.first, edges.second]) == mark.id, axis=0)
    uncut = near[edges.lengths != case.shard.longest]  # long documents are split at one length, wherever that falls
    if near.sum() > _CHANCE_COUNT + _CHANCE_SHARE * len(near) or uncut.sum() > _TINY_SHARD_SHARE * len(uncut):
        return True
    usual = (commonest(ends) for ends in (edges.last, edges.first))
    repeated = max((share for token, share in usual if frequency(case.sample.ids, token) < FREQUENT), default=0)
    return repeated >= _MAJORITY and repeated * len(near) >= _FEWEST


def _are_own_lengths(case: Case, mark: Mark, offsets: Array) -> bool:
    """Of the documents, in any order. Those of recordings are round too, being made of frames."""
    between_marks = np.diff(np.flatnonzero(case.shard.ids(0, min(offsets[-1], _IDS_READ)) == mark.id))
    return len(between_marks) >= _ROUND_STEP and Counter(between_marks.tolist()) <= Counter(np.diff(offsets).tolist())


def _are_rows(case: Case, mark: Mark, offsets: Array) -> bool:
    """The last may be what was left."""
    lengths = np.diff(offsets)
    counts = np.sort(np.unique(lengths, return_counts=True)[1])[-_ROW_LENGTHS:]
    are_round = len(lengths) > _ROUND_STEP and np.gcd.reduce(np.diff(lengths[:-1])) >= _ROUND_STEP
    are_batches = np.sum(lengths[1:] == lengths[:-1]) >= _ROWS_SHARE * (len(lengths) - 1)  # each padded to its longest
    are_few = counts[counts > 1].sum() >= _ROWS_SHARE * (len(lengths) - 1)
    return bool(are_batches or are_few or (are_round and not _are_own_lengths(case, mark, offsets)))


def _is_missed(case: Case, mark: Mark) -> bool:
    """Whether the data has this mark, and the boundaries lie anywhere but there."""
    first, (rows, columns) = _first_offsets(case), np.nonzero(case.sample.windows == mark.id)
    places = case.sample.starts[rows] + columns
    if len(places) < _FEWEST or len(first) < _FEWEST or _marks_each(case, mark) < _FEWEST_MARKS_EACH:
        return False
    if _are_rows(case, mark, first) or _boundaries_mean_something(case, mark):
        return False
    ends = first[1 : 1 + _ENDS_READ].tolist()  # the sampled sequences may be sentences, and end few documents
    if np.mean([mark.id in case.shard.ids(end - 1, end + 1) for end in ends]) > _TINY_SHARD_SHARE:
        return False
    early = places[places < first[-1]]
    return not len(early) or bool(np.mean(np.isin(early + 1, first) | np.isin(early, first)) <= _MARKS_MET)


def _has_moved(case: Case, mark: Mark) -> bool:
    """The marks lie as far apart as the index says, but elsewhere.

    One id outward, it is the other kind of mark. One id inward, a newline or a language's id may lie beside it.
    """
    beside = case.edges.first if mark.leads else case.edges.last
    outward = case.shard.width * (-1 if mark.leads else 1)
    harmless = (0, outward) if len(np.unique(beside)) > _VARIED * len(beside) else (0, outward, -outward)
    return any(shift not in harmless for shift in offsets.shifts_by_lengths(case.shard, mark.id, mark.leads))


def _lies_at_its_edge(case: Case, mark: Mark) -> bool:
    edge = 0 if mark.leads else case.shard.stored_tokens - 1
    return mark.id in case.shard.ids(edge, edge + 1)


def _is_whole_by_itself(case: Case, mark: Mark) -> bool:
    """Chat has marks inside too. The data of another index ends with its mark, and has a size of its own."""
    shard, is_one_each = case.shard, _ONE_EACH < _marks_each(case, mark) < 1 / _ONE_EACH
    is_near = abs(shard.stored_tokens - (shard.tokens or 0)) < _NEAR_SIZE * shard.stored_tokens
    return _lies_at_its_edge(case, mark) and (is_one_each or not (is_near or mark.leads))


def _advice(case: Case, mark: Mark) -> tuple[str, Action | None]:
    advice = "Find the index that was written with it"
    if not has_several_marks_each(case):
        return f"{advice}, or rebuild one from the marks:", case.repair()
    if mark.leads:
        return f"{advice}, unless the rows were cut so on purpose.", None
    return f"{advice}. If each end mark closes a document, rebuild one:", case.repair(eos=str(mark.id))


def _without_index(case: Case, mark: Mark, severity: Severity) -> Case:
    shard, verb = case.shard, "belongs" if severity == "error" else "may belong"
    sizes = f" It declares {shard.tokens or 0:,} tokens; there are {shard.stored_tokens:,}." * (shard.extra_bytes != 0)
    message = (
        f"{storage.file_name(shard.path)} {verb} to other data: its sequence boundaries miss the "
        f"{'opening' if mark.leads else 'end'} marks (id {mark.id}) in {shard.data_name}.{sizes}"
    )
    advice, action = _advice(case, mark)
    found = finding("pair-mismatch", message, advice, action, severity=severity, end_mark=mark.id)
    bare = replace(shard, index=None, tokens=None, document_starts=None, modes=None, empty_sequences=0)
    conventions = replace(case.conventions, separator=mark.id, separator_leads=mark.leads, packed=True)
    return replace(case.with_finding(found, Span(0, shard.stored_tokens)), shard=bare, conventions=conventions)


def has_several_marks_each(case: Case) -> bool:
    """For each document of an index with the right total, which may be that of the same data in another order."""
    declared, separator = replace(case, shard=case.declared), case.conventions.separator
    if separator is None or case.declared.tokens != case.shard.stored_tokens:
        return False
    return _marks_each(declared, Mark(separator, False)) >= 1 / _ONE_EACH


def detect(case: Case) -> Case:
    """Before the scan, so that the data is then examined without an index that isn't its own."""
    shard = case.shard
    if shard.is_stream or case.frame or len(case.edges.last) < 2 or shard.gaps or case.settings.trust_index:
        return case
    marks, has_other_size = _candidates(case), shard.extra_bytes != 0
    if moved := next((mark for mark in marks if has_other_size and _has_moved(case, mark)), None):
        return replace(case, frame=moved.frame)
    missed = [mark for mark in marks if _is_missed(case, mark)]
    if foreign := next((mark for mark in missed if _is_whole_by_itself(case, mark)), None):
        return _without_index(case, foreign, "error")
    if case.profile and not has_other_size and (at_edges := [mark for mark in missed if _lies_at_its_edge(case, mark)]):
        return _without_index(case, at_edges[0], "warning")  # or a writer cut one stream into uneven pieces
    # Nothing shows that any sequence is in place. With this frame, the scan says so.
    return replace(case, frame=missed[0].frame) if missed and has_other_size else case
