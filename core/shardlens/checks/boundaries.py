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


def _separator(case: Case) -> int | None:
    if case.profile or case.conventions.separator is not None:
        return case.conventions.separator
    # With an unknown tokenizer, a last id at either end of the vocabulary is taken for the end mark.
    last, ids = case.shard.ids(case.shard.stored_tokens - 1, case.shard.stored_tokens), case.sample.ids
    return int(last[0]) if len(last) and len(ids) and (last[0] < 4 or last[0] >= ids.max()) else None


def _boundaries_mean_something(case: Case, mark: int) -> bool:
    """They meet the mark or, as in chat data, some other id again and again."""
    edges = case.edges
    near = (edges.last == mark) | (edges.before_last == mark) | (edges.first == mark) | (edges.second == mark)
    repeated = max(commonest(edges.last)[1], commonest(edges.first)[1])
    return near.sum() > 2 + 0.1 * len(near) or near.mean() > 0.7 or (repeated >= 0.5 and repeated * len(near) >= 3)


def detect_foreign_index(case: Case) -> Case:
    """Before the scan, so that the data is then examined without the index that isn't its own."""
    shard, mark = case.shard, _separator(case)
    if shard.index is None or shard.is_stream or mark is None or len(case.edges.last) < 2 or shard.gaps:
        return case
    readable = shard.readable_sequences
    offsets = shard.index.offsets(0, min(readable, 4096))
    rows, columns = np.nonzero(case.sample.windows == mark)
    places = case.sample.starts[rows] + columns
    per_sequence = len(places) / max(len(case.sample.ids), 1) * offsets[-1] / (len(offsets) - 1)
    if len(places) < 3 or per_sequence < 0.1 or _boundaries_mean_something(case, mark):
        return case
    if len(offsets) > 4 and commonest(np.diff(offsets))[1] > 0.5:  # mostly equal rows
        return case
    early = places[places < offsets[-1]]
    if len(early) and np.mean(np.isin(early + 1, offsets) | np.isin(early, offsets)) > 0.4:
        return case
    if shard.byte_at(shard.tokens or 0) == shard.data.size:
        first = offsets[offsets <= 64 * WINDOW]
        counts = np.diff(np.searchsorted(np.flatnonzero(shard.ids(0, first[-1]) == mark), first))
        if len(counts) > 3 and np.all(counts == counts[0]):  # a mark inside each, as between prompt and answer
            return case
    message = (
        f"{storage.file_name(shard.path)} belongs to other data: its sequence boundaries miss the end marks "
        f"(id {mark}) in {shard.data_name}. It declares {shard.tokens or 0:,} "
        f"tokens; there are {shard.stored_tokens:,}."
    )
    advice = "Find the index that was written with it, or rebuild one from the end marks:"
    found = finding("pair-mismatch", message, advice, case.repair(), end_mark=mark)
    case = case.with_finding(found, Span(0, shard.stored_tokens))
    bare = replace(shard, index=None, tokens=None, document_starts=None, modes=None, empty_sequences=0)
    return replace(case, shard=bare, conventions=replace(case.conventions, separator=mark))


def _unmarked_stretches(case: Case) -> list[Span]:
    spans = merged(Span(start, stop) for start, stop, _ in case.facts.unmarked)
    starts = np.array([start for start, _, _ in case.facts.unmarked], np.int64)
    counts = np.append(0, np.cumsum([count for _, _, count in case.facts.unmarked]))
    return [span for span in spans if np.ptp(counts[np.searchsorted(starts, span)]) >= 3]


def diagnose_stray_boundaries(case: Case) -> Iterator[Conclusion]:
    """A stretch where the boundaries miss the end marks, in a shard where elsewhere they meet."""
    mark, stray = case.conventions.separator, []
    if mark is None or case.facts.marked_documents < 3 or case.conventions.labels:
        return
    for start, stop in _unmarked_stretches(case)[:200]:
        first, last = case.shard.range(start, min(stop, start + (1 << 18))).sequences
        rows = case.shard.sequences(first, min(last, case.shard.readable_sequences))
        ends = rows.values[rows.offsets[1:][rows.lengths > 0] - 1]
        marks_inside = np.sum(rows.values == mark) >= max(2, len(rows) / 2)
        varied = commonest(ends)[1] * len(ends) < max(3, len(ends) / 2) and commonest(rows.lengths)[1] < 0.6
        if marks_inside and varied and case.unclaimed([Span(start, stop)]):
            stray.append(Span(start, stop))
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
    facts, conventions, in_stream = case.facts, case.conventions, case.shard.is_stream
    for kind, token, doubles in (
        ("bos", conventions.bos, facts.doubles["bos"]),
        ("eos", conventions.eos, facts.doubles["eos"]),
    ):
        documents = max(facts.anchors - doubles if in_stream else facts.documents, doubles)
        # An empty document in a stream also puts two marks side by side.
        enough = doubles >= (max(2, 0.3 * documents) if in_stream else max(min(2, documents), 0.02 * documents, 1))
        unsure = case.profile is None and kind == "bos"
        if not enough or unsure or token == conventions.pad or _doubles_are_one_id_in_two_roles(case):
            continue
        what, verb = ("BOS", "start") if kind == "bos" else ("end mark", "end")
        message = (
            f"{doubles:,} of {wording.count(documents, 'document')} ({wording.percent(doubles, documents)}) {verb} "
            f"with the {what} (id {token}) twice: the tokenizer added one, and the script another."
        )
        found = finding(
            f"double-{kind}",
            message,
            "Keep one of each:",
            case.repair(drop_doubled=True),
            id=token,
            documents=doubles,
        )
        yield Conclusion(found, [Span(place, place + 2) for which, place in facts.first_doubles if which == kind][:20])


def diagnose_missing_marks(case: Case) -> Iterator[Conclusion]:
    shard, edges, profile = case.shard, case.edges, case.profile
    if case.conventions.labels or case.has("ids-wrapped", "tokenizer-mixed") or case.conventions.pad is not None:
        return
    if shard.is_stream:
        known = profile and case.conventions.separator is not None and not case.settings.quick
        if not known or case.facts.anchors or case.extent < 50_000 or case.conventions.row_bos:
            return
        doubtful = shard.index is None  # may be one long text
    else:
        ends = np.concatenate([edges.last, edges.before_last, edges.first])
        marked = (
            sum(not profile.is_text(t) and t not in (-1, profile.roles.unk) for t in ends.tolist()) if profile else 0
        )
        usual = max(commonest(edges.last)[1], commonest(edges.first)[1]) >= 0.5 and profile is None
        if case.facts.documents < 3 or case.facts.marked_documents > case.facts.documents / 50 or usual:
            return
        if marked > len(edges.last) / 4:
            return
        # BERT's trainers add [CLS] and [SEP] to sentences themselves.
        sentences = profile and profile.label.startswith("bert") and (shard.documents or 1e99) < shard.boundaries.count
        doubtful = profile is None or bool(sentences)
    message = "The documents carry neither BOS nor an end mark, so nothing separates them once a trainer packs them."
    advice = "Unless your trainer adds the marks, tokenize the text again with --append-eod."
    yield Conclusion(finding("no-end-marks", message, advice, severity="note" if doubtful else None))


def diagnose_unknowns(case: Case) -> Iterator[Conclusion]:
    unknown = case.profile.roles.unk if case.profile else None
    ids = case.unclaimed_windows(case.sample).ids
    if unknown is None or not len(ids) or case.conventions.pad == unknown or (share := np.mean(ids == unknown)) <= 0.05:
        return
    message = f"{share:.1%} of the {len(ids):,} ids sampled are the unknown token (id {unknown}): that text is lost."
    advice = "Tokenize the text again with a tokenizer that covers its script."
    yield Conclusion(finding("many-unknowns", message, advice, share=round(float(share), 4), id=unknown))
