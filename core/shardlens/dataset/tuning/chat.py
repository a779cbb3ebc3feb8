"""The turns of conversations, found by spelling the ids and looking for a template's headers."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shardlens.dataset.tuning import templates
from shardlens.dataset.tuning.templates import ASSISTANT, HEADER_PIECES, USER, Template
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile

_MARK = re.compile(r"<.+>|⟦\d+⟧".encode())
_OPENING_MARKS = (b"<s>", b"<bos>", b"<|begin_of_text|>")  # they belong to the turn that follows
_LONGEST_ENDING = 6  # tokens of marks and whitespace after a turn's text
_CONVERSATIONS = 0.3  # of the examples; a few documents may be about a template
_NEARLY_ALL = 0.9
_TRIED_EXAMPLES = 16


@frozen
class Turn:
    role: str
    start: int
    text_start: int  # after its header
    text_stop: int  # before the marks that close it
    stop: int
    closers: tuple[int, ...]
    opens_blank: bool  # with whitespace, which may as well be the last of the header


class _Speller(dict[int, bytes]):
    """The bytes of each id, looked up once. Where only the headers' pieces are known, the others are blank."""

    def __init__(self, vocabulary: Tokenizer | Mapping[int, str]) -> None:
        self._vocabulary = vocabulary

    def __missing__(self, token: int) -> bytes:
        if not isinstance(known := self._vocabulary, Tokenizer):
            self[token] = known.get(token, "\0").encode()
        else:
            self[token] = known.engine.piece(token) if 0 <= token < known.size else f"⟦{token}⟧".encode()
        return self[token]

    def spelled(self, ids: Array) -> "_Spelled":
        tokens, which = np.unique(ids, return_inverse=True)
        known = np.array([*map(self.__getitem__, tokens.tolist()), None], object)[:-1]  # without None, it makes strings
        pieces = known[which]
        return _Spelled(ids, pieces, offsets_of(np.fromiter(map(len, known), np.int64)[which]), b"".join(pieces))


@frozen
class _Spelled:
    ids: Array
    pieces: Array
    offsets: Array  # of the pieces in the text
    text: bytes

    def _turn(self, role: str, start: int, text_start: int, stop: int) -> Turn:
        pieces, text_stop = self.pieces, stop
        while text_stop > max(text_start, stop - _LONGEST_ENDING):
            if pieces[text_stop - 1].strip() and not _MARK.fullmatch(pieces[text_stop - 1]):
                break
            text_stop -= 1
        closers = tuple(int(self.ids[place]) for place in range(text_stop, stop) if pieces[place].strip())
        return Turn(role, start, text_start, text_stop, stop, closers, not b"".join(pieces[text_start:][:1]).strip())

    def turns(self, template: Template) -> list[Turn]:
        headers = list(template.pattern.finditer(self.text))
        starts = np.searchsorted(self.offsets, [header.start() for header in headers], side="right") - 1
        text_starts = np.searchsorted(self.offsets, [header.end() for header in headers]).tolist()
        edges = [start - (start > 0 and self.pieces[start - 1] in _OPENING_MARKS) for start in starts.tolist()]
        return [
            self._turn(template.role_of(header), start, min(text_start, stop), stop)
            for header, start, text_start, stop in zip(
                headers, edges, text_starts, [*edges[1:], len(self.ids)], strict=False
            )
        ]


@frozen
class Chat:
    template: Template
    _speller: _Speller

    def turns(self, ids: Array) -> list[Turn]:
        """What comes before the first header is in none of them."""
        return self._speller.spelled(ids).turns(self.template)


def _templates(tokenizer: Tokenizer | None) -> Iterator[Template]:
    yield from templates.COMMON
    if tokenizer and (own := templates.of_tokenizer(tokenizer)):
        yield own


def _fits(every: list[list[Turn]], is_guessed: bool) -> bool:
    if np.mean([{USER, ASSISTANT} <= {turn.role for turn in turns} for turns in every]) < _CONVERSATIONS:
        return False
    # Where the vocabulary is a guess, small ids could spell a header anywhere by chance.
    return not is_guessed or bool(np.mean([bool(turns) and turns[0].start == 0 for turns in every]) >= _NEARLY_ALL)


def find(examples: Sequence[Array], profile: Profile | None, tokenizer: Tokenizer | None) -> Chat | None:
    """The template that some examples are written in."""
    partial = [pieces for family, pieces in HEADER_PIECES.items() if profile is None or profile.family == family]
    for speller in map(_Speller, [tokenizer] if tokenizer else partial) if examples else ():
        spelled = list(map(speller.spelled, examples[:: -(-len(examples) // _TRIED_EXAMPLES)]))
        for template in _templates(tokenizer):
            if _fits([example.turns(template) for example in spelled], profile is None):
                return Chat(template, speller)
    return None
