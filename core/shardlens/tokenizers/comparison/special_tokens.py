"""Tokenizers with one vocabulary often disagree on the spaces beside a special token.

LLaMA's SentencePiece model and its "legacy" conversions put ▁ after one, and later conversions don't.
An added token's `lstrip` and `rstrip` swallow the spaces that are there.
"""

import re
from functools import cached_property

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.engine import any_of

AFTER, BEFORE = "after a special token", "before a special token"
_SETTINGS = ("one{}two", "one {} two")


def _spellings(tokenizer: Tokenizer) -> list[str]:
    """The end mark first, since it makes the example that a user will recognise."""
    eos, engine = tokenizer.roles.eos, tokenizer.engine
    first = [engine.specials[eos]] if eos is not None and eos in engine.specials else []
    return [*first, *engine.reserved]


def _marks(ids: Array, tokenizer: Tokenizer) -> list[bytes]:
    marks = ids[tokenizer.is_special[ids]].tolist()
    return [tokenizer.pieces[token] for token in marks if token != tokenizer.roles.unk]


@frozen(eq=False)
class SpecialTokens:
    """Those that both vocabularies hold, and at least one tokenizer cuts out of a text."""

    a: Tokenizer
    b: Tokenizer

    @cached_property
    def spellings(self) -> list[str]:
        ours = (spelling for spelling in _spellings(self.a) if spelling.encode() in self.b.piece_ids)
        theirs = (spelling for spelling in _spellings(self.b) if spelling.encode() in self.a.piece_ids)
        return list(dict.fromkeys([*ours, *theirs]))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self.spellings))

    def in_settings(self) -> list[str]:
        """Short texts that show how each of them is treated."""
        return [setting.format(spelling) for spelling in self.spellings for setting in _SETTINGS]

    def _parts(self, ids: Array, tokenizer: Tokenizer) -> list[str]:
        return self.pattern.split(b"".join(map(tokenizer.pieces.__getitem__, ids.tolist())).decode(errors="replace"))

    def cause(self, a: Array, b: Array) -> str | None:
        """Where both found the same special tokens in a text, and left other spaces beside one."""
        ours, theirs = self._parts(a, self.a), self._parts(b, self.b)
        if len(ours) != len(theirs) or _marks(a, self.a) != _marks(b, self.b):
            return None
        for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            if place and one.removesuffix(one.lstrip()) != other.removesuffix(other.lstrip()):
                return AFTER
            if place < len(ours) - 1 and one.removeprefix(one.rstrip()) != other.removeprefix(other.rstrip()):
                return BEFORE
        return None
