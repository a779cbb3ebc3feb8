"""`show`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from shardlens import arguments, tokenizers, wording
from shardlens.arguments import Paths, as_list
from shardlens.commands.identify import FEWEST_PAIRS
from shardlens.commands.registry import command, one_command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import OneShard, open_single
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import Token, marked_text, tokens_of
from shardlens.dataset.members import Member
from shardlens.dataset.streams import Stream
from shardlens.dataset.tuning import stretches
from shardlens.dataset.tuning.stretches import MASKED, PADDING, Stretch
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.catalogue import YUAN_SEPARATOR
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile

__all__ = [
    "MOST_COLOURED",
    "Decoding",
    "Shown",
    "ShownSequence",
    "Stretch",
    "Token",
    "locate",
    "readable_sequences",
    "show",
]

MOST_TOKENS = 1 << 21  # of a sequence; a bare file is one sequence, however large
_MOST_SEQUENCES = 100_000  # all are held in memory at once
MOST_COLOURED = 20_000  # tokens; a browser draws no more at a usable speed
_SCREENFUL = 2000  # tokens that a page starts with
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


@dataclass(frozen=True)
class Shown:
    sequences: tuple[ShownSequence, ...]
    path: str
    readable_sequences: int
    notes: tuple[str, ...]


def _as_slice(seq: int | str | slice) -> slice:
    if isinstance(seq, slice):
        return seq
    parts = str(seq).replace(",", "").replace("_", "").strip()
    if not parts or not re.fullmatch(r"(-?\d{1,18})?(:(-?\d{1,18})?){0,2}", parts):
        raise ShardlensError(
            f"'{seq}' is not a sequence or a range.", "Give a number, or I:J with J left out, as in 0:3."
        )
    if ":" not in parts:
        return slice(int(parts), int(parts) + 1 or None)  # -1 runs to the end
    return slice(*(int(part) if part else None for part in parts.split(":")))


def _readable(dataset: Dataset) -> int:
    return sum(shard.readable_sequences for shard in dataset.shards)


def _path(dataset: Dataset) -> str:
    return dataset.shards[0].path if len(dataset.members) == 1 else str(dataset)


def _chosen(seq: int | str | slice, dataset: Dataset) -> range:
    readable, count, wanted = _readable(dataset), len(dataset.sequences), _as_slice(seq)
    if wanted.step is not None and wanted.step < 1:
        raise ShardlensError(f"The step is {wanted.step}.", "Give 1 or more: 0:10:2 is every second of the first ten.")
    _, stop, step = wanted.indices(count)
    start = wanted.start or 0  # not clipped like the stop, so that a start out of range is refused
    if start < 0:
        start += count
    if not 0 <= start < readable:
        if unindexed := next((shard for shard in dataset.shards if shard.withheld), None):
            raise ShardlensError(
                f"There is no sequence {start:,} to show, since the ids were read as one. {unindexed.withheld}",
                phrase("Give the index's URL too, or move through the ids with {@offset}."),
            )
        why = "the data is cut short" if readable < count else "counting from 0"
        raise ShardlensError(
            f"There is no sequence {start:,} to show: {_path(dataset)} has "
            f"{wording.count(readable, 'whole sequence')} ({why}).",
            f"Give 0 to {readable - 1:,}." if readable else dataset.shards[0].see_why,
        )
    chosen = range(start, min(stop, readable), step)
    if not 0 < len(chosen) <= _MOST_SEQUENCES:
        raise ShardlensError(
            f"The range {seq} is empty, or over the limit of {_MOST_SEQUENCES:,}.",
            "J is left out: 0:3 is three sequences.",
        )
    return chosen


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
class _Window:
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


def _sequence(dataset: Dataset, index: int, readers: list[tuple[Tokenizer, Profile]], window: _Window) -> ShownSequence:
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


@command("show", "data/train_0 -t opt -t llama2 --seq 0:2")
def show(
    path: OneShard,
    tokenizer: Annotated[
        Paths,
        arguments.TOKENIZER,
        Option("One or several (default: the identified one).", label="Tokenizers", url="with"),
    ] = (),
    *,
    seq: Annotated[
        int | str | slice, Option("Sequence I, or I to J without J.", metavar="I[:J[:STEP]]", label="Go to sequence")
    ] = 0,
    offset: Annotated[int, Option("Start so many tokens into each.", label="Start at token", minimum=-(10**12))] = 0,
    max_tokens: Annotated[
        int, Option("Show at most so many of each.", label="Tokens to show", suggested=_SCREENFUL, advanced=True)
    ] = MOST_TOKENS,
    read_on: Annotated[
        bool,
        Option("Go on past the sequence, through packed rows or to the end of its document."),
        Option(label="Read on past the sequence"),
    ] = False,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    engine: arguments.Engine = "auto",
    with_tokens: Annotated[bool, Option("Also give each decoding token by token.", flags=None)] = False,
) -> Shown:
    """Decode sequences, under one tokenizer or several."""
    if (offset < 0 and not read_on) or max_tokens < 1:
        raise ShardlensError(
            phrase("{@offset} or {@max_tokens} is out of range."), "Give an offset of 0 or more, and 1 token or more."
        )
    dataset = open_single(path, dtype, column)
    chosen, member, notes = _chosen(seq, dataset), dataset.members[0], []
    loaded = [tokenizers.load(tokenizers.spec_of(name, engine)) for name in as_list(tokenizer or ())]
    if not loaded:
        try:
            loaded = [member.tokenizer]
            how = "as its manifest says" if member.stated else "identified from the ids"
            notes.append(f"Decoded with {loaded[0].name}, {how}.")
        except ShardlensError as error:
            identified = f"The ids are from {member.profile.name}. " if member.profile else ""
            notes.append(identified + error.text + " Only the ids are shown.")
    elif member.profile is None:  # so that the turns are found under a tokenizer of the user's own
        dataset = replace(dataset, _spec=loaded[0].spec) if member.tuning.scheme else dataset
    readers = [(reader, Profile.of_tokenizer(reader)) for reader in loaded]
    window = _Window(offset, max_tokens, read_on, with_tokens)
    sequences = tuple(_sequence(dataset, index, readers, window) for index in chosen)
    notes += filter(None, [member.shard.withheld, *member.tuning.notes])
    return Shown(sequences, _path(dataset), _readable(dataset), tuple(notes))


@one_command()
def readable_sequences(path: Paths, dtype: str | None = None, column: str | None = None) -> int:
    return _readable(open_single(path, dtype, column))


@one_command()
def locate(path: Paths, byte: int, dtype: str | None = None, column: str | None = None) -> tuple[int, int]:
    """The sequence that holds a byte of the data, and the offset in it; the last whole one past the end."""
    shard = open_single(path, dtype, column).shards[0]
    token = max(0, byte - shard.header_bytes) // shard.width
    sequence = max(0, min(shard.boundaries.ended_by(token), shard.readable_sequences - 1))
    start, stop = shard.boundaries.span(sequence)
    return sequence, token - start if token < stop else 0
