"""Where sequences start, however a format records it."""

from collections.abc import Iterator
from dataclasses import field

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of
from shardlens.storage import StoredArray

CHUNK = 1 << 18  # entries read at a time
_GLANCE = 2048  # entries that one step of a search reads: 16 kB, a block of a remote file
_GUESSES = 4  # in proportion, before a search falls back on halving
_MOST_STEPS = 200  # ends the search in an index that is not sorted


@frozen
class Boundaries:
    count: int

    @property
    def id_width(self) -> int | None:
        """The bytes in an id, where the index implies them."""
        return None

    def offsets(self, start: int, stop: int) -> Array:
        """The token offsets of sequences `start` to `stop`, both included: one more than sequences."""
        raise NotImplementedError

    def span(self, sequence: int) -> list[int]:
        """Where one sequence starts and stops."""
        return list(self.offsets(sequence, sequence + 1).tolist())

    def offset(self, sequence: int) -> int:
        return int(self.offsets(sequence, sequence)[0])

    def chunks(self, stop: int | None = None) -> Iterator[tuple[int, Array]]:
        stop = self.count if stop is None else stop
        for start in range(0, stop, CHUNK):
            yield start, self.offsets(start, min(start + CHUNK, stop))

    def ended_by(self, token: int) -> int:
        """How many sequences end at or before a token offset: the number of the one that holds it."""
        low, high, first, last = 0, self.count, 0, self.offset(self.count)
        for attempt in range(_MOST_STEPS):
            # Lengths are much alike along a shard, so a guess in proportion seldom needs a second.
            share = (token - first) / max(last - first, 1) if attempt < _GUESSES else 0.5
            start = max(low, min(low + int(share * (high - low)) - _GLANCE // 2, high - _GLANCE))
            stop = min(start + _GLANCE, high)
            seen = self.offsets(start, stop)
            if token < seen[0] and start > low:
                high, last = start, int(seen[0])
            elif token >= seen[-1] and stop < high:
                low, first = stop, int(seen[-1])
            else:
                break
        return start + int(np.searchsorted(seen[1:], token, side="right"))


@frozen
class Rows(Boundaries):
    """Sequences of one length. A file with no index is one row."""

    length: int

    def ended_by(self, token: int) -> int:
        return min(int(token) // self.length, self.count) if self.length else self.count

    def offsets(self, start: int, stop: int) -> Array:
        return np.arange(start, stop + 1, dtype=np.int64) * self.length


@frozen
class Ends(Boundaries):
    """The exclusive end of each sequence, in tokens."""

    ends: StoredArray

    def offsets(self, start: int, stop: int) -> Array:
        found = self.ends.read(start - 1, stop).astype(np.int64)
        return np.insert(found, 0, 0) if start == 0 else found


@frozen
class Pointers(Boundaries):
    """A start for each sequence, counted in `unit`s per token, beside its length."""

    pointers: StoredArray
    lengths: StoredArray
    unit: int
    end: int
    in_bytes: bool = True

    @property
    def id_width(self) -> int | None:
        return self.unit if self.in_bytes else None

    def offsets(self, start: int, stop: int) -> Array:
        found = self.pointers.read(start, min(stop + 1, self.count)) // self.unit
        return np.append(found, self.end) if stop == self.count else found

    def span(self, sequence: int) -> list[int]:
        if sequence + 1 == self.count:
            return super().span(sequence)
        start, stop = self.pointers.read(sequence, sequence + 2).tolist()
        return [start // self.unit, stop // self.unit]  # for two numbers, NumPy's division would take longest


@frozen
class Lengths(Boundaries):
    """Lengths alone, for an index whose pointers are lost or wrong."""

    lengths: StoredArray
    checkpoints: tuple[int, ...] = field(repr=False)  # the offset at every STEP sequences

    STEP = 4096

    @staticmethod
    def of(lengths: StoredArray, count: int) -> "Lengths":
        sums = [np.zeros(0, np.int64)]
        for start in range(0, count, CHUNK):
            chunk = lengths.read(start, min(start + CHUNK, count))
            sums.append(np.add.reduceat(chunk, np.arange(0, len(chunk), Lengths.STEP), dtype=np.int64))
        return Lengths(count, lengths, tuple(offsets_of(np.concatenate(sums)).tolist()))

    def offsets(self, start: int, stop: int) -> Array:
        step, skip = divmod(start, self.STEP)
        found: Array = offsets_of(self.lengths.read(start - skip, stop))[skip:] + self.checkpoints[step]
        return found


@frozen
class Spliced(Boundaries):
    """One record of the first sequences, and another of those after them."""

    early: Boundaries
    late: Boundaries

    def offsets(self, start: int, stop: int) -> Array:
        seam = self.early.count
        if stop <= seam or start >= seam:
            return (self.early if stop <= seam else self.late).offsets(start, stop)
        return np.append(self.early.offsets(start, seam - 1), self.late.offsets(seam, stop))


@frozen
class Rescaled(Boundaries):
    """The same byte positions, counted in ids of another width."""

    inner: Boundaries
    old_width: int
    new_width: int

    def offsets(self, start: int, stop: int) -> Array:
        return np.asarray(self.inner.offsets(start, stop) * self.old_width // self.new_width)


@frozen
class Grouped(Boundaries):
    """Documents, each made of the sequences that a table gives it."""

    sequences: Boundaries
    table: StoredArray

    def offsets(self, start: int, stop: int) -> Array:
        entries = self.table.read(start, stop + 1)
        return np.asarray(self.sequences.offsets(entries[0], entries[-1])[entries - entries[0]])
