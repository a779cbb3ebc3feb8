import json
import os
from dataclasses import dataclass

import pytest

from shardlens.cli import main
from support import texts
from support.shards import NO_SHARED, SHARED, write_pair


def pytest_addoption(parser):
    parser.addoption("--without-shared", action="store_true", help="With CI=true, still skip what needs ../shared.")


def _failed_if_skipped(report, config):
    excused = config.getoption("--without-shared") and NO_SHARED in str(report.longrepr)
    if report.skipped and os.environ.get("CI", "").lower() == "true" and not excused:
        report.outcome, report.longrepr = "failed", f"With CI=true, a skip is a failure: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector.config)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """No test sees the user's jobs, tokenizers or Hub login."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
        patch.setenv("HF_TOKEN_PATH", str(home / "token"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("SHARDLENS_TOKENIZERS", str(SHARED / "tokenizers"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.delenv("HF_TOKEN", raising=False)
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def healthy(tmp_path):
    """A GPT-2 pair with a document in each sequence."""
    return write_pair(tmp_path / "healthy", texts.documents("gpt2")[:120])


@pytest.fixture(scope="session")
def own_tokenizer(tmp_path_factory):
    """One that no catalogue knows and that needs no download: its path, and its encoding function."""
    path = tmp_path_factory.mktemp("own") / "tokenizer.json"
    return path, texts.train_byte_pairs(path, texts.prose()[100:] + texts.code())
