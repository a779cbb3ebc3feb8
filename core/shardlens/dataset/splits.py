"""The words by which the name of a file or folder says which split it holds."""

import re

WORDS = {"train": "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}


def _named(name: str) -> list[str]:
    return [split for split, words in WORDS.items() if re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", name)]


def named_in(name: str) -> str | None:
    return next(iter(_named(name)), None)


def only_named_in(name: str) -> str | None:
    """None also for a name such as train_and_val."""
    found = _named(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    return found[0] if len(found) == 1 else None
