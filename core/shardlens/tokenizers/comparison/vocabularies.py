"""Can a shard written with A be read with B? Pieces are compared as bytes, so `Ġ` and `▁` match."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.comparison.special_tokens import SpecialTokens

_FEW = 0.01  # of a vocabulary: the special tokens and fillers in which two copies of it may differ
_SHOWN_SPECIALS = 6  # some tokenizers have hundreds


@dataclass(frozen=True)
class Side:
    name: str
    engine: str
    size: int
    special_tokens: dict[str, int]
    roles: dict[str, int | None]
    normalizer: str
    pre_tokenizer: str
    cleans_up_spaces: bool = False

    @staticmethod
    def of(tokenizer: Tokenizer) -> "Side":
        engine, roles = tokenizer.engine, vars(tokenizer.roles)
        library = "transformers" if tokenizer.spec.engine == "transformers" else engine.library
        specials = {name: token for token, name in sorted(tokenizer.specials.items())}
        settings = (engine.normalizer, engine.pre_tokenizer, tokenizer.cleans_up_spaces)
        return Side(tokenizer.name, library, engine.size, specials, roles, *settings)

    def facts(self) -> dict[str, str]:
        specials = " ".join(list(self.special_tokens)[:_SHOWN_SPECIALS])
        more = len(self.special_tokens) - _SHOWN_SPECIALS
        return {
            "engine": self.engine,
            "size": f"{self.size:,}",
            "roles": ", ".join(f"{role} {token}" for role, token in self.roles.items() if token is not None),
            "special tokens": f"{specials} and {more:,} more" if more > 0 else specials,
            "normalizer": self.normalizer,
            "pre-tokenizer": self.pre_tokenizer,
            "clean-up of spaces": "yes" if self.cleans_up_spaces else "no",
        }


@frozen(eq=False)
class Vocabularies:
    a: Tokenizer
    b: Tokenizer

    @cached_property
    def in_b(self) -> Array:
        """For each id of A, the id of the same piece in B, or -1. A piece that keeps its id is matched to it."""
        return _counterparts(self.a, self.b)

    @cached_property
    def special_tokens(self) -> SpecialTokens:
        return SpecialTokens(self.a, self.b)

    @cached_property
    def only_b(self) -> Array:
        return np.flatnonzero(_counterparts(self.b, self.a) < 0)

    @cached_property
    def counts(self) -> dict[str, int]:
        shared = int(np.sum(self.in_b >= 0))
        kept = int(np.sum(self.in_b == np.arange(self.a.size)))
        return {"shared": shared, "moved": shared - kept, "only_a": self.a.size - shared, "only_b": len(self.only_b)}

    @cached_property
    def relation(self) -> str:
        common = min(self.a.size, self.b.size)
        if not np.array_equal(self.in_b[:common], np.arange(common)):
            few = max(self.counts["only_a"], self.counts["only_b"]) <= _FEW * common
            return "same-pieces" if few and self.counts["moved"] else "different"
        if self.a.size == self.b.size:
            return "identical"
        return "b-extends-a" if self.b.size > common else "a-extends-b"

    @property
    def answer(self) -> str:
        a, b, more, moved = self.a.name, self.b.name, abs(self.a.size - self.b.size), self.counts["moved"]
        return {
            "identical": f"Yes. The vocabularies are identical, so a shard written with {a} reads the same with {b}.",
            "b-extends-a": f"Yes. {b} extends {a} with {more:,} more ids, so it reads every shard written with {a}.",
            "a-extends-b": f"Only in part. {a} extends {b} with {more:,} more ids, which {b} can't read.",
            "same-pieces": (
                f"No. They have the same pieces under other ids ({moved:,} moved), so a "
                f"shard written with {a} is token soup to {b}."
            ),
            "different": (
                f"No. They are different vocabularies: {b} gives the same meaning to "
                f"{self.counts['shared'] - moved:,} of the {self.a.size:,} ids of {a}."
            ),
        }[self.relation]

    def differences(self, containing: str = "") -> dict[str, list[str | int | None]]:
        """A table, by columns, of the pieces that are missing on one side or have another id."""
        rows: list[tuple[str, str, int | None, int | None]] = []
        for token, there in enumerate(self.in_b.tolist()):
            if there < 0:
                rows.append((self.a.spelling(token), "only in A", token, None))
            elif there != token:
                rows.append((self.a.spelling(token), "moved", token, there))
        rows += [(self.b.spelling(token), "only in B", None, token) for token in self.only_b.tolist()]
        titles = ("piece", "difference", "id in A", "id in B")
        return {title: [row[column] for row in rows if containing in row[0]] for column, title in enumerate(titles)}


def _counterparts(ours: Tokenizer, theirs: Tokenizer) -> Array:
    kept = {token for token, piece in enumerate(ours.pieces[: theirs.size]) if theirs.pieces[token] == piece}
    ids = (token if token in kept else theirs.piece_ids.get(piece, -1) for token, piece in enumerate(ours.pieces))
    return np.fromiter(ids, np.int64, ours.size)
