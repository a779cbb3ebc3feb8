"""A program written against a release keeps working: names are added, and never removed or changed."""

import json
from pathlib import Path

import pytest

from support import releases


@pytest.fixture
def promised(release):
    return json.loads(Path("interface.json").read_text())


def test_functions_and_classes_keep_their_parameters(promised):
    now = releases.signatures()
    for name, parameters in promised["signatures"].items():
        positional = [parameter for parameter in parameters if "POSITIONAL" in parameter]
        assert now[name][: len(positional)] == positional
        assert set(parameters) <= set(now[name])
        assert not [added for added in set(now[name]) - set(parameters) if added.endswith("'required'")]


def test_results_keep_their_attributes(promised):
    now = releases.attributes()
    assert {kind: set(names) - set(now[kind]) for kind, names in promised["attributes"].items()} == {
        kind: set() for kind in promised["attributes"]
    }


def test_commands_keep_their_flags(promised):
    now = releases.flags()
    assert {
        command: {flag: now[command].get(flag) for flag in flags} for command, flags in promised["flags"].items()
    } == promised["flags"]


def test_json_keeps_its_keys(promised, cli):
    for name, keys in promised["json"].items():
        printed = cli(*releases.JSON_CALLS[name].split(), "--json").json
        assert set(keys) - releases.key_paths(printed) == set(), name
