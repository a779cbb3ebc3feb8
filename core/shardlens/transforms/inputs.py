"""Shards as the input of a conversion: checked first, and grouped by output."""

from collections.abc import Sequence
from pathlib import Path

from shardlens import storage
from shardlens.checks.case import Case, Settings
from shardlens.checks.examination import examine
from shardlens.checks.run import local_paths
from shardlens.dataset import opened
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import installed_profiles
from shardlens.transforms import plan


def examined(shard: Shard, pool: Pool, settings: Settings) -> Case:
    pool.require_visible(local_paths(shard))
    return examine(shard, settings, installed_profiles(), pool)


def healthy(shard: Shard, spec: TokenizerSpec | None, pool: Pool, force: bool, quick: bool) -> Opened:
    """A remote shard gets the quick check, since a full one would download it twice."""
    fingerprint.load_all_soon()
    source = opened.observe(opened.require_readable(shard), spec)
    if not force:
        stated = source.profile if spec and spec.name else None
        case = examined(shard, pool, Settings(stated, quick=quick or storage.is_url(shard.path)))
        if errors := [found for found in case.findings if found.severity == "error"]:
            raise ShardlensError(
                f"{shard.path} is broken ({errors[0].code}): {errors[0].message}",
                f"{errors[0].fix}\nTo use it as it is, add --force.",
            )
    return source


def files_of(shards: Sequence[Shard]) -> list[Source]:
    return [file for shard in shards for file in shard.files]


def by_output(shards: Sequence[Opened], output: str) -> list[tuple[Path, str, list[Opened]]]:
    """One stream for a prefix; for a folder, one output for each input, under its own name."""
    if not plan.is_folder(output):
        return [(*plan.prefix(output), list(shards))]
    names = [source.shard.stem for source in shards]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ShardlensError(
            f"Two inputs are called {twice}, so their outputs in {output} would collide.",
            "Convert them in separate runs.",
        )
    return [(plan.local_path(output), source.shard.stem, [source]) for source in shards]
