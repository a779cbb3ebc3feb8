"""One commit of a tokenizer in the Hub client's cache, and whether all of its files are there."""

import filecmp
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAIN_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "tekken.json", "vocab.json", "vocab.txt")
_CONFIG, _MARKS, _MODEL_CONFIG = "tokenizer_config.json", "special_tokens_map.json", "config.json"
_FOR_TRANSFORMERS = (_MODEL_CONFIG, "added_tokens.json")  # only that engine reads them
_FOLDER = re.compile(rf".*/models--([^/]+)/snapshots/({COMMIT.pattern})")


def _deciding(listed: Collection[str]) -> list[str]:
    """The files that the ids and the marks come from, whether the repository has them or not."""
    main = next((name for name in _MAIN_FILES if name in listed), None)
    return [main, *(["merges.txt"] if main == "vocab.json" else []), _CONFIG, _MARKS] if main else []


def tokenizer_files(listed: Collection[str]) -> list[str]:
    """Those to fetch, of all a repository's files. There are none if it has no tokenizer."""
    deciding = _deciding(listed)
    return [name for name in (*deciding, *_FOR_TRANSFORMERS) if deciding and name in listed]


@dataclass(frozen=True)
class Snapshot:
    repository: str
    commit: str
    folder: Path

    @staticmethod
    def at(folder: Path) -> "Snapshot | None":
        found = _FOLDER.fullmatch(folder.as_posix())
        return Snapshot(found[1].replace("--", "/"), found[2], folder) if found else None

    @staticmethod
    def cached(repository: str, revision: str) -> "Snapshot | None":
        from huggingface_hub import try_to_load_from_cache

        paths = (try_to_load_from_cache(repository, name, revision=revision) for name in _MAIN_FILES)
        return next((Snapshot.at(Path(path).parent) for path in paths if isinstance(path, str)), None)

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def _listing(self) -> list[str] | None:
        from huggingface_hub import errors, get_cached_repo_tree

        try:
            return [file.path for file in get_cached_repo_tree(self.repository, revision=self.commit)]
        except errors.CachedRepoTreeNotFoundError:
            return None

    def _is_unrecorded(self, name: str) -> bool:
        """The cache has neither the file, nor a record that the commit has none."""
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self.repository, name, revision=self.commit) is None

    def _own_files(self) -> list[str]:
        return _deciding(list(filter(self.has, _MAIN_FILES)))

    @property
    def lacking(self) -> list[str]:
        """The files that are not here, and that the commit has or may have."""
        if (listed := self._listing()) is not None:
            return [name for name in _deciding(listed) if name in listed and not self.has(name)]
        own = self._own_files()
        preferred = takewhile(lambda name: name not in own, _MAIN_FILES)
        return list(filter(self._is_unrecorded, [*preferred, *own]))

    def _names_end_mark(self) -> bool:
        try:
            return "eos_token" in json.loads((self.folder / _CONFIG).read_bytes())
        except (OSError, ValueError, TypeError):
            return False

    @property
    def seems_whole(self) -> bool:
        """A cache that was filled through a mirror doesn't record which files a commit lacks.

        The configuration overrides the map of marks, and a program that took the model's too has asked for everything.
        """
        if not (lacking := self.lacking):
            return True
        is_undecided = set(lacking) <= {_MARKS, *_MAIN_FILES} and self._listing() is None
        return is_undecided and (_MARKS not in lacking or self._names_end_mark() or self.has(_MODEL_CONFIG))

    def has_same_tokenizer(self, other: "Snapshot") -> bool:
        names = [name for name in self._own_files() if self.has(name) or other.has(name)]
        return filecmp.cmpfiles(self.folder, other.folder, names, shallow=False)[0] == names
