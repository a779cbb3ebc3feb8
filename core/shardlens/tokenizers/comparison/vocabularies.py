"""Can a shard written with A be read with B? Pieces are compared as bytes, so `Ġ` and `▁` match."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer

_FEW = 0.01  # of a vocabulary: the marks and fillers in which two copies of it may differ


@dataclass(frozen=True)
class Side:
    name: str
    engine: str
    size: int
    special_tokens: dict[str, int]
    roles: dict[str, int | None]
    normalizer: str
    pre_tokenizer: str

    @staticmethod
    def of(tokenizer: Tokenizer) -> "Side":
        engine = tokenizer.engine
        library = "transformers" if tokenizer.spec.engine == "transformers" else engine.library
        specials = {name: token for token, name in sorted(tokenizer.specials.items())}
        return Side(
            tokenizer.name,
            library,
            tokenizer.size,
            specials,
            vars(tokenizer.roles),
            engine.normalizer,
            engine.pre_tokenizer,
        )

    def facts(self) -> dict[str, str]:
        roles = ", ".join(f"{role} {token}" for role, token in self.roles.items() if token is not None)
        names = list(self.special_tokens)
        specials = " ".join(names[:6]) + f" and {len(names) - 6:,} more" * (len(names) > 6)
        described = {"normalizer": self.normalizer, "pre-tokenizer": self.pre_tokenizer}
        return {
            "engine": self.engine,
            "size": f"{self.size:,}",
            "roles": roles,
            "special tokens": specials,
            **described,
        }


@dataclass(frozen=True, eq=False)
class Vocabularies:
    a: Tokenizer
    b: Tokenizer

    @cached_property
    def in_b(self) -> Array:
        """For each id of A, the id of the same piece in B, or -1. A piece that keeps its id is matched to it."""
        return _counterparts(self.a, self.b)

    @cached_property
    def only_b(self) -> Array:
        return np.flatnonzero(_counterparts(self.b, self.a) < 0)

    @cached_property
    def counts(self) -> dict[str, int]:
        shared = self.in_b >= 0
        moved = shared & (self.in_b != np.arange(self.a.size))
        return {
            "shared": int(shared.sum()),
            "moved": int(moved.sum()),
            "only_a": int(np.sum(~shared)),
            "only_b": len(self.only_b),
        }

    @cached_property
    def relation(self) -> str:
        common = min(self.a.size, self.b.size)
        if np.array_equal(self.in_b[:common], np.arange(common)):
            return (
                "identical" if self.a.size == self.b.size else "b-extends-a" if self.b.size > common else "a-extends-b"
            )
        few = max(self.counts["only_a"], self.counts["only_b"]) <= _FEW * common
        return "same-pieces" if few and self.counts["moved"] else "different"

    @property
    def answer(self) -> str:
        a, b, counts = self.a.name, self.b.name, self.counts
        return {
            "identical": f"Yes. The vocabularies are identical, so a shard written with {a} reads the same with {b}.",
            "b-extends-a": (
                f"Yes. {b} extends {a} with {self.b.size - self.a.size:,} more ids, so it "
                f"reads every shard written with {a}."
            ),
            "a-extends-b": (
                f"Only in part. {a} extends {b} with {self.a.size - self.b.size:,} more ids, which {b} can't read."
            ),
            "same-pieces": (
                f"No. They have the same pieces under other ids ({counts['moved']:,} moved), so a "
                f"shard written with {a} is token soup to {b}."
            ),
            "different": (
                f"No. They are different vocabularies: {b} gives the same meaning to "
                f"{counts['shared'] - counts['moved']:,} of the {self.a.size:,} ids of {a}."
            ),
        }[self.relation]

    def differences(self, containing: str = "") -> dict[str, list[str | int | None]]:
        """A table, by columns, of the pieces that are missing on one side or have another id."""
        rows: list[tuple[str, str, int | None, int | None]] = [
            (
                self.a.spelling(token),
                "only in A" if there < 0 else "moved",
                token,
                None if there < 0 else there,
            )
            for token, there in enumerate(self.in_b.tolist())
            if there != token
        ]
        rows += [(self.b.spelling(token), "only in B", None, token) for token in self.only_b.tolist()]
        titles = ("piece", "difference", "id in A", "id in B")
        return {title: [row[column] for row in rows if containing in row[0]] for column, title in enumerate(titles)}


def _counterparts(ours: Tokenizer, theirs: Tokenizer) -> Array:
    # A byte-fallback piece and a one-letter piece have the same bytes; the later one is the one in use.
    ids, others = {piece: token for token, piece in enumerate(theirs.pieces)}, theirs.pieces
    same = (
        token if token < len(others) and others[token] == piece else ids.get(piece, -1)
        for token, piece in enumerate(ours.pieces)
    )
    return np.fromiter(same, np.int64, ours.size)
