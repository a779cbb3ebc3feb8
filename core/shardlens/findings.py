"""What a check reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from shardlens.phrases import Action, joined, parts_of, without_ending

Severity = Literal["error", "warning", "note"]
Verdict = Literal["ok", "warning", "broken"]

_CODES: dict[Severity, str] = {
    "error": """file-missing lfs-pointer not-a-shard bin-truncated idx-truncated bin-trailing-bytes
        pair-mismatch labels-mismatch idx-inconsistent pointer-overflow doc-index-invalid dtype-mismatch
        byte-swapped misaligned zero-filled noise id-out-of-range ids-wrapped tokenizer-mismatch tokenizer-mixed
        checksum-mismatch text-mode-transfer labels-all-masked mask-mismatch
        setting-refused split-empty samples-run-out stale-cache
        vocab-is-json vocab-has-scores vocab-wrong-kind vocab-missing-special""",
    "warning": """index-unavailable double-bos double-eos no-end-marks filler-run duplicate-sequences
        empty-shard many-empty-sequences many-unknowns boundaries-differ end-mark-mismatch pad-mismatch
        labels-shifted untrained-examples end-mark-untrained padding-trained
        truncated-documents special-as-text mojibake escaped-text spaces-lost source-repeated launch-uncertain
        split-leak tokenizer-unavailable vocab-duplicate vocab-blank-line vocab-bom""",
    "note": """reader-incompatible no-index quick-check tokenizer-unknown tokenizer-extended label-shard
        placeholder-ids base-model-marks prompt-trained""",
}
SEVERITIES: dict[str, Severity] = {code: level for level, codes in _CODES.items() for code in codes.split()}


@dataclass(frozen=True)
class Range:
    """A range of a shard's data file. Both ends are exclusive, as in a slice."""

    bytes: tuple[int, int]
    sequences: tuple[int, int]

    def __str__(self) -> str:
        first, stop = self.sequences
        which = f"sequence {first:,}" if stop - first == 1 else f"sequences {first:,} to {stop - 1:,}"
        span = f"bytes {self.bytes[0]:,} to {self.bytes[1]:,}"
        return f"{which}, {span}" if stop > first else span


@dataclass(frozen=True)
class Finding:
    """One cause: what it is, the numbers behind it, where it lies, and what to do."""

    code: str
    severity: Severity
    message: str
    evidence: Mapping[str, Any]
    ranges: tuple[Range, ...]
    fix: str
    action: Action | None

    @property
    def advice(self) -> str:
        """The fix without its command."""
        return without_ending(joined(parts_of(self.fix)[:-1]), " ") if self.action else self.fix

    def with_fix(self, advice: str, action: Action | None = None) -> "Finding":
        return replace(self, fix=joined([advice, action], " ") if action else advice, action=action)


def finding(
    code: str,
    message: str,
    advice: str = "",
    action: Action | None = None,
    *,
    ranges: Iterable[Range] = (),
    severity: Severity | None = None,
    **evidence: Any,
) -> Finding:
    return Finding(code, severity or SEVERITIES[code], message, evidence, tuple(ranges), "", None).with_fix(
        advice, action
    )


def verdict(findings: Iterable[Finding]) -> Verdict:
    levels = {found.severity for found in findings}
    return "broken" if "error" in levels else "warning" if "warning" in levels else "ok"


def by_severity(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(
        sorted(findings, key=lambda found: (list(_CODES).index(found.severity), list(SEVERITIES).index(found.code)))
    )


def plan_of(findings: Iterable[Finding]) -> tuple[Action, ...]:
    """The commands that mend all the errors, in order: one repair for all that it mends, then the others.

    There are none if any error needs something else, such as a new download.
    """
    offers = [found.action for found in findings if found.severity == "error"]
    writing = [offer for offer in offers if offer and offer.output]
    if len(writing) < len(offers):
        return ()
    repairs = [offer for offer in writing if offer.command == "repair"]
    options = {name: value for repair in repairs for name, value in repair.options.items()}
    return (*(replace(repair, options=options) for repair in repairs[:1]), *(it for it in writing if it not in repairs))
