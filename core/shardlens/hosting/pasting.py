"""Paths as people paste them into a page, and commands for them to paste out of it."""

import os
import re
import shlex
from contextlib import suppress
from urllib.parse import unquote

from shardlens.phrases import Action
from shardlens.tokenizers import locating

_STRAIGHT = str.maketrans("‘’`“”", "'''\"\"")
_QUOTED = re.compile(r"""(^|[\s/\[])['"].*['"]|\\ """)
_WORDS = re.compile(r'"([^"]+)"(?=[\s,]|$)|(\S+)')


def paths_in(text: str) -> list[str]:
    """As a shell, a script or a file manager had them, unless a file really has that name. A blend stays whole."""
    if os.path.lexists(os.path.expanduser(text)):
        return [text]
    text = re.sub(r"^--data-path[ =]+", "", text.strip())
    if text.startswith("file:///"):
        return [unquote(text.removeprefix("file://"))]
    if _QUOTED.search(straight := text.translate(_STRAIGHT)) and not re.match(r"[\d.]+\s", text):
        with suppress(ValueError):  # a lone quote is part of a name
            words = shlex.split(straight.removeprefix("[").removesuffix("]") if straight[0] == "[" else straight)
            return [path for word in words if (path := word.removesuffix(","))]
    return [text] if text else []


def unquoted(text: str) -> str:
    """For a field that takes one path."""
    found = paths_in(text)
    return found[0] if len(found) == 1 else text


def words_in(text: str) -> list[str]:
    """Separated by spaces or commas, except in double quotes. A token in A=B may itself be a comma."""
    words: list[str] = []
    for quoted, bare in _WORDS.findall(text):
        words += [quoted] if quoted else [bare] if "=" in text else filter(None, bare.split(","))
    return words


def as_words(words: list[str] | tuple[str, ...]) -> str:
    return " ".join(f'"{word}"' if re.search(r"[\s,]", word) else word for word in words)


def line_of(action: Action) -> str:
    names = (str(value) for name, value in action.options.items() if name in ("tokenizer", "from", "to"))
    return locating.setting_for(names) + str(action)
