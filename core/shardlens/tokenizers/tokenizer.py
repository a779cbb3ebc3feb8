"""The one tokenizer interface that the rest of shardlens uses."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from shardlens import wording
from shardlens.errors import ShardlensError, how_to_install
from shardlens.frozen import frozen
from shardlens.phrases import Mention, Phrase, phrase
from shardlens.shards.ragged import Array, Ragged
from shardlens.tokenizers import rank_lists, verified
from shardlens.tokenizers.catalogue import Roles
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.fast import FastEncoder
from shardlens.tokenizers.piece_table import PieceTable

_DIGEST_MARGIN, _DIGEST_STRIDE = 1000, 97  # files of one vocabulary differ at its ends, where special tokens lie
_MOST_DIGITS = 11  # more than any id has; `int` refuses a very long number
_SHOWN_SPECIALS = 8  # some tokenizers have hundreds
_WORTH_VERIFYING = 100_000_000  # which the reference engine takes a minute or more over
_TITLES = {"bos": "BOS", "eos": "end mark", "pad": "padding"}


def how_to_name(role: str) -> Phrase:
    return phrase("Name one with {role}.", role=Mention(role))


@frozen
class TokenizerSpec:
    """Enough to load the same tokenizer in another process."""

    name: str
    engine: str = "auto"
    roles: tuple[tuple[str, str], ...] = ()  # overrides, as (role, id or spelling)
    merges: str | None = None
    lowercase: bool | None = None
    location: str | None = None  # where it was found, for workers with another environment

    def __post_init__(self) -> None:
        if self.location is None and (file := rank_lists.file_in(self.name)):
            path = os.path.abspath(os.path.expanduser(file))  # a manifest is read from other folders too
            object.__setattr__(self, "name", path + self.name.removeprefix(file))
            object.__setattr__(self, "location", path)


@frozen(eq=False)
class Tokenizer:
    spec: TokenizerSpec
    engine: Engine
    roles: Roles
    template: tuple[Sequence[int], Sequence[int]]
    cleans_up_spaces: bool = False  # when transformers decodes with it; shardlens's own decodings are exact
    unknown_marks: Mapping[str, str] = field(default_factory=dict)  # by role: configured spellings that have no id
    chat_template: str = ""  # a stranger's Jinja code

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads it from the same files."""
        from shardlens.tokenizers import load

        return load, (self.spec, False)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def size(self) -> int:
        return self.engine.size

    @cached_property
    def specials(self) -> Mapping[int, str]:
        """Ids that are not text, those given a role by an option included."""
        with_role = {self.roles.bos, self.roles.eos, self.roles.pad}
        given = {token: self.spelling(token) for token in with_role if token is not None}
        return {**given, **self.engine.specials}

    @cached_property
    def table(self) -> PieceTable:
        return self.engine.table()

    @cached_property
    def pieces(self) -> list[bytes]:
        return self.table.listed()

    @cached_property
    def piece_ids(self) -> Mapping[bytes, int]:
        """A byte-fallback piece and a one-letter piece have the same bytes; the later one is the one in use."""
        return {piece: token for token, piece in enumerate(self.pieces)}

    @cached_property
    def is_special(self) -> Array:
        return np.isin(np.arange(self.size), list(self.specials))

    @cached_property
    def byte_pieces(self) -> range:
        """The ids that spell out, byte by byte, what the vocabulary lacks; empty where it has none."""
        first = self.pieces.index(b"\0") if b"\0" in self.pieces else 0
        return range(first, first + 256) if self.pieces[first + 255 : first + 256] == [b"\xff"] else range(0)

    def spelling(self, token: int) -> str:
        if not 0 <= token < self.size:
            return f"⟦{token}⟧"
        return self.engine.piece(token).decode(errors="backslashreplace")

    def token_id(self, text: str) -> int:
        """The id that a user means by a number or by a token's spelling."""
        if text in self.engine.special_ids:
            return self.engine.special_ids[text]
        if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS and int(text) < self.size:
            return int(text)
        if text and (piece := text.encode(errors="replace")) in self.piece_ids:
            return self.piece_ids[piece]
        known = ", ".join(list(self.engine.special_ids)[:_SHOWN_SPECIALS]) or "none"
        raise ShardlensError(
            f"{self.name} has no token '{text}'.",
            f"Give an id below {self.size:,}, or a token's exact spelling (its special tokens: {known}).",
        )

    def why_without(self, role: str) -> str:
        return (
            f"The configuration of {self.name} names {self.unknown_marks[role]!r} as the {_TITLES[role]}, "
            "but its vocabulary lacks that token, so the id is not known."
        )

    def require_role(self, role: str) -> int:
        token: int | None = getattr(self.roles, role)
        if token is None:
            has_none = f"This recipe needs the {_TITLES[role]}, and {self.name} has none."
            why = self.why_without(role) if role in self.unknown_marks else has_none
            raise ShardlensError(why, how_to_name(role))
        return token

    def vocabulary_digest(self, size: int) -> str:
        """A hash of the ordinary pieces below `size`, the same in whatever file they came."""
        sampled = (self.engine.piece(token) for token in range(_DIGEST_MARGIN, size - _DIGEST_MARGIN, _DIGEST_STRIDE))
        return xxhash.xxh3_64_hexdigest(b"\0".join(sampled))

    @cached_property
    def _verdict(self) -> verified.Verdict | None:
        return verified.verdict_on(self.engine)

    @cached_property
    def _fast(self) -> FastEncoder | None:
        verdict = self._verdict if self.spec.engine == "auto" else None
        is_usable = verdict and verdict.agrees and verified.is_installed()
        return FastEncoder(self.engine, verdict.disputed) if verdict and is_usable else None

    def prepare_for_bulk(self) -> None:
        if self._fast:
            self._fast.built()

    @property
    def bulk_engine(self) -> str:
        """The library that `encode_bulk` uses."""
        if self.spec.engine == "transformers":
            return "transformers"
        return "gigatoken" if self._fast else self.engine.library

    def speed_notes(self, size: int) -> list[str]:
        """For a plan that encodes so many bytes or tokens, where the fast engine would help."""
        if self.spec.engine != "auto" or self._fast or (self._verdict and not self._verdict.agrees):
            return []
        if self._verdict:
            return [
                f"{self.name} would encode many times faster, with the same ids, under the 'fast' extra. "
                + how_to_install("fast")
            ]
        if size < _WORTH_VERIFYING or self.engine.model not in ("BPE", "") or self.engine.lossy:
            return []
        command = wording.command("verify-engine", wording.as_argument(self.name))
        return [f"{self.name} may be able to encode many times faster. To find out, run: {command}"]

    def encode(self, texts: Sequence[str], parse_specials: bool = False) -> Ragged:
        """The reference engine's ids. Text that spells a special token stays text unless asked."""
        return self.engine.encode(texts, parse_specials)

    def encode_bulk(self, texts: Sequence[str], parse_specials: bool = False) -> Ragged:
        """The same ids as `encode`, from the fast engine where it is verified."""
        return (self._fast or self.engine).encode(texts, parse_specials)

    def decode_bytes(self, rows: Ragged, strip_space: bool = True) -> list[bytes]:
        """Each row's exact bytes, without the space that the tokenizer put in front. All ids must exist."""
        decoded = self.table.joined(rows)
        return [text.removeprefix(b" ") for text in decoded] if strip_space and self.engine.adds_space else decoded
