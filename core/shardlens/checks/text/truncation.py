"""Documents that a maximum length cut short, with their end mark.

Long documents that were split into chunks also give full rows with no end mark, in whatever order they are stored.
But then as many rows start in the middle of a text, and none is lost.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion
from shardlens.checks.text import documents
from shardlens.checks.text.documents import Documents
from shardlens.checks.text.passages import Decoder, of_rows
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, Ragged, commonest, distinct
from shardlens.tokenizers.identification import fingerprint

_CUT_SHARE, _SUSPICIOUS_SHARE = 0.1, 0.03  # of the documents; the second is of a far smaller sample
_FEWEST, _SHORTEST_LIMIT = 3, 16  # documents that can agree by chance; ids, below which lengths often do
_CLOSED_SHARE = 0.8  # of the documents of other lengths, if the writer appends a mark
_PACKED_FILL, _LOOSELY_PACKED_FILL = 0.95, 0.88  # of the limit: such rows hold several documents each
_LEADING_MARKS = 3  # chunks may each get BOS, a language's token and the like
_COMMON_SHARES = (0.25, 0.5)  # of running text; the ids that make it up are small words and punctuation
_CHANCE, _FEW_OF_EXPECTED = 1e-5, 0.4  # that chunks show so few starts in mid-text; and as a share of those they would
_SUREST = 0.9  # a share that comes from a sample is never certain
_INSIDE_A_WORD = re.compile("[\udc80-\udcbf,.;:)，。、]")  # the rest of a character, or what follows a word
_SHOWN, _QUOTED = 20, 60  # places, and characters of an example


def _marks(case: Case, ids: Array) -> list[int]:
    """Those of these ids that are no text."""
    profile, conventions = case.profile, case.conventions
    known = [conventions.eos, conventions.bos, *case.frame.closers]
    if profile:
        rare = [token for token in distinct(ids).tolist() if token >= 0 and not profile.is_text(token)]
        known += [token for token in rare if token != profile.roles.unk]
    return [token for token in known if token is not None]


def _are_closed(case: Case, last: Array, before_last: Array) -> Array:
    """Chat templates put a newline after the mark."""
    conventions = case.conventions
    marks = _marks(case, np.append(last, before_last))
    closers = [token for token in marks if token != conventions.bos or token == conventions.eos]
    return np.asarray(np.isin(last, closers) | np.isin(before_last, closers))


def _pile(lengths: Array, is_closed: Array) -> Array:
    """Which documents are open and have the length that most open ones have."""
    length, _ = commonest(lengths[~is_closed])
    return np.asarray(~is_closed & (lengths == length) & (length >= _SHORTEST_LIMIT))


def _others_are_closed(lengths: Array, is_closed: Array, is_cut: Array) -> bool:
    """Only then did the cut ones have a mark to lose."""
    at_next_limit = _pile(lengths, is_closed | is_cut)  # another source may have its own
    others = (lengths != lengths[is_cut][0]) & ~(at_next_limit & (at_next_limit.sum() >= _FEWEST))
    return bool(is_closed[others].sum() >= max(_FEWEST - 1, _CLOSED_SHARE * others.sum()))


def _open_share(case: Case) -> float:
    """By the edges alone, at no cost."""
    edges, padding = case.edges, documents.padding_of(case)
    is_whole = edges.opens_document & edges.closes_document
    is_closed = _are_closed(case, edges.last, edges.before_last)
    if padding:
        is_closed |= (edges.first if padding.left else edges.last) == padding.id
    pile = _pile(edges.lengths, is_closed | ~is_whole)
    return float(pile.mean()) if pile.sum() >= _FEWEST else 0


def _first_words(rows: Ragged, is_mark: Array) -> Array:
    """The first id of text in each row, and after each mark inside it."""
    ids, is_first = rows.values, np.zeros(len(rows.values), bool)
    is_first[rows.offsets[:-1]] = True
    inner = np.flatnonzero(is_mark[:-1] & ~is_mark[1:] & ~is_first[1:]) + 1
    if (usual := commonest(ids[inner[is_mark.take(inner + 1, mode="clip")]]))[1] > 1 / 2:
        is_mark = is_mark | np.isin(np.arange(len(ids)), inner[ids[inner] == usual[0]])  # a template's newline
    return np.asarray(ids[~is_mark & (is_first | np.append(False, is_mark[:-1]))])


def _ways_of_going_on(case: Case, distinct: Array, shares: Array, decoder: Decoder | None) -> Iterator[Array]:
    """Sets of ids that running text is full of. Documents of any one kind seldom start with those of some set."""
    yield np.ones(len(distinct), bool)  # for templates, whose few openers are left out anyway
    order = np.argsort(-shares)
    before = (np.cumsum(shares[order]) - shares[order])[np.argsort(order)]
    yield from (before < share for share in _COMMON_SHARES)
    if decoder:
        pieces = [decoder.piece(token).decode(errors="surrogateescape") for token in distinct.tolist()]
        is_spaced = np.array([piece.startswith(" ") for piece in pieces])
        is_inside = np.array([_INSIDE_A_WORD.match(piece) is not None for piece in pieces])
        is_lower = np.array([piece.lstrip()[:1].islower() for piece in pieces])
        yield from (is_spaced, ~is_spaced, is_inside, is_inside | is_spaced, is_inside | is_lower)
    elif (profile := case.profile) and profile.family:
        kinds = fingerprint.load(profile.family).first_kind.take(distinct, mode="clip")
        is_spaced = np.isin(kinds, (fingerprint.SPACE, fingerprint.SPACE_LETTER, fingerprint.SPACE_OTHER))
        yield from (is_spaced, ~is_spaced)


def _chance_of_so_few(seen: int, trials: int, chance: float) -> float:
    """The lower tail of the binomial distribution."""
    chance = min(chance, _SUREST)
    return sum(math.comb(trials, n) * chance**n * (1 - chance) ** (trials - n) for n in range(seen + 1))


def _own_text(rows: Ragged) -> Array:
    """Of rows of one length, without a prompt that they share: the rest of a text is not made of its words."""
    table = rows.values[rows.offsets[:-1, None] + np.arange(rows.lengths.min())]
    return np.asarray(table[:, np.mean(table[1:] == table[:-1], axis=0) <= 1 / 2].ravel())


def _nothing_goes_on(case: Case, found: Documents, is_cut: Array, is_mark: Array, decoder: Decoder | None) -> bool:
    """Whether far fewer texts start in mid-sentence than there would be if the open rows went on somewhere."""
    text, cut = _own_text(found.select(is_cut).rows), min(int(is_cut.sum()), 1000)
    distinct, counts = np.unique(text[(text >= 0) & ~np.isin(text, found.rows.values[is_mark])], return_counts=True)
    if not len(distinct):
        return False
    firsts, shares = np.sort(_first_words(found.rows, is_mark)), counts / counts.sum()
    starts = np.searchsorted(firsts, distinct, side="right") - np.searchsorted(firsts, distinct)
    is_opener = starts >= _FEWEST + 3 * cut * shares  # far more often than chunks would start with it
    for goes_on in _ways_of_going_on(case, distinct, shares, decoder):
        seen, chance = int(starts[goes_on & ~is_opener].sum()), float(shares[goes_on & ~is_opener].sum())
        if seen <= _FEW_OF_EXPECTED * cut * chance and _chance_of_so_few(seen, cut, chance) < _CHANCE:
            return True
    return False


def _bos_shows_packing(case: Case, rows: Ragged, is_cut: Array, is_mark: Array) -> bool:
    """Where only BOS divides the documents of a row, the rest of a long one can follow another with no mark at all."""
    is_bos = np.isin(rows.values, [] if case.conventions.bos is None else [case.conventions.bos])
    opens = is_bos[rows.offsets[:-1]]
    follows_text = ~np.roll(is_mark, 1) & ~np.roll(is_mark, 2)  # a template may put a newline between two marks
    follows_text[rows.offsets[:-1]] = False
    signs = np.sum(~opens) + np.sum(is_bos & follows_text)
    lengths, padding = rows.lengths, documents.padding_of(case)
    pad_closes = padding is not None and padding.id == case.conventions.eos != case.conventions.bos
    are_filled = pad_closes and np.median(lengths[~is_cut]) >= _LOOSELY_PACKED_FILL * lengths[is_cut][0]
    return bool(opens[is_cut].mean() > 1 / 2 and (are_filled or signs >= _CUT_SHARE * is_cut.sum()))


def _count(found: Documents, is_closed: Array, is_mark: Array, limit: int, eos: int | None) -> int:
    """Of the documents. Rows that were packed by best fit hold several, and are nearly full."""
    if np.median(found.lengths[is_closed]) < _PACKED_FILL * limit or eos is None:
        return len(found.lengths)
    ends = (found.rows.values == eos) & ~np.append(False, is_mark[:-1])
    return max(len(found.lengths), int(ends.sum() + np.sum(~is_closed)))


def _example(cut: Documents, decoder: Decoder | None) -> str | None:
    passages = of_rows(cut.rows.take(np.array([0])), cut.starts[:1], decoder) if decoder else []
    return wording.one_line(passages[-1].text[-_QUOTED:]) if passages else None


def _can_be_judged(case: Case) -> bool:
    """Damage to the file also leaves sequences without their marks."""
    is_sound = all(found.code == "tokenizer-mismatch" for found in case.errors)
    return is_sound and bool(case.extent) and not case.conventions.are_labels and case.shard.modes is None


def diagnose_truncation(case: Case, decoder: Decoder | None) -> Iterator[Conclusion]:
    if not _can_be_judged(case) or (documents.are_sequences(case) and _open_share(case) < _SUSPICIOUS_SHARE):
        return
    found = documents.sampled(case)
    found = found.select(found.rows.lengths > 1)
    ids, ends = found.rows.values, found.rows.offsets[1:]
    is_closed = _are_closed(case, ids[ends - 1], ids[ends - 2])
    if (is_cut := _pile(found.lengths, is_closed)).sum() < max(_FEWEST, _CUT_SHARE * len(ends)):
        return
    cut = found.select(is_cut)
    limit = int(cut.lengths[0])
    if not _others_are_closed(found.lengths, is_closed, is_cut):
        return
    closers = [mark for mark in (case.conventions.eos, *case.frame.closers) if mark is not None]
    if case.profile is None and np.isin(np.delete(ids, np.append(ends - 1, ends - 2)), closers).any():
        return  # with no tokenizer, the turns of a cut conversation look like packed documents
    leading = (ids.take(found.rows.offsets[:-1] + column, mode="clip") for column in range(_LEADING_MARKS))
    is_mark = np.isin(ids, _marks(case, np.concatenate([ids[ends - 1], ids[ends - 2], *leading])))
    if _bos_shows_packing(case, found.rows, is_cut, is_mark):
        return
    count = _count(found, is_closed, is_mark, limit, case.conventions.eos)
    if len(cut.lengths) >= _CUT_SHARE * count and _nothing_goes_on(case, found, is_cut, is_mark, decoder):
        yield _conclusion(case, cut, count, _example(cut, decoder))


def _conclusion(case: Case, cut: Documents, count: int, example: str | None) -> Conclusion:
    limit = int(cut.lengths[0])
    message = (
        f"{len(cut.lengths):,} of {wording.count(count, 'document')} sampled "
        f"({wording.percent(len(cut.lengths), count)}) stop at exactly {limit:,} ids, without the end mark that the "
        f"others have{f', as in “…{example}”' if example else ''}. A maximum length cut them, as truncation=True "
        "does: the rest of their text is lost, and they don't teach the model to stop."
    )
    advice = "Tokenize the text again with a larger maximum length or none, or split the long documents into chunks."
    evidence: dict[str, Any] = {
        "length": limit,
        "documents": len(cut.lengths),
        "documents_sampled": count,
        "example": example,
    }
    warning = finding("truncated-documents", message, advice, share=round(len(cut.lengths) / count, 4), **evidence)
    spans = [Span(start, start + limit) for start in cut.starts[: _SHOWN if not case.shard.data.seeks else 1].tolist()]
    return Conclusion(warning, spans, replaces="no-end-marks")


def not_checked(case: Case) -> Iterator[str]:
    is_explained = case.has("truncated-documents", "special-as-text") or case.conventions.packed
    if _can_be_judged(case) and not is_explained and _open_share(case) >= _CUT_SHARE:
        yield (
            "whether a maximum length cut the documents: many have one length and no end mark, "
            "but they may be chunks of longer ones, or never have had a mark"
        )
