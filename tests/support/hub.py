"""A stand-in for the Hub, on loopback."""

import base64
import hashlib
import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from support.servers import Files

COMMIT = "a" * 40
WRITE_TOKEN = "hf_stand_in_write_token"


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
