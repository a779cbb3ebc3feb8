"""Which files of a Hub dataset make up which split, by the rules of `load_dataset`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from glob import escape
from typing import Any

from shardlens.dataset.splits import WORDS

DEFAULT = "default"  # the configuration that `load_dataset` gives when none is named
Config = Mapping[str, Any]  # an entry of the card's `configs`
Splits = dict[str, list[str]]  # the patterns of each, or its files

_DATA = re.compile(
    r"\.(parquet|arrow|jsonl?|ndjson|[ct]sv|txt|xml|h(df)?5|tar|zip|pdf|jpe?g|png|webp|tiff?|wav|mp[34]|flac|ogg)(\.|$)",
    re.IGNORECASE,
)
_NO_DATA = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dummy_data.zip")
_SHARDED = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_IN_FOLDER_NAME = r"(^|[-._ 0-9/])({})([-._ 0-9][^/]*)?/"
_IN_FILE_NAME = r"(^|[-._ 0-9/])({})[-._ 0-9][^/]*$"
_PACKED = r"(\.(gz|zstd?|bz2|xz|lz4|zip))?"
_TABLE = re.compile(rf"\.(parquet|arrow|jsonl|ndjson|[ct]sv){_PACKED}$", re.IGNORECASE)
_COMPANION = re.compile(r"(\.shardlens\.json|(^|/)(tokenizer\w*|special_tokens_map|added_tokens|vocab|merges)\.\w+)$")


def _hidden_parts(path: str) -> int:
    *folders, name = path.split("/")
    return sum(folder.startswith((".", "__")) for folder in folders) + name.startswith(".")


def matching(patterns: Sequence[str], files: Iterable[str]) -> list[str]:
    """Only data counts, and what is hidden only if a pattern asks for it."""
    from fsspec.utils import glob_translate

    rules = [
        (re.compile(glob_translate(pattern)), _hidden_parts(pattern)) for pattern in map(posixpath.normpath, patterns)
    ]
    data = (file for file in files if _DATA.search(name := posixpath.basename(file)) and name not in _NO_DATA)
    return sorted(file for file in data if any(it.match(file) and _hidden_parts(file) == n for it, n in rules))


def _of_main_format(files: Sequence[str]) -> list[str]:
    """A picture or a licence that lies among a split's files is no part of it."""
    formats = {file: _DATA.findall(posixpath.basename(file).lower())[0][0] for file in files}
    counts = Counter(formats.values())
    main = max(counts, key=lambda name: (counts[name], name == "parquet", name != "txt"), default=None)
    return [file for file in files if formats[file] == main]


def _named(files: Sequence[str], rule: str, words_of: Mapping[str, str]) -> Splits:
    found = {split: list(filter(re.compile(rule.format(words)).search, files)) for split, words in words_of.items()}
    return {split: list(map(escape, _of_main_format(members))) for split, members in found.items() if members}


def _by_names(files: list[str]) -> Splits:
    """The patterns of each split. The first rule that finds a file decides."""
    sharded = filter(None, map(_SHARDED.fullmatch, files))
    return (
        {found[1]: [f"data/{escape(found[1])}-[0-9]*-of-[0-9]*"] for found in sharded}
        or _named(files, _IN_FOLDER_NAME, WORDS)
        or _named(files, _IN_FILE_NAME, WORDS)
        or _named(files, "{}", {"train": "."})
    )


def _inside_folder(given: Any, files: list[str]) -> Splits:
    if given is None:
        return _by_names(files)
    if given and all(isinstance(pattern, str) for pattern in given):
        given = [{"split": "train", "path": given}]
    return {it["split"]: [it["path"]] if isinstance(it["path"], str) else list(it["path"]) for it in given}


def patterns_of(config: Config, files: Iterable[str]) -> Splits:
    """From the top of the repository: as the card gives them, or else going by the names of the files."""
    folder = config.get("data_dir") or "."
    inside = [posixpath.relpath(file, folder) for file in matching([f"{folder}/**"], files)]
    return {
        split: [posixpath.normpath(posixpath.join(folder, pattern)) for pattern in patterns]
        for split, patterns in _inside_folder(config.get("data_files"), inside).items()
    }


def is_evident(config: Config, split: str, file: str) -> bool:
    """Whether a file that `load_dataset` reads for a split is meant as its data. At a loss, it reads anything."""
    if _COMPANION.search(file):
        return False
    if config.get("data_files") is not None:
        return True
    words = WORDS.get(split, re.escape(split))
    if _TABLE.search(file):
        return any(re.search(rule.format(words), file) for rule in (_IN_FOLDER_NAME, _IN_FILE_NAME))
    # Notes, settings and pictures come in the other formats too, so only the bare name will do, as in `train-01.json`.
    return bool(re.fullmatch(rf"({words})[-_.\d]*(of-\d+)?\.\w+{_PACKED}", posixpath.basename(file)))


def files_of(config: Config, files: Sequence[str]) -> Splits:
    return {split: _of_main_format(matching(patterns, files)) for split, patterns in patterns_of(config, files).items()}
