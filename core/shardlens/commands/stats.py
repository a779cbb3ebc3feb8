"""`stats`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from shardlens import arguments
from shardlens.analysis import documents, frequencies, lengths
from shardlens.analysis.documents import Documents
from shardlens.analysis.frequencies import Frequencies, TokenCount, TokenShift
from shardlens.analysis.lengths import Distribution, Training
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.lengths import measured_documents
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all, tokenizer_if_any
from shardlens.dataset import passes
from shardlens.dataset.members import Member, with_progress
from shardlens.dataset.passes import no_progress
from shardlens.options import Option, require_positive

__all__ = ["Frequencies", "ShardStats", "Stats", "TokenCount", "stats"]

_MOST_DETAILED = 4  # shards that keep a count for every id, for a chart; of a thousand, that would take gigabytes
_NO_LENGTHS = dict.fromkeys(("min", "median", "max", "mean"))


@dataclass(frozen=True)
class ShardStats:
    """The first three counts are as declared. All else is of what can be read."""

    path: str
    sequences: int | None
    documents: int | None  # as recorded; `document_lengths` goes by the end marks where this is None
    tokens: int | None
    min_id: int | None
    max_id: int | None
    lengths: dict[str, int | float | None]
    document_lengths: dict[str, int | float | None]
    tokenizer: str | None
    distinct_ids: int | None  # None in the total of several tokenizers
    unused_ids: int | None
    bytes_per_token: float | None
    most_frequent: tuple[TokenCount, ...]
    least_frequent: tuple[TokenCount, ...]
    special_tokens: tuple[TokenCount, ...]
    training: Training | None
    readable_tokens: int
    padding_tokens: int
    vocabulary_size: int | None
    document_basis: str  # how the documents were told apart, or why they have no lengths
    frequencies: Frequencies | None = unlisted()
    measured: Documents = unlisted()
    trained_tokens: int | None = None  # None where nothing says which are

    def trained_at(self, seq_len: int, batch_size: int) -> Training:
        return documents.training(self.measured, seq_len, batch_size)

    def never_used(self) -> list[TokenCount]:
        found = self.frequencies
        ids = found.unused(self.vocabulary_size or 0).tolist() if found else []
        return [TokenCount(token, found.text(token), 0, 0.0) for token in ids if found]


@dataclass(frozen=True)
class Stats:
    shards: tuple[ShardStats, ...]
    differences: tuple[TokenShift, ...]  # between two shards of one tokenizer
    notes: tuple[str, ...]
    total: ShardStats | None = None  # of all the shards; `stats` always gives it
    warnings: tuple[str, ...] = ()  # the notes that put the figures in doubt


def _sum(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _summary(
    members: Sequence[Member], found: Frequencies, measured: Sequence[Documents], rows: Distribution, top: int
) -> ShardStats:
    """Of shards of several tokenizers, an id means nothing, so `found` is then empty."""
    shards, order, whole = [member.shard for member in members], found.by_rank, documents.together(measured)
    profile = members[0].profile if _are_alike(members) else None
    size = found.tokenizer.size if found.tokenizer else profile.size if profile else None
    marks = found.tokenizer.specials if found.tokenizer else vars(profile.roles).values() if profile else ()
    pads = Counter[int]()
    for member, own in zip(members, measured, strict=True):
        pads.update({} if member.conventions.pad is None else {member.conventions.pad: own.padding})
    return ShardStats(
        path=shards[0].path,
        sequences=_sum([shard.declared_sequences for shard in shards]),
        documents=_sum([shard.documents for shard in shards]),
        tokens=_sum([shard.tokens for shard in shards]),
        min_id=found.min_id,
        max_id=found.max_id,
        lengths=rows.summary(),
        document_lengths=whole.lengths.summary() if whole.lengths else dict(_NO_LENGTHS),
        tokenizer=profile.label if profile else None,
        distinct_ids=len(order) if _are_alike(members) else None,
        unused_ids=len(found.unused(size)) if size else None,
        bytes_per_token=found.bytes_per_token(pads),
        most_frequent=found.listed(order[:top]),
        least_frequent=found.listed(order[::-1][:top]),
        special_tokens=found.listed(order[np.isin(order, [t for t in marks if t is not None])]),
        training=None,
        readable_tokens=sum(shard.present_tokens for shard in shards),
        padding_tokens=whole.padding,
        vocabulary_size=size,
        document_basis=whole.basis,
        frequencies=found,
        measured=whole,
        trained_tokens=whole.answers.tokens if whole.answers else None,
    )


def _are_alike(members: Sequence[Member]) -> bool:
    return len({member.profile and member.profile.label for member in members}) == 1


@command("stats", "data/train_0 --seq-len 2048 --batch-size 32", "Counting")
def stats(
    paths: arguments.Shards,
    tokenizer: arguments.Tokenizer = None,
    *,
    top: Annotated[int, Option("Tokens in each list.", label="Tokens in each list", suggested=200, advanced=True)] = 20,
    seq_len: Annotated[
        int | None,
        Option("Work out an epoch's steps, and what this length would waste and cut off."),
        Option(label="Sequence length", suggested=2048),
    ] = None,
    batch_size: Annotated[int, Option("Sequences in a step.", url="batch", suggested=32)] = 1,
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Stats:
    """Count tokens and measure lengths, for each shard and in total; with two shards, also how they differ."""
    require_positive(top=top, seq_len=seq_len, batch_size=batch_size)
    dataset, notes, shards = open_all(paths, tokenizer, dtype, eos, column), list[str](), list[ShardStats]()
    members, summed, rows = dataset.readers, frequencies.NOTHING, list[Distribution]()
    with passes.pool(workers) as pool:
        measured = measured_documents(members, dtype, False, pool, passes.stage(progress, 0, 2))
        for (member, own), found in zip(with_progress(members, passes.stage(progress, 1, 2)), measured, strict=True):
            counted = frequencies.count(member, tokenizer_if_any(member, notes), pool, own)
            rows.append(lengths.of_sequences(member.shard))
            shard, summed = _summary([member], counted, [found], rows[-1], top), frequencies.merged(summed, counted)
            shards.append(shard if len(members) <= _MOST_DETAILED else replace(shard, frequencies=None))
    if not _are_alike(members):
        summed = replace(frequencies.NOTHING, min_id=summed.min_id, max_id=summed.max_id)
        notes.append(
            "The shards are not known to be from one tokenizer, so the total has no figures for single tokens."
        )
    total = shards[0]
    if len(shards) > 1:
        total = replace(_summary(members, summed, measured, lengths.together(rows), top), path=str(dataset))
    if seq_len:
        *shards, total = (replace(it, training=it.trained_at(seq_len, batch_size)) for it in (*shards, total))
    pair = [shard.frequencies for shard in shards if shard.frequencies and shard.tokenizer == shards[0].tokenizer]
    shifts = frequencies.shifts(pair[0], pair[1], top) if len(pair) == len(shards) == 2 else ()
    warnings = warnings_on(dataset, dtype)
    notes += [*not_entered(dataset), *(note for member in members for note in member.tuning.notes)]
    notes += (found.basis for found in measured if found.lengths is None)
    return Stats(tuple(shards), shifts, tuple(dict.fromkeys([*warnings, *notes])), total, warnings)
