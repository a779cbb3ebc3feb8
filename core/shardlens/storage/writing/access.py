"""Who may read an output. A new one is shown to no one who could not read the one that it replaces."""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


def _modes(paths: Iterable[Path]) -> dict[Path, int]:
    return {path: stat.S_IMODE(path.stat().st_mode) for path in paths if path.exists()}


def are_public(paths: Iterable[Path]) -> bool:
    return all(mode & stat.S_IROTH for mode in _modes(paths).values())


def hand_down(old: Iterable[Path], new: Mapping[str, Path]) -> None:
    """Each new file gets the mode and the group of its namesake, or else of the most private old file."""
    modes = _modes(old)
    by_name = {path.name: path for path in modes}
    most_private = min(modes, key=lambda path: modes[path].bit_count(), default=None)
    for name, path in new.items():
        if (before := by_name.get(Path(name).name, most_private)) is not None:
            with suppress(OSError):  # some file systems have no modes
                shutil.copymode(before, path)
                try:
                    os.chown(path, -1, before.stat().st_gid)
                except PermissionError:  # our own group gets no more than everyone had
                    path.chmod(modes[before] & ~stat.S_IRWXG | (modes[before] & stat.S_IRWXO) << 3)
