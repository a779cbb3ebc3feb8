"""`stats`, and the length distributions."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from shardlens import arguments
from shardlens.analysis import frequencies, lengths
from shardlens.analysis.frequencies import Frequencies, TokenCount, TokenShift
from shardlens.analysis.lengths import Distribution, Training, bin_edges, training
from shardlens.arguments import Paths
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all, overall, tokenizer_if_any
from shardlens.dataset import passes
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.errors import system_errors
from shardlens.options import Option
from shardlens.transforms.plan import require_positive

__all__ = [
    "Distribution",
    "ShardStats",
    "Stats",
    "TokenCount",
    "bin_edges",
    "length_distributions",
    "stats",
    "training",
]


@dataclass(frozen=True)
class ShardStats:
    path: str
    sequences: int | None
    documents: int | None  # as recorded; `document_lengths` goes by the end marks where this is None
    tokens: int | None
    min_id: int | None
    max_id: int | None
    lengths: dict[str, int | float | None]
    document_lengths: dict[str, int | float | None]
    tokenizer: str | None
    distinct_ids: int
    unused_ids: int | None
    bytes_per_token: float | None
    most_frequent: tuple[TokenCount, ...]
    least_frequent: tuple[TokenCount, ...]
    special_tokens: tuple[TokenCount, ...]
    training: Training | None
    frequencies: Frequencies = unlisted()
    document_distribution: Distribution = unlisted()


@dataclass(frozen=True)
class Stats:
    shards: tuple[ShardStats, ...]
    differences: tuple[TokenShift, ...]  # between two shards of one tokenizer
    notes: tuple[str, ...]


def _shard_stats(source: Opened, top: int, pool: Pool, progress: Progress, notes: list[str]) -> ShardStats:
    shard, profile = source.shard, source.profile
    found = frequencies.count(shard, source.marks.sentinel, tokenizer_if_any(source, notes), pool, progress)
    documents, order = lengths.of_documents(shard, source.marks, sampled=False), found.by_rank
    roles = vars(profile.roles).values() if profile else ()
    marks = found.tokenizer.specials if found.tokenizer else roles
    return ShardStats(
        path=shard.path,
        sequences=shard.declared_sequences,
        documents=shard.documents,
        tokens=shard.tokens,
        min_id=found.min_id,
        max_id=found.max_id,
        lengths=lengths.of_sequences(shard).summary(),
        document_lengths=documents.summary(),
        tokenizer=profile.label if profile else None,
        distinct_ids=len(order),
        unused_ids=len(found.unused(profile.size)) if profile else None,
        bytes_per_token=found.bytes_per_token(),
        most_frequent=found.listed(order[:top]),
        least_frequent=found.listed(order[::-1][:top]),
        special_tokens=found.listed(order[np.isin(order, [t for t in marks if t is not None])]),
        training=None,
        frequencies=found,
        document_distribution=documents,
    )


@command("stats", "data/train_0 --seq-len 2048 --batch-size 32", "Counting")
def stats(
    paths: arguments.Shards,
    tokenizer: arguments.Tokenizer = None,
    *,
    top: Annotated[int, Option("Tokens in each list.")] = 20,
    seq_len: Annotated[int | None, Option("Work out an epoch's steps and waste for this length.")] = None,
    batch_size: Annotated[int, Option("Sequences in a step.")] = 1,
    eos: arguments.Eos = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Stats:
    """Count tokens and measure lengths; with two shards, also how they differ."""
    require_positive(top=top, seq_len=seq_len, batch_size=batch_size)
    sources, notes = open_all(paths, tokenizer, dtype, eos), list[str]()
    with passes.pool(workers) as pool:
        shards = [_shard_stats(s, top, pool, overall(sources, n, progress), notes) for n, s in enumerate(sources)]
    if seq_len:
        shards = [replace(s, training=training(s.document_distribution, seq_len, batch_size)) for s in shards]
    comparable = len(shards) == 2 and shards[0].tokenizer == shards[1].tokenizer
    shifts = frequencies.shifts(shards[0].frequencies, shards[1].frequencies, top) if comparable else ()
    return Stats(tuple(shards), shifts, tuple(dict.fromkeys(notes)))


@dataclass(frozen=True)
class ShardLengths:
    path: str
    row_length: int | None
    distribution: Distribution


@system_errors()
def length_distributions(
    paths: Paths, of: str, sampled: bool = True, progress: Progress = no_progress
) -> list[ShardLengths]:
    """Of "sequences" or "documents". Documents that only end marks delimit are sampled unless told otherwise."""
    found = []
    for source in open_all(paths, None, None):
        shard, marks = source.shard, source.marks
        distribution = (
            lengths.of_sequences(shard) if of == "sequences" else lengths.of_documents(shard, marks, sampled, progress)
        )
        found.append(ShardLengths(shard.path, shard.row_length, distribution))
    return found
