"""A file that the user did not name, fetched with the password or the query of a URL that they did.

A query may be a token for a whole folder, a signature for one file, or the very thing that chooses the file. Only the
server's answers tell which, so neither a file nor a 404 that it sends to a borrowed query is taken on trust.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from shardlens.errors import Refused
from shardlens.storage import urls, visits
from shardlens.storage.source import Source

File = TypeVar("File", bound=Source)
Names = TypeVar("Names")
_NO_SUCH_NAME = "shardlens-no-such-file"
_FIX = "Give this file's own URL too."


def _with_credentials(url: str) -> str:
    """The user's own URL for the file. Failing that, with what it lacks taken from the nearest that they gave."""
    visit, address = visits.current(), urls.address(url)
    if own := visit.given.get(address):
        return url if url in own else own[0]
    folders = (address[: end + 1] for end in reversed(range(len(address))) if address[end] == "/")
    if (lender := next(filter(None, map(visit.by_folder.get, folders)), None)) is None:
        return url
    (location, query), (lent, lent_query) = urls.split_query(url), urls.split_query(lender)
    scheme, _, host, *path = location.split("/")
    return "/".join([scheme, "", host if "@" in host else lent.split("/")[2], *path]) + (query or lent_query)


def _unsure(url: str, why: str) -> Refused:
    return Refused(f"{urls.public(url)} can't be fetched: {why}.", _FIX, why=why)


def _size(url: str, probe: Callable[[str], File | None]) -> int | None:
    with suppress(Refused):
        return file.size if (file := probe(url)) else None
    return None


def _by_its_name(url: str, probe: Callable[[str], File | None]) -> File | None:
    """Unless a name that can't exist gets the same."""
    folder, name = urls.split_name(url)
    control = folder + _NO_SUCH_NAME + os.path.splitext(name)[1] + urls.split_query(url)[1]
    if (file := probe(url)) and _size(control, probe) == file.size:
        raise _unsure(url, "the server sends the same file for any name")
    return file


def _hides_files(witness: str, probe: Callable[[str], File | None]) -> bool:
    """Whether it says 404 of a file that is there, when the query is left out."""
    with suppress(Refused):
        return probe(urls.split_query(witness)[0]) is None
    return False


def _borrowed(url: str, witness: str | None, probe: Callable[[str], File | None]) -> File | None:
    """`witness` is a file that the same query has fetched."""
    try:
        file = _by_its_name(url, probe)
        if file is None and witness and _hides_files(witness, probe):
            raise _unsure(url, "the server answers 404 to any request that is not signed for the file")
    except Refused as refusal:
        with suppress(Refused):  # the files may be public
            file = _by_its_name(urls.split_query(url)[0], probe)
            if file or (witness and _size(urls.split_query(witness)[0], probe) is not None):
                return file
        raise refusal from None
    return file


def find(url: str, probe: Callable[[str], File | None]) -> File | None:
    visit, url = visits.current(), _with_credentials(url)
    query = urls.split_query(url)[1]
    if not query or query not in visit.queries:
        return probe(url)
    file = probe(url) if urls.address(url) in visit.given else _borrowed(url, visit.queries[query], probe)
    if file and visit.queries[query] is None:
        visit.queries[query] = url
    return file


def listing(folder: str, names_in: Callable[[str], Names]) -> Names:
    folder = _with_credentials(folder)
    with suppress(Refused):
        return names_in(folder)
    return names_in(urls.split_query(folder)[0])
