"""The text checks want a tokenizer's files, and nothing waits or fails for that."""

import pytest
from huggingface_hub import constants

import shardlens
from support import hub, texts
from support.servers import serving
from support.shards import faults, write_pair


@pytest.fixture
def silent_hub(tmp_path, monkeypatch):
    for number in range(3):
        write_pair(f"data/part_{number}", [row[:250] for row in texts.documents("gpt2")[number * 90 :][:90]])
    (tmp_path / "hub").mkdir()
    with serving(hub.Hub, tmp_path / "hub") as server:
        hub.point_client_at(server, monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
        hub.state(server).faults["."] = hub.HANG
        yield hub.state(server)


def test_a_check_asks_once_and_says_what_it_left_out(silent_hub):
    report = shardlens.check("data", "gpt2")
    assert faults(report) == ["truncated-documents"] * 3
    assert len(silent_hub.requests) == 1
    for shard in report.shards:
        assert any(line.startswith("the text, ") and "can't be reached" in line for line in shard.not_checked)


def test_nothing_is_fetched_for_a_tokenizer_that_was_only_identified(silent_hub):
    assert any("name it as the tokenizer" in line for line in shardlens.check("data").shards[0].not_checked)
    assert silent_hub.requests == []


def test_nor_by_a_command_that_only_examines_its_source(silent_hub):
    shardlens.repair("data/part_0", "repaired", tokenizer="gpt2", drop_empty=True)
    assert silent_hub.requests == []
