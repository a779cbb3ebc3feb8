"""`show`."""

import re
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shardlens import arguments, tokenizers, wording
from shardlens.arguments import PathLike, Paths, as_list
from shardlens.commands.identify import FEWEST_PAIRS
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import OneShard, open_single
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import Token, marked_text, tokens_of
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.catalogue import YUAN_SEPARATOR
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile

__all__ = ["Decoding", "Shown", "ShownSequence", "Token", "extent", "locate", "show"]

MOST_TOKENS = 1 << 21  # of a sequence; a bare file is one sequence, however large
_MOST_SEQUENCES = 100_000  # all are held in memory at once
_MOST_COLOURED = 20_000  # tokens; a browser draws no more at a usable speed
_JUDGED_TOKENS = 2048  # more don't change the answer
_MOST_FOREIGN = 0.2  # the share of ids outside the vocabulary, beyond which it can't be the right one
_SOUP_SCORE = -4  # log-odds: about 50 to 1 against


@dataclass(frozen=True)
class Decoding:
    tokenizer: str
    text: str
    reads_as_language: bool | None  # None where there are too few ids to tell
    tokens: tuple[Token, ...] = unlisted(default=())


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


def _sequence(
    dataset: Dataset, index: int, readers: list[tuple[Tokenizer, Profile]], offset: int, most: int, coloured: bool
) -> ShownSequence:
    number, row = dataset.sequences.locate(index)
    member = dataset.members[number]
    shard, sentinel = member.shard, member.conventions.sentinel
    first, end = shard.boundaries.span(row)
    start = min(first + offset, end)
    ids = shard.ids(start, min(start + most, end))
    masked, is_text = shard.masked(start, start + len(ids)), not (shard.modes and shard.modes.at(row))
    is_yuan = member.profile is not None and member.profile.family == "yuan2"
    divider = YUAN_SEPARATOR if is_yuan and sentinel is None else sentinel
    marks = np.flatnonzero(ids == divider if divider else False)
    decodings = tuple(
        Decoding(
            tokenizer.name,
            marked_text(ids, tokenizer, sentinel),
            _reads_as_language(profile, ids) if is_text else None,
            tuple(tokens_of(ids[:_MOST_COLOURED], tokenizer, sentinel, masked)) if coloured else (),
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
    )


@command("show", "data/train_0 -t opt -t llama2 --seq 0:2")
def show(
    path: OneShard,
    tokenizer: Annotated[Paths, arguments.TOKENIZER, Option("One or several (default: the identified one).")] = (),
    *,
    seq: Annotated[int | str | slice, Option("Sequence I, or I to J without J.", metavar="I[:J[:STEP]]")] = 0,
    offset: Annotated[int, Option("Start so many tokens into each.")] = 0,
    max_tokens: Annotated[int, Option("Show at most so many of each.")] = MOST_TOKENS,
    dtype: arguments.Dtype = None,
    engine: arguments.Engine = "auto",
    with_tokens: Annotated[bool, Option("Also give each decoding token by token.", flags=None)] = False,
) -> Shown:
    """Decode sequences, under one tokenizer or several."""
    if offset < 0 or max_tokens < 1:
        raise ShardlensError(
            phrase("{@offset} or {@max_tokens} is out of range."), "Give an offset of 0 or more, and 1 token or more."
        )
    dataset = open_single(path, dtype)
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
    readers = [(reader, Profile.of_tokenizer(reader)) for reader in loaded]
    sequences = tuple(_sequence(dataset, index, readers, offset, max_tokens, with_tokens) for index in chosen)
    notes += filter(None, [member.shard.withheld])
    return Shown(sequences, _path(dataset), _readable(dataset), tuple(notes))


def extent(path: PathLike, sequence: int, dtype: str | None = None) -> tuple[int, int]:
    """How many sequences can be read, and the length of one (0 if it is not among them)."""
    dataset = open_single(path, dtype)
    if sequence >= _readable(dataset):
        return _readable(dataset), 0
    number, row = dataset.sequences.locate(sequence)
    start, stop = dataset.shards[number].boundaries.span(row)
    return _readable(dataset), stop - start


def locate(path: PathLike, byte: int, dtype: str | None = None) -> tuple[int, int]:
    """The sequence that holds a byte of the data, and the offset in it; the last whole one past the end."""
    shard = open_single(path, dtype).shards[0]
    token = max(0, byte - shard.header_bytes) // shard.width
    sequence = max(0, min(shard.boundaries.ended_by(token), shard.readable_sequences - 1))
    start, stop = shard.boundaries.span(sequence)
    return sequence, token - start if token < stop else 0
