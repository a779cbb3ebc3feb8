"""The repair of one shard: what it drops, and how its sequences are found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shardlens import formats, wording
from shardlens.checks import columns
from shardlens.checks.case import Case, merged
from shardlens.dataset import parts
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.passes import Span
from shardlens.dataset.streams import Stream
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.shard import Dtype
from shardlens.transforms import carrying, numbering, writers
from shardlens.transforms.plan import Task
from shardlens.transforms.repairing import other_ids, reindexing, relabelling, repair_guards, repeats
from shardlens.transforms.repairing.dropping import Drops, repair_part
from shardlens.transforms.repairing.relabelling import Relabelling
from shardlens.transforms.repairing.repeats import Repeats

PART_TOKENS = 1 << 21  # dropping takes a 64-bit position for each id
_MOSTLY_CLOSED = 0.9  # where more of the sequences end with the mark, each is a document
_NAMED_FILES = 4  # in a note
_RECORDED_RANGES = 1000  # in the manifest
_REPEATS_MISSED_BY_ROWS = 2  # with so many times more repeats among the documents, it is they that were copied
_LOSSLESS = {
    "dtype-mismatch": "Read the ids at their real width.",
    "pointer-overflow": "Work the pointers out again from the lengths.",
    "doc-index-invalid": "Write a new document table.",
    "bin-trailing-bytes": "Leave out the bytes that the index doesn't describe.",
    "bin-truncated": "Keep only the sequences that are whole.",
    "text-mode-transfer": "Take out the CR that was put before each LF.",
}


@frozen
class Wishes:
    """What the user asks of a repair, beside mending the faults."""

    drop: Collection[str]  # "doubled", "filler", "duplicates" or "empty"
    vocab_size: int | None
    row_length: int | None
    trust_index: bool
    force: bool
    relabel: Collection[str] = ()  # of `relabelling.STEPS`


def _segments(case: Case, wishes: Wishes, notes: list[str]) -> tuple[list[parts.Segment], Repeats]:
    """With the sequences that are to go as repeats."""
    shard, conventions = case.shard, case.conventions
    segments = reindexing.segments(case, wishes.row_length, notes)
    is_packed = shard.index is not None and shard.tokens is not None and conventions.packed
    may_unpack = is_packed and conventions.separator is not None and not conventions.row_bos
    may_unpack &= not (numbering.numbers_examples(shard) or columns.others(shard))
    if may_unpack and "doubled" in wishes.drop and case.has("double-bos", "double-eos"):
        notes.append("Dropping marks makes rows uneven, so each document becomes a sequence.")
        segments, may_unpack = reindexing.by_documents(case), False
    if "duplicates" not in wishes.drop:
        return segments, repeats.NONE
    if others := columns.others(shard):
        raise ShardlensError(
            f"Rows of {shard.path} that are equal in {shard.columns[0].name} may differ in {others[0]}.",
            phrase("Leave {@drop_duplicates} out."),
        )
    found = repeats.find(segments, conventions.packed or (shard.documents or np.inf) < shard.boundaries.count)
    among_documents = repeats.find(reindexing.by_documents(case), True) if may_unpack else repeats.NONE
    if among_documents.has_template and not case.has("duplicate-sequences"):
        notes.append("Rows are equal only where they lie inside a prompt that the documents share, so they stay.")
        return segments, repeats.NONE
    if among_documents.tokens > _REPEATS_MISSED_BY_ROWS * found.tokens:
        notes.append("Documents repeat across the packed rows, so each document becomes a sequence.")
        return reindexing.by_documents(case), among_documents
    return segments, found


def _unfinished_end(case: Case, last: parts.Segment) -> int | None:
    """Where a stream stops, if its last document is not whole. One that has only a BOS is doubted only if cut."""
    shard, conventions = case.shard, last.conventions
    if not isinstance(last, Stream):
        return None
    has_moved = shard.extra_bytes > 0 and bool(case.claims)  # then the last document goes on past the declared end
    is_cut, has_end_marks = case.has("bin-truncated") or has_moved, conventions.eos in case.sample.ids
    if conventions.separator_leads and (conventions.separator == conventions.eos or not has_end_marks):
        return last.length if is_cut else None
    is_closed = conventions.eos in last.ids(last.length - 1, last.length)
    return last.length if not is_closed and (is_cut or shard.tokens is None) else None


def _drops(
    case: Case, last: parts.Segment, asked: Collection[str], dtype: Dtype, carried: Carried, notes: list[str]
) -> Drops:
    shard, damage = case.shard, list[Span](case.unplaced)
    mended = [found.code for found in case.findings if found.code in _LOSSLESS and found.code not in case.claims]
    notes += [_LOSSLESS[code] for code in mended if not shard.left_out]
    if shard.left_out:
        notes.append(f"Leave out the rows that are lost or damaged in {wording.some_of(shard.left_out, _NAMED_FILES)}.")
    if case.has("byte-swapped") and "byte-swapped" not in case.claims:
        notes.append("Swap the bytes of every id back.")
    for code, spans in case.claims.items():
        notes.append(f"Drop what {code} touches: {case.where(merged(spans))}.")
        damage += spans if code != "id-out-of-range" else []
    if case.unplaced:
        notes.append(f"Drop what can't be shown to lie in its place: {case.where(case.unplaced)}.")
    doubled = other_ids.doubled_marks(case) if "doubled" in asked else ()
    requested = {
        "doubled marks": doubled,
        "repeated sequences": "duplicates" in asked,
        "empty sequences": "empty" in asked,
    }
    if fill := case.conventions.fill_of(shard):
        notes.append(f"Leave out the {fill:,} ids that fill up the file.")
    notes += [f"Drop {what}." for what, wanted in requested.items() if wanted]
    lost_table = (
        case.has("doc-index-invalid", "idx-truncated") and shard.document_starts is None and not shard.is_stream
    )
    closed = np.mean(case.edges.last == case.conventions.eos) if len(case.edges.last) else 0
    from_marks = bool(lost_table and 0 < closed < _MOSTLY_CLOSED and shard.tokens is not None)
    return Drops(
        damage=merged(damage),
        bad_ids=other_ids.rules_of(case) if case.has("id-out-of-range") else None,
        doubled=doubled,
        empty="empty" in asked,
        unfinished_end=shard.readable_tokens if from_marks else _unfinished_end(case, last),
        documents_from_marks=from_marks,
        markless=last.conventions.separator not in case.sample.ids,
        dtype=dtype,
        carried=carried,
    )


@frozen
class Repair:
    """Of one shard."""

    case: Case
    writer: Writer
    drops: Drops
    segments: Sequence[parts.Segment]
    repeats: Repeats
    steps: Sequence[str]

    @property
    def size(self) -> int:
        return sum(part.size for segment in self.segments for part in segment.parts(PART_TOKENS))

    @property
    def record(self) -> dict[str, Sequence[Any]]:
        return {
            "faults": [found.code for found in self.case.findings if found.severity != "note"],
            "steps": self.steps,
            "dropped": [list(self.case.shard.range(*span).sequences) for span in self.drops.damage[:_RECORDED_RANGES]],
        }

    def caveats(self) -> Iterator[str]:
        """What the steps had to assume. The steps' own words identify a job that is to be resumed."""
        shard, last = self.case.shard, self.segments[-1]
        if shard.index and (missing := shard.index.count - shard.readable_sequences) > 0:
            yield f"{missing:,} of the index's {shard.index.count:,} sequences are not in the file, and can't be saved."
        if shard.extra_bytes < 0 and not self.case.frame:
            yield "No mark shows where the missing bytes were, so they are taken to be the file's last."
        if self.case.has("bin-truncated") and isinstance(last, Stream) and self.drops.markless:
            mark = last.conventions.separator
            lacking = (
                phrase("No end mark is known (see {@eos})") if mark is None else f"The mark (id {mark}) was not found"
            )
            yield lacking + ", so the last document may be unfinished."
        if shard.tokens is None and isinstance(last, Stream):
            cut = "before each mark, which is a BOS" if last.conventions.separator_leads else "after each mark"
            yield (
                f"The ids are cut {cut}. A sequence that held several marked documents or turns comes apart, "
                "and a document that was split into several becomes one."
            )

    def tasks(self) -> Iterator[Task]:
        skip = 0
        for segment in self.segments:
            yield Task(segment.parts, partial(repair_part, drops=self.drops, skip=skip, repeats=self.repeats.starts))
            skip = sum(part.size for part in segment.parts(PART_TOKENS)) if isinstance(segment, Indexed) else 0


def _relabelling(case: Case, beside: Sequence[Case], asked: Collection[str], steps: list[str]) -> Relabelling | None:
    schemes = {other.declared.columns[0].name: other.tuning.scheme for other in beside}
    uneven = [name for scheme in (case.tuning.scheme, *schemes.values()) for name in scheme.uneven_loss]
    if asked and uneven:
        raise ShardlensError(
            f"In {case.declared.path}, {uneven[0]} has other lengths than the ids, so the labels can't be mended yet.",
            "Repair it without the options that mend those, and then the result with them.",
        )
    if asked and not any(scheme.has_loss for scheme in (case.tuning.scheme, *schemes.values())):
        raise ShardlensError(
            f"{case.declared.path} has no labels or loss mask for predicting the next token.",
            "Leave out the options that mend those.",
        )
    is_mismatched = any(found.code in relabelling.MISMATCHES for one in (case, *beside) for found in one.errors)
    steps += ["Drop the rows whose labels or masks don't go with their ids."] * is_mismatched
    steps += [step for name, step in relabelling.STEPS.items() if name in asked]
    return Relabelling(case.tuning.scheme, schemes, asked, is_mismatched) if asked or is_mismatched else None


def repair_of(case: Case, beside: Sequence[Case], wishes: Wishes) -> Repair:
    """`beside` are those of its other columns of ids."""
    for one in (case, *beside):
        repair_guards.refuse_hopeless(one)
    case = other_ids.with_their_damage(case, beside)
    case = case if "filler" in wishes.drop else case.without_claims("filler-run")
    shard, dtype = case.declared, case.shard.dtype
    writer, index_steps, steps = formats.WRITERS[shard.layout.rewritten_as], list[str](), list[str]()
    segments, repeated = _segments(case, wishes, index_steps)
    dtype = np.dtype(dtype.name) if dtype.name in shard.layout.own_dtypes else writers.default_dtype([dtype], writer)
    carried = carrying.carried_by(writer, segments[-1].shards, dtype)
    drops = _drops(case, segments[-1], wishes.drop, dtype, carried, steps)
    drops = replace(drops, bad_ids_beside=other_ids.bad_id_rules(beside))
    steps += [f"Drop the rows with a bad id in {name}." for name in drops.bad_ids_beside]
    if how := _relabelling(case, beside, wishes.relabel, steps):
        drops = replace(drops, relabelling=how, carried=carrying.with_room(carried, how.remade))
    if "doubled" in wishes.drop:
        drops = replace(drops, doubled_beside=other_ids.doubled_in(beside))
        steps += [f"Drop doubled marks in {name}." for name in drops.doubled_beside]
    steps += index_steps
    if not steps:
        mends_index = case.has("idx-truncated", "idx-inconsistent") or (shard.layout.owns_folder and case.errors)
        steps.append("Write a sound index." if mends_index else "Nothing to drop or change: copy it.")
    return Repair(case, writer, drops, segments, repeated, steps)
