"""Why a text is not the same once a tokenizer has encoded and decoded it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardlens import wording
from shardlens.shards.ragged import Array, Ragged, occurrences
from shardlens.tokenizers import Tokenizer

UNKNOWNS, NORMALIZATION, LEADING_SPACE, CLEAN_UP = "unknowns", "normalization", "leading space", "clean-up of spaces"
# What transformers replaces in a decoding, in this order, for clean_up_tokenization_spaces.
_CLEANED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_BEFORE, _AFTER = 16, 24  # characters that an example shows around the first change


@dataclass(frozen=True)
class Loss:
    """The lines lost to one cause, and the first of them: its number, and an excerpt before and after."""

    cause: str
    lines: int
    line: int
    text: str
    decoded: str
    file: str = ""


def _cleaned_up(text: str) -> str:
    for spaced in _CLEANED:
        text = text.replace(spaced, spaced.strip())
    return text


def _decoded(encoded: Ragged, tokenizer: Tokenizer) -> Sequence[str]:
    texts = tokenizer.engine.own_decoding(encoded)
    if texts is None:
        texts = [content.decode(errors="replace") for content in tokenizer.decode_bytes(encoded)]
    return list(map(_cleaned_up, texts)) if tokenizer.cleans_up_spaces else texts


def _cause(text: str, decoded: str, ids: Array, tokenizer: Tokenizer) -> str:
    """The gravest, where a line has several."""
    if "".join(text.split()) != "".join(decoded.split()):
        unknown = tokenizer.roles.unk
        marked = unknown is not None and occurrences(ids, unknown) > text.count(tokenizer.spelling(unknown))
        # A tokenizer with no unknown token drops the characters that it lacks.
        return UNKNOWNS if marked or tokenizer.engine.normalizer == "none" else NORMALIZATION
    # What follows a special token is often encoded as a text of its own.
    ours, theirs = (
        [part.lstrip(" ") for part in tokenizer.engine.special_pattern.split(whole)] for whole in (text, decoded)
    )
    return LEADING_SPACE if ours == theirs else CLEAN_UP


def _excerpts(text: str, decoded: str, cause: str) -> list[str]:
    compared = re.compile(r"\S" if cause in (UNKNOWNS, NORMALIZATION) else "(?s).")
    same = len(wording.shared_start(["".join(compared.findall(whole)) for whole in (text, decoded)]))
    excerpts = []
    for whole in (text, decoded):
        change = [*(match.start() for match in compared.finditer(whole)), len(whole)][same]
        start, stop = max(0, change - _BEFORE), change + _AFTER
        excerpts.append(("…" if start else "") + whole[start:stop] + ("…" if stop < len(whole) else ""))
    return excerpts


def losses(texts: Sequence[str], numbers: Sequence[int], encoded: Ragged, tokenizer: Tokenizer) -> list[Loss]:
    """One for each cause. `numbers` are those of the texts' lines."""
    decoded = _decoded(encoded, tokenizer)
    rows: dict[str, list[int]] = {}
    for row, (before, after) in enumerate(zip(texts, decoded, strict=True)):
        if before != after:
            rows.setdefault(_cause(before, after, encoded[row], tokenizer), []).append(row)
    return [
        Loss(cause, 1 + len(others), numbers[first], *_excerpts(texts[first], decoded[first], cause))
        for cause, (first, *others) in rows.items()
    ]


def merged(earlier: Sequence[Loss], later: Sequence[Loss]) -> list[Loss]:
    """The commonest cause first."""
    by_cause = {loss.cause: loss for loss in earlier}
    for loss in later:
        first = by_cause.get(loss.cause) or replace(loss, lines=0)
        by_cause[loss.cause] = replace(first, lines=first.lines + loss.lines)
    return sorted(by_cause.values(), key=lambda loss: (-loss.lines, loss.line))
