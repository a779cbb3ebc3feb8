"""A stand-in for the Hub, on loopback."""

import base64
import hashlib
import json
import re
import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub import constants

from support.servers import Files

COMMIT = "a" * 40  # of a repository that was put on the disk, and has had no commit since
WRITE_TOKEN = "hf_stand_in_write_token"
USER = "me"
HANG = "no answer"
_ROUTE = re.compile(r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?")


@dataclass
class State:
    """What a test may set and read, beside the files."""

    private: set = field(default_factory=set)
    refs: dict = field(default_factory=dict)  # (repository, branch or tag): commit
    commits: list = field(default_factory=list)  # the repository of each
    requests: list = field(default_factory=list)  # "METHOD path"
    faults: dict = field(default_factory=dict)  # pattern of a request: the status that it gets, or HANG
    before: dict = field(default_factory=dict)  # pattern of a request: what happens, once, before it is answered
    knows_commits: bool = True  # a mirror may know only branches
    large_files: dict = field(default_factory=dict)  # by SHA-256


def state(server):
    return vars(server).setdefault("hub_state", State())


def head(server, name):
    return state(server).refs.get((name, "main"), COMMIT)


def commit(server, name, files, tag=None):
    """`files` gives each path its bytes or text, or None to delete it. The commit before stays readable."""
    repository = server.root / name
    repository.mkdir(parents=True, exist_ok=True)
    shutil.copytree(repository, server.root / ".commits" / name / head(server, name))
    for path, content in files.items():
        (repository / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (repository / path).unlink()
        else:
            (repository / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    state(server).commits.append(name)
    new = hashlib.sha1(str(state(server).commits).encode()).hexdigest()
    state(server).refs |= {(name, ref): new for ref in ("main", tag) if ref}
    return new


def environment(server, home):
    return {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}


def point_client_at(server, monkeypatch):
    """For this process, whose client has read the environment already."""
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


def _git_hash(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Hub(Files):
    """The routes that huggingface_hub and datasets call. `server.root/OWNER/NAME` is a dataset or a model; the
    owner "gated" is gated. In the mode "fail-commit", uploads fail at their last step."""

    def error(self, status, code, **headers):
        self.reply(status, {"error": code}, X_Error_Code=code, **headers)

    def entry(self, folder, path):
        name = str(path.relative_to(folder))
        if path.is_dir():
            return {"type": "directory", "size": 0, "path": name, "oid": _git_hash(name.encode())}
        content = path.read_bytes()
        entry = {"type": "file", "size": len(content), "path": name, "oid": _git_hash(content)}
        if (digest := hashlib.sha256(content).hexdigest()) in state(self.server).large_files:  # Git has its pointer
            entry |= {"oid": _git_hash(digest.encode()), "lfs": {"oid": digest, "size": len(content), "pointerSize": 9}}
        return entry

    def route(self):
        """The repository, the verb, the commit and the path inside."""
        if not (match := _ROUTE.fullmatch(urlsplit(self.path).path)):
            return "no/route", "", COMMIT, ""
        name, revision = match[1], unquote(match[3] or "main")
        found = head(self.server, name) if revision == "main" else state(self.server).refs.get((name, revision))
        return name, match[2], found or revision, unquote(match[4] or "")

    def folder(self, name, revision):
        return self.server.root / (name if revision == head(self.server, name) else f".commits/{name}/{revision}")

    @property
    def may_write(self):
        return self.headers.get("Authorization") == f"Bearer {WRITE_TOKEN}"

    def is_faulted(self):
        known, request = state(self.server), f"{self.command} {self.path}"
        known.requests.append(request)
        for pattern in [pattern for pattern in known.before if re.search(pattern, request)]:
            known.before.pop(pattern)()
        if status := next((status for pattern, status in known.faults.items() if re.search(pattern, request)), None):
            if status == HANG:
                self.connection.recv(1)  # until the client gives up
                self.close_connection = True
            else:
                self.reply(status, {"error": "a fault"})
        return bool(status)

    def do_GET(self):
        if self.is_faulted():
            return None
        if self.path == "/api/whoami-v2":
            return self.reply(200, {"name": USER})
        name, verb, revision, inner = self.route()
        folder, is_private = self.folder(name, revision), name in state(self.server).private
        if name.startswith("gated/") and verb == "resolve":
            return self.error(403, "GatedRepo")
        if not (self.server.root / name).is_dir() or (is_private and not self.may_write):
            return self.error(404, "RepoNotFound")
        if not folder.is_dir() or (revision in self.path and not state(self.server).knows_commits):
            return self.error(404, "RevisionNotFound")
        if verb in (None, "revision"):
            files = [{"rfilename": str(path.relative_to(folder))} for path in folder.rglob("*") if path.is_file()]
            changed = datetime.fromtimestamp(max(path.stat().st_mtime for path in (folder, *folder.rglob("*"))), UTC)
            found = {"id": name, "sha": revision, "siblings": files, "private": is_private}
            return self.reply(200, found | {"lastModified": changed.strftime("%Y-%m-%dT%H:%M:%S.%fZ")})
        if not (target := folder / inner).exists() or (verb == "tree") != target.is_dir():
            return self.error(404, "EntryNotFound", X_Repo_Commit=revision)
        if verb == "tree":
            paths = target.rglob("*") if "recursive=true" in self.path.lower() else target.iterdir()
            return self.reply(200, [self.entry(folder, path) for path in sorted(paths)])
        return self.send_file(target, X_Repo_Commit=revision, ETag=f'"{_git_hash(target.read_bytes())}"')

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_PUT(self):
        content = self.body()
        if not self.is_faulted():
            state(self.server).large_files[hashlib.sha256(content).hexdigest()] = content
            self.reply(200)

    def do_POST(self):
        body = self.body()
        if self.is_faulted():
            return None
        name, verb, revision, _ = self.route()
        if verb == "paths-info":
            folder = self.folder(name, revision)
            paths = [folder / path for path in parse_qs(body.decode()).get("paths", [])]
            return self.reply(200, [self.entry(folder, path) for path in paths if path.exists()])
        if self.path.endswith("validate-yaml"):
            return self.reply(200, {"errors": [], "warnings": []})
        if not self.may_write:
            return self.reply(403, {"error": "You don't have the rights to write here"})
        if self.path == "/api/repos/create":
            return self.create(json.loads(body))
        if self.path.endswith("/objects/batch"):
            action = {"actions": {"upload": {"href": f"{self.server.url}/large-files"}}}
            return self.reply(200, {"objects": [wanted | action for wanted in json.loads(body)["objects"]]})
        if verb == "preupload":
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
            files = [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]
            return self.reply(200, {"files": files})
        return self.commit(name, *map(json.loads, body.splitlines()))

    def create(self, wanted):
        """As on the Hub, a repository that exists keeps its visibility."""
        name = f"{wanted['organization'] or USER}/{wanted['name']}"
        is_new = not (self.server.root / name).exists()
        (self.server.root / name).mkdir(parents=True, exist_ok=True)
        if is_new and wanted.get("visibility") == "private":
            state(self.server).private.add(name)
        self.reply(200 if is_new else 409, {"url": f"{self.server.url}/datasets/{name}"})

    def commit(self, name, header, *lines):
        if self.server.mode == "fail-commit":
            return self.reply(400, {"error": "try later"})
        if header["value"].get("parentCommit") not in (None, head(self.server, name)):
            return self.reply(412, {"error": "A commit has happened since"})
        contents = {
            "file": lambda file: base64.b64decode(file["content"]),
            "lfsFile": lambda file: state(self.server).large_files[file["oid"]],
            "deletedFile": lambda file: None,
        }
        new = commit(self.server, name, {line["value"]["path"]: contents[line["key"]](line["value"]) for line in lines})
        return self.reply(200, {"commitUrl": f"{self.server.url}/datasets/{name}/commit/{new}", "commitOid": new})
