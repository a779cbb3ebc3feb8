"""`repair`: write what can be saved of a shard. It drops and re-indexes, and never invents an id."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shardlens import formats, storage
from shardlens.checks import id_range, losses, scan
from shardlens.checks.case import Case, Settings, merged
from shardlens.checks.publications import Publications
from shardlens.dataset import parts
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.passes import Pool, Span
from shardlens.dataset.streams import Stream
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Writer
from shardlens.phrases import phrase
from shardlens.shards.shard import Dtype, Shard
from shardlens.tokenizers.identification.profiles import profile_of
from shardlens.transforms import carrying, convert, numbering, plan, reindexing, repair_guards, repeats
from shardlens.transforms.destinations import Destination
from shardlens.transforms.dropping import Drops, repair_part
from shardlens.transforms.inputs import Inputs, examined, recorded_tokenizer
from shardlens.transforms.plan import Output, Plan, Task
from shardlens.transforms.repeats import Repeats

PART_TOKENS = 1 << 21  # dropping takes a 64-bit position for each id
_LARGEST_PREVIEWED = 1 << 30  # bytes, which take some ten seconds
_MOSTLY_CLOSED = 0.9  # where more of the sequences end with the mark, each is a document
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


@dataclass(frozen=True)
class Wishes:
    """What the user asks of a repair, beside mending the faults."""

    drop: Collection[str]  # "doubled", "filler", "duplicates" or "empty"
    vocab_size: int | None
    row_length: int | None
    trust_index: bool
    force: bool


def _segments(case: Case, wishes: Wishes, notes: list[str]) -> tuple[list[parts.Segment], Repeats]:
    """With the sequences that are to go as repeats."""
    shard, conventions = case.shard, case.conventions
    segments = reindexing.segments(case, wishes.row_length, notes)
    is_packed = shard.index is not None and shard.tokens is not None and conventions.packed
    may_unpack = is_packed and conventions.separator is not None and not conventions.row_bos
    may_unpack &= not numbering.numbers_examples(shard)
    if may_unpack and "doubled" in wishes.drop and case.has("double-bos", "double-eos"):
        notes.append("Dropping marks makes rows uneven, so each document becomes a sequence.")
        segments, may_unpack = reindexing.by_documents(case), False
    if "duplicates" not in wishes.drop:
        return segments, repeats.NONE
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
    notes += [
        _LOSSLESS[found.code] for found in case.findings if found.code in _LOSSLESS and found.code not in case.claims
    ]
    if case.has("byte-swapped") and "byte-swapped" not in case.claims:
        notes.append("Swap the bytes of every id back.")
    for code, spans in case.claims.items():
        notes.append(f"Drop what {code} touches: {case.where(merged(spans))}.")
        damage += spans if code != "id-out-of-range" else []
    if case.unplaced:
        notes.append(f"Drop what can't be shown to lie in its place: {case.where(case.unplaced)}.")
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
    return Drops(
        damage=merged(damage),
        bad_ids=rules if case.has("id-out-of-range") else None,
        doubled=tuple(doubled),
        empty="empty" in asked,
        unfinished_end=shard.readable_tokens if from_marks else _unfinished_end(case, last),
        documents_from_marks=from_marks,
        markless=last.conventions.separator not in case.sample.ids,
        dtype=dtype,
        carried=carried,
    )


@dataclass(frozen=True)
class _Repair:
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


def _repair_of(case: Case, wishes: Wishes) -> _Repair:
    repair_guards.refuse_hopeless(case)
    case = case if "filler" in wishes.drop else case.without_claims("filler-run")
    shard, dtype = case.declared, case.shard.dtype
    writer, index_steps, steps = formats.WRITERS[shard.layout.rewritten_as], list[str](), list[str]()
    segments, repeated = _segments(case, wishes, index_steps)
    carried = carrying.carried_by(writer, segments[-1].shards)
    dtype = np.dtype(dtype.name) if dtype.name in shard.layout.own_dtypes else convert.default_dtype([dtype], writer)
    drops = _drops(case, segments[-1], wishes.drop, dtype, carried, steps)
    if drops.doubled:
        numbering.require_droppable(case.shard, case.conventions.padding is not None)
    steps += index_steps
    if not steps:
        mends_index = case.has("idx-truncated", "idx-inconsistent")
        steps.append("Write a sound index." if mends_index else "Nothing to drop or change: copy it.")
    return _Repair(case, writer, drops, segments, repeated, steps)


def _runs_on(earlier: _Repair, repair: _Repair) -> bool:
    """Beside damage, the first half of one document could be joined to the second half of another."""
    follows = repair.case.shard.layout.follows(earlier.segments[-1].shards[-1].layout)
    is_sound = not any(one.case.errors or one.drops.damage for one in (earlier, repair))
    return follows and is_sound and earlier.drops.doubled == repair.drops.doubled


def _joined(repairs: Sequence[_Repair], drop_duplicates: bool) -> list[_Repair]:
    """The sound neighbours in a series as one stream, so that their documents stay whole."""
    found: list[_Repair] = []
    for repair in repairs:
        if found and _runs_on(found[-1], repair):
            earlier = found.pop()
            stream = Stream((*earlier.segments[0].shards, repair.case.shard), earlier.segments[0].conventions)
            drops = replace(earlier.drops, markless=earlier.drops.markless and repair.drops.markless)
            repair = replace(earlier, segments=[stream], drops=drops)
        found.append(repair)
    return [
        replace(repair, repeats=repeats.find(repair.segments, True))
        if drop_duplicates and len(repair.segments[0].shards) > 1
        else repair
        for repair in found
    ]


def _output(found: Destination, repairs: list[_Repair], joined: list[_Repair], force: bool) -> Output:
    first, shard, cases = repairs[0], found.members[0].shard, [repair.case for repair in repairs]
    if not force:  # before the work, as far as it is known by then
        repair_guards.require_most_kept(
            cases, sum(losses.kept_at_most(repair.case, repair.drops.damage) for repair in repairs)
        )
    return Output(
        folder=found.folder,
        writer=first.writer,
        dtype=max((repair.drops.dtype for repair in repairs), key=lambda dtype: dtype.itemsize),
        packer=convert.packer_for(first.writer, found.stem),
        tasks=lambda: (task for repair in joined for task in repair.tasks()),
        part_size=PART_TOKENS,
        settings={key: [item for repair in repairs for item in repair.record[key]] for key in first.record},
        tokenizer=recorded_tokenizer(shard, first.case.stated),
        members=found.members,
        place=found.place,
        own_size=sum(repair.size for repair in repairs),
        carried=first.drops.carried,
        records_documents=not shard.omits_documents,
        share_kept=partial(repair_guards.share_kept, cases, sum(repair.repeats.tokens for repair in joined), force),
        inspect=partial(repair_guards.inspect, cases),
    )


def needs_folder(shard: Shard) -> bool:
    return formats.WRITERS[shard.layout.rewritten_as].folder is not None


def _destinations(inputs: Inputs, output: str) -> list[Destination]:
    destinations, members = inputs.destinations(output), inputs.dataset.members
    if destinations.is_one_dataset and all(needs_folder(member.shard) for member in members):
        return destinations.in_one_folder()
    if plan.is_folder(output):
        return destinations.each_apart(needs_folder)
    if not inputs.dataset.is_single:
        raise ShardlensError(
            f"There are {len(members):,} shards to repair.",
            phrase("Name one, or give a folder, which ends in a slash, with {@output}."),
        )
    return destinations.by_prefix()


def plan_repair(inputs: Inputs, output: str, wishes: Wishes, pool: Pool, quick: bool) -> Plan:
    plan.require_positive(vocab_size=wishes.vocab_size, row_length=wishes.row_length)
    stated, members = profile_of(inputs.spec) if inputs.spec.name else None, inputs.dataset.members
    destinations = _destinations(inputs, output)
    # What is dropped follows from a full check, so a preview makes one too, unless that would take long.
    is_remote = any(storage.is_url(member.shard.path) for member in members)
    quick = quick and (is_remote or sum(member.shard.data.size for member in members) > _LARGEST_PREVIEWED)
    settings = Settings(
        stated, wishes.vocab_size, quick, inputs.dtype is not None, inputs.spec.roles, wishes.trust_index
    )
    published = Publications(None, [member.shard.path for member in members])
    outputs, notes, pieces = [], inputs.notes, 0
    for found in destinations:
        group = found.members
        cases = [examined(member.shard, pool, settings) for member in group]
        for case in cases:
            repair_guards.refuse_other_tokenizer(case, inputs, output)
        for case in () if quick or wishes.force else cases:
            repair_guards.refuse_altered(case, published, pool)
        repairs = [_repair_of(case, wishes) for case in cases]
        joined = _joined(repairs, "duplicates" in wishes.drop)
        outputs.append(_output(found, repairs, joined, wishes.force))
        pieces += len(joined)
        for member, repair in zip(group, repairs, strict=True):
            lost = carrying.losses(repair.writer, [member.shard], repair.drops.carried)
            steps = [*repair.steps, *repair.caveats(), *lost]
            notes += [f"{member.shard.stem}: " + step if len(members) > 1 else step for step in steps]
    if members[0].shard.layout.series and pieces > len({member.shard.layout.series for member in members}):
        notes.append("A document that ran on into a file that is damaged, or written apart, becomes two.")
    if quick:
        notes.append("Only a sample was read for this preview. The job reads all, and may drop more.")
    return Plan(outputs, "tokens", notes, is_exact=not quick)
