"""Servers on loopback: files with ranges."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Files(BaseHTTPRequestHandler):
    """Serves `server.root`. `server.mode` may be "no-ranges" or "drop"."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_file(self, path, **headers):
        size = path.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, stop = 0, size
        if wanted and self.server.mode != "no-ranges":
            start, stop = int(wanted[1]), min(size, int(wanted[2] or size) + 1)
            headers["Content_Range"] = f"bytes {start}-{stop - 1}/{size}"
        if self.command == "HEAD":
            return self.reply(200, **{"Content-Length": size}, **headers)
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(stop - start)
        self.server.sent[path.name] = self.server.sent.get(path.name, 0) + len(body)
        if self.server.mode == "drop" and path.suffix == ".bin" and start > 0:
            self.close_connection = True
            return self.reply(206, body[: len(body) // 2], **{"Content-Length": len(body)}, **headers)
        return self.reply(206 if "Content_Range" in headers else 200, body, **headers)

    def do_GET(self):
        path = self.server.root / unquote(urlsplit(self.path).path).lstrip("/")
        return self.send_file(path) if path.is_file() else self.reply(404)

    def do_HEAD(self):
        self.do_GET()


@contextmanager
def serving(handler, root):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.root, server.mode, server.sent = Path(root), "", {}
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.handle_error = lambda request, address: None  # clients hang up on purpose
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
