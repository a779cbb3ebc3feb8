"""What a remote folder holds, and what a glob matches there. A listing that fails is never an empty one."""

import fnmatch
import glob
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from shardlens.storage import urls, visits
from shardlens.storage.network import borrowing, hub_files, s3, web
from shardlens.storage.network.replies import Absent, Listed, Unlisted


def _listed(listing: Callable[..., dict[str, Listed]], *arguments: str) -> dict[str, Listed]:
    try:
        return visits.remembered(listing, *arguments)
    except Absent:
        raise Unlisted.of(arguments[0], "the server has no listing of the folder (404)") from None


def _on_the_hub(folder: str) -> dict[str, Listed]:
    try:
        return _listed(hub_files.listing, folder)
    except Unlisted:
        _listed(hub_files.listing, hub_files.repository_of(folder))  # a mirror may list nothing at all
        return {}


def names_in(folder: str, start: str = "") -> dict[str, Listed]:
    """At least the names that start so."""
    if urls.is_web(folder):
        return borrowing.listing(folder, partial(_listed, web.listing))
    return _listed(s3.listing, folder, start) if folder.startswith("s3:") else _on_the_hub(folder)


def _below(folder: str, parts: list[str], query: str) -> Iterator[tuple[str, bool]]:
    """Where the server has listed the folder above, one that it doesn't list is not there."""
    with suppress(Unlisted):
        yield from _matches(folder, parts, query)


def _matches(folder: str, parts: list[str], query: str) -> Iterator[tuple[str, bool]]:
    part, *rest = parts
    if rest and not glob.has_magic(part):
        yield from _matches(f"{folder}{part}/", rest, query)
        return
    if part == "**":
        yield from _below(folder, rest or ["*"], query)
    plain = urls.decoded if urls.is_web(folder) else str
    for name, listed in names_in(folder + query, re.split(r"[*?[]", part)[0]).items():
        if not (fnmatch.fnmatchcase(name, part) or fnmatch.fnmatchcase(plain(name), plain(part))):
            continue
        if part != "**" and not rest:
            yield folder + name, listed.is_folder
        elif listed.is_folder:
            yield from _below(f"{folder}{name}/", parts if part == "**" else rest, query)


def matching(pattern: str) -> dict[str, bool]:
    """What a glob matches, and whether each is a folder. Over HTTP these are the links on the folder's page."""
    address, query = urls.split_query(pattern)
    scheme, _, path = address.partition("://")
    top, *parts = path.split("/")
    found = _matches(f"{scheme}://{top}/", parts, query) if parts else ()
    return {name + query * (not is_folder): is_folder for name, is_folder in found}
