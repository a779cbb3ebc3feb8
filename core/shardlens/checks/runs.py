"""Long runs of one id: a hole of zeros, filler, or padding and whitespace, which are healthy."""

from collections.abc import Iterator

from shardlens import wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.findings import finding

_FILLER = 1024
_LONGEST_PADDING = 1 << 15  # in a file with no rows to measure it by


def _by_id(case: Case) -> dict[int, list[Span]]:
    spans: dict[int, list[Span]] = {}
    for start, stop, token in case.facts.runs:
        spans.setdefault(token, []).append(Span(start, min(stop, case.extent)))
    return {token: merged(found) for token, found in spans.items()}


def _pads_a_sequence(case: Case, spans: list[Span]) -> list[bool]:
    """Padding reaches one end of a sequence, and leaves the rest of it alone."""
    shard = case.shard
    if shard.index is None:
        lengths = [stop - start for start, stop in spans]
        return [len(set(lengths)) > 3 and length < _LONGEST_PADDING for length in lengths]

    def pads(start: int, stop: int) -> bool:
        if shard.row_length:
            first = start // shard.row_length * shard.row_length
            end = min(first + shard.row_length, case.extent)
        else:
            sequence = min(shard.boundaries.ended_by(start), shard.boundaries.count - 1)
            first, end = shard.boundaries.offsets(sequence, sequence + 1).tolist()
        return (start > first and stop == end) or (start == first and stop < end)

    return [pads(*span) for span in spans]


def _without_padding(case: Case, token: int, spans: list[Span]) -> list[Span]:
    roles = case.profile.roles if case.profile else None
    # A hole may end at a sequence's end by chance, so zeros pad only where the tokenizer or other rows say so.
    if token == case.conventions.pad or (roles and token in (roles.pad, case.conventions.eos)):
        return [span for span, pads in zip(spans, _pads_a_sequence(case, spans), strict=True) if not pads]
    return spans


def _exact_edges(case: Case, start: int, stop: int) -> Span:
    """A hole can begin inside an id, and an end mark of 0 beside it is no part of it."""
    shard, marks = case.shard, (case.conventions.eos, case.conventions.bos)
    if case.conventions.eos == 0 and shard.index and not case.conventions.packed:
        return Span(start + (shard.index.offset(shard.index.ended_by(start + 1)) == start + 1), stop)
    before, after = shard.ids(start - 1, start).tolist(), shard.ids(stop, stop + 1).tolist()
    cut_before = shard.byte_at(start) % 512 and before and before[0] < 256 and before[0] not in marks
    cut_after = shard.byte_at(stop) % 512 and after and after[0] % 256 == 0 and after[0] not in marks
    return Span(start - bool(cut_before), min(stop + bool(cut_after), case.extent))


def _are_empty_documents(case: Case, span: Span) -> bool:
    first, last = case.shard.range(*span).sequences
    return last - first >= 0.9 * (span[1] - span[0])


def _zero_filled(case: Case, spans: list[Span]) -> Conclusion:
    zeros = sum(stop - start for start, stop in spans) * case.shard.width
    message = f"{case.shard.data_name} has {zeros:,} bytes of zeros at {case.where(spans)}."
    advice = "An interrupted download or writer leaves this. Download it again, or drop the sequences touched:"
    found = finding("zero-filled", message, advice, case.repair(), zero_bytes=zeros)
    writer_killed = spans[-1].stop >= case.extent and case.shard.layout.preallocated  # which also left the table cut
    return Conclusion(found, spans, claims=spans, replaces="idx-truncated" if writer_killed else None)


def diagnose_runs(case: Case) -> Iterator[Conclusion]:
    if not case.facts.runs:
        return
    profile, fillers, filler_ids, fill = case.profile, [], [], case.conventions.fill_of(case.shard)
    for token, spans in _by_id(case).items():
        is_zero = token == -case.shard.layout.id_offset
        if not is_zero and profile and profile.is_whitespace(token):
            continue
        # As text, id 0 never comes 256 times in a row; as a mark, or in an unknown vocabulary, it might.
        shortest = 0 if is_zero and profile and (profile.is_text(token) or token == profile.roles.unk) else _FILLER
        spans = [span for span in spans if span[1] - span[0] >= shortest and span not in case.shard.gaps]
        spans = [span for span in spans if span[1] - span[0] - 1 > fill or span[1] < case.extent]
        spans = case.unclaimed(_without_padding(case, token, spans))
        if is_zero and (holes := [span for span in spans if not _are_empty_documents(case, span)]):
            holes = [_exact_edges(case, *span) for span in holes]
            yield _zero_filled(case, holes)
            case = case.with_claims("zero-filled", *holes)
        elif spans and (profile is None or 0 <= token < profile.size):
            fillers += spans
            filler_ids.append(token)
    if fillers:
        fillers.sort()
        longest = max(stop - start for start, stop in fillers)
        ids = ", ".join(map(str, filler_ids[:5]))
        message = (
            f"One id ({ids}) is repeated up to {wording.count(longest, 'time')} in a row, at {case.where(fillers)}."
        )
        advice = "Look at it with shardlens show. If it is not meant, drop those sequences:"
        found = finding(
            "filler-run", message, advice, case.repair(drop_filler=True), ids=filler_ids[:20], longest=longest
        )
        yield Conclusion(found, fillers, claims=fillers)
