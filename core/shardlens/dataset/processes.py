"""Work that holds the GIL, done in a process that each thread of a pool keeps for itself, here or on a cluster.

The process has the caller's working folder and tokenizer settings, which a cluster's workers may not.
"""

import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import tee
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import TypeVar

from shardlens.dataset.passes import Pool
from shardlens.frozen import frozen
from shardlens.tokenizers.locating import FOLDER_VARIABLE

Item = TypeVar("Item")
Result = TypeVar("Result")
_VARIABLES = (FOLDER_VARIABLE, "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "XDG_CACHE_HOME")  # for tokenizers
_IDLE_SECONDS = 30  # a cluster's threads outlive the work, and their processes should not
_own = threading.local()


@frozen
class _Surroundings:
    folder: str
    variables: tuple[tuple[str, str], ...]


class _Process:
    """It ends when its connection closes, and so with its thread, or with a program that is killed."""

    def __init__(self, surroundings: _Surroundings) -> None:
        self.surroundings, (self.connection, theirs) = surroundings, Pipe()
        own = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                cwd=surroundings.folder,
                env={**os.environ, **dict(surroundings.variables), **own},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the caller
            )
        weakref.finalize(self, _end, self.child)


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()


def _serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    while connection.poll(_IDLE_SECONDS):
        connection.send(connection.recv()())


def _in_own_process(surroundings: _Surroundings, work: bytes) -> bytes | None:
    """Neither is opened on the way, since a cluster's worker may lack what that would load."""
    with suppress(OSError, EOFError):
        process: _Process | None = getattr(_own, "process", None)
        if process is None or process.surroundings != surroundings or process.child.poll() is not None:
            process = _own.process = _Process(surroundings)
        process.connection.send_bytes(work)
        return process.connection.recv_bytes()
    _own.process = None
    return None


def each_apart(
    pool: Pool, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result | None]]:
    """As `Pool.each`. Work that fails, or whose process does, gives None: the caller does it, and meets the cause."""
    variables = tuple((name, os.environ[name]) for name in _VARIABLES if name in os.environ)
    surroundings, (sent, received) = _Surroundings(os.getcwd(), variables), tee(items)
    packed = (bytes(ForkingPickler.dumps(partial(work, item))) for item in sent)
    results = pool.ordered(partial(_in_own_process, surroundings, it) for it in packed)
    for result, item in zip(results, received, strict=True):
        yield item, None if result is None else ForkingPickler.loads(result)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
