"""A window of one sequence, with its decodings and what is trained in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shardlens.commands.identify import FEWEST_PAIRS
from shardlens.commands.serialization import unlisted
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import Token, marked_text, tokens_of
from shardlens.dataset.members import Member
from shardlens.dataset.streams import Stream
from shardlens.dataset.tuning import stretches
from shardlens.dataset.tuning.stretches import MASKED, PADDING, Stretch
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.catalogue import YUAN_SEPARATOR
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile

MOST_COLOURED = 20_000  # tokens; a browser draws no more at a usable speed
_JUDGED_TOKENS = 2048  # more don't change the answer
_MOST_FOREIGN = 0.2  # the share of ids outside the vocabulary, beyond which it can't be the right one
_SOUP_SCORE = -4  # log-odds: about 50 to 1 against


@dataclass(frozen=True)
class Decoding:
    tokenizer: str
    text: str
    reads_as_language: bool | None  # None where there are too few ids to tell
    tokens: tuple[Token, ...] = unlisted(default=())
    passages: tuple[str, ...] = unlisted(default=())  # the text of each of the sequence's stretches


@dataclass(frozen=True)
class ShownSequence:
    index: int
    ids: tuple[int, ...]
    decodings: tuple[Decoding, ...]
    length: int  # of the whole sequence, of which `ids` may be a window
    offset: int = 0
    response_at: int | None = None  # the position in `ids` of the mark between instruction and response
    masked: tuple[int, ...] = ()  # positions in `ids` that are left out of the loss
    is_text: bool = True
    reach: tuple[int, int] = unlisted(default=(0, 0))  # the offsets between which `ids` can lie
    stretches: tuple[Stretch, ...] = ()  # of `ids`, where there are labels or masks: by turn, and by what is trained

    @property
    def token_counts(self) -> dict[str, int]:
        """For each kind of stretch that it has."""
        counts = {kind: sum(it.size for it in self.stretches if it.kind == kind) for kind in stretches.KINDS}
        return {kind: count for kind, count in counts.items() if count}


def _reads_as_language(profile: Profile, ids: Array) -> bool | None:
    score = scores.judge(profile, ids[:_JUDGED_TOKENS].astype(np.int64))
    if score.beyond > _MOST_FOREIGN:
        return False
    if score.fits:
        return True
    return False if score.pairs >= FEWEST_PAIRS and score.value < _SOUP_SCORE else None


def _onward(dataset: Dataset, number: int, row: int) -> tuple[int, int, Callable[[int, int], Array]]:
    """Between which of a shard's positions a sequence can be read on, and what reads the ids there."""
    member = dataset.members[number]
    if not (member.shard.layout.series and member.conventions.packed):
        return *member.reach(row), member.shard.ids
    series = Stream(tuple(dataset.shards), member.conventions.as_stored())
    before, end = series.span_of(number).start, member.shard.boundaries.offset(row + 1)
    return -before, max(series.length - before, end), lambda start, stop: series.ids(before + start, before + stop)


def _in_text(member: Member, places: Array) -> Array:
    """False for the BOS and the repeated id that packed rows may start with, which would interrupt the text."""
    conventions, length = member.conventions, member.shard.row_length
    if not (conventions.packed and length):
        return np.ones(len(places), bool)
    return np.asarray((places < length) | (places % length >= conventions.row_bos + conventions.row_overlap))


@dataclass(frozen=True)
class Window:
    offset: int
    most: int
    reads_on: bool
    coloured: bool


def _tokens(ids: Array, kept: Array, tokenizer: Tokenizer, sentinel: int | None, masked: Array | None) -> list[Token]:
    """Of the ids at some positions."""
    tokens = tokens_of(ids[kept], tokenizer, sentinel, None if masked is None else masked[kept])
    return [replace(token, position=int(kept[token.position])) for token in tokens]


def _masked(parts: tuple[Stretch, ...], length: int) -> Array:
    found = np.zeros(length, bool)
    for part in parts:
        found[part.start : part.stop] = part.kind in (MASKED, PADDING)
    return found


def shown_sequence(
    dataset: Dataset, index: int, readers: list[tuple[Tokenizer, Profile]], window: Window
) -> ShownSequence:
    number, row = dataset.sequences.locate(index)
    member = dataset.members[number]
    shard, sentinel = member.shard, member.conventions.sentinel
    first, end = shard.boundaries.span(row)
    low, high, read = _onward(dataset, number, row) if window.reads_on else (first, end, shard.ids)
    start = min(max(first + window.offset, low), high)
    ids = read(start, min(start + window.most, high))
    kept = np.flatnonzero(_in_text(member, start + np.arange(len(ids)))) if window.reads_on else np.arange(len(ids))
    parts, is_text = (
        stretches.find(shard, member.tuning, start, start + len(ids)),
        not (shard.modes and shard.modes.at(row)),
    )
    masked = _masked(parts, len(ids)) if member.tuning.scheme.has_loss else None
    is_yuan = member.profile is not None and member.profile.family == "yuan2"
    divider = YUAN_SEPARATOR if is_yuan and sentinel is None else sentinel
    marks = np.flatnonzero(ids == divider if divider else False)
    decodings = tuple(
        Decoding(
            tokenizer.name,
            marked_text(ids[kept], tokenizer, sentinel),
            _reads_as_language(profile, ids) if is_text else None,
            tuple(_tokens(ids, kept[:MOST_COLOURED], tokenizer, sentinel, masked)) if window.coloured else (),
            tuple(marked_text(ids[part.start : part.stop], tokenizer, sentinel) for part in parts),
        )
        for tokenizer, profile in readers
    )
    hidden = () if masked is None else tuple(np.flatnonzero(masked).tolist())
    return ShownSequence(
        index=index,
        ids=tuple(ids.tolist()),
        decodings=decodings,
        length=end - first,
        offset=start - first,
        response_at=int(marks[0]) if len(marks) else None,
        masked=hidden,
        is_text=is_text,
        reach=(low - first, high - first),
        stretches=parts,
    )
