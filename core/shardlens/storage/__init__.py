"""Bytes from a file or a URL, and the names around them."""

import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress

from shardlens.errors import Refused, ShardlensError, Unfetched, system_errors
from shardlens.storage import listing, local, urls, visits
from shardlens.storage.network.replies import Unlisted
from shardlens.storage.source import Source, StoredArray
from shardlens.storage.visits import unanswered, visit
from shardlens.storage.writing import swaps
from shardlens.wording import without_secrets

__all__ = ["Source", "StoredArray", "Unlisted", "unanswered", "visit"]


def is_url(path: str) -> bool:
    return path.startswith(urls.SCHEMES)


def find(path: str) -> Source | None:
    """The file at a path or URL, or None where there is none. A failed request raises `Unfetched`."""
    if not is_url(path) and re.match(r"\w+://", path):
        raise ShardlensError(f"{without_secrets(path)} has an unknown scheme.", f"Use one of {', '.join(urls.SCHEMES)}")
    if not is_url(path):
        return local.find(path)
    from shardlens.storage.network import remote

    return remote.find(path)


def find_if_given(path: str) -> Source | None:
    """For a caller that deals with a refusal itself: a bucket that may not be listed refuses every name it lacks."""
    with suppress(Refused):
        return find(path)
    return None


def find_optional(path: str) -> Source | None:
    """As `find`, for a sidecar that need not exist: buckets answer 403 for those. `unanswered` hears of it."""
    try:
        return find(path)
    except Refused as refusal:
        visits.do_without(path, refusal)
        return None


def exists(path: str) -> bool | None:
    """None where the server did not say; `unanswered` hears of it."""
    try:
        return find(path) is not None if is_url(path) else os.path.lexists(path)
    except Unfetched as error:
        visits.do_without(path, error)
        return None


def refusal_of(path: str) -> Refused | None:
    try:
        find(path)
    except Refused as refusal:
        return refusal
    return None


def require(path: str) -> Source:
    if (source := find(path)) is None:
        raise not_found(path)
    return source


def require_listable(folder: str) -> None:
    """A glob finds nothing in a folder that may not be read, and doesn't say so."""
    with system_errors(), os.scandir(os.path.expanduser(folder)):
        pass


def dangling(path: str) -> str | None:
    """What is wrong, if this is a symbolic link that leads nowhere."""
    place = os.path.expanduser(path)
    is_dangling = os.path.islink(place) and not os.path.exists(place) and not swaps.is_placeholder(place)
    return f"it is a link to {os.readlink(place)}, which is not there" if is_dangling else None


def not_found(path: str) -> ShardlensError:
    if is_url(path):
        stale = " Some servers say so of a signature that has expired." if urls.split_query(path)[1] else ""
        return ShardlensError(f"{without_secrets(path)} was not found (404).", f"Check the address.{stale}")
    why = f": {found}" if (found := dangling(path)) else ""
    return ShardlensError(f"There is no file or folder at {path}{why}.", "Check the path.")


def file_name(path: str) -> str:
    name = urls.split_name(path)[1]
    return urls.decoded(name) if urls.is_web(path) else name


def sibling(path: str, name: str) -> str:
    """The path of the file called `name` in the same folder."""
    folder, own = urls.split_name(path)
    return folder + (urls.respelled(own, name) if urls.is_web(path) else name) + urls.split_query(path)[1]


def absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def real_place(path: str) -> str:
    """With the links among its folders resolved. Its own name stays: in the Hub's cache, equal files share a target."""
    if is_url(path):
        return urls.address(path)
    folder, name = os.path.split(os.path.expanduser(path))
    return os.path.join(os.path.realpath(folder), name)


def joined(folder: str, path: str) -> str:
    """A path that was typed in a folder, for use from any other."""
    return path if is_url(path) else os.path.join(folder, os.path.expanduser(path))


def joined_pattern(folder: str, path: str) -> str:
    """In a glob, the folder's own brackets and stars must not count as part of the pattern."""
    is_glob = is_pattern(path) and not glob.glob(glob.escape(joined(folder, path)) + "*")
    return joined(glob.escape(folder) if is_glob else folder, path)


def is_pattern(path: str) -> bool:
    return glob.has_magic(urls.split_query(path)[0])


def natural_order(path: str) -> list[str | int]:
    """Sorts `train_2` before `train_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path))]


def files_and_folders(pattern: str) -> tuple[list[str], list[str]]:
    if is_url(pattern):
        from shardlens.storage.network import remote_listing

        found = remote_listing.matching(pattern)
    else:
        found = listing.matching(pattern)
    paths = sorted(found, key=natural_order)
    return [path for path in paths if not found[path]], [path for path in paths if found[path]]


def matching(pattern: str) -> list[str]:
    """For a look around, which finds nothing on a server that has no listings."""
    with suppress(Unlisted):
        return files_and_folders(pattern)[0]
    return []


def files_named(folder: str, is_wanted: Callable[[str], bool]) -> list[str]:
    """For a look around, as `matching`."""
    if is_url(folder):
        return [path for path in matching(pattern_in(folder)) if is_wanted(file_name(path))]
    paths = (f"{folder.rstrip('/')}/{name}" for name in filter(is_wanted, listing.names_in(folder + "/")))
    return sorted((it for it in paths if not (os.path.isdir(it) or swaps.is_placeholder(it))), key=natural_order)


def pattern_for(prefix: str) -> str:
    """The glob for the paths that start so; with a final slash, for those in a folder."""
    address, query = urls.split_query(prefix)
    return (address if is_url(prefix) else glob.escape(prefix)) + "*" + query


def pattern_in(folder: str) -> str:
    address, query = urls.split_query(folder)
    return pattern_for(address.rstrip("/") + "/" + query)


def starting_with(prefix: str) -> list[str]:
    """For a look around a shard: where the server refuses a listing, the URLs that the user gave must do."""
    try:
        listed = matching(pattern_for(prefix))
    except Refused as refusal:
        visits.do_without(sibling(prefix, ""), refusal)
        listed = []
    return listed or visits.current().starting_with(prefix)
