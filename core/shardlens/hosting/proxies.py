"""ASGI middleware that lets the app believe it is at the root of 127.0.0.1, wherever the browser sees it."""

import functools
import logging
import re
from urllib.parse import quote, unquote

from shardlens.hosting import asgi
from shardlens.hosting.address import Address, host_name

_NAMING_HEADERS = (b"host", b"origin")
_ROOT_COOKIE = re.compile(rb"; path=/(?=;|$)", re.IGNORECASE)
_FORWARDED_HTTPS = re.compile(r'[^,]*\bproto="?https', re.IGNORECASE)  # before a comma: the hop from the browser


class KnownHostsOnly:
    """Refuses a request whose Host or Origin is neither loopback nor a named proxy.

    Streamlit's own check covers only the websocket, so a page would load and stay blank. It also asks a web service for
    this machine's address when it meets an unknown Origin. So it is shown neither header.
    """

    def __init__(self, app: asgi.App) -> None:
        self._app = app
        self._known = address.host_names if (address := Address.published()) else None

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        if self._known is None or scope["type"] == "lifespan" or scope["path"] == asgi.HEALTH:
            return await self._app(scope, receive, send)
        for name in (host_name(value) for key in _NAMING_HEADERS for value in asgi.header(scope, key)):
            if name not in self._known:
                return await asgi.refuse(scope, send, _refusal(name))
        headers = [(key, value) for key, value in scope["headers"] if key not in _NAMING_HEADERS]
        return await self._app({**scope, "headers": [*headers, (b"host", b"127.0.0.1")]}, receive, send)


@functools.lru_cache  # one warning for each name, since a refused page keeps trying
def _refusal(name: str) -> str:
    if not name:
        return "refused a request whose Host or Origin is not the name of a host."
    reason = f"refused a request by way of {name}. If that is your proxy, start the app with --allow-host {name}"
    logging.getLogger(__name__).warning("shardlens: %s", reason)  # a browser shows nothing of a refused websocket
    return reason


class UnderBasePath:
    """Takes the base path off a request unless the proxy has done so, and puts it on redirects and cookies.

    Streamlit's pages find their files and their websocket relative to their own URL, so they need no change.
    """

    def __init__(self, app: asgi.App) -> None:
        self._app = app
        self._address = Address.published()

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        if self._address is None or scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        base, path = self._address.base_path, scope["path"]
        # jupyter-server-proxy quotes a prefix that it keeps a second time.
        kept = next((prefix for prefix in (unquote(base), base) if f"{path}/".startswith(f"{prefix}/")), "")
        route = path.removeprefix(kept)
        if not route and scope["type"] == "http":  # relative links need the slash
            return await asgi.redirect(send, f"{base}/", scope["query_string"].decode("latin-1"))

        # Of the proxies that strip the prefix, some put it back on a Location that begins with a slash and some don't.
        root = f"{base}/" if kept else "../" * (route.count("/") - 1) or "./"
        limits = _cookie_path(self._address) + ("; Secure" if _came_by_https(scope) else "")

        def outward(key: bytes, value: bytes) -> bytes:
            if key == b"location" and value.startswith(b"/"):
                return root.encode() + value.lstrip(b"/")
            return _ROOT_COOKIE.sub(limits.encode(), value) if key == b"set-cookie" else value

        send = asgi.changing_headers(send, lambda headers: [(key, outward(key, value)) for key, value in headers])
        return await self._app({**scope, "path": route, "raw_path": quote(route).encode()}, receive, send)


def _cookie_path(address: Address) -> str:
    """Other users' servers may be on a proxy's host. Without a path, a browser takes the folder of the page's URL."""
    return "" if address.proxies and not address.base_path else f"; Path={address.base_path or '/'}"


def _came_by_https(scope: asgi.Message) -> bool:
    """Each proxy of a chain may add its own scheme, as JupyterHub's does, and uvicorn ignores such a list."""
    schemes = [scope["scheme"], *asgi.header(scope, b"x-forwarded-proto"), *asgi.header(scope, b"x-scheme")]
    return any(scheme.lower().startswith("https") for scheme in schemes) or any(
        map(_FORWARDED_HTTPS.match, asgi.header(scope, b"forwarded"))
    )
