"""The reference engine for `tokenizer.json`: the tokenizers library."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shardlens.shards.ragged import Ragged
from shardlens.tokenizers.engine import Engine, roles_by_spelling

if TYPE_CHECKING:
    import gigatoken

_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_BATCH_CHARACTERS = 1 << 18  # an Encoding costs over 100 bytes a token
_KEPT = [*range(33, 127), *range(161, 173), *range(174, 256)]
_MOVED = [byte for byte in range(256) if byte not in _KEPT]
# Byte-level BPE spells the unprintable bytes with the characters from U+0100 on.
_BYTE_OF_CHARACTER = {256 + position: byte for position, byte in enumerate(_MOVED)}


def _steps(component: Any) -> list[dict[str, Any]]:
    """A pipeline component's settings, with nested sequences flattened."""

    def flatten(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if step["type"] != "Sequence":
            yield step
        for key in ("normalizers", "pretokenizers", "decoders"):
            for inner in step.get(key, ()):
                yield from flatten(inner)

    return [] if component is None else list(flatten(json.loads(component.__getstate__())))


def _describe(steps: list[dict[str, Any]]) -> str:
    def settings(step: dict[str, Any]) -> str:
        shown = (f"{k}={v}" for k, v in step.items() if k not in ("type", "precompiled_charsmap", "trim_offsets"))
        return f"{step['type']}({', '.join(shown)})".removesuffix("()")

    return " + ".join(map(settings, steps)) or "none"


def _prepends_space(step: dict[str, Any]) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never"
    return step["type"] == "Prepend" or (step["type"] == "ByteLevel" and bool(step.get("add_prefix_space")))


class HuggingFaceEngine(Engine):
    library = "tokenizers"

    def __init__(self, content: str) -> None:
        # shardlens runs one batch per core itself, and must keep to the cores it was given.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._content = content
        self.digest = hashlib.sha256(content.encode()).hexdigest()
        self._plain = tokenizer = self._build(content, parse_specials=False)
        self._kind = type(tokenizer.model).__name__
        self._added = tokenizer.get_added_tokens_decoder()
        self.specials: dict[int, str] = {token: added.content for token, added in self._added.items() if added.special}
        for token in range(4):  # a file converted from SentencePiece may list its marks as plain pieces
            if (spelling := tokenizer.id_to_token(token)) in ("<unk>", "<s>", "</s>", "<pad>"):
                self.specials[token] = spelling
        # NeoX's added runs of spaces are text, and too common to keep from the fast engine.
        self.reserved = [added.content for added in self._added.values() if added.content.strip(" ")]
        self.size = max(tokenizer.get_vocab_size(with_added_tokens=False), max(self._added, default=-1) + 1)

        normalizers, splitters = _steps(tokenizer.normalizer), _steps(tokenizer.pre_tokenizer)
        self.normalizer, self.pre_tokenizer = _describe(normalizers), _describe(splitters)
        kinds = {step["type"] for step in (*normalizers, *splitters, *_steps(tokenizer.decoder))}
        self._byte_level = "ByteLevel" in kinds
        drops_spaces = bool(kinds & {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"})
        self._joins_words = not self._byte_level and "Metaspace" not in kinds and drops_spaces
        self._continuation = getattr(tokenizer.model, "continuing_subword_prefix", None) or ""
        self._word_end = getattr(tokenizer.model, "end_of_word_suffix", None) or ""
        if self._continuation and not self._byte_level:
            self._joins_words = True
        self.adds_space = self._joins_words or any(map(_prepends_space, normalizers + splitters))
        self.lossy = drops_spaces or bool(kinds & {"BertNormalizer", "Lowercase", "Precompiled", "NFKC", "NFKD"})

        wrapped = tokenizer.encode("a")
        plain = [position for position, added in enumerate(wrapped.special_tokens_mask) if not added]
        self.template = (wrapped.ids[: plain[0]], wrapped.ids[plain[-1] + 1 :]) if plain else ((), ())
        self.roles = roles_by_spelling(self.specials)
        if unknown := getattr(tokenizer.model, "unk_token", None):
            self.roles = replace(self.roles, unk=tokenizer.token_to_id(unknown))

    @staticmethod
    def _build(content: str, parse_specials: bool) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(content)
        tokenizer.no_truncation()  # a saved inference setting would silently cut documents
        tokenizer.no_padding()
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        tokenizer.encode_special_tokens = not parse_specials
        return tokenizer

    @cached_property
    def _spellings(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.specials.values())) or "(?!)")

    @cached_property
    def _parsing(self) -> Any:
        return self._build(self._content, parse_specials=True)

    @cached_property
    def _without_special_pieces(self) -> Any:
        """Unigram lists `</s>` among its pieces, so it matches that text even when told not to."""
        settings = json.loads(self._content)
        settings["added_tokens"] = [token for token in settings["added_tokens"] if not token["special"]]
        for token, piece in enumerate(settings["model"]["vocab"]):
            if token in self.specials:
                piece[0] = f"\U0010ffff{token}\U0010ffff"
        return self._build(json.dumps(settings), parse_specials=False)

    def piece(self, token: int) -> bytes:
        if token in self._added:
            return str(self._added[token].content).encode()
        text: str = self._plain.id_to_token(token) or ""
        if self._word_end and text.endswith(self._word_end):
            text = text.removesuffix(self._word_end) + " "
        elif self._joins_words and not self._word_end:
            joined = self._continuation and text.startswith(self._continuation) and text != self._continuation
            text = text.removeprefix(self._continuation) if joined else " " + text
        if self._byte_level:
            return text.translate(_BYTE_OF_CHARACTER).encode("latin-1", "replace")
        byte = _BYTE_PIECE.fullmatch(text)
        return bytes.fromhex(byte[1]) if byte else text.replace("▁", " ").encode()

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        spelled = parse_specials and any(map(self._spellings.search, texts))
        encoded = _encode(self._parsing if spelled else self._plain, texts)
        if self._kind == "Unigram" and not parse_specials:
            rows = encoded.rows_with(np.isin(encoded.values, list(set(self.specials) - {self.roles.unk})))
            if len(rows):
                again = _encode(self._without_special_pieces, [texts[row] for row in rows])
                return encoded.replace_rows(rows, again)
        return encoded

    def scores(self) -> Sequence[float] | None:
        if self._kind != "Unigram":
            return None
        return [score for _, score in json.loads(self._content)["model"]["vocab"]]

    def fast(self) -> "gigatoken.Tokenizer":
        import gigatoken

        return gigatoken.Tokenizer.from_json(self._content)


def _encode(tokenizer: Any, texts: Sequence[str]) -> Ragged:
    batches, start, characters = [], 0, 0
    for stop, text in enumerate(texts, 1):
        characters += len(text)
        if characters >= _BATCH_CHARACTERS or stop == len(texts):
            encodings = tokenizer.encode_batch_fast(list(texts[start:stop]), add_special_tokens=False)
            batches.append(Ragged.of_lists([encoding.ids for encoding in encodings]))
            start, characters = stop, 0
    return Ragged.join(batches)
