"""Keep other users of a shared machine out of the app: loopback alone is not private there."""

import hmac
import os
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from shardlens.jobs.control import TOKEN_VARIABLE

__all__ = ["TOKEN_VARIABLE", "RequireToken"]

Message = MutableMapping[str, Any]
Send = Callable[[Message], Awaitable[None]]
Receive = Callable[[], Awaitable[Message]]
_HEALTH = "/_stcore/health"  # says only "ok", to whatever waits for the server
_REFUSAL = b"shardlens: open the whole URL that `shardlens app` printed, with its ?token=\n"


class RequireToken:
    """ASGI middleware. It swaps `?token=` for a cookie, so that the address bar can be shared."""

    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self._app = app
        self._token = os.environ.get(TOKEN_VARIABLE, "")

    def _matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self._token.encode())

    def _has_cookie(self, name: str, headers: list[tuple[bytes, bytes]]) -> bool:
        pairs = (pair for key, value in headers if key == b"cookie" for pair in value.decode("latin-1").split(";"))
        return any(key == name and self._matches(value) for key, _, value in (p.strip().partition("=") for p in pairs))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if not self._token or scope["type"] == "lifespan" or scope["path"] == _HEALTH:
            return await self._app(scope, receive, send)
        name = f"shardlens-{scope['server'][1]}"  # cookies ignore the port, and a user may run several apps
        query = parse_qsl(scope["query_string"].decode("latin-1"))
        offered = [value for key, value in query if key == "token"]
        if not (self._has_cookie(name, scope["headers"]) or any(map(self._matches, offered))):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            return await _respond(send, 403, _REFUSAL, [(b"content-type", b"text/plain")])
        if not offered:
            return await self._app(scope, receive, send)

        cookie = (b"set-cookie", f"{name}={self._token}; HttpOnly; SameSite=Lax; Path=/".encode())
        if b"text/html" in dict(scope["headers"]).get(b"accept", b""):  # a browser, which has an address bar
            rest = urlencode([(key, value) for key, value in query if key != "token"])
            location = f"/{quote(scope['path'].lstrip('/'))}?{rest}".removesuffix("?")
            return await _respond(send, 303, b"", [(b"location", location.encode()), cookie])

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), cookie]
            await send(message)

        return await self._app(scope, receive, send_with_cookie)


async def _respond(send: Send, status: int, body: bytes, headers: list[tuple[bytes, bytes]]) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
