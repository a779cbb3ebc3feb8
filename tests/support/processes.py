"""shardlens as a process of its own."""

import os
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "shardlens"]


def python(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=180,
    )


def run(*words, **environment):
    return python(f"from shardlens.cli import main; main({list(map(str, words))!r})", **environment)


def start(*words, **options):
    return subprocess.Popen([*COMMAND, *map(str, words)], **options)


def start_python(script):
    return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
