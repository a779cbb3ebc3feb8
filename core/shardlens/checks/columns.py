"""A table with several columns of ids, as preference data has: each is examined, and they share one report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shardlens import formats
from shardlens.checks.case import Case
from shardlens.findings import Finding
from shardlens.phrases import phrase
from shardlens.shards import roles
from shardlens.shards.shard import Shard

_NATURAL = ("duplicate-sequences",)  # one prompt or answer may be in many pairs
_NATURAL_IN_PROMPTS = ("no-end-marks", "truncated-documents", "many-empty-sequences", "end-mark-mismatch")


def others(shard: Shard) -> list[str]:
    """The columns of ids besides the one that it is opened on."""
    return [
        name for name in roles.id_columns(shard.table.lists if shard.table else ()) if name != shard.columns[0].name
    ]


def opened_others(shard: Shard, path: str) -> dict[str, Shard]:
    """The table at `path`, opened on each of those."""
    return {name: formats.open_cached(path, None, name) for name in others(shard)}


def left_unread(shards: Sequence[Shard]) -> list[str]:
    """A note for the commands that read one column."""
    shard = next(filter(others, shards), None)
    read = shard and f"Only {shard.columns[0].name} was read, and not {', '.join(others(shard))}. "
    return [read + phrase("Name another with {@column}.")] if read else []


def without_natural(case: Case) -> Case:
    """What would be a fault in whole examples is none in a part of them."""
    if not others(case.declared):
        return case
    natural = (*_NATURAL, *(_NATURAL_IN_PROMPTS if roles.is_prompt(case.declared.columns[0].name) else ()))
    return replace(case, findings=tuple(found for found in case.findings if found.code not in natural))


def findings_of(cases: Sequence[Case]) -> Iterator[Finding]:
    """Each names its column, unless it is about the files. Only the first column's are placed on the map."""
    said = set[tuple[str, str]]()
    for case in cases:
        name = case.declared.columns[0].name
        for found in case.findings:
            key = found.code, "" if found.severity == "note" else found.message
            if len(cases) > 1 and found.severity != "note" and not case.declared.has_defect(found.code):
                ranges = found.ranges if case is cases[0] else ()
                evidence = {"column": name, **found.evidence}
                yield replace(found, message=f"In {name}: " + found.message, evidence=evidence, ranges=ranges)
            elif case is cases[0] or key not in said:
                yield found
            said.add(key)
