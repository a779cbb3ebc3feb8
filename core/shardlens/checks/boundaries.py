"""Do the index's boundaries and the end marks agree, and are the marks there once each?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shardlens import storage, wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import commonest
from shardlens.shards.sample import WINDOW

_LEADING_SPECIALS = 4  # vocabularies keep their special tokens at the start, as fairseq's four are, or at the end
_FEWEST, _MAJORITY = 3, 0.5  # fewer marks or documents can agree by chance
_CHANCE_COUNT, _CHANCE_SHARE, _TINY_SHARD_SHARE = 2, 0.1, 0.7  # boundaries that may meet a mark by chance
_FEWEST_MARKS_PER_SEQUENCE = 0.1  # a rarer id is not what ends the sequences
_MARKS_MET, _EQUAL_ROWS = 0.4, 0.6  # shares that clear an index: marks at its boundaries, or rows of one length
_FIRST_SEQUENCES, _FIRST_TOKENS, _RANGES_READ, _RANGE_TOKENS = 4096, 64 * WINDOW, 200, 1 << 18  # bound the reads
_DOUBLED_SHARE, _DOUBLED_STREAM_SHARE = 0.02, 0.3  # in a stream, an empty document also puts two marks side by side
_DOUBLES_SHOWN = 20  # the fault is the script's, so a few places will do
_LONGEST_DOCUMENT = 50_000  # tokens; a shorter stream with no mark may be one document
_MARKED_SHARE, _SPECIAL_SHARE = 0.02, 0.25  # of the documents; with more, some mark is in use
_UNKNOWN_SHARE = 0.05  # any text has the odd character that a vocabulary lacks


def _separator(case: Case) -> int | None:
    if case.profile or case.conventions.separator is not None:
        return case.conventions.separator
    # With an unknown tokenizer, a last id at either end of the vocabulary is taken for the end mark.
    last, ids = case.shard.ids(case.shard.stored_tokens - 1, case.shard.stored_tokens), case.sample.ids
    return int(last[0]) if len(last) and len(ids) and (last[0] < _LEADING_SPECIALS or last[0] >= ids.max()) else None


def _boundaries_mean_something(case: Case, mark: int) -> bool:
    """They meet the mark or, as in chat data, some other id again and again."""
    edges = case.edges
    near = (edges.last == mark) | (edges.before_last == mark) | (edges.first == mark) | (edges.second == mark)
    repeated = max(commonest(edges.last)[1], commonest(edges.first)[1])
    meet_mark = near.sum() > _CHANCE_COUNT + _CHANCE_SHARE * len(near) or near.mean() > _TINY_SHARD_SHARE
    return meet_mark or (repeated >= _MAJORITY and repeated * len(near) >= _FEWEST)


def _index_is_foreign(case: Case, mark: int) -> bool:
    shard = case.shard
    offsets = shard.boundaries.offsets(0, min(shard.readable_sequences, _FIRST_SEQUENCES))
    rows, columns = np.nonzero(case.sample.windows == mark)
    places, sequences = case.sample.starts[rows] + columns, len(offsets) - 1
    per_sequence = len(places) / max(len(case.sample.ids), 1) * offsets[-1] / sequences
    if len(places) < _FEWEST or per_sequence < _FEWEST_MARKS_PER_SEQUENCE or _boundaries_mean_something(case, mark):
        return False
    if sequences > _FEWEST and commonest(np.diff(offsets))[1] > _MAJORITY:  # mostly equal rows
        return False
    early = places[places < offsets[-1]]
    if len(early) and np.mean(np.isin(early + 1, offsets) | np.isin(early, offsets)) > _MARKS_MET:
        return False
    if shard.byte_at(shard.tokens or 0) != shard.data.size:
        return True
    first = offsets[offsets <= _FIRST_TOKENS]
    counts = np.diff(np.searchsorted(np.flatnonzero(shard.ids(0, first[-1]) == mark), first))
    return not (len(counts) > _FEWEST and np.all(counts == counts[0]))  # a mark in each, as between prompt and answer


def detect_foreign_index(case: Case) -> Case:
    """Before the scan, so that the data is then examined without the index that isn't its own."""
    shard, mark = case.shard, _separator(case)
    if shard.is_stream or mark is None or len(case.edges.last) < 2 or shard.gaps or not _index_is_foreign(case, mark):
        return case
    message = (
        f"{storage.file_name(shard.path)} belongs to other data: its sequence boundaries miss the end marks (id {mark})"
        f" in {shard.data_name}. It declares {shard.tokens or 0:,} tokens; there are {shard.stored_tokens:,}."
    )
    advice = "Find the index that was written with it, or rebuild one from the end marks:"
    found = finding("pair-mismatch", message, advice, case.repair(), end_mark=mark)
    case = case.with_finding(found, Span(0, shard.stored_tokens))
    bare = replace(shard, index=None, tokens=None, document_starts=None, modes=None, empty_sequences=0)
    return replace(case, shard=bare, conventions=replace(case.conventions, separator=mark))


def _unmarked_ranges(case: Case) -> list[Span]:
    spans = merged(Span(start, stop) for start, stop, _ in case.facts.unmarked)
    starts = np.array([start for start, _, _ in case.facts.unmarked], np.int64)
    counts = np.append(0, np.cumsum([count for _, _, count in case.facts.unmarked]))
    return [span for span in spans if np.ptp(counts[np.searchsorted(starts, span)]) >= _FEWEST]


def diagnose_stray_boundaries(case: Case) -> Iterator[Conclusion]:
    """A range where the boundaries miss the end marks, in a shard where elsewhere they meet."""
    mark, stray = case.conventions.separator, []
    if mark is None or case.facts.marked_documents < _FEWEST or case.conventions.are_labels:
        return
    for span in _unmarked_ranges(case)[:_RANGES_READ]:
        first, last = case.shard.range(span.start, min(span.stop, span.start + _RANGE_TOKENS)).sequences
        rows = case.shard.sequences(first, min(last, case.shard.readable_sequences))
        ends = rows.values[rows.offsets[1:][rows.lengths > 0] - 1]
        marks_inside = np.sum(rows.values == mark) >= max(2, _MAJORITY * len(rows))
        ends_vary = commonest(ends)[1] * len(ends) < max(_FEWEST, _MAJORITY * len(ends))
        if marks_inside and ends_vary and commonest(rows.lengths)[1] < _EQUAL_ROWS and case.unclaimed([span]):
            stray.append(span)
    if stray:
        message = f"The sequence boundaries miss the end marks (id {mark}) at {case.where(stray)}."
        advice = "The index and the data are from different runs. Copy both again, or rebuild the index:"
        found = finding("pair-mismatch", message, advice, case.repair(), end_mark=mark)
        reaches_end = stray[-1].stop >= case.shard.boundaries.offset(case.shard.readable_sequences)
        yield Conclusion(found, stray, explains_size=reaches_end)


def _doubles_are_one_id_in_two_roles(case: Case) -> bool:
    """In a stream, `end mark, BOS` looks like a doubled mark when both have the same id."""
    if case.conventions.bos != case.conventions.eos or not case.shard.is_stream:
        return False
    ending = case.shard.ids(case.extent - 2, case.extent)
    return bool(case.shard.ids(0, 1)[0] == case.conventions.bos or np.any(ending != case.conventions.eos))


def diagnose_doubled_marks(case: Case) -> Iterator[Conclusion]:
    facts, conventions = case.facts, case.conventions
    bos = conventions.bos if case.profile else None  # without a tokenizer, it may be an ordinary first word
    for kind, token, what, verb in (("bos", bos, "BOS", "start"), ("eos", conventions.eos, "end mark", "end")):
        doubles = facts.doubles[kind]
        if case.shard.is_stream:
            documents = max(facts.anchors - doubles, doubles)
            fewest = max(2, _DOUBLED_STREAM_SHARE * documents)
        else:
            documents = max(facts.documents, doubles)
            fewest = max(min(2, documents), _DOUBLED_SHARE * documents, 1)
        if doubles < fewest or token in (None, conventions.pad) or _doubles_are_one_id_in_two_roles(case):
            continue
        message = (
            f"{doubles:,} of {wording.count(documents, 'document')} ({wording.percent(doubles, documents)}) {verb} "
            f"with the {what} (id {token}) twice: the tokenizer added one, and the script another."
        )
        action = case.repair(drop_doubled=True)
        found = finding(f"double-{kind}", message, "Keep one of each:", action, id=token, documents=doubles)
        spans = [Span(place, place + 2) for which, place in facts.first_doubles if which == kind]
        yield Conclusion(found, spans[:_DOUBLES_SHOWN])


def _lacks_marks(case: Case) -> bool:
    edges, profile, facts = case.edges, case.profile, case.facts
    if case.shard.is_stream:
        known = profile is not None and case.conventions.separator is not None and not case.settings.quick
        return known and not facts.anchors and case.extent >= _LONGEST_DOCUMENT and not case.conventions.row_bos
    if facts.documents < _FEWEST or facts.marked_documents > _MARKED_SHARE * facts.documents:
        return False
    if profile is None:
        return max(commonest(edges.last)[1], commonest(edges.first)[1]) < _MAJORITY
    ends = np.concatenate([edges.last, edges.before_last, edges.first]).tolist()
    specials = sum(not profile.is_text(token) and token not in (-1, profile.roles.unk) for token in ends)
    return specials <= _SPECIAL_SHARE * len(edges.last)


def diagnose_missing_marks(case: Case) -> Iterator[Conclusion]:
    shard, profile, conventions = case.shard, case.profile, case.conventions
    excused = conventions.are_labels or conventions.pad is not None or case.has("ids-wrapped", "tokenizer-mixed")
    if excused or not _lacks_marks(case):
        return
    # A bare file may be one long text, and BERT's trainers add [CLS] and [SEP] to sentences themselves.
    sentences = not shard.is_stream and 0 < (shard.documents or 0) < shard.boundaries.count
    doubtful = shard.index is None or profile is None or (sentences and profile.label.startswith("bert"))
    message = "The documents carry neither BOS nor an end mark, so nothing separates them once a trainer packs them."
    advice = "Unless your trainer adds the marks, tokenize the text again with --append-eod."
    yield Conclusion(finding("no-end-marks", message, advice, severity="note" if doubtful else None))


def diagnose_unknowns(case: Case) -> Iterator[Conclusion]:
    unknown = case.profile.roles.unk if case.profile else None
    ids = case.unclaimed_windows(case.sample).ids
    if unknown in (None, case.conventions.pad) or not len(ids) or (share := np.mean(ids == unknown)) <= _UNKNOWN_SHARE:
        return
    message = f"{share:.1%} of the {len(ids):,} ids sampled are the unknown token (id {unknown}): that text is lost."
    advice = "Tokenize the text again with a tokenizer that covers its script."
    yield Conclusion(finding("many-unknowns", message, advice, share=round(float(share), 4), id=unknown))
