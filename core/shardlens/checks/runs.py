"""Long runs of one id: a hole of zeros, filler, or padding and whitespace, which are healthy."""

from collections import defaultdict
from collections.abc import Iterator

from shardlens import wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding

_FILLER = 1024  # a mark, or an id of an unknown vocabulary, may fill a shorter run in healthy data
_LONGEST_PADDING = 1 << 15  # in a file with no rows to measure it by
_FEWEST_PADDING_LENGTHS = 4  # there, padding is told from holes by its many lengths
_SECTOR_BYTES = 512  # a hole's edge on a sector's edge is taken to be exact
_EMPTY_SHARE = 0.9  # where nearly each zero is a sequence, it is the end mark of an empty document
_IDS_NAMED, _IDS_RECORDED = 5, 20  # in the message and the evidence, which must stay short


def _by_id(case: Case) -> dict[int, list[Span]]:
    spans, extent = defaultdict(list), case.extent
    for start, stop, token in case.facts.runs:
        spans[token].append(Span(start, min(stop, extent)))
    return {token: merged(found) for token, found in spans.items()}


def _pads_a_sequence(case: Case, span: Span) -> bool:
    """Padding reaches one end of a sequence, and leaves the rest of it alone."""
    shard, (start, stop) = case.shard, span
    if shard.row_length:
        first = start // shard.row_length * shard.row_length
        end = min(first + shard.row_length, case.extent)
    else:
        sequence = min(shard.boundaries.ended_by(start), shard.boundaries.count - 1)
        first, end = shard.boundaries.offsets(sequence, sequence + 1).tolist()
    return (start > first and stop == end) or (start == first and stop < end)


def _without_padding(case: Case, token: int, spans: list[Span]) -> list[Span]:
    roles = case.profile.roles if case.profile else None
    # A hole may end at a sequence's end by chance, so zeros pad only where the tokenizer or other rows say so.
    if token != case.conventions.pad and not (roles and token in (roles.pad, case.conventions.eos)):
        return spans
    if case.shard.index is not None:
        return [span for span in spans if not _pads_a_sequence(case, span)]
    varied = len({span.size for span in spans}) >= _FEWEST_PADDING_LENGTHS
    return [span for span in spans if span.size >= _LONGEST_PADDING] if varied else spans


def _exact_edges(case: Case, start: int, stop: int) -> Span:
    """A hole can begin inside an id, and an end mark of 0 beside it is no part of it."""
    shard, marks = case.shard, (case.conventions.eos, case.conventions.bos)
    if case.conventions.eos == 0 and shard.index and not case.conventions.packed:
        ends_sequence = shard.index.offset(shard.index.ended_by(start + 1)) == start + 1
        return Span(start + 1 if ends_sequence else start, stop)
    before, after = shard.ids(start - 1, start).tolist(), shard.ids(stop, stop + 1).tolist()
    if shard.byte_at(start) % _SECTOR_BYTES and before and before[0] < 256 and before[0] not in marks:
        start -= 1  # only its low byte is left
    if shard.byte_at(stop) % _SECTOR_BYTES and after and after[0] % 256 == 0 and after[0] not in marks:
        stop += 1
    return Span(start, min(stop, case.extent))


def _are_empty_documents(case: Case, span: Span) -> bool:
    first, last = case.shard.range(*span).sequences
    return last - first >= _EMPTY_SHARE * span.size


def _zero_filled(case: Case, spans: list[Span]) -> Conclusion:
    zeros = sum(span.size for span in spans) * case.shard.width
    message = f"{case.shard.data_name} has {zeros:,} bytes of zeros at {case.where(spans)}."
    advice = "An interrupted download or writer leaves this. Download it again, or drop the sequences touched:"
    found = finding("zero-filled", message, advice, case.repair(), zero_bytes=zeros)
    writer_killed = spans[-1].stop >= case.extent and case.shard.layout.preallocated  # which also left the table cut
    return Conclusion(found, spans, claims=spans, replaces="idx-truncated" if writer_killed else None)


def _filler_run(case: Case, spans: list[Span], ids: list[int]) -> Conclusion:
    longest, named = max(span.size for span in spans), ", ".join(map(str, ids[:_IDS_NAMED]))
    message = f"One id ({named}) is repeated up to {wording.count(longest, 'time')} in a row, at {case.where(spans)}."
    advice = "Look at it with shardlens show. If it is not meant, drop those sequences:"
    action = case.repair(drop_filler=True)
    found = finding("filler-run", message, advice, action, ids=ids[:_IDS_RECORDED], longest=longest)
    return Conclusion(found, spans, claims=spans)


def diagnose_runs(case: Case) -> Iterator[Conclusion]:
    if not case.facts.runs:
        return
    profile, extent, fill = case.profile, case.extent, case.conventions.fill_of(case.shard)
    fillers, filler_ids = [], []
    for token, spans in _by_id(case).items():
        is_zero = token == -case.shard.layout.id_offset
        if not is_zero and profile and profile.is_whitespace(token):
            continue
        # As text, id 0 never fills even the shortest run that the scan notes.
        shortest = 0 if is_zero and profile and (profile.is_text(token) or token == profile.roles.unk) else _FILLER
        spans = [span for span in spans if span.size >= shortest and span not in case.shard.gaps]
        spans = [span for span in spans if span.stop < extent or span.size - 1 > fill]
        spans = case.unclaimed(_without_padding(case, token, spans))
        if is_zero and (holes := [span for span in spans if not _are_empty_documents(case, span)]):
            holes = [_exact_edges(case, *span) for span in holes]
            yield _zero_filled(case, holes)
            case = case.with_claims("zero-filled", *holes)  # an edge may have taken an id from a run beside it
        elif spans and (profile is None or 0 <= token < profile.size):
            fillers += spans
            filler_ids.append(token)
    if fillers:
        yield _filler_run(case, sorted(fillers), filler_ids)
