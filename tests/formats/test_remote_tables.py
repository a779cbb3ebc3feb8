"""Folders that are one dataset, on the Hub, on a web server with listings, and in the app's stamps."""

from pathlib import Path

import pytest

import shardlens
from shardlens.hosting import stamps
from shardlens.options import Option
from support import servers, tables
from support.hub import Hub, point_client_at
from support.shards import faults, patch
from support.table_samples import documents, errors, read, table


def write_splits(folder):
    for name, rows in zip(("train", "test"), tables.shares(documents(), 2), strict=True):
        tables.write_saved(f"{folder}/saved/{name}", table(rows), 2, 9)
        for number, share in enumerate(tables.shares(rows, 2)):
            tables.write_mds(f"{folder}/mds/{name}/{number}", {"tokens": ("bytes", share)}, 1, "zstd", ["sha1"])
        tables.merge_mds(f"{folder}/mds/{name}", ["0", "1"])
    Path(folder, "saved/dataset_dict.json").write_text('{"splits": ["train", "test"]}')


@pytest.fixture(params=["hub", "site"])
def remote(request, tmp_path, monkeypatch):
    write_splits("open/set")
    with servers.serving(Hub if request.param == "hub" else servers.Site, tmp_path) as server:
        point_client_at(server, monkeypatch)
        yield "hf://datasets/open/set" if request.param == "hub" else f"{server.url}/open/set"


@pytest.mark.parametrize("path", ["saved", "saved/**", "saved/dataset_dict.json", "mds/", "mds/**"])
def test_each_split_counts_once(remote, path):
    report = shardlens.check(f"{remote}/{path}")
    assert (faults(report), report.skipped) == ([], ())
    found = sorted((shard.path.rpartition("/")[2], shard.sequences) for shard in report.shards)
    assert found == [("test", 30), ("train", 30)]


def test_a_missing_piece_is_named_and_the_rest_is_saved(remote):
    Path("open/set/saved/train/data-00001-of-00002.arrow").unlink()
    (found,) = errors(f"{remote}/saved")
    assert found.evidence["missing"] == ["data-00001-of-00002.arrow"]
    assert read(shardlens.repair(found.action.path, "saved").outputs[0].path) == documents()[:15]


def test_a_dataset_at_the_top_of_a_repository(tmp_path, monkeypatch):
    tables.write_saved("open/set", table(documents()))
    with servers.serving(Hub, tmp_path) as server:
        point_client_at(server, monkeypatch)
        assert read("hf://datasets/open/set") == documents()


@pytest.mark.parametrize("name", ["state.json", "dataset_info.json", "data-00001-of-00002.arrow"])
def test_a_refused_file_is_not_called_missing(tmp_path, name):
    write_splits(".")
    with servers.serving(servers.Site, tmp_path) as site:
        site.meddle = lambda request: request.path.endswith(name) and request.answer(403)
        with pytest.raises(shardlens.ShardlensError, match="403"):
            shardlens.check(f"{site.url}/saved/train")


def test_a_server_that_refuses_every_name_that_it_lacks(tmp_path):
    write_splits(".")
    with servers.serving(servers.Site, tmp_path) as site:
        site.meddle = lambda request: not Path(request.path.lstrip("/")).is_file() and request.answer(403)
        for layout in ("mds", "saved"):
            assert read(f"{site.url}/{layout}/train/") == documents()[:30]


@pytest.mark.parametrize("file", ["saved/test/data-00001-of-00002.arrow", "mds/test/1/shard.00000.mds.zstd"])
def test_a_stamp_changes_with_any_file_of_a_folder(file):
    write_splits(".")
    path = str(Path(file).parts[0])
    before = stamps.stamp(Option(kind="shards"), [path])
    assert stamps.stamp(Option(kind="shards"), [path]) == before
    patch(file, 900, b"\1")
    assert stamps.stamp(Option(kind="shards"), [path]) != before
