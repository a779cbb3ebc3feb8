"""Check one shard or many."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from shardlens import formats, storage
from shardlens.checks import advice
from shardlens.checks.report import CheckReport, ShardReport
from shardlens.checks.together import checksums, collection, held_out, sharing
from shardlens.checks.together.one_shard import Checked, Opened, Request, check_one, failed, without_unanswered
from shardlens.checks.together.publications import Publications
from shardlens.dataset import discovery
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.passes import Pool, Progress
from shardlens.dataset.skipping import Skipped
from shardlens.errors import ShardlensError, Unfetched
from shardlens.findings import Finding, by_severity, verdict
from shardlens.formats import pairs
from shardlens.shards.shard import Shard
from shardlens.storage import manifest
from shardlens.storage.hash_lists import HashList
from shardlens.tokenizers.identification.profiles import installed_profiles


def _with_verdict(report: ShardReport, more: Sequence[Finding], ignore: Collection[str]) -> ShardReport:
    if report.error:
        return report
    codes = {found.code for found in report.findings}
    new = (found for found in more if found.code not in codes or found.code == "file-missing")
    kept = advice.in_order(by_severity(found for found in (*report.findings, *new) if found.code not in ignore))
    return replace(report, findings=kept, verdict=verdict(kept))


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
    published = Publications(stated, [entry.path for entry in dataset.opener.entries])
    if stated and not any(map(published.states, _file_names(dataset.opener.entries))):
        example = "/".join(stated.entries[0].parts)
        raise ShardlensError(
            f"{stated.path} has no hash for any file of {dataset}; it lists others, such as {example}.",
            "Give the list that was published with these files, and keep their names.",
        )
    return published


def _absent_shards(checked: Sequence[Checked], absent: dict[str, str]) -> Iterator[ShardReport]:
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


def _together(
    checked: Sequence[Checked], dataset: Dataset, request: Request, published: Publications
) -> list[ShardReport]:
    with storage.unanswered() as unanswered:
        absent = {} if "file-missing" in request.ignore else published.absent(dataset.opener.found.patterns)
        summaries, whole_folder = (
            [item.summary for item in checked],
            all(entry.listed for entry in dataset.opener.entries),
        )
        between = list(collection.between(summaries))
        between += () if request.is_listed_in_full else collection.gaps(summaries, whole_folder)
    checked[0].report = without_unanswered(checked[0].report, unanswered)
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
    entries, published = dataset.opener.entries, _publications(dataset, request.hash_list)
    request = replace(request, candidates=installed_profiles())
    results, skipped, used = dict[int, Checked](), list[Skipped](), set[str]()

    def advance(done: int, total: int) -> None:
        progress((len(results) + len(skipped)) * total + done, len(entries) * total)

    def opened() -> Iterator[Opened]:
        for number, entry in enumerate(entries):
            try:
                with storage.unanswered() as unanswered:
                    if isinstance(shard := dataset.opener.open(entry), Skipped):
                        skipped.append(shard)
                        continue
                    used.update(_belonging(shard))
                    hashes = {file: published.hashes_of(file) for file in shard.files}
            except ShardlensError as error:
                results[number] = failed(entry, error, request, len(entries) == 1)
            else:
                yield Opened(number, entry, shard, hashes, unanswered)

    def here(one: Opened, request: Request) -> Checked:
        try:
            return check_one(one, request, pool, advance)
        except ShardlensError as error:
            return failed(one.entry, error, request, len(entries) == 1)

    sharing.check_each(opened(), len(entries), request, pool, here, results, advance)
    used |= {storage.real_place(listed.path) for listed in published.lists if listed.entries}
    skipped += [item for item in dataset.opener.found.skipped if storage.real_place(item.path) not in used]
    if not (checked := [results[number] for number in sorted(results)]):
        raise dataset.opener.no_shards(skipped)
    held_out.compare_splits(checked, request, pool, progress)
    return CheckReport(tuple(_together(checked, dataset, request, published)), tuple(skipped))
