"""The ids that behave like marks, where no tokenizer says which those are."""

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.evidence.frames import Frame
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, true_runs

_SPECIALS = 8  # vocabularies keep a few special tokens at their start or at their end
_FEWEST_USES = 3  # noise seldom has one id so often
_SHORTEST_DOCUMENTS = 12  # ids, as a median
_SHORT_GAP = 0.2  # of the median
_REGULAR, _AT_AN_EDGE = 0.4, 0.8  # the regularity that a mark needs, and what a place at an edge counts for
_LONGEST_MEAN_RUN, _EVENLY_SPACED = 3, 0.1  # a mark may be doubled; a share of the runs, since full rows have none
_READ_IDS = 1 << 18
_REACH, _CHANCE_ECHO = 128, 0.1  # ids within which a pair may come again, and how likely that may be by chance
_SIGNIFICANT = 3  # standard errors
_AS_LIKELY = 0.1  # between scores


@frozen
class Mark:
    id: int
    leads: bool

    @property
    def frame(self) -> Frame:
        return Frame(opener=self.id) if self.leads else Frame(closers=(self.id,))


def _specials(case: Case) -> Array:
    """The ids in use at either end of the vocabulary."""
    windows = case.unclaimed_windows(case.sample)
    ids = windows.select(~windows.is_inverted).ids
    tokens, counts = np.unique(ids[ids >= 0], return_counts=True)
    tokens = tokens[counts >= _FEWEST_USES]
    tokens = tokens[(tokens < _SPECIALS) | (tokens >= tokens.max(initial=0) - _SPECIALS)]
    return np.array(
        [token for token in tokens.tolist() if not (case.profile and case.profile.is_text(token))], np.int64
    )


def _regularity(ids: Array, token: int) -> float | None:
    """Near 1 where its runs never follow closely on each other, as few documents are tiny. Words come in bursts.

    None where they are too few or too dense to be marks.
    """
    gaps = np.diff(true_runs(ids == token)[:, 0])
    if len(gaps) < _FEWEST_USES - 1 or np.median(gaps) < _SHORTEST_DOCUMENTS:
        return None
    by_chance = len(gaps) * (1 - 0.5**_SHORT_GAP)
    return float((by_chance - np.sum(gaps < _SHORT_GAP * np.median(gaps))) / (by_chance + 1))


def at_the_edges(case: Case) -> list[Mark]:
    """A file opens with its BOS and ends with its end mark. A short one may have been cut after any word."""
    shard, specials = case.shard, _specials(case)
    ids, last = shard.ids(0, _READ_IDS), shard.ids(shard.stored_tokens - 1, shard.stored_tokens)
    ends = [token for token in last.tolist() if shard.extra_bytes >= 0 or (_regularity(ids, token) or 0) > _REGULAR]
    marks = [*(Mark(token, False) for token in ends), *(Mark(token, True) for token in ids[:1].tolist())]
    return [mark for mark in marks if mark.id in specials and _regularity(ids, mark.id) is not None]


def _may_be_silence(ids: Array, token: int) -> bool:
    """It comes in runs, which are not a row's length apart as those of padding are."""
    runs = true_runs(ids == token)
    if np.sum(ids == token) <= _LONGEST_MEAN_RUN * len(runs):
        return False
    long = runs[np.diff(runs).ravel() > _LONGEST_MEAN_RUN]
    return not np.any(np.sum(np.diff(long, n=2, axis=0) == 0, axis=0) > _EVENLY_SPACED * len(long))


def _echoes(ids: Array) -> Array:
    """For each place, how many rare pairs of ids before it come again soon after it."""
    keys = ids[:-1].astype(np.int64) << 32 | ids[1:].astype(np.int64)
    order = np.argsort(keys, kind="stable")
    _, which, counts = np.unique(keys[order], return_inverse=True, return_counts=True)
    is_rare = counts[which[1:]] <= max(_CHANCE_ECHO * len(ids) / _REACH, _FEWEST_USES)
    is_echo = (np.diff(which) == 0) & (np.diff(order) <= _REACH) & is_rare
    starts, stops = (np.bincount(places[is_echo], minlength=len(ids)) for places in (order[:-1], order[1:]))
    return np.cumsum(starts - stops)


def _change_of_subject(ids: Array, echoes: Array, token: int) -> float:
    """Up to 1, as far as words stop recurring at this id, or 0. Unlike regularity, it holds for any lengths."""
    places, levels = true_runs(ids == token)[:, 0], np.sqrt(echoes)  # the root damps tables and boilerplate
    if len(places) < _FEWEST_USES or not levels.any():
        return 0
    usual, there = levels.mean(), levels[places].mean()
    is_significant = (usual - there) * np.sqrt(len(places)) > _SIGNIFICANT * levels.std()
    return float(1 - there / usual) if is_significant else 0


def _likeness(ids: Array, echoes: Array, token: int) -> float:
    if (regularity := _regularity(ids, token)) is None:
        return 0
    change = _change_of_subject(ids, echoes, token)
    return max(regularity, 0) + change if change else regularity


def best(case: Case) -> Mark | None:
    is_cut = case.shard.extra_bytes < 0  # then its last id is any word
    ids, edges = case.shard.ids(0, _READ_IDS), [mark for mark in at_the_edges(case) if mark.leads or not is_cut]
    marks = [*edges, *(Mark(token, False) for token in _specials(case).tolist())]
    echoes = _echoes(ids)
    scores = {mark: _likeness(ids, echoes, mark.id) + _AT_AN_EDGE * (mark in edges) for mark in marks}
    likely = {mark: score for mark, score in scores.items() if score > _REGULAR}
    likely = {mark: likely[mark] for mark in likely if not _may_be_silence(ids, mark.id)} or likely
    # The first byte of a character is as regular as a mark, but far more frequent.
    leaders = [mark for mark in likely if likely[mark] >= max(likely.values()) - _AS_LIKELY]
    return min(leaders, key=lambda mark: len(true_runs(ids == mark.id)), default=None)
