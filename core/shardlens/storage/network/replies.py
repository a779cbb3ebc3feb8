"""What a server's answer means, whichever client asked."""

import re
from collections.abc import Mapping

from shardlens.errors import Refused, Unfetched
from shardlens.frozen import frozen
from shardlens.storage import urls
from shardlens.storage.network import retries

PARTIAL, UNSATISFIABLE = 206, 416
GLANCE = range(64)  # the bytes that are fetched to find a file; they show a web page for what it is
DOWNLOAD = "Download the file and open the local copy."
_SAME_MOMENT = 2  # seconds between two dates that a server writes into one reply
_PASSING = {408, 429, *range(500, 600)} - {501, 505}  # those two will never change


class Absent(Unfetched):
    """The server says that there is no such file."""


class Unlisted(Unfetched):
    """The server has no listing of a folder, which may or may not be there."""

    @staticmethod
    def of(folder: str, why: str) -> "Unlisted":
        fix = "Check the address. If it is right, name the files themselves."
        return Unlisted(f"{urls.public(folder)} can't be listed: {why}.", fix, why=why)


@frozen
class Reply:
    status: int
    headers: Mapping[str, str]  # by names in lower case
    body: bytes = b""

    @staticmethod
    def of(status: int, headers: Mapping[str, str], body: bytes = b"") -> "Reply":
        return Reply(status, {name.lower(): value for name, value in headers.items()}, body)

    def _number(self, header: str, pattern: str) -> int | None:
        match = re.search(pattern, self.headers.get(header, ""))
        return int(match[1]) if match else None

    @property
    def start(self) -> int | None:
        return self._number("content-range", r"(\d+)-")

    @property
    def length(self) -> int | None:
        """Of the body, as announced."""
        return self._number("content-length", r"(\d+)")

    @property
    def total(self) -> int | None:
        """The size of the whole file."""
        if "content-range" in self.headers or self.status != 200:
            return self._number("content-range", r"/(\d+)")
        return self.length

    @property
    def etag(self) -> str:
        return self.headers.get("etag", "").removeprefix("W/").strip('"')

    @property
    def modified(self) -> str:
        return self.headers.get("last-modified", "")

    @property
    def is_dated_now(self) -> bool:
        ahead = retries.seconds_until(self.modified, self.headers)
        return ahead is not None and abs(ahead) <= _SAME_MOMENT


@frozen
class Listed:
    """One name in a folder."""

    is_folder: bool
    blob: str | None = None  # on the Hub


def range_header(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def is_failure(status: int) -> bool:
    return status >= 300 and status != UNSATISFIABLE


def failure(url: str, reply: Reply, fix: str, code: str = "") -> Exception:
    """For a status that brought no file. `fix` is for a refusal, and `code` is the server's own name for it."""
    from http.client import responses  # it brings ssl, which a local check should not wait for

    name, status = urls.public(url), reply.status
    said = f"{status} {code or responses.get(status, '')}".strip()
    if status in _PASSING:
        return retries.Setback(f"the server answered {said}", retries.MOST_ATTEMPTS, retries.asked_wait(reply.headers))
    if status == 404:
        return Absent(f"{name} was not found (404).", "Check the address.", why="it was not found (404)")
    if status == 401:
        message = f"Access to {name} needs a login, and none was given or accepted ({said})."
        return Refused(message, fix, why=f"the server asks for a login ({said})")
    if status == 403:
        return Refused(f"Access to {name} was denied ({said}).", fix, why=f"access was denied ({said})")
    return Refused(f"The request for {name} was refused ({said}).", fix, why=f"the request was refused ({said})")
