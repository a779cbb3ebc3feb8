"""The little of ASGI that the middleware needs. Importing Starlette for it would slow the command line."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Message = MutableMapping[str, Any]
Headers = list[tuple[bytes, bytes]]
Send = Callable[[Message], Awaitable[None]]
Receive = Callable[[], Awaitable[Message]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

HEALTH = "/_stcore/health"  # says only "ok", to whatever waits for the server


def header(scope: Message, name: bytes) -> list[str]:
    return [value.decode("latin-1") for key, value in scope["headers"] if key == name]


def changing_headers(send: Send, change: Callable[[Headers], Headers]) -> Send:
    async def changed(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = change(list(message.get("headers", ())))
        await send(message)

    return changed


async def _respond(send: Send, status: int, body: bytes, headers: Headers) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def redirect(send: Send, path: str, query: str) -> None:
    await _respond(send, 303, b"", [(b"location", f"{path}?{query}".removesuffix("?").encode("latin-1"))])


async def refuse(scope: Message, send: Send, reason: str) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": 1008})
    return await _respond(send, 403, f"shardlens: {reason}\n".encode(), [(b"content-type", b"text/plain")])
