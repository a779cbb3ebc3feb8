"""Files behind a URL, read by range. Every reply must be of the same file as the first."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from shardlens.errors import Refused, Unfetched
from shardlens.storage import borrowing, hub_files, replies, retries, s3, urls, visits, web
from shardlens.storage.remote_listing import names_in
from shardlens.storage.replies import Absent, Reply
from shardlens.storage.source import Array, Source

SCHEMES = ("hf://", "s3://", *urls.WEB)
_BLOCK = 1 << 14  # small reads come in cached blocks, since bisecting an index makes many
_GLANCE = range(64)  # the bytes that are fetched to find a file; they show a web page for what it is
_SEEKS = 24  # about two seconds of round trips


def _get(url: str, span: range) -> Reply:
    return (web.get if urls.is_web(url) else s3.get if url.startswith("s3:") else hub_files.get)(url, span)


def _head(url: str) -> Reply:
    return (web.head if urls.is_web(url) else s3.head if url.startswith("s3:") else hub_files.head)(url)


def _no_ranges(name: str) -> Unfetched:
    fix, why = "Download the file and open the local copy.", "the server does not support range requests"
    return Unfetched(f"The server of {name} does not support range requests.", fix, why=why)


def _etag(reply: Reply) -> str:
    return reply.headers.get("etag", "").removeprefix("W/").strip('"')


@dataclass(frozen=True)
class RemoteFile(Source):
    url: str = field(repr=False)
    tags: str
    etag: str = ""
    modified: str = ""
    seen_in: str = ""  # without an ETag, what one command has cached of a file must not serve the next

    @property
    def version(self) -> str:
        return self.tags

    @property
    def seeks(self) -> int:
        return _SEEKS

    def _read(self, offset: int, count: int) -> Array:
        block, skip = divmod(offset, _BLOCK)
        if skip + count <= _BLOCK:
            return np.frombuffer(_cached_block(self, block), np.uint8, count, skip)
        return np.frombuffer(self.fetch(offset, count), np.uint8)

    def require_unchanged(self) -> None:
        if self.size:
            self.fetch(0, 1)

    def fetch(self, offset: int, count: int) -> bytes:
        pieces, stop = [], offset + count
        while offset < stop:  # a server may send less than the range, if it says so
            pieces.append(retries.patiently(self.url, partial(self._fetch_once, range(offset, stop))))
            offset += len(pieces[-1])
        return b"".join(pieces)

    def _changed(self, how: str) -> Unfetched:
        message = f"{self.name} changed while it was being read: {how}."
        return Unfetched(message, "Wait until it is written, then try again.", passing=False, why="it changed")

    def _difference(self, reply: Reply) -> str | None:
        if reply.status == replies.UNSATISFIABLE or reply.total not in (None, self.size):
            return "it has another size"
        if self.etag and _etag(reply):  # then the date is left out, since mirrors differ in it
            return None if _etag(reply) == self.etag else "it has another ETag"
        is_same = not self.modified or reply.headers.get("last-modified") in (None, self.modified)
        return None if is_same else "it has another date"

    def _fetch_once(self, span: range) -> bytes:
        try:
            reply = _get(self.url, span)
        except Absent:
            raise self._changed("it is no longer there (404)") from None
        if reply.status == 200 and reply.length == len(span) < self.size:  # a range in all but its status
            reply = replace(reply, status=replies.PARTIAL)
        if how := self._difference(reply):
            raise self._changed(how)
        if reply.start not in (None, span.start) or (reply.status == 200 and reply.start is None and span.start):
            raise _no_ranges(self.name)
        if not reply.body or len(reply.body) < min(len(span), reply.length or len(span)):
            raise retries.Setback(f"it closed after {len(reply.body):,} of {len(span):,} bytes")
        return reply.body


@lru_cache(maxsize=1024)
def _cached_block(file: RemoteFile, block: int) -> bytes:
    return file.fetch(block * _BLOCK, min(_BLOCK, file.size - block * _BLOCK))


def _glance(url: str) -> Reply:
    """By GET, since a signed URL is valid for one method. HEAD only adds what a range can't tell."""
    reply = _get(url, _GLANCE)
    if reply.status == replies.UNSATISFIABLE:  # which only an empty file is
        reply = Reply(200, {"content-length": "0"})
    if not reply.total or (reply.start is None and reply.length == len(_GLANCE)):
        with suppress(Refused):
            return _head(url)
    return reply


def _probe(url: str, blob: str | None = None) -> RemoteFile | None:
    try:
        reply = retries.patiently(url, partial(_glance, url))
    except Absent:
        return None
    if reply.total is None or reply.headers.get("content-encoding", "") not in ("", "identity", "aws-chunked"):
        raise _no_ranges(urls.public(url))
    etag, modified = reply.headers.get("etag"), reply.headers.get("last-modified")
    # Stored jobs hash this text.
    tags = [None, None, blob] if url.startswith("hf:") else [etag, modified if urls.is_web(url) else None, None]
    seen_in = "" if etag and not etag.startswith("W/") else visits.current().mark
    return RemoteFile(urls.public(url), reply.total, url, str(tags), _etag(reply), modified or "", seen_in)


def _on_the_hub(url: str) -> RemoteFile | None:
    folder, name = urls.split_name(url)
    if hub_files.is_repository(url) or (listed := names_in(folder).get(name)) is None or listed.is_folder:
        return None
    if (file := visits.remembered(_probe, url, listed.blob)) is None:
        raise Unfetched(f"{url} changed while it was being read: it is no longer there (404).", "Try again.")
    return file


def _in_a_bucket(url: str) -> RemoteFile | None:
    try:
        return visits.remembered(_probe, url)
    except Refused as refusal:
        # Where only some folders may be listed, S3 denies access to a file that is not there.
        with suppress(Unfetched):
            if (name := urls.split_name(url)[1]) not in names_in(url.removesuffix(name), name):
                return None
        raise refusal from None


def find(url: str) -> RemoteFile | None:
    """None only where the server says that there is no such file."""
    if urls.is_web(url):
        return borrowing.find(url, partial(visits.remembered, _probe))
    return _in_a_bucket(url) if url.startswith("s3:") else _on_the_hub(url)
