"""Cut a dataset into segments, and those into parts of whole documents that any worker can read by itself.

Parts depend on the input alone, never on the number of workers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from shardlens.dataset.conventions import TELLING_ROWS, Conventions
from shardlens.dataset.indexed import Indexed, IndexedPart
from shardlens.dataset.members import Member
from shardlens.dataset.streams import LONGEST_DOCUMENT, Stream, StreamPart
from shardlens.errors import ShardlensError
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.shard import Shard
from shardlens.tokenizers.identification.ranking import same_text

Segment = Stream | Indexed
Part = StreamPart | IndexedPart
_TELLING_MARKS = 2  # one run of the end mark may be an empty document


class TooLong(ShardlensError):
    """A document is, for work that needs each in one piece."""


def require_whole(batch: Batch) -> None:
    if batch.is_open or batch.rows.lengths.max(initial=0) > LONGEST_DOCUMENT:
        raise TooLong(
            f"A document is longer than the limit of {LONGEST_DOCUMENT:,} tokens, or the shard has no end marks.",
            phrase("If another id separates its documents, name it with {@eos}."),
        )


def whole_documents(part: Part) -> Batch:
    """For work that needs each document in one piece. What fills up a packed row belongs to none."""
    start, batch = part.located()
    require_whole(batch)
    if isinstance(part, StreamPart):
        batch = part.stream.without_padding(start, batch)
        return batch if batch.rows.lengths.all() else batch.keep_sequences(batch.rows.lengths > 0)
    return batch


def _is_short_piece(short: Member, long: Member) -> bool:
    """Whether a shard of a row or two, which can't show its conventions, has those of a packed neighbour."""
    shard, length, theirs = short.shard, long.shard.row_length, long.conventions
    if not (shard.index and shard.index.count < TELLING_ROWS <= long.shard.boundaries.count and theirs.packed):
        return False
    opens_alike = not theirs.row_bos or theirs.bos in shard.ids(0, 1)
    return shard.index.offset(min(1, shard.index.count)) == length and opens_alike and not short.conventions.padding


def _marks_lead_alike(ours: Conventions, earlier: Sequence[Shard], member: Member) -> bool:
    """A piece of a stream starts in mid-document, or on a mark by chance, so its first id alone proves nothing."""
    if ours.separator_leads == member.conventions.separator_leads:
        return True
    shard = earlier[-1] if member.conventions.separator_leads else member.shard  # the one whose marks would close
    is_closed = ours.separator in shard.ids(shard.readable_tokens - 1, shard.readable_tokens)
    cut_to_size = len(earlier) > 1 and earlier[-2].tokens == earlier[-1].tokens
    return not is_closed or cut_to_size


def _continues(leader: Member, earlier: Sequence[Shard], member: Member) -> bool:
    """Whether a shard goes on with the stream of the earlier ones, whose conventions `leader` has."""
    before = earlier[-1]
    if before.layout.series or member.shard.layout.series:
        return member.shard.layout.follows(before.layout)
    if before.dtype != member.shard.dtype:
        return False
    if _is_short_piece(member, leader) or _is_short_piece(leader, member):
        return True
    ours, theirs = leader.conventions, member.conventions
    return (
        ours.packed
        and theirs.packed
        and (ours.separator, ours.row_bos, ours.row_overlap) == (theirs.separator, theirs.row_bos, theirs.row_overlap)
        and (ours.paired == theirs.paired or min(ours.marks_seen, theirs.marks_seen) < _TELLING_MARKS)
        and not (leader.profile and member.profile and not same_text(leader.profile, member.profile))
        and _marks_lead_alike(ours, earlier, member)
    )


def joined(members: Sequence[Member]) -> list[tuple[Member, list[Shard]]]:
    """Neighbours across which documents run on, each with the one among them whose conventions hold for all."""
    found: list[tuple[Member, list[Shard]]] = []
    for member in members:
        if found and _continues(*found[-1], member):
            leader, shards = found[-1]
            shards.append(member.shard)
            found[-1] = (member if _is_short_piece(leader, member) else leader, shards)
        else:
            found.append((member, [member.shard]))
    return found


def _segments(
    shards: Sequence[Shard], conventions: Conventions, by_index: Callable[[Shard], bool]
) -> Iterator[Segment]:
    def is_streamed(shard: Shard) -> bool:
        return conventions.packed and (shard.index is None or not (by_index(shard) or conventions.separator is None))

    for streamed, group in groupby(shards, is_streamed):
        if streamed:
            yield Stream(tuple(group), conventions)
        else:
            yield from (Indexed(shard, conventions) for shard in group)


def text_segments(
    members: Sequence[Member], by_index: Callable[[Shard], bool] = lambda shard: False, also: Sequence[str] = ()
) -> Iterator[Segment]:
    """For work on the documents' text. Packed rows are joined and cut at their marks, unless `by_index`.

    `also` names columns to read with the ids.
    """
    for leader, shards in joined(members):
        columns = [ATTENTION_MASK] if all(shard.column(ATTENTION_MASK) for shard in shards) else []
        yield from _segments([shard.with_columns([*columns, *also]) for shard in shards], leader.conventions, by_index)


def stored_segments(members: Sequence[Member], view: Callable[[Shard], Shard], keep_rows: bool) -> Iterator[Segment]:
    """For work that keeps every id. `view` picks the columns to read."""
    for leader, shards in joined(members):
        whole = [replace(view(shard), fill=0) for shard in shards]
        yield from _segments(whole, leader.conventions.as_stored(), lambda shard: keep_rows)
