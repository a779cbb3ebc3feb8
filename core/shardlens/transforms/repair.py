"""`repair`: write what can be saved of a shard. It drops and re-indexes, and never invents an id."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from shardlens import formats, storage
from shardlens.checks.case import Case, Settings
from shardlens.checks.evidence import losses
from shardlens.checks.together.publications import Publications
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.dataset.streams import Stream
from shardlens.errors import ShardlensError
from shardlens.options import require_positive
from shardlens.phrases import phrase
from shardlens.shards.shard import Shard
from shardlens.tokenizers.identification.profiles import profile_of
from shardlens.transforms import carrying, plan, writers
from shardlens.transforms.destinations import Destination
from shardlens.transforms.inputs import Inputs, cases_beside, examined, recorded_tokenizer
from shardlens.transforms.plan import Output, Plan
from shardlens.transforms.repairing import repair_guards, repeats
from shardlens.transforms.repairing.mending import PART_TOKENS, Repair, Wishes, repair_of

_LARGEST_PREVIEWED = 1 << 30  # bytes, which take some ten seconds


def _runs_on(earlier: Repair, repair: Repair) -> bool:
    """Beside damage, the first half of one document could be joined to the second half of another."""
    follows = repair.case.shard.layout.follows(earlier.segments[-1].shards[-1].layout)
    is_sound = not any(one.case.errors or one.drops.damage for one in (earlier, repair))
    return follows and is_sound and earlier.drops.doubled == repair.drops.doubled


def _joined(repairs: Sequence[Repair], drop_duplicates: bool) -> list[Repair]:
    """The sound neighbours in a series as one stream, so that their documents stay whole."""
    found: list[Repair] = []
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


def _output(found: Destination, repairs: list[Repair], joined: list[Repair], force: bool) -> Output:
    first, shard, cases = repairs[0], found.members[0].shard, [repair.case for repair in repairs]
    if not force:  # before the work, as far as it is known by then
        repair_guards.require_most_kept(
            cases, sum(losses.kept_at_most(repair.case, repair.drops.damage) for repair in repairs)
        )
    return Output(
        folder=found.folder,
        writer=first.writer,
        dtype=max((repair.drops.dtype for repair in repairs), key=lambda dtype: dtype.itemsize),
        packer=writers.packer_for(first.writer, found.stem),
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


def _destinations(inputs: Inputs, members: Sequence[Member], output: str) -> list[Destination]:
    destinations = replace(inputs.destinations(output), members=members)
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


def _without_lost_splits(members: Sequence[Member], cases: Sequence[Case], notes: list[str]) -> Sequence[Member]:
    """One split of which nothing is left must not keep the others from being saved."""
    is_lost = [bool(case.declared.layout.split) and repair_guards.is_lost(case) for case in cases]
    if all(is_lost):
        return members
    for case in compress(cases, is_lost):
        notes.append(
            f"The split {case.declared.stem} is left out, since none of it can be saved: " + case.errors[0].message
        )
    return [member for member, lost in zip(members, is_lost, strict=True) if not lost]


def plan_repair(inputs: Inputs, output: str, wishes: Wishes, pool: Pool, quick: bool) -> Plan:
    require_positive(vocab_size=wishes.vocab_size, row_length=wishes.row_length)
    stated, members = profile_of(inputs.spec) if inputs.spec.name else None, inputs.dataset.members
    _destinations(inputs, members, output)  # refuses a wrong output before the long check
    # What is dropped follows from a full check, so a preview makes one too, unless that would take long.
    is_remote = any(storage.is_url(member.shard.path) for member in members)
    quick = quick and (is_remote or sum(member.shard.data.size for member in members) > _LARGEST_PREVIEWED)
    settings = Settings(
        stated, wishes.vocab_size, quick, inputs.dtype is not None, inputs.spec.roles, wishes.trust_index
    )
    published = Publications(None, [member.shard.path for member in members])
    outputs, notes, pieces = [], inputs.notes, 0
    case_of = {id(member): examined(member.shard, pool, settings) for member in members}
    saved = _without_lost_splits(members, [case_of[id(member)] for member in members], notes)
    for found in _destinations(inputs, saved, output):
        group = found.members
        cases = [case_of[id(member)] for member in group]
        for case in cases:
            repair_guards.refuse_other_tokenizer(case, inputs, output)
        for case in () if quick or wishes.force else cases:
            repair_guards.refuse_altered(case, published, pool)
        repairs = [repair_of(case, cases_beside(case, pool), wishes) for case in cases]
        joined = _joined(repairs, "duplicates" in wishes.drop)
        written = _output(found, repairs, joined, wishes.force)
        outputs.append(replace(written, settings={**written.settings, **inputs.chosen_column}))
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
