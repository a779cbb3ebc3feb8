"""What a check's probe says of a shard that is only to be read: figures mean nothing if the ids are misread."""

from collections.abc import Sequence

from shardlens.checks import probe
from shardlens.checks.case import Case, Settings
from shardlens.findings import Finding
from shardlens.shards.shard import Shard
from shardlens.tokenizers.identification.profiles import Profile


def probed(shard: Shard, settings: Settings, candidates: Sequence[Profile]) -> tuple[Case, list[Finding]]:
    """With the errors that only the ids show, such as another width, byte order or tokenizer."""
    case = probe.as_written(probe.open_case(shard, settings, candidates))
    return case, [found for found in case.errors if not shard.has_defect(found.code)]
