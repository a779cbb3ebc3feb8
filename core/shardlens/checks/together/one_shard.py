"""From an opened shard to its report, and to what is kept for the comparison with the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shardlens import storage, wording
from shardlens.checks import columns
from shardlens.checks.case import Case, Settings
from shardlens.checks.examination import examine
from shardlens.checks.report import ShardReport
from shardlens.checks.together import checksums, collection, coverage
from shardlens.dataset import discovery
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, stage, usable_cores
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.formats import pairs
from shardlens.frozen import frozen
from shardlens.shards.layout import UNKNOWN
from shardlens.shards.shard import Shard
from shardlens.storage.hash_lists import HashList
from shardlens.storage.hashing import hashing
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.identification.profiles import Profile


@frozen
class Request:
    """What `check` adds to the settings, which other commands examine a shard by too."""

    settings: Settings
    ignore: Collection[str] = ()
    hash_list: HashList | None = None
    unavailable: Finding | None = None  # about a stated tokenizer that did not load
    is_listed_in_full: bool = False  # a trainer is given each shard by name, so a gap in their numbers is no fault
    splits: Mapping[str, str] | None = None  # by path, where a trainer's settings say it and not the names
    candidates: Sequence[Profile] = ()  # the user's own tokenizers


@frozen
class Opened:
    number: int  # among the entries
    entry: discovery.Entry
    shard: Shard
    hashes: checksums.HashesByFile  # that were published
    unanswered: Mapping[str, str]


@dataclass
class Checked:
    """All that is kept of a shard."""

    entry: discovery.Entry
    report: ShardReport
    summary: collection.Summary
    tokens: int = 0  # its share of a weight
    member: Member | None = None  # unless it is broken
    holds_ids: bool = True  # and is neither empty nor a shard of labels
    undecoded: str | None = None  # the tokenizer of its ids, if that did not load
    more: list[Finding] = field(default_factory=list)  # from the comparison with other shards and with lists


def _report(shard: Shard, tokenizer: str | None, findings: tuple[Finding, ...]) -> ShardReport:
    is_unknown = shard.layout == UNKNOWN or (shard.layout.decoded and shard.tokens is None)
    dtype = None if is_unknown and not shard.data.size else shard.dtype.name
    return ShardReport(
        path=shard.path,
        format=shard.layout.name,
        dtype=dtype,
        sequences=shard.declared_sequences,
        documents=shard.documents,
        tokens=shard.tokens,
        tokenizer=tokenizer,
        verdict="ok",
        findings=findings,
        dialect=shard.layout.dialect,
        data_bytes=shard.data.size,
    )


def _of_index_alone(error: pairs.DataRefused, ignore: Collection[str]) -> ShardReport:
    """Without the ids there is no verdict, unless the index shows damage by itself."""
    index = error.index
    report = _report(index, None, tuple(found for found in index.defects if found.code not in ignore))
    report = replace(report, data_bytes=0, not_checked=(f"{index.stem}.bin, and the index against it: {error.why}",))
    return report if report.findings else replace(report, verdict="unreadable", error=error.text)


def without_unanswered(report: ShardReport, unanswered: Mapping[str, str]) -> ShardReport:
    return replace(report, not_checked=tuple(dict.fromkeys([*coverage.withheld(unanswered), *report.not_checked])))


def _examined(opened: Opened, request: Request, pool: Pool, progress: Progress) -> tuple[Case, ShardReport]:
    """The files are hashed during the scan, so that the disk is read once."""
    shard, by_file, path, scanned = opened.shard, opened.hashes, opened.entry.path, opened.shard.data.size
    with hashing({} if request.settings.quick else checksums.algorithms(by_file), usable_cores()) as hashes:

        def advance(done: int, total: int) -> None:
            progress(scanned * done // max(total, 1) + hashes.done, scanned + hashes.total)

        every = [shard] if request.settings.column else [shard, *columns.opened_others(shard, path).values()]
        stages = (stage(advance, number, len(every)) for number in range(len(every)))
        cases = [examine(one, request.settings, request.candidates, pool, next(stages)) for one in every]
        for _ in hashes.ticks():
            advance(1, 1)
        if hashes.total:
            advance(1, 1)
        results = list(checksums.compared(by_file, hashes.digests()))
    case, unloaded = cases[0], None
    findings = [found for found in columns.findings_of(cases) if found.code not in request.ignore]
    if unavailable := request.unavailable:
        findings = [unavailable, *(found for found in findings if found.code != unavailable.code)]
        unloaded = unavailable.evidence["tokenizer"]
    omitted = (line for one in cases for line in coverage.not_checked(one, by_file, unloaded))
    return case, replace(
        _report(case.declared, case.identified, (*findings, *checksums.mismatches(results, shard, findings))),
        checksums=tuple(result for _, _, result in results),
        not_checked=tuple(dict.fromkeys([*omitted, *coverage.other_columns(cases)])),
    )


def _as_member(case: Case) -> Member | None:
    if case.errors:
        return None
    spec = TokenizerSpec(case.settings.stated.name if case.settings.stated else "")
    return Member(case.shard, spec, known=(case.profile, case.conventions))


def check_one(opened: Opened, request: Request, pool: Pool, progress: Progress) -> Checked:
    entry, shard = opened.entry, opened.shard
    pool.require_visible(shard.local_paths)
    with storage.unanswered() as unanswered:
        case, report = _examined(opened, request, pool, progress)
    tokens = 0 if entry.is_companion(shard) else shard.tokens or shard.stored_tokens
    holds_ids = not case.conventions.are_labels and bool(case.errors or case.extent)
    report = without_unanswered(report, {**opened.unanswered, **unanswered})
    undecoded = case.profile.name if case.profile and not case.profile.loaded() else None
    return Checked(entry, report, collection.Summary.of(case), tokens, _as_member(case), holds_ids, undecoded)


def failed(entry: discovery.Entry, error: ShardlensError, request: Request, is_alone: bool) -> Checked:
    """Among several shards, one that can't be read is a result."""
    name = wording.without_secrets(entry.path)
    if isinstance(error, pairs.DataRefused) and discovery.identity(error.index.path) == discovery.identity(name):
        return Checked(entry, _of_index_alone(error, request.ignore), collection.Summary(name))
    if is_alone:
        raise error
    return Checked(entry, ShardReport.unopened(name, "unreadable", error=error.text), collection.Summary(name))
