"""Learn from samples which frame a shard gives its sequences."""

from dataclasses import replace

import numpy as np

from shardlens.checks.evidence.frames import CONTRADICTED, FREQUENT, LONG_PAD_RUN, UNSAID, Frame
from shardlens.dataset import conventions, padding
from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards import sample
from shardlens.shards.ragged import Array, Ragged, commonest, frequency, true_runs
from shardlens.shards.sample import Edges, Sample
from shardlens.shards.shard import Shard
from shardlens.tokenizers.catalogue import MOST_ADDED
from shardlens.tokenizers.identification.profiles import Profile

_FEWEST_ALIKE, _CHANCE = 3, 1e-4  # sequences that share a mark, and how likely it may be that they do so by chance
_TEMPLATE_STREAK, _NEARLY_ALL = 8, 0.95  # sequences that open with one word, in a row or as a share
_LEADING_SPECIALS, _TRAILING_SHARE = 8, 0.97  # vocabularies keep their special tokens at the start or at the end
_MOST_PER_SEQUENCE = 1.5  # an id from between those that is more frequent is text
_FEWEST_PADDED = 2  # rows; one may be the last of packed ones
_PADS_TRIED, _RUNS_COMPARED = 4, 32  # the commonest ids in runs, and the runs that show which side is padded
_MOST_DAMAGED_RANGES = 2  # in the first rows; with more, runs of that id are in the nature of the data


def pad_among(ids: Array, profile: Profile | None, eos: int | None = None) -> int | None:
    """Wherever the rows end, and however few are padded. Without a tokenizer, a pad is told by its long runs."""
    runs = true_runs(np.append(False, (ids[1:] == ids[:-1]) & (ids[1:] != -1)))
    tokens, counts = np.unique(ids[runs[np.diff(runs).ravel() >= LONG_PAD_RUN, 0]], return_counts=True)
    for token in tokens[np.argsort(-counts)][: np.sum(counts >= _FEWEST_PADDED)].tolist()[:_PADS_TRIED]:
        if profile and (token == 0 or not profile.is_text(token)):
            return int(token)
        if not profile and (token in (0, eos) or np.mean(np.diff(true_runs(ids == token)) >= LONG_PAD_RUN) > 1 / 2):
            return int(token)
    return None


def _of_rare_padding(shard: Shard, windows: Sample, profile: Profile | None) -> Frame:
    """Too rare or too far out of place to be a convention, it still shows where a file of the wrong size moved."""
    sound = windows.select(~windows.is_inverted)
    token = pad_among(sound.windows.ravel(), profile)
    if token is None or (profile and token >= profile.largest_size + MOST_ADDED):  # as spaces are, when garbled
        return Frame()
    runs = true_runs(sound.windows.ravel() == token)
    runs = runs[np.diff(runs).ravel() >= LONG_PAD_RUN][:_RUNS_COMPARED] - [0, 1]
    first, last = (sound.starts[runs // sample.WINDOW] + runs % sample.WINDOW).T.tolist()
    index = shard.boundaries  # the row before may end in the pad's id, as its end mark
    at_starts = sum(index.offset(index.ended_by(place + 1)) >= place for place in first)
    at_ends = sum(index.offset(index.ended_by(place + 1)) >= place for place in last)
    are_holes = padding.may_be_holes(token, np.diff(runs) + 1, shard.width)
    if are_holes or (not at_starts + at_ends and len(runs) < LONG_PAD_RUN):  # or a few empty documents
        return Frame()
    neighbours = sound.windows.take(np.add(runs, [-1, 1]), mode="clip").T
    beside_a_mark = max(commonest(side[side != token])[1] for side in neighbours) > 1 / 2
    if not profile and not beside_a_mark and 2 * max(at_starts, at_ends) < len(runs):  # silence, or a ruled line
        return Frame()
    return Frame(padding=Padding(token, left=at_starts > at_ends), cap=shard.longest)


@frozen
class _Learner:
    ids: Array  # a sample, without padding
    mean_length: float  # of a document
    profile: Profile | None
    by_streak: bool  # the first sequences are in place, if any are
    is_resized: bool  # then the first sequences outweigh the rest, and the first word of a template counts too

    def _is_mark(self, token: int, share: float) -> bool:
        """Without a profile, marks are told from text by their ids and by how seldom they occur."""
        if self.profile:
            return token >= 0 and not self.profile.is_text(token)
        is_extreme = token < _LEADING_SPECIALS or token >= np.quantile(self.ids, _TRAILING_SHARE)
        return bool(token >= 0 and (is_extreme or share * self.mean_length <= _MOST_PER_SEQUENCE))

    def _is_template(self, count: float, choices: int) -> bool:
        return self.is_resized and count >= max(_TEMPLATE_STREAK, _NEARLY_ALL * choices)

    def mark_among(self, tokens: Array, opens: bool = False) -> int | None:
        """The one that most of these sequences have or, since damage may have moved the others, the first few."""
        if len(tokens) < _FEWEST_ALIKE or not len(self.ids):
            return None
        usual, share = commonest(tokens)
        streak = int(np.argmin(np.append(tokens == tokens[0], False))) * self.by_streak
        candidates = [(usual, share * len(tokens), len(tokens)), (int(tokens[0]), streak, 0)]
        for token, count, choices in reversed(candidates) if self.is_resized else candidates:
            overall = frequency(self.ids, token)
            log_chance = count * np.log(max(overall, 1 / len(self.ids))) + choices * np.log(2)
            is_common = count >= max(_FEWEST_ALIKE, choices / 2)
            if (
                is_common
                and (overall < FREQUENT or (self.profile is not None and self._is_mark(token, overall)))
                and log_chance < np.log(_CHANCE)
                and (self._is_mark(token, overall) or (opens and self._is_template(count, choices)))
            ):
                return token
        return None

    def of_padded_rows(self, pad: Padding, rows: Ragged, cap: int) -> Frame:
        starts, stops = Frame(padding=pad).contents(rows.values, rows.offsets)
        is_uncut = (stops > starts) & (stops - starts < cap)
        lasts = rows.values[stops[is_uncut] - 1]
        closer = self.mark_among(lasts)
        if closer == pad.id and closer not in lasts[:1]:  # it is the next row's padding, come early
            closer = None
        firsts = rows.values[starts[stops > starts]]
        opener = self.mark_among(firsts, opens=True)
        opener = opener if opener in firsts[:1] else None
        if opener is None and pad.left and np.min(starts - rows.offsets[:-1]) == 1:  # even the fullest row has it
            opener = pad.id
        frame = Frame(opener, () if closer is None else (closer,), pad, cap)
        for candidate in (frame, replace(frame, closers=())):
            states = candidate.judge(rows.values, rows.offsets)
            if len(true_runs(states[states != UNSAID] == CONTRADICTED)) <= _MOST_DAMAGED_RANGES:
                return candidate
        return Frame()


def _as_in_first_sequence(
    opener: int | None, closer: int | None, edges: Edges, may_have_moved: bool
) -> tuple[int | None, int | None]:
    """Where the data has moved by one id, each mark passes for the other kind, except at the start of the file."""
    closing, exchanged = edges.closes_document.argmax(), (closer, opener)
    first, last = edges.first[0], edges.last[closing]
    if may_have_moved and opener == first and closer == edges.before_last[closing] != last:  # before a newline
        return opener, None
    if may_have_moved and closer == first != opener and opener == edges.second[0]:  # BOS, then a template's first word
        return closer, None
    if opener != first and closer in (None, opener):
        opener = None
    if (
        closer == first
        and edges.lengths[0] > 1
        and (opener is None or (opener == closer != last and edges.closes_document.any()))
    ):
        closer = None
    return exchanged if may_have_moved and opener is None and closer is None else (opener, closer)


def _by_convention(shard: Shard, edges: Edges, windows: Sample, profile: Profile | None, is_shifted: bool) -> Frame:
    rows = conventions.first_sequences(shard)
    garbled = windows.starts[windows.is_inverted]
    if len(garbled) and not is_shifted:  # padding that is shifted by part of an id is regular too
        rows = rows[: max(shard.boundaries.ended_by(garbled[0]), _FEWEST_ALIKE)]
    pad, rows = conventions.padded_rows(shard, rows, profile)
    mean_length = shard.boundaries.offset(shard.boundaries.count) / (shard.documents or shard.boundaries.count)
    ids = windows.ids[windows.ids != pad.id] if pad else windows.ids
    learner = _Learner(ids, mean_length, profile, not is_shifted, shard.extra_bytes != 0)
    if pad:
        return learner.of_padded_rows(pad, Ragged.of_arrays(rows), shard.longest)
    uncut = edges.last[edges.closes_document & (edges.lengths != shard.longest)]
    is_capped = len(uncut) >= _FEWEST_ALIKE  # else all are equally long, and a closer is one that full rows have
    closer = learner.mark_among(uncut if is_capped else edges.last[edges.closes_document])
    opener = learner.mark_among(edges.first[edges.opens_document], opens=True)
    if not is_shifted:
        may_have_moved = shard.extra_bytes != 0 and shard.extra_bytes % shard.width == 0
        opener, closer = _as_in_first_sequence(opener, closer, edges, may_have_moved)
    others = profile.end_marks if profile and closer in profile.end_marks else ()
    closers = () if closer is None else tuple(dict.fromkeys([closer, *others]))
    return Frame(opener, closers, cap=shard.longest if is_capped or shard.row_length is None else None)


def learn(shard: Shard, edges: Edges, windows: Sample, profile: Profile | None, is_shifted: bool = False) -> Frame:
    """Of a shard that `is_shifted` to fit its end, the first sequences need not be in place."""
    if shard.index is None or shard.modes or not len(edges.last):
        return Frame()
    frame = _by_convention(shard, edges, windows, profile, is_shifted)
    return frame if frame or not shard.extra_bytes else _of_rare_padding(shard, windows, profile) or frame
