"""One commit of a tokenizer in the Hub client's cache, and whether all of its files are there."""

import filecmp
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from shardlens.frozen import frozen
from shardlens.storage.writing.files import replace_with

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
MAIN_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "tekken.json", "vocab.json", "vocab.txt")
_CONFIG, _MARKS, _MODEL_CONFIG = "tokenizer_config.json", "special_tokens_map.json", "config.json"
_FOR_TRANSFORMERS = (_MODEL_CONFIG, "added_tokens.json")  # only that engine reads them
CHAT_TEMPLATE = "chat_template.jinja"
_FOLDER = re.compile(rf".*/models--([^/]+)/snapshots/({COMMIT.pattern})")
# Our record of each commit's files. The client's `.no_exist` would bind other programs to a mirror's 404 for good.
_LISTINGS = ".shardlens"
_ABSENCES = ".no_exist"
_PLAIN_FOLDERS = ("blobs", "refs", "snapshots", _ABSENCES, _LISTINGS)  # none holds a listing that the client cached


def _deciding(has: Callable[[str], bool]) -> list[str]:
    """The files that the ids and the marks come from, whether the repository has them or not."""
    main = next(filter(has, MAIN_FILES), None)
    return [main, *(["merges.txt"] if main == "vocab.json" else []), _CONFIG, _MARKS] if main else []


def tokenizer_files(has: Callable[[str], bool]) -> list[str]:
    """Those to fetch, the main one first. There are none if the repository has no tokenizer."""
    deciding = _deciding(has)
    return [deciding[0], *filter(has, (*deciding[1:], *_FOR_TRANSFORMERS, CHAT_TEMPLATE))] if deciding else []


def _record(path: Path, text: str) -> None:
    """Other processes read the cache meanwhile."""
    if not (path.is_file() and path.read_text() == text):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_with(path, text.encode(), durable=False)


def _root(repository: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).expanduser().resolve() / f"models--{repository.replace('/', '--')}"


@frozen
class Snapshot:
    repository: str
    commit: str
    folder: Path

    @staticmethod
    def at(folder: Path) -> "Snapshot | None":
        found = _FOLDER.fullmatch(folder.as_posix())
        return Snapshot(found[1].replace("--", "/"), found[2], folder) if found else None

    @staticmethod
    def of(repository: str, commit: str) -> "Snapshot":
        """Where it is in the cache, or would be."""
        return Snapshot(repository, commit, _root(repository) / "snapshots" / commit)

    @staticmethod
    def cached(repository: str, revision: str) -> "Snapshot | None":
        """By the cache's documented layout, since importing the client's reader takes longer than most checks."""
        branch = _root(repository) / "refs" / revision
        commit = branch.read_text() if branch.is_file() else revision
        found = Snapshot.of(repository, commit)
        return found if COMMIT.fullmatch(commit) and any(map(found.has, MAIN_FILES)) else None

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def _branch_file(self, branch: str) -> Path:
        return self.folder.parents[1] / "refs" / branch

    def become(self, branch: str) -> None:
        """The commit that the cache has for this branch or tag."""
        _record(self._branch_file(branch), self.commit)

    @contextmanager
    def keeping(self, branch: str) -> Iterator[None]:
        """A download by a branch's name moves the cache's branch, before the other files are there."""
        file = self._branch_file(branch)
        before = file.read_text() if file.is_file() else None
        try:
            yield
        finally:
            if before:
                _record(file, before)

    @property
    def _listing_file(self) -> Path:
        return self.folder.parents[1] / _LISTINGS / self.commit

    def record_files(self, names: Sequence[str]) -> None:
        """That tells a partial copy from a whole one."""
        _record(self._listing_file, json.dumps(names))

    def _listing(self) -> list[str] | None:
        if any(entry.name not in _PLAIN_FOLDERS for entry in self.folder.parents[1].glob("*")):
            from huggingface_hub import errors, get_cached_repo_tree

            with suppress(errors.CachedRepoTreeNotFoundError):
                return [file.path for file in get_cached_repo_tree(self.repository, revision=self.commit)]
        with suppress(OSError, ValueError):
            return list(json.loads(self._listing_file.read_bytes()))
        return None

    def _is_unrecorded(self, name: str) -> bool:
        """The cache has neither the file, nor a record that the commit has none."""
        return not self.has(name) and not (self.folder.parents[1] / _ABSENCES / self.commit / name).is_file()

    def _own_files(self) -> list[str]:
        return _deciding(self.has)

    @property
    def lacking(self) -> list[str]:
        """The files that are not here, and that the commit has or may have."""
        if (listed := self._listing()) is not None:
            return [name for name in _deciding(listed.__contains__) if name in listed and not self.has(name)]
        own = self._own_files()
        preferred = takewhile(lambda name: name not in own, MAIN_FILES)
        return list(filter(self._is_unrecorded, [*preferred, *own]))

    def _names_end_mark(self) -> bool:
        try:
            return "eos_token" in json.loads((self.folder / _CONFIG).read_bytes())
        except (OSError, ValueError, TypeError):
            return False

    @property
    def seems_whole(self) -> bool:
        """A cache that was filled through a mirror doesn't record which files a commit lacks.

        The map of marks mostly repeats the configuration, and a program that took the model's has asked for everything.
        """
        if not (lacking := self.lacking):
            return True
        is_undecided = set(lacking) <= {_MARKS, *MAIN_FILES} and self._listing() is None
        return is_undecided and (_MARKS not in lacking or self._names_end_mark() or self.has(_MODEL_CONFIG))

    def has_same_tokenizer(self, other: "Snapshot") -> bool:
        names = [name for name in self._own_files() if self.has(name) or other.has(name)]
        return filecmp.cmpfiles(self.folder, other.folder, names, shallow=False)[0] == names
