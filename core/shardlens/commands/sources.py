"""Several shards as the source of one pass, for `stats` and `search`."""

from collections.abc import Sequence

from shardlens import tokenizers
from shardlens.arguments import PathLike, Paths, as_dtype, as_list, as_name
from shardlens.dataset import opened
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Progress
from shardlens.errors import ShardlensError
from shardlens.tokenizers import Tokenizer


def open_all(paths: Paths, tokenizer: PathLike | None, dtype: str | None, eos: int | str | None = None) -> list[Opened]:
    spec = tokenizers.spec_of(as_name(tokenizer), eos=eos)
    return [
        opened.observe(opened.require_readable(shard), spec)
        for shard in opened.shards_at(as_list(paths), as_dtype(dtype))
    ]


def overall(sources: Sequence[Opened], number: int, progress: Progress) -> Progress:
    sizes = [source.shard.readable_tokens for source in sources]
    return lambda done, total: progress(sum(sizes[:number]) + done, sum(sizes))


def tokenizer_if_any(source: Opened, notes: list[str]) -> Tokenizer | None:
    if source.identified and source.profile:
        notes.append(f"Using {source.profile.name}, identified from the ids.")
    if source.shard.readable_tokens != source.shard.tokens:
        notes.append(
            f"{source.shard.path} is damaged, so only what can be read is counted. See why with shardlens check."
        )
    try:
        return source.tokenizer()
    except ShardlensError as error:
        notes.append(f"{error} Ids are shown without their text.")
        return None
