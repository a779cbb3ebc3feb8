"""Where two encodings of one text differ, and why."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from shardlens.frozen import frozen
from shardlens.tokenizers import Tokenizer

_EPSILON = float(np.finfo(np.float32).eps)


def differing_span(a: Sequence[object], b: Sequence[object]) -> tuple[slice, slice]:
    """What is left of each without their common start and end."""
    shorter = min(len(a), len(b))
    start = next((n for n in range(shorter) if a[n] != b[n]), shorter)
    end = next((n for n in range(shorter - start) if a[-1 - n] != b[-1 - n]), shorter - start)
    return slice(start, len(a) - end), slice(start, len(b) - end)


def _joined(ids: Sequence[int], tokenizer: Tokenizer) -> bytes:
    return b"".join(tokenizer.pieces[token] for token in ids)


def is_tie(a: list[int], b: list[int], tokenizer: Tokenizer, scores: Sequence[float]) -> bool:
    """Another split of the same text with the same Unigram score. SentencePiece adds scores in 32 bits,
    so what it can tell apart depends on the sum so far."""
    if _joined(a, tokenizer) != _joined(b, tokenizer) or max(a + b) >= len(scores):
        return False
    total = 0.0
    for group in aligned([tokenizer.pieces[t] for t in a], [tokenizer.pieces[t] for t in b]):
        ours, theirs = a[group.a], b[group.b]
        score = sum(scores[token] for token in ours)
        total += abs(score)
        tolerance = _EPSILON * total * (len(ours) + len(theirs))
        if ours != theirs and abs(score - sum(scores[token] for token in theirs)) > tolerance:
            return False
    return True


def cause(a: list[int], b: list[int], tokenizer: Tokenizer) -> str:
    """For two encodings with the same vocabulary."""
    unknown = tokenizer.roles.unk
    here, there = differing_span(a, b)
    ours, theirs = a[here], b[there]

    def fused(ids: list[int]) -> list[int]:
        return [token for n, token in enumerate(ids) if token != unknown or n == 0 or ids[n - 1] != unknown]

    def specials(ids: list[int]) -> list[int]:
        return [token for token in ids if token in tokenizer.specials and token != unknown]

    if specials(ours) != specials(theirs):
        return "special tokens"
    if fused(a) == fused(b):
        return "fused unknowns"
    text, other = _joined(ours, tokenizer), _joined(theirs, tokenizer)
    our_bytes, their_bytes = (sum(token in tokenizer.byte_pieces for token in ids) for ids in (ours, theirs))
    more_unknowns = ours.count(unknown or 0) - theirs.count(unknown or 0)
    bytes_for_unknowns = (more_unknowns > 0 and their_bytes) or (more_unknowns < 0 and our_bytes)
    if bytes_for_unknowns or (text == other and our_bytes != their_bytes):
        return "byte fallback"
    if text.replace(b" ", b"") != other.replace(b" ", b""):
        return "normalization"
    return "runs of spaces" if text != other or b"  " in text else "another split"


@frozen
class Group:
    a: slice
    b: slice


def aligned(a: Sequence[bytes], b: Sequence[bytes]) -> list[Group]:
    """Cut both at the boundaries that they share. Where one drops or adds spaces, those don't count."""
    exact = b"".join(a) == b"".join(b)

    def ends(pieces: Sequence[bytes]) -> dict[int, int]:
        sizes = accumulate(len(piece if exact else b"".join(piece.split())) for piece in pieces)
        return {size: count for count, size in reversed(list(enumerate(sizes, 1)))}

    ours, theirs = ends(a), ends(b)
    shared = [(ours[size], theirs[size]) for size in sorted(ours.keys() & theirs.keys())]
    cuts = [(0, 0), *shared, (len(a), len(b))]
    return [Group(slice(i, k), slice(j, m)) for (i, j), (k, m) in pairwise(cuts) if (i, j) != (k, m)]
