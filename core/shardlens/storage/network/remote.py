"""Whether there is a file behind a URL, and what its server first says of it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from shardlens.errors import Refused, Unfetched
from shardlens.storage import urls, visits
from shardlens.storage.network import borrowing, hub_files, replies, retries
from shardlens.storage.network.remote_file import RemoteFile, client_of
from shardlens.storage.network.remote_listing import names_in
from shardlens.storage.network.replies import DOWNLOAD, GLANCE, Absent, Listed, Reply, Unlisted

_COMPRESSIONS = {"gzip", "x-gzip", "deflate", "compress", "br", "zstd"}  # uploaders also put a charset in that header


def _glance(url: str) -> Reply:
    """By GET, since a signed URL is valid for one method. The whole file's headers add what a range can't tell."""
    reply = client_of(url).get(url, GLANCE)
    if reply.status == replies.UNSATISFIABLE:  # which only an empty file is
        reply = Reply(200, {"content-length": "0"})
    if not reply.total or (reply.start is None and reply.length == len(GLANCE)):
        with suppress(Refused):
            return replace(client_of(url).head(url), body=reply.body)
    return reply


def _unreadable(url: str, why: str) -> Refused:
    return Refused(f"{urls.public(url)} can't be read by range requests: {why}.", DOWNLOAD, why=why)


def _probe(url: str, listed: Listed | None = None) -> RemoteFile | None:
    try:
        reply = retries.patiently(url, partial(_glance, url))
    except Absent:
        return None
    codings = {coding.strip() for coding in reply.headers.get("content-encoding", "").lower().split(",")}
    if codings & _COMPRESSIONS and not url.startswith("s3:"):  # a bucket's bytes come as they are stored
        raise _unreadable(url, "the server sends it compressed")
    if reply.total is None:
        raise _unreadable(url, "the server does not tell its size")
    etag, modified = reply.headers.get("etag"), reply.headers.get("last-modified")
    return RemoteFile(
        name=urls.public(url),
        size=reply.total,
        url=url,
        tags=(None, None, listed.blob) if listed else (etag, modified if urls.is_web(url) else None, None),
        etag=reply.etag,
        modified=reply.modified,
        is_dated_now=not reply.etag and reply.is_dated_now,
        opening=reply.body,
        seen_in="" if etag and not etag.startswith("W/") else visits.current().mark,
    )


def _on_the_hub(url: str) -> RemoteFile | None:
    folder, name = urls.split_name(url)
    if hub_files.is_repository(url):
        return None
    try:
        listed = names_in(folder).get(name)
    except Unlisted:  # a mirror may serve the files alone
        return visits.remembered(_probe, url)
    if listed is None or listed.is_folder:
        return None
    if (file := visits.remembered(_probe, url, listed)) is None:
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
