"""The reference engine for `.model` files: SentencePiece."""

import hashlib
from collections.abc import Sequence
from typing import Any

from shardlens.shards.ragged import Ragged
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.piece_table import PieceTable

UNIGRAM, BPE = 1, 2  # model types and piece types, as sentencepiece_model.proto numbers them
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
_USED_TO_ENCODE = ("model_type", "byte_fallback", "treat_whitespace_as_suffix", "unk_piece")
_USED_TO_NORMALIZE = ("precompiled_charsmap", "add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces")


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
        self._base_size = processor.get_piece_size()
        self.specials = {i: str(p.piece) for i, p in enumerate(model.pieces) if p.type in (UNKNOWN, CONTROL)}
        ids = (processor.bos_id(), processor.eos_id(), processor.pad_id(), processor.unk_id())
        self.roles = catalogue.Roles(*(token if token >= 0 else None for token in ids))

        yuan = catalogue.CATALOGUE["yuan2"]
        has_yuan_pieces = self._base_size == yuan.base_size and processor.piece_to_id("<eod>") == yuan.roles.eos
        self._is_yuan = has_yuan_pieces and not plain
        if self._is_yuan:  # its script, not its folder, says what its special tokens are
            self.specials |= {token: processor.id_to_piece(token) for token in catalogue.YUAN_SPECIALS}
            self.specials |= dict(enumerate(catalogue.YUAN_ADDED, self._base_size))
            self.roles = yuan.roles
        else:
            self.specials |= added or {}
        self.size = max(self._base_size, max(self.specials) + 1)
        self.reserved = list(self.specials.values())
        self.template = ([] if self.roles.bos is None else [self.roles.bos], ())

        rules = model.normalizer_spec
        self.adds_space = rules.add_dummy_prefix
        self.lossy = bool(rules.precompiled_charsmap) or rules.remove_extra_whitespaces
        self.normalizer = f"{rules.name} + collapse spaces" if rules.remove_extra_whitespaces else rules.name
        self.pre_tokenizer = "▁ for spaces, and before the text" if rules.add_dummy_prefix else "▁ for spaces"

    def piece(self, token: int) -> bytes:
        if token in self.specials or token >= self._base_size:
            return self.specials.get(token, "").encode()
        piece = self._model.pieces[token]
        return bytes.fromhex(piece.piece[3:5]) if piece.type == BYTE else piece.piece.replace("▁", " ").encode()

    def table(self) -> PieceTable:
        spellings = self._processor.id_to_piece(list(range(self._base_size)))
        added = [b""] * (self.size - self._base_size)
        table = PieceTable.of([*(spelling.replace("▁", " ").encode() for spelling in spellings), *added])
        may_be_bytes = (token for token, spelling in enumerate(spellings) if spelling.startswith("<0x"))
        return table.changed({token: self.piece(token) for token in (*may_be_bytes, *self.specials)})

    def id_of(self, spelling: str) -> int | None:
        token: int = self._processor.piece_to_id(spelling)  # the unknown token's, for what is no piece
        return self.special_ids.get(spelling, token if self._processor.id_to_piece(token) == spelling else None)

    def _encode_around_specials(self, text: str) -> list[int]:
        """Each part between special tokens is a text of its own, as transformers 4.33 had it."""
        parts = self.special_pattern.split(text)  # the special tokens are at the odd positions
        for position in range(1, len(parts), 2):
            # The tokens that Yuan's script adds swallow the spaces beside them.
            if self._is_yuan and self.special_ids[parts[position]] > self._processor.eos_id():
                parts[position - 1] = parts[position - 1].rstrip()
                parts[position + 1] = parts[position + 1].lstrip()
        encoded = ([self.special_ids[part]] if i % 2 else self._processor.encode(part) for i, part in enumerate(parts))
        return [token for part in encoded for token in part]

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        if parse_specials and any(map(self.special_pattern.search, texts)):
            return Ragged.of_lists([self._encode_around_specials(text) for text in texts])
        return Ragged.of_lists(self._processor.encode(list(texts), num_threads=1) if texts else [])

    def scores(self) -> Sequence[float] | None:
        unigram = self._model.trainer_spec.model_type == UNIGRAM
        return [piece.score for piece in self._model.pieces] if unigram else None

    def rules(self) -> bytes:
        model = parse_model(self.content)
        model.DiscardUnknownFields()
        for settings, kept in ((model.trainer_spec, _USED_TO_ENCODE), (model.normalizer_spec, _USED_TO_NORMALIZE)):
            values = {name: getattr(settings, name) for name in kept}
            settings.Clear()
            for name, value in values.items():
                setattr(settings, name, value)
        return bytes(model.SerializeToString(deterministic=True))

    def fast(self) -> Any:
        import gigatoken

        return gigatoken.Tokenizer.from_sentencepiece(self.rules())
