"""Change several files of a folder at one instant, although a rename changes only one.

The old files and the new ones get hard links in `old/` and `new/` of a hidden workplace, where the link
`current` leads to `old`. Each name in the folder then becomes a link through `current`, so it still gives the
old bytes. One rename turns `current` to `new`, and the links give way to the files that they lead to.
A name may lie in a subfolder, as `train/state.json` does.
"""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from shardlens.storage.writing.flushing import flush

HIDDEN = ".shardlens"  # in an output's folder, for all that is not finished
_INTO_HIDDEN = re.compile(rf"(\.\./)*{re.escape(HIDDEN)}/")
_NO_LINKS = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL, errno.EMLINK, errno.EXDEV)


def is_placeholder(path: str | Path) -> bool:
    """Whether a swap that was cut off left this name, for a file that only its other side has."""
    return os.path.islink(path) and bool(_INTO_HIDDEN.match(os.readlink(path))) and not os.path.exists(path)


def _way_through(folder: Path, workplace: Path, name: str) -> str:
    return "../" * name.count("/") + str(workplace.relative_to(folder) / "current" / name)


def _subfolders(folder: Path, names: Iterable[str]) -> list[Path]:
    """Those that the names lie in, the outer ones first."""
    return sorted({folder / parent for name in names for parent in Path(name).parents} - {folder})


def _flush_names(folder: Path, names: Iterable[str]) -> None:
    for path in (*filter(Path.is_dir, _subfolders(folder, names)), folder):
        flush(path)


def _remove_emptied(folder: Path, names: Iterable[str]) -> None:
    for path in reversed(_subfolders(folder, names)):
        with suppress(OSError):
            path.rmdir()


def _point(link: Path, target: str, workplace: Path) -> None:
    os.symlink(target, workplace / "link")
    os.replace(workplace / "link", link)


def _link_both_sides(folder: Path, workplace: Path, arriving: Mapping[str, Path], leaving: Sequence[str]) -> None:
    sides = [workplace / "old", workplace / "new", *_subfolders(workplace / "old", leaving)]
    sides += _subfolders(workplace / "new", arriving)
    for made in (workplace, *sides):
        made.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # so that whoever may write to the folder can settle this
            shutil.copymode(folder, made)
    for name in leaving:
        if (folder / name).is_symlink():
            os.symlink((folder / name).parent.absolute() / os.readlink(folder / name), workplace / "old" / name)
        else:
            os.link(folder / name, workplace / "old" / name)
    for name, path in arriving.items():
        os.link(path, workplace / "new" / name)
    os.symlink("old", workplace / "current")
    for made in (*sides, workplace, workplace.parent, workplace.parent.parent):
        flush(made)


def _one_by_one(folder: Path, arriving: Mapping[str, Path], leaving: Sequence[str]) -> None:
    """Without links. No old file is left when the first new one comes, so they are never read together."""
    first = next(iter(arriving))
    for name in leaving:
        if name != first:
            (folder / name).unlink()
    _flush_names(folder, leaving)
    for name, path in arriving.items():
        os.replace(path, folder / name)
    _remove_emptied(folder, leaving)
    _flush_names(folder, arriving)


def settle(folder: Path, workplace: Path) -> None:
    """End a swap on the side that readers see, wherever it stopped."""
    sides = (workplace / "old", workplace / "new")
    names = {path.relative_to(side).as_posix() for side in sides for path in side.rglob("*")}
    for name in names:
        path, source = folder / name, workplace / "current" / name
        if path.is_symlink() and os.readlink(path) == _way_through(folder, workplace, name):
            with suppress(FileNotFoundError):
                os.replace(source, path)
            if is_placeholder(path):
                path.unlink()
    _remove_emptied(folder, names)
    _flush_names(folder, names)
    shutil.rmtree(workplace, ignore_errors=True)


def swap(folder: Path, workplace: Path, arriving: Mapping[str, Path], leaving: Sequence[str]) -> None:
    """`arriving` are flushed files by their final names, and `leaving` all that they replace or that goes with it.

    Both are in the order to follow where the file system has no links.
    """
    for subfolder in _subfolders(folder, arriving):
        subfolder.mkdir(exist_ok=True)
    try:
        try:
            _link_both_sides(folder, workplace, arriving, leaving)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            _one_by_one(folder, arriving, leaving)
            return
        for name in dict.fromkeys([*leaving, *arriving]):
            _point(folder / name, _way_through(folder, workplace, name), workplace)
        _flush_names(folder, [*leaving, *arriving])
        _point(workplace / "current", "new", workplace)
        flush(workplace)
    finally:
        settle(folder, workplace)
