"""What a check's probe says of a shard that is only to be read: figures mean nothing if the ids are misread."""

from collections.abc import Hashable, Iterator, Sequence

from shardlens.checks.case import Case, Settings
from shardlens.checks.probing import probe
from shardlens.dataset.members import Member
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.shards import sample
from shardlens.shards.shard import Shard
from shardlens.storage.memory import remembering
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles

_JUDGED_WINDOWS = 16


def probed(shard: Shard, settings: Settings, candidates: Sequence[Profile]) -> tuple[Case, list[Finding]]:
    """With the errors that only the ids show, such as another width, byte order or tokenizer."""
    case = probe.as_written(probe.open_case(shard, settings, candidates))
    return case, [found for found in case.errors if not shard.has_defect(found.code)]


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
    ids = windows.usable().ids
    fits = profile is not None and len(ids) > 0 and scores.judge(profile, ids).fits
    is_swapped = 2 * windows.is_inverted.sum() > len(windows.starts)
    return shard.layout.name, shard.dtype, profile, fits, is_swapped, shard.extra_bytes > 0, shard.extra_bytes < 0


def faults_of(members: Sequence[Member], dtype: str | None) -> Iterator[tuple[Member, list[Finding]]]:
    examples: dict[Hashable, Member] = {}
    for member in members:
        example = examples.setdefault(_look(member) if len(members) > 1 else None, member)
        yield member, _outcome(example, example.stated, dtype)[1]


def require_read_right(members: Sequence[Member], dtype: str | None) -> None:
    """For a verdict on the text, since in misread ids nothing would be found."""
    for member, faults in faults_of(members, dtype):
        if faults:
            shard, (fault, *_) = member.shard, faults
            raise ShardlensError(f"{shard.path} is misread ({fault.code}): " + fault.message, shard.see_why)
