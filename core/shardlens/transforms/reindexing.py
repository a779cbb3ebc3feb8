"""The sequences of a shard under repair: its index's as far as that can be trusted, else those of its marks."""

from dataclasses import replace

import numpy as np

from shardlens.checks import foreign_index, framing, likely_marks
from shardlens.checks.case import Case
from shardlens.dataset import parts, turns
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.streams import Stream
from shardlens.errors import ShardlensError
from shardlens.shards.boundaries import Rows
from shardlens.shards.ragged import true_runs
from shardlens.shards.shard import Shard

_DOUBLED_SHARE = 0.7  # of a mark's runs; empty documents make a few
_COMPARED_SEQUENCES, _COMPARED_TOKENS = 256, 1 << 20  # of a cut index, against the marks


def _without_index(shard: Shard) -> Shard:
    return replace(
        shard,
        index=None,
        document_starts=None,
        modes=None,
        row_length=None,
        table=shard.table and shard.table.with_fields(()),  # they go with the old rows
    )


def _by_outermost_marks(case: Case) -> Conventions:
    """BOS opens a document once, where the end mark may also close each turn. Either may come twice."""
    found, ids = case.conventions.as_stored(), case.sample.ids
    opens_with_bos = found.bos not in (None, found.eos) and found.bos in case.shard.ids(0, 1)
    if opens_with_bos and not case.conventions.row_bos and (np.sum(ids == found.bos) > 1 or found.eos not in ids):
        found = replace(found, separator=found.bos, separator_leads=True)
    elif found.paired and found.separator not in case.shard.ids(0, 1):  # then the second of the two is no BOS
        found = replace(found, paired=False)
    lengths = np.diff(true_runs(ids == found.separator))
    return replace(found, doubled=not found.paired and len(lengths) > 0 and np.mean(lengths == 2) >= _DOUBLED_SHARE)


def _why_marks_fail(case: Case, conventions: Conventions) -> str | None:
    if framing.pad_among(case.unclaimed_windows(case.sample).ids, case.profile, conventions.eos) is not None:
        return "its rows are padded, so the marks don't show where they end"
    if conventions.separator is None or conventions.separator not in case.sample.ids:
        return "no end marks were found among its ids"
    if "eos" in dict(case.settings.roles):
        return None
    if turns.marks_divide_turns(case.sample.ids, conventions.separator):
        return "its marks end the turns of conversations, so they don't show where a conversation ends"
    if foreign_index.has_several_marks_each(case):
        return "the old one has fewer sequences than there are marks, so those may divide the turns of conversations"
    return None


def _agrees_with_index(stream: Stream, shard: Shard) -> bool:
    offsets = shard.boundaries.offsets(0, min(shard.readable_sequences, _COMPARED_SEQUENCES))
    offsets = np.unique(offsets[offsets <= _COMPARED_TOKENS])
    return np.array_equal(stream.cuts(0, int(offsets[-1])), offsets[1:])


def _rows_go_on(shard: Shard) -> bool:
    """Past a cut in the index. The first rows may be equally long because they were padded as one batch."""
    length, declared = shard.row_length or 1, shard.declared_sequences or 0
    if declared > shard.boundaries.count:
        return -(-shard.stored_tokens // length) == declared
    return shard.stored_tokens % length == 0


def _in_rows(shard: Shard, length: int, conventions: Conventions) -> list[parts.Segment]:
    rows = Rows(shard.stored_tokens // length, length)
    return [Indexed(replace(shard, index=rows, document_starts=None, row_length=length), conventions)]


def by_documents(case: Case) -> list[parts.Segment]:
    """Packed rows, or ids with no index, cut at the marks."""
    return [Stream((_without_index(case.shard),), case.conventions.as_stored())]


def _around_damage(case: Case, notes: list[str]) -> list[parts.Segment]:
    """Ids that never had an index. To drop less than a whole document would join two, so even a guessed mark helps."""
    conventions = _by_outermost_marks(case) if case.errors or case.claims else case.conventions.as_stored()
    if (case.claims or case.has("bin-truncated")) and conventions.separator not in case.sample.ids:
        if mark := likely_marks.best(case):
            token, leads = mark.id, mark.leads
            notes.append(f"No end mark is known, so id {token} is taken to divide the documents. If not, give --eos.")
            conventions = Conventions(None if leads else token, separator=token, separator_leads=leads)
        elif case.claims:
            notes.append("No end mark was found, so the ids on both sides of what is dropped are joined.")
    return [Stream((_without_index(case.shard),), conventions)]


def segments(case: Case, row_length: int | None, notes: list[str]) -> list[parts.Segment]:
    shard, stored = case.shard, case.conventions.as_stored()
    if row_length and shard.index is not None and shard.tokens is not None:
        raise ShardlensError(f"{shard.path} has an index that says where its rows end.", "Leave --row-length out.")
    if length := row_length or (shard.row_length if shard.tokens is None and _rows_go_on(shard) else None):
        notes.append(f"Continue the index in rows of {length:,}.")
        return _in_rows(shard, length, stored)
    if shard.tokens is not None:
        return _around_damage(case, notes) if shard.index is None else [Indexed(shard, stored)]
    conventions = _by_outermost_marks(case)
    stream, trusted = Stream((_without_index(shard),), conventions), [Indexed(shard, stored)] if shard.index else []
    why = _why_marks_fail(case, conventions)
    if not why and trusted and not _agrees_with_index(stream, shard):
        why = "its sequences don't end at the marks"
    if not why:
        notes.append(f"Rebuild the index from the end marks (id {conventions.separator}).")
        return [*trusted, stream]
    if trusted and shard.readable_sequences and (case.frame or case.settings.trust_index):  # no size vouches for them
        notes.append(f"Keep only the sequences that the index still describes: {why}.")
        return [*trusted]
    raise ShardlensError(
        f"The index of {case.declared.path} can't be rebuilt: {why}.",
        "Copy the index again. Or give the length of its rows with --row-length, or its end mark with --eos."
        + (" To keep what is left of the index, unproven, add --trust-index." if trusted else ""),
    )
