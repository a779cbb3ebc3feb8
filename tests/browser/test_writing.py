"""The forms that start jobs, and Jobs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster
from playwright.sync_api import expect

import shardlens
from shardlens.commands.running import Run
from shardlens.commands.writing import job_command, request_for
from shardlens.jobs import state
from support import processes, texts
from support.shards import read_pair, write_jsonl, write_pair

pytestmark = pytest.mark.xdist_group("browser")
REPLACE = "Replace an existing output"


def test_consent_goes_with_the_output_and_claims_with_the_source(user, healthy, tmp_path):
    other = write_pair("other", texts.documents("neox")[:40]).absolute()
    for output in ("one", "two"):
        shardlens.convert(other, output)
    user.expects("already exists").open(
        "retokenize", path=healthy, to="opt", output=tmp_path / "one", **{"from": "gpt2"}
    )
    user.sees(f"tick “{REPLACE}”").tick(REPLACE).sees("Will replace").type("Output prefix", tmp_path / "two")
    expect(user.sees("two.bin already exists").field(REPLACE)).not_to_be_checked()
    user.type("Output prefix", tmp_path / "new").type("Source", other).sees(
        f"{other} -o {tmp_path}/new --to opt --from neox"
    )


def test_a_suggested_output_goes_with_its_source(user, healthy):
    os.truncate("healthy.bin", 40_000)
    other = write_pair("other", texts.documents("gpt2")[:40]).absolute()
    user.open(path=healthy).press("Repair…").sees("repaired/healthy").type("Shard", other).sees(
        "fill in: Output prefix"
    )


def test_an_output_that_can_not_be_written_is_refused_in_the_preview(user, healthy):
    user.expects("can't be written").open("convert", path=healthy, output=healthy / "out")
    user.sees("can't be written").sees_no("Will write")


def test_an_output_that_the_system_refuses_is_no_exception(user, healthy, tmp_path):
    user.expects("too long").open("convert", path=healthy, output=tmp_path / ("x" * 300)).sees("too long")


def test_start_replaces_only_what_the_preview_listed(user, healthy, tmp_path):
    user.open("convert", path=healthy, output=tmp_path / "out").tick(REPLACE).sees("--overwrite").sees("Will write")
    write_pair("out", rows := texts.documents("gpt2")[:3])
    user.press("Start").sees("Will replace")
    assert (read_pair("out")[0], shardlens.list_jobs(".")) == (rows, [])
    expect(user.press("Start").sees("Convert: done").field(REPLACE)).not_to_be_checked()


def test_a_job_that_stopped_leads_to_its_form(user, tmp_path):
    write_jsonl("in.jsonl", [{"my key": text} for text in texts.prose()[:9]])
    options = {"inputs": ["in.jsonl"], "output": "out/x", "tokenizer": "gpt2", "json_keys": ["my key"]}
    request = request_for("tokenize megatron", options | {"special_tokens": False}, Run())
    state.register(state.Job.of(job_command("tokenize megatron"), request, "failed"))
    line = user.open("jobs", folder=tmp_path / "out").main.get_by_test_id("stCode").first.inner_text()
    user.press("Open its form").sees("Will write").sees(line)


def runs_in(folder):
    (job,) = shardlens.list_jobs(folder)
    return job.log().count(" on ")


def test_a_double_click_starts_one_job(user, healthy, tmp_path):
    user.open("convert", path=healthy, output=tmp_path / "out/x").sees("Will write")
    user.main.get_by_role("button", name="Start").dblclick(delay=30)
    user.sees("Convert: done").settled()
    assert runs_in("out") == 1

    request = request_for("convert", {"paths": [str(healthy)], "output": "later/x"}, Run())
    state.register(state.Job.of(job_command("convert"), request, "cancelled"))
    user.open("jobs", folder=tmp_path / "later").main.get_by_role("button", name="Resume").dblclick(delay=30)
    user.sees("Convert: done").settled()
    assert runs_in("later") == 1


def test_jobs_has_them_all_with_their_times_and_their_outputs_as_they_are(user, healthy, tmp_path):
    small = write_pair("small", texts.documents("gpt2")[:3])
    for number in range(32):
        shardlens.convert(small, f"out/x{number}", force=True)
    user.open("jobs", folder=tmp_path / "out").sees("32 jobs").sees("Started").sees("out/x31.idx")
    Path("out/x31.bin").unlink()
    write_pair("out/x30", texts.documents("gpt2")[:5])
    user.sees("done, but its output is gone").sees("done, but its output has changed since")
    user.main.get_by_test_id("stPagination").get_by_text("4", exact=True).click()
    user.sees("out/x0.idx").main.locator("[class*=st-key-job-]").last.get_by_text("Remove", exact=True).click()
    user.page.get_by_text("Remove 1 job from the list").locator("visible=true").click()
    user.sees("31 jobs").sees_no("out/x0.idx").press("Remove all")
    user.page.get_by_text("Remove 31 jobs from the list").click()
    user.sees("No jobs in this folder")
    assert len(read_pair("out/x0")[0]) == 3


def test_the_command_line_gives_the_same_output_in_any_folder(user, home, own_tokenizer):
    write_pair(home / "my data/a", texts.documents("gpt2")[:40])
    (home / "mine").symlink_to(own_tokenizer[0].parent)
    user.open("retokenize", path="my data/*.bin", to="mine", output="made/a").sees("Will write")
    line = user.main.get_by_test_id("stCode").first.inner_text()
    user.press("Start").sees("Retokenize: done")
    expected = read_pair(home / "made/a")
    (home / "made").rename(home / "made by the app")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    subprocess.run(line, shell=True, check=True, env={**os.environ, "PATH": path}, capture_output=True)
    assert read_pair(home / "made/a") == expected


def test_a_form_sends_its_job_to_a_cluster(user, healthy, tmp_path):
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **on_loopback) as cluster:
        user.open("convert", path=healthy, output=tmp_path / "out").type("Dask scheduler", cluster.scheduler_address)
        user.sees(f"--scheduler {cluster.scheduler_address}").press("Start").sees("Convert: running")
        assert not Path("out.bin").exists()
        cluster.scale(1)
        user.sees("Convert: done")
        processes.wait_until(lambda: any(worker.state.executed_count for worker in cluster.workers.values()))
    assert read_pair("out")[0] == read_pair(healthy)[0]
