"""An index is lost, cut or another file's: what can stand in for it?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.evidence import framing, likely_marks
from shardlens.checks.evidence.frames import LONG_PAD_RUN
from shardlens.checks.probing import foreign_index
from shardlens.dataset import turns
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.streams import Stream
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, true_runs
from shardlens.shards.shard import Shard

_DOUBLED_SHARE = 0.7  # of a mark's runs; empty documents make a few
_COMPARED_SEQUENCES, _COMPARED_TOKENS = 256, 1 << 20  # of a cut index, against the marks
_FEWEST_PADDED = 4  # rows, whose padding may be equally far apart by chance
_ONLY_ROWS = phrase("the length of its rows with {@row_length}")


class Obstacle(NamedTuple):
    why: str
    cure: str = _ONLY_ROWS + phrase(", or its end mark with {@eos}")


class Remedy(NamedTuple):
    """An option for repair that the ids suggest, and that only the user can confirm."""

    option: str
    value: int
    condition: str


def without_index(shard: Shard) -> Shard:
    return replace(
        shard,
        index=None,
        document_starts=None,
        modes=None,
        row_length=None,
        table=shard.table and shard.table.with_fields(()),  # they go with the old rows
    )


def by_outermost_marks(case: Case) -> Conventions:
    """BOS opens a document once, where the end mark may also close each turn. Either may come twice."""
    found, ids = case.conventions.as_stored(), case.sample.ids
    opens_with_bos = found.bos not in (None, found.eos) and found.bos in case.shard.ids(0, 1)
    if opens_with_bos and not case.conventions.row_bos and (np.sum(ids == found.bos) > 1 or found.eos not in ids):
        found = replace(found, separator=found.bos, separator_leads=True)
    elif found.paired and found.separator not in case.shard.ids(0, 1):  # then the second of the two is no BOS
        found = replace(found, paired=False)
    lengths = np.diff(true_runs(ids == found.separator))
    return replace(found, doubled=not found.paired and len(lengths) > 0 and np.mean(lengths == 2) >= _DOUBLED_SHARE)


def _pad(case: Case, eos: int | None) -> int | None:
    return framing.pad_among(case.unclaimed_windows(case.sample).ids, case.profile, eos)


def _agrees_with_index(stream: Stream, shard: Shard) -> bool:
    offsets = shard.boundaries.offsets(0, min(shard.readable_sequences, _COMPARED_SEQUENCES))
    offsets = np.unique(offsets[offsets <= _COMPARED_TOKENS])
    return np.array_equal(stream.cuts(0, int(offsets[-1])), offsets[1:])


def why_marks_fail(case: Case, conventions: Conventions) -> Obstacle | None:
    if _pad(case, conventions.eos) is not None:
        return Obstacle("its rows are padded, so the marks don't show where they end", _ONLY_ROWS)
    if conventions.separator is None or conventions.separator not in case.sample.ids:
        return Obstacle("no end marks were found among its ids")
    shard, is_guessed = case.shard, "eos" not in dict(case.settings.roles)
    if is_guessed and turns.marks_divide_turns(case.sample.ids, conventions.separator):
        return Obstacle("its marks end the turns of conversations, so they don't show where a conversation ends")
    if is_guessed and foreign_index.has_several_marks_each(case):
        why = "the old one has fewer sequences than there are marks, so those may divide the turns of conversations"
        return Obstacle(why)
    if shard.index and not _agrees_with_index(Stream((without_index(shard),), conventions), shard):
        return Obstacle("its sequences don't end at the marks")
    return None


def rows_go_on(shard: Shard) -> bool:
    """Past a cut in the index. The first rows may be equally long because they were padded as one batch."""
    length, declared = shard.row_length, shard.declared_sequences or 0
    if shard.tokens is not None or not length:
        return False
    if declared > shard.boundaries.count:
        return -(-shard.stored_tokens // length) == declared
    return shard.stored_tokens % length == 0


def has_a_sound_part(case: Case) -> bool:
    """No size vouches for what is left of the index, so a frame or the user must."""
    return bool(case.shard.index and case.shard.readable_sequences and (case.frame or case.settings.trust_index))


def obstacle(case: Case) -> Obstacle | None:
    """What makes a repair without further options refuse."""
    shard = case.shard
    if shard.tokens is not None or rows_go_on(shard) or has_a_sound_part(case):
        return None
    return why_marks_fail(case, by_outermost_marks(case))


def _runs_of_padding(case: Case, pad: int, start: int) -> Array:
    ids = case.shard.ids(start, start + _COMPARED_TOKENS)
    runs = true_runs(ids == pad)
    runs = runs[(np.diff(runs).ravel() >= LONG_PAD_RUN) & (runs[:, 0] > 0) & (runs[:, 1] < len(ids))] + start
    return np.asarray(runs[~case.claimed(runs[:, 0], np.diff(runs).ravel())])


def _padded_length(case: Case, pad: int) -> int | None:
    """Padding starts or stops with its row, or an id further where the neighbour's mark is the same id.

    It must do so at both ends of the file, or the rows have moved.
    """
    starts = {0, max(case.shard.stored_tokens - _COMPARED_TOKENS, 0)}
    runs = np.unique(np.concatenate([_runs_of_padding(case, pad, start) for start in starts]), axis=0)
    for edges in (runs[:, 1], runs[:, 0]) if len(runs) >= _FEWEST_PADDED else ():
        for length in (np.diff(edges).min() + np.arange(3)).tolist():
            offsets = (edges + 1) % length - 1
            is_in_step = offsets.max() <= 1 and np.ptp(offsets) <= 1 and np.diff(runs).max() <= length
            if is_in_step and (len(runs) >= 2 * _FEWEST_PADDED or case.shard.stored_tokens % length == 0):
                return int(length)
    return None


def likely_remedy(case: Case) -> Remedy | None:
    mark = None if case.conventions.separator in case.sample.ids else likely_marks.best(case)
    if (pad := _pad(case, mark.id if mark else case.conventions.eos)) is not None:
        if (length := _padded_length(case, pad)) is None:
            return None
        condition = f"its rows have {length:,} ids of {case.shard.dtype.name}, as the padding suggests"
        return Remedy("row_length", length, condition)
    if mark is None or mark.leads or turns.marks_divide_turns(case.sample.ids, mark.id):
        return None
    return Remedy("eos", mark.id, f"id {mark.id} ends its documents, as it seems to")
