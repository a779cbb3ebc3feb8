"""What a glob matches on this machine."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse

from shardlens.storage.writing import swaps

_ANY_DEPTH = re.compile(r"(?:^|(?<=/))\*\*(?:/+|$)")


def _folders_under(top: str) -> Iterator[str]:
    """Each folder once, however many links lead to it, and under its own name where it has one here."""
    real_top = os.path.realpath(top or os.curdir)
    seen, folders, links = set[str](), [top], list[str]()
    while folders or links:
        folder = folders.pop() if folders else links.pop(0)
        real = os.path.realpath(folder or os.curdir)
        leads_back = real != real_top and os.path.commonpath([real, real_top]) == real
        if real in seen or leads_back:
            continue
        seen.add(real)
        yield folder
        for below in sorted(glob.glob(os.path.join(glob.escape(folder), "*", ""))):
            (links if os.path.islink(below.rstrip("/")) else folders).append(below)


def _matches(pattern: str) -> Iterator[str]:
    """As `glob`, whose `**` follows a loop of links dozens of times, or no link at all, depending on its version."""
    before, *after = _ANY_DEPTH.split(pattern, maxsplit=1)
    if not after:
        yield from glob.glob(pattern)
        return
    for top in glob.glob(before) if before else [""]:
        for folder in _folders_under(top):
            yield from _matches(os.path.join(glob.escape(folder), after[0] or "*"))


def names_in(folder: str) -> list[str]:
    """Without the hidden ones, and with no look at any file, which on a cluster's file system is a request each."""
    with suppress(OSError, ValueError):
        return [name for name in os.listdir(os.path.expanduser(folder)) if not name.startswith(".")]
    return []


def matching(pattern: str) -> dict[str, bool]:
    """Each path, and whether it is a folder. Hidden names match only where they are spelled out."""
    found = filterfalse(swaps.is_placeholder, _matches(os.path.expanduser(pattern)))
    return {f"./{path}" if path.startswith("~") else path: os.path.isdir(path) for path in found}  # ~ would mean home
