import hashlib
import os
import uuid
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

import shardlens
from shardlens import ShardlensError, storage
from support import servers
from support.shards import faults, patch, read_pair


@pytest.fixture(scope="module")
def moto():
    server = ThreadedMotoServer("127.0.0.1", port := servers.free_port(), verbose=False)
    server.start()
    yield port
    server.stop()


@pytest.fixture
def s3(moto, healthy, tmp_path, monkeypatch):
    """A bucket with a public pair in set/, behind a relay. The user has no credentials."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with servers.serving(servers.Relay, tmp_path) as relay:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path / "none"))
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
        relay.client = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{moto}", **keys)
        relay.upstream, relay.bucket = moto, uuid.uuid4().hex
        relay.root = f"s3://{relay.bucket}"
        relay.client.create_bucket(Bucket=relay.bucket)
        put(relay, "set")
        yield relay


def put(s3, folder, acl="public-read"):
    for name in ("healthy.bin", "healthy.idx"):
        s3.client.put_object(Bucket=s3.bucket, Key=f"{folder}/{name}", Body=Path(name).read_bytes(), ACL=acl)


@pytest.fixture
def keys(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "b")


def error(request, status, code, **headers):
    return request.answer(status, f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode(), **headers)


def is_listing(request):
    return "list-type" in request.path


def without_listing(request):
    return request.file_name not in ("healthy.bin", "healthy.idx") and error(request, 403, "AccessDenied")


@pytest.mark.parametrize("path", ["", "/set", "/set/", "/set/healthy", "/set/healthy.bin", "/s?t/h*.idx", "/**"])
def test_a_public_bucket_needs_no_credentials(s3, path):
    s3.client.put_object(Bucket=s3.bucket, Key="set/", Body=b"")
    if not path:
        s3.client.upload_file("healthy.bin", s3.bucket, "top.bin", {"ACL": "public-read"})
    assert [shard.verdict for shard in shardlens.check(s3.root + path).shards] == ["ok"]


def test_a_private_file_needs_them_and_the_next_command_finds_them(s3, request):
    patch("healthy.bin", 9000, b"", 10**7)
    put(s3, "own", "private")
    with pytest.raises(ShardlensError, match=r"denied \(403.*No credentials were found"):
        shardlens.check(f"{s3.root}/own/healthy.bin")
    request.getfixturevalue("keys")
    assert faults(shardlens.check(f"{s3.root}/own")) == ["bin-truncated"]


@pytest.mark.parametrize("code", ["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"])
def test_wrong_credentials_are_named_and_keep_no_public_file_shut(s3, keys, code):
    put(s3, "own", "private")
    s3.meddle = lambda request: "Authorization" in request.headers and error(request, 403, code)
    assert shardlens.check(f"{s3.root}/set").verdict == "ok"
    with pytest.raises(ShardlensError, match=f"credentials were rejected.*{code}"):
        shardlens.check(f"{s3.root}/own/healthy.bin")


@pytest.mark.parametrize("path", ["set/other.bin", "set/other", "other/"])
def test_what_is_not_there(s3, path):
    with pytest.raises(ShardlensError, match=r"not found \(404"):
        shardlens.check(f"{s3.root}/{path}")


@pytest.mark.parametrize("path", ["a.bin", "set", "set/*.bin", ""])
@pytest.mark.parametrize("status", [401, 403, 404])
def test_the_status_is_told(s3, keys, path, status):
    s3.meddle = lambda request: status != 404 and request.answer(status)
    with pytest.raises(ShardlensError, match={401: "login.*401", 403: "denied.*403", 404: "bucket.*404"}[status]):
        shardlens.check(f"s3://no-such-bucket/{path}")


def test_a_bucket_that_allows_get_alone(s3):
    s3.meddle = without_listing
    for name in ("healthy", "healthy.bin"):
        (shard,) = shardlens.check(f"{s3.root}/set/{name}").shards
        assert (shard.verdict, shard.sequences, "403" in shard.not_checked[0]) == ("ok", 120, True)
    for name in ("set", "set/*.bin"):
        with pytest.raises(ShardlensError, match=r"can't be listed.*403"):
            shardlens.check(f"{s3.root}/{name}")
    with pytest.raises(ShardlensError, match=r"403.*wrong name"):
        shardlens.check(f"{s3.root}/set/other.bin")


def test_a_listing_shows_that_a_denied_file_is_missing(s3):
    s3.client.delete_object(Bucket=s3.bucket, Key="set/healthy.bin")
    s3.meddle = lambda request: request.file_name == "healthy.bin" and error(request, 403, "AccessDenied")
    assert faults(shardlens.check(f"{s3.root}/set/healthy.idx")) == ["file-missing"]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_every_request_is_tried_again_after_the_wait_that_is_asked(s3, keys, healthy, pauses, status):
    s3.meddle = servers.first(2, lambda request: error(request, status, "Busy", Retry_After=3))
    shardlens.convert(f"{s3.root}/set", "copy")
    assert (read_pair("copy") == read_pair(healthy), set(pauses)) == (True, {3})


def test_a_dropped_body_is_fetched_again(s3):
    s3.meddle = servers.first(1, servers.Meddled.half_a_body, lambda request: not is_listing(request))
    assert shardlens.check(f"{s3.root}/set").verdict == "ok"


@pytest.mark.parametrize(("fault", "words"), [(servers.Meddled.hang, "timed out"), (lambda r: r.answer(500), "500")])
def test_a_listing_that_fails_is_not_an_empty_one(s3, monkeypatch, fault, words):
    monkeypatch.setenv("SHARDLENS_TIMEOUT", "0.3")
    s3.meddle = fault
    with pytest.raises(ShardlensError, match=words):
        shardlens.check(f"{s3.root}/set/*")


def test_a_listing_is_read_to_its_last_page_and_anew_by_each_command(s3):
    def meddle(request):
        request.path += "&max-keys=1" * is_listing(request)

    s3.meddle = meddle
    assert len(shardlens.check(f"{s3.root}/**").shards) == 1
    put(s3, "more")
    assert len(shardlens.check(f"{s3.root}/**").shards) == 2


def test_an_object_that_is_replaced_by_one_of_its_size(s3):
    data = shardlens.open_dataset(f"{s3.root}/set")
    patch("healthy.bin", 30_000, bytes(8000))
    put(s3, "set")
    with pytest.raises(ShardlensError, match="changed while"):
        data[100]


@pytest.mark.parametrize("content", [b"", b"ids"])
def test_the_version_is_what_stored_jobs_hash(s3, keys, content):
    s3.client.put_object(Bucket=s3.bucket, Key="a", Body=content)
    with storage.visit():
        file = storage.require(f"{s3.root}/a")
    assert (file.size, file.version) == (len(content), f"""['"{hashlib.md5(content).hexdigest()}"', None, None]""")


@pytest.mark.parametrize("encoding", ["utf-8", "gzip"])
def test_an_object_is_read_as_it_is_stored_whatever_its_encoding(s3, keys, healthy, encoding):
    body = Path("healthy.bin").read_bytes()
    s3.client.put_object(Bucket=s3.bucket, Key="set/healthy.bin", Body=body, ContentEncoding=encoding)
    shardlens.convert(f"{s3.root}/set/healthy", "copy")
    assert read_pair("copy") == read_pair(healthy)


def test_presigned_urls(s3):
    def presigned(name):
        url = s3.client.generate_presigned_url("get_object", {"Bucket": s3.bucket, "Key": f"a b+c/{name}"})
        return url.replace(f":{s3.upstream}", f":{s3.server_port}")

    put(s3, "a b+c", "private")
    urls = [presigned("healthy.bin"), presigned("healthy.idx")]
    s3.meddle = lambda request: s3.url + request.path not in urls and error(request, 403, "SignatureDoesNotMatch")
    assert [shard.verdict for shard in shardlens.check(urls).shards] == ["ok"]
