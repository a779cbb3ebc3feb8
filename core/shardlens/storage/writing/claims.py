"""A run's claim on some names in a folder, which lapses when the run dies.

It needs no `flock`, which many cluster file systems lack or keep to one node. A run writes its claim and then
reads the others, so of two that overlap at least one sees the other. Where `flock` works, it tells a paused run
from a dead one.
"""

import fcntl
import json
import os
import random
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import Action, phrase
from shardlens.storage.writing import swaps
from shardlens.storage.writing.flushing import make_folder
from shardlens.storage.writing.swaps import HIDDEN

STALE_SECONDS = 30  # without a heartbeat; a shared file system can lag that long
_VERSION = 1
_READABLE = 0o644  # whatever the umask, or others would not see the claim
_BEAT_SECONDS = 2
_ATTEMPTS, _LONGEST_PAUSE = 4, 0.1  # two runs that start at once both step back, and one comes first next time


def is_gone(host: str, pid: int | None, silence: float) -> bool:
    """Whether a process that was last heard so many seconds ago has ended."""
    if host == socket.gethostname() and pid:
        try:
            os.kill(pid, 0)  # sends nothing; only asks whether the process exists
        except ProcessLookupError:
            return True
        except PermissionError:  # it exists, and is another user's
            pass
    return silence > STALE_SECONDS


def shared_folder(folder: Path, *names: str) -> Path:
    """A folder under the hidden one, in which all may work who may write to the output's folder."""
    make_folder(path := folder)
    for name in (HIDDEN, *names):
        path /= name
        with suppress(FileExistsError):
            path.mkdir()
            with suppress(OSError):
                shutil.copymode(folder, path)
    return path


def tidy(folder: Path) -> None:
    """Remove the hidden folder, if it holds nothing."""
    with suppress(OSError):
        (folder / HIDDEN / "runs").rmdir()
        (folder / HIDDEN).rmdir()


def _flock(descriptor: int, kind: int) -> bool | None:
    """Whether it was granted; None where the file system has no such locks."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


@frozen
class Owner:
    host: str
    pid: int
    job: str | None
    locked: bool
    names: list[str]
    version: int = _VERSION


def _owners(folder: Path, now: float) -> Iterator[tuple[Path, Owner, bool]]:
    """Each claim's place, its owner, and whether that is alive."""
    for path in (folder / HIDDEN / "runs").glob("*/owner.json"):
        try:
            with path.open("rb") as file:
                owner, is_free = Owner(**json.load(file)), _flock(file.fileno(), fcntl.LOCK_SH)
                silence = now - os.fstat(file.fileno()).st_mtime
        except (OSError, ValueError, TypeError):  # it was given up this moment, or a crash emptied it
            continue
        is_decided = is_free is False or (is_free and owner.locked and owner.host == socket.gethostname())
        yield path.parent, owner, not (is_free if is_decided else is_gone(owner.host, owner.pid, silence))


def is_at_work(folder: Path, job: str) -> bool:
    return any(alive and owner.job == job for _, owner, alive in _owners(folder, time.time()))


class Busy(ShardlensError):
    def __init__(self, path: Path, owner: Owner) -> None:
        cancel = Action("jobs cancel", owner.job, {"folder": str(path.parent)}) if owner.job else f"process {owner.pid}"
        super().__init__(
            f"Another run is writing {path}, on {owner.host}.",
            phrase("Wait for it, or cancel it: {cancel}", cancel=cancel)
            + f"\nIf it was killed, its claim lapses within {STALE_SECONDS} seconds.",
        )


@frozen
class Claim:
    folder: Path
    place: Path  # the run's own, for whatever it needs until it ends

    @property
    def file(self) -> Path:
        return self.place / "owner.json"

    @property
    def swap_place(self) -> Path:
        return self.place / "swap"

    def require_held(self) -> None:
        if not self.file.exists():
            raise ShardlensError(
                f"This run lost its claim in {self.folder}: it was paused, and another run took over.",
                "Wait for that one, or run the same command again.",
                passing=True,
            )

    def clear(self) -> None:
        swaps.settle(self.folder, self.swap_place)
        with suppress(PermissionError):  # another user's, in a sticky folder, where it does no harm
            self.file.unlink(missing_ok=True)
        shutil.rmtree(self.place, ignore_errors=True)


@contextmanager
def _announced(folder: Path, names: list[str], job: str | None) -> Iterator[Claim]:
    claim = Claim(folder, shared_folder(folder, "runs", uuid.uuid4().hex[:12]))
    try:
        with (claim.place / "draft").open("w") as file:
            with suppress(OSError):
                os.fchmod(file.fileno(), _READABLE)
            locked = bool(_flock(file.fileno(), fcntl.LOCK_EX))
            json.dump(asdict(Owner(socket.gethostname(), os.getpid(), job, locked, names)), file)
            file.flush()
            os.fsync(file.fileno())  # after a crash, this is what leads to a swap that was cut off
            os.replace(claim.place / "draft", claim.file)
            yield claim
    finally:
        claim.clear()


def _beat(claim: Claim, stop: threading.Event) -> None:
    while not stop.wait(_BEAT_SECONDS):
        with suppress(OSError):
            os.utime(claim.file)


@contextmanager
def claimed(folder: Path, names: Iterable[str], job: str | None = None) -> Iterator[Claim]:
    """Raises `Busy` if a live run has one of the names. What dead ones left half done there is settled first."""
    wanted = set(names)
    for _ in range(_ATTEMPTS):
        with _announced(folder, sorted(wanted), job) as claim:
            now = claim.file.stat().st_mtime  # by the file system's clock, as the others' heartbeats are
            rivals = [found for found in _owners(folder, now) if found[0] != claim.place and wanted & {*found[1].names}]
            if not (living := [owner for _, owner, alive in rivals if alive]):
                for place, _owner, _alive in rivals:
                    Claim(folder, place).clear()
                stop = threading.Event()
                threading.Thread(target=_beat, args=(claim, stop), daemon=True).start()
                try:
                    yield claim
                finally:
                    stop.set()
                return
        time.sleep(random.uniform(0, _LONGEST_PAUSE))
    raise Busy(folder / min(wanted & {*living[0].names}), living[0])


def _remove_if_unused(folder: Path) -> None:
    tidy(folder)
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def claimed_in_passing(subfolders: Iterable[Path], names: Sequence[str]) -> Iterator[None]:
    """For a swap that reaches into subfolders, each of which may be another run's output. Leaves no trace there."""
    with ExitStack() as held:
        for folder in subfolders:
            held.callback(_remove_if_unused, folder)
            held.enter_context(claimed(folder, names))
        yield
