"""Two runs never write one output, and a dead run never blocks one, on any file system and for any user."""

import errno
import fcntl
import json
import os
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import pytest

import shardlens
from shardlens import Run, ShardlensError
from support import processes
from support.shards import read_pair

_HALTING = """
import errno, fcntl, os, signal, socket, shardlens
def refuse(*arguments):
    raise OSError({code}, "no flock here")
if {code}:
    fcntl.flock = refuse
if {host!r}:
    socket.gethostname = lambda: {host!r}
pause = lambda done, total: os.kill(os.getpid(), signal.SIGSTOP)
shardlens.convert("healthy", "out/x", run=shardlens.Run(progress=pause))
"""


@contextmanager
def halted_run(code=0, host=""):
    """One that has begun to write, and is paused."""
    process = processes.start_python(_HALTING.format(code=code, host=host))
    try:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        yield process
    finally:
        process.kill()
        process.wait()


def without_flock(monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, "no flock here")

    monkeypatch.setattr(fcntl, "flock", refuse)


def age(seconds):
    """As if nothing had been heard of any run for so long."""
    for path in Path("out/.shardlens").glob("runs/*/*.json"):
        os.utime(path, (time.time() - seconds,) * 2)
    for path in Path("out/.shardlens").glob("jobs/*/job.json"):
        stored = json.loads(path.read_text())
        stored["job"]["heartbeat"] -= seconds
        path.write_text(json.dumps(stored))


def assert_busy():
    (job,) = shardlens.list_jobs("out")
    assert job.status == "running"
    for call in (lambda: shardlens.resume_job(job.id, "out"), lambda: shardlens.convert("healthy", "out/x", "llmc")):
        with pytest.raises(ShardlensError, match="Another run"):
            call()
    assert shardlens.list_jobs("out") == [job]


@pytest.mark.parametrize("flock", [0, errno.ENOSYS], ids=["flock", "no flock"])
def test_another_users_job_is_alive(healthy, monkeypatch, flock):
    def not_permitted(pid, number):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    with halted_run(flock), monkeypatch.context() as patch:
        patch.setattr(os, "kill", not_permitted)
        if flock:
            without_flock(patch, flock)
        assert_busy()


def test_a_paused_job_is_alive_however_long_it_is_silent(healthy):
    with halted_run(host="node7"):
        age(3600)
        assert_busy()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP], ids=errno.errorcode.get)
def test_without_flock_a_killed_run_blocks_nothing(healthy, monkeypatch, code):
    without_flock(monkeypatch, code)
    with halted_run(code):
        assert_busy()
    Path("out/.shardlens/x.bin.lock").touch()  # as the first release leaves it
    assert "Resumed" in " ".join(shardlens.convert("healthy", "out/x").notes)
    assert read_pair("out/x") == read_pair(healthy)


def test_a_silent_run_on_another_node_loses_its_claim_and_knows_it(healthy, monkeypatch):
    without_flock(monkeypatch, errno.ENOSYS)
    with halted_run(errno.ENOSYS, f"not-{socket.gethostname()}") as process:
        assert_busy()
        age(31)
        shardlens.convert("healthy", "out/x", dtype="int32")
        written = Path("out/x.bin").read_bytes()
        process.send_signal(signal.SIGCONT)
        assert "lost its claim" in process.communicate()[1]
    assert Path("out/x.bin").read_bytes() == written


def test_of_runs_that_start_together_one_writes(healthy):
    together = Barrier(3)

    def convert(dtype):
        together.wait()
        try:
            return shardlens.convert(healthy, "out/x", dtype=dtype, run=Run(workers=1)).outputs[0].dtype
        except ShardlensError:
            return None

    with ThreadPoolExecutor(3) as threads:
        (winner,) = filter(None, threads.map(convert, ["uint16", "int32", "int64"]))
    assert (shardlens.check("out/x").shards[0].dtype, read_pair("out/x")[0]) == (winner, read_pair(healthy)[0])


def test_what_a_woken_run_adds_to_the_staged_files_is_never_published(healthy):
    def append(done, total):
        with Path("out/.shardlens/x.bin/volumes/x.ids").open("ab") as staged:
            staged.write(b"more")

    with pytest.raises(ShardlensError, match="Something else wrote"):
        shardlens.convert(healthy, "out/x", run=Run(progress=append))
    assert not list(Path("out").glob("x*"))


def test_whoever_may_write_to_the_folder_may_take_over_a_killed_run(healthy):
    Path("out").mkdir()
    Path("out").chmod(0o2777)
    with halted_run():
        folders = [path for path in Path("out").rglob("*") if path.is_dir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folders} == {0o2777}
