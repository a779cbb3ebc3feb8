"""Labels and masks that do not go with their ids."""

from collections.abc import Iterator

import numpy as np

from shardlens.checks.case import Case, Conclusion
from shardlens.checks.labels.quoting import quote, sequence_at, share, shown_at, spelled
from shardlens.dataset.passes import Span
from shardlens.dataset.tuning.scheme import POSITIONS
from shardlens.findings import Severity, finding
from shardlens.shards import roles
from shardlens.shards.columns import ATTENTION_MASK, IGNORED_LABEL

_FEWEST_STRAYS, _STRAY_SHARE, _STRAY_FACTOR = 3, 0.05, 3  # beyond what the rows' own ends lead one to expect
_FEWEST_ALIKE = 3  # wrong labels that have one value, which then stands for "masked"
_SHOWN_PAIRS = 3


def _mismatch(case: Case, code: str, message: str, redo: str, count: int, total: int, spans: list[Span]) -> Conclusion:
    """A repair drops such rows, which helps only while they are few: it refuses to lose half of the tokens."""
    if 3 * count > total:
        return Conclusion(finding(code, message, f"{redo}.", examples=count), spans)
    return Conclusion(finding(code, message, f"{redo}, or drop those rows:", case.repair(), examples=count), spans)


def diagnose_lengths(case: Case) -> Iterator[Conclusion]:
    facts = case.facts.labels
    for name, tally in facts.uneven.items():
        code = "mask-mismatch" if roles.plays(name, ATTENTION_MASK, POSITIONS) else "labels-mismatch"
        if tally.count and not case.has(code):
            first = tally.spans[0]
            row = sequence_at(case, first.start) if first.size else case.shard.boundaries.ended_by(first.start) - 1
            message = (
                f"{name} has another length than the ids in {share(tally.count, facts.rows, 'row')}, first in sequence "
                f"{row:,}. The usual cause: one of the two was padded, cut or "
                "given a mark without the other."
            )
            # In a column whose total agrees, the rows in between have moved too.
            kept = facts.rows if name in case.tuning.scheme.uneven else 0
            found = _mismatch(
                case, code, message, f"Make {name} again from the final ids", tally.count, kept, tally.spans
            )
            case = case.with_finding(found.finding)
            yield found


def _first_unlike(case: Case, span: Span) -> tuple[int, list[int]]:
    """Its position, and the labels from there on that are not their ids."""
    column = case.shard.column(str(case.tuning.scheme.labels))
    assert column is not None
    ids, labels = case.shard.ids(*span), column.read(*span)
    places = np.flatnonzero((labels >= 0) & (labels != ids))
    return span.start + int(places[0]), labels[places].tolist()


def _other_labels(case: Case, spans: list[Span]) -> Conclusion:
    facts, (position, labels) = case.facts.labels, _first_unlike(case, spans[0])
    count, token = facts.tallies["other labels"].count, int(case.shard.ids(position, position + 1)[0])
    cause = "the labels were tokenized apart from the ids, or one of the two was changed or reordered afterwards"
    if len(labels) >= _FEWEST_ALIKE and len(set(labels)) == 1:
        is_wrapped = labels[0] in (IGNORED_LABEL % 2**16, IGNORED_LABEL % 2**32)
        cause = (
            "-100 was stored in an unsigned type" if is_wrapped else f"tokens were masked with {labels[0]}, not -100"
        )
    message = (
        f"{share(count, facts.examples)} have labels that are neither -100 nor their ids. In sequence "
        f"{sequence_at(case, position):,}, the last token of {quote(case, position, 1)} is id {token}, and its label "
        f"is {labels[0]}. The usual cause: {cause}."
    )
    return _mismatch(case, "labels-mismatch", message, "Make the labels again", count, facts.examples, spans)


def diagnose_values(case: Case) -> Iterator[Conclusion]:
    """Damaged ids differ from their labels too."""
    facts = case.facts.labels
    if case.has("labels-mismatch", "ids-wrapped", "pair-mismatch"):
        return
    if spans := case.unclaimed(facts.tallies["other labels"].spans):
        yield _other_labels(case, spans)
    elif (tally := facts.tallies["other negatives"]).count and case.shard.table:  # NeoX masks any negative label
        column = case.shard.column(str(case.tuning.scheme.labels))
        value = int(column.read(*tally.spans[0])[0]) if column else 0
        message = (
            f"{share(tally.count, facts.rows, 'row')} mask tokens with {value}, first sequence "
            f"{sequence_at(case, tally.spans[0].start):,}. transformers ignores only -100, and crashes on the others."
        )
        if value == -1:
            message += " A null is read as -1 too."
        advice = f"Unless your trainer's ignore_index is {value}, mask with -100."
        yield Conclusion(
            finding("labels-mismatch", message, advice, severity="warning", examples=tally.count), tally.spans
        )


def diagnose_shift(case: Case) -> Iterator[Conclusion]:
    facts, name = case.facts.labels, str(case.tuning.scheme.labels)
    if not (tally := facts.tallies["shifted"]).count or case.has("labels-mismatch") or case.claims:
        return
    column, span = case.shard.column(name), tally.spans[0]
    assert column is not None
    labels = column.read(*span)
    first = int(np.argmax(labels >= 0))
    ids = case.shard.ids(*span)[first:][: _SHOWN_PAIRS + 1].tolist()
    message = (
        f"In {share(tally.count, facts.examples)}, each label is the next id: sequence "
        f"{sequence_at(case, span.start):,} has the ids {', '.join(map(str, ids))} and, beside them, the labels "
        f"{', '.join(map(str, labels[first:][:_SHOWN_PAIRS].tolist()))}. transformers and NeoX shift the labels "
        "themselves, so the model would learn to predict two tokens ahead. The usual cause: the script took "
        "ids[:-1] and ids[1:], as a hand-written training loop does."
    )
    advice = "Unless your own loss takes them as they are, undo the shift:"
    found = finding("labels-shifted", message, advice, case.repair(unshift_labels=True), examples=tally.count)
    shift_took_the_mark = int(labels[-1]) in case.tuning.scheme.end_marks
    yield Conclusion(found, tally.spans, replaces="no-end-marks" if shift_took_the_mark else None)


def _hidden_text(case: Case) -> Conclusion | None:
    facts, name = case.facts.labels, case.tuning.scheme.attention
    if not (spans := case.unclaimed((tally := facts.tallies["hidden text"]).spans)):
        return None
    message = (
        f"{name} hides text in {share(tally.count, facts.rows, 'row')}. "
        f"{shown_at(case, spans[0].start, 'is hidden from the last token of', 1)} The usual cause: the mask was made "
        "for other ids, or for padding on the other side."
    )
    return _mismatch(case, "mask-mismatch", message, f"Make {name} again", tally.count, facts.rows, spans)


def _negative_entries(case: Case) -> Conclusion | None:
    facts, masks = case.facts.labels, [column.name for column in case.tuning.scheme.loss if not column.holds_ids]
    if not (tally := facts.tallies["negative masks"]).count:
        return None
    message = (
        f"{' or '.join(masks)} has a null or a negative value in {share(tally.count, facts.rows, 'row')}, first in "
        f"sequence {sequence_at(case, tally.spans[0].start):,}. A mask has 0 for a token that is not trained, and "
        "anything else counts in the loss."
    )
    return _mismatch(case, "mask-mismatch", message, "Make the mask again", tally.count, facts.rows, tally.spans)


def _wrong_starts(case: Case) -> Conclusion | None:
    facts, scheme = case.facts.labels, case.tuning.scheme
    numbered = scheme.attention if any(scheme.attention in it.cuts for it in case.tuning.sample) else None
    names = [name for name in (scheme.lengths, scheme.starts, numbered, scheme.positions) if name]
    effect = "so examples attend to each other, or lose their own start"
    if (tally := facts.tallies["wrong sums"]).count:
        what = f"{scheme.lengths} does not add up to the length of {share(tally.count, facts.rows, 'row')}"
        example = f"The first is sequence {sequence_at(case, tally.spans[0].start):,}."
    elif (tally := facts.tallies["contradictions"]).count:
        what = f"{' and '.join(names)} disagree on where examples start in {share(tally.count, facts.rows, 'row')}"
        example = shown_at(case, tally.spans[0].start, "has a start by only one of them after")
    else:
        return None
    message = f"{what}, {effect}. {example} The usual cause: the rows were cut, padded or reordered after packing."
    return _mismatch(case, "mask-mismatch", message, "Pack the examples again", tally.count, facts.rows, tally.spans)


def _stray_starts(case: Case) -> Conclusion | None:
    facts, scheme = case.facts.labels, case.tuning.scheme
    tally, expected = (
        facts.tallies["stray cuts"],
        _STRAY_SHARE + _STRAY_FACTOR * facts.unmarked_rows / max(facts.rows, 1),
    )
    if tally.count < max(_FEWEST_STRAYS, expected * facts.cuts) or not (spans := case.unclaimed(tally.spans)):
        return None
    message = (
        f"By {scheme.lengths or scheme.starts or scheme.positions or scheme.attention}, "
        f"{share(tally.count, facts.cuts, 'packed example')} start in mid-text, and not after an end mark. "
        f"{shown_at(case, spans[0].start, 'has such a start after')} The usual cause: the lengths were taken in "
        "another order than the examples, or before their marks were added."
    )
    severity: Severity = "error" if 2 * tally.count > facts.cuts else "warning"
    found = finding("mask-mismatch", message, "Pack the examples again.", severity=severity, examples=tally.count)
    return Conclusion(found, spans)


def diagnose_masks(case: Case) -> Iterator[Conclusion]:
    faults = (fault(case) for fault in (_hidden_text, _negative_entries, _wrong_starts, _stray_starts))
    if not case.has("mask-mismatch") and (found := next(filter(None, faults), None)):
        yield found


def diagnose_hidden_lookalikes(case: Case) -> Iterator[Conclusion]:
    """A mask that was made by comparing with the pad's id hides that id in the text too."""
    facts, name = case.facts.labels, case.tuning.scheme.attention
    spans = case.unclaimed((tally := facts.tallies["hidden lookalikes"]).spans)
    if not spans or case.has("mask-mismatch", "end-mark-untrained"):
        return
    token = int(case.shard.ids(*spans[0])[0])
    message = (
        f"{name} hides {spelled(case, token)} amid the text of {share(tally.count, facts.rows, 'row')}. "
        f"{shown_at(case, spans[0].start, 'has it in', 1)} The usual cause: that is also the pad, and the mask "
        "was made by comparing the ids with it."
    )
    advice = f"Make {name} from the lengths of the examples, before they are padded."
    yield Conclusion(
        finding("mask-mismatch", message, advice, severity="warning", examples=tally.count, id=token), spans
    )
