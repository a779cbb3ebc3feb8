"""What to look for among ids, to find a text however it was tokenized.

A token's *placement* is an offset at which its bytes agree with the text. Exactly one token of any occurrence covers a
chosen byte of the text, and is its *anchor*.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.analysis import compiling
from shardlens.dataset.passes import spans
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.sample import take
from shardlens.shards.shard import Shard
from shardlens.tokenizers import Tokenizer

LONGEST_QUERY = 4000  # bytes of text, or ids
_LARGEST_ID = (1 << 24) - 1  # keeps the table of anchors small
_CHUNK_TOKENS = 1 << 17  # as 64-bit positions, they stay in the processor's cache
_SAMPLED_WINDOWS = 256  # enough to tell which tokens are rare, and so quick to look for
_UNSEEN = 0.01  # the count of an id that the sample lacks, so that a byte with fewer placements wins
WORTHWHILE_TOKENS = 1_500_000_000  # with fewer, compiling takes longer than it saves
_BLOCK, _MOST_COMPARED = 128, 12  # ids; with more that are wanted, looking each up is quicker
_U: Any = np.uint64  # an index that can't be negative takes no test
BIAS = 1 << 16  # placements start before the text by up to a piece's length


def _places_in(ids: Array, is_wanted: Array, few: Array, places: Array) -> int:
    """For Numba. Where the wanted ids are `few`, a block is first compared with each, many ids at a time."""
    count, last, size = _U(0), _U(len(is_wanted) - 1), _U(len(ids))
    for start in range(_U(0), size, _U(_BLOCK)):
        may_have_one = len(few) == 0 or start + _U(_BLOCK) > size
        for token in few[:0] if may_have_one else few:
            for place in range(_U(_BLOCK)):
                may_have_one |= ids[_U(start) + place] == token
        if may_have_one:
            for place in range(_U(start), min(_U(start) + _U(_BLOCK), size)):
                if is_wanted[min(_U(ids[place]), last)]:
                    places[count], count = place, count + _U(1)
    return int(count)


@frozen
class Pattern:
    size: int  # of the text in bytes; of a run of ids, their number
    placements: Array  # sorted: id * 2 * BIAS + offset + BIAS
    lengths: Array  # by id
    anchors: Array  # the placements that cover the chosen byte
    is_anchor: Array  # by id
    can_adjoin: tuple[Array, Array]  # by id: before an anchor, and after one
    # Where the text starts with a space, and the tokenizer puts one of its own after each of these ids:
    space_follows: Array | None = None
    is_text: bool = False  # which padding is not, whatever its id
    is_compiled: bool = False

    def for_tokens(self, tokens: int) -> "Pattern":
        """For a search of so many."""
        return replace(self, is_compiled=tokens >= WORTHWHILE_TOKENS and compiling.is_possible())

    def anchors_in(self, ids: Array) -> Array:
        if self.is_compiled:
            places = np.empty(len(ids), np.int64)  # only what is written takes memory
            few = np.flatnonzero(self.is_anchor).astype(ids.dtype)
            few = few if len(few) <= _MOST_COMPARED else few[:0]
            return places[: compiling.run(_places_in, ids, self.is_anchor, few, places)].copy()
        found = [np.zeros(0, np.int64)]
        for start, stop in spans(len(ids), _CHUNK_TOKENS):
            found.append(np.flatnonzero(self.is_anchor.take(ids[start:stop].astype(np.intp), mode="clip")) + start)
        return np.concatenate(found)

    def fits(self, ids: Array, offsets: Array) -> Array:
        keys = ids * (2 * BIAS) + offsets + BIAS
        return np.asarray(self.placements.take(np.searchsorted(self.placements, keys), mode="clip") == keys)


def _pattern(size: int, placed: Sequence[tuple[int, int]], lengths: Array, sample: Array) -> Pattern:
    ids, offsets = np.array(placed, np.int64).reshape(-1, 2).T
    ends = offsets + lengths[ids]
    seen = np.bincount(sample[(sample >= 0) & (sample < len(lengths))], minlength=len(lengths))[ids] + _UNSEEN
    load = np.bincount(np.maximum(offsets, 0), seen, size + 1) - np.bincount(np.minimum(ends, size), seen, size + 1)
    rarest = int(np.cumsum(load)[:size].argmin())
    keys, covers = ids * (2 * BIAS) + offsets + BIAS, (offsets <= rarest) & (rarest < ends)

    def among(chosen: Array) -> Array:
        table = np.zeros(max(len(lengths) + 1, 1 << 16), bool)
        table[ids[chosen]] = True
        return table

    before = among(np.isin(ends, offsets[covers])) | (offsets[covers] <= 0).any()
    after = among(np.isin(offsets, ends[covers])) | (ends[covers] >= size).any()
    return Pattern(size, np.sort(np.append(keys, -1)), lengths, np.sort(keys[covers]), among(covers), (before, after))


def sample_of(shard: Shard) -> Array:
    return take(shard, _SAMPLED_WINDOWS).ids


def _require_size(size: int) -> None:
    if not 0 < size <= LONGEST_QUERY:
        raise ShardlensError(
            "There is nothing to search for."
            if size == 0
            else f"The query is over the limit of {LONGEST_QUERY:,} bytes or ids.",
            "Give a word or a passage that the tokenizer can encode.",
        )


def of_ids(ids: Sequence[int], sample: Array) -> Pattern:
    _require_size(len(ids))
    if not 0 <= min(ids) <= max(ids) <= _LARGEST_ID:
        raise ShardlensError("An id to search for is negative or too large.", f"Give ids from 0 to {_LARGEST_ID:,}.")
    return _pattern(
        len(ids), [(token, offset) for offset, token in enumerate(ids)], np.ones(max(ids) + 1, np.int64), sample
    )


def _written(text: str, tokenizer: Tokenizer) -> bytes:
    return tokenizer.decode_bytes(tokenizer.encode([text], parse_specials=True))[0]


def as_written(text: str, tokenizer: Tokenizer) -> bytes:
    """As the tokenizer normalizes it inside a document. At the ends of a text, some would drop its spaces."""
    _require_size(len(text.encode(errors="replace")))
    text = text.encode(errors="replace").decode()
    core = text.strip()
    before, _, after = text.partition(core) if core else (text, "", "")
    first, last = (_written(f"a{spaces}a", tokenizer)[1:-1] if spaces else b"" for spaces in (before, after))
    return first + _written(core, tokenizer) + last


def of_text(text: str, tokenizer: Tokenizer, sample: Array) -> Pattern:
    wanted, encoded = as_written(text, tokenizer), tokenizer.encode([text.encode(errors="replace").decode()], True)
    if tokenizer.roles.unk in encoded.values and tokenizer.spelling(tokenizer.roles.unk or 0) not in text:
        raise ShardlensError(
            f"{tokenizer.name} can't spell this text, so no shard of it can hold it.", "Search for another part of it."
        )
    _require_size(len(wanted))
    spelled, placed = set(encoded.values.tolist()), []
    starts: dict[int, list[int]] = {}
    for offset, byte in enumerate(wanted):
        starts.setdefault(byte, []).append(offset)
    for token, piece in enumerate(tokenizer.pieces):
        if not piece or len(piece) >= BIAS or (token in tokenizer.specials and token not in spelled):
            continue
        placed += [(token, at) for at in starts.get(piece[0], ()) if piece.startswith(wanted[at : at + len(piece)])]
        inside = 0
        while (inside := piece.find(wanted[0], inside + 1)) > 0:
            if wanted.startswith(piece[inside : inside + len(wanted)]):
                placed.append((token, -inside))
    is_text = spelled.isdisjoint(tokenizer.specials)
    pattern = replace(_pattern(len(wanted), placed, tokenizer.table.lengths, sample), is_text=is_text)
    if not (tokenizer.engine.adds_space and wanted.startswith(b" ")):
        return pattern
    return replace(pattern, space_follows=np.array([t for t in tokenizer.specials if t != tokenizer.roles.unk]))
