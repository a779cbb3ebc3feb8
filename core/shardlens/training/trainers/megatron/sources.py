"""The flags that name the data."""

import json
import re
from collections.abc import Sequence

import numpy as np

from shardlens.training.blend import normalized
from shardlens.training.launch import (
    SPLIT_KEYS,
    TRAIN,
    USUAL_SPLIT,
    Prefixes,
    shares_in,
)
from shardlens.training.settings import Settings
from shardlens.training.start import Start

SHARED = ("data_path", "data_args_path")
PER_SPLIT = (*(f"{key}_data_path" for key in SPLIT_KEYS), "per_split_data_args_path")


def _prefixes(given: Settings, name: str, words: Sequence[str]) -> Prefixes:
    try:
        weights = [float(word) for word in words[::2]] if len(words) % 2 == 0 else []
    except ValueError:
        weights = []
    if weights and not any(given.reals(name, words[::2])):
        raise given.invalid(name, "weights above 0")
    return Prefixes(tuple(word.strip() for word in (words[1::2] if weights else words)), tuple(weights) or None)


def _listed_per_split(start: Start, given: Settings) -> tuple[Prefixes, ...]:
    if not given.has(name := PER_SPLIT[-1]):
        return tuple(_prefixes(given, name, given.words(name)) for name in PER_SPLIT[:-1])
    try:
        lists = [json.loads(start.read(given.text(name)))[key] or [] for key in SPLIT_KEYS]
        lists = [found.split() if isinstance(found, str) else list(map(str, found)) for found in lists]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise given.invalid(name, f"a JSON file with the keys {', '.join(SPLIT_KEYS)}") from None
    return tuple(_prefixes(given, name, words) for words in lists)


def read(start: Start, given: Settings) -> tuple[tuple[Prefixes, ...], tuple[float, ...] | None]:
    if not any(map(given.has, SHARED)):
        prefixes, shares = _listed_per_split(start, given), None
    else:
        name = next(filter(given.has, SHARED))
        words = given.words(name) if name == "data_path" else start.read(given.text(name)).split()
        prefixes = (_prefixes(given, name, words),) * len(SPLIT_KEYS)
        stated = shares_in(given, re.findall(r"[.0-9]+", given.text("split", USUAL_SPLIT)))
        shares = tuple(normalized(np.array(stated)).tolist())
    if not prefixes[TRAIN].paths:
        named = next(filter(given.has, (*SHARED, PER_SPLIT[0], PER_SPLIT[-1])), None)
        raise given.invalid(named, "prefixes to train on") if named else given.lacks("data_path", PER_SPLIT[0])
    return prefixes, shares
