"""Why a count may not be what it seems: the ids are misread, from another tokenizer, or not all there."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from shardlens import wording
from shardlens.checks.case import Case, Settings
from shardlens.checks.misreadings import probed
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.findings import Finding
from shardlens.shards import sample
from shardlens.shards.shard import Shard
from shardlens.storage.memory import remembering
from shardlens.tokenizers.identification import ranking, scores
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles

_JUDGED_WINDOWS = 16


def glanced_at(member: Member, dtype: str | None) -> tuple[Case, list[Finding]]:
    stated = member.stated if member.spec.name else None
    settings = Settings(stated, quick=True, dtype_given=bool(dtype), allows_half=True)
    return probed(member.shard, settings, installed_profiles())


@remembering(32)  # pages ask at every click
def _outcome(member: Member, stated: Profile | None, dtype: str | None) -> tuple[Profile | None, list[Finding]]:
    case, faults = glanced_at(member, dtype)
    return case.profile, faults


def written_with(member: Member, dtype: str | None) -> Profile | None:
    """The stated tokenizer unless the ids refute it, and otherwise the identified one."""
    return _outcome(member, member.stated, dtype)[0]


def _look(member: Member) -> Hashable:
    """Of shards that look alike, one is probed for all: that takes a tenth of a second."""
    shard, profile = member.shard, member.profile
    windows = sample.take(shard, _JUDGED_WINDOWS)
    ids = ranking.usable(windows, shard.width).ids
    fits = profile is not None and len(ids) > 0 and scores.judge(profile, ids).fits
    is_swapped = 2 * sample.inverted(windows.windows, shard.width).sum() > len(windows.starts)
    return shard.layout.name, shard.dtype, profile, fits, is_swapped, shard.extra_bytes > 0, shard.extra_bytes < 0


def _troubles(dataset: Dataset, dtype: str | None) -> Iterator[tuple[str, Shard, str]]:
    examples: dict[Hashable, Member] = {}
    for member in dataset.members:
        shard = member.shard
        if shard.withheld:
            yield "withheld", shard, shard.withheld
        elif not shard.is_whole:
            yield "damaged", shard, f"{shard.path} is damaged, so only what can be read is counted."
        example = examples.setdefault(_look(member) if len(dataset.members) > 1 else None, member)
        yield from ((found.code, shard, found.message) for found in _outcome(example, example.stated, dtype)[1])


def warnings_on(dataset: Dataset, dtype: str | None) -> tuple[str, ...]:
    """Each cause is told once, of the first shard that has it."""
    by_cause: dict[str, list[tuple[Shard, str]]] = defaultdict(list)
    for cause, shard, message in _troubles(dataset, dtype):
        by_cause[cause].append((shard, message))
    warnings = []
    for (shard, message), *others in by_cause.values():
        likewise = f" The same seems to hold for {wording.count(len(others), 'more shard')}." if others else ""
        warnings.append(message + f"{likewise} " + shard.see_why)
    return (*warnings, *dataset.left_out)


def not_entered(dataset: Dataset) -> list[str]:
    folders = [item.path for item in dataset.skipped if item.is_folder and not item.may_hold_ids]
    counted = wording.count(len(folders), "subfolder")
    return [f"Skipped {counted}, such as {it}. To include them, end the path in /**" for it in folders[:1]]
