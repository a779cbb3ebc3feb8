"""Hash files beside other work, each in one read."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import xxhash

from shardlens.storage.source import Source

GIT = "git-"  # before an algorithm's name: of the file as a Git blob, which is how the Hub knows small files
_READ_BYTES, _REMOTE_READ_BYTES = 1 << 20, 1 << 24  # one stays in the processor's cache, the other outweighs a request
_TICK = 0.1  # seconds between reports of progress


def is_known(algorithm: str) -> bool:
    has_one_length = not algorithm.startswith("shake_")
    return algorithm in xxhash.algorithms_available or (algorithm in hashlib.algorithms_guaranteed and has_one_length)


def _started(algorithm: str, size: int) -> Any:
    if algorithm in xxhash.algorithms_available:
        return getattr(xxhash, algorithm)()
    header = b"blob %d\0" % size if algorithm.startswith(GIT) else b""
    return hashlib.new(algorithm.removeprefix(GIT), header, usedforsecurity=False)


def digests(
    source: Source, algorithms: Collection[str], goes_on: Callable[[int], bool] = lambda done: True
) -> dict[str, str]:
    """`goes_on` hears of the bytes done so far."""
    hashes, done = {name: _started(name, source.size) for name in algorithms}, 0
    while hashes and goes_on(done) and done < source.size:
        block = source.read(done, _REMOTE_READ_BYTES if source.seeks else _READ_BYTES)
        for running in hashes.values():
            running.update(block.data)
        done += len(block)
    return {name: running.hexdigest() for name, running in hashes.items()}


class Hashing:
    """Some files on threads of their own. A hash can't be split into parts, so a cluster is of no help."""

    def __init__(self, wanted: Mapping[Source, Collection[str]], threads: ThreadPoolExecutor) -> None:
        self.total, self.is_wanted = sum(source.size for source in wanted), True
        self._done = dict.fromkeys(wanted, 0)
        self._results = {source: threads.submit(self._digests, source, names) for source, names in wanted.items()}

    @property
    def done(self) -> int:
        return sum(self._done.values())

    def _digests(self, source: Source, algorithms: Collection[str]) -> dict[str, str]:
        def goes_on(done: int) -> bool:
            self._done[source] = done
            return self.is_wanted

        return digests(source, algorithms, goes_on)

    def ticks(self) -> Iterator[None]:
        """Until every file is hashed."""
        while wait(self._results.values(), _TICK).not_done:
            yield

    def digests(self) -> dict[Source, dict[str, str]]:
        return {source: result.result() for source, result in self._results.items()}


@contextmanager
def hashing(wanted: Mapping[Source, Collection[str]], workers: int) -> Iterator[Hashing]:
    with ThreadPoolExecutor(workers) as threads:
        running = Hashing(wanted, threads)
        try:
            yield running
        finally:
            running.is_wanted = False
