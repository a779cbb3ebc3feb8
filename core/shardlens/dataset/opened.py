"""A shard together with what a sample says of it: its tokenizer and its marks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from shardlens import formats, storage, tokenizers, wording
from shardlens.dataset import conventions, discovery
from shardlens.dataset.conventions import Conventions
from shardlens.errors import ShardlensError
from shardlens.formats.mmididx import is_labels
from shardlens.shards import sample
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import manifest
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.tokenizers.identification import ranking
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles, profile_of


@lru_cache(maxsize=32)
def _audited(path: str, dtype: Dtype | None, unread: Shard) -> Shard:
    return formats.open_shard(path, dtype)


def cached_shard(path: str, dtype: Dtype | None = None) -> Shard:
    """Reads the index only once for as long as the files keep their sizes and times."""
    return _audited(path, dtype, formats.open_shard(path, dtype, read_index=False))


def shards_at(paths: Sequence[str], dtype: Dtype | None = None) -> list[Shard]:
    """Label shards that a folder holds come with their token shards, not by themselves."""
    found = [(entry, cached_shard(entry.path, dtype)) for entry in discovery.discover(paths)]
    shards = [s for entry, s in found if not entry.is_bystander(s) and not (entry.listed and is_labels(s.path))]
    if not shards:
        raise discovery.no_shards(paths[0])
    return shards


def one_shard(path: str, dtype: Dtype | None = None, whole_index: bool = True) -> Shard:
    entries = discovery.discover([path])
    if len(entries) == 1 and not whole_index:
        shard = formats.open_shard(entries[0].path, dtype, read_index=False)
        if storage.is_url(shard.path) and not shard.defects and shard.byte_at(shard.tokens or 0) == shard.data.size:
            return shard  # its last entry agrees with the data, so spare the download of the whole index
    shards = shards_at([path], dtype)
    if len(shards) > 1:
        raise ShardlensError(
            f"{wording.without_secrets(path)} holds {len(shards):,} shards.",
            f"Name one, such as {shards[0].path}",
        )
    return require_readable(shards[0])


def require_readable(shard: Shard) -> Shard:
    if shard.defects and not shard.stored_tokens:
        raise ShardlensError(shard.defects[-1].message, shard.defects[-1].fix)
    return shard


@dataclass(frozen=True)
class Opened:
    shard: Shard
    profile: Profile | None
    marks: Conventions
    identified: bool  # the tokenizer was not named, but found from the ids

    def tokenizer(self) -> Tokenizer:
        if self.profile is None:
            raise ShardlensError(
                f"No known tokenizer fits the ids of {self.shard.path}.", "Name its tokenizer with -t."
            )
        loaded = self.profile.tokenizer or tokenizers.load(self.profile.name)
        return loaded if self.profile.tokenizer else replace(loaded, roles=self.profile.roles)


def _recorded(shard: Shard) -> Profile | None:
    record = manifest.if_readable(shard.data.name)
    try:
        return profile_of(TokenizerSpec(record.tokenizer), download=False) if record and record.tokenizer else None
    except ShardlensError:
        return None


@lru_cache(maxsize=32)
def observe(shard: Shard, spec: TokenizerSpec | None = None) -> Opened:
    """With no name in the spec, its roles still apply to the tokenizer that is identified."""
    windows = sample.take(shard, 256)
    profile = profile_of(spec) if spec and spec.name else _recorded(shard)
    identified = profile is None
    if profile is None:
        best = ranking.identify(ranking.usable(windows, shard.width), installed_profiles(), False).best
        profile = best.profile if best else None
    if spec and spec.roles and not spec.name and profile:
        profile = profile_of(replace(spec, name=profile.name))
    return Opened(
        shard,
        profile,
        conventions.observe(shard, profile, windows, sample.edges(shard), spec.roles if spec else ()),
        identified,
    )
