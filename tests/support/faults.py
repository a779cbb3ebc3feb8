"""Each fault, injected at a random place. An injector returns the byte range that it damaged."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.shards import index_bytes, joined, patch, write_pair

INJECTORS = {}


@dataclass
class Victim:
    prefix: Path
    sequences: list
    dtype: str
    others: list  # the same kind of sequences from another tokenizer
    rng: np.random.Generator
    packed: bool

    def __post_init__(self):
        self.width = np.dtype(self.dtype).itemsize
        self.bin, self.idx = Path(f"{self.prefix}.bin"), write_pair(self.prefix, self.sequences, self.dtype)
        self.lengths = np.array([len(row) for row in self.sequences])
        self.size = self.bin.stat().st_size

    def place(self, room=0):
        return int(self.rng.integers(self.size // 20, self.size * 19 // 20 - room)) // self.width * self.width


def injects(code, needs_documents=False):
    def register(function):
        INJECTORS[function.__name__] = (code, function, needs_documents)

    return register


@injects("bin-truncated")
def cut_data(v):
    size = v.place() + int(v.rng.integers(2))
    patch(v.bin, size, b"", v.size)
    return size, v.size


@injects("bin-truncated")
def last_token_missing(v):
    patch(v.bin, v.size - v.width, b"", v.width)
    return v.size - v.width, v.size


@injects("bin-truncated", needs_documents=True)
def inner_token_missing(v):
    patch(v.bin, place := v.place(), b"", v.width)
    return place, v.size


@injects("bin-trailing-bytes")
def appended(v):
    patch(v.bin, v.size, extra := v.bin.read_bytes()[: v.place()])
    return v.size, v.size + len(extra)


@injects("idx-truncated")
def cut_index(v):
    patch(v.idx, int(v.rng.integers(40, v.idx.stat().st_size - 1)), b"", v.size)


@injects("idx-inconsistent")
def wrong_pointer(v):
    patch(v.idx, 34 + 4 * len(v.lengths) + 8 * int(v.rng.integers(1, len(v.lengths))), np.int64(12346).tobytes())


@injects("idx-inconsistent")
def wrong_length(v):
    patch(
        v.idx,
        34 + 4 * int(v.rng.integers(len(v.lengths) - 1)),
        np.int32(v.rng.choice([-5, 3, 10**6])).tobytes(),
    )


@injects("doc-index-invalid")
def bad_documents(v):
    table = np.arange(len(v.lengths) + 1)
    choices = (table[:-3], np.append(table, len(table) + 4), np.where(table == 7, 3, table))
    v.idx.write_bytes(index_bytes(v.lengths, v.dtype, choices[v.rng.integers(3)]))


@injects("pair-mismatch", needs_documents=True)
def foreign_index(v):
    v.idx.write_bytes(index_bytes(v.rng.permutation(v.lengths)[: len(v.lengths) - int(v.rng.integers(3)) * 9], v.dtype))


@injects("dtype-mismatch")
def wider_data(v):
    v.bin.write_bytes(np.array(joined(v.sequences), {2: "<i4", 4: "<i8"}[v.width]).tobytes())


@injects("dtype-mismatch")
def wrong_code(v):
    patch(v.idx, 17, bytes([{2: 4, 4: 8}[v.width]]))


@injects("byte-swapped")
def swapped(v):
    v.bin.write_bytes(np.fromfile(v.bin, v.dtype).byteswap().tobytes())
    return 0, v.size


@injects("misaligned")
def shifted_stretch(v):
    length = int(v.rng.choice([400, 4000, 20_000]))
    start = v.place(length)
    stretch = v.bin.read_bytes()[start : start + length]
    patch(v.bin, start, stretch[1:] + b"\x07" if v.rng.integers(2) else b"\x07" + stretch[:-1])
    return start, start + length


@injects("misaligned")
def byte_lost(v):
    patch(v.bin, place := v.place(), b"", 1)
    return place, v.size


@injects("zero-filled")
def hole(v):
    length = int(v.rng.choice([4096, min(65536, v.size // 8 * 4)]))
    patch(v.bin, start := v.place(length), bytes(length))
    return start, start + length


@injects("id-out-of-range")
def bad_id(v):
    patch(
        v.bin,
        place := v.place(),
        np.array(64_000 if v.width == 2 else v.rng.choice([-7, 900_000]), v.dtype).tobytes(),
    )
    return place, place + v.width


@injects("tokenizer-mixed")
def other_tokenizer(v):
    kept = v.sequences[: len(v.sequences) * 2 // 3]
    write_pair(v.prefix, kept + v.others[: len(v.sequences) // 3], v.dtype)
    return len(joined(kept)) * v.width, v.bin.stat().st_size


@injects("filler-run")
def filler(v):
    row = int(v.rng.integers(len(v.sequences) - 9))
    start = len(joined(v.sequences[:row])) + 1
    if v.packed:
        patch(v.bin, start * v.width, np.full(1500, 4321, v.dtype).tobytes())
    else:
        longer = [v.sequences[row][0], *[4321] * 1500, *v.sequences[row][1:]]
        write_pair(v.prefix, [*v.sequences[:row], longer, *v.sequences[row + 1 :]], v.dtype)
    return start * v.width, (start + 1500) * v.width


@injects("duplicate-sequences")
def repeated_block(v):
    first = int(v.rng.integers(len(v.sequences) - 20))
    write_pair(v.prefix, v.sequences + v.sequences[first : first + 20], v.dtype)
    return v.size, v.bin.stat().st_size


@injects("double-eos", needs_documents=True)
def doubled_end_marks(v):
    write_pair(v.prefix, [[*row, row[-1]] for row in v.sequences], v.dtype)
