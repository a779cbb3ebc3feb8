"""What a rank file leaves to its maker's code: how text is split, and the special tokens."""

import re
from collections.abc import Callable
from itertools import pairwise

from shardlens.frozen import frozen
from shardlens.tokenizers.catalogue import CATALOGUE, Roles

SPACES_BUT_THE_LAST = r"\s+(?!\S)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = rf"\s*[\r\n]+|{SPACES_BUT_THE_LAST}|\s+"
_SUFFIXES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_CL100K = _SUFFIXES + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
_QWEN2 = _CL100K.replace("{1,3}", "")  # one digit at a time
_CASED_WORD = f"{LEAD}{UPPER}*{LOWER}+{_SUFFIXES}?|{LEAD}{UPPER}+{LOWER}*{_SUFFIXES}?"
_O200K = _CASED_WORD + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

_LLAMA_TEXT, _LLAMA_RUN = 400_000, 25_000  # the most characters that Meta's code encodes at once
_HALF_RUN = _LLAMA_RUN // 2
_RUN = re.compile(r"\s+|\S+")


def _whole(text: str) -> list[str]:
    return [text]


def _cuts_in_runs(text: str) -> list[int]:
    # A run that is too long covers one of these blocks, and looking at them is far quicker than finding every word.
    if not any(_RUN.fullmatch(text, end - _HALF_RUN, end) for end in range(_HALF_RUN, len(text) + 1, _HALF_RUN)):
        return []
    return [cut for run in _RUN.finditer(text) for cut in range(run.start() + _LLAMA_RUN, run.end(), _LLAMA_RUN)]


def _llama_parts(text: str) -> list[str]:
    """Meta's code cuts a long text, and then each long run of whitespace or of anything else, even inside a word."""
    if len(text) <= _LLAMA_RUN:
        return [text]
    slices = (text[start : start + _LLAMA_TEXT] for start in range(0, len(text), _LLAMA_TEXT))
    return [part[start:stop] for part in slices for start, stop in pairwise([0, *_cuts_in_runs(part), len(part)])]


@frozen
class Scheme:
    pattern: str
    fast_name: str
    size: int
    named: dict[int, str]
    roles: Roles | None = None
    normalizer: str = "none"
    parts: Callable[[str], list[str]] = _whole


def _named(first: int, *groups: str) -> dict[int, str]:
    return {token: f"<|{name}|>" for token, name in enumerate(" ".join(groups).split(), first)}


def _reserved(kind: str, first: int, last: int) -> str:
    return " ".join(f"{kind}reserved_special_token_{number}" for number in range(first, last + 1))


_CL100K_NAMED = _named(100257, "endoftext fim_prefix fim_middle fim_suffix") | _named(100276, "endofprompt")
_QWEN = _named(151643, "endoftext im_start im_end", *(f"extra_{number}" for number in range(205)))
# Both as in llama-models 0.3.0.
_LLAMA3 = _named(
    128000,
    "begin_of_text end_of_text",
    _reserved("", 0, 1),
    "finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image",
    _reserved("", 2, 245),
)
_LLAMA4 = _named(
    200000,
    "begin_of_text end_of_text fim_prefix fim_middle fim_suffix header_start header_end eom eot step",
    _reserved("text_post_train_", 0, 5),
    "python_start python_end finetune_right_pad",
    _reserved("text_post_train_", 8, 68),
    "image_start image_end",
    _reserved("vision_", 0, 1),
    "tile_x_separator tile_y_separator",
    _reserved("vision_", 2, 5),
    "image vision_reserved_special_token_6 patch",
    _reserved("vision_", 7, 1047),
    _reserved("reasoning_", 0, 7),
    "reasoning_thinking_start reasoning_thinking_end",
    _reserved("", 0, 903),
)
SCHEMES = {  # by the number of ranks
    50256: Scheme(_GPT2, "gpt2", 50257, _named(50256, "endoftext")),
    100256: Scheme(_CL100K, "gpt4", 100277, _CL100K_NAMED, CATALOGUE["cl100k"].roles),
    199998: Scheme(_O200K, "o200k", 200019, _named(199999, "endoftext")),
    128000: Scheme(_CL100K, "gpt4", 128256, _LLAMA3, CATALOGUE["llama3"].roles, parts=_llama_parts),
    200000: Scheme(_O200K, "o200k", 202048, _LLAMA4, CATALOGUE["llama4"].roles, parts=_llama_parts),
    151643: Scheme(_QWEN2, "qwen2", 151851, _QWEN, CATALOGUE["qwen"].roles, normalizer="NFC"),
}
