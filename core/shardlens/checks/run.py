"""Check one shard or many."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shardlens import formats, storage, wording
from shardlens.checks import advice, checksums, collection, columns, coverage
from shardlens.checks.case import Case, Settings
from shardlens.checks.examination import examine
from shardlens.checks.publications import Publications
from shardlens.checks.report import CheckReport, ShardReport
from shardlens.dataset import discovery, splits
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.dataset.parts import TooLong
from shardlens.dataset.passes import Pool, Progress, stage, usable_cores
from shardlens.dataset.skipping import Skipped
from shardlens.errors import ShardlensError, Unfetched
from shardlens.findings import Finding, by_severity, verdict
from shardlens.formats import pairs
from shardlens.frozen import frozen
from shardlens.shards.layout import UNKNOWN
from shardlens.shards.shard import Shard
from shardlens.storage import manifest
from shardlens.storage.hash_lists import HashList
from shardlens.storage.hashing import hashing
from shardlens.storage.local import LocalFile
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.identification.profiles import installed_profiles


@frozen
class Request:
    """What `check` adds to the settings, which other commands examine a shard by too."""

    settings: Settings
    ignore: Collection[str] = ()
    hash_list: HashList | None = None
    unavailable: Finding | None = None  # about a stated tokenizer that did not load
    is_listed_in_full: bool = False  # a trainer is given each shard by name, so a gap in their numbers is no fault
    splits: Mapping[str, str] | None = None  # by path, where a trainer's settings say it and not the names


@dataclass
class _Checked:
    """All that is kept of a shard."""

    entry: discovery.Entry
    report: ShardReport
    summary: collection.Summary
    tokens: int = 0  # its share of a weight
    member: Member | None = None  # unless it is broken
    holds_ids: bool = True  # and is neither empty nor a shard of labels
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


def _without(report: ShardReport, unanswered: Mapping[str, str]) -> ShardReport:
    return replace(report, not_checked=tuple(dict.fromkeys([*coverage.withheld(unanswered), *report.not_checked])))


def _with_verdict(report: ShardReport, more: Sequence[Finding], ignore: Collection[str]) -> ShardReport:
    if report.error:
        return report
    codes = {found.code for found in report.findings}
    new = (found for found in more if found.code not in codes or found.code == "file-missing")
    kept = advice.in_order(by_severity(found for found in (*report.findings, *new) if found.code not in ignore))
    return replace(report, findings=kept, verdict=verdict(kept))


def local_paths(shard: Shard) -> list[str]:
    return [file.path for file in shard.files if isinstance(file, LocalFile)]


def _belonging(shard: Shard) -> set[str]:
    """The places of its files and of its manifest, none of which counts as skipped."""
    record = manifest.path_for(shard.data.name)
    return {storage.real_place(name) for name in (record, *(file.name for file in shard.files))}


def _file_names(entries: Sequence[discovery.Entry]) -> Iterator[str]:
    for entry in entries:
        yield entry.path
        try:
            yield from (file.name for file in formats.open_shard(entry.path, read_index=False).files)
        except Unfetched:  # the check itself reports it, and the list may well be of this pair
            yield from (storage.sibling(entry.path, pairs.stem_of(entry.path) + end) for end in pairs.FORMAT.extensions)
        except ShardlensError:
            continue


def _publications(dataset: Dataset, stated: HashList | None) -> Publications:
    published = Publications(stated, [entry.path for entry in dataset.entries])
    if stated and not any(map(published.states, _file_names(dataset.entries))):
        example = "/".join(stated.entries[0].parts)
        raise ShardlensError(
            f"{stated.path} has no hash for any file of {dataset}; it lists others, such as {example}.",
            "Give the list that was published with these files, and keep their names.",
        )
    return published


def _check_one(
    path: str, shard: Shard, request: Request, published: Publications, examining: partial[Case], progress: Progress
) -> tuple[Case, ShardReport]:
    """The files are hashed during the scan, so that the disk is read once."""
    by_file, scanned = {file: published.hashes_of(file) for file in shard.files}, shard.data.size
    with hashing({} if request.settings.quick else checksums.algorithms(by_file), usable_cores()) as hashes:

        def advance(done: int, total: int) -> None:
            progress(scanned * done // max(total, 1) + hashes.done, scanned + hashes.total)

        every = [shard] if request.settings.column else [shard, *columns.opened_others(shard, path).values()]
        cases = [examining(one, progress=stage(advance, number, len(every))) for number, one in enumerate(every)]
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


def _absent_shards(checked: Sequence[_Checked], absent: dict[str, str]) -> Iterator[ShardReport]:
    """A listed file that belongs to a shard which is here is a finding of that shard."""
    here = {discovery.identity(item.entry.path): item for item in checked}
    shards: dict[str, dict[str, str]] = defaultdict(dict)
    for path, listed_in in absent.items():
        shards[discovery.identity(path)][path] = listed_in
    is_relative = not os.path.isabs(os.path.expanduser(checked[0].entry.path))
    for identity, files in shards.items():
        if identity not in here:
            path = max(files)  # of a pair, the index
            shown = os.path.relpath(path) if is_relative and not storage.is_url(path) else path
            yield ShardReport.unopened(shown, "broken", checksums.absence(files))
        elif not any(found.code == "file-missing" for found in here[identity].report.findings):
            here[identity].more.append(checksums.absence(files))


def _as_member(case: Case) -> Member | None:
    if case.errors:
        return None
    spec = TokenizerSpec(case.settings.stated.name if case.settings.stated else "")
    return Member(case.shard, spec, known=(case.profile, case.conventions))


def _compare_splits(checked: Sequence[_Checked], request: Request, pool: Pool, progress: Progress) -> None:
    """A held-out shard gets a finding, or says what it was not compared with."""
    paths = [item.report.path for item in checked]
    stated = [item.member.shard.layout.split if item.member else "" for item in checked]
    names = splits.of_shards(paths, stated) if request.splits is None else list(map(request.splits.get, paths))
    named = [(it, name) for it, name in zip(checked, names, strict=True) if name and it.holds_ids]
    training = [item for item, name in named if name == splits.TRAIN]
    held_out = [(item, item.member, name) for item, name in named if name != splits.TRAIN and item.member]
    if not (training and held_out) or "split-leak" in request.ignore:
        return
    whole = [item.member for item in training if item.member]
    broken = [storage.file_name(item.report.path) for item in training if not item.member]
    why = f"{wording.some_of(broken)} could not be read through" if broken else ""
    if any(it.member and it.member.conventions.packed and it.member.conventions.separator is None for it, _ in named):
        why = "no end mark is known, so only whole rows were compared"
    if request.settings.quick:
        why = "a quick check leaves that out"
    elif any(storage.is_url(item.report.path) for item, _ in named):
        why = "that would download it again"
    elif whole:
        from shardlens.checks import leaks

        try:
            for place, found in leaks.leaks(whole, [(member, name) for _, member, name in held_out], pool, progress):
                held_out[place][0].more.append(found)
        except TooLong:
            why = "no marks divide them into documents"
    for item, _, _ in held_out if why else ():
        omitted = f"whether its documents are also in the training data: {why}"
        item.report = replace(item.report, not_checked=(*item.report.not_checked, omitted))


def _together(
    checked: Sequence[_Checked], dataset: Dataset, request: Request, published: Publications
) -> list[ShardReport]:
    with storage.unanswered() as unanswered:
        absent = {} if "file-missing" in request.ignore else published.absent(dataset.found.patterns)
        summaries, whole_folder = [item.summary for item in checked], all(entry.listed for entry in dataset.entries)
        between = list(collection.between(summaries))
        between += () if request.is_listed_in_full else collection.gaps(summaries, whole_folder)
    checked[0].report = _without(checked[0].report, unanswered)
    lost = list(_absent_shards(checked, absent))
    lost_stems = {storage.file_name(path).rpartition(".")[0] for path in absent}
    for place, found in between:
        if found.code != "file-missing" or not lost_stems.issuperset(found.evidence["missing"]):  # a gap, explained
            checked[place].more.append(found)
    checked[0].more += [checksums.trouble(listed) for listed in published.lists if listed.trouble]
    weights = discovery.weights([(item.entry, item.tokens) for item in checked])
    reports = [_with_verdict(item.report, item.more, request.ignore) for item in checked]
    return [*(replace(report, weight=weight) for report, weight in zip(reports, weights, strict=True)), *lost]


def check_all(dataset: Dataset, request: Request, pool: Pool, progress: Progress) -> CheckReport:
    entries, published = dataset.entries, _publications(dataset, request.hash_list)
    examining = partial(examine, settings=request.settings, candidates=installed_profiles(), pool=pool)
    checked, skipped, used = [], [], set[str]()
    for number, entry in enumerate(entries):

        def advance(done: int, total: int, number: int = number) -> None:
            progress(number * total + done, len(entries) * total)

        try:
            with storage.unanswered() as unanswered:
                if isinstance(shard := dataset.open(entry), Skipped):
                    skipped.append(shard)
                    continue
                used |= _belonging(shard)
                pool.require_visible(local_paths(shard))
                case, report = _check_one(entry.path, shard, request, published, examining, advance)
            tokens = 0 if entry.is_companion(shard) else shard.tokens or shard.stored_tokens
            summary, member = collection.Summary.of(case), _as_member(case)
            holds_ids = not case.conventions.are_labels and bool(case.errors or case.extent)
            checked.append(_Checked(entry, _without(report, unanswered), summary, tokens, member, holds_ids))
        except ShardlensError as error:
            name = wording.without_secrets(entry.path)
            if isinstance(error, pairs.DataRefused) and discovery.identity(error.index.path) == discovery.identity(
                name
            ):
                report = _of_index_alone(error, request.ignore)
            elif len(entries) == 1:
                raise
            else:
                report = ShardReport.unopened(name, "unreadable", error=error.text)
            checked.append(_Checked(entry, report, collection.Summary(name)))
    used |= {storage.real_place(listed.path) for listed in published.lists if listed.entries}
    skipped += [item for item in dataset.found.skipped if storage.real_place(item.path) not in used]
    if not checked:
        raise dataset.no_shards(skipped)
    _compare_splits(checked, request, pool, progress)
    return CheckReport(tuple(_together(checked, dataset, request, published)), tuple(skipped))
