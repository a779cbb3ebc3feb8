"""`repair`: write what can be saved of a shard. It drops and re-indexes, and never invents an id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xxhash

from shardlens import formats, tokenizers
from shardlens.checks import id_range, scan
from shardlens.checks.case import Case, Settings, Span, merged, overlapping
from shardlens.dataset import opened, parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried
from shardlens.shards.batch import Batch
from shardlens.shards.boundaries import Rows
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, parse_dtype
from shardlens.tokenizers.identification.profiles import profile_of
from shardlens.transforms import carrying, convert, inputs, plan
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 21
_HOPELESS = ("ids-wrapped", "tokenizer-mismatch", "labels-mismatch")
_LOSSLESS = {
    "dtype-mismatch": "Read the ids at their real width.",
    "pointer-overflow": "Work the pointers out again from the lengths.",
    "doc-index-invalid": "Write a new document table.",
    "bin-trailing-bytes": "Leave out the bytes that the index doesn't describe.",
    "bin-truncated": "Keep only the sequences that are whole.",
}


@dataclass(frozen=True)
class RepairOptions:
    paths: Sequence[str]
    output: str
    tokenizer: str | None = None
    eos: str | None = None
    vocab_size: int | None = None
    source_dtype: str | None = None
    drop_doubled: bool = False
    drop_filler: bool = False
    drop_duplicates: bool = False
    drop_empty: bool = False


@dataclass(frozen=True)
class _Cuts:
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


def _without_doubles(batch: Batch, marks: Conventions, doubled: tuple[int, ...], packed: bool) -> Batch:
    again = np.append(False, (batch.ids[1:] == batch.ids[:-1]) & np.isin(batch.ids[1:], doubled))
    starts = batch.rows.offsets[:-1][batch.rows.lengths > 0]
    again[starts] = False
    batch.counts["doubled_marks_dropped"] += int(again.sum())
    batch = batch.keep_tokens(~again[: len(batch.ids)])
    if not packed or marks.separator not in doubled:
        return batch
    lone = batch.rows.lengths == 1  # cutting at each mark leaves the second of two by itself
    batch.counts["doubled_marks_dropped"] += int(lone.sum())
    return batch.keep_sequences(~lone)


def _cut_around_damage(batch: Batch, start: int, cuts: _Cuts) -> Batch:
    """With no index and no marks there are no sequences to keep whole, so only the damage itself goes."""
    bad = np.flatnonzero(scan.suspects_in(batch.ids, cuts.bad_ids)) if cuts.bad_ids else np.zeros(0, np.int64)
    edges = np.concatenate([np.array(cuts.damage, np.int64).ravel() - start, bad, bad + 1, [len(batch.ids)]])
    ends = np.unique(edges[(edges > 0) & (edges <= len(batch.ids))])
    return replace(batch, ends=ends, documents=np.arange(1, len(ends) + 1))


def _repair_part(part: parts.Part, cuts: _Cuts, skip: int, repeats: Array) -> Batch:
    start, batch = part.located()
    by_marks = isinstance(part, parts.StreamPart) and not cuts.markless
    if isinstance(part, parts.StreamPart) and (cuts.markless or batch.is_open):
        batch = _cut_around_damage(batch, start, cuts)
    rows, marks = batch.rows, part.marks
    starts, stops = rows.offsets[:-1] + start, rows.offsets[1:] + start
    # Damage can look like an end mark, and then what follows it is only the rest of a document.
    drop = overlapping(cuts.damage, starts - by_marks, stops) | np.isin(starts, repeats) & (stops > starts)
    if cuts.bad_ids:
        bad = rows.rows_with(scan.suspects_in(rows.values, cuts.bad_ids))
        drop[bad if batch.modes is None else bad[batch.modes[bad] == 0]] = True
    if by_marks and len(rows) and stops[-1] == cuts.unfinished_end:
        drop[-1] |= marks.separator_leads or rows.values[-1] != marks.separator
    if cuts.empty:
        drop |= rows.lengths == 0
    if cuts.documents_from_marks and len(rows.values):
        closes = (rows.lengths > 0) & (rows.values[rows.offsets[1:] - 1] == marks.eos)
        closes[-1] |= stops[-1] == cuts.unfinished_end
        batch = replace(batch, documents=np.flatnonzero(closes) + 1)
    known = starts < skip  # the part of the index that was sound has these already
    batch.counts.update(
        sequences_dropped=int((drop & ~known).sum()), tokens_dropped=int(rows.lengths[drop & ~known].sum())
    )
    batch = batch.keep_sequences(~drop & ~known, keep_empty_documents=not cuts.empty)
    if cuts.doubled:
        batch = _without_doubles(batch, marks, cuts.doubled, isinstance(part, parts.StreamPart))
    return convert.stored_as(carrying.as_carried(batch, cuts.carried), cuts.dtype, marks.sentinel)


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


def _pieces(case: Case, options: RepairOptions, marks: Conventions, notes: list[str]) -> list[parts.Segment]:
    """The sequences as the index has them, as far as it can be trusted; beyond that, cut at the marks."""
    shard = case.shard
    foreign = case.has("pair-mismatch")
    by_marks = shard.index is None or foreign or shard.tokens is None
    if shard.row_length and not foreign and shard.tokens is None:
        notes.append(f"Continue the index in rows of {shard.row_length:,}.")
        rows = Rows(shard.stored_tokens // shard.row_length, shard.row_length)
        return [partial(parts.sequence_parts, replace(shard, index=rows, document_starts=None), marks)]
    if shard.row_length and options.drop_doubled and case.has("double-bos", "double-eos"):
        notes.append("Dropping marks makes rows uneven, so each document becomes a sequence.")
        by_marks = foreign = True
    if not by_marks:
        return [partial(parts.sequence_parts, shard, marks)]
    bare = replace(
        shard,
        index=None,
        tokens=shard.tokens if shard.index is None else None,
        document_starts=None,
        modes=None,
        table=None,
    )
    index_lost = shard.tokens is None or foreign
    if index_lost and (marks.separator is None or marks.separator not in case.sample.ids):
        raise ShardlensError(
            f"The index of {case.declared.path} can't be rebuilt: no end marks were found among its ids.",
            "Name the end mark with --eos or the tokenizer with -t, or copy the index again.",
        )
    if index_lost:
        notes.append(f"Rebuild the index from the end marks (id {marks.separator}).")
    trusted = [] if foreign or shard.index is None else [partial(parts.sequence_parts, shard, marks)]
    return [*trusted, partial(parts.stream_parts, parts.Stream((bare,), marks))]


def _cuts(case: Case, options: RepairOptions, dtype: Dtype, carried: Carried, notes: list[str]) -> _Cuts:
    shard, damage = case.shard, []
    notes += [
        _LOSSLESS[found.code] for found in case.findings if found.code in _LOSSLESS and found.code not in case.claims
    ]
    if case.has("byte-swapped") and "byte-swapped" not in case.claims:
        notes.append("Swap the bytes of every id back.")
    for code, spans in case.claims.items():
        if code != "filler-run" or options.drop_filler:
            notes.append(f"Drop what {code} touches: {case.where(merged(spans))}.")
            damage += spans if code != "id-out-of-range" else []
    rules = scan.Rules(id_range.effective_limit(case), id_range.allowed_ids(case))
    doubled = [
        found.evidence["id"] for found in case.findings if found.code.startswith("double-") and options.drop_doubled
    ]
    requested = {
        "doubled marks": doubled,
        "repeated sequences": options.drop_duplicates,
        "empty sequences": options.drop_empty,
    }
    notes += [f"Drop {what}." for what, wanted in requested.items() if wanted]
    lost_table = (
        case.has("doc-index-invalid", "idx-truncated") and shard.document_starts is None and not shard.is_stream
    )
    closed = np.mean(case.edges.last == case.marks.eos) if len(case.edges.last) else 0
    from_marks = bool(lost_table and 0 < closed < 0.9 and shard.tokens is not None)
    is_cut = case.has("bin-truncated") or (case.has("pair-mismatch") and not case.marks.separator_leads)
    end = shard.readable_tokens if from_marks else shard.stored_tokens if is_cut else None
    return _Cuts(
        damage=merged(damage),
        bad_ids=rules if case.has("id-out-of-range") else None,
        doubled=tuple(doubled),
        empty=options.drop_empty,
        unfinished_end=end,
        documents_from_marks=from_marks,
        markless=case.marks.separator not in case.sample.ids,
        dtype=dtype,
        carried=carried,
    )


def _tasks(segments: Sequence[parts.Segment], cuts: _Cuts, drop_duplicates: bool) -> Iterator[Task]:
    pieces = [part for segment in segments for part in segment(PART_TOKENS)]
    repeats = _repeated_starts(pieces) if drop_duplicates else np.zeros(0, np.int64)
    indexed = sum(part.size for part in pieces if isinstance(part, parts.SequencePart))
    for number, segment in enumerate(segments):
        yield Task(segment, partial(_repair_part, cuts=cuts, skip=indexed * number, repeats=repeats))


def plan_repair(options: RepairOptions, pool: Pool, quick: bool = False) -> Plan:
    spec = tokenizers.spec_of(options.tokenizer or "", eos=options.eos)
    stated = profile_of(spec) if spec.name else None
    shards = opened.shards_at(options.paths, parse_dtype(options.source_dtype) if options.source_dtype else None)
    if len(shards) > 1 and not plan.is_folder(options.output):
        raise ShardlensError(
            f"There are {len(shards):,} shards to repair.",
            "Name one, or give a folder as the output: -o DIR/",
        )
    outputs, notes = [], []
    for shard in shards:
        case = inputs.examined(shard, pool, Settings(stated, options.vocab_size, quick, roles=spec.roles))
        _refuse_hopeless(case)
        marks = replace(case.marks, row_bos=False, row_overlap=False)
        writer, steps = formats.WRITERS[shard.layout.rewritten_as], list[str]()
        carried = carrying.carried_by(writer, [shard])
        keeps_dtype = case.shard.dtype.name in shard.layout.own_dtypes
        dtype = np.dtype(case.shard.dtype.name) if keeps_dtype else convert.default_dtype([case.shard.dtype], writer)
        cuts, segments = _cuts(case, options, dtype, carried, steps), _pieces(case, options, marks, steps)
        pieces = [part for segment in segments for part in segment(PART_TOKENS)]
        if sum(stop - start for start, stop in cuts.damage) >= case.extent > 0 or (not pieces and shard.tokens):
            raise ShardlensError(
                f"No sequence of {shard.path} is whole, so nothing can be saved.",
                "Download or copy it again.",
            )
        faults = [found.code for found in case.findings if found.severity != "note"]
        steps = steps or [
            "Write a sound index."
            if case.has("idx-truncated", "idx-inconsistent")
            else "Nothing to drop or change: copy it."
        ]
        notes += [f"{shard.stem}: {step}" if len(shards) > 1 else step for step in steps]
        folder, stem = (
            (plan.local_path(options.output), shard.stem)
            if plan.is_folder(options.output)
            else plan.prefix(options.output)
        )
        record = {
            "faults": faults,
            "steps": steps,
            "dropped": [list(case.shard.range(*span).sequences) for span in cuts.damage[:1000]],
        }
        source = opened.Opened(shard, case.stated, marks, case.stated is None)
        outputs.append(
            Output(
                folder=folder,
                carried=carried,
                writer=writer,
                dtype=dtype,
                packer=Packer(stem),
                tasks=partial(_tasks, segments, cuts, options.drop_duplicates),
                part_size=PART_TOKENS,
                size=sum(part.size for part in pieces),
                inputs=inputs.files_of([shard]),
                settings=record,
                tokenizer=convert.recorded_tokenizer(source),
                records_documents=not (shard.document_starts and shard.document_starts.declared == 1),
            )
        )
    return Plan(outputs, "tokens", notes, check_result=True)
