import json
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import shardlens
from shardlens import Run, ShardlensError
from shardlens.commands import jobs
from shardlens.commands.writing import request_for
from support import processes, servers, texts
from support.shards import read_pair, write_jsonl, write_pair

STATE = Path("out/.shardlens/x_text_document.bin/state.json")


@pytest.fixture
def words(own_tokenizer):
    """A job of some ten parts, slow enough to be caught in the middle."""
    write_jsonl("in.jsonl", [{"text": f"{n} {text}"} for n in range(45) for text in texts.prose()])
    return ["tokenize", "megatron", "--input", "in.jsonl", "-t", own_tokenizer[0], "--append-eod", "-o"]


def bytes_done():
    return json.loads(STATE.read_text())["position"][1] if STATE.exists() else 0


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for what it runs in the background


def pair_bytes(folder):
    return [Path(folder, f"x_text_document.{half}").read_bytes() for half in ("bin", "idx")]


def test_killed_again_and_again_it_ends_with_the_same_bytes(cli, words):
    assert cli(*words, "clean/x").status == 0
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        before, process = (
            bytes_done(),
            processes.start(*words, "out/x", "--workers", 1, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c),
        )
        processes.wait_until(lambda before=before: bytes_done() > before)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
        assert not list(Path("out").glob("x*"))
    (job,) = shardlens.list_jobs("out")
    assert job.status == "interrupted"
    assert "Resumed" in cli("jobs", "resume", job.id).out
    assert pair_bytes("out") == pair_bytes("clean")
    again = cli(*words, "out/x")
    assert (again.status, "Already finished" in again.out) == (0, True)


def stop(done, total):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "call",
    [
        lambda out, run: shardlens.convert(["0.3", "a", "0.7", "data/*.idx"], f"{out}/x", tokenizer="gpt2", run=run),
        lambda out, run: shardlens.convert("1 a 2 data", f"{out}/", tokenizer="openai-community/gpt2", run=run),
        lambda out, run: shardlens.convert(["7", "a"], f"{out}/x", run=run),
        lambda out, run: shardlens.retokenize("a", f"{out}/x", "own.json", "gpt2", run=run),
        lambda out, run: shardlens.tokenize("minillm-dolly", "*.jsonl", out, "own.json", template_file="t", run=run),
        lambda out, run: shardlens.tokenize(
            "megatron", "in.jsonl", f"{out}/.", "own.json", json_keys="output", run=run
        ),
    ],
    ids=["blend and glob", "blend as one string", "a shard named like a weight", "tokenizer file", "recipe", "dot"],
)
def test_a_job_resumes_from_another_folder_without_leaving_it(own_tokenizer, tmp_path, monkeypatch, call):
    started, elsewhere = tmp_path / "run [1]", tmp_path / "elsewhere"
    for number, folder in enumerate((elsewhere, started)):  # the same names, with other contents
        (folder / "gpt2").mkdir(parents=True)
        monkeypatch.chdir(folder)
        for name in ("a", "7", "data/b"):
            write_pair(name, texts.documents("gpt2")[number : number + 20])
        write_jsonl("in.jsonl", [{"instruction": "Say it.", "output": text} for text in texts.prose()[number:9]])
    Path("own.json").write_bytes(own_tokenizer[0].read_bytes())
    Path("t").write_text(json.dumps({"template": "{instruction}", "template_with_input": "{instruction}{input}"}))
    expected = [Path(file).read_bytes() for output in call("clean", Run()).outputs for file in output.files]
    with pytest.raises(KeyboardInterrupt):
        call("out", Run(progress=stop))
    (job,) = shardlens.list_jobs("out")

    monkeypatch.chdir(elsewhere)
    folders = set()
    result = shardlens.resume_job(job.id, progress=lambda done, total: folders.add(Path.cwd()))
    assert folders == {elsewhere}
    assert "Resumed" in " ".join(result.notes)
    assert [Path(file).read_bytes() for output in result.outputs for file in output.files] == expected
    assert [(found.id, found.status) for found in shardlens.list_jobs(started / "out")] == [(job.id, "done")]
    assert not Path("out").exists()


def test_a_full_disk_leaves_nothing_finished_and_resumes(cli, words):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    process = processes.start(*words, "out/x", stderr=subprocess.PIPE, preexec_fn=small_disk)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, list(Path("out").glob("x*"))) == (2, [])
    assert "Resumed" in cli(*words, "out/x").out
    assert shardlens.check("out", ignore=["duplicate-sequences"]).verdict == "ok"


def test_two_runs_do_not_mix_and_a_job_can_be_cancelled(cli, words):
    process = processes.start(*words, "out/x", "--workers", 1, stderr=subprocess.DEVNULL)
    processes.wait_until(bytes_done)
    process.send_signal(signal.SIGSTOP)
    try:
        assert "Another run" in cli(*words, "out/x").err
        assert "Another run" in cli(*words, "out/x", "--skip-bad-lines").err
        cli("jobs", "cancel", next(job.id for job in shardlens.list_jobs() if job.is_active))
    finally:
        process.send_signal(signal.SIGCONT)
    assert process.wait() == 2
    write_jsonl("in.jsonl", [{"text": "Something else."}])
    assert "started afresh" in cli(*words, "out/x").out
    assert len(read_pair("out/x_text_document")[0]) == 1


def test_changed_options_are_noticed_on_a_finished_output(healthy):
    shardlens.convert(healthy, "out")
    with pytest.raises(ShardlensError, match="other inputs or options"):
        shardlens.convert(healthy, "out", dtype="int32")


@pytest.fixture
def cluster():
    address = f"tcp://127.0.0.1:{(port := servers.free_port())}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": "/"}
    dask = [sys.executable, "-m", "dask"]
    members = [
        subprocess.Popen(
            [
                *dask,
                "scheduler",
                "--host",
                "127.0.0.1",
                "--port",
                str(port),
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ],
            **quiet,
        )
    ]
    worker = [
        *dask,
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    members += [subprocess.Popen(worker, **quiet) for _ in range(2)]
    try:
        from distributed import Client

        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, members[1:], members[0]
    finally:
        for member in members:
            member.kill()
            member.wait()


def test_a_cluster_gives_the_same_bytes_although_a_worker_dies(cli, words, cluster, healthy):
    address, workers, _ = cluster
    assert shardlens.check(healthy, scheduler=address) == shardlens.check(healthy)
    for command, output, arguments in (
        (shardlens.retokenize, "r", ("opt", "gpt2")),
        (shardlens.convert, "c", ("llmc",)),
        (shardlens.export, "e.jsonl", ()),
    ):
        here, there = (
            command(healthy, f"{n}/{output}", *arguments, run=Run(scheduler=a)).outputs[0]
            for n, a in (("here", None), ("there", address))
        )
        assert [Path(file).read_bytes() for file in here.files] == [Path(file).read_bytes() for file in there.files]
    cli(*words, "clean/x")
    process = processes.start(*words, "out/x", "--scheduler", address)
    processes.wait_until(bytes_done)
    workers[0].kill()
    assert process.wait(120) == 0
    assert pair_bytes("out") == pair_bytes("clean")


def test_overlap_and_select_give_the_same_on_a_cluster(cluster, healthy, monkeypatch):
    monkeypatch.setattr("shardlens.transforms.selection.stages.PART_BYTES", 20_000)
    (items := Path("items.txt").absolute()).write_text(texts.prose()[3])
    found = shardlens.overlap(healthy, items, scheduler=cluster[0])
    assert (found, 3 in [match.document for match in found.matches]) == (shardlens.overlap(healthy, items), True)
    filters = {"drop_overlap": items, "drop_matching": "lambda", "dedupe": True, "tokens": 20_000, "shuffle": True}
    for name, address in (("here", None), ("there", cluster[0])):
        shardlens.select(healthy, f"{name}/x_text_document", **filters, run=Run(scheduler=address))
    assert pair_bytes("here") == pair_bytes("there")


def test_a_killed_scheduler_gives_no_traceback(words, cluster):
    address, _, scheduler = cluster
    process = processes.start(*words, "out/x", "--scheduler", address, stderr=subprocess.PIPE, text=True)
    processes.wait_until(bytes_done)
    scheduler.kill()
    printed = process.communicate()[1]
    assert (process.returncode, "lost its scheduler" in printed, "Traceback" in printed) == (2, True, False), printed


def test_a_path_that_the_workers_cannot_see_stops_it_before_any_work(cluster, healthy):
    with pytest.raises(ShardlensError, match="can't see"):  # the workers' own working folder is another
        shardlens.convert("/proc/self/cwd/healthy.idx", "out/x", run=Run(scheduler=cluster[0]))
    assert not Path("out").exists()


def test_an_unreachable_scheduler(cli, healthy):
    outcome = cli("convert", healthy, "-o", "out/x", "--scheduler", f"tcp://127.0.0.1:{servers.free_port()}")
    assert (outcome.status, "No Dask scheduler" in outcome.err, Path("out").exists()) == (2, True, False)


def test_a_job_that_is_started_from_two_threads_runs_once(healthy):
    request = request_for("convert", {"paths": [healthy], "output": "out/x"}, shardlens.Run())
    with ThreadPoolExecutor(4) as threads:
        started = list(threads.map(jobs.start, [request] * 4))
    processes.wait_until(lambda: shardlens.list_jobs()[0].status == "done")
    assert len({job.created for job in started}) == 1


def test_removing_a_job_keeps_its_output_and_the_others(cli, healthy):
    for output in ("out/x", "out/y"):
        shardlens.convert(healthy, output)
    newer, older = shardlens.list_jobs()
    assert cli("jobs", "remove", older.id).status == 0
    assert [[job.id for job in shardlens.list_jobs(folder)] for folder in (None, "out")] == [[newer.id]] * 2
    assert shardlens.convert(healthy, "out/x").outputs[0].status == "finished"
    Path("out/y.bin").unlink()
    assert "out/y.idx is gone" in cli("jobs").out


def test_a_job_at_work_is_not_removed(healthy):
    def remove(done, total):
        with pytest.raises(shardlens.ShardlensError, match="Another run"):
            shardlens.remove_job(shardlens.list_jobs()[0].id)
        tried.append(done)

    tried = []
    shardlens.convert(healthy, "out", run=shardlens.Run(progress=remove))
    assert (bool(tried), shardlens.list_jobs()[0].status) == (True, "done")
