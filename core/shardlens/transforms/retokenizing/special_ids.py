"""What each special id of one tokenizer becomes in another."""

from collections.abc import Sequence

import numpy as np

from shardlens.dataset.conventions import Conventions
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import Mention, joined, phrase
from shardlens.shards.ragged import Array, Ragged
from shardlens.tokenizers import Tokenizer

DROPPED = -1


def parse_mappings(given: Sequence[str], source: Tokenizer, target: Tokenizer) -> dict[int, int]:
    """`A=B`, each an id or a spelling. `A=` drops the token."""
    mapped = {}
    for text in given:
        cut = next((len(name) for name in source.specials.values() if text.startswith(name + "=")), text.find("=", 1))
        if cut < 0:
            raise ShardlensError(
                joined([Mention("map_tokens", text), " has no '='."]), "Write it as A=B, or as A= to drop the token."
            )
        old, new = text[:cut], text[cut + 1 :]
        token = int(old) if old.isdecimal() and old.isascii() and len(old) < 10 else source.token_id(old)
        mapped[token] = target.token_id(new) if new else DROPPED
    return mapped


@frozen
class SpecialMap:
    table: dict[int, int]
    ambiguous: tuple[int, int] | None  # the id that is both BOS and end mark, and what it becomes as BOS

    @staticmethod
    def between(source: Tokenizer, target: Tokenizer, conventions: Conventions, given: dict[int, int]) -> "SpecialMap":
        """By the user's word, else by role, else by spelling."""
        by_spelling = {spelling: token for token, spelling in target.specials.items()}
        table = {token: by_spelling[name] for token, name in source.specials.items() if name in by_spelling}
        ours, theirs = source.roles, target.roles
        if ours.bos == ours.eos and conventions.bos is not None and theirs.bos is not None:
            table[conventions.bos] = theirs.bos
        if ours.unk is not None:
            table[ours.unk] = DROPPED if theirs.unk is None else theirs.unk
        for old, new in (
            (ours.pad, theirs.pad),
            (ours.bos, theirs.bos),
            (ours.eos, theirs.eos),
            (conventions.eos, theirs.eos),
        ):
            if old is not None and new is not None:
                table[old] = new
        both = conventions.bos if conventions.bos == conventions.eos and conventions.bos not in given else None
        return SpecialMap(table | given, None if both is None or theirs.bos is None else (both, theirs.bos))

    def apply(
        self, rows: Ragged, places: Array, conventions: Conventions, source: Tokenizer, target: Tokenizer
    ) -> Array:
        """The new id for the special id at each place."""
        ids = rows.values[places]
        distinct, which = np.unique(ids, return_inverse=True)
        for token in distinct.tolist():
            if token not in self.table:
                name = source.spelling(token) if token < source.size else str(token)
                raise ShardlensError(
                    f"The source uses the special token {name} (id {token}), which has "
                    f"no counterpart in {target.name}.",
                    phrase(
                        "Say what it becomes with {mapped}, or drop it with {dropped}.",
                        mapped=Mention("map_tokens", f"{name}=TOKEN"),
                        dropped=Mention("map_tokens", f"{name}="),
                    ),
                )
        mapped: Array = np.array([self.table[token] for token in distinct.tolist()], np.int64)[which]
        if self.ambiguous:
            token, as_bos = self.ambiguous
            row_starts = rows.offsets[:-1][rows.lengths > 1]
            text_follows = rows.values.take(places + 1, mode="clip") != token
            opens = np.isin(places, row_starts) | (rows.values[places - 1] == token) & text_follows
            mapped[(ids == token) & opens & ~np.isin(places + 1, rows.offsets)] = as_bos
        return mapped
