import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import ShardlensError, formats
from support import processes, servers, texts
from support.shards import faults, index_bytes, joined, read_pair


@pytest.fixture
def server(tmp_path):
    with servers.serving(servers.Files, tmp_path) as running:
        yield running


def test_a_shard_is_a_small_description_that_notices_a_cut_file(healthy):
    shard = formats.open_shard(str(healthy))
    assert len(pickle.dumps(shard)) < 3000
    os.truncate("healthy.bin", 100)
    with pytest.raises(ShardlensError, match="changed while"):
        shard.ids(0, 20_000)


@pytest.mark.parametrize(
    "call", ["check('big', workers=2, progress=cut)", "search('big', 'the', 'gpt2', workers=2, progress=cut)"]
)
def test_a_file_that_shrinks_under_a_command_gives_an_error(call):
    np.resize(np.array(joined(texts.documents("gpt2")), "<u2"), 512 * 250_000).tofile("big.bin")
    Path("big.idx").write_bytes(index_bytes(np.full(250_000, 512)))
    ended = processes.python(
        "import os, shardlens\n"
        "def cut(done, total): os.truncate('big.bin', 100)\n"
        f"try: shardlens.{call}\n"
        "except shardlens.ShardlensError as error: print(error)"
    )
    assert (ended.returncode, "changed while it was being read" in ended.stdout) == (0, True)


def test_ids_that_were_read_outlive_their_file():
    np.resize(np.array(joined(texts.documents("gpt2")), "<u2"), 4_000_000).tofile("big.bin")
    expected = np.fromfile("big.bin", "<u2").sum()
    script = "import os, shardlens; ids = shardlens.open_dataset('big.bin')[0]; os.truncate('big.bin', 0)"
    assert processes.python(f"{script}; print(ids.sum())").stdout == f"{expected}\n"


def test_a_sequence_larger_than_memory_can_be_sliced():
    ids = joined(texts.documents("gpt2"))
    np.array(ids, "<u2").tofile("huge.bin")
    os.truncate("huge.bin", 1 << 38)
    assert shardlens.open_dataset("huge.bin", dtype="uint16")[0][:99].tolist() == ids[:99]


def test_a_remote_shard_reads_as_the_local_one(server, healthy):
    url = f"{server.url}/healthy"
    assert shardlens.show(url, "gpt2", seq="3:6").sequences == shardlens.show(healthy, "gpt2", seq="3:6").sequences
    assert shardlens.check(f"{url}.bin", "gpt2").verdict == "ok"
    shardlens.convert(f"{url}.idx", "copy")
    assert read_pair("copy") == read_pair(healthy)


def test_a_cut_upload_is_diagnosed_without_a_download(server):
    np.resize(np.array(joined(texts.documents("opt")), "<u2"), 40_000_000).tofile("big.bin")
    Path("big.idx").write_bytes(index_bytes(np.full(100_000, 512)))
    assert faults(shardlens.check(f"{server.url}/big.idx", quick=True)) == ["bin-truncated"]
    assert len(shardlens.show(f"{server.url}/big.idx", seq=70_000).sequences[0].ids) == 512
    assert server.sent["big.bin"] < 20_000_000


@pytest.mark.parametrize(
    ("mode", "name", "words"),
    [
        ("", "absent.bin", "404"),
        ("no-ranges", "healthy.bin", "range requests"),
        ("drop", "healthy.bin", "connection failed"),
    ],
)
def test_a_network_failure_is_never_a_finding(cli, server, healthy, mode, name, words):
    server.mode = mode
    outcome = cli("check", f"{server.url}/{name}")
    assert (outcome.status, words in outcome.err, outcome.out) == (2, True, "")


def test_pieces_are_found_on_a_server_that_lists_nothing(server, healthy):
    data = Path("healthy.bin").read_bytes()
    Path("healthy.bin").unlink()
    for number, start in enumerate(range(0, len(data), len(data) // 5 * 2)):
        Path(f"healthy-{number:05}-of-00002.bin").write_bytes(data[start : start + len(data) // 5 * 2])
    assert faults(shardlens.check(f"{server.url}/healthy.idx")) == []


def test_a_closed_port(cli):
    outcome = cli("check", f"http://127.0.0.1:{servers.free_port()}/a.bin")
    assert (outcome.status, "connection failed" in outcome.err) == (2, True)


def test_a_signature_in_a_url_is_never_stored_or_printed(cli, server, healthy):
    outcome = cli("convert", f"{server.url}/healthy.idx?signature=s3cret", "-o", "out/x", "--json")
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert (outcome.status, b"s3cret" in stored, "s3cret" in outcome.out + outcome.err) == (0, False, False)


def test_finished_is_said_with_a_caveat_where_the_server_shows_no_changes(tmp_path, healthy):
    with servers.serving(servers.Files, tmp_path) as plain:
        first, again = (shardlens.convert(f"{plain.url}/healthy.idx", "out/x") for _ in range(2))
    assert ["whether it has changed" in " ".join(result.notes) for result in (first, again)] == [False, True]
