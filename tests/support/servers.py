"""Servers on loopback: files with ranges, and a stand-in for the Hub."""

import base64
import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40
WRITE_TOKEN = "hf_stand_in_write_token"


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


class Hub(Files):
    """The routes that huggingface_hub and datasets call. `server.root/OWNER/NAME` is a dataset; the
    owner "gated" is gated. In the mode "fail-commit", uploads fail at their last step."""

    def error(self, status, code):
        self.reply(status, {"error": code}, X_Error_Code=code)

    def entry(self, repository, path):
        kind = {"type": "directory", "size": 0} if path.is_dir() else {"type": "file", "size": path.stat().st_size}
        return {
            **kind,
            "path": str(path.relative_to(repository)),
            "oid": hashlib.sha1(str(path).encode()).hexdigest(),
        }

    def route(self):
        match = re.fullmatch(
            r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?",
            unquote(urlsplit(self.path).path),
        )
        return (self.server.root / match[1], match[1], match[2], match[4]) if match else (Path("/absent"), "", "", "")

    def do_GET(self):
        repository, name, verb, inner = self.route()
        if name.startswith("gated/") and verb == "resolve":
            return self.error(403, "GatedRepo")
        if not repository.is_dir():
            return self.error(404, "RepoNotFound")
        if verb in (None, "revision"):
            files = [
                {"rfilename": str(path.relative_to(repository))} for path in repository.rglob("*") if path.is_file()
            ]
            return self.reply(200, {"id": name, "sha": COMMIT, "siblings": files, "private": False})
        if not (target := repository / inner).exists() or (verb == "tree") != target.is_dir():
            return self.error(404, "EntryNotFound")
        if verb == "tree":
            paths = target.rglob("*") if "recursive=true" in self.path.lower() else target.iterdir()
            return self.reply(200, [self.entry(repository, path) for path in sorted(paths)])
        return self.send_file(target, X_Repo_Commit=COMMIT, ETag=f'"{hashlib.sha1(target.read_bytes()).hexdigest()}"')

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        repository, _, verb, _ = self.route()
        address = f"http://{self.headers['Host']}"
        if verb == "paths-info":
            paths = [repository / unquote(value) for value in re.findall(r"paths=([^&]*)", body.decode())]
            return self.reply(200, [self.entry(repository, path) for path in paths if path.exists()])
        if self.path.endswith("validate-yaml"):
            return self.reply(200, {"errors": [], "warnings": []})
        if self.headers.get("Authorization") != f"Bearer {WRITE_TOKEN}":
            return self.reply(403, {"error": "You don't have the rights to write here"})
        if self.path == "/api/repos/create":
            name = "{organization}/{name}".format(**json.loads(body))
            (self.server.root / name).mkdir(parents=True, exist_ok=True)
            return self.reply(200, {"url": f"{address}/datasets/{name}"})
        if verb == "preupload":
            return self.reply(
                200,
                {
                    "files": [
                        {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False}
                        for f in json.loads(body)["files"]
                    ]
                },
            )
        if self.server.mode == "fail-commit":
            return self.reply(400, {"error": "try later"})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                (path := repository / line["value"]["path"]).parent.mkdir(exist_ok=True)
                path.write_bytes(base64.b64decode(line["value"]["content"]))
        return self.reply(
            200,
            {
                "commitUrl": f"{address}/datasets/{repository.parent.name}/{repository.name}/commit/{COMMIT}",
                "commitOid": COMMIT,
            },
        )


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
