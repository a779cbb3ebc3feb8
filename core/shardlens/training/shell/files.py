"""The file system as the script would see it. Nothing is written to it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from shardlens.errors import ShardlensError, system_errors
from shardlens.training.shell import limits, patterns
from shardlens.training.shell.state import Shell
from shardlens.training.shell.values import Undecided


def load(path: str) -> str:
    with system_errors():
        size = os.stat(path).st_size
        if not os.path.isfile(path):
            raise ShardlensError(f"{path} is not a regular file.", "Name the file itself.")
        if size > limits.MAX_FILE_BYTES:
            raise limits.too_much(path, f"it is larger than {limits.MAX_FILE_BYTES >> 20} MB")
        text = Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape") if size else ""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ShardlensError(f"{path}, line {line} holds binary data.", "Name a text file, saved as UTF-8.")
    return text


def whole(shell: Shell, path: str) -> str:
    path = path if path.startswith("\0") else os.path.join(shell.folder, path)
    return path if "\0" in path and ".." in path else os.path.normpath(path)


def _roots(shell: Shell) -> list[str]:
    folders = (shell.folder, os.path.dirname(shell.scripts[0]))
    return [folder for folder in dict.fromkeys(folders) if "\0" not in folder]


def locate(shell: Shell, path: str) -> str:
    """The whole path of what is there, or else of where it would be."""
    if (own := whole(shell, path)) in shell.state.written:
        return own
    if own in shell.touched:
        raise Undecided(shell.touched[own])
    if not path.strip("./"):  # which is in every folder
        return shell.unknowns.known(own)
    candidates = (os.path.join(root, shell.unknowns.known(path)) for root in _roots(shell))
    return next(filter(os.path.lexists, candidates), None) or shell.unknowns.known(own)


def content(shell: Shell, path: str) -> str:
    found = locate(shell, path)
    if found in shell.state.written or found == os.devnull:
        return shell.state.written.get(found, "")
    try:
        text = load(found)
    except ShardlensError:
        reason = "cannot be read as text" if os.path.exists(found) else "does not exist"
        raise Undecided(shell.doubt("a file", f"which {reason}")) from None
    shell.files[os.path.normpath(found)] = None
    shell.spend(len(text) // 10_000)
    return text


def write(shell: Shell, path: str, text: str, appends: bool) -> None:
    if path.startswith("/dev/"):
        return
    key = whole(shell, path)
    if appends and key in shell.state.written:
        text = shell.state.written[key] + text
    elif appends and key not in shell.removed and (key in shell.touched or "\0" in key or os.path.exists(key)):
        text = shell.unknown("", shell.doubt("what a file held before")) + text
    limits.check_length(len(text), shell.place)
    shell.spend(len(text) // limits.CHARACTERS_PER_STEP)
    shell.state.written[key] = text


def in_order(shell: Shell, names: Iterable[str]) -> list[str]:
    """By code point. Most locales pass over letter case and punctuation."""
    found, settings = sorted(names), {**shell.environment, **shell.state.variables}
    locale = next(filter(None, map(settings.get, ("LC_ALL", "LC_COLLATE", "LANG"))), "C")
    is_plain = str(locale).partition(".")[0] in ("C", "POSIX")
    if not is_plain and found != sorted(found, key=lambda name: re.sub(r"[\W_]", "", name.lower())):
        shell.reordered[shell.place] = None
    return found


class Lister:
    """Lists folders for one glob or `find`."""

    def __init__(self, shell: Shell) -> None:
        self.shell, self.count = shell, 0

    def names(self, folder: str) -> list[str]:
        try:
            names = os.listdir(folder)
        except OSError:
            return []
        self.count += len(names)
        if self.count > limits.MAX_LISTED:
            raise limits.too_much(self.shell.place, f"a search looks at more than {limits.MAX_LISTED:,} files")
        self.shell.spend(len(names) // 50)
        return names

    def below(self, root: str, start: str, hidden: bool) -> list[str]:
        """`start` and all beneath it, without following links."""
        found = [start]
        for path in found:
            folder = os.path.join(root, path)
            if not os.path.islink(folder):
                found += (os.path.join(path, name) for name in self.names(folder) if hidden or name[0] != ".")
        return found


def glob(shell: Shell, pattern: str) -> list[str]:
    lister, options = Lister(shell), shell.state.options
    for root in ["/"] if pattern.startswith("/") else _roots(shell):
        paths = ["/" if pattern.startswith("/") else ""]
        for piece in pattern.lstrip("/").split("/"):
            if piece == "**" and "globstar" in options:
                paths = [path for start in paths for path in lister.below(root, os.path.join(start, ""), False)]
            elif patterns.has_wildcard(piece):
                fits, hidden = patterns.compiled(shell, piece, 16).fullmatch, piece[0] == "." or "dotglob" in options
                listed = ((path, name) for path in paths for name in lister.names(os.path.join(root, path)))
                paths = [os.path.join(path, name) for path, name in listed if fits(name) and (hidden or name[0] != ".")]
            else:
                paths = [path + "/" * (path not in ("", "/")) + re.sub(r"\\(.)", r"\1", piece) for path in paths]
        if found := [path for path in paths if path and os.path.lexists(os.path.join(root, path))]:
            return in_order(shell, found)
    if not pattern.startswith("/"):
        shell.unknowns.known(shell.folder)
    return []
