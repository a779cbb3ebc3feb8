"""Earn tokenizers a place on the fast engine's list: python scripts/verify_fast_engine.py FILE.jsonl... [NAME...]

A tokenizer is listed only if gigatoken, under its guard, gives the reference engine's ids for every
document of the files, for every code point in several settings, and for seeded random Unicode.
"""

import json
import random
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import passes
from shardlens.shards.ragged import true_runs
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.fast import VERIFIED_FILE, FastEncoder

_TRICKY = [
    *" \t\n\r'▁0123456789aAsStTdDmM.,/-_=<>|",
    "  ",
    "\r\n",
    "'ll",
    "'RE",
    "ſ",
    "\u212a",
    "\x00",
    "\x1c",
    "\x85",
    "\xa0",
    "\u2028",
    "\u3000",
    "\u0301",
    "\u200d",
    "\ufeff",
]


_CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
_IN_USE = 0x34000  # the planes beyond hold next to nothing
_LONG_RUN = 1_200_000  # more than a backtracking stack holds, or than Meta's code encodes at once


def in_context(characters: Iterable[str]) -> str:
    """An engine's Unicode tables show in how a character joins its neighbours."""
    return "".join(f"a{c}b {c}1{c}'s{c}. 1{c}\u0334 1\u0345{c} " for c in characters)


def generated_texts() -> Iterator[str]:
    rng, assigned = random.Random(0), _CHARACTERS[:_IN_USE]
    for start in range(0, len(_CHARACTERS), 16):
        block = _CHARACTERS[start : start + 16]
        yield in_context(block) if start < _IN_USE else " ".join(block)
    for _ in range(100_000):
        near = rng.randrange(len(assigned) - 200)
        pools = (_TRICKY, _TRICKY, assigned[near : near + 200], assigned[:0x3000])
        yield "".join(rng.choice(rng.choice(pools)) * rng.choice((1, 1, 1, 2, 5)) for _ in range(rng.randrange(30)))
    yield from (piece * length + end for piece in _TRICKY for length in (*range(1, 40), 257, 5000) for end in ("", "x"))
    yield from (f"x{piece * _LONG_RUN}y" for piece in " \t\n\xa0a1.")


def differing(reference: Engine, fast: FastEncoder, texts: list[str]) -> list[str]:
    pairs = zip(texts, reference.encode(texts, False), fast.encode(texts, False), strict=True)
    return [text for text, right, given in pairs if not np.array_equal(right, given)]


def disputed_ranges(engine: Engine) -> list[list[int]] | None:
    """The characters on which the engines differ. None if an old one is among them: that is another fault."""
    fast = engine.fast()

    def unguarded(texts: list[str]) -> list[str]:
        return [
            text
            for text, right in zip(texts, engine.encode(texts, False), strict=True)
            if not np.array_equal(right, fast.encode(text))
        ]

    blocks = {
        in_context(_CHARACTERS[start : start + 32]): _CHARACTERS[start : start + 32] for start in range(0, _IN_USE, 32)
    }
    singles = {in_context(c): c for text in unguarded(list(blocks)) for c in blocks[text]}
    disputed = [singles[text] for text in unguarded(list(singles))]
    if any(unicodedata.ucd_3_2_0.category(c) != "Cn" for c in disputed):
        return None
    if engine.library == "tokenizers" and engine.normalizer == "NFC":  # new characters may compose in pairs
        disputed += [c for c in _CHARACTERS[:_IN_USE] if unicodedata.category(c) == "Cn"]
    return list(true_runs(np.isin(np.arange(0x110000), list(map(ord, disputed)))).tolist())


def main(files: list[str], names: list[str]) -> None:
    texts = [
        *generated_texts(),
        *(json.loads(line)["text"] for file in files for line in Path(file).read_bytes().splitlines()),
    ]
    listed = json.loads(VERIFIED_FILE.read_text())
    still_valid = listed["files"] if listed["gigatoken"] == metadata.version("gigatoken") else {}
    verified = {digest: entry for digest, entry in still_valid.items() if entry["name"] not in names}
    for name in names:
        try:
            engine = tokenizers.load(name).engine
            engine.fast()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001 - a Rust panic is no Exception
            print(f"{name}: not accepted: {str(error).splitlines()[0][:80]}", flush=True)
            continue
        disputed = disputed_ranges(engine)
        fast = FastEncoder(engine, disputed or [])
        with passes.pool() as pool:
            batches = (
                partial(differing, engine, fast, texts[start : start + 500]) for start in range(0, len(texts), 500)
            )
            wrong = next(filter(None, pool.ordered(batches)), None)
        print(
            f"{name}: differs on {wrong[0][:60]!r}" if wrong else f"{name}: the same on {len(texts):,} texts",
            flush=True,
        )
        if not wrong:
            verified[engine.digest] = {"name": name, "disputed": disputed or []}
    VERIFIED_FILE.write_text(json.dumps({"gigatoken": metadata.version("gigatoken"), "files": verified}) + "\n")


if __name__ == "__main__":
    main(
        [word for word in sys.argv[1:] if word not in CATALOGUE],
        [word for word in sys.argv[1:] if word in CATALOGUE] or list(CATALOGUE),
    )
