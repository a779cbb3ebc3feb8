"""Once all the findings are known: nothing is offered that would be refused, or without saying what it costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

from shardlens import storage, wording
from shardlens.checks.case import Case, merged
from shardlens.checks.evidence import rebuilding
from shardlens.checks.evidence.losses import LEAST_KEPT, kept_at_most, readable_tokens
from shardlens.findings import Finding, plan_of
from shardlens.phrases import Action, without_ending

_REFUTED = {"tokenizer-mismatch": "tokenizer", "end-mark-mismatch": "eos", "dtype-mismatch": "source_dtype"}
_WRONG_MARKS = ("end-mark-mismatch", "pad-mismatch")


def _with_offers(case: Case, revise: Callable[[Finding, Action], Finding]) -> Case:
    """Revises the findings that offer a repair."""
    findings = (
        revise(found, found.action) if found.action and found.action.command == "repair" else found
        for found in case.findings
    )
    return replace(case, findings=tuple(findings))


def _without_refuted_options(case: Case) -> Case:
    """A suggested repair repeats what the user stated, but not what the check has shown to be mistaken."""
    refuted = {option for code, option in _REFUTED.items() if case.has(code)}
    checks = (found.action for found in case.errors if found.action and found.action.command == "check")
    corrections = {name: value for action in checks for name, value in action.options.items() if name == "vocab_size"}

    if "tokenizer" in refuted and not case.settings.stated and case.profile:  # or the metadata would have its way
        corrections["tokenizer"] = case.profile.name

    def corrected(found: Finding, offer: Action) -> Finding:
        kept = {name: value for name, value in offer.options.items() if name not in refuted}
        action = replace(offer, options={**kept, **corrections})
        return found.with_fix(found.advice, action)

    return _with_offers(case, corrected)


def _with_option(action: Action, name: str) -> Action:
    return replace(action, options={**action.options, name: True})


def _with_costs_stated(case: Case) -> Case:
    """Without bad ids, whose ranges may hold sound sequences too."""
    ranges = {code: spans for code, spans in case.claims.items() if code not in ("filler-run", "id-out-of-range")}
    damage, readable = merged(chain(*ranges.values(), case.unplaced)), readable_tokens(case)
    kept = kept_at_most(case, damage)
    if not readable or kept >= LEAST_KEPT * readable:
        return case

    def restated(found: Finding, offer: Action) -> Finding:
        if kept > 0:
            action, share = _with_option(offer, "force"), wording.percent(kept, readable)
            return found.with_fix(f"Download or copy it again. A repair keeps only {share}:", action)
        if found.code == "bin-trailing-bytes" and case.unplaced:
            action = _with_option(offer, "trust_index")
            advice = "Nothing shows where the extra bytes lie, so copy it again. If you know that they are at the end:"
            return found.with_fix(advice, action)
        return found.with_fix("Download or copy it again: no sequence can be shown to be right.")

    return _with_offers(case, restated)


def _with_index_needs_stated(case: Case) -> Case:
    """Where the marks can't stand in for the index, a plain repair is refused."""
    if (obstacle := rebuilding.obstacle(case)) is None:
        return case
    remedy = rebuilding.likely_remedy(case)

    def restated(found: Finding, offer: Action) -> Finding:
        if remedy:
            action = replace(offer, options={**offer.options, remedy.option: str(remedy.value)})
            return found.with_fix(without_ending(found.advice, ":") + f", if {remedy.condition}:", action)
        if offer.options.get("eos") != dict(case.settings.roles).get("eos"):
            return found  # it already asks the user to vouch for the mark
        return found.with_fix("Download or copy it again. A repair needs " + obstacle.cure + f": {obstacle.why}.")

    return _with_offers(case, restated)


def _with_marks_restated(case: Case) -> Case:
    """A retokenization that wasn't told of an unusual mark would take it for text."""
    refuted = {found.evidence.get("role", "pad") for found in case.findings if found.code in _WRONG_MARKS}
    claims = {role: token for role, token in case.settings.roles if role not in refuted}

    def restated(found: Finding) -> Finding:
        if found.action is None or found.action.command != "retokenize":
            return found
        return found.with_fix(found.advice, replace(found.action, options={**found.action.options, **claims}))

    return replace(case, findings=tuple(map(restated, case.findings)))


def _without_repair_of_joined_files(case: Case) -> Case:
    """It would drop all but the first."""
    joined = next((found for found in case.declared.defects if "joined_at" in found.evidence), None)
    return _with_offers(case, lambda found, _: found.with_fix(joined.advice)) if joined else case


def _for_all_splits(case: Case) -> Case:
    """Trainers load the splits together, and their folder is an input, so a repair writes them all beside it."""
    whole = case.declared.path.rpartition("/")[0] or "."
    whole = storage.absolute(whole) if storage.file_name(whole) in (".", "..", "~") else whole
    output = replace(case.declared, path=whole).action("repair", "repaired").output

    def restated(found: Finding, offer: Action) -> Finding:
        return found.with_fix(found.advice, replace(offer, path=whole, options={**offer.options, "output": output}))

    return _with_offers(case, restated) if case.declared.layout.split else case


def _repaired(path: str, repair: Action) -> str:
    """Where a repair puts a shard, which may be one of the splits that it writes."""
    is_split = storage.absolute(path.rpartition("/")[0] or ".") == storage.absolute(repair.path or "")
    return f"{repair.output}/{storage.file_name(path)}" if is_split else str(repair.output)


def in_order(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Only a sound shard can be retokenized, so that comes after the repair, and works on its output."""
    faults = [it for it in findings if it.severity == "error" and not (it.action and it.action.command == "retokenize")]
    repair = next(iter(plan_of(faults)), None)

    def restated(found: Finding) -> Finding:
        if not faults or found.action is None or found.action.command != "retokenize":
            return found
        if repair is None:
            return found.with_fix(without_ending(found.advice, ":") + " once its other faults are mended.")
        if repair.output in ((path := found.action.path or ""), path.rpartition("/")[0]):
            return found
        advice = without_ending(found.advice, ":") + " once it is repaired:"
        return found.with_fix(advice, replace(found.action, path=_repaired(path, repair)))

    return tuple(map(restated, findings))


def revised(case: Case) -> Case:
    if any(found.action and found.action.command == "repair" for found in case.findings):
        case = _with_index_needs_stated(_with_costs_stated(_without_refuted_options(case)))
        case = _without_repair_of_joined_files(_for_all_splits(case))
    return replace(case, findings=in_order(_with_marks_restated(case).findings))
