"""What a tokenizer library has to provide. One subclass per library."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.tokenizers.catalogue import Roles
from shardlens.tokenizers.piece_table import PieceTable
from shardlens.wording import shared_start

_LONGEST_REASON = 200  # characters: a parser may quote much of the file


class Engine(Protocol):
    library: str
    digest: str  # SHA-256 of the tokenizer's file
    size: int
    specials: Mapping[int, str]
    reserved: Sequence[str] = ()  # spellings, special or not, that are cut out of a text before encoding
    roles: Roles
    template: tuple[Sequence[int], Sequence[int]] = ((), ())  # what it puts around a text when asked to
    adds_space: bool = False  # before the first word, to be taken off again when decoding
    lossy: bool = False
    model: str = ""  # as a tokenizer.json names it
    normalizer: str = "none"
    pre_tokenizer: str = "none"

    @cached_property
    def special_ids(self) -> Mapping[str, int]:
        return {spelling: token for token, spelling in self.specials.items()}

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        return re.compile(f"({any_of(self.specials.values())})")

    @cached_property
    def _reserved_groups(self) -> list[tuple[str, Callable[[], re.Pattern[str]]]]:
        """What the spellings of each group start with, and their pattern, which for thousands is slow to build."""
        groups = (list(alike) for _, alike in groupby(sorted(filter(None, self.reserved)), lambda it: it[:2]))
        return [(shared_start(group), cache(partial(re.compile, any_of(group)))) for group in groups]

    def spells_reserved(self, text: str) -> bool:
        """One character is the quickest to look for, and most texts lack even that."""
        return any(start[0] in text and start in text and it().search(text) for start, it in self._reserved_groups)

    @cached_property
    def _reserved_pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self.reserved))

    def reserved_in(self, text: str) -> list[str]:
        return self._reserved_pattern.findall(text) if self.spells_reserved(text) else []

    def id_of(self, spelling: str) -> int | None:
        """Of a token as the tokenizer's files spell it."""
        return self.special_ids.get(spelling)

    def extended(self, added: Mapping[int, Mapping[str, Any]]) -> "Engine":
        """With the tokens of an `added_tokens_decoder`, if it can give them those ids."""
        return self

    def parts(self, text: str) -> list[str]:
        """A text as the tokenizer's maker cuts it up before any library sees it."""
        return [text]

    def in_parts(self, texts: Sequence[str], encode: Callable[[Sequence[str]], Ragged]) -> Ragged:
        """A row for each text, of the ids that `encode` gives its parts."""
        parts = list(map(self.parts, texts))
        rows = encode([part for of_text in parts for part in of_text])
        return Ragged(rows.values, rows.offsets[offsets_of(np.fromiter(map(len, parts), np.int64))])

    def piece(self, token: int) -> bytes:
        """The bytes that an id stands for in running text."""

    def table(self) -> PieceTable:
        """Every `piece`."""
        return PieceTable.of([self.piece(token) for token in range(self.size)])

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        """Encode on the calling thread, adding no special tokens."""

    def own_decoding(self, rows: Ragged) -> list[str] | None:
        """What the library's users get back, where that may be more than the pieces joined."""
        return None

    def scores(self) -> Sequence[float] | None:
        """A Unigram model's log-probability for each id."""
        return None

    def require_whole(self) -> None:
        """Reads what was left for the first encoding, and refuses what its library would."""
        return

    def rules(self) -> bytes:
        """All that decides the ids of a text that spells nothing reserved, the same however the file was saved."""

    @cached_property
    def rules_digest(self) -> str:
        return hashlib.sha256(self.rules()).hexdigest()

    def fast(self) -> Any:
        """A gigatoken tokenizer of the `rules` alone, whose ids count only once verified."""


def first_line(error: BaseException) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:_LONGEST_REASON].rstrip(".")


def unreadable(path: object, error: Exception) -> ShardlensError:
    return ShardlensError(
        f"{path} could not be read as a tokenizer: {first_line(error)}.",
        "Give a whole tokenizer.json, SentencePiece .model, rank file or UTF-8 vocab.txt, or its folder.",
    )


def any_of(spellings: Iterable[str]) -> str:
    """A regular expression for the longest of the spellings; with none, it never matches."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"


def roles_by_spelling(ids: Mapping[str, int]) -> Roles:
    """Roles from the usual spellings, for a file that has no configuration beside it."""

    def first(*spellings: str) -> int | None:
        return next((ids[spelling] for spelling in spellings if spelling in ids), None)

    return Roles(
        first("<s>", "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>", "<|startoftext|>"),
        first("</s>", "[SEP]", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>", "<eod>"),
        first("<pad>", "[PAD]", "<|padding|>", "<|pad|>"),
        first("<unk>", "[UNK]"),
    )
