"""A table's other columns of ids, as preference data has them. A row that is damaged in any of them goes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shardlens.checks.case import Case, merged
from shardlens.checks.faults import id_range
from shardlens.checks.scanning import scan
from shardlens.checks.scanning.facts import Rules
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Span
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array
from shardlens.transforms import numbering


@frozen
class Doubled:
    """The marks that a column has twice, and what it takes to drop one."""

    marks: tuple[int, ...]
    conventions: Conventions
    companions: tuple[str, ...]


def doubled_marks(case: Case) -> tuple[int, ...]:
    """Refuses where they can't be dropped."""
    marks = tuple(found.evidence["id"] for found in case.findings if found.code.startswith("double-"))
    if marks and (column := case.tuning.scheme.pinning_column(case.conventions.padding is not None)):
        raise numbering.refusal(case.shard.path, column)
    return marks


def doubled_in(others: Sequence[Case]) -> dict[str, Doubled]:
    return {
        other.shard.columns[0].name: Doubled(marks, other.conventions, tuple(it.name for it in other.shard.columns[1:]))
        for other in others
        if (marks := doubled_marks(other))
    }


def rules_of(case: Case) -> Rules:
    return Rules(id_range.effective_limit(case), id_range.allowed_ids(case))


def _in_rows_of(case: Case, other: Case, spans: Iterable[Span]) -> list[Span]:
    return [Span(*map(case.shard.boundaries.offset, other.shard.range(*span).sequences)) for span in spans]


def with_their_damage(case: Case, others: Sequence[Case]) -> Case:
    """Bad ids are left to `rows_with_bad_ids`, which finds each."""
    for other in others:
        for code, spans in other.without_claims("id-out-of-range").claims.items():
            case = case.with_claims(code, *_in_rows_of(case, other, spans))
        case = replace(case, unplaced=tuple(merged([*case.unplaced, *_in_rows_of(case, other, other.unplaced)])))
    return case


def bad_id_rules(others: Sequence[Case]) -> dict[str, Rules]:
    return {other.declared.columns[0].name: rules_of(other) for other in others if other.has("id-out-of-range")}


def rows_with_bad_ids(batch: Batch, rules: Mapping[str, Rules]) -> Array:
    found = np.zeros(len(batch.ends), bool)
    for name in rules:
        rows = lists.in_table(batch.fields, name)
        found[rows.rows_with(scan.suspects_in(rows.values, rules[name]))] = True
    return found
