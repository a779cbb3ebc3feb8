"""A cluster whose workers come and go."""

import asyncio
import errno
import gc
import logging
import subprocess
import time
from itertools import count
from logging.handlers import BufferingHandler
from pathlib import Path
from threading import Event, Timer

import numpy as np
import pytest
from distributed import LocalCluster
from distributed.comm import CommClosedError

import shardlens
from shardlens import Run, ShardlensError
from shardlens.commands import jobs
from shardlens.commands.writing import request_for
from shardlens.transforms import convert
from support import processes
from support.shards import read_pair


@pytest.fixture
def cluster(monkeypatch):
    """With no worker yet. The job has some forty parts."""
    monkeypatch.setattr(convert, "PART_TOKENS", 1000)
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **on_loopback) as started:
        yield started


def resize(cluster, workers):
    cluster.scale(workers)
    processes.wait_until(lambda: len(cluster.scheduler.workers) == workers)


def test_workers_that_join_later_get_parts(cluster, healthy):
    calls = []

    def grow(done, total):
        calls.append(done)
        if len(calls) == 1:
            resize(cluster, 4)
            time.sleep(0.5)
        elif len(calls) == 3:  # one worker is given three parts at a time
            processes.wait_until(lambda: len(list(Path("out").rglob("parts/*"))) >= 8, 20)

    resize(cluster, 1)
    shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address, progress=grow))
    assert (len(calls) > 3, read_pair("out/x")) == (True, read_pair(healthy))


def test_an_adaptive_cluster_starts_from_no_worker(cluster, healthy):
    cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=50)
    shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address))
    assert read_pair("out/x") == read_pair(healthy)


@pytest.mark.parametrize("started_by", ["a terminal", "the app"])
def test_a_job_that_waits_for_workers_can_be_cancelled(cluster, healthy, started_by):
    if started_by == "the app":
        jobs.start(
            request_for("convert", {"paths": healthy, "output": "out/x"}, Run(scheduler=cluster.scheduler_address))
        )
    else:
        words = ("convert", healthy, "-o", "out/x", "--scheduler", cluster.scheduler_address)
        process = processes.start(*words, stderr=subprocess.DEVNULL)
    processes.wait_until(lambda: cluster.scheduler.tasks)
    (job,) = processes.wait_until(shardlens.list_jobs)
    shardlens.cancel_job(job.id)
    processes.wait_until(lambda: not shardlens.list_jobs()[0].is_active)
    assert [(found.status, found.error) for found in shardlens.list_jobs()] == [("cancelled", None)]
    assert started_by == "the app" or process.wait() == 2


def test_a_job_whose_workers_have_all_left_can_be_cancelled_and_resumed(cluster, healthy):
    def leave(done, total):
        if cluster.scheduler.workers:
            resize(cluster, 0)
            Timer(2, shardlens.cancel_job, [shardlens.list_jobs()[0].id]).start()

    resize(cluster, 1)
    with pytest.raises(ShardlensError, match="cancelled"):
        shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address, progress=leave))
    assert "Resumed" in " ".join(shardlens.convert(healthy, "out/x").notes)


def test_a_lost_scheduler_is_a_clear_error_and_the_job_resumes(cluster, healthy):
    resize(cluster, 1)
    run = Run(scheduler=cluster.scheduler_address, progress=lambda done, total: (cluster.close(), time.sleep(0.3)))
    with pytest.raises(ShardlensError, match="lost its scheduler"):
        shardlens.convert(healthy, "out/x", run=run)
    assert "Resumed" in " ".join(shardlens.convert(healthy, "out/x").notes)
    assert read_pair("out/x") == read_pair(healthy)


@pytest.mark.parametrize("name", ["distributed.client", "distributed.batched"])
def test_a_closed_connection_is_not_logged_as_a_traceback_while_a_job_runs(cluster, healthy, monkeypatch, name):
    """Which of the two meets a killed scheduler first is a matter of timing."""
    logger, handler = logging.getLogger(name), BufferingHandler(capacity=1000)
    monkeypatch.setattr(logger, "handlers", [handler])

    def log(*_):
        logger.error("closed", exc_info=OSError())

    resize(cluster, 1)
    shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address, progress=log))
    log()
    assert [record.msg for record in handler.buffer].count("closed") == 1


def interrupt_first_fetch(cluster, interruption):
    """It comes when the scheduler has taken a result from its worker, and has yet to hand it on."""
    handlers = cluster.scheduler.handlers
    gather = handlers["gather"]

    async def interrupted(keys, serializers=None):
        handlers["gather"] = gather
        answer = await gather(keys=keys, serializers=serializers)
        await interruption()
        await asyncio.sleep(0.3)  # the news reaches the client before the result
        return answer

    handlers["gather"] = interrupted


def test_a_worker_may_leave_while_its_result_is_on_the_way(cluster, healthy):
    left = Event()

    async def leave():
        await cluster.scheduler.remove_worker(next(iter(cluster.scheduler.workers)), stimulus_id="left")
        left.set()
        Timer(1, cluster.scale, [2]).start()  # too late to work the result out again before it arrives

    resize(cluster, 1)
    interrupt_first_fetch(cluster, leave)
    shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address))
    assert (left.is_set(), read_pair("out/x")) == (True, read_pair(healthy))


def test_a_connection_that_breaks_while_a_result_is_on_the_way_ends_the_job_and_it_resumes(cluster, healthy):
    async def hang_up():
        raise CommClosedError

    resize(cluster, 1)
    interrupt_first_fetch(cluster, hang_up)
    with pytest.raises(ShardlensError, match="lost its scheduler"):
        shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address))
    shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address))
    assert read_pair("out/x") == read_pair(healthy)


def test_a_part_that_fails_on_a_worker_is_not_taken_for_a_lost_scheduler(cluster, healthy, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", disk_full)  # the workers are threads of this process
    resize(cluster, 1)
    with pytest.raises(ShardlensError, match=r"No space left|is full"):
        shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address))


def test_cancelling_while_a_lost_result_is_awaited_logs_no_traceback(cluster, healthy, caplog):
    handlers, calls = cluster.scheduler.handlers, count()
    gather = handlers["gather"]

    async def lose_the_worker_first(keys, serializers=None):
        handlers["gather"] = gather
        await cluster.scheduler.remove_worker(next(iter(cluster.scheduler.workers)), stimulus_id="left")
        Timer(1, shardlens.cancel_job, [shardlens.list_jobs()[0].id]).start()
        return await gather(keys=keys, serializers=serializers)

    def once_listed(done, total):
        if next(calls) == 0:
            handlers["gather"] = lose_the_worker_first

    resize(cluster, 1)
    with pytest.raises(ShardlensError, match="cancelled"):
        shardlens.convert(healthy, "out/x", run=Run(scheduler=cluster.scheduler_address, progress=once_listed))
    gc.collect()  # asyncio reports a forgotten task when it is collected
    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize("question", ["ncores", "broadcast", "gather"])
def test_a_job_can_be_cancelled_while_the_scheduler_gives_no_answer(cluster, healthy, question):
    asked, ended = Event(), Event()

    async def keep_silent(**_):
        asked.set()
        while not ended.is_set():
            await asyncio.sleep(0.05)

    resize(cluster, 1)
    cluster.scheduler.handlers[question] = keep_silent
    jobs.start(request_for("convert", {"paths": healthy, "output": "out/x"}, Run(scheduler=cluster.scheduler_address)))
    try:
        processes.wait_until(asked.is_set)
        shardlens.cancel_job(shardlens.list_jobs()[0].id)
        processes.wait_until(lambda: not shardlens.list_jobs()[0].is_active, 20)
    finally:
        ended.set()
    assert [(found.status, found.error) for found in shardlens.list_jobs()] == [("cancelled", None)]
