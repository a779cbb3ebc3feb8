"""Kill a command at chosen steps, and say what its folder then holds: python killing.py SEED TRIES OLD NEW [no-links]

OLD and NEW are command lines that write to out/. A step is any call that opens, names or removes a file there.
"""

import contextlib
import errno
import io
import json
import os
import random
import shlex
import shutil
import signal
import sys
from pathlib import Path

from shardlens.cli import main

_EVENTS = ("open", "os.rename", "os.link", "os.symlink", "os.remove", "os.mkdir", "os.rmdir", "os.truncate")


def _shown():
    return [path for path in Path("out").rglob("*") if ".shardlens" not in path.parts]


def visible():
    return {str(path): path.read_bytes() for path in _shown() if path.is_file()}


def verdict():
    return quietly(["check", "out", "--quick"])


def quietly(words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(words)
        except SystemExit as stop:
            return stop.code or 0


def in_a_fork(words, fatal_step=None):
    """Gives the exit status, and the steps that were taken."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        steps = []

        def count(event, arguments):
            paths = " ".join(map(str, arguments[:2]))
            if event in _EVENTS and "out" in paths and "job.json" not in paths:  # the heartbeat comes at any time
                if len(steps) == fatal_step:
                    os.kill(os.getpid(), signal.SIGKILL)
                steps.append(event)

        sys.addaudithook(count)
        status = quietly(words)
        os.write(writer, json.dumps(steps).encode())
        os._exit(status)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        steps = json.loads(pipe.read() or "[]")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), steps


def refuse(*arguments, **options):
    raise OSError(errno.ENOTSUP, "Operation not supported")


def trials(seed, tries, old_words, new_words):
    def from_the_old():
        shutil.rmtree("out")
        shutil.copytree("kept", "out")

    assert quietly(old_words) == 0  # here, so that the forks find everything loaded
    shutil.copytree("out", "kept")
    old, verdicts = visible(), {"old": verdict()}
    status, steps = in_a_fork(new_words)
    new, verdicts["new"] = visible(), verdict()
    assert (status, new == old) == (0, False)
    renames = [number for number, event in enumerate(steps) if event in ("os.rename", "os.remove")]
    choose = random.Random(seed).sample
    half = tries // 2  # most steps only read, so half of the tries go to those that change a name
    for step in sorted({*choose(range(len(steps)), min(half, len(steps))), *choose(renames, min(half, len(renames)))}):
        from_the_old()
        status, found = in_a_fork(new_words, step)[0], visible()
        state = "old" if found == old else "new" if found == new else "neither"
        assert state not in verdicts or verdict() == verdicts[state], step
        mixed = any(old.get(name) == found[name] != new.get(name) for name in found) and any(
            new.get(name) == found[name] != old.get(name) for name in found
        )
        again = in_a_fork(new_words)[0] == 0 and visible() == new and not any(map(Path.is_symlink, _shown()))
        yield {"step": step, "killed": status == -signal.SIGKILL, "found": "mixed" if mixed else state, "again": again}


if __name__ == "__main__":
    if "no-links" in sys.argv[5:]:
        os.link = os.symlink = refuse
    print(json.dumps(list(trials(int(sys.argv[1]), int(sys.argv[2]), *map(shlex.split, sys.argv[3:5])))))
