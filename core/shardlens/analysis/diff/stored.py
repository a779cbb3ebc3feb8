"""Compare two datasets as they are stored, which takes neither their marks nor their tokenizers."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import xxhash

from shardlens.analysis import fingerprints
from shardlens.dataset.corpus import common_dtype
from shardlens.dataset.members import Member, with_progress
from shardlens.dataset.passes import Pass, Pool, Progress, Span, spans, stage
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.rows import Rows
from shardlens.dataset.tuning.scheme import LossColumn, Scheme
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype, Shard, widened

_PART_TOKENS = 1 << 22


@frozen
class Stored:
    same_ids: bool = False  # in the same order, however they are cut into rows
    same_rows: bool = False
    same_loss: bool | None = None  # None where the two don't say it alike


def _rows(members: Sequence[Member]) -> str:
    digest = xxhash.xxh3_128()
    for index in (member.shard.index for member in members):
        for _, offsets in index.chunks() if index else ():
            digest.update(np.diff(offsets).astype(np.int64).data)
    return digest.hexdigest()


def _read(shard: Shard, sentinel: int | None, loss: Sequence[LossColumn], dtype: Dtype, span: Span) -> list[Array]:
    masks = [it.allows(column.read(*span)) for it in loss if (column := shard.column(it.name))]
    is_even = masks and all(len(mask) == span.size for mask in masks)
    return [widened(shard.ids(*span), dtype, sentinel), reduce(np.logical_and, masks) if is_even else np.zeros(0, bool)]


def _digests(members: Sequence[Member], dtype: Dtype, pool: Pool, progress: Progress) -> list[str]:
    """Of the ids, and of which are trained."""

    def merge(digests: list[xxhash.xxh3_128], found: list[Array]) -> list[xxhash.xxh3_128]:
        for digest, values in zip(digests, found, strict=True):
            digest.update(values.data)
        return digests

    digests = [xxhash.xxh3_128(), xxhash.xxh3_128()]
    for member, own in with_progress(members, progress):
        shard = member.shard
        sentinel = None if shard.dtype == dtype else member.conventions.sentinel
        work = partial(_read, shard, sentinel, Scheme.named_in(shard).loss, dtype)
        Pass(work, merge, digests).run(spans(shard.readable_tokens, _PART_TOKENS), shard.readable_tokens, pool, own)
    return [digest.hexdigest() for digest in digests]


def _row_sum(dtype: Dtype, with_loss: bool, member: Member, rows: Rows) -> int:
    batch = rows.read(scheme := Scheme.named_in(member.shard).for_documents() if with_loss else Scheme())
    ids = widened(batch.ids, dtype, member.conventions.sentinel)
    hashes = fingerprints.short(fingerprints.rows_of(Ragged(ids, batch.offsets)))
    if with_loss:
        counted = Ragged(Examples(batch, scheme).counted, batch.offsets)
        hashes = fingerprints.short(
            map(bytes, np.column_stack([hashes, fingerprints.short(fingerprints.rows_of(counted))]))
        )
    return int(hashes.sum())


def have_same_rows(a: Sequence[Member], b: Sequence[Member], pool: Pool) -> bool:
    """In any order, unless a table groups them. A sum of their hashes tells, and takes no memory."""
    shards, sums = [member.shard for member in (*a, *b)], set[int]()
    sizes = {
        (sum(it.shard.boundaries.count for it in side), sum(it.shard.readable_tokens for it in side)) for side in (a, b)
    }
    are_units = (it.index and it.documents in (None, it.index.count) and it.longest <= _PART_TOKENS for it in shards)
    if len(sizes) > 1 or not all(are_units):
        return False
    work = partial(_row_sum, common_dtype(shards), have_loss([*a, *b]))
    for side in (a, b):
        parts = ((it, span) for it in side for span in spans(it.shard.readable_tokens, _PART_TOKENS))
        sums.add(
            sum(pool.ordered(partial(work, it, Rows.ending_in(it.shard, *span)) for it, span in parts)) % (1 << 64)
        )
    return len(sums) == 1


def have_loss(members: Sequence[Member]) -> bool:
    return all(Scheme.named_in(member.shard).loss for member in members)


def compare(a: Sequence[Member], b: Sequence[Member], pool: Pool, progress: Progress) -> Stored:
    if len({sum(member.shard.readable_tokens for member in side) for side in (a, b)}) > 1:
        return Stored()
    dtype = common_dtype([member.shard for member in (*a, *b)])
    (ids, loss), (other_ids, other_loss) = (
        _digests(it, dtype, pool, stage(progress, n, 2)) for n, it in enumerate((a, b))
    )
    shifts = {Scheme.named_in(member.shard).is_shifted for member in (*a, *b)}
    same_loss = loss == other_loss if have_loss([*a, *b]) and len(shifts) == 1 else None
    return Stored(ids == other_ids, ids == other_ids and _rows(a) == _rows(b), same_loss)
