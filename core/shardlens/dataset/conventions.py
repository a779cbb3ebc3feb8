"""How a shard uses its boundary tokens, as seen in a sample."""

import itertools
from dataclasses import dataclass

import numpy as np

from shardlens.shards import sample as sampling
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, commonest, true_runs
from shardlens.shards.sample import Edges, Sample
from shardlens.shards.shard import Shard, sentinel_of
from shardlens.tokenizers.identification.profiles import Profile

_LONGEST_INSPECTED = 1 << 16


@dataclass(frozen=True)
class Conventions:
    eos: int | None = None
    bos: int | None = None
    separator: int | None = None  # what cuts a stream into documents
    separator_leads: bool = False  # it opens each document, rather than closing it
    paired: bool = False  # in a stream, an end mark is followed by the same id as BOS
    pad: int | None = None  # set where sequences are seen to be padded
    sentinel: int | None = None
    labels: bool = False
    row_bos: bool = False  # every row starts with a BOS that is no part of the stream
    row_overlap: bool = False  # every row repeats the last id of the row before
    sequences_hold_documents: bool = False  # every sequence closes with the end mark

    def is_packed(self, shard: Shard) -> bool:
        """Whether documents run on across sequences, so that only the marks tell them apart."""
        return shard.is_stream and self.pad is None and not self.sequences_hold_documents


def _first_sequences(shard: Shard) -> list[Array]:
    if shard.index is None:
        return []
    offsets = shard.boundaries.offsets(0, min(shard.readable_sequences, 48)).tolist()
    spans = itertools.pairwise(offsets)
    return [
        sampling.text_ids(shard, start, stop)
        for start, stop in spans
        if 0 < stop - start <= _LONGEST_INSPECTED and stop <= 16 * _LONGEST_INSPECTED
    ]


def _padding(rows: list[Array], profile: Profile | None) -> int | None:
    for side in (slice(-3, None), slice(3)):
        runs = [int(row[side][0]) for row in rows if len(row) > 3 and np.ptp(row[side]) == 0 and np.ptp(row)]
        token, share = commonest(np.array([token for token in runs if token != -1]))
        may_pad = profile is None or token == 0 or not profile.is_text(token)
        if may_pad and share * len(runs) >= max(2, 0.2 * len(rows)):
            return token
    return None


def _sentinel(shard: Shard, rows: list[Array], ids: Array, eos: int | None) -> int | None:
    value = sentinel_of(shard.dtype)
    if shard.width == 1 or value < 0:
        return None
    counts = np.array([np.sum(row == value) for row in rows])
    table = shard.document_starts
    enough = len(rows) > 1 or (table is not None and table.declared == 1)
    if enough and len(rows) and np.mean(counts == 1) >= 0.8:
        return value
    seen, ends = np.sum(ids == value), np.sum(ids == eos)
    return value if shard.is_stream and seen >= 3 and 0.7 * ends <= seen <= 1.3 * ends + 1 else None


def _end_mark(edges: Edges, ids: Array, profile: Profile | None, pad: int | None) -> int | None:
    closing = edges.last[edges.closes_document]
    token, share = commonest(closing)
    usual = share >= 0.6 and len(closing) >= 3 and token != IGNORED_LABEL
    if profile is None:
        return token if usual and token != pad else None
    if usual and (token in profile.end_marks or (token >= profile.size and token != pad)):
        return token
    return max(profile.end_marks, key=lambda mark: int(np.sum(ids == mark)), default=None)


def _opening_mark(
    firsts: Array, after_ends: Array, profile: Profile | None, taken: tuple[int | None, ...]
) -> int | None:
    """The mark that documents are seen to start with: RoBERTa has OPT's vocabulary, but another BOS."""
    for openers in (firsts, after_ends) if profile else (firsts,):
        token, share = commonest(openers)
        is_mark = (
            len(openers) >= 4
            if profile is None
            else len(openers) >= 2 and token < profile.size and not profile.is_text(token)
        )
        if share >= 0.9 and is_mark and token >= 0 and token not in taken:
            return token
    return profile.roles.bos if profile else None


def observe(
    shard: Shard,
    profile: Profile | None,
    sample: Sample,
    edges: Edges,
    roles: tuple[tuple[str, str], ...] = (),
) -> Conventions:
    """`roles` are the user's overrides, which hold even where no tokenizer is known."""
    ids, rows = sample.ids, _first_sequences(shard)
    given = {
        role: getattr(profile.roles, role) if profile else int(value)
        for role, value in roles
        if profile or value.isdecimal()
    }
    pad = _padding(rows, profile)
    eos = given.get("eos", _end_mark(edges, ids, profile, pad))
    ends = np.flatnonzero(ids == eos)
    bos = given.get(
        "bos",
        _opening_mark(edges.first[edges.opens_document], ids[ends[ends + 1 < len(ids)] + 1], profile, (eos, pad)),
    )
    runs = true_runs(ids == eos)  # by runs, so that a hole of zeros counts once
    inner = np.diff(runs[(runs[:, 0] > 0) & (runs[:, 1] < len(ids))]).ravel()
    paired = bos == eos and len(inner) > 0 and np.mean(inner == 2) >= 0.7
    full = [row for row in rows if len(row) == shard.row_length]
    opens_rows = len(full) > 1 and all(row[0] == bos for row in full)
    lead = int(opens_rows)
    overlap = len(full) > 2 and all(a[-1] == b[lead] for a, b in itertools.pairwise(full))
    several = len(rows) > 1 or (len(rows) == 1 and np.sum(rows[0] == eos) == 1)
    whole = bool(several) and not overlap and all(row[-1] == eos for row in rows)
    row_bos = opens_rows and not whole and pad is None

    only_bos = bos not in (None, eos) and not len(ends) and not row_bos and bool(np.any(ids == bos))
    starts_with_end = len(ids) > 1 and ids[0] == eos and (shard.layout.marks_lead or bos == eos)
    leads = only_bos or (not paired and not row_bos and (shard.layout.marks_lead or bool(starts_with_end)))
    ignored = ids == IGNORED_LABEL
    return Conventions(
        eos=eos,
        bos=bos,
        separator=bos if only_bos else eos,
        separator_leads=leads,
        paired=bool(paired),
        pad=pad,
        sentinel=_sentinel(shard, rows, ids, eos),
        labels=bool(np.sum(ignored[1:] & ignored[:-1]) > max(2, len(ids) / 500)),
        row_bos=row_bos,
        row_overlap=overlap and len({int(row[-1]) for row in full}) > 1,
        sequences_hold_documents=whole,
    )
