"""Which long runs of one id are healthy: padding, and ids that repeat by nature, as silence does."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.evidence import framing, likely_marks
from shardlens.checks.scanning.long_runs import SHORTEST_HOLE, SHORTEST_RUN
from shardlens.dataset.passes import Span
from shardlens.shards.ragged import Array, commonest, true_runs
from shardlens.shards.sample import text_ids
from shardlens.shards.shard import ROUND_LENGTH

FILLER = 1024  # a mark, or an id of an unknown vocabulary, may fill a shorter run in healthy data
_LONGEST_PADDING = 1 << 15  # in a file with no rows to measure it by
_FEWEST_PADDED, _FEWEST_LENGTHS = 3, 3  # padding is told from holes by coming often, and in many lengths
_PADDED_SHARE = 0.1  # of the sequences; no disk loses a piece of so many, and never a whole one
_USUAL_RUN, _OUTLIER = 0.9, 4  # a quantile of such a habit's runs; one so many times as long is no part of it
_IN_STEP = 0.8  # the share of the runs of padding that reach the edge of a row
_FEWEST_SHORT_RUNS, SHORT_RUN = 3, 4  # an id that often repeats, as silence does, may also do so for long
_NATURAL_RUN = 16  # one of four bases hardly ever repeats so often
_RUNS_LOOKED_AT, _COSTLY_RUNS_LOOKED_AT = 4096, 512  # each takes reads
_FIRST_IDS = 1 << 16  # show how long the rows of bare ids are
_LikelyMark = Callable[[], likely_marks.Mark | None]  # costly, and seldom needed


def fill_sectors(case: Case, runs: Array) -> Array:
    return np.asarray(case.shard.on_sector_edges(runs).all(axis=1))


def _come_in_many_lengths(case: Case, runs: Array) -> bool:
    is_varied = len(np.unique(np.diff(runs))) >= _FEWEST_LENGTHS
    return len(runs) >= _FEWEST_PADDED and is_varied and fill_sectors(case, runs).mean() < 1 / 2


def _border_on_marks(case: Case, token: int, runs: Array) -> tuple[Array, Array]:
    """Which follow an end mark, and which precede a BOS. An unknown mark is the id that most have there."""

    def are_marks(places: Array, mark: int | None) -> Array:
        neighbours = np.array([text_ids(case.shard, place, place + 1)[0] for place in places.tolist()])
        usual, share = commonest(neighbours)
        is_usual = share > 1 / 2 and share * len(runs) > 1 and usual not in (-1, token)
        return np.asarray((neighbours == mark) | (is_usual & np.isin(neighbours, (usual, -1))))

    return are_marks(runs[:, 0] - 1, case.conventions.eos), are_marks(runs[:, 1], case.conventions.bos)


def _are_rare_padding(case: Case, token: int, runs: Array, at_start: Array) -> Array:
    """For runs at one end of a sequence that could be holes, in a shard whose sample shows no such padding."""
    shard, found = case.shard, case.conventions
    if found.pad is not None:
        return np.zeros(len(runs), bool)
    if shard.row_length is None:
        may_pad = np.full(len(runs), not case.frame)
    else:  # where documents run on, only what is left of a row is filled up
        are_documents = not found.packed or found.separator not in case.sample.ids
        fills_up = (token == found.eos) | (runs[:, 1] == case.extent)
        may_pad = np.where(at_start, are_documents and case.frame.opener is None, are_documents | fills_up)
    follows_end, precedes_bos = _border_on_marks(case, token, runs)
    may_pad &= ~case.shard.on_sector_edges(np.where(at_start, runs[:, 1], runs[:, 0]))
    return np.asarray(may_pad | np.where(at_start, precedes_bos, follows_end))


def _pad_sequences(case: Case, token: int, runs: Array) -> Array:
    """Padding reaches one end of a sequence, and leaves the rest of it alone."""
    index, found, profile = case.shard.boundaries, case.conventions, case.profile
    slack = SHORT_RUN if token == found.pad else token in (found.eos, found.bos)  # the neighbour may have that id too
    slack = _longest_natural_run(case, token) if _has_short_runs(case, token) else slack
    places = np.minimum(runs[:, 0] + slack, runs.sum(axis=1) // 2)
    inner = [index.span(min(index.ended_by(place), index.count - 1)) for place in places]
    (first, end), (start, stop) = np.array(inner).T, runs.T
    at_start, at_end = start <= first, stop >= end
    at_an_end = (at_start != at_end) & (stop <= end + slack)
    may_be_hole = token == -case.shard.layout.id_offset or (profile is not None and profile.is_text(token))
    is_known = token == found.pad or _is_stated_pad(case, token) or _come_in_many_lengths(case, runs[at_an_end])
    if may_be_hole and not is_known:
        at_an_end &= _are_rare_padding(case, token, runs, at_start)
    # Some trainers pad between the documents of a row, or on both sides of a prompt and its answer.
    others = ~at_an_end & ~(at_start & at_end)
    is_habit = others.sum() >= _PADDED_SHARE * min(index.count, _RUNS_LOOKED_AT)
    if not (is_habit and _come_in_many_lengths(case, runs[others])):
        return np.asarray(at_an_end)
    longest = max(FILLER, _OUTLIER * np.quantile(np.diff(runs[others | at_an_end]), _USUAL_RUN))
    return np.asarray(at_an_end | (others & (stop - start <= longest)))


def _is_stated_pad(case: Case, token: int) -> bool:
    stated = dict(case.settings.roles).get("pad")
    return stated is not None and (
        stated == str(token) or (case.profile is not None and case.profile.roles.pad == token)
    )


def _longest_padding(runs: Array) -> int:
    """A row, where the runs' starts or stops show how long that is."""
    for edges in runs.T if len(runs) > _FEWEST_PADDED else ():
        length = commonest(np.diff(edges))[0]
        if commonest(edges % length)[1] > _IN_STEP and np.quantile(np.diff(runs), _USUAL_RUN) < length:
            return length + SHORT_RUN
    return _LONGEST_PADDING


def _are_in_step_with_short_ones(case: Case, token: int, runs: Array) -> Array:
    """Runs too short to be holes show where the rows start or stop."""
    short = true_runs(case.shard.ids(0, _FIRST_IDS) == token)
    sizes, found = np.diff(short).ravel(), np.zeros(len(runs), bool)
    short = short[(sizes >= SHORT_RUN) & (sizes * case.shard.width < SHORTEST_HOLE)]
    for own, others in zip(runs.T, short.T, strict=True) if len(short) > _FEWEST_PADDED else ():
        length = np.gcd.reduce(np.diff(others))
        found |= ((own - others[0]) % length == 0) & (np.diff(runs).ravel() < length)
    return found


def _pad_bare_ids(case: Case, token: int, runs: Array, likely_mark: _LikelyMark) -> Array:
    may_be_hole = (token == 0) & (runs[:, 1] < case.extent)  # at the end, empty rows may fill up a batch
    longest = np.where(may_be_hole, _longest_padding(runs), _LONGEST_PADDING)
    is_short = np.diff(runs).ravel() < longest
    sampled = np.unique(_sampled_runs(case, token))
    is_often_short = token != 0 and np.sum((sampled >= SHORT_RUN) & (sampled < SHORTEST_RUN)) >= _FEWEST_LENGTHS
    if is_often_short or _come_in_many_lengths(case, runs):
        return is_short
    ends_a_row = (case.extent % ROUND_LENGTH == 0) & np.any(runs % ROUND_LENGTH == 0, axis=1)
    if ends_a_row.any() and framing.pad_among(case.sample.ids[case.sample.ids != token], case.profile) is not None:
        ends_a_row[:] = False  # another id pads the rows
    if ends_a_row.any() and (mark := likely_mark()) and mark.id != token:  # then padding lies beside one
        ends_a_row &= np.array([mark.id in case.shard.ids(start - 1, stop + 1) for start, stop in runs.tolist()])
    follows_end, precedes_bos = _border_on_marks(case, token, runs)
    is_likely = follows_end | precedes_bos | ends_a_row | _is_stated_pad(case, token)
    is_likely |= _are_in_step_with_short_ones(case, token, runs)
    return np.asarray(is_short & is_likely & ~fill_sectors(case, runs))


def _are_padding(case: Case, token: int, runs: Array, likely_mark: _LikelyMark) -> Array:
    has_rows = case.shard.index is not None and case.shard.index.count > 1 and runs[-1, 1] <= case.shard.readable_tokens
    return _pad_sequences(case, token, runs) if has_rows else _pad_bare_ids(case, token, runs, likely_mark)


def without_padding(case: Case, token: int, spans: list[Span], likely_mark: _LikelyMark) -> list[Span]:
    """The first runs are looked at, and the longest of the others. They speak for the rest."""
    if not spans:
        return []
    most = _COSTLY_RUNS_LOOKED_AT if case.shard.data.seeks else _RUNS_LOOKED_AT
    runs, is_seen = np.array(spans, np.int64), np.arange(len(spans)) < most
    sizes, is_padding = np.diff(runs).ravel(), np.zeros(len(spans), bool)
    is_seen[most + np.argsort(-sizes[most:], kind="stable")[: most // 4]] = True
    is_padding[is_seen] = _are_padding(case, token, runs[is_seen], likely_mark)
    if is_padding[is_seen].mean() > 1 / 2:
        is_padding |= ~is_seen & (sizes <= 2 * sizes[is_padding].max())
    return list(compress(spans, ~is_padding))


def _sampled_runs(case: Case, token: int) -> Array:
    """Their lengths, with shorter ones than the scan notes."""
    return np.diff(true_runs(case.sample.ids == token)).ravel()


def _longest_natural_run(case: Case, token: int) -> int:
    return int(np.clip(_OUTLIER * np.quantile(_sampled_runs(case, token), _USUAL_RUN), _NATURAL_RUN, FILLER))


def _has_short_runs(case: Case, token: int) -> bool:
    if case.profile and case.profile.family:
        return False
    lengths = _sampled_runs(case, token)
    return bool(np.sum((lengths >= SHORT_RUN) & (lengths * case.shard.width < SHORTEST_HOLE)) >= _FEWEST_SHORT_RUNS)


def repeats_by_nature(case: Case, token: int) -> bool:
    """As silence in audio, or the unknown token in a foreign script: its runs come in all lengths."""
    return not (token == case.conventions.pad and case.shard.row_length) and _has_short_runs(case, token)
