"""The files of whatever dataset a folder holds, in any layout that shardlens writes there. Others are the user's."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from shardlens import formats
from shardlens.errors import ShardlensError
from shardlens.formats.staged import FolderLayout
from shardlens.storage import manifest
from shardlens.transforms.plan import Output

_LAYOUTS = [writer.folder for writer in formats.WRITERS.values() if writer.folder]
INDEXES = tuple(name for layout in _LAYOUTS for name in (layout.index, layout.split_list) if name)


def _lies_in(folder: Path, name: str) -> bool:
    """Neither an index nor a link may lead a deletion out of the folder."""
    parts = Path(name).parts
    is_plain = bool(parts) and not os.path.isabs(name) and ".." not in parts and "\0" not in name
    return is_plain and not any((folder / parent).is_symlink() for parent in Path(name).parents[:-1])


def _named_in(path: Path, names: Callable[[Any], Iterable[str]]) -> list[Path] | None:
    """None where the file is absent, or of another kind."""
    try:
        return [path.parent / name for name in names(json.loads(path.read_bytes())) if _lies_in(path.parent, name)]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _matching(folder: Path, pattern: str | None) -> list[Path]:
    return [path for path in folder.iterdir() if pattern and re.fullmatch(pattern, path.name)]


def _in_layout(folder: Path, layout: FolderLayout, names_suffice: bool = True) -> Iterator[Path]:
    listed, data = _named_in(folder / layout.index, layout.listed), _matching(folder, layout.data)
    if listed is None and not (data and names_suffice):
        return
    yield from (*data, *(listed or ()), *_matching(folder, layout.leftovers))
    yield from (folder / name for name in (layout.index, *layout.beside))
    for inner in {path.parent for path in listed or ()} - {folder}:  # parallel writers each leave an index
        yield from _in_layout(inner, layout) if inner.is_dir() else ()


def _of_dataset(folder: Path, new: FolderLayout | None = None) -> Iterator[Path]:
    """With no index or manifest, files go by their names alone only if they would pass for the `new` layout's."""
    if folder.is_dir():
        yield (record := folder / manifest.IN_FOLDER)
        for layout in _LAYOUTS:
            yield from _in_layout(folder, layout, layout is new or record.exists())


def _was_written_as_split(folder: Path) -> bool:
    record = manifest.if_readable(str(folder)) if os.access(folder / manifest.IN_FOLDER, os.R_OK) else None
    return record is not None and record.content.get("split") == folder.name


def _of_splits(folder: Path, new_splits: Iterable[str]) -> Iterator[Path]:
    """The list of the old splits, and those of them that no new one replaces."""
    splits = set(filter(_was_written_as_split, folder.iterdir()))
    for layout in _LAYOUTS:
        if layout.split_list and (listed := _named_in(folder / layout.split_list, layout.splits_in)) is not None:
            yield folder / layout.split_list
            splits.update(listed)
    for split in splits - {folder / name for name in new_splits}:
        yield from () if split.is_symlink() else _of_dataset(split)


def _require_own_subfolders(output: Output) -> None:
    """The files change at one instant only within one real folder."""
    for path in {output.folder / output.place.dataset, output.home} - {output.folder}:
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            kind = "a link" if path.is_symlink() else "a file"
            raise ShardlensError(f"{path} is {kind}, where a folder is to be written.", "Choose another output.")


def replaced_by(output: Output) -> set[Path]:
    """Two datasets can't share a folder. Some of these paths may not exist."""
    _require_own_subfolders(output)
    found, whole = set(_of_dataset(output.home, output.writer.folder)), output.folder / output.place.dataset
    if output.place.is_last and whole.is_dir():
        found.update(_of_dataset(whole), _of_splits(whole, output.place.splits))
    return found
