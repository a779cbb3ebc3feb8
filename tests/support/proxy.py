"""A reverse proxy on loopback, which passes websockets too."""

import asyncio
import threading
from contextlib import contextmanager

import aiohttp
from aiohttp import web

_NOT_PASSED = ("connection", "upgrade", "transfer-encoding", "content-length", "sec-websocket-")


def _passed(headers, *dropped):
    return [(name, value) for name, value in headers.items() if not name.lower().startswith(_NOT_PASSED + dropped)]


async def _relay(source, sink):
    async for message in source:
        await sink.send_bytes(message.data)
    await sink.close()


async def _forward(request, url, headers):
    async with aiohttp.ClientSession(auto_decompress=False) as session:
        if "Upgrade" not in request.headers:
            async with session.request(request.method, url, headers=headers, allow_redirects=False) as reply:
                return web.Response(status=reply.status, headers=_passed(reply.headers), body=await reply.read())
        protocols = request.headers["Sec-WebSocket-Protocol"].split(", ")
        async with session.ws_connect(url, headers=headers, protocols=protocols) as inner:
            outer = web.WebSocketResponse(protocols=[inner.protocol])
            await outer.prepare(request)
            await asyncio.gather(_relay(inner, outer), _relay(outer, inner), return_exceptions=True)
            return outer


@contextmanager
def proxying(port, prefix, strips, keeps_host):
    """Yields its own port. It rewrites no Location and no cookie, and has nothing outside the prefix."""

    async def handle(request):
        url = request.url.with_host("127.0.0.1").with_port(port)
        if strips:
            url = url.with_path(url.raw_path.removeprefix(prefix), encoded=True, keep_query=True)
        headers = _passed(request.headers) if keeps_host else _passed(request.headers, "host")
        return await _forward(request, url, headers)

    application = web.Application()
    application.router.add_route("*", prefix + "/{rest:.*}", handle)
    runner, loop = web.AppRunner(application, shutdown_timeout=0.1), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)  # Playwright has this thread's loop
    thread.start()

    def wait_for(coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    try:
        wait_for(runner.setup())
        wait_for(web.TCPSite(runner, "127.0.0.1", 0).start())
        yield runner.addresses[0][1]
    finally:
        wait_for(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
