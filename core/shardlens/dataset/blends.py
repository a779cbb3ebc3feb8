"""Paths with a weight before each, as Megatron's --data-path has them."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from shardlens import formats, storage

_WEIGHT = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _exists(word: str, folder: str) -> bool:
    path = storage.joined(folder, word)
    if storage.is_pattern(word):
        return os.path.lexists(path) or bool(storage.matching(storage.joined_pattern(folder, word)))
    return os.path.lexists(path) or any(os.path.lexists(path + extension) for extension in formats.EXTENSIONS)


def with_weights(paths: Sequence[str], folder: str = "") -> list[tuple[str, str | None]]:
    """The weights and the paths may be separate words, or one string.

    A word that names something that is there is a path, although it reads as a number.
    """
    words = list(paths)
    if len(words) == 1 and _WEIGHT.match(words[0]) and not _exists(words[0], folder):
        with suppress(ValueError):  # a lone quote is part of a name
            words = shlex.split(words[0]) if re.search("['\"]", words[0]) else words[0].split()
    weights = words[::2]
    if len(words) % 2 == 0 and all(_WEIGHT.fullmatch(w) and not _exists(w, folder) for w in weights):
        return list(zip(words[1::2], weights, strict=True))
    return [(path, None) for path in paths]


def given_paths(paths: Sequence[str]) -> list[str]:
    """Without a blend's weights."""
    return [path for path, _ in with_weights(paths)]


def anchored(paths: Sequence[str], folder: str) -> list[str]:
    """The paths and weights that were typed in a folder, for use from any other."""
    blend = ((weight, storage.joined_pattern(folder, path)) for path, weight in with_weights(paths, folder))
    return [word for words in blend for word in words if word is not None]
