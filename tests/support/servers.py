"""Servers on loopback: files with ranges, and the faults that real servers have."""

import hashlib
import json
import re
import socket
import threading
from collections import Counter
from contextlib import closing, contextmanager
from email.utils import formatdate
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit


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


class Meddled:
    """Before a handler. `server.meddle(request)` may answer in its place, and then returns True."""

    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.asked.append(self.path)
        self.restated = {}
        self.file_name = unquote(urlsplit(self.path).path).rpartition("/")[2]
        return not self.server.meddle(self)

    def restate(self, **headers):
        """The usual reply gets these headers in place of its own; None leaves one out."""
        self.restated = headers

    def reply(self, status, body=b"", **headers):
        stated = {name: value for name, value in (headers | self.restated).items() if value is not None}
        super().reply(status, body, **stated)

    def answer(self, status, body=b"", **headers):
        self.reply(status, body, **headers)
        return True

    def hang(self):
        """Until the client gives up."""
        self.connection.recv(1)
        return self.hang_up()

    def half_a_body(self):
        self.reply(206, b"x", **{"Content-Length": 2})
        return self.hang_up()

    def hang_up(self):
        self.close_connection = True
        return True


class Site(Meddled, Files):
    """With pages for folders, and the `server.validators` that it names among ETag and Last_Modified."""

    def send_file(self, path):
        known = {
            "ETag": f'"{hashlib.md5(path.read_bytes()).hexdigest()}"',
            "Last_Modified": formatdate(path.stat().st_mtime, usegmt=True),
        }
        super().send_file(path, **{name: known[name] for name in self.server.validators})

    def do_GET(self):
        folder = self.server.root / unquote(urlsplit(self.path).path).lstrip("/")
        if not folder.is_dir():
            return super().do_GET()
        names = ["../", "?C=N;O=D", *(quote(path.name) + "/" * path.is_dir() for path in folder.iterdir())]
        links = "".join(f'<a href="{name}">{name}</a>' for name in names)
        return self.reply(200, f"<html>{links}</html>".encode(), Content_Type="text/html")


class Relay(Meddled, Files):
    """Passes reads on to the port `server.upstream`."""

    def do_GET(self):
        with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, headers=dict(self.headers))
            response = upstream.getresponse()
            own = ("Server", "Date", "Connection", "Transfer-Encoding")
            headers = {name.title(): value for name, value in response.getheaders() if name.title() not in own}
            self.reply(response.status, response.read(), **headers)


def first(times, fault, applies=lambda request: True):
    """A `meddle` under which each distinct request meets the fault so many times, and then succeeds."""
    seen = Counter()

    def meddle(request):
        seen[key := (request.path, request.headers.get("Range"))] += 1
        return applies(request) and seen[key] <= times and fault(request)

    return meddle


@contextmanager
def serving(handler, root):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.root, server.mode, server.sent = Path(root), "", {}
    server.asked, server.meddle, server.validators = [], lambda request: False, ("ETag", "Last_Modified")
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.handle_error = lambda request, address: None  # clients hang up on purpose
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
