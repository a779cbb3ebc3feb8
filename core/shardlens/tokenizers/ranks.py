"""The reference engine for rank files and `tekken.json`: tiktoken."""

import base64
import codecs
import hashlib
import json
import tempfile
import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array, Ragged
from shardlens.tokenizers.engine import Engine, roles_by_spelling
from shardlens.tokenizers.rank_schemes import SCHEMES, SPACES_BUT_THE_LAST, Scheme

Ranks = dict[bytes, int]

# The same matches. tiktoken keeps a way back for each repetition and fails at a million, so this repeats thousands.
_SPACES_BY_THE_THOUSAND = r"\s(?:\s{1000})*\s{0,999}(?!\S)"
_TEKKEN_NAMED = """<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
    [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad>"""


def read_tekken(text: str) -> tuple[Ranks, Scheme]:
    settings = json.loads(text)
    size, skip = settings["config"]["default_vocab_size"], settings["config"]["default_num_special_tokens"]
    ranks = {base64.b64decode(p["token_bytes"]): p["rank"] + skip for p in settings["vocab"][: size - skip]}
    listed = {token["rank"]: token["token_str"] for token in settings.get("special_tokens") or ()}
    named = listed or dict(enumerate(_TEKKEN_NAMED.split()))
    return ranks, Scheme(settings["config"]["pattern"], "", size, named)


def read_lines(content: bytes, path: Path) -> tuple[Ranks, Scheme]:
    words = content.removeprefix(codecs.BOM_UTF8).split()
    ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    if len(ranks) not in SCHEMES:
        raise ShardlensError(
            f"{path} is a rank file of an unknown tokenizer, and such files don't say how text is split.",
            "Use the tokenizer.json of the same model.",
        )
    return ranks, SCHEMES[len(ranks)]


class RankEngine(Engine):
    library = "tiktoken"

    def __init__(self, path: Path, content: bytes, ranks: Ranks, scheme: Scheme) -> None:
        from tiktoken import Encoding

        self.digest = hashlib.sha256(content).hexdigest()
        self.path, self._scheme = path, scheme
        self._pieces = {token: piece for piece, token in ranks.items()}
        if len(self._pieces) < len(ranks) or any(bytes([byte]) not in ranks for byte in range(256)):
            raise ShardlensError(  # tiktoken would panic
                f"{path} gives two pieces one rank, or lacks one of the 256 single bytes.", "Get a sound copy of it."
            )
        self.size = scheme.size
        others = (token for token in range(self.size) if token not in self._pieces)
        self.specials = {token: scheme.named.get(token, f"<|reserved_{token}|>") for token in others}
        self.reserved = list(scheme.named.values())
        self.roles = scheme.roles or roles_by_spelling(self.special_ids)
        self.template = ([] if self.roles.bos is None else [self.roles.bos], ())
        self.normalizer = scheme.normalizer
        self.pre_tokenizer = f"Split({scheme.pattern})"
        named = {spelling: token for token, spelling in scheme.named.items()}
        pattern = scheme.pattern.replace(f"|{SPACES_BUT_THE_LAST}|", f"|{_SPACES_BY_THE_THOUSAND}|")
        self._encoding = Encoding(path.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=named)

    def piece(self, token: int) -> bytes:
        return self._pieces.get(token) or self.specials[token].encode()

    def parts(self, text: str) -> list[str]:
        return self._scheme.parts(text)

    def _ids(self, text: str, parse_specials: bool) -> Array:
        # tiktoken copies the allowed spellings at every call, and there may be thousands.
        allowed = set(self.reserved_in(text) if parse_specials else ())
        try:
            return self._encoding.encode_to_numpy(text, allowed_special=allowed, disallowed_special=()).view(np.int32)
        except ValueError as error:  # a tekken.json brings a pattern of its own
            raise ShardlensError(
                f"tiktoken can't encode a text of {len(text):,} characters with {self.path}: {error}.",
                "Shorten its longest run of like characters, or use the tokenizer.json of the same model.",
            ) from error

    def _encode_parts(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        return Ragged.of_arrays([self._ids(text, parse_specials) for text in texts])

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        if self.normalizer == "NFC":
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        return self.in_parts(texts, partial(self._encode_parts, parse_specials=parse_specials))

    @cached_property
    def _lines(self) -> bytes:
        return b"".join(b"%b %d\n" % (base64.b64encode(piece), token) for token, piece in sorted(self._pieces.items()))

    def rules(self) -> bytes:
        return f"{self._scheme.pattern}\n{self.normalizer}\n".encode() + self._lines

    def fast(self) -> Any:
        import gigatoken

        with tempfile.NamedTemporaryFile(suffix=".tiktoken") as file:
            file.write(self._lines)
            file.flush()
            return gigatoken.Tokenizer.from_tiktoken(file.name, self._scheme.fast_name)
