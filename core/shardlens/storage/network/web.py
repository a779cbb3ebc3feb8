"""Requests to web servers, on fsspec's session. Its own calls hide the status and headers that they get."""

import html
import re
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from shardlens.errors import Refused
from shardlens.storage import urls
from shardlens.storage.network import replies, retries
from shardlens.storage.network.replies import Absent, Listed, Reply, Unlisted

_LINK = re.compile(r"""(?i)<a\s(?:[^>]*?\s)?href=(?:"([^"]*)"|'([^']*)')""")
# A server may call every file HTML, so the bytes must agree: text that starts with a tag, or with a long blank.
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?(\s*<[!?a-zA-Z]|\s{60})[^\0-\x08\x0e-\x1f]*")
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_LONGEST_PAGE = 1 << 26  # half a million links
_FIX = "Check the password in the URL or in ~/.netrc. A signed URL may have expired, and may open one file only."


def _system() -> Any:
    import fsspec

    # Proxies are the norm on clusters, and aiohttp ignores them unless told.
    return fsspec.filesystem("http", encoded=True, client_kwargs={"trust_env": True, "requote_redirect_url": False})


def _is_page(headers: Any) -> bool:
    return bool(headers.get("content-type", "text/html").lower().startswith(_PAGE_TYPES))


async def _exchange(system: Any, method: str, url: str, span: range | None) -> tuple[Reply, str]:
    import aiohttp

    async def as_spelled(request: Any, send: Any) -> Any:  # a redirect's target too
        request.url = system.encode_url(urls.sendable(str(request.url)))
        return await send(request)

    headers = {**system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
    options = {
        **system.kwargs,
        "headers": headers | ({"Range": replies.range_header(span)} if span else {}),
        "timeout": aiohttp.ClientTimeout(sock_connect=retries.timeout(), sock_read=retries.timeout()),
        "middlewares": (as_spelled,),
    }
    session = await system.set_session()
    async with session.request(method, system.encode_url(urls.sendable(url)), **options) as response:
        # A server without ranges sends the whole file, so only as much is taken as was asked for.
        wanted = _LONGEST_PAGE * _is_page(response.headers) if span is None else len(span)
        chunks = []
        while response.ok and wanted and (chunk := await response.content.read(wanted)):
            chunks.append(chunk)
            wanted -= len(chunk)
        return Reply.of(response.status, response.headers, b"".join(chunks)), str(response.url)


def _request(method: str, url: str, span: range | None = None) -> tuple[Reply, str]:
    """The reply, and the URL that it came from."""
    import aiohttp
    from fsspec.asyn import sync

    system = _system()
    try:
        reply, source = sync(system.loop, _exchange, system, method, url, span)
    except aiohttp.TooManyRedirects:
        message = f"The server of {urls.public(url)} redirects without end."
        raise Refused(message, _FIX, why="the server redirects without end") from None
    except (ValueError, aiohttp.NonHttpUrlClientError) as error:  # a malformed URL, or an untrusted certificate
        raise retries.hopeless(url, error) from None
    if replies.is_failure(reply.status):
        raise replies.failure(url, reply, _FIX)
    return reply, source


def head(url: str) -> Reply:
    """The headers of the whole file. Where HEAD doesn't give its size, from a GET whose body is left unread."""
    with suppress(Refused, Absent):
        if (reply := _request("HEAD", url)[0]).total:
            return reply
    return _request("GET", url, range(0))[0]


def get(url: str, span: range) -> Reply:
    reply = _request("GET", url, span)[0]
    is_start = reply.status != replies.PARTIAL or not span.start
    if is_start and "content-type" in reply.headers and _is_page(reply.headers) and _MARKUP.fullmatch(reply.body):
        message = f"The server answered with a web page, such as a login or an error, in place of {urls.public(url)}."
        raise Refused(message, "Give the link that downloads the file.", why="the server answered with a web page")
    return reply


def listing(folder: str) -> dict[str, Listed]:
    """The links on a folder's page to what lies directly in it, as they are spelled."""
    reply, source = retries.patiently(folder, partial(_request, "GET", folder))
    base, found = urls.public(source).rstrip("/") + "/", {}
    if not (links := _LINK.findall(reply.body.decode(errors="replace"))):
        raise Unlisted.of(folder, "the server's answer for the folder holds no links")
    for quotings in links:
        link = html.unescape("".join(quotings)).partition("#")[0]
        target = urls.public(urljoin(base, link)) if "[" not in link.partition("//")[2] else ""
        parent, name = urls.split_name(target.removesuffix("/"))
        if name and urls.address(parent) == urls.address(base):
            found[name] = Listed(is_folder=target.endswith("/"))
    return found
