"""Keep other users of a shared machine out of the app: loopback alone is not private there."""

import hashlib
import hmac
import os
from urllib.parse import parse_qsl, quote, urlencode

from shardlens.hosting import asgi
from shardlens.jobs.control import TOKEN_VARIABLE

__all__ = ["TOKEN_VARIABLE", "RequireToken"]

_REFUSAL = "open the whole URL that `shardlens app` printed, with its ?token="
_COOKIE_PREFIX = "shardlens-"
_MOST_OTHER_COOKIES = 20  # each start leaves one, and servers refuse long headers


class RequireToken:
    """ASGI middleware. It swaps `?token=` for a cookie, so that the address bar can be shared."""

    def __init__(self, app: asgi.App) -> None:
        self._app = app
        self._token = os.environ.get(TOKEN_VARIABLE, "")
        # Cookies ignore the port, and apps that are forwarded from two nodes may have the same one anyway.
        self._cookie = _COOKIE_PREFIX + hashlib.sha256(self._token.encode()).hexdigest()[:12]

    def _matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self._token.encode())

    def _cookies_to_set(self, held: list[str]) -> asgi.Headers:
        """This app's, and an end to the oldest of other starts, which a browser lists first."""
        others = [name for name in held if name.startswith(_COOKIE_PREFIX) and name != self._cookie]
        cookies = [f"{self._cookie}={self._token}; HttpOnly; SameSite=Lax"]
        cookies += [f"{name}=; Max-Age=0" for name in others[:-_MOST_OTHER_COOKIES]]
        return [(b"set-cookie", f"{cookie}; Path=/".encode("latin-1")) for cookie in cookies]

    async def __call__(self, scope: asgi.Message, receive: asgi.Receive, send: asgi.Send) -> None:
        if not self._token or scope["type"] == "lifespan" or scope["path"] == asgi.HEALTH:
            return await self._app(scope, receive, send)
        cookies = [pair.strip().partition("=") for line in asgi.header(scope, b"cookie") for pair in line.split(";")]
        query = parse_qsl(scope["query_string"].decode("latin-1"))
        offered = [value for key, value in query if key == "token"]  # Jupyter's may be among them
        if not any(map(self._matches, [*offered, *(value for name, _, value in cookies if name == self._cookie)])):
            return await asgi.refuse(scope, send, _REFUSAL)
        if not offered or scope["type"] == "websocket":
            return await self._app(scope, receive, send)

        added = self._cookies_to_set([name for name, _, _ in cookies])
        send = asgi.changing_headers(send, lambda headers: headers + added)
        if any("text/html" in kinds for kinds in asgi.header(scope, b"accept")):  # a browser, which has an address bar
            rest = urlencode([(key, value) for key, value in query if key != "token"])
            return await asgi.redirect(send, f"/{quote(scope['path'].lstrip('/'))}", rest)
        return await self._app(scope, receive, send)
