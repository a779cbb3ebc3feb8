"""The reference engine for `.model` files: SentencePiece."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shardlens.shards.ragged import Ragged
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.engine import Engine

if TYPE_CHECKING:
    import gigatoken

UNIGRAM = 1
UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = 2, 3, 4, 5, 6


def parse_model(content: bytes) -> Any:
    from sentencepiece import sentencepiece_model_pb2

    return sentencepiece_model_pb2.ModelProto.FromString(content)


class SentencePieceEngine(Engine):
    library = "sentencepiece"

    def __init__(self, content: bytes, added: dict[int, str] | None = None, plain: bool = False) -> None:
        """`plain` leaves out the tokens that Yuan's script adds to its model."""
        from sentencepiece import SentencePieceProcessor

        self.content = content
        self.digest = hashlib.sha256(content).hexdigest()
        self._processor = processor = SentencePieceProcessor(model_proto=content)
        self._model = model = parse_model(content)
        self._pieces = processor.get_piece_size()
        self.specials = {i: p.piece for i, p in enumerate(model.pieces) if p.type in (UNKNOWN, CONTROL)}
        ids = (processor.bos_id(), processor.eos_id(), processor.pad_id(), processor.unk_id())
        self.roles = catalogue.Roles(*(token if token >= 0 else None for token in ids))

        yuan = catalogue.CATALOGUE["yuan2"]
        self._is_yuan = (
            not plain and self._pieces == yuan.base_size and processor.piece_to_id("<eod>") == yuan.roles.eos
        )
        if self._is_yuan:  # its script, not its folder, says what its special tokens are
            self.specials |= {token: processor.id_to_piece(token) for token in catalogue.YUAN_MARKED}
            self.specials |= dict(enumerate(catalogue.YUAN_ADDED, self._pieces))
            self.roles = yuan.roles
        else:
            self.specials |= added or {}
        self.size = max(self._pieces, max(self.specials) + 1)
        self.reserved = list(self.specials.values())
        self.template = ([] if self.roles.bos is None else [self.roles.bos], ())

        rules = model.normalizer_spec
        self.adds_space = rules.add_dummy_prefix
        self.lossy = bool(rules.precompiled_charsmap) or rules.remove_extra_whitespaces
        self.normalizer = rules.name + " + collapse spaces" * rules.remove_extra_whitespaces
        self.pre_tokenizer = "▁ for spaces" + ", and before the text" * rules.add_dummy_prefix

    def piece(self, token: int) -> bytes:
        if token in self.specials or token >= self._pieces:
            return self.specials.get(token, "").encode()
        piece = self._model.pieces[token]
        return bytes.fromhex(piece.piece[3:5]) if piece.type == BYTE else piece.piece.replace("▁", " ").encode()

    @cached_property
    def _spellings(self) -> re.Pattern[str]:
        choices = "|".join(map(re.escape, sorted(self.reserved, key=len, reverse=True)))
        return re.compile(f"({choices})")

    def _encode_plain(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of_lists(self._processor.encode(list(texts), num_threads=1) if texts else [])

    def _encode_around_specials(self, text: str) -> list[int]:
        """Each part between special tokens is a text of its own, as transformers 4.33 had it."""
        ids = {spelling: token for token, spelling in self.specials.items()}
        parts = self._spellings.split(text)
        if self._is_yuan:  # the tokens that its script adds swallow the spaces beside them
            for position in range(1, len(parts), 2):
                if ids[parts[position]] > 2:
                    parts[position - 1] = parts[position - 1].rstrip()
                    parts[position + 1] = parts[position + 1].lstrip()
        encoded = ([ids[part]] if i % 2 else self._processor.encode(part) for i, part in enumerate(parts))
        return [token for part in encoded for token in part]

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        rows = [row for row, text in enumerate(texts) if parse_specials and self._spellings.search(text)]
        if not rows:
            return self._encode_plain(texts)
        spelled = set(rows)
        plain = self._encode_plain(["" if row in spelled else text for row, text in enumerate(texts)])
        around = Ragged.of_lists([self._encode_around_specials(texts[row]) for row in rows])
        return plain.replace_rows(np.array(rows), around)

    def scores(self) -> Sequence[float] | None:
        unigram = self._model.trainer_spec.model_type == UNIGRAM
        return [piece.score for piece in self._model.pieces] if unigram else None

    def fast(self) -> "gigatoken.Tokenizer":
        import gigatoken

        return gigatoken.Tokenizer.from_sentencepiece(self.content)
