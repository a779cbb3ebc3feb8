import hashlib
import os
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from huggingface_hub import constants

import shardlens
from shardlens import ShardlensError, storage
from support import processes, servers
from support.hub import COMMIT, Hub, point_client_at, state
from support.shards import faults, patch, read_pair

SET = "hf://datasets/open/set"


class PagedHub(servers.Meddled, Hub):
    """It lists one file to a page. In the mode "cdn" it redirects to `server.cdn`, as for a large file."""

    def reply(self, status, body=b"", **headers):
        if isinstance(body, list):
            address = urlsplit(self.path)
            page = int(parse_qs(address.query).get("cursor", [0])[0])
            if page + 1 < len(body):
                headers["Link"] = f'<{self.server.url}{address.path}?cursor={page + 1}>; rel="next"'
            body = body[page : page + 1]
        super().reply(status, body, **headers)

    def send_file(self, path, **headers):
        if self.server.mode != "cdn":
            return super().send_file(path, **headers)
        target = f"{self.server.cdn}/{path.relative_to(self.server.root)}"
        return self.reply(302, Location=target, X_Linked_Etag=headers["ETag"], X_Repo_Commit=os.urandom(20).hex())


@pytest.fixture
def hub(tmp_path, healthy, monkeypatch):
    for owner in ("open", "gated"):
        Path("hub", owner, "set").mkdir(parents=True)
        for name in ("healthy.bin", "healthy.idx"):
            shutil.copy(name, Path("hub", owner, "set", name))
    with servers.serving(PagedHub, tmp_path / "hub") as hub, servers.serving(servers.Files, hub.root) as cdn:
        hub.cdn = cdn.url
        state(hub).refs["open/set", "v1"] = COMMIT
        point_client_at(hub, monkeypatch)
        yield hub


def test_the_command_line_reads_the_endpoint(hub, tmp_path, healthy):
    environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf")}
    found = processes.run("check", SET, **environment)
    tokenizer = processes.run("show", healthy, "-t", "gated/set", **environment)
    assert (found.stderr, "tokenizer gpt2" in found.stdout) == ("", True)
    assert (tokenizer.returncode, "is gated" in tokenizer.stderr) == (2, True)


@pytest.mark.parametrize("path", ["", "/", "@v1/healthy", "/healthy.bin", "/*.idx", "/**"])
@pytest.mark.parametrize("mode", ["", "cdn"])
def test_paths(hub, path, mode):
    hub.mode = mode
    assert [(shard.verdict, shard.sequences) for shard in shardlens.check(SET + path).shards] == [("ok", 120)]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("gated/set", "gated repository"),
        ("gated/set/healthy", "gated repository"),
        ("nobody/set", "not found, or is private"),
        ("nobody/set/*.bin", "not found, or is private"),
        ("open/set/no/such.bin", r"not found \(404"),
        ("open", "OWNER/NAME"),
    ],
)
def test_errors(hub, path, words):
    with pytest.raises(ShardlensError, match=words):
        shardlens.check(f"hf://datasets/{path}")


def test_offline_mode_sends_nothing(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ShardlensError, match="offline mode"):
        shardlens.check(SET)
    assert hub.asked == []


@pytest.mark.parametrize("headers", [{"Retry_After": 3}, {"RateLimit": '"api";r=0;t=3'}])
def test_every_request_is_tried_again_after_the_wait_that_is_asked(hub, healthy, pauses, headers):
    hub.meddle = servers.first(2, lambda request: request.answer(429, **headers))
    shardlens.convert(SET, "copy")
    assert (read_pair("copy") == read_pair(healthy), set(pauses)) == (True, {3})


@pytest.mark.parametrize("route", ["/tree/", "/resolve/"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [(servers.Meddled.hang, "timed out"), (servers.Meddled.hang_up, "failed"), (lambda r: r.answer(502), "502")],
)
def test_a_request_that_fails_for_good(hub, monkeypatch, route, fault, words):
    monkeypatch.setenv("SHARDLENS_TIMEOUT", "0.3")
    hub.meddle = lambda request: route in request.path and fault(request)
    with pytest.raises(ShardlensError, match=words):
        shardlens.check(f"{SET}/healthy.bin")


@pytest.mark.parametrize("mode", ["", "cdn"])
def test_a_commit_stops_the_reader_and_shows_in_the_next_command(hub, mode):
    """Its repository is its own, since a process keeps the blocks that it has read of a file's version."""
    hub.mode, name = mode, f"open/changing{mode}"
    shutil.copytree("hub/open/set", f"hub/{name}")
    data = shardlens.open_dataset(address := f"hf://datasets/{name}")
    patch(f"hub/{name}/healthy.bin", 16384, bytes(16384))
    with pytest.raises(ShardlensError, match="changed while"):
        data[100]
    assert faults(shardlens.check(address)) == ["zero-filled"]
    Path(f"hub/{name}/healthy.bin").unlink()
    assert faults(shardlens.check(address)) == ["file-missing"]


def test_the_version_is_what_stored_jobs_hash(hub):
    content = Path("healthy.bin").read_bytes()
    blob = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
    assert storage.require(f"{SET}/healthy.bin").version == f"[None, None, '{blob}']"
