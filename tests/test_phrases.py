"""Messages name options by identity, and each front end words them."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError
from shardlens.commands.registry import COMMANDS
from shardlens.commands.running import RUN_OPTIONS
from shardlens.phrases import Mention, flag_of, worded

SOURCE = Path(shardlens.__file__).parent
OPTIONS = [*RUN_OPTIONS, *(option for command in COMMANDS.values() for option in command.settable)]
SPELL_FLAGS = ("cli", "hosting", "phrases.py", "options.py", "requests.py")  # for terminals only


def literals(path):
    """Those that may reach a user as a message."""
    tree, declaring = ast.parse(path.read_text()), set()
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_declaration = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Option", "command", "job")
        is_example = isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "example"
        if is_docstring or is_declaration or is_example:
            declaring |= set(ast.walk(node))
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in declaring)
    return [node.value for node in nodes if isinstance(node.value, str)]


@pytest.fixture(scope="module")
def messages():
    paths = [path for path in SOURCE.rglob("*.py") if set(path.relative_to(SOURCE).parts).isdisjoint(SPELL_FLAGS)]
    return [text for path in paths for text in literals(path)]


def test_no_message_spells_a_flag(messages):
    flags = {flag for option in OPTIONS for flag in option.spellings}
    assert [text for text in messages if flags & set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))] == []


def test_each_option_that_is_named_has_that_flag(messages):
    named = {name for text in messages for name in re.findall(r"\{[@+](\w+)", text)}
    assert len(named) > 20
    assert {
        name for name in named if not any(o.name == name and flag_of(name) in o.spellings for o in OPTIONS)
    } == set()


def labelled(text):
    return worded(text, lambda mention: f"<{mention.option}>")


def test_an_error_keeps_its_options_apart_from_a_name_that_looks_like_one(healthy):
    shardlens.convert(healthy, "a --overwrite {@force}")
    with pytest.raises(ShardlensError) as raised:
        shardlens.convert(healthy, "a --overwrite {@force}", dtype="int32")
    error = pickle.loads(pickle.dumps(raised.value))
    assert "add --overwrite" in error.fix
    assert re.findall("--overwrite ..force.|<.*?>", labelled(error.text)) == ["--overwrite {@force}", "<overwrite>"]


def test_a_job_keeps_the_options_that_its_notes_name():
    Path("bare.bin").write_bytes(bytes(range(7, 200)) * 50)
    shardlens.convert("bare.bin", "out", source_dtype="uint8")
    (job,) = shardlens.list_jobs()
    assert [Mention("eos") in getattr(note, "parts", ()) for note in job.result.notes].count(True) == 1
    assert {type(note) for note in shardlens.to_json(job)["result"]["notes"]} == {str}


def test_the_terminal_names_the_flag_of_the_command_that_was_run(cli):
    Path("text.bin").write_text("Some words, and no ids. " * 99)
    assert "--dtype uint8" in cli("show", "text.bin").err
    assert "--source-dtype uint8" in cli("convert", "text.bin", "-o", "out").err
