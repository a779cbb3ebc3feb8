"""A hash for each document."""

from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from shardlens.shards.ragged import GOLDEN_RATIO, Array, Ragged


def slices(values: Array, starts: Array, stops: Array) -> Iterator[memoryview]:
    content = np.ascontiguousarray(values).data
    return map(content.__getitem__, map(slice, starts.tolist(), stops.tolist()))


def rows_of(rows: Ragged) -> Iterator[memoryview]:
    return slices(rows.values, rows.offsets[:-1], rows.offsets[1:])


def short(contents: Iterable[bytes | memoryview]) -> Array:
    """64 bits, to count by."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, contents), np.uint64)


def long(contents: Iterable[bytes | memoryview]) -> Array:
    """128 bits in two columns, to drop by: among billions, two short ones may be equal by chance."""
    return np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, contents)), np.uint64).reshape(-1, 2)


def combined(first: Array, second: Array) -> Array:
    return np.asarray(first * GOLDEN_RATIO + second)
