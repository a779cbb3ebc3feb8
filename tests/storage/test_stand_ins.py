"""Servers that answer 200 with something other than the file."""

import os
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, storage
from support import texts
from support.shards import faults, read_pair, write_pair

PAGES = {
    "comment": b"<!-- Copyright -->\n<!DOCTYPE html><html>Please log in</html>",
    "xml": b'<?xml version="1.0"?>\n<!DOCTYPE html><html>Please log in</html>',
    "blank": b"\r\n" * 50 + b"<html>Please log in</html>",
    "fragment": b"<script>location = '/login'</script>",
}
NOT_FOUND = {
    "json": lambda request: request.answer(200, {"error": "not found"}, Content_Type="application/json"),
    "echo": lambda request: request.answer(200, f"{request.file_name}: no such file".encode()),
    "varying": lambda request: request.answer(200, {"error": "none", "id": "7" * len(request.server.asked)}),
    "page": lambda request: request.answer(200, PAGES["comment"], Content_Type="text/html"),
}


def for_unknown_names(answer):
    return lambda request: not Path(request.path.lstrip("/")).is_file() and answer(request)


@pytest.mark.parametrize("kind", NOT_FOUND)
@pytest.mark.parametrize("name", ["v1.2", "v1.2.bin"])
def test_an_answer_for_any_name_is_no_file(site, kind, name):
    source = write_pair("v1.2", texts.documents("gpt2")[:120])
    site.meddle, url = for_unknown_names(NOT_FOUND[kind]), f"{site.url}/{name}"
    (shard,) = shardlens.check(url).shards
    assert (shard.verdict, "its labels" in str(shard.not_checked)) == ("ok", True)
    shardlens.convert(url, "out/copy")
    assert read_pair("out/copy") == read_pair(source)


@pytest.mark.parametrize("kind", NOT_FOUND)
def test_the_real_files_of_such_a_server_still_count(site, healthy, kind):
    shardlens.convert(healthy, "set/a")
    site.meddle = for_unknown_names(NOT_FOUND[kind])
    assert "manifest" not in str(shardlens.check(f"{site.url}/set/a").shards[0].not_checked)
    os.truncate("set/a.bin", 9000)
    assert faults(shardlens.check(f"{site.url}/set/a")) == ["bin-truncated"]
    with pytest.raises(ShardlensError, match=r"any name|web page"):
        shardlens.check(f"{site.url}/set/other.bin")


def test_a_link_that_ignores_the_name_gives_its_file(site, healthy):
    site.meddle = lambda request: setattr(request, "path", "/healthy.bin")
    assert storage.require(f"{site.url}/share/any.txt").size == os.path.getsize("healthy.bin")
    assert faults(shardlens.check(f"{site.url}/share/any.bin")) == ["index-unavailable"]


@pytest.mark.parametrize("page", PAGES)
def test_a_login_page_is_a_refusal_however_it_starts(cli, site, healthy, page):
    site.meddle = lambda r: r.file_name == "healthy.idx" and r.answer(200, PAGES[page], Content_Type="text/html")
    assert faults(shardlens.check(f"{site.url}/healthy.bin")) == ["index-unavailable"]
    outcome = cli("check", f"{site.url}/healthy.idx")
    assert (outcome.status, "web page" in outcome.err) == (2, True)


def test_ids_that_are_called_html_and_start_as_a_tag_does(site):
    first, *others = texts.documents("gpt2")[:120]
    write_pair("a", [[int.from_bytes(b"<p", "little"), *first], *others])
    site.meddle = lambda request: request.restate(Content_Type="text/html")
    assert shardlens.check(f"{site.url}/a.bin").verdict == "ok"
