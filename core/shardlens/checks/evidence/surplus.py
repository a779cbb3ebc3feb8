"""A file is longer than its index says, and no mark shows where the extra bytes are. Do they show it themselves?"""

import re

import numpy as np

from shardlens.checks.case import Case
from shardlens.dataset.passes import Span
from shardlens.shards.ragged import Array, frequency, true_runs
from shardlens.shards.shard import LARGEST_VOCABULARY

_COMPARED_IDS, _FEWEST_IDS, _FEWEST_BYTES = 32, 4, 16  # on each side of the declared end
_FAMILIAR, _FOREIGN, _CHANCE = 0.45, 0.75, 1e-5  # shares of ids that the sample has and lacks; and a probability
_TEXT = re.compile(rb"[ -~\t\r\n]{8}|[ -~\t\r]*\n$|[ -~]{4,}$")  # a server's message, or an editor's last newline
_RARE = 0.02  # a share of all ids; the last id of sound data is seldom such a one
_FEW_BYTES = 8  # more could hold whole ids, which may have been added anywhere


def _are_foreign(case: Case, ids: Array, before: Array) -> bool:
    """Whether the sample lacks so many of these ids that they are hardly from the same data, as those before are."""
    tokens, counts = np.unique(case.sample.ids, return_counts=True)
    if np.isin(before, tokens[counts > 1]).mean() < _FAMILIAR:
        return False
    unseen, novelty = np.isin(ids, tokens, invert=True), np.sum(counts == 1) / counts.sum()  # Good and Turing's rate
    limit = case.profile.largest_size if case.profile else LARGEST_VOCABULARY
    if not len(ids) or np.any(unseen & ((ids < 0) | (ids >= limit))):
        return True
    return bool(unseen.mean() >= _FOREIGN and novelty ** len(np.unique(ids[unseen])) < _CHANCE)


def lies_at_the_end(case: Case) -> bool:
    """Bytes added further in would have pushed ordinary ids past the declared end."""
    shard, end = case.shard, case.extent
    tail = shard.data.read(shard.byte_at(end), _COMPARED_IDS * shard.width).tobytes()
    before, after = shard.ids(end - _COMPARED_IDS, end), shard.ids(end, end + _COMPARED_IDS)
    if len(tail) >= _FEWEST_BYTES and tail == shard.data.head(len(tail)):  # the download began again
        return True
    if not len(before) or case.claimed(np.array([end - 1]))[0]:
        return False
    last = shard.ids(max(end, shard.stored_tokens - _COMPARED_IDS), shard.stored_tokens)
    is_run = len(after) > 0 and np.all(np.append(after, last) == after[0]) and after[0] != before[-1]
    is_run = is_run and (after[0] == 0 or not np.any(np.diff(true_runs(case.sample.ids == after[0])) > 1))  # no spaces
    is_zero_rare = case.conventions.eos != 0 and frequency(case.sample.ids, 0) < _RARE
    if is_run and (len(after) >= _FEWEST_IDS or (after[0] == 0 and is_zero_rare)):
        return True
    if _TEXT.match(tail) and not _TEXT.fullmatch(shard.data.read(shard.byte_at(end) - 8, 8).tobytes()):
        return True
    return _are_foreign(case, after, before)


def shifts_the_rest(case: Case, damage: Span) -> bool:
    """Whether the extra bytes are the few that put all the ids after them out of step."""
    extra = case.shard.extra_bytes
    return extra % case.shard.width != 0 and extra < _FEW_BYTES and damage.stop >= case.extent - 1
