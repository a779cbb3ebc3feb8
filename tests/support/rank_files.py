"""Small byte-level vocabularies in the files of tiktoken, Mistral and Megatron-LM."""

import base64
import json
from itertools import chain, islice, product
from pathlib import Path

import tiktoken

_LETTERS = b"etaoinshr"
# Pieces whose use shows where a text was split: runs, digits, and joins of letter case, punctuation and newlines.
_MERGED = [
    *(unit * 2**power for unit in (b" ", b"\t", b"a") for power in range(1, 7)),
    *(b"12", b"123", b"aB", b"'s", b".\n", b"\n\n", b" \n", b"\n/", b"<|", b"|>"),
    *(bytes([first, second]) for first in b" " + _LETTERS for second in _LETTERS),
]


def pieces(count):
    """Filled up with pieces that no UTF-8 text holds, each of which joins two earlier ones."""
    useful = list(dict.fromkeys([*(bytes([byte]) for byte in range(256)), *_MERGED]))
    unused, others = range(0xF8, 0x100), range(0xF8)
    filler = map(bytes, chain(product(unused, others), product(unused, others, others)))
    return list(islice(chain(useful, filler), count))


def entries(count):
    return [
        {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": piece.decode(errors="replace")}
        for rank, piece in enumerate(pieces(count))
    ]


def write_lines(path, count):
    Path(path).write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(p), rank) for rank, p in enumerate(pieces(count))))
    return str(path)


def write_tekken(path, pattern):
    config = {"pattern": pattern, "default_vocab_size": 420, "default_num_special_tokens": 20}
    Path(path).write_text(json.dumps({"config": config, "vocab": entries(400)}))
    return str(path)


def encoding(count, pattern, first=0, specials=()):
    ranks = {piece: token for token, piece in enumerate(pieces(count), first)}
    named = {spelling: token for token, spelling in enumerate(specials)}
    return tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens=named)
