"""The fast engine, under guard: gigatoken is silently wrong for some tokenizers.

It runs only for those that have been verified. Even then the reference engine gets each document that spells an added
token, or that holds one of the recent characters which the two engines' Unicode tables class differently.
"""

import sys
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError, system_errors
from shardlens.phrases import Mention, phrase
from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.tokenizers.engine import Engine, first_line

_CHARACTERS_PER_INSTANCE = 1 << 28  # its word cache never shrinks, so start afresh now and then


class Refusal(ShardlensError):
    def __init__(self, message: str, fix: str = "", passing: bool = False, why: str = "") -> None:
        super().__init__(message, fix, passing)
        self.why = why


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a Rust panic is no Exception
        if isinstance(error, OSError) and error.errno:  # such as a full disk, which says nothing of the tokenizer
            with system_errors():
                raise
        fix = phrase("Do without it: give {engine}.", engine=Mention("engine", "reference"))
        raise Refusal(f"gigatoken failed: {first_line(error)}.", fix, why=first_line(error)) from error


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

    def built(self, characters: int = 0) -> Any:
        """For so many more. Threads share one instance."""
        with self._building, _refusals():
            if self._engine is None or self._characters >= _CHARACTERS_PER_INSTANCE:
                self._engine, self._characters = self._reference.fast(), 0
            self._characters += characters
            return self._engine

    def _needs_reference(self, text: str) -> bool:
        if not text.isascii():
            if self._reference.normalizer == "NFC" and not unicodedata.is_normalized("NFC", text):
                return True
            if self._disputed.take(np.frombuffer(text.encode("utf-32-le"), "<u4")).any():
                return True
        return self._reference.spells_reserved(text)

    def unguarded(self, texts: Sequence[str]) -> Ragged:
        import awkward

        engine = self.built(sum(map(len, texts)))
        with _refusals():
            rows = engine.encode_batch(list(texts), parallel=False)
        ids = awkward.to_numpy(awkward.flatten(rows)).astype(np.int32)
        return Ragged(ids, offsets_of(awkward.to_numpy(awkward.num(rows))))

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        return self._reference.in_parts(texts, partial(self._encode_parts, parse_specials=parse_specials))

    def _encode_parts(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        guarded = [self._needs_reference(text) for text in texts]
        encoded = self.unguarded(["" if skip else text for skip, text in zip(guarded, texts, strict=True)])
        if not any(guarded):
            return encoded
        again = self._reference.encode([texts[row] for row, skip in enumerate(guarded) if skip], parse_specials)
        return encoded.replace_rows(np.flatnonzero(guarded), again)
