"""A tokenizer's name as a trainer needs it: nanotron hands the one in `.ds.metadata` to `AutoTokenizer`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shardlens.formats.staged import Writer
from shardlens.phrases import phrase
from shardlens.tokenizers import catalogue, locating
from shardlens.tokenizers.snapshots import MAIN_FILES

_LOADABLE_WITH = ("tokenizer.json", "tokenizer.model", "tokenizer_config.json")


def _loadable_folder(path: Path) -> str | None:
    folder = path.parent if path.name in MAIN_FILES else path
    return os.path.abspath(folder) if any(os.path.isfile(folder / name) for name in _LOADABLE_WITH) else None


def _for_transformers(name: str) -> str | None:
    """A Hub id or a folder. It knows neither the catalogue's names, nor a lone file, nor NAME@REVISION."""
    if os.path.isabs(name):
        return _loadable_folder(Path(name))
    own = locating.installed_path(name)
    if own and (folder := _loadable_folder(own)):
        return folder
    repository = name.partition("@")[0]
    return entry.hub_id if (entry := catalogue.lookup(repository)) else None if own else repository


def in_metadata(tokenizer: Mapping[str, Any] | None) -> str | None:
    """The best name there is. A bar or a line's end in it would be taken for the end of the field."""
    name = (_for_transformers(tokenizer["name"]) or tokenizer["name"]) if tokenizer else None
    return name if name and name.isprintable() and "|" not in name else None


def caveats(writer: Writer, tokenizer: Mapping[str, Any] | None) -> Iterator[str]:
    if "tokenizer" not in writer.holds:
        return
    if tokenizer is None or (name := in_metadata(tokenizer)) is None:
        yield phrase("The metadata names no tokenizer, and nanotron looks for one there. Name it with {@tokenizer}.")
    elif _for_transformers(tokenizer["name"]) is None:
        yield f"nanotron can't load the tokenizer {name}. " + phrase(
            "For that trainer, give a Hub id or a model's folder with {@tokenizer}."
        )
    elif "@" in tokenizer["name"] and not os.path.isabs(name):
        yield f"The metadata has no place for a revision, so nanotron will load the newest of {name}."
