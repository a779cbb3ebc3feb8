"""Servers whose headers say too little, or say that a file changed when it did not."""

import gzip
import os
import random
import time
from email.utils import formatdate
from itertools import count, cycle
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError, storage
from support.shards import patch, read_pair

EPOCH = formatdate(0, usegmt=True)


def copies(site, healthy):
    shardlens.convert(f"{site.url}/healthy.bin", "out/copy")
    return read_pair("out/copy") == read_pair(healthy)


@pytest.mark.parametrize("status", [403, 404, 501])
def test_no_content_range_and_no_head(site, healthy, status):
    site.meddle = lambda r: r.answer(status) if r.command == "HEAD" else r.restate(Content_Range=None)
    assert copies(site, healthy)


def test_a_charset_given_as_the_encoding(site, healthy):
    site.meddle = lambda request: request.restate(Content_Encoding="utf-8")
    assert copies(site, healthy)


def test_compression_is_named_as_the_cause(site, healthy):
    body = gzip.compress(Path("healthy.bin").read_bytes())
    site.meddle = lambda request: request.answer(200, body, Content_Encoding="gzip")
    with pytest.raises(ShardlensError, match=r"compressed.*Download"):
        shardlens.check(f"{site.url}/healthy.bin")


@pytest.mark.parametrize("header", ["ETag", "Last_Modified"])
@pytest.mark.parametrize("backends", [2, 3])
@pytest.mark.parametrize("in_turn", [True, False])
def test_backends_that_tag_a_file_each_in_their_own_way(site, healthy, header, backends, in_turn):
    tags = [formatdate(1000 * number, usegmt=True) for number in range(backends)]
    turns = cycle(tags if in_turn else random.Random(0).choices(tags, k=999))
    site.validators = ("Last_Modified",)
    site.meddle = lambda request: request.restate(**{header: next(turns)})
    assert copies(site, healthy)


def test_the_bytes_of_backends_that_differ_are_not_mixed(site, healthy):
    data, turns = Path("healthy.bin").read_bytes(), cycle(["/healthy.bin", "/newer.bin"])
    Path("newer.bin").write_bytes(data[:100] + bytes(len(data) - 100))

    def meddle(request):
        request.path = next(turns)
        request.restate(Last_Modified=EPOCH)

    file = storage.require(f"{site.url}/healthy.bin")
    site.meddle = meddle
    assert b"".join(file.read(start, 17_000).tobytes() for start in range(0, len(data), 17_000)) == data


def test_a_change_within_one_second_under_a_proper_etag(site, healthy):
    site.meddle = lambda request: request.restate(Last_Modified=EPOCH)
    file = storage.require(f"{site.url}/healthy.bin")
    patch("healthy.bin", 30_000, bytes(8))
    with pytest.raises(ShardlensError, match="changed while it was being read: it has another ETag"):
        file.read(1000, 20_000)


def test_an_etag_that_is_never_the_same_is_named_as_the_cause(site, healthy):
    numbers = count()
    site.meddle = lambda request: request.restate(ETag=next(numbers))
    with pytest.raises(ShardlensError, match=r"ETag differs from one reply to the next.*Download"):
        shardlens.check(f"{site.url}/healthy.bin")


def test_a_date_that_is_always_now(site, healthy):
    site.validators, site.meddle = (), lambda request: request.restate(Last_Modified=request.date_time_string())
    file = storage.require(f"{site.url}/healthy.bin")
    time.sleep(1)
    assert file.head(file.size) == Path("healthy.bin").read_bytes()
    patch("healthy.bin", 0, bytes(8))
    with pytest.raises(ShardlensError, match="changed while"):
        file.read(1000, 20_000)


def test_a_new_file_that_is_written_again_is_not_taken_for_that(site, healthy):
    site.validators = ("Last_Modified",)
    os.utime("healthy.bin", (time.time() - 1,) * 2)
    file = storage.require(f"{site.url}/healthy.bin")
    patch("healthy.bin", 30_000, bytes(8))
    with pytest.raises(ShardlensError, match="changed while"):
        file.read(1000, 20_000)


@pytest.mark.parametrize(("validators", "shows"), [((), False), (("ETag",), True), (("Last_Modified",), True)])
def test_whether_a_change_would_show(site, healthy, validators, shows):
    site.validators = validators
    assert storage.require(f"{site.url}/healthy.bin").shows_changes == shows
    assert storage.require("healthy.bin").shows_changes
