"""Make what was typed in one folder mean the same from any other. The working folder is never ours to change."""

import os
from collections.abc import Mapping
from typing import Any

from shardlens import storage
from shardlens.dataset import blends
from shardlens.options import Command, Option
from shardlens.tokenizers import catalogue, locating


def _file_or_name(folder: str, name: str) -> str:
    """A Hub id stays. What exists only in the present folder is anchored too, or it would be read by mistake."""
    is_file = storage.is_pattern(name) or os.path.exists(storage.joined(folder, name)) or os.path.exists(name)
    return storage.joined_pattern(folder, name) if is_file else name


def _tokenizer(folder: str, name: str) -> str:
    is_known = catalogue.lookup(name) or locating.installed_path(name)
    return name if is_known else _file_or_name(folder, name)


def _anchored(option: Option, value: Any, folder: str) -> Any:
    anchor = {"input": _file_or_name, "tokenizer": _tokenizer}.get(
        option.kind, storage.joined if option.is_path else None
    )
    if value and option.kind == "shards":
        return tuple(blends.anchored(value, folder))
    if value and anchor:
        return tuple(anchor(folder, item) for item in value) if option.many else anchor(folder, value)
    return value


def anchored(command: Command, given: Mapping[str, Any], folder: str) -> dict[str, Any]:
    return {name: _anchored(command.option(name), value, folder) for name, value in command.values(given).items()}
