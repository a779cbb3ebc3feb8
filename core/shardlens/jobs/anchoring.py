"""Make what was typed in one folder mean the same from any other. The working folder is never ours to change."""

import glob
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shardlens import storage, tokenizers
from shardlens.dataset import discovery
from shardlens.options import Option
from shardlens.tokenizers import catalogue

_WEIGHT = re.compile(r"\d+\.?\d*(e-?\d+)?|\.\d+")


def _path(path: str, folder: str) -> str:
    return path if storage.is_url(path) else os.path.join(folder, os.path.expanduser(path))


def _source(path: str, folder: str) -> str:
    """In a glob, the folder's own brackets and stars must not count as part of the pattern."""
    is_glob = storage.is_pattern(path) and not glob.glob(glob.escape(_path(path, folder)) + "*")
    return _path(path, glob.escape(folder) if is_glob else folder)


def _file_or_name(name: str, folder: str) -> str:
    """A Hub id stays. What exists only in the present folder is anchored too, or it would be read by mistake."""
    is_file = storage.is_pattern(name) or os.path.exists(_path(name, folder)) or os.path.exists(name)
    return _source(name, folder) if is_file else name


def _tokenizer(name: str, folder: str) -> str:
    is_known = catalogue.lookup(name) or name.strip().lower() in map(str.lower, tokenizers.installed())
    return name if is_known else _file_or_name(name, folder)


def _is_weight(word: str, folder: str) -> bool:
    return bool(_WEIGHT.fullmatch(word)) and not discovery.shard_files(storage.starting_with(f"{folder}/{word}."))


def _shards(words: Sequence[str], folder: str) -> tuple[str, ...]:
    """A blend has a weight before each prefix, as separate words or as one string."""
    blend = words
    if len(words) == 1 and _WEIGHT.match(words[0]) and not os.path.exists(_path(words[0], folder)):
        with suppress(ValueError):  # a lone quote is part of a name
            blend = shlex.split(words[0]) if "'" in words[0] else words[0].split()
    if len(blend) % 2 == 0 and all(_is_weight(word, folder) for word in blend[::2]):
        pairs = zip(blend[::2], blend[1::2], strict=True)
        return tuple(word for weight, path in pairs for word in (weight, _source(path, folder)))
    return tuple(_source(path, folder) for path in words)


def anchored(option: Option, value: Any, folder: str) -> Any:
    anchor = {"input": _file_or_name, "tokenizer": _tokenizer, "prefix": _path, "folder": _path}.get(option.kind)
    if value and option.kind == "shards":
        return _shards(value, folder)
    if value and anchor:
        return tuple(anchor(item, folder) for item in value) if option.many else anchor(value, folder)
    return value
