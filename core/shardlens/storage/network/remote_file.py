"""A file behind a URL, read by range. Every byte that it gives is of the same file as the first reply."""

import time
from dataclasses import field, replace
from functools import partial
from typing import Protocol

import numpy as np

from shardlens.errors import Unfetched
from shardlens.frozen import frozen
from shardlens.storage import urls
from shardlens.storage.memory import remembering
from shardlens.storage.network import hub_files, replies, retries, s3, web
from shardlens.storage.network.replies import DOWNLOAD, GLANCE, Absent, Reply
from shardlens.storage.source import Array, Source

_BLOCK = 1 << 14  # small reads come in cached blocks, since bisecting an index makes many
_SEEKS = 24  # about two seconds of round trips
_MOST_TURNS = 64  # requests to reach one of several backends; among four, all miss it once in 100 million
_NEXT_DATE = 1.1  # seconds, after which a clock shows another date
_clocks: set[tuple[str, str]] = set()  # the folders whose Last-Modified is the time of the request, by command


class Client(Protocol):
    def get(self, url: str, span: range) -> Reply: ...

    def head(self, url: str) -> Reply: ...


def client_of(url: str) -> Client:
    if urls.is_web(url):
        return web
    if url.startswith("s3:"):
        return s3
    return hub_files


@frozen
class RemoteFile(Source):
    url: str = field(repr=False)
    tags: tuple[str | None, ...]
    etag: str
    modified: str
    is_dated_now: bool
    opening: bytes = field(repr=False)  # its first few bytes
    seen_in: str  # without an ETag, what one command has cached of a file must not serve the next

    @property
    def version(self) -> str:
        return str(list(self.tags))  # stored jobs hash this text

    @property
    def shows_changes(self) -> bool:
        return any(self.tags)

    @property
    def seeks(self) -> int:
        return _SEEKS

    def _read(self, offset: int, count: int) -> Array:
        block, skip = divmod(offset, _BLOCK)
        if skip + count <= _BLOCK:
            return np.frombuffer(_cached_block(self, block), np.uint8, count, skip)
        return np.frombuffer(self.fetch(offset, count), np.uint8)

    def require_unchanged(self) -> None:
        self.fetch(0, min(self.size, len(GLANCE)))

    def fetch(self, offset: int, count: int) -> bytes:
        pieces, stop = [], offset + count
        while offset < stop:  # a server may send less than the range, if it says so
            pieces.append(self._piece(range(offset, stop)))
            offset += len(pieces[-1])
        return b"".join(pieces)

    def _changed(self, how: str, more: str = "") -> Unfetched:
        message = f"{self.name} changed while it was being read: {how}."
        return Unfetched(message, f"Wait until it is written, then try again.{more}", passing=False, why="it changed")

    def _reply_once(self, span: range) -> Reply:
        try:
            reply = client_of(self.url).get(self.url, span)
        except Absent:
            raise self._changed("it is no longer there (404)") from None
        if reply.status == 200 and reply.length == len(span) < self.size:  # a range in all but its status
            reply = replace(reply, status=replies.PARTIAL)
        if reply.status == replies.UNSATISFIABLE or reply.total not in (None, self.size):
            raise self._changed("it has another size")
        if reply.start not in (None, span.start) or (reply.status == 200 and reply.start is None and span.start):
            message = f"The server of {self.name} does not support range requests."
            raise Unfetched(message, DOWNLOAD, why="the server does not support range requests")
        if not reply.body or len(reply.body) < min(len(span), reply.length or len(span)):
            raise retries.Setback(f"it closed after {len(reply.body):,} of {len(span):,} bytes")
        if not span.start and not self.opening.startswith(reply.body[: len(self.opening)]):
            raise self._changed("it starts with other bytes")
        return reply

    def _reply(self, span: range) -> Reply:
        return retries.patiently(self.url, partial(self._reply_once, span))

    def _glance(self) -> Reply:
        return self._reply(GLANCE[: self.size])

    def _other_header(self, reply: Reply) -> str | None:
        """The one that differs from the first reply's. Beside an ETag the date is left out: mirrors differ in it."""
        if self.etag and reply.etag:
            return None if reply.etag == self.etag else "ETag"
        return "Last-Modified" if self.modified and reply.modified not in ("", self.modified) else None

    def _is_clock(self, reply: Reply) -> bool:
        """Whether the date is that of the request. A file that was just written keeps its date a second later."""
        if not (self.is_dated_now and reply.is_dated_now):
            return False
        if (folder := (urls.split_name(self.name)[0], self.seen_in)) not in _clocks:
            time.sleep(_NEXT_DATE)
            if (later := self._glance()).is_dated_now and later.modified != reply.modified:
                _clocks.add(folder)
        return folder in _clocks

    def _piece(self, span: range) -> bytes:
        reply = self._reply(span)
        if (header := self._other_header(reply)) is None:
            return reply.body
        if not urls.is_web(self.url):  # buckets and the Hub tag a file by its content
            raise self._changed(f"it has another {header}")
        if header == "Last-Modified" and self._is_clock(reply):
            self._glance()  # its first bytes are all that is left to know it by
            return reply.body
        return self._from_first_backend(span, header)

    def _from_first_backend(self, span: range, header: str) -> bytes:
        """Backends may each tag a file in their own way. They may also hold other bytes, so only one is believed."""
        others = set()
        for _ in range(_MOST_TURNS):  # small requests first, since a file that has changed never comes back
            if self._other_header(reply := self._glance()) is None:
                break
            others.add(reply.headers.get(header.lower()))
        else:
            if len(others) == 1:
                raise self._changed(f"it has another {header}", f" If nobody wrote it, the server errs. {DOWNLOAD}")
            raise self._unsteady(header)
        for _ in range(_MOST_TURNS):
            if self._other_header(reply := self._reply(span)) is None:
                return reply.body
        raise self._unsteady(header)

    def _unsteady(self, header: str) -> Unfetched:
        why = f"its {header} differs from one reply to the next"
        message = f"It can't be told whether {self.name} changed while it was being read: {why}."
        return Unfetched(message, f"If it is being written, wait. If not, the server errs. {DOWNLOAD}", False, why)


@remembering(1024)
def _cached_block(file: RemoteFile, block: int) -> bytes:
    return file.fetch(block * _BLOCK, min(_BLOCK, file.size - block * _BLOCK))
