"""Shards on a web server, in a bucket and on the Hub, all of them stand-ins on loopback."""

import os
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from moto.server import ThreadedMotoServer

from support import hub, servers, texts
from support.browser import running_app
from support.shards import patch, read_pair

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def remote(home):
    moto = ThreadedMotoServer("127.0.0.1", port := servers.free_port(), verbose=False)
    moto.start()
    with ExitStack() as stack:
        stack.callback(moto.stop)
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
        client = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", **keys)
        client.create_bucket(Bucket="bucket")
        site, on_hub = (stack.enter_context(servers.serving(handler, home)) for handler in (servers.Site, hub.Hub))
        yield SimpleNamespace(client=client, site=site, hub=on_hub, s3=f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def url(home, remote):
    (home / "tokenizers/gpt2").mkdir(parents=True)
    (home / "tokenizers/gpt2/tokenizer.json").symlink_to(texts.hub_file("gpt2"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "HF_"))}
    environment |= hub.environment(remote.hub, home / "hf") | {"SHARDLENS_TOKENIZERS": str(home / "tokenizers")}
    environment |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), str(home / "none"))
    environment |= {"AWS_ENDPOINT_URL": remote.s3, "AWS_EC2_METADATA_DISABLED": "true"}
    with running_app(cwd=home, env=environment) as printed:
        yield printed


def publish(remote, where):
    files = {name: Path(name).read_bytes() for name in ("healthy.bin", "healthy.idx")}
    if where == "hub":
        hub.commit(remote.hub, "open/set", files)
        return "hf://datasets/open/set/healthy"
    for name, content in files.items():
        if where == "s3":
            remote.client.put_object(Bucket="bucket", Key=name, Body=content, ACL="public-read")
        else:
            (remote.site.root / name).write_bytes(content)
    return "s3://bucket/healthy" if where == "s3" else f"{remote.site.url}/healthy.idx"


@pytest.mark.parametrize("where", ["s3", "hub"])
def test_check_read_convert_and_check_again(user, remote, healthy, tmp_path, where):
    user.open(path=publish(remote, where)).sees("Healthy").sees("quick-check")
    user.go("Search").type("Find", "exception").sees(" found").press("Decode").sees("reads as language")
    user.go("Convert").type("Output", tmp_path / "copy").press("Start").sees("Convert: done")
    assert read_pair("copy")[0] == read_pair(healthy)[0]
    user.go("Check").tick("Stream every byte for a full check").sees_no("quick-check").sees("Healthy")
    patch("healthy.bin", 8192, bytes(4096))
    publish(remote, where)
    user.press("Check again").sees("zero-filled")


def test_check_again_reads_afresh_where_the_server_shows_no_change(user, remote, healthy):
    remote.site.validators = ()
    user.open(path=publish(remote, "web"), full=1).sees("Healthy")
    patch("healthy.bin", 8192, bytes(4096))
    publish(remote, "web")
    user.page.reload()
    user.sees("Healthy").sees("As of").press("Check again").sees("zero-filled")


def test_a_pair_that_is_signed_file_by_file_can_be_decoded(user, remote, healthy):
    index = publish(remote, "web")
    remote.site.meddle = lambda request: not request.path.endswith(f"?for={request.file_name}") and request.answer(403)
    user.open("identify", path=[f"{index}?for=healthy.idx", f"{index[:-3]}bin?for=healthy.bin"]).sees("gpt2: GPT-2")
    user.press("Read it in Decode").sees("Sequence 0 of 120")
    remote.site.meddle = lambda request: False
