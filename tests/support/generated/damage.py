"""Random damage to a dataset's files, whether or not a finding's code stands for it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from support.shards import index_bytes, joined

SIZES = (1, 2, 4, 7, 100, 300, 512, 1000, 4096, 10_000)  # bytes
ERROR_PAGE = b"<html><body><h1>503 Service Unavailable</h1>Try again later.</body></html>\n"


@dataclass
class Files:
    """Changed in memory, and then saved."""

    data: bytearray
    index: bytearray | None
    header: int
    width: int
    lengths: list
    rng: np.random.Generator
    done: list = field(default_factory=list)

    def stretch(self):
        """Mostly of whole ids, which is harder to see."""
        room = len(self.data) - self.header
        unit = int(self.rng.choice([1, self.width, self.width, 512]))
        size = -(-min(int(self.rng.choice(SIZES)), max(room // 5, 1)) // unit) * unit
        start = self.header + int(self.rng.integers(max(room - size, 1))) // unit * unit
        return start, min(size, len(self.data) - start)

    def filling(self, size):
        kind = self.rng.choice(["noise", "zeros", "text", "other ids"])
        self.done[-1] += f" ({size} bytes of {kind})"
        start = self.header + int(self.rng.integers(max(len(self.data) - self.header - size, 1))) // 8 * 8
        every = {"noise": self.rng.bytes(size), "zeros": bytes(size), "text": ERROR_PAGE * size}
        return bytes(every.get(kind, self.data[start : start + size])[-size:])


def overwritten(files):
    start, size = files.stretch()
    files.data[start : start + size] = files.filling(size)


def hole(files):
    start, size = files.stretch()
    files.data[start : start + size] = bytes(size)


def blocks_swapped(files):
    start, size = files.stretch()
    other = files.stretch()[0] // files.width * files.width + start % files.width
    if abs(other - start) >= size and other + size <= len(files.data):
        here, there = slice(start, start + size), slice(other, other + size)
        files.data[here], files.data[there] = files.data[there], files.data[here]


def bits_flipped(files):
    for place in files.rng.integers(files.header, len(files.data), files.rng.integers(1, 4)):
        files.data[place] ^= 1 << int(files.rng.integers(8))


def _swap(files, start, stop):
    start, stop = (edge // files.width * files.width for edge in (start, stop))
    files.data[start:stop] = np.frombuffer(bytes(files.data[start:stop]), f"u{files.width}").byteswap().tobytes()


def stretch_byte_swapped(files):
    start, size = files.stretch()
    _swap(files, start, start + size)


def all_byte_swapped(files):
    _swap(files, files.header, len(files.data))


def cut(files):
    del files.data[files.stretch()[0] :]


def appended(files):
    files.data += files.filling(files.stretch()[1])


def inserted(files):
    start, size = files.stretch()
    files.data[start:start] = files.filling(size)


def prepended(files):
    files.data[files.header : files.header] = files.filling(files.stretch()[1])


def bytes_lost(files):
    start, size = files.stretch()
    files.done[-1] += f" ({size})"
    del files.data[start : start + size]


def download_restarted(files):
    files.data[:0] = files.data[: files.stretch()[0]]


def download_resumed_too_early(files):
    start, size = files.stretch()
    files.done[-1] += f" ({size})"
    files.data[start:start] = files.data[start : start + size]


def to_crlf(files):
    files.data = files.data.replace(b"\n", b"\r\n")
    if files.index and files.rng.random() < 0.5:
        files.index = files.index.replace(b"\n", b"\r\n")


def from_crlf(files):
    files.data = files.data.replace(b"\r\n", b"\n")


def index_lost(files):
    files.index = None


def index_cut(files):
    del files.index[files.rng.integers(len(files.index)) :]


def index_hole(files):
    start = int(files.rng.integers(len(files.index)))
    files.index[start : start + 64] = bytes(len(files.index[start : start + 64]))


def index_bit_flipped(files):
    files.index[files.rng.integers(len(files.index))] ^= 1 << int(files.rng.integers(8))


def index_of_shuffled_data(files):
    if files.index.startswith(b"MMIDIDX"):
        files.index = bytearray(index_bytes(files.rng.permutation(files.lengths), f"int{8 * files.width}"))
        files.index[17] = {2: 8, 4: 4, 8: 5}[files.width]


IN_PLACE = (overwritten, hole, blocks_swapped, bits_flipped, stretch_byte_swapped)
DISPLACING = (bytes_lost, inserted, prepended, download_resumed_too_early, download_restarted, from_crlf, to_crlf)
OF_THE_INDEX = (index_of_shuffled_data, index_hole, index_bit_flipped, index_cut, index_lost)
FAULTS = (*IN_PLACE, all_byte_swapped, *DISPLACING, cut, appended, *OF_THE_INDEX)  # in the order in which they strike


@dataclass
class Damaged:
    faults: list
    description: str
    in_place: np.ndarray  # all the ids, after only the faults that move none
    stored: bytes  # the data after all the faults, without its header and added CRs
    lost_bytes: int  # less those that were gained
    repeated_bytes: int  # of those gained, by a download that started again or resumed too early
    shifts: list  # in ids, of each fault that moved some


def damage(dataset, seed):
    """One fault or two."""
    rng, path = np.random.default_rng([seed, 1]), dataset.path
    index = next((file for file in (path.with_suffix(".idx"), Path(f"{path}.index")) if file.exists()), None)
    content, tokens = path.read_bytes(), len(joined(dataset.sequences))
    header = {"llmc": 1024, "npy": 128}.get(dataset.choices["layout"], 0)
    width, lengths = (len(content) - header) // tokens, [*map(len, dataset.sequences)]
    files = Files(bytearray(content), index and bytearray(index.read_bytes()), header, width, lengths, rng)
    possible = [fault for fault in FAULTS if index or fault not in OF_THE_INDEX]
    faults = [possible[number] for number in sorted(rng.choice(len(possible), rng.integers(1, 3), replace=False))]
    in_place, shifts, repeated = content, [], 0
    for fault in faults:
        size = len(files.data)
        if len(files.data) > header and (files.index or fault not in OF_THE_INDEX):
            files.done.append(fault.__name__)
            fault(files)
        shifts += [(len(files.data) - size) / width] * (fault in DISPLACING and fault != to_crlf)
        repeated += (len(files.data) - size) * (fault in (download_restarted, download_resumed_too_early))
        in_place = bytes(files.data) if fault in IN_PLACE else in_place
    path.write_bytes(files.data)
    if index:
        index.unlink() if files.index is None else index.write_bytes(files.index)
    ids = np.frombuffer(in_place, "<u2" if width == 2 else f"<i{width}", offset=header)
    stored = bytes(files.data.replace(b"\r\n", b"\n") if to_crlf in faults else files.data)
    return Damaged(faults, ", ".join(files.done), ids, stored[header:], len(content) - len(stored), repeated, shifts)
