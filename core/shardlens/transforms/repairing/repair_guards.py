"""What a repair refuses: before the work, for what it would lose, and once it has checked its result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shardlens import formats, wording
from shardlens.checks import columns
from shardlens.checks.case import Case, merged
from shardlens.checks.evidence import losses
from shardlens.checks.together import checksums
from shardlens.checks.together.publications import Publications
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.findings import plan_of, verdict
from shardlens.phrases import phrase
from shardlens.transforms.inputs import Inputs, cases_beside, examined
from shardlens.transforms.plan import Inspection
from shardlens.transforms.repairing.relabelling import MISMATCHES

_HOPELESS = ("ids-wrapped", "tokenizer-mismatch", "labels-all-masked", "end-mark-mismatch")


def refuse_other_tokenizer(case: Case, inputs: Inputs, output: str) -> None:
    """Where there is something to repair too, or may be in another shard, that comes first."""
    mismatch, steps = next((it for it in case.errors if it.code == "tokenizer-mismatch"), None), plan_of(case.errors)
    if mismatch is None or not steps or (len(steps) == 1 and len(inputs.dataset.members) == 1):
        return
    first = steps[0] if len(steps) > 1 else case.declared.action("repair", tokenizer=mismatch.evidence["tokenizer"])
    first = inputs.for_all(replace(first, options={**first.options, "output": output}), case.declared)
    then = replace(inputs.for_all(steps[-1], case.declared), path=output)
    raise ShardlensError(
        f"A repair alone won't mend {case.declared.path} (tokenizer-mismatch): {mismatch.message}",
        phrase("First save what is sound: {first}\nThen retokenize that: {then}", first=first, then=then),
    )


def refuse_hopeless(case: Case) -> None:
    is_altered = case.declared.layout.owns_folder and "checksum-mismatch" in case.claims
    for found in case.findings:
        no_data = found.severity == "error" and not case.shard.stored_tokens
        # The rows of an altered file go anyway, and the check of the result refuses any that are left.
        is_widespread = found.code in MISMATCHES and found.severity == "error" and not (found.action or is_altered)
        if found.code in _HOPELESS or is_widespread or no_data or "joined_at" in found.evidence:
            raise ShardlensError(f"{case.declared.path} can't be repaired ({found.code}): " + found.message, found.fix)


def refuse_altered(case: Case, published: Publications, pool: Pool) -> None:
    """A published hash says that a file has changed, but not where. Its copy would check clean."""
    if not case.errors and (altered := checksums.differing(case.declared, published, pool.workers)):
        raise ShardlensError(
            f"{case.declared.path} can't be repaired (checksum-mismatch): {altered[0].message}",
            altered[0].fix + phrase("\nTo use it as it is, {+force}."),
        )


def require_most_kept(cases: Sequence[Case], kept: int) -> None:
    readable = sum(map(losses.readable_tokens, cases))
    only_fill = all(0 < case.conventions.fill_of(case.shard) == case.shard.tokens for case in cases)
    if only_fill or (kept > 0 and kept >= losses.LEAST_KEPT * readable):
        return
    name = cases[0].declared.path
    faults = [found for case in cases for found in case.findings if found.severity != "note"]
    cause = f" ({faults[0].code}): " + faults[0].message if faults else "."
    if kept <= 0:
        advice = losses.first_resort(faults)
        raise ShardlensError(f"No sequence of {name} can be shown to be whole and right" + cause, advice)
    raise ShardlensError(
        f"A repair would keep only {wording.percent(kept, readable)} of the readable tokens of {name}" + cause,
        losses.first_resort(faults) + phrase("\nTo keep that part all the same, {+force}."),
    )


def share_kept(cases: Sequence[Case], repeated: int, force: bool, tokens: int) -> float:
    """`repeated` tokens went, but their text stays."""
    if not force:
        require_most_kept(cases, tokens and tokens + repeated)
    readable = sum(map(losses.readable_tokens, cases))
    return min(tokens / readable, 1) if readable else 1


def inspect(cases: Sequence[Case], path: Path, pool: Pool) -> Inspection:
    """The whole output, under the same claims as its source."""
    source, stated = cases[0].declared, cases[0].stated  # the manifest leads to the tokenizer only from its final place
    settings = replace(cases[0].settings, stated=stated, quick=False, dtype_given=False, trust_index=False, roles=())
    has_names = source.table and "any column" in formats.WRITERS[source.layout.rewritten_as].holds
    result = examined(
        formats.open_shard(str(path), column=source.columns[0].name if has_names else None), pool, settings
    )
    findings = list(columns.findings_of([result, *cases_beside(result, pool)]))
    if errors := [found for found in findings if found.severity == "error"]:
        raise ShardlensError(
            f"What could be saved of {source.path} was still broken ({errors[0].code}), "
            f"so nothing was written: {errors[0].message}",
            "It has more damage than can be placed. Download or copy it again.",
        )
    name = source.stem if result.declared.layout.owns_folder else path.name
    notes = [f"{name}: {found.code}: " + found.message for found in findings if found.severity != "note"]
    return Inspection(verdict(findings), notes)


def is_lost(case: Case) -> bool:
    """Whether no row of it can be saved."""
    damage = merged(
        span for code in case.claims.keys() - {"filler-run", "id-out-of-range"} for span in case.claims[code]
    )
    return bool(case.errors) and losses.kept_at_most(case, damage) <= 0
