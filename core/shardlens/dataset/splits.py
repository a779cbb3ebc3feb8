"""The words by which the name of a file or folder says which split it holds."""

import re

WORDS = {"train": "train|training", "validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}


def named_in(name: str) -> str | None:
    found = (split for split, words in WORDS.items() if re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", name))
    return next(found, None)
