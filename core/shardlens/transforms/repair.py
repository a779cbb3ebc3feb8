"""`repair`: write what can be saved of a shard. It drops and re-indexes, and never invents an id."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from shardlens import formats
from shardlens.checks import id_range, scan
from shardlens.checks.case import Case, Settings, merged, overlapping
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.indexed import Indexed, IndexedPart
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Span
from shardlens.dataset.streams import Stream, StreamPart
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.shards.batch import Batch
from shardlens.shards.boundaries import Rows
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype
from shardlens.tokenizers.identification.profiles import profile_of
from shardlens.transforms import carrying, convert, plan
from shardlens.transforms.inputs import Inputs, examined, recorded_tokenizer
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 21  # dropping takes a 64-bit position for each id
_MOSTLY_CLOSED = 0.9  # where more of the sequences end with the mark, each is a document
_RECORDED_RANGES = 1000  # in the manifest
_HOPELESS = ("ids-wrapped", "tokenizer-mismatch", "labels-mismatch")
_LOSSLESS = {
    "dtype-mismatch": "Read the ids at their real width.",
    "pointer-overflow": "Work the pointers out again from the lengths.",
    "doc-index-invalid": "Write a new document table.",
    "bin-trailing-bytes": "Leave out the bytes that the index doesn't describe.",
    "bin-truncated": "Keep only the sequences that are whole.",
}


@dataclass(frozen=True)
class _Drops:
    """What to leave out."""

    damage: Sequence[Span]
    bad_ids: scan.Rules | None
    doubled: tuple[int, ...]
    empty: bool
    unfinished_end: int | None  # where a document that runs to the end of a cut file would stop
    documents_from_marks: bool
    markless: bool
    dtype: Dtype
    carried: Carried


def _without_doubles(batch: Batch, conventions: Conventions, doubled: tuple[int, ...], packed: bool) -> Batch:
    again = np.append(False, (batch.ids[1:] == batch.ids[:-1]) & np.isin(batch.ids[1:], doubled))
    starts = batch.rows.offsets[:-1][batch.rows.lengths > 0]
    again[starts] = False
    batch.counts["doubled_marks_dropped"] += int(again.sum())
    batch = batch.keep_tokens(~again[: len(batch.ids)])
    if not packed or conventions.separator not in doubled:
        return batch
    lone = batch.rows.lengths == 1  # cutting at each mark leaves the second of two by itself
    batch.counts["doubled_marks_dropped"] += int(lone.sum())
    return batch.keep_sequences(~lone)


def _cut_around_damage(batch: Batch, start: int, drops: _Drops) -> Batch:
    """With no index and no marks there are no sequences to keep whole, so only the damage itself goes."""
    bad = np.flatnonzero(scan.suspects_in(batch.ids, drops.bad_ids)) if drops.bad_ids else np.zeros(0, np.int64)
    edges = np.concatenate([np.array(drops.damage, np.int64).ravel() - start, bad, bad + 1, [len(batch.ids)]])
    ends = np.unique(edges[(edges > 0) & (edges <= len(batch.ids))])
    return replace(batch, ends=ends, documents=np.arange(1, len(ends) + 1))


def _repair_part(part: parts.Part, drops: _Drops, skip: int, repeats: Array) -> Batch:
    start, batch = part.located()
    by_marks = isinstance(part, StreamPart) and not drops.markless
    if isinstance(part, StreamPart) and (drops.markless or batch.is_open):
        batch = _cut_around_damage(batch, start, drops)
    rows, conventions = batch.rows, part.conventions
    starts, stops = rows.offsets[:-1] + start, rows.offsets[1:] + start
    # Damage can look like an end mark, and then what follows it is only the rest of a document.
    drop = overlapping(drops.damage, starts - 1 if by_marks else starts, stops)
    drop |= np.isin(starts, repeats) & (stops > starts)
    if drops.bad_ids:
        bad = rows.rows_with(scan.suspects_in(rows.values, drops.bad_ids))
        drop[bad if batch.modes is None else bad[batch.modes[bad] == 0]] = True
    if by_marks and len(rows) and stops[-1] == drops.unfinished_end:
        drop[-1] |= conventions.separator_leads or rows.values[-1] != conventions.separator
    if drops.empty:
        drop |= rows.lengths == 0
    if drops.documents_from_marks and len(rows.values):
        closes = (rows.lengths > 0) & (rows.values[rows.offsets[1:] - 1] == conventions.eos)
        closes[-1] |= stops[-1] == drops.unfinished_end
        batch = replace(batch, documents=np.flatnonzero(closes) + 1)
    known = starts < skip  # the part of the index that was sound has these already
    batch.counts.update(
        sequences_dropped=int((drop & ~known).sum()), tokens_dropped=int(rows.lengths[drop & ~known].sum())
    )
    batch = batch.keep_sequences(~drop & ~known, keep_empty_documents=not drops.empty)
    if drops.doubled:
        batch = _without_doubles(batch, conventions, drops.doubled, isinstance(part, StreamPart))
    return convert.stored_as(carrying.as_carried(batch, drops.carried), drops.dtype, conventions.sentinel)


def _repeated_starts(pieces: Sequence[parts.Part]) -> Array:
    """Where each sequence starts that an earlier one equals, by a 128-bit hash."""
    starts, hashes = [np.zeros(0, np.int64)], bytearray()
    for part in pieces:
        start, batch = part.located()
        long = batch.rows.lengths >= scan.SHORTEST_HASHED
        starts.append(batch.rows.offsets[:-1][long] + start)
        hashes += b"".join(xxhash.xxh3_128_digest(row.data) for row in batch.rows if len(row) >= scan.SHORTEST_HASHED)
    return np.delete(np.concatenate(starts), np.unique(np.frombuffer(hashes, "V16"), return_index=True)[1])


def _refuse_hopeless(case: Case) -> None:
    for found in case.findings:
        no_data = found.severity == "error" and (
            not case.shard.stored_tokens or (case.shard.layout.bare and found.code == "not-a-shard")
        )
        if found.code in _HOPELESS or no_data:
            raise ShardlensError(f"{case.declared.path} can't be repaired ({found.code}): {found.message}", found.fix)


def _segments(case: Case, asked: Collection[str], notes: list[str]) -> list[parts.Segment]:
    """The sequences as the index has them, as far as it can be trusted; beyond that, cut at the marks."""
    shard, conventions = case.shard, case.conventions.as_stored()
    foreign = case.has("pair-mismatch")
    by_marks = shard.index is None or foreign or shard.tokens is None
    if shard.row_length and not foreign and shard.tokens is None:
        notes.append(f"Continue the index in rows of {shard.row_length:,}.")
        rows = Rows(shard.stored_tokens // shard.row_length, shard.row_length)
        return [Indexed(replace(shard, index=rows, document_starts=None), conventions)]
    if shard.row_length and "doubled" in asked and case.has("double-bos", "double-eos"):
        notes.append("Dropping marks makes rows uneven, so each document becomes a sequence.")
        by_marks = foreign = True
    if not by_marks:
        return [Indexed(shard, conventions)]
    bare = replace(
        shard,
        index=None,
        tokens=shard.tokens if shard.index is None else None,
        document_starts=None,
        modes=None,
        table=shard.table and shard.table.with_fields(()),  # they go with the old rows
    )
    index_lost = shard.tokens is None or foreign
    if index_lost and (conventions.separator is None or conventions.separator not in case.sample.ids):
        raise ShardlensError(
            f"The index of {case.declared.path} can't be rebuilt: no end marks were found among its ids.",
            "Name the end mark with --eos or the tokenizer with -t, or copy the index again.",
        )
    if index_lost:
        notes.append(f"Rebuild the index from the end marks (id {conventions.separator}).")
    trusted = [] if foreign or shard.index is None else [Indexed(shard, conventions)]
    return [*trusted, Stream((bare,), conventions)]


def _drops(case: Case, asked: Collection[str], dtype: Dtype, carried: Carried, notes: list[str]) -> _Drops:
    shard, damage = case.shard, list[Span]()
    notes += [
        _LOSSLESS[found.code] for found in case.findings if found.code in _LOSSLESS and found.code not in case.claims
    ]
    if case.has("byte-swapped") and "byte-swapped" not in case.claims:
        notes.append("Swap the bytes of every id back.")
    for code, spans in case.claims.items():
        if code != "filler-run" or "filler" in asked:
            notes.append(f"Drop what {code} touches: {case.where(merged(spans))}.")
            damage += spans if code != "id-out-of-range" else []
    rules = scan.Rules(id_range.effective_limit(case), id_range.allowed_ids(case))
    doubled = [
        found.evidence["id"] for found in case.findings if found.code.startswith("double-") and "doubled" in asked
    ]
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
    is_cut = case.has("bin-truncated") or (case.has("pair-mismatch") and not case.conventions.separator_leads)
    end = shard.stored_tokens if is_cut else None
    return _Drops(
        damage=merged(damage),
        bad_ids=rules if case.has("id-out-of-range") else None,
        doubled=tuple(doubled),
        empty="empty" in asked,
        unfinished_end=shard.readable_tokens if from_marks else end,
        documents_from_marks=from_marks,
        markless=case.conventions.separator not in case.sample.ids,
        dtype=dtype,
        carried=carried,
    )


def _tasks(segments: Sequence[parts.Segment], drops: _Drops, drop_duplicates: bool) -> Iterator[Task]:
    pieces = [part for segment in segments for part in segment.parts(PART_TOKENS)]
    repeats = _repeated_starts(pieces) if drop_duplicates else np.zeros(0, np.int64)
    indexed = sum(part.size for part in pieces if isinstance(part, IndexedPart))
    for number, segment in enumerate(segments):
        yield Task(segment.parts, partial(_repair_part, drops=drops, skip=indexed if number else 0, repeats=repeats))


@dataclass(frozen=True)
class _Repair:
    """Of one shard."""

    case: Case
    writer: Writer
    drops: _Drops
    segments: Sequence[parts.Segment]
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


def _repair_of(case: Case, asked: Collection[str]) -> _Repair:
    _refuse_hopeless(case)
    shard, dtype = case.declared, case.shard.dtype
    writer, index_steps, steps = formats.WRITERS[shard.layout.rewritten_as], list[str](), list[str]()
    segments = _segments(case, asked, index_steps)
    carried = carrying.carried_by(writer, segments[-1].shards)
    dtype = np.dtype(dtype.name) if dtype.name in shard.layout.own_dtypes else convert.default_dtype([dtype], writer)
    drops = _drops(case, asked, dtype, carried, steps)
    steps += index_steps
    if not steps:
        mends_index = case.has("idx-truncated", "idx-inconsistent")
        steps.append("Write a sound index." if mends_index else "Nothing to drop or change: copy it.")
    repair = _Repair(case, writer, drops, segments, steps)
    only_fill = case.conventions.fill_of(shard) == shard.tokens
    if sum(stop - start for start, stop in drops.damage) >= case.extent > 0 or (
        shard.tokens and not repair.size and not only_fill
    ):
        raise ShardlensError(
            f"No sequence of {shard.path} is whole, so nothing can be saved.", "Download or copy it again."
        )
    return repair


def _runs_on(earlier: _Repair, repair: _Repair) -> bool:
    """Beside damage, the first half of one document could be joined to the second half of another."""
    follows = repair.case.shard.layout.follows(earlier.segments[-1].shards[-1].layout)
    is_sound = not any(one.case.errors or one.drops.damage for one in (earlier, repair))
    return follows and is_sound and earlier.drops.doubled == repair.drops.doubled


def _joined(repairs: Sequence[_Repair]) -> list[_Repair]:
    """The sound neighbours in a series as one stream, so that their documents stay whole."""
    found: list[_Repair] = []
    for repair in repairs:
        if found and _runs_on(found[-1], repair):
            earlier = found.pop()
            stream = Stream((*earlier.segments[0].shards, repair.case.shard), earlier.segments[0].conventions)
            drops = replace(earlier.drops, markless=earlier.drops.markless and repair.drops.markless)
            repair = replace(earlier, segments=[stream], drops=drops)
        found.append(repair)
    return found


def _output(
    folder: Path, stem: str, group: list[Member], repairs: list[_Repair], joined: list[_Repair], asked: Collection[str]
) -> Output:
    first, shard = repairs[0], group[0].shard
    return Output(
        folder=folder,
        writer=first.writer,
        dtype=max((repair.drops.dtype for repair in repairs), key=lambda dtype: dtype.itemsize),
        packer=Packer(stem),
        tasks=lambda: (
            task for repair in joined for task in _tasks(repair.segments, repair.drops, "duplicates" in asked)
        ),
        part_size=PART_TOKENS,
        settings={key: [item for repair in repairs for item in repair.record[key]] for key in first.record},
        tokenizer=recorded_tokenizer(shard, first.case.stated),
        members=group,
        own_size=sum(repair.size for repair in repairs),
        carried=first.drops.carried,
        records_documents=not shard.omits_documents,
    )


def plan_repair(
    inputs: Inputs, output: str, vocab_size: int | None, asked: Collection[str], pool: Pool, quick: bool
) -> Plan:
    """`asked` names what else to leave out: "doubled", "filler", "duplicates" or "empty"."""
    stated, members = profile_of(inputs.spec) if inputs.spec.name else None, inputs.dataset.members
    if not inputs.dataset.is_single and not plan.is_folder(output):
        raise ShardlensError(
            f"There are {len(members):,} shards to repair.", "Name one, or give a folder as the output: -o DIR/"
        )
    settings = Settings(stated, vocab_size, quick, roles=inputs.spec.roles)
    outputs, notes, pieces = [], inputs.notes, 0
    for folder, stem, group in inputs.by_output(output):
        repairs = [_repair_of(examined(member.shard, pool, settings), asked) for member in group]
        joined = _joined(repairs)
        outputs.append(_output(folder, stem, group, repairs, joined, asked))
        pieces += len(joined)
        for member, repair in zip(group, repairs, strict=True):
            steps = [*repair.steps, *carrying.losses(repair.writer, [member.shard], repair.drops.carried)]
            notes += [f"{member.shard.stem}: {step}" if len(members) > 1 else step for step in steps]
    if members[0].shard.layout.series and pieces > len({member.shard.layout.series for member in members}):
        notes.append("A document that ran on into a file that is damaged, or written apart, becomes two.")
    return Plan(outputs, "tokens", notes, check_result=True)
