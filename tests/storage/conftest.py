import pytest

from shardlens.storage.network import retries
from support import servers


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that retries would have slept."""
    slept = []
    monkeypatch.setattr(retries, "sleep", slept.append)
    return slept


@pytest.fixture
def site(tmp_path):
    with servers.serving(servers.Site, tmp_path) as running:
        yield running
