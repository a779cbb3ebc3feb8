"""The turns of conversations, found by spelling the ids and looking for a template's headers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shardlens.dataset.tuning import templates
from shardlens.dataset.tuning.templates import ASSISTANT, HEADER_PIECES, USER, Template
from shardlens.shards.ragged import Array, offsets_of
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile

_MARK = re.compile(r"<.+>|⟦\d+⟧".encode())
_OPENING_MARKS = (b"<s>", b"<bos>", b"<|begin_of_text|>")  # they belong to the turn that follows
_LONGEST_ENDING = 6  # tokens of marks and whitespace after a turn's text
_CONVERSATIONS = 0.3  # of the examples; a few documents may be about a template
_NEARLY_ALL = 0.9
_TRIED_EXAMPLES = 32


@dataclass(frozen=True)
class Turn:
    role: str
    start: int
    text_start: int  # after its header
    text_stop: int  # before the marks that close it
    stop: int
    closers: tuple[int, ...]


@dataclass(frozen=True)
class Chat:
    template: Template
    vocabulary: Tokenizer | Mapping[int, str]

    def _piece(self, token: int) -> bytes:
        if not isinstance(self.vocabulary, Tokenizer):
            return self.vocabulary.get(token, "\0").encode()
        return self.vocabulary.engine.piece(token) if 0 <= token < self.vocabulary.size else f"⟦{token}⟧".encode()

    def _turn(self, role: str, start: int, text_start: int, stop: int, ids: Array, pieces: Array) -> Turn:
        text_stop = stop
        while text_stop > max(text_start, stop - _LONGEST_ENDING):
            if pieces[text_stop - 1].strip() and not _MARK.fullmatch(pieces[text_stop - 1]):
                break
            text_stop -= 1
        closers = tuple(int(ids[place]) for place in range(text_stop, stop) if pieces[place].strip())
        return Turn(role, start, text_start, text_stop, stop, closers)

    def turns(self, ids: Array) -> list[Turn]:
        """What comes before the first header is in none of them."""
        tokens, which = np.unique(ids, return_inverse=True)
        known = np.array([*map(self._piece, tokens.tolist()), None], object)[:-1]  # without None, NumPy makes strings
        pieces, offsets = known[which], offsets_of(np.fromiter(map(len, known), np.int64)[which])
        headers = list(self.template.pattern.finditer(b"".join(pieces)))
        starts = np.searchsorted(offsets, [header.start() for header in headers], side="right") - 1
        text_starts = np.searchsorted(offsets, [header.end() for header in headers]).tolist()
        edges = [start - (start > 0 and pieces[start - 1] in _OPENING_MARKS) for start in starts.tolist()]
        return [
            self._turn(self.template.role_of(header), start, min(text_start, stop), stop, ids, pieces)
            for header, start, text_start, stop in zip(
                headers, edges, text_starts, [*edges[1:], len(ids)], strict=False
            )
        ]


def _candidates(profile: Profile | None, tokenizer: Tokenizer | None) -> Iterator[Chat]:
    if tokenizer:
        yield from (Chat(template, tokenizer) for template in templates.COMMON)
        if own := templates.of_tokenizer(tokenizer):
            yield Chat(own, tokenizer)
        return
    for family, pieces in HEADER_PIECES.items():
        if profile is None or profile.family == family:
            yield from (Chat(template, pieces) for template in templates.COMMON)


def find(examples: Sequence[Array], profile: Profile | None, tokenizer: Tokenizer | None) -> Chat | None:
    """The template that some examples are written in."""
    examples = examples[:: -(-len(examples) // _TRIED_EXAMPLES) or 1]
    for chat in _candidates(profile, tokenizer) if examples else ():
        every = list(map(chat.turns, examples))
        if np.mean([{USER, ASSISTANT} <= {turn.role for turn in turns} for turns in every]) < _CONVERSATIONS:
            continue
        # Where the vocabulary is a guess, small ids could spell a header anywhere by chance.
        if profile or np.mean([bool(turns) and turns[0].start == 0 for turns in every]) >= _NEARLY_ALL:
            return chat
    return None
