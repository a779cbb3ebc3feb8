"""The vocabulary of Megatron-LM's TikTokenizer: a JSON list of ranks, which leaves the rest to flags.

Those flags move every id, so they are part of the tokenizer's name, as in `vocab.json?size=32000&specials=100`.
A manifest then names the very tokenizer that wrote, and any command can be given it.
"""

import base64
import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlencode

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.tokenizers.rank_schemes import LEAD, LOWER, SPACES, UPPER, Scheme
from shardlens.tokenizers.ranks import RankEngine

PATTERNS = {
    "v1": LEAD + r"+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
    "v2": rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES,
}
USUAL_TOKENS = ("<unk>", "<s>", "</s>", "<mask>", "<pad>", "<cls>", "<sep>")
_NEEDED_TOKENS = USUAL_TOKENS[:3]  # all that Megatron's legacy tokenizer asks for
_USUAL_SIZE = 1 << 17
_MOST_SPECIALS = 100_000  # each is an alternative in one regular expression
_BYTES = 256
_WITH_SETTINGS = re.compile(r"(.+?)\?((?:size|specials|pattern|token)=.*)")


@frozen
class Settings:
    """The defaults are the script's, except that a file with too few pieces for its size is used whole."""

    size: int | None = None  # special tokens included
    specials: int = 1000  # they have the first ids
    pattern: str = "v2"
    token: tuple[str, ...] = ()  # the spellings of the first special tokens

    def __post_init__(self) -> None:
        if self.pattern not in PATTERNS:
            raise ShardlensError(
                phrase("{@tiktoken_pattern}") + f" is '{self.pattern}'.", f"Use one of {', '.join(PATTERNS)}."
            )
        if not (least := max(len(self.token), len(_NEEDED_TOKENS))) <= self.specials <= _MOST_SPECIALS:
            raise ShardlensError(
                phrase("{@tiktoken_num_special_tokens}") + f" is {self.specials:,}.",
                f"Give from {least} to {_MOST_SPECIALS:,}.",
            )
        if self.size is not None and self.size < self.specials + _BYTES:
            raise ShardlensError(
                phrase("{@vocab_size}")
                + f" is {self.size}, which has no room for {self.specials:,} special tokens and the {_BYTES} bytes.",
                phrase("Raise it, or lower {@tiktoken_num_special_tokens}."),
            )
        counts = Counter(self.spellings)
        if "" in counts or len(counts) < self.specials or not all(map(counts.get, _NEEDED_TOKENS)):
            raise ShardlensError(
                phrase("{@tiktoken_special_tokens} has an empty or repeated token, ")
                + f"or lacks one of {' '.join(_NEEDED_TOKENS)}.",
                "List each token once, in the order of their ids.",
            )

    @property
    def spellings(self) -> list[str]:
        first = self.token or USUAL_TOKENS[: self.specials]
        return [*first, *(f"<SPECIAL_{token}>" for token in range(len(first), self.specials))]

    def name_with(self, file: str) -> str:
        chosen = {key: value for key, value in vars(self).items() if value != getattr(Settings, key)}
        return f"{file}?{urlencode(chosen, doseq=True, safe='<>/|')}" if chosen else file

    @staticmethod
    def in_name(name: str) -> "Settings":
        found = _WITH_SETTINGS.fullmatch(name)
        given = parse_qs(found[2] if found else "", keep_blank_values=True)
        tokens, pattern = tuple(given.pop("token", ())), given.pop("pattern", [Settings.pattern])[-1]
        if set(given) - {"size", "specials"} or not all(values[-1].isdecimal() for values in given.values()):
            raise ShardlensError(
                f"The settings in {name} can't be read.", "They are size=N, specials=N, pattern=v1 and token=TEXT."
            )
        return Settings(pattern=pattern, token=tokens, **{key: int(values[-1]) for key, values in given.items()})


def file_in(name: str) -> str | None:
    """Of a name that has settings."""
    found = _WITH_SETTINGS.fullmatch(name)
    return found[1] if found else None


def _piece(path: Path, rank: int, entry: object) -> bytes:
    if isinstance(entry, dict) and entry.get("rank") == rank and isinstance(entry.get("token_bytes"), str):
        return base64.b64decode(entry["token_bytes"])
    raise ShardlensError(
        f"Entry {rank:,} of {path} lacks token_bytes, or its rank is not {rank}.",
        "Megatron needs each entry's rank to be its place in the list. Get a sound copy of the file.",
    )


class RankListEngine(RankEngine):
    def __init__(self, path: Path, content: bytes, settings: Settings) -> None:
        entries, first = json.loads(content), settings.specials
        size = settings.size or min(_USUAL_SIZE, first + len(entries))
        if size > first + len(entries):
            raise ShardlensError(
                phrase("{@vocab_size}")
                + f" is {size:,}, but {path} has {len(entries):,} pieces, after {first:,} special tokens.",
                f"Give the size that the model has, which is at most {first + len(entries):,}.",
            )
        ranks = {_piece(path, rank, entry): first + rank for rank, entry in enumerate(entries[: size - first])}
        if len(ranks) < size - first:
            raise ShardlensError(f"{path} lists a piece twice.", "Get a sound copy of it.")
        scheme = Scheme(PATTERNS[settings.pattern], "", size, dict(enumerate(settings.spellings)))
        super().__init__(path, content, ranks, scheme)
