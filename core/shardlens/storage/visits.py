"""What one command learns of remote files and tokenizers. Nothing outlives it, since the app runs for days."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shardlens.errors import Unfetched
from shardlens.storage import urls

Answer = TypeVar("Answer")


@dataclass
class Visit:
    mark: str = field(default_factory=lambda: uuid.uuid4().hex)
    given: dict[str, list[str]] = field(default_factory=dict)  # the user's web URLs, by address
    by_folder: dict[str, str] = field(default_factory=dict)  # the first of them in each folder
    queries: dict[str, str | None] = field(default_factory=dict)  # theirs, each with a file that it has fetched
    answers: dict[Hashable, Any] = field(default_factory=dict)

    def add(self, url: str) -> None:
        address = urls.address(url)
        if url not in self.given.setdefault(address, []):
            self.given[address].append(url)
        has_path = address.count("/") > 2  # a bare host has no folder above it, and lends to no other host
        self.by_folder.setdefault(urls.split_name(address)[0] if has_path else address + "/", url)
        self.queries.setdefault(urls.split_query(url)[1], None)

    def lender_to(self, url: str) -> str | None:
        """The given URL in the nearest folder that holds this one."""
        address = urls.address(url)
        folders = (address[: end + 1] for end in reversed(range(len(address))) if address[end] == "/")
        return next(filter(None, map(self.by_folder.get, folders)), None)

    def signed_beside(self, url: str) -> Iterator[str]:
        """The given URLs of the same server that have a query."""
        server = "/".join(urls.address(url).split("/")[:3]) + "/"
        return (own for at, all_own in self.given.items() if at.startswith(server) for own in all_own if "?" in own)

    def starting_with(self, prefix: str) -> list[str]:
        start = urls.address(prefix)
        return [own[0] for at, own in self.given.items() if at.startswith(start) and "/" not in at[len(start) :]]


_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)
_unanswered: ContextVar[dict[str, str] | None] = ContextVar("unanswered", default=None)
_latest = [""]


def current() -> Visit:
    return _visit.get() or Visit()


def latest_mark() -> str:
    """Changes with each command of the process. Unlike `current`, a command's worker threads see it too."""
    return _latest[0]


@contextmanager
def visit(given: Iterable[str] = ()) -> Iterator[None]:
    """Inside, a server is asked each thing once, and the given URLs lend their credentials. Visits may nest."""
    found = current()
    if _visit.get() is None:
        _latest[0] = found.mark
    for url in filter(urls.is_web, given):
        found.add(url)
    token = _visit.set(found)
    try:
        yield
    finally:
        _visit.reset(token)


def remembered(ask: Callable[..., Answer], *arguments: Hashable) -> Answer:
    """Failures too, since each has already been tried many times."""
    answers, key = current().answers, (ask, *arguments)
    if key not in answers:
        try:
            answers[key] = ask(*arguments)
        except Unfetched as error:
            answers[key] = error
    answer: Answer = answers[key]
    if isinstance(answer, Unfetched):
        raise answer.with_traceback(None)
    return answer


@contextmanager
def unanswered() -> Iterator[dict[str, str]]:
    """Collects the files and folders that the work inside had to do without, each with the reason."""
    found: dict[str, str] = {}
    token = _unanswered.set(found)
    try:
        yield found
    finally:
        _unanswered.reset(token)


def do_without(url: str, error: Unfetched) -> None:
    if (found := _unanswered.get()) is not None:
        found.setdefault(urls.public(url), error.why)
