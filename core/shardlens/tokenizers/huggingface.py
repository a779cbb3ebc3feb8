"""The reference engine for `tokenizer.json`: the tokenizers library."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.tokenizers import tokenizer_json
from shardlens.tokenizers.engine import Engine, any_of, roles_by_spelling, unreadable
from shardlens.tokenizers.piece_table import SLACK, PieceTable

_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_FIRST_SPECIALS = ("<unk>", "<s>", "</s>", "<pad>")  # files converted from SentencePiece may list them as plain pieces
_BATCH_CHARACTERS = 1 << 18  # an Encoding costs over 100 bytes a token
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
# Byte-level BPE spells the unprintable bytes with the characters from U+0100 on.
_BYTE_OF_CHARACTER = {256 + position: byte for position, byte in enumerate(_UNPRINTABLE)}


def _prepends_space(step: dict[str, Any]) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never"
    return step["type"] == "Prepend" or (step["type"] == "ByteLevel" and bool(step.get("add_prefix_space")))


class HuggingFaceEngine(Engine):
    """The library takes longer over a list of merges than a small check does, so it gets those only to encode."""

    library = "tokenizers"

    def __init__(self, content: str, name: str = "tokenizer.json") -> None:
        # shardlens runs one batch per core itself, and must keep to the cores it was given.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._content, self._name = content, name
        self.digest = hashlib.sha256(content.encode()).hexdigest()
        settings = orjson.loads(content)
        model = settings["model"]
        self._pipeline = tokenizer = tokenizer_json.pipeline_of(settings)
        is_bpe = tokenizer_json.is_plain_bpe(settings)
        self.model = "BPE" if is_bpe else type(self._plain.model).__name__
        self._is_unigram = self.model == "Unigram"
        self._ids: dict[str, int] = model["vocab"] if is_bpe else self._plain.get_vocab(with_added_tokens=False)
        if is_bpe:
            added = tokenizer_json.added_tokens(settings.get("added_tokens", ()), self._ids)
        else:
            added = {token: it.__getstate__() for token, it in self._plain.get_added_tokens_decoder().items()}
        self._added_settings = added
        self._added: dict[int, str] = {token: it["content"] for token, it in added.items()}
        self._spellings: dict[int, str] = dict(zip(self._ids.values(), self._ids, strict=True))
        if self._is_unigram:  # it may list a piece twice
            self._spellings = {token: piece for token, (piece, _) in enumerate(model["vocab"])}
        self.specials: dict[int, str] = {token: it["content"] for token, it in added.items() if it["special"]}
        for token in range(len(_FIRST_SPECIALS)):
            if (spelling := self._added.get(token) or self._spellings.get(token)) in _FIRST_SPECIALS:
                self.specials[token] = spelling
        # NeoX's added runs of spaces are text, and too common to keep from the fast engine.
        self.reserved = [spelling for spelling in self._added.values() if spelling.strip(" ")]
        self.size = max(len(model["vocab"]), max(self._added, default=-1) + 1)

        normalizers, splitters = (
            tokenizer_json.steps_of(tokenizer.normalizer),
            tokenizer_json.steps_of(tokenizer.pre_tokenizer),
        )
        self.normalizer = " + ".join(map(tokenizer_json.describe, normalizers)) or "none"
        self.pre_tokenizer = " + ".join(map(tokenizer_json.describe, splitters)) or "none"
        kinds = {step["type"] for step in (*normalizers, *splitters, *tokenizer_json.steps_of(tokenizer.decoder))}
        self._byte_level = "ByteLevel" in kinds
        drops_spaces = bool(kinds & {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"})
        self._continuation = model.get("continuing_subword_prefix") or ""
        self._word_end = model.get("end_of_word_suffix") or ""
        implies_spaces = bool(self._continuation) or (drops_spaces and "Metaspace" not in kinds)
        self._joins_words = implies_spaces and not self._byte_level
        self.adds_space = self._joins_words or any(map(_prepends_space, normalizers + splitters))
        self.lossy = drops_spaces or bool(kinds & {"BertNormalizer", "Lowercase", "Precompiled", "NFKC", "NFKD"})

        example = tokenizer.encode("a")
        text_at = [position for position, special in enumerate(example.special_tokens_mask) if not special]
        self.template = (example.ids[: text_at[0]], example.ids[text_at[-1] + 1 :]) if text_at else ((), ())
        self.roles = roles_by_spelling(self.special_ids)
        if unknown := model.get("unk_token"):
            self.roles = replace(self.roles, unk=self.id_of(unknown))

    def _built(self, parse_specials: bool) -> Any:
        try:
            return tokenizer_json.build(self._content, parse_specials)
        except Exception as error:  # the library raises Exception itself
            raise unreadable(self._name, error) from error

    @cached_property
    def _plain(self) -> Any:
        return self._built(parse_specials=False)

    @cached_property
    def _parsing(self) -> Any:
        return self._built(parse_specials=True)

    @cached_property
    def _without_special_pieces(self) -> Any:
        """Unigram lists `</s>` among its pieces, so it matches that text even when told not to."""
        settings = json.loads(self._content)
        settings["added_tokens"] = [token for token in settings["added_tokens"] if not token["special"]]
        for token, piece in enumerate(settings["model"]["vocab"]):
            if token in self.specials:
                piece[0] = f"\U0010ffff{token}\U0010ffff"
        return tokenizer_json.build(json.dumps(settings), parse_specials=False)

    def require_whole(self) -> None:
        _ = self._plain

    def id_of(self, spelling: str) -> int | None:
        return next((token for token, added in self._added.items() if added == spelling), self._ids.get(spelling))

    def extended(self, added: Mapping[int, Mapping[str, Any]]) -> Engine:
        """Like transformers, the library gives each the next free id, whichever one is stated."""
        from tokenizers import AddedToken

        tokenizer = self._built(parse_specials=True)
        for token, settings in sorted(added.items()):
            if self.id_of(spelling := settings["content"]) is None:
                tokenizer.add_tokens(
                    [AddedToken(spelling, **{k: settings[k] for k in tokenizer_json.TOKEN_SETTINGS if k in settings})]
                )
                if tokenizer.token_to_id(spelling) != token:
                    return self
        return HuggingFaceEngine(tokenizer.to_str(), self._name)

    def piece(self, token: int) -> bytes:
        if token in self._added:
            return self._added[token].encode()
        text = self._spellings.get(token, "")
        if self._word_end and text.endswith(self._word_end):
            text = text.removesuffix(self._word_end) + " "
        elif self._joins_words and not self._word_end:
            joined = self._continuation and text.startswith(self._continuation) and text != self._continuation
            text = text.removeprefix(self._continuation) if joined else " " + text
        if self._byte_level:
            return text.translate(_BYTE_OF_CHARACTER).encode("latin-1", "replace")
        byte = _BYTE_PIECE.fullmatch(text)
        return bytes.fromhex(byte[1]) if byte else text.replace("▁", " ").encode()

    def table(self) -> PieceTable:
        if not self._byte_level or self._word_end:
            return super().table()
        spellings = list(map(self._spellings.get, range(self.size), repeat("")))
        characters = np.frombuffer("".join([*spellings, "\0" * SLACK]).encode("utf-32-le"), "<u4")
        byte_of = np.array([*range(256), *_UNPRINTABLE, ord("?")], np.uint8)
        offsets = offsets_of(np.fromiter(map(len, spellings), np.int64, self.size))
        table = PieceTable(byte_of.take(characters, mode="clip"), offsets)
        return table.changed({token: spelling.encode() for token, spelling in self._added.items()})

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        spelled = parse_specials and any(map(self.special_pattern.search, texts))
        encoded = _encode(self._parsing if spelled else self._plain, texts)
        if self._is_unigram and not parse_specials:
            rows = encoded.rows_with(np.isin(encoded.values, list(set(self.specials) - {self.roles.unk})))
            if len(rows):
                again = _encode(self._without_special_pieces, [texts[row] for row in rows])
                return encoded.replace_rows(rows, again)
        return encoded

    def own_decoding(self, rows: Ragged) -> list[str] | None:
        if self._plain.decoder is None:  # the library would put a space between any two pieces
            return None
        return list(self._plain.decode_batch([row.tolist() for row in rows], skip_special_tokens=False))

    def scores(self) -> Sequence[float] | None:
        return [score for _, score in json.loads(self._content)["model"]["vocab"]] if self._is_unigram else None

    @cached_property
    def _normalized_reserved(self) -> re.Pattern[str] | None:
        """The library looks for some added tokens only once it has normalized both them and the text."""
        normalizer = self._pipeline.normalizer
        spellings = [it["content"] for it in self._added_settings.values() if it["normalized"]] if normalizer else []
        if self.normalizer == "NFC":  # which leaves alone all that the fast engine is given
            spellings = [spelling for spelling in spellings if not unicodedata.is_normalized("NFC", spelling)]
        return re.compile(any_of(map(normalizer.normalize_str, spellings))) if spellings else None

    def spells_reserved(self, text: str) -> bool:
        pattern, normalizer = self._normalized_reserved, self._pipeline.normalizer
        return super().spells_reserved(text) or bool(pattern and pattern.search(normalizer.normalize_str(text)))

    @cached_property
    def _rules(self) -> bytes:
        unreserved = {token: it for token, it in self._added_settings.items() if not it["content"].strip(" ")}
        try:
            return tokenizer_json.rules(orjson.loads(self._content)["model"], self._pipeline, unreserved)
        except TypeError as error:
            raise unreadable(self._name, error) from error

    def rules(self) -> bytes:
        return self._rules

    def fast(self) -> Any:
        import gigatoken

        return gigatoken.Tokenizer.from_json(self._rules)


def _encode(tokenizer: Any, texts: Sequence[str]) -> Ragged:
    batches, start, characters = [], 0, 0
    for stop, text in enumerate(texts, 1):
        characters += len(text)
        if characters >= _BATCH_CHARACTERS or stop == len(texts):
            encodings = tokenizer.encode_batch_fast(list(texts[start:stop]), add_special_tokens=False)
            batches.append(Ragged.of_lists([encoding.ids for encoding in encodings]))
            start, characters = stop, 0
    return Ragged.join(batches)
