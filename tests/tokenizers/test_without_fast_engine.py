import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import processes, texts
from support.shards import read_pair, write_jsonl

ROOT = Path(__file__).parents[2]
_VERSION = "from importlib import metadata; real = metadata.version\n"
LACKS = {
    "absent": "sys.modules['gigatoken'] = sys.modules['awkward'] = None",
    "fails to load": "open('gigatoken.py', 'w').write('raise OSError(1)'); sys.path.insert(0, '.')",
    "without awkward": "sys.modules['awkward'] = None",
    "another version": _VERSION + "metadata.version = lambda name: '0.11.0' if name == 'gigatoken' else real(name)",
}


@pytest.mark.parametrize("lack", LACKS)
def test_the_reference_engine_takes_over(lack):
    documents = texts.prose()[:20]
    expected = texts.encoded("gpt2", documents)
    write_jsonl("in.jsonl", [{"text": text} for text in documents])
    outcome = processes.python(
        f"import sys\n{LACKS[lack]}\nimport shardlens\n"
        "print(shardlens.tokenize('megatron', 'in.jsonl', 'out', 'gpt2', append_eod=True).notes)\n"
        "shardlens.retokenize('out_text_document', 'again', 'gpt2')"
    )
    assert outcome.returncode == 0, outcome.stderr
    assert "pip install '.[fast]'" in outcome.stdout
    for prefix in ("out_text_document", "again"):
        assert read_pair(prefix)[0] == expected
        assert json.loads(Path(f"{prefix}.bin.shardlens.json").read_text())["tokenizer"]["engine"] == "tokenizers"


def _names(lines, machine):
    wanted = map(Requirement, lines)
    return {one.name for one in wanted if not one.marker or one.marker.evaluate({"platform_machine": machine})}


@pytest.mark.parametrize(
    ("machine", "has_wheel"), [("x86_64", True), ("aarch64", True), ("arm64", True), ("ppc64le", False)]
)
def test_installing_asks_for_it_only_where_it_has_a_wheel(machine, has_wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    pinned = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if line[0] not in "#-"]
    assert "gigatoken" not in _names(project["dependencies"], machine)
    assert "fast" not in Requirement(*extras["all"]).extras
    assert ["gigatoken" in _names(lines, machine) for lines in (extras["fast"], pinned)] == [has_wheel, has_wheel]


def test_make_run_installs_no_test_tool_and_goes_on_where_pip_finds_no_wheel():
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path(".venv/bin").mkdir(parents=True)
    programs = {
        "pip": 'cat >pinned; ! echo "$*" | tee -a asked | grep -q fast',
        "python": "",
        "shardlens": "echo started",
    }
    for name, script in programs.items():
        Path(".venv/bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path(".venv/bin", name).chmod(0o755)
    outcome = subprocess.run(["make", "--no-print-directory", "run", "PYTHON=true"], capture_output=True, text=True)
    said = outcome.stdout.splitlines()
    assert (outcome.returncode, said[0].split()[0], said[-1]) == (0, "Installing", "started")
    assert [line.split()[-1] for line in Path("asked").read_text().splitlines()] == [".", ".[fast]"]
    assert " -r " not in Path("asked").read_text()
    assert Path("pinned").read_text() == Path("requirements.txt").read_text().replace("-e .\n", "")
