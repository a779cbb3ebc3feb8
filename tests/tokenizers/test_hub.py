"""Tokenizers from a stand-in for the Hub. Each command is a process, since the client reads its settings once."""

import json
import shutil
import socket
import time
from pathlib import Path

import pytest

from support import hub, processes, servers, texts
from support.shards import read_pair, write_jsonl, write_pair

NAME = "maker/model"
PLAIN_END, TURN_END = 1, 2  # `</s>`, which the vocabulary alone suggests, and `<|turn|>`
TURN = json.dumps({"eos_token": "<|turn|>"})
OFFLINE = {"HF_HUB_OFFLINE": "1"}
WRITE = ("tokenize", "megatron", "--input", "in.jsonl", "-o", "out", "--append-eod", "--overwrite", "-t")


@pytest.fixture
def server(tmp_path, monkeypatch, own_tokenizer):
    """Its one model has the end mark in a side file."""
    write_jsonl("in.jsonl", [{"text": text} for text in texts.prose()[:5]])
    with servers.serving(hub.Hub, tmp_path / "hub") as running:
        files = {"tokenizer.json": own_tokenizer[0].read_bytes(), "tokenizer_config.json": TURN, "config.json": "{}"}
        hub.commit(running, NAME, files | {"model.safetensors": "weights"}, tag="v1")
        for name, value in hub.environment(running, tmp_path / "hf").items():
            monkeypatch.setenv(name, value)
        yield running


def end_mark(name=NAME, **environment):
    outcome = processes.run(*WRITE, name, **environment)
    assert outcome.returncode == 0, outcome.stderr
    return read_pair("out_text_document")[0][0][-1]


def refusal(name=NAME, **environment):
    outcome = processes.run(*WRITE, name, **environment)
    assert (outcome.returncode, "Traceback" in outcome.stderr, Path("out_text_document.bin").exists()) == (2, 0, 0)
    return " ".join(outcome.stderr.split())


def loaded(*names, **environment):
    """The end mark, the repository and the commit of each."""
    script = (
        f"import json; from shardlens import tokenizers as t; found = map(t.load, {names!r})\n"
        "print(json.dumps([[it.roles.eos, t.repository_of(it), t.commit_of(it)] for it in found]))"
    )
    outcome = processes.python(script, **environment)
    assert outcome.returncode == 0, outcome.stderr
    return [tuple(found) for found in json.loads(outcome.stdout)]


def cache(*files, name=NAME):
    """As another program would."""
    script = f"import huggingface_hub as h; print([h.hf_hub_download({name!r}, file) for file in {files!r}][0])"
    return Path(processes.python(script).stdout.strip())


def move_mark_to_the_map(server):
    hub.commit(server, NAME, {"tokenizer_config.json": "{}", "special_tokens_map.json": TURN})


def test_a_partly_filled_cache_is_completed_or_refused(server):
    cache("tokenizer.json")
    assert "without tokenizer_config.json" in refusal(**OFFLINE)
    assert end_mark() == end_mark(**OFFLINE) == TURN_END
    assert not list(Path("hf").rglob("*.safetensors"))


def test_a_configuration_that_is_silent_on_the_end_mark_is_not_enough(server):
    move_mark_to_the_map(server)
    cache("tokenizer.json", "tokenizer_config.json")
    assert "without special_tokens_map.json" in refusal(**OFFLINE)


@pytest.mark.parametrize("keeps_records", [True, False])
def test_a_cache_that_transformers_filled_works_offline(server, keeps_records):
    hub.commit(server, NAME, {"config.json": '{"model_type": "gpt2"}'})
    filled = processes.python(f"import transformers; transformers.AutoTokenizer.from_pretrained({NAME!r})")
    assert filled.returncode == 0, filled.stderr
    if not keeps_records:  # as behind a mirror
        shutil.rmtree("hf/hub/models--maker--model/.no_exist")
    assert loaded(NAME, **OFFLINE) == [(TURN_END, NAME, hub.head(server, NAME))]


def test_a_tokenizer_with_no_side_files_works_offline_too(server):
    hub.commit(server, NAME, {"tokenizer_config.json": None, "config.json": None})
    assert loaded(NAME) == loaded(NAME, **OFFLINE) == [(PLAIN_END, NAME, hub.head(server, NAME))]


@pytest.mark.parametrize(
    ("request_", "status"),
    [("special_tokens_map", 403), ("special_tokens_map", 501), ("GET .*special_tokens_map", 404)],
)
def test_a_failed_request_is_never_taken_for_an_absent_file(server, request_, status):
    move_mark_to_the_map(server)
    cache("tokenizer.json")
    hub.state(server).faults[request_] = status
    assert "be fetched" in refusal()
    assert "only part" in refusal(**OFFLINE)
    hub.state(server).faults.clear()
    assert end_mark() == TURN_END


def test_a_404_is_an_absence_until_the_mirror_mends_and_binds_no_other_program(server):
    move_mark_to_the_map(server)
    hub.state(server).faults["special_tokens_map"] = 404
    assert end_mark() == end_mark(**OFFLINE) == PLAIN_END
    assert not list(Path("hf").rglob("special_tokens_map.json"))
    hub.state(server).faults.clear()
    assert end_mark() == TURN_END


def test_a_404_is_a_failure_where_a_cached_listing_has_the_file(server):
    move_mark_to_the_map(server)
    processes.python(f"import huggingface_hub as h; h.snapshot_download({NAME!r}, allow_patterns='tokenizer.json')")
    hub.state(server).faults["special_tokens_map"] = 404
    assert "HTTP 404 for special_tokens_map.json" in refusal()


@pytest.mark.parametrize("knows_commits", [True, False])
def test_a_mirror_need_only_serve_files(server, knows_commits):
    move_mark_to_the_map(server)
    hub.state(server).faults["/api/"], hub.state(server).knows_commits = 404, knows_commits
    commit = hub.head(server, NAME)
    expected = [(TURN_END, NAME, commit)]
    assert loaded(NAME) == loaded(NAME, **OFFLINE) == loaded(f"{NAME}@{commit}", HF_HOME="other") == expected
    assert f"no branch, tag or commit '{'b' * 40}'" in refusal(f"{NAME}@{'b' * 40}")


@pytest.mark.parametrize("moment", ["HEAD .*tokenizer_config", "GET .*/tokenizer.json"])
def test_a_branch_that_moves_on_a_mirror_without_commits_mixes_nothing(server, moment):
    hub.state(server).knows_commits = False
    hub.state(server).before[moment] = lambda: hub.commit(server, NAME, {"tokenizer_config.json": None})
    assert "be fetched" in refusal()
    assert loaded(NAME) == [(PLAIN_END, NAME, hub.head(server, NAME))]


@pytest.mark.parametrize(("changed", "status"), [("README.md", 0), ("tokenizer_config.json", 2)])
def test_a_mirror_without_commits_leaves_the_cached_branch_alone(server, changed, status):
    """For the same tokenizer, and for one that comes only in part."""
    hub.state(server).knows_commits = False
    before = loaded(NAME)
    hub.commit(server, NAME, {changed: '{"eos_token": "</s>"}'})
    hub.state(server).faults["GET .*tokenizer_config"] = 403
    assert processes.run(*WRITE, NAME).returncode == status
    assert loaded(NAME, **OFFLINE) == before


def test_a_slow_mirror_gets_the_time_that_is_set(server):
    hub.state(server).before["/resolve/"] = lambda: time.sleep(5.5)
    assert "can't be reached" in refusal(HF_HUB_ETAG_TIMEOUT="1")
    hub.state(server).before["/resolve/"] = lambda: time.sleep(5.5)
    assert end_mark(HF_HUB_ETAG_TIMEOUT="60") == TURN_END


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("request_", ["/resolve/", "tokenizer_config", "GET .*tokenizer_config"])
def test_a_request_that_is_throttled_is_made_again(server, request_, status):
    faults, seen = hub.state(server).faults, hub.state(server).before
    faults[request_] = status
    seen[request_] = lambda: seen.update({request_: faults.clear})
    assert end_mark() == TURN_END


def test_all_files_are_of_one_commit_although_the_branch_moves_meanwhile(server):
    first = hub.head(server, NAME)
    hub.state(server).before["/resolve/[0-9a-f]{40}/"] = lambda: hub.commit(
        server, NAME, {"tokenizer_config.json": "{}"}
    )
    assert loaded(NAME, NAME) == [(TURN_END, NAME, first)] * 2


def test_an_old_cache_gives_what_a_new_one_does(server):
    loaded(NAME)
    newer = hub.commit(server, NAME, {"tokenizer_config.json": "{}"})
    assert loaded(NAME) == loaded(NAME, **OFFLINE) == [(PLAIN_END, NAME, newer)]


def test_a_commit_that_leaves_the_tokenizer_alone_does_not_hide_cached_weights(server):
    weights = cache("model.safetensors", "tokenizer.json", "tokenizer_config.json")
    newer = hub.commit(server, NAME, {"README.md": "A model."})
    assert loaded(NAME) == [(TURN_END, NAME, newer)]
    script = f"import huggingface_hub as h; print(h.hf_hub_download({NAME!r}, 'model.safetensors'))"
    assert processes.python(script, **OFFLINE).stdout.strip() == str(weights)


def test_a_revision_is_a_branch_a_tag_or_a_commit(server):
    first = hub.head(server, NAME)
    second = hub.commit(server, NAME, {"tokenizer_config.json": "{}"}, tag="refs/pr/1")
    names = [f"{NAME}@{revision}" for revision in ("v1", first, first.upper(), "main", "refs/pr/1")]
    expected = [(TURN_END, NAME, first)] * 3 + [(PLAIN_END, NAME, second)] * 2
    assert loaded(*names) == loaded(*names, **OFFLINE) == expected
    assert "no branch, tag or commit 'v9'" in refusal(f"{NAME}@v9")


@pytest.mark.parametrize("folder", [f"{NAME}@v1", "gpt2@v1"])
def test_a_path_with_an_at_sign_stays_a_path(server, own_tokenizer, folder):
    shutil.copytree(own_tokenizer[0].parent, folder)
    checked = processes.run("check", write_pair("a", own_tokenizer[1](texts.prose()[:40])), "-t", folder)
    assert (loaded(folder), checked.returncode, hub.state(server).requests) == ([(PLAIN_END, None, None)], 0, [])


def test_check_asks_the_hub_for_nothing_that_it_knows(healthy, server, own_tokenizer):
    loaded(NAME)
    hub.state(server).requests.clear()
    own = write_pair("a", own_tokenizer[1](texts.prose()[:40]))
    assert json.loads(processes.run("check", own, "-t", NAME, "--json").stdout)["shards"][0]["findings"] == []
    assert hub.state(server).requests == []
    # This Hub has no GPT-2, whose files only the text would need.
    (shard,) = json.loads(processes.run("check", healthy, "-t", "GPT2@v1", "--json").stdout)["shards"]
    assert (shard["findings"], shard["not_checked"][-1].startswith("the text")) == ([], True)


def test_a_cached_tokenizer_outlives_the_hub(server):
    expected = loaded(NAME)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert loaded(NAME, HF_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}") == expected
    requests = hub.state(server).requests
    hub.state(server).faults["/resolve/[0-9a-f]{40}/"] = hub.HANG
    assert loaded(NAME) == expected
    hub.state(server).faults["."] = 503
    requests.clear()
    assert (loaded(NAME), sum("/resolve/" in request for request in requests)) == (expected, 1)
    requests.clear()
    script = "import shardlens.storage.network.retries as r, shardlens.tokenizers as t; r.sleep = print; t.load('opt')"
    assert "the Hub answers HTTP 503" in processes.python(script).stderr
    assert [it for it in requests if "/resolve/" in it] == ["HEAD /facebook/opt-125m/resolve/main/tokenizer.json"] * 8


def test_a_pinned_commit_is_read_from_its_first_file_whichever_is_cached(server):
    pinned = hub.commit(server, NAME, {"vocab.txt": "[UNK]\n[SEP]\n", "special_tokens_map.json": "{}"})
    cache("vocab.txt", "tokenizer_config.json", "special_tokens_map.json")
    assert loaded(f"{NAME}@{pinned}") == [(TURN_END, NAME, pinned)]


@pytest.fixture
def roberta():
    """Before `server`, which takes the place of the real Hub."""
    return Path(texts.hub_file("opt")).read_bytes()


def test_roberta_stands_in_only_where_opt_is_not_to_be_had(roberta, server, own_tokenizer):
    stand_in = hub.commit(server, texts.ROBERTA, {"tokenizer.json": roberta})
    cache("tokenizer.json", name=texts.ROBERTA)
    source = write_pair("a", own_tokenizer[1](texts.prose()[:40]))
    written = processes.run("retokenize", source, "-o", "b", "--from", own_tokenizer[0], "--to", "opt")
    assert f"read from {texts.ROBERTA}" in " ".join(written.stdout.split())
    assert loaded("opt", f"opt@{stand_in}", **OFFLINE) == [(2, texts.ROBERTA, stand_in)] * 2
    own = hub.commit(server, "facebook/opt-125m", {"tokenizer.json": roberta, "tokenizer_config.json": "{}"}, tag="v1")
    hub.state(server).faults["opt-125m/resolve/.*config"] = 403
    assert "facebook/opt-125m could be fetched (HTTP 403)" in refusal("opt")
    hub.state(server).faults.clear()
    assert loaded("opt", "OPT@v1") == [(2, "facebook/opt-125m", own)] * 2
    end_mark("opt@v1")
    assert read_pair("out_text_document")[0][0][0] == 2  # OPT's BOS, which these files don't have


def test_the_manifest_records_the_commit_and_retokenize_goes_back_to_it(server, own_tokenizer):
    first = hub.head(server, NAME)
    assert end_mark() == TURN_END
    recorded = json.loads(Path("out_text_document.bin.shardlens.json").read_text())["tokenizer"]
    assert (recorded["repository"], recorded["commit"]) == (NAME, first)
    hub.commit(server, NAME, {"README.md": "Only the card is new."})
    assert "Already finished" in processes.run(*(word for word in WRITE if word != "--overwrite"), NAME).stdout
    hub.commit(server, NAME, {"tokenizer_config.json": json.dumps({"eos_token": "</s>"})})
    outcome = processes.run("retokenize", "out_text_document", "-o", "again", "--to", own_tokenizer[0])
    assert f"{NAME}@{first}" in outcome.stdout, outcome.stderr
