"""How a shard marks, pads and packs its documents, as seen in a sample."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shardlens.dataset import packing, padding
from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, commonest, frequency, true_runs
from shardlens.shards.sample import Edges, Sample, text_ids
from shardlens.shards.shard import Shard, sentinel_of
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile

_INSPECTED_ROWS, _LONGEST_INSPECTED, _INSPECTED_TOKENS = 48, 1 << 16, 1 << 20  # one small read, even of a remote file
TELLING_ROWS = 3  # two rows may overlap by chance
_USUAL_END, _FEWEST_ENDS = 0.6, 3  # no ordinary token ends so many documents, and cut ones lack the mark
_MOST_MARKS_EACH = 32  # in a sequence, as turns have; an id that is more frequent is text, or silence
_USUAL_START = 0.9  # tokenizers add BOS to every document or to none
_FEWEST_STARTS = 2  # of a known mark
_FEWEST_STARTS_OF_UNKNOWN = 4  # since a few documents may open with the same word
_PAIRED_SHARE = 0.7  # of the runs of the end mark; empty documents make longer ones
_ONE_SENTINEL_EACH = 0.8  # of the rows; a cut prompt has lost its own
_FEWEST_SENTINELS, _SENTINEL_SLACK = 3, 0.3  # in a stream, about as many as end marks
_CHANCE_LABEL_PAIRS, _LABEL_RUN_SHARE = 2, 1 / 500  # damage makes -100 now and then, but hardly twice in a row


class Opening(NamedTuple):
    """The ids that each of some packed conversations begins with."""

    ids: tuple[int, ...]
    is_sure: bool  # if not, each later question of a conversation begins so too


@frozen
class Conventions:
    eos: int | None = None
    bos: int | None = None
    separator: int | None = None  # what cuts a stream into documents
    separator_leads: bool = False  # it opens each document, rather than closing it
    paired: bool = False  # in a stream, an end mark is followed by the same id as BOS
    doubled: bool = False  # the separator comes twice, and the two make one cut
    marks_seen: int = 0  # runs of the end mark inside the sample: the evidence for `paired`
    zero_is_mark: bool = False  # as in RoBERTa, whose BOS a short shard may not show
    padding: Padding | None = None
    usual_pads: tuple[int, ...] = ()  # what a packed row may be filled up with
    sentinel: int | None = None
    are_labels: bool = False  # and not ids
    packed: bool = False  # documents run on across sequences, so that only the marks tell them apart
    truncated: bool = False  # the rows are equally long because each document was cut to that length
    row_bos: bool = False  # every row starts with a BOS that is no part of the stream
    row_overlap: bool = False  # every row repeats the last id of the row before
    opening: Opening | None = None  # it cuts a stream, in place of the separator

    @property
    def pad(self) -> int | None:
        return self.padding.id if self.padding else None

    def as_stored(self) -> "Conventions":
        """For work that keeps every id, so also the BOS or the repeated id that rows start with."""
        return replace(self, row_bos=False, row_overlap=False)

    def unpadded(self) -> "Conventions":
        """For documents that have been taken out of their padding."""
        return replace(self, padding=None, truncated=False)

    def cuts_in(self, ids: Array) -> Array:
        """Where documents begin."""
        if self.opening:
            places = np.flatnonzero(ids[: max(len(ids) - len(self.opening.ids) + 1, 0)] == self.opening.ids[0])
            return places[np.all(ids[places[:, None] + np.arange(len(self.opening.ids))] == self.opening.ids, axis=1)]
        separators = np.flatnonzero(ids == self.separator)
        if self.separator_leads:
            return separators[np.diff(separators, prepend=-2) > 1] if self.doubled else separators
        if self.doubled:
            return np.asarray(separators[np.diff(separators, append=separators[-1:] + 2) > 1] + 1)
        if self.paired:  # between the end mark and the BOS after it
            return np.asarray(separators[1:][np.diff(separators) == 1])
        return separators + 1

    def for_batch(self, batch: Batch, tokenizer: Tokenizer) -> "Conventions":
        """With the padding that this batch has, where the sample showed none."""
        return self if self.padding else replace(self, padding=padding.of_few_rows(batch, self.truncated, tokenizer))

    def fill_of(self, shard: Shard) -> int:
        """How many of the last ids only fill the file up. Writers use a mark for it, so any other run is damage."""
        if not shard.fill:
            return 0
        token = shard.ids(shard.readable_tokens - 1, shard.readable_tokens)[0]
        if token == self.eos and not self.separator_leads:
            return shard.fill - 1
        is_mark = token in (self.eos, self.bos) or (token == 0 and self.zero_is_mark)
        is_blank = token == 0 and shard.fill == shard.readable_tokens  # a last file holds at least one real id
        return shard.fill if is_mark or (self.eos is None and not is_blank) else 0


def _sequences_from(shard: Shard, first: int) -> list[Array]:
    if shard.index is None:
        return []
    offsets = shard.index.offsets(first, min(shard.readable_sequences, first + _INSPECTED_ROWS)).tolist()
    spans = [
        (start, stop)
        for start, stop in pairwise(offsets)
        if 0 < stop - start <= _LONGEST_INSPECTED and stop - offsets[0] <= _INSPECTED_TOKENS
    ]
    if spans and all(before[1] == after[0] for before, after in pairwise(spans)):
        return np.split(text_ids(shard, spans[0][0], spans[-1][1]), [start - spans[0][0] for start, _ in spans[1:]])
    return [text_ids(shard, *span) for span in spans]


def first_sequences(shard: Shard) -> list[Array]:
    return _sequences_from(shard, 0)


def padded_rows(shard: Shard, first: list[Array], profile: Profile | None) -> tuple[Padding | None, list[Array]]:
    """The padding, and rows that show it. Packing by best fit, or sorting by length, leaves the first ones full."""
    found, count = padding.observe(shard, first, profile), shard.readable_sequences
    if found or not shard.row_length or shard.extra_bytes or count <= _INSPECTED_ROWS:
        return found, first
    later = _sequences_from(shard, min(count * 3 // 4, count - _INSPECTED_ROWS))
    if (found := padding.observe(shard, later, profile)) is None:
        return None, first
    lengths = np.array([np.argmax((row if found.left else row[::-1]) != found.id) for row in later])
    return (None, first) if padding.may_be_holes(found.id, lengths, shard.width) else (found, later)


def _sentinel(shard: Shard, rows: list[Array], ids: Array, eos: int | None) -> int | None:
    value = sentinel_of(shard.dtype)
    if shard.width == 1 or value < 0:
        return None
    enough = len(rows) > 1 or shard.omits_documents
    if enough and rows and np.mean([np.sum(row == value) == 1 for row in rows]) >= _ONE_SENTINEL_EACH:
        return value
    seen, ends = np.sum(ids == value), np.sum(ids == eos)
    one_for_each_end = (1 - _SENTINEL_SLACK) * ends <= seen <= (1 + _SENTINEL_SLACK) * ends + 1
    return value if shard.is_stream and seen >= _FEWEST_SENTINELS and one_for_each_end else None


def _end_mark(edges: Edges, ids: Array, profile: Profile | None, pad: int | None) -> int | None:
    closing = edges.last[edges.closes_document]
    token, share = commonest(closing)
    usual = share >= _USUAL_END and len(closing) >= _FEWEST_ENDS and token != IGNORED_LABEL
    if profile is None:
        is_rare = usual and frequency(ids, token) * edges.lengths.sum() / len(closing) <= _MOST_MARKS_EACH
        return token if is_rare and token != pad else None
    is_past_the_text = token >= min(profile.size, ids.max(initial=0))  # the tokenizer may only resemble the real one
    if usual and (token in profile.end_marks or (is_past_the_text and token != pad)):
        return token
    return max(profile.end_marks, key=lambda mark: int(np.sum(ids == mark)), default=None)


def _opening_mark(edges: Edges, ids: Array, profile: Profile | None, eos: int | None, pad: int | None) -> int | None:
    """The mark that documents are seen to start with: RoBERTa has OPT's vocabulary, but another BOS."""
    firsts, is_padding = edges.first[edges.opens_document], (ids[1:-2] == ids[2:-1]) & (ids[1:-2] == ids[3:])
    after_ends = ids[1:-2][(ids[:-3] == eos) & ~is_padding]
    for openers in (firsts, after_ends) if profile else (firsts,):
        token, share = commonest(openers)
        if profile:
            is_mark = len(openers) >= _FEWEST_STARTS and token < profile.size and not profile.is_text(token)
        else:
            is_mark = len(openers) >= _FEWEST_STARTS_OF_UNKNOWN
        if share >= _USUAL_START and is_mark and token >= 0 and token not in (eos, pad):
            return token
    return profile.bos_with(eos) if profile else None


def _with_rows(
    found: Conventions, shard: Shard, rows: list[Array], sample: Sample, profile: Profile | None
) -> Conventions:
    full = [row for row in rows if len(row) == shard.row_length]
    open_with_bos = len(full) > 1 and all(row[0] == found.bos for row in full)
    overlap = len(full) >= TELLING_ROWS and all(a[-1] == b[1 if open_with_bos else 0] for a, b in pairwise(full))
    several = len(rows) > 1 or (len(rows) == 1 and np.sum(rows[0] == found.eos) == 1)
    closed = several and not overlap and all(row[-1] == found.eos for row in rows)
    marks = [token for token in (found.eos, found.bos) if token is not None]
    truncated = False
    if len(full) > 1 and not closed:
        has_inner_marks = partial(packing.has_inner_marks, sample, len(full[0]), marks)
        are_cut = partial(packing.are_cut_documents, np.array(full), profile, found.bos)
        if found.padding is None:
            truncated = not overlap and not has_inner_marks() and are_cut()
        elif found.padding.is_rare and has_inner_marks() and not are_cut():  # packed, and only filled up
            found = replace(found, padding=None)
    runs_on = shard.is_stream and not closed and found.padding is None
    return replace(
        found,
        packed=runs_on and not truncated,
        truncated=truncated,
        row_bos=open_with_bos and not closed and found.padding is None,
        row_overlap=overlap and len({int(row[-1]) for row in full}) > 1,
    )


def _with_separator(found: Conventions, shard: Shard, ids: Array) -> Conventions:
    eos, bos = found.eos, found.bos
    runs = true_runs(ids == eos)  # by runs, so that a hole of zeros counts once
    inner = np.diff(runs[(runs[:, 0] > 0) & (runs[:, 1] < len(ids))]).ravel()
    paired = bool(bos == eos and len(inner) and np.mean(inner == 2) >= _PAIRED_SHARE)
    found = replace(found, separator=eos, paired=paired, marks_seen=len(inner))
    if found.row_bos:
        return found
    if bos not in (None, eos) and not len(runs) and bos in ids:
        return replace(found, separator=bos, separator_leads=True)
    opens_with_mark = bos == eos and len(ids) > 1 and ids[0] == eos
    return replace(found, separator_leads=bool(not paired and (shard.layout.marks_lead or opens_with_mark)))


def observe(
    shard: Shard, profile: Profile | None, sample: Sample, edges: Edges, roles: tuple[tuple[str, str], ...] = ()
) -> Conventions:
    """`roles` are the user's overrides, which hold even where no tokenizer is known."""
    ids, rows = sample.ids, first_sequences(shard)
    if profile:
        given = {role: getattr(profile.roles, role) for role, _ in roles}
    else:
        given = {role: int(value) for role, value in roles if value.isdecimal()}
    found = Conventions(padding=padded_rows(shard, rows, profile)[0])
    eos = given.get("eos", _end_mark(edges, ids, profile, found.pad))
    ignored_pairs = np.sum((ids[1:] == IGNORED_LABEL) & (ids[:-1] == IGNORED_LABEL))
    found = replace(
        found,
        eos=eos,
        usual_pads=tuple(pad for pad in (0, eos, profile.roles.pad if profile else None) if pad is not None),
        zero_is_mark=profile is not None and not profile.is_text(0) and profile.roles.unk != 0,
        bos=given.get("bos", _opening_mark(edges, ids, profile, eos, found.pad)),
        sentinel=_sentinel(shard, rows, ids, eos),
        are_labels=bool(ignored_pairs > max(_CHANCE_LABEL_PAIRS, len(ids) * _LABEL_RUN_SHARE))
        or shard.layout.holds_labels,
    )
    return _with_separator(_with_rows(found, shard, rows, sample, profile), shard, ids)
