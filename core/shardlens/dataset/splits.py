"""The words by which the name of a file or folder says which split it holds."""

import re
from collections.abc import Sequence

from shardlens import storage, wording

TRAIN = "train"
WORDS = {"train": "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}


def _named(name: str) -> list[str]:
    return [split for split, words in WORDS.items() if re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", name)]


def named_in(name: str) -> str | None:
    return next(iter(_named(name)), None)


def _only_named_in(name: str) -> str | None:
    """None also for a name such as train_and_val."""
    found = _named(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    return found[0] if len(found) == 1 else None


def of_shards(paths: Sequence[str], stated: Sequence[str]) -> list[str | None]:
    """As a dataset states it, or by a shard's name, or else by the nearest folder that not all of them share."""
    names = wording.short_names([storage.absolute(path).rstrip("/") for path in paths])
    words = ([split, *name.split("/")[::-1]] for split, name in zip(stated, names, strict=True))
    found = [next(filter(None, map(_only_named_in, some)), None) for some in words]
    others = TRAIN if "validation" in found and TRAIN not in found else None  # as beside web.bin and val.bin
    return [name or others for name in found]
