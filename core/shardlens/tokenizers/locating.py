"""From a tokenizer's name to its files: in SHARDLENS_TOKENIZERS, at a path, or on the Hub."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from shardlens.errors import ShardlensError
from shardlens.tokenizers import catalogue, hub, rank_lists, suggestions
from shardlens.tokenizers.catalogue import Entry
from shardlens.tokenizers.hub_requests import MAIN
from shardlens.tokenizers.snapshots import COMMIT
from shardlens.wording import quoted

FOLDER_VARIABLE = "SHARDLENS_TOKENIZERS"
_HUB_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_REVISION = re.compile(r"\w[\w.+/-]{0,199}")


def installed() -> dict[str, Path]:
    """The tokenizers in SHARDLENS_TOKENIZERS, by name."""
    root = Path(os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or os.devnull))
    found = sorted(root.iterdir()) if root.is_dir() else []
    return {folder.name: folder for folder in found if folder.is_dir() and not folder.name.startswith(".")}


def with_revision(name: str) -> tuple[str, str]:
    """The two parts of NAME@REVISION."""
    stem, _, revision = name.strip().rpartition("@")
    if not stem or not _REVISION.fullmatch(revision) or ".." in revision:
        return name, MAIN
    return stem, revision.lower() if COMMIT.fullmatch(revision.lower()) else revision


def _on_the_hub(name: str) -> list[hub.Wanted]:
    name, revision = with_revision(name)
    if entry := catalogue.lookup(name):
        # Another repository's tags and branches say nothing of this one's, but a commit is in one of them only.
        stand_in = entry.fallback_hub_id if revision == MAIN or COMMIT.fullmatch(revision) else None
        return [hub.Wanted(hub_id, revision, has_known_marks=True) for hub_id in (entry.hub_id, stand_in) if hub_id]
    is_file_name = name.lower().endswith((*suggestions.FILE_SUFFIXES, "."))
    is_id = _HUB_ID.fullmatch(name) and not is_file_name and not re.search(r"--|\.\.", name)
    return [hub.Wanted(name, revision)] if is_id else []


def installed_path(name: str) -> Path | None:
    return {key.lower(): folder for key, folder in installed().items()}.get(name.strip().lower())


def setting_for(names: Iterable[str]) -> str:
    """What to put before a command line, so that these names mean the same in another shell."""
    folders = [found.absolute().parent for name in names if (found := installed_path(name))]
    return f"{FOLDER_VARIABLE}={quoted(str(folders[0]))} " if folders else ""


def _own_path(name: str) -> Path | None:
    """A catalogue name beats a folder of that name in the working directory, which often holds shards."""
    path = Path(os.path.expanduser(name))
    return path if name and not catalogue.lookup(name) and os.path.exists(path) else None


def _with_suggestions(error: ShardlensError, name: str) -> ShardlensError:
    stem = with_revision(name)[0] if _on_the_hub(name) else name
    nearest = [] if isinstance(error, hub.NotMistyped) else suggestions.nearest(stem, installed())
    offered = " or ".join(other for other in nearest if other != stem)
    return ShardlensError(error.message, f"Did you mean {offered}? " * bool(offered) + error.fix, error.passing)


def entry_of(name: str) -> Entry | None:
    """The catalogue's, for one of its names at any revision. A path with an @ is no such name."""
    is_local = "@" in name and (installed_path(name) or _own_path(name))
    return None if is_local else catalogue.lookup(with_revision(name)[0])


def locate(name: str, download: bool, latest: bool = True) -> Path:
    """Without `latest`, a whole copy in the cache will do, even if its branch has moved on. So it will for a
    catalogue name, whose vocabulary and marks are fixed."""
    latest = latest and not catalogue.lookup(name)
    if path := installed_path(name) or _own_path(name):
        return path
    choices = _on_the_hub(name)
    try:
        if choices and (found := hub.find(choices, ("always" if latest else "if-lacking") if download else "never")):
            return found.folder
    except ShardlensError as error:
        if entry_of(name) or "/" in name or "@" in name or isinstance(error, hub.NotMistyped):
            raise _with_suggestions(error, name) from error
    was_asked = download and choices
    absent = ShardlensError(
        f"The tokenizer '{name}' is not on this machine" + (", nor to be had from the Hub." if was_asked else "."),
        f"Give a folder or file that exists, a Hub id, or one of: {', '.join(catalogue.CATALOGUE)}.",
    )
    raise _with_suggestions(absent, name)


def fetch_if_prompt(name: str) -> None:
    """Into the cache, for work that can do without: a Hub that is silent at first gets no second try."""
    if not (installed_path(name) or _own_path(name)) and (choices := _on_the_hub(name)):
        hub.find(choices, "if-prompt")


def portable(name: str) -> str:
    """The name as it must be given from another working directory."""
    path = _own_path(name)
    return os.path.abspath(path) if path and not installed_path(name) else name


def refines(recorded: str | None, given: str) -> bool:
    """Whether a manifest names the given file, with the settings that the file itself leaves open."""
    file = rank_lists.file_in(recorded) if recorded else None
    return file is not None and os.path.realpath(file) == os.path.realpath(os.path.expanduser(given))
