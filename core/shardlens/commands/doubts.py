"""Why a count may not be what it seems: the ids are misread, from another tokenizer, or not all there."""

from collections import defaultdict
from collections.abc import Iterator

from shardlens import wording
from shardlens.checks.misreadings import faults_of
from shardlens.dataset.dataset import Dataset
from shardlens.shards.shard import Shard


def _troubles(dataset: Dataset, dtype: str | None) -> Iterator[tuple[str, Shard, str]]:
    for member, faults in faults_of(dataset.members, dtype):
        shard = member.shard
        if shard.withheld:
            yield "withheld", shard, shard.withheld
        elif not shard.is_whole:
            yield "damaged", shard, f"{shard.path} is damaged, so only what can be read is counted."
        yield from ((found.code, shard, found.message) for found in faults)


def warnings_on(dataset: Dataset, dtype: str | None) -> tuple[str, ...]:
    """Each cause is told once, of the first shard that has it."""
    by_cause: dict[str, list[tuple[Shard, str]]] = defaultdict(list)
    for cause, shard, message in _troubles(dataset, dtype):
        by_cause[cause].append((shard, message))
    warnings = []
    for (shard, message), *others in by_cause.values():
        likewise = f" The same seems to hold for {wording.count(len(others), 'more shard')}." if others else ""
        warnings.append(message + f"{likewise} " + shard.see_why)
    return (*warnings, *dataset.opener.left_out)


def not_entered(dataset: Dataset) -> list[str]:
    folders = [item.path for item in dataset.opener.skipped if item.is_folder and not item.may_hold_ids]
    counted = wording.count(len(folders), "subfolder")
    return [f"Skipped {counted}, such as {it}. To include them, end the path in /**" for it in folders[:1]]
