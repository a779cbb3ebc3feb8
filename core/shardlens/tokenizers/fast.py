"""The fast engine, under guard: gigatoken is silently wrong for some tokenizers.

It runs only for files whose hash `scripts/verify_fast_engine.py` has put on the list. Even then the
reference engine gets each document that spells an added token, or that holds one of the recent
characters which the two engines' Unicode tables class differently. gigatoken is
optional, since some platforms have no wheel of it.
"""

import json
import sys
import threading
import unicodedata
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.tokenizers.engine import Engine

VERIFIED_FILE = Path(__file__).with_name("verified.json")
_CHARACTERS_PER_INSTANCE = 1 << 28  # its word cache never shrinks, so start afresh now and then


@cache
def _usable_version() -> str | None:
    try:
        import_module("gigatoken")
        import_module("awkward")
        return str(import_module("importlib.metadata").version("gigatoken"))
    except Exception:  # noqa: BLE001 - a broken binary package fails in many ways, and none may stop the work
        return None


def is_listed(reference: Engine) -> bool:
    return reference.digest in json.loads(VERIFIED_FILE.read_text())["files"]


class FastEncoder:
    def __init__(self, reference: Engine, disputed: Sequence[Sequence[int]]) -> None:
        """`disputed` holds ranges of code points, the end exclusive."""
        self._reference = reference
        self._building = threading.Lock()
        self._engine: Any = None
        self._characters = 0
        self._disputed = np.zeros(sys.maxunicode + 1, bool)
        for start, stop in disputed:
            self._disputed[start:stop] = True

    @staticmethod
    def verified_for(reference: Engine) -> "FastEncoder | None":
        verified = json.loads(VERIFIED_FILE.read_text())
        if reference.digest not in verified["files"] or verified["gigatoken"] != _usable_version():
            return None
        return FastEncoder(reference, verified["files"][reference.digest]["disputed"])

    def _needs_reference(self, text: str) -> bool:
        if not text.isascii():
            if self._reference.normalizer == "NFC" and not unicodedata.is_normalized("NFC", text):
                return True
            if self._disputed.take(np.frombuffer(text.encode("utf-32-le"), "<u4")).any():
                return True
        return bool(self._reference.reserved_in(text))

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        return self._reference.in_parts(texts, partial(self._encode_parts, parse_specials=parse_specials))

    def _encode_parts(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        import awkward

        with self._building:  # threads share one instance, which encodes for all of them at once
            if self._engine is None or self._characters >= _CHARACTERS_PER_INSTANCE:
                self._engine, self._characters = self._reference.fast(), 0
            self._characters += sum(map(len, texts))
            engine = self._engine
        guarded = [self._needs_reference(text) for text in texts]
        safe_texts = ["" if skip else text for skip, text in zip(guarded, texts, strict=True)]
        rows = engine.encode_batch(safe_texts, parallel=False)
        ids = awkward.to_numpy(awkward.flatten(rows)).astype(np.int32)
        encoded = Ragged(ids, offsets_of(awkward.to_numpy(awkward.num(rows))))
        if not any(guarded):
            return encoded
        again = self._reference.encode([texts[row] for row, skip in enumerate(guarded) if skip], parse_specials)
        return encoded.replace_rows(np.flatnonzero(guarded), again)
