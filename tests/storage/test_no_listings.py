"""Servers that give files, and no listings."""

import shutil
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, storage
from support import servers, texts
from support.hub import point_client_at
from support.shards import faults, patch, write_pair

SET = "hf://datasets/open/set"


@pytest.mark.parametrize("path", ["set/*.bin", "set/", "**", "*/a.bin"])
@pytest.mark.parametrize(("status", "body"), [(404, b""), (200, {"error": "not found"})])
def test_a_folder_without_a_page_is_not_called_empty(cli, site, path, status, body):
    write_pair("set/a", texts.documents("gpt2")[:120])
    site.meddle = lambda request: not request.file_name and request.answer(status, body)
    with pytest.raises(ShardlensError, match=r"can't be listed.*name the files"):
        shardlens.check(f"{site.url}/{path}")
    outcome = cli("tokenize", "megatron", "--input", f"{site.url}/set/*.jsonl", "-o", "out/y", "-t", "gpt2")
    assert "can't be listed" in outcome.err


def test_a_glob_passes_over_folders_that_are_not_there(site):
    for stem in ("one/train/a", "two/valid/a"):
        write_pair(stem, texts.documents("gpt2")[:120])
    for pattern in ("*/train/*.bin", "**/train/*.bin"):
        assert len(shardlens.check(f"{site.url}/{pattern}").shards) == 1


@pytest.fixture
def mirror(healthy, tmp_path, monkeypatch):
    """Of the Hub, with no route but the one for files."""
    (folder := Path("mirror/datasets/open/set/resolve/main/data")).mkdir(parents=True)
    for name in ("healthy.bin", "healthy.idx"):
        shutil.copy(name, folder)
    with servers.serving(servers.Site, tmp_path / "mirror") as server:
        point_client_at(server, monkeypatch)
        yield folder


def test_a_mirror_of_the_hub_that_lists_nothing(mirror):
    assert shardlens.check(f"{SET}/data/healthy.bin").verdict == "ok"
    for path in ("", "/data/*.bin"):
        with pytest.raises(ShardlensError, match="can't be listed"):
            shardlens.check(SET + path)
    before = storage.require(f"{SET}/data/healthy.bin").version
    patch(mirror / "healthy.bin", 2000, bytes(2))
    assert storage.require(f"{SET}/data/healthy.bin").version != before
    (mirror / "healthy.bin").unlink()
    assert faults(shardlens.check(f"{SET}/data/healthy")) == ["file-missing"]
