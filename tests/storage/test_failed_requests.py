import hashlib
import os
import time
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens import ShardlensError, storage
from support import servers, texts
from support.shards import faults, patch, read_pair, write_pair

FAULTS = {
    **{str(status): lambda request, status=status: request.answer(status) for status in (408, 429, 500, 502, 503)},
    "no-answer": servers.Meddled.hang_up,
    "half-a-body": servers.Meddled.half_a_body,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_request_is_tried_again(site, healthy, fault):
    Path("MD5SUMS").write_text(f"{hashlib.md5(Path('healthy.bin').read_bytes()).hexdigest()}  healthy.bin\n")
    site.meddle = servers.first(3, FAULTS[fault])
    (shard,) = shardlens.check(f"{site.url}/").shards
    assert (shard.verdict, [result.matches for result in shard.checksums]) == ("ok", [True])
    site.meddle = servers.first(3, FAULTS[fault])
    shardlens.convert(f"{site.url}/healthy", "out/copy")
    assert read_pair("out/copy") == read_pair(healthy)


def test_the_pauses_grow_and_end(site, healthy, pauses):
    site.meddle = FAULTS["503"]
    with pytest.raises(ShardlensError, match=r"503.*says nothing about the data") as raised:
        shardlens.check(f"{site.url}/healthy.bin")
    assert (len(site.asked), pauses == sorted(set(pauses)), raised.value.passing) == (8, True, True)
    assert 12 < sum(pauses) < 16


@pytest.mark.parametrize(
    ("asked", "least", "most"),
    [
        (lambda: "7", 7, 7),
        (lambda: formatdate(time.time() + 60, usegmt=True), 50, 60),
        (lambda: time.asctime(time.gmtime(time.time() + 60)), 50, 60),
        (lambda: formatdate(0, usegmt=True), 0.1, 0.2),
        (lambda: "soon", 0.1, 0.2),
    ],
)
def test_retry_after(site, healthy, pauses, asked, least, most):
    site.meddle = servers.first(1, lambda request: request.answer(429, Retry_After=asked()))
    assert storage.require(f"{site.url}/healthy.bin").size == os.path.getsize("healthy.bin")
    assert (len(pauses), least <= pauses[0] <= most) == (1, True)


def test_a_wait_beyond_the_cap_is_an_error_at_once(site, healthy, pauses):
    site.meddle = lambda request: request.answer(429, Retry_After=3600)
    with pytest.raises(ShardlensError, match=r"429.*3,600 s.*300 s at most"):
        shardlens.check(f"{site.url}/healthy.bin")
    assert (pauses, len(site.asked)) == ([], 1)


@pytest.mark.parametrize("sends_headers", [False, True])
def test_a_silent_server_times_out(site, healthy, monkeypatch, sends_headers):
    def meddle(request):
        if sends_headers:
            request.reply(206, b"x", **{"Content-Length": 2})
        return request.hang()

    monkeypatch.setenv("SHARDLENS_TIMEOUT", "0.2")
    site.meddle = meddle
    with pytest.raises(ShardlensError, match=r"3 times.*timed out"):
        shardlens.check(f"{site.url}/healthy.bin")


def test_a_download_that_keeps_moving_outlasts_the_timeout(site, healthy, monkeypatch):
    def trickle(request):
        request.reply(206, Content_Range=f"bytes 0-19999/{file.size}", **{"Content-Length": 20_000})
        for start in range(0, 20_000, 1000):
            time.sleep(0.1)
            request.wfile.write(data[start : start + 1000])
        return True

    file, data = storage.require(f"{site.url}/healthy.bin"), Path("healthy.bin").read_bytes()
    monkeypatch.setenv("SHARDLENS_TIMEOUT", "1")
    site.meddle = trickle
    assert file.head(20_000) == data[:20_000]


def test_a_server_that_shortens_ranges(site, healthy):
    def meddle(request):
        if wanted := request.headers["Range"]:
            start, last = map(int, wanted.removeprefix("bytes=").split("-"))
            request.headers.replace_header("Range", f"bytes={start}-{min(last, start + 4999)}")

    site.meddle = meddle
    assert storage.require(f"{site.url}/healthy.bin").head(10**9) == Path("healthy.bin").read_bytes()


def layouts(healthy):
    shardlens.convert(healthy, "pair/a")
    Path("pair/MD5SUMS").write_text(f"{hashlib.md5(Path('pair/a.bin').read_bytes()).hexdigest()}  a.bin\n")
    for layout in ("flat", "datatrove", "parquet"):
        shardlens.convert(healthy, f"{layout}/a", format=layout)


@pytest.mark.parametrize("status", [503, 403])
@pytest.mark.parametrize("layout", ["pair", "flat", "datatrove", "parquet"])
def test_no_failed_request_gives_a_finding_or_a_silent_ok(site, healthy, layout, status):
    """Each distinct request of a check fails for good, in turn."""
    layouts(healthy)
    site.validators, requests = (), {}
    site.meddle = lambda request: requests.setdefault((request.path, request.headers["Range"]))
    (sound,) = shardlens.check(f"{site.url}/{layout}/").shards
    assert sound.verdict == "ok"
    for failing in [request for request in requests if "no-such-file" not in request[0]]:  # that one should fail
        site.meddle = lambda request, failing=failing: (
            (request.path, request.headers["Range"]) == failing and request.answer(status)
        )
        try:
            report = shardlens.check(f"{site.url}/{layout}/")
        except ShardlensError as error:
            said = str(error)
        else:
            assert {found.code for found in report.findings} <= {"index-unavailable", *(f.code for f in sound.findings)}
            said = str(report.shards)
        assert f"{status} " in said, failing


def test_parquet_is_read_again_after_a_failure(site):
    rows = np.random.default_rng(0).integers(0, 50_000, (3000, 512))
    pq.write_table(pa.table({"input_ids": list(rows)}), "a.parquet", row_group_size=100)
    data = shardlens.open_dataset(f"{site.url}/a.parquet")
    footer = f"-{os.path.getsize('a.parquet') - 1}"
    site.meddle = lambda request: not request.headers["Range"].endswith(footer) and request.answer(503)
    with pytest.raises(ShardlensError, match="503"):
        data[333]
    site.meddle = lambda request: False
    assert data[333].tolist() == rows[333].tolist()


def test_one_failing_shard_of_many_is_unreadable(site):
    for number in range(3):
        write_pair(f"set/train_{number}", texts.documents("gpt2")[40 * number : 40 * number + 40])
    Path("set/MD5SUMS").write_text(
        "".join(f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.name}\n" for path in Path("set").iterdir())
    )
    site.meddle = lambda request: "train_1" in request.path and request.answer(500)
    report = shardlens.check(f"{site.url}/set")
    assert ([shard.verdict for shard in report.shards], report.exit_status()) == (["ok", "unreadable", "ok"], 2)


def test_a_manifest_that_fails_is_not_taken_for_none(site, healthy):
    shardlens.convert(healthy, "set/a", format="flat")
    site.meddle = lambda request: request.path.endswith(".json") and request.answer(503)
    with pytest.raises(ShardlensError, match="503"):
        shardlens.open_dataset(f"{site.url}/set/a.bin")


def rewrite(path, change):
    """Later by more than Last-Modified resolves."""
    change()
    if os.path.exists(path):
        os.utime(path, (time.time() + 100,) * 2)


CHANGES = {
    "etag": (("ETag",), lambda: patch("healthy.bin", 30_000, bytes(8000))),
    "date": (("Last_Modified",), lambda: patch("healthy.bin", 30_000, bytes(8000))),
    "cut": ((), lambda: os.truncate("healthy.bin", 100)),
    "longer": ((), lambda: os.truncate("healthy.bin", 10**6)),
    "deleted": ((), lambda: Path("healthy.bin").unlink(missing_ok=True)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("words", [["check"], ["convert", "-o", "out/x"], ["stats"]])
def test_a_file_that_changes_midway_stops_the_command(cli, site, healthy, change, words):
    site.validators, action = CHANGES[change]

    def meddle(request):
        if request.file_name == "healthy.bin" and site.asked.count(request.path) == 2:
            rewrite("healthy.bin", action)

    site.meddle = meddle
    outcome = cli(*words, f"{site.url}/healthy.idx")
    assert (outcome.status, "changed while" in outcome.err, list(Path().glob("out/x*"))) == (2, True, [])


def test_a_pair_that_is_replaced_between_its_halves_is_not_broken(site, healthy):
    def meddle(request):
        if request.file_name == "healthy.bin" and site.asked.count(request.path) == 1:
            write_pair("healthy", texts.documents("gpt2")[:60])

    site.meddle = meddle
    with pytest.raises(ShardlensError, match=r"healthy\.idx changed while"):
        shardlens.check(f"{site.url}/healthy.idx")


@pytest.mark.parametrize("validators", [(), ("Last_Modified",), ("ETag",)])
def test_the_next_command_sees_the_files_as_they_are(site, validators):
    rows = texts.documents("gpt2")[:120]
    write_pair("set/a", rows)
    site.validators, url = validators, f"{site.url}/set"
    assert (shardlens.check(url).verdict, shardlens.open_dataset(url)[0].tolist()) == ("ok", rows[0])
    write_pair("set/a", rows[::-1])
    assert shardlens.open_dataset(url)[0].tolist() == rows[-1]
    write_pair("set/b", rows)
    os.truncate("set/b.bin", 9000)
    assert faults(shardlens.check(url)) == ["bin-truncated"]


def test_an_empty_file(site):
    Path("empty").touch()
    site.meddle = lambda request: request.headers["Range"] and request.answer(416)
    assert storage.require(f"{site.url}/empty").size == 0


def test_the_version_is_what_stored_jobs_hash(site, healthy):
    os.utime("healthy.bin", (0, 0))
    etag = hashlib.md5(Path("healthy.bin").read_bytes()).hexdigest()
    version = storage.require(f"{site.url}/healthy.bin").version
    assert version == f"""['"{etag}"', 'Thu, 01 Jan 1970 00:00:00 GMT', None]"""
