"""`show`."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

from shardlens import arguments, tokenizers, wording
from shardlens.arguments import Paths, as_list
from shardlens.commands.registry import command, one_command
from shardlens.commands.shown import MOST_COLOURED, Decoding, ShownSequence, Window, shown_sequence
from shardlens.commands.sources import OneShard, open_single
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import Token
from shardlens.dataset.tuning.stretches import Stretch
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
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
_SCREENFUL = 2000  # tokens that a page starts with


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
    window = Window(offset, max_tokens, read_on, with_tokens)
    sequences = tuple(shown_sequence(dataset, index, readers, window) for index in chosen)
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
