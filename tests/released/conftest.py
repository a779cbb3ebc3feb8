import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from support import releases


@pytest.fixture(params=sorted(path.parent.name for path in Path(__file__).parent.glob("*/interface.json")))
def release(request, monkeypatch):
    """A release's files, in the working folder that it wrote them in."""
    with FileLock(f"{releases.FOLDER}.lock"):
        shutil.rmtree(releases.FOLDER, ignore_errors=True)
        shutil.copytree(Path(__file__).with_name(request.param), releases.FOLDER)
        releases.set_times()
        monkeypatch.chdir(releases.FOLDER)
        yield
        shutil.rmtree(releases.FOLDER)
