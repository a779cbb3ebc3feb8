"""Whether the fast engine, under its guard, gives a tokenizer's reference ids.

They are compared on every code point, on seeded random Unicode, on the vocabulary's own pieces and on real text.
"""

import json
import random
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice

import numpy as np

from shardlens.dataset.passes import Pool, Progress
from shardlens.formats import text_files
from shardlens.frozen import frozen
from shardlens.shards.ragged import Ragged, true_runs
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.fast import FastEncoder, Refusal
from shardlens.tokenizers.verified import Verdict

MOST_CHARACTERS = 120_000_000  # of real text
RANDOM_TEXTS = 100_000
IN_USE = 0x34000  # the planes beyond hold next to nothing
LONG_RUN = 1_200_000  # more than a backtracking stack holds, or than Meta's code encodes at once
_TRICKY = [
    *" \t\n\r'▁0123456789aAsStTdDmM.,/-_=<>|ſ\u212a\x00\x1c\x85\xa0\u2028\u3000\u0301\u200d\ufeff",
    *("  ", "\r\n", "'ll", "'RE"),
]
_BATCH, _LINES_IN_A_TEXT, _PIECES_IN_A_TEXT = 500, 20, 12


@frozen
class Outcome:
    verdict: Verdict
    texts: int = 0  # that were compared
    differs_on: str | None = None
    refusal: str | None = None  # why gigatoken can't load or run it


@cache
def _characters() -> list[str]:
    return [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]


def _in_context(characters: Iterable[str]) -> str:
    """An engine's Unicode tables show in how a character joins its neighbours."""
    return "".join(f"a{c}b {c}1{c}'s{c}. 1{c}\u0334 1\u0345{c} " for c in characters)


def _of_pieces(tokenizer: Tokenizer) -> Iterator[str]:
    """Each piece alone, and beside others, which tries every merge."""
    pieces = [it.decode(errors="ignore") for n, it in enumerate(tokenizer.pieces) if n not in tokenizer.specials]
    yield from pieces
    random.Random(0).shuffle(pieces)
    yield from ("".join(pieces[at : at + _PIECES_IN_A_TEXT]) for at in range(0, len(pieces), _PIECES_IN_A_TEXT))


def _of_unicode() -> Iterator[str]:
    rng, every = random.Random(0), _characters()
    for start in range(0, len(every), 16):
        yield _in_context(every[start : start + 16]) if start < IN_USE else " ".join(every[start : start + 16])
    common = every[:0x3000]
    for _ in range(RANDOM_TEXTS):
        near = rng.randrange(IN_USE - 200)
        pools = (_TRICKY, _TRICKY, every[near : near + 200], common)
        yield "".join(rng.choice(rng.choice(pools)) * rng.choice((1, 1, 1, 2, 5)) for _ in range(rng.randrange(30)))
    yield from (piece * length + end for piece in _TRICKY for length in (*range(1, 40), 257, 5000) for end in ("", "x"))
    yield from (f"x{piece * LONG_RUN}y" for piece in " \t\n\xa0a1.")


def _texts_in(records: text_files.Records) -> Iterator[str]:
    """The text values of JSON lines and of rows. Other lines are joined, so that line ends are tried too."""
    lines = []
    for record in records.decoded():
        with suppress(ValueError, RecursionError):
            record = json.loads(record) if isinstance(record, str) and record.startswith("{") else record
        if isinstance(record, dict):
            yield from (it.encode(errors="replace").decode() for it in record.values() if isinstance(it, str))
        else:
            lines.append(record)
    yield from ("\n".join(lines[at : at + _LINES_IN_A_TEXT]) for at in range(0, len(lines), _LINES_IN_A_TEXT))


def real_texts(files: Sequence[Source], encoding: str) -> list[str]:
    texts, size = [], 0
    for text in chain.from_iterable(_texts_in(it) for file in files for it in text_files.records_of(file, encoding)):
        if size >= MOST_CHARACTERS:
            break
        texts.append(text)
        size += len(text)
    return texts


def _differing(reference: Engine, encode: Callable[[Sequence[str]], Ragged], texts: Sequence[str]) -> list[str]:
    pairs = zip(texts, reference.encode(texts, False), encode(texts), strict=True)
    return [text for text, right, given in pairs if not np.array_equal(right, given)]


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(texts)
    return iter(lambda: list(islice(rest, _BATCH)), [])


def _disputed(reference: Engine, pool: Pool) -> tuple[tuple[int, int], ...]:
    """The recent characters on which the engines differ. An old one is a fault of another kind, and is not excused."""
    in_use, fast = _characters()[:IN_USE], FastEncoder(reference, ())

    def differing(groups: Iterable[Sequence[str]]) -> list[str]:
        by_text = {_in_context(group): group for group in groups}
        found = pool.ordered(partial(_differing, reference, fast.unguarded, it) for it in _batches(by_text))
        return [character for text in chain.from_iterable(found) for character in by_text[text]]

    recent = [character for character in in_use if unicodedata.ucd_3_2_0.category(character) == "Cn"]
    disputed = differing(differing(recent[start : start + 32] for start in range(0, len(recent), 32)))
    if reference.library == "tokenizers" and reference.normalizer == "NFC":  # new characters may compose in pairs
        disputed += [character for character in in_use if unicodedata.category(character) == "Cn"]
    runs = true_runs(np.isin(np.arange(0x110000), list(map(ord, disputed))))
    return tuple((start, stop) for start, stop in runs.tolist())


def _compared(tokenizer: Tokenizer, real: Sequence[str], pool: Pool, progress: Progress) -> Outcome:
    reference = tokenizer.engine
    disputed, texts = _disputed(reference, pool), [*_of_pieces(tokenizer), *real, *_of_unicode()]
    done, total = 0, sum(map(len, texts))
    encode = partial(FastEncoder(reference, disputed).encode, parse_specials=False)
    for batch, wrong in pool.each(partial(_differing, reference, encode), _batches(texts)):
        if wrong:
            return Outcome(Verdict(tokenizer.name, agrees=False), differs_on=min(wrong, key=len))
        progress(done := done + sum(map(len, batch)), total)
    return Outcome(Verdict(tokenizer.name, True, disputed), len(texts))


def verify(tokenizer: Tokenizer, real: Sequence[str], pool: Pool, progress: Progress) -> Outcome:
    try:
        return _compared(tokenizer, real, pool, progress)
    except Refusal as refusal:
        return Outcome(Verdict(tokenizer.name, agrees=False), refusal=refusal.why)
