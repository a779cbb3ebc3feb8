"""A file on the web, fetched with the password or the query of a URL that the user gave.

A query may be a token for a whole folder, a signature for one file, or the very thing that chooses the file. A server
may answer 200 for any name, and 404 for a bad signature. So neither a file nor a 404 is taken on trust.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from shardlens.errors import Refused
from shardlens.storage import urls, visits
from shardlens.storage.network.remote_file import RemoteFile

Probe = Callable[[str], RemoteFile | None]
Names = TypeVar("Names")
_NO_SUCH_NAME = "shardlens-no-such-file"
_COMPLAINT = re.compile(rb"(?i)error|not.?found|no.?such|denied|404")
_MOST_ECHOES = 3  # times that an error message repeats the name
_SHARED_START = 10  # bytes: more than any two JSON objects share


def _with_credentials(url: str) -> str:
    """The user's own URL for the file. Failing that, with what it lacks taken from the nearest that they gave."""
    visit = visits.current()
    if own := visit.given.get(urls.address(url)):
        return url if url in own else own[0]
    if (lender := visit.lender_to(url)) is None:
        return url
    (location, query), (lent, lent_query) = urls.split_query(url), urls.split_query(lender)
    scheme, _, host, *path = location.split("/")
    return "/".join([scheme, "", host if "@" in host else lent.split("/")[2], *path]) + (query or lent_query)


def _unsure(url: str, why: str, fix: str) -> Refused:
    return Refused(f"{urls.public(url)} can't be fetched: {why}.", fix, why=why)


def _fetched(url: str, probe: Probe) -> RemoteFile | None:
    with suppress(Refused):
        return probe(url)
    return None


def _are_alike(file: RemoteFile, other: RemoteFile) -> bool:
    """As two error messages are, which may each hold the name that was asked for, or the time."""
    longer_by = len(file.name) - len(other.name)
    is_as_long = any(file.size - other.size == echoes * longer_by for echoes in range(_MOST_ECHOES + 1))
    return is_as_long or file.opening[:_SHARED_START] == other.opening[:_SHARED_START]


def _by_its_name(url: str, probe: Probe) -> RemoteFile | None:
    """Unless a name that can't exist gets the same."""
    (folder, name), query = urls.split_name(url), urls.split_query(url)[1]
    control = folder + _NO_SUCH_NAME + os.path.splitext(name)[1] + query
    if (file := probe(url)) and (other := _fetched(control, probe)) and _are_alike(file, other):
        fix = "Give this file's own URL too." if query else "Check the address."
        raise _unsure(url, "the server sends the same for any name", fix)
    return file


def _hides(witness: str, query: str, probe: Probe) -> bool:
    """Whether it says 404 of a file that is there, when it is asked with this query or with none."""
    for tried in (query, ""):
        with suppress(Refused):
            if probe(urls.split_query(witness)[0] + tried) is None:
                return True
    return False


def _believed_absent(url: str, witness: str | None, probe: Probe) -> None:
    if witness and _hides(witness, urls.split_query(url)[1], probe):
        why = "the server answers 404 to any request that is not signed for the file"
        raise _unsure(url, why, "Give this file's own URL, with a signature that has not expired.")


def _borrowed(url: str, witness: str | None, probe: Probe) -> RemoteFile | None:
    """`witness` is a file that the same query has fetched."""
    try:
        if (file := _by_its_name(url, probe)) is None:
            _believed_absent(url, witness, probe)
    except Refused as refusal:
        with suppress(Refused):  # the files may be public
            file = _by_its_name(urls.split_query(url)[0], probe)
            if file or (witness and _fetched(urls.split_query(witness)[0], probe)):
                return file
        raise refusal from None
    return file


def _given(url: str, probe: Probe) -> RemoteFile | None:
    """The user's own link may well ignore the name, so what it brings is doubted only if it reads as an error."""
    if file := probe(url):
        return _by_its_name(url, probe) if _COMPLAINT.search(file.opening) else file
    if urls.split_query(url)[1]:
        signed = visits.current().signed_beside(url)
        _believed_absent(url, next((other for other in signed if _fetched(other, probe)), None), probe)
    return None


def find(url: str, probe: Probe) -> RemoteFile | None:
    visit, url = visits.current(), _with_credentials(url)
    query = urls.split_query(url)[1]
    is_lent = bool(query) and query in visit.queries
    is_beside_given = is_lent or (not query and visit.lender_to(url))  # if not, it was typed: a text, a list of hashes
    if urls.address(url) in visit.given or not is_beside_given:
        file = _given(url, probe)
    else:
        file = _borrowed(url, visit.queries[query], probe) if is_lent else _by_its_name(url, probe)
    if file and is_lent and visit.queries[query] is None:
        visit.queries[query] = url
    return file


def listing(folder: str, names_in: Callable[[str], Names]) -> Names:
    folder = _with_credentials(folder)
    with suppress(Refused):
        return names_in(folder)
    return names_in(urls.split_query(folder)[0])
