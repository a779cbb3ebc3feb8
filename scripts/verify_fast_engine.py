"""Earn tokenizers a place on the fast engine's list: python scripts/verify_fast_engine.py FILE.jsonl...

A tokenizer is listed only if gigatoken, under its guard, gives the reference engine's ids for every
document of the files, for every code point in several settings, and for seeded random Unicode.
"""

import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np

from shardlens import ShardlensError, execution, tokenizers
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.fast import VERIFIED_FILE, FastEncoder

_TRICKY = [*" \t\n\r'▁0123456789aAsStTdDmM.,/-_=<>|", "  ", "\r\n", "'ll", "'RE", "ſ", "\u212a", "\x00", "\x1c", "\x85", "\xa0", "\u2028", "\u3000", "\u0301", "\u200d", "\ufeff"]


def generated_texts() -> Iterator[str]:
    rng = random.Random(0)
    characters = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
    assigned = characters[:0x32000]
    for start in range(0, len(characters), 16):
        block = characters[start : start + 16]
        # Unicode tables differ between engines, and that shows in how a character joins its neighbours.
        yield "".join(f"a{c}b {c}1{c}'s{c}. " for c in block) if start < 0x32000 else " ".join(block)
    for _ in range(100_000):
        near = rng.randrange(len(assigned) - 200)
        pools = (_TRICKY, _TRICKY, assigned[near : near + 200], assigned[:0x3000])
        yield "".join(rng.choice(rng.choice(pools)) * rng.choice((1, 1, 1, 2, 5)) for _ in range(rng.randrange(30)))
    yield from (piece * length + end for piece in _TRICKY for length in (*range(1, 40), 257, 5000) for end in ("", "x"))


def differing(reference: Engine, fast: FastEncoder, texts: list[str]) -> list[str]:
    pairs = zip(texts, reference.encode(texts, False), fast.encode(texts, False), strict=True)
    return [text for text, right, given in pairs if not np.array_equal(right, given)]


def main(files: list[str]) -> None:
    texts = [*generated_texts(), *(json.loads(line)["text"] for file in files for line in Path(file).read_bytes().splitlines())]
    verified = {}
    for name in CATALOGUE:
        try:
            engine = tokenizers.load(name).engine
            engine.fast()
        except (ShardlensError, ValueError, RuntimeError) as error:
            print(f"{name}: not tried: {str(error)[:80]}", flush=True)
            continue
        fast = FastEncoder(engine)
        with execution.pool() as pool:
            batches = (partial(differing, engine, fast, texts[start : start + 500]) for start in range(0, len(texts), 500))
            wrong = next(filter(None, pool.ordered(batches)), None)
        print(f"{name}: differs on {wrong[0][:60]!r}" if wrong else f"{name}: the same on {len(texts):,} texts", flush=True)
        if not wrong:
            verified[engine.digest] = name
    VERIFIED_FILE.write_text(json.dumps({"gigatoken": metadata.version("gigatoken"), "files": verified}, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
