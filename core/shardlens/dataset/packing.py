"""Rows of one length are packed, or are documents that were cut to it. Only the text can tell."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens.shards.ragged import Array
from shardlens.shards.sample import Sample
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile

_INSPECTED_PAIRS = 1 << 14  # their mean is then known far better than that of a few dozen joints
_SMALLEST_GAP = 0.2  # in standard deviations; below it, neighbours look like strangers, and nothing can be told
_SURE = 2.0  # standard errors by which the joints must fall short; this binds only where rows are few


def has_inner_marks(sample: Sample, row_length: int, marks: Sequence[int]) -> bool:
    """Whether a document is seen to start inside a row. A mark beside a run of one id borders on padding."""
    earlier, before, token, _, after, later = np.moveaxis(sliding_window_view(sample.windows, 6, axis=1), -1, 0)
    columns = (sample.starts[:, None] + np.arange(token.shape[1])) % row_length
    amid_text = (earlier != before) & (after != later) & ~np.isin(before, marks) & ~np.isin(after, [*marks, -1])
    return bool(np.any(np.isin(token, marks) & amid_text & (columns + 6 <= row_length)))


def _affinities(rows: Array, profile: Profile | None) -> tuple[Array, Array, Array]:
    """How well pairs of ids go together: neighbours in a row, strangers, and those that meet between rows."""
    first, second = rows[:, :-1].ravel(), rows[:, 1:].ravel()
    step = max(1, len(first) // _INSPECTED_PAIRS)
    every = (
        (first[::step], second[::step]),
        (first[::step], np.roll(second, len(second) // 2 + 1)[::step]),
        (rows[:-1, -1], rows[1:, 0]),
    )
    pairs = [(before[before != after], after[before != after]) for before, after in every]  # indentation says nothing
    if profile and profile.family:
        neighbours, strangers, joints = (fingerprint.load(profile.family).weights(*pair) for pair in pairs)
        return neighbours, strangers, joints
    known = np.sort(first << 32 | second)  # with no fingerprint, go by the pairs that these rows repeat
    keys = [before << 32 | after for before, after in pairs]
    neighbours, strangers, joints = (np.searchsorted(known, key, "right") - np.searchsorted(known, key) for key in keys)
    return neighbours > 1, strangers > 0, joints > 0


def are_cut_documents(rows: Array, profile: Profile | None, bos: int | None) -> bool:
    """For consecutive rows with no marks inside: whether the text fails to run on from each into the next."""
    open_with_bos = np.mean(rows[:, 0] == bos) > 1 / 2  # the others are padded on the left
    neighbours, strangers, joints = _affinities(rows[:, 1:] if open_with_bos else rows, profile)
    if not len(neighbours) or not len(strangers) or not len(joints):
        return False
    gap, shortfall = neighbours.mean() - strangers.mean(), neighbours.mean() - joints.mean()
    if gap <= _SMALLEST_GAP * neighbours.std() or shortfall < gap / 2:
        return False
    return bool(open_with_bos or shortfall > _SURE * neighbours.std() / np.sqrt(len(joints)))
