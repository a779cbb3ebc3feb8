"""The sequences of a shard under repair: its index's as far as that can be trusted, else those of its marks."""

from dataclasses import replace

from shardlens.checks.case import Case
from shardlens.checks.evidence import likely_marks
from shardlens.checks.evidence.rebuilding import (
    by_outermost_marks,
    has_a_sound_part,
    rows_go_on,
    why_marks_fail,
    without_index,
)
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.streams import Stream
from shardlens.errors import ShardlensError
from shardlens.phrases import phrase
from shardlens.shards.boundaries import Rows
from shardlens.shards.shard import Shard


def _in_rows(shard: Shard, length: int, conventions: Conventions) -> list[parts.Segment]:
    rows = Rows(shard.stored_tokens // length, length)
    return [Indexed(replace(shard, index=rows, document_starts=None, row_length=length), conventions)]


def by_documents(case: Case) -> list[parts.Segment]:
    """Packed rows, or ids with no index, cut at the marks."""
    return [Stream((without_index(case.shard),), case.conventions.as_stored())]


def _around_damage(case: Case, notes: list[str]) -> list[parts.Segment]:
    """Ids that never had an index. To drop less than a whole document would join two, so even a guessed mark helps."""
    conventions = by_outermost_marks(case) if case.errors or case.claims else case.conventions.as_stored()
    if (case.claims or case.has("bin-truncated")) and conventions.separator not in case.sample.ids:
        if mark := likely_marks.best(case):
            token, leads = mark.id, mark.leads
            notes.append(
                f"No end mark is known, so id {token} is taken to divide the documents. "
                + phrase("If not, give {@eos}.")
            )
            conventions = Conventions(None if leads else token, separator=token, separator_leads=leads)
        elif case.claims:
            notes.append("No end mark was found, so the ids on both sides of what is dropped are joined.")
    return [Stream((without_index(case.shard),), conventions)]


def segments(case: Case, row_length: int | None, notes: list[str]) -> list[parts.Segment]:
    shard, stored = case.shard, case.conventions.as_stored()
    if row_length and shard.index is not None and shard.tokens is not None:
        raise ShardlensError(
            f"{shard.path} has an index that says where its rows end.", phrase("Leave {@row_length} out.")
        )
    if length := row_length or (shard.row_length if rows_go_on(shard) else None):
        notes.append(f"Continue the index in rows of {length:,}.")
        return _in_rows(shard, length, stored)
    if shard.tokens is not None:
        return _around_damage(case, notes) if shard.index is None else [Indexed(shard, stored)]
    trusted: list[parts.Segment] = [Indexed(shard, stored)] if shard.index else []
    conventions = by_outermost_marks(case)
    if not (obstacle := why_marks_fail(case, conventions)):
        notes.append(f"Rebuild the index from the end marks (id {conventions.separator}).")
        return [*trusted, Stream((without_index(shard),), conventions)]
    if has_a_sound_part(case):
        notes.append(f"Keep only the sequences that the index still describes: {obstacle.why}.")
        return trusted
    raise ShardlensError(
        f"The index of {case.declared.path} can't be rebuilt: {obstacle.why}.",
        "Copy the index again. Or give "
        + obstacle.cure
        + "."
        + (phrase(" To keep what is left of the index, unproven, {+trust_index}.") if trusted else ""),
    )
