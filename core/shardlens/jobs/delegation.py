"""Volumes that a cluster's workers write by themselves, so that no id passes through the submitting process.

That process sees only each part's outline. It deals the parts out to shares, and one worker writes each share.
"""

import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from shardlens.frozen import frozen
from shardlens.jobs import finishing, handover
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array
from shardlens.storage.writing import files
from shardlens.storage.writing.flushing import flush
from shardlens.transforms.packers import Packer, Splitter, State
from shardlens.transforms.volumes import Volumes

FINISHED = "finished"  # the staged file that holds a volume's `Finished`


@frozen
class Outline:
    """A part that lies in a file. Its batch has a range in place of the ids, and boundaries only if it is to be cut."""

    file: str
    batch: Batch


def outlined(work: Callable[[], Batch], folder: Path, is_cut: bool) -> Outline:
    """Flushed, since a checkpoint will count on it."""
    flush(path := handover.saved(batch := work(), folder))
    ends, documents = (batch.ends, batch.documents) if is_cut else (np.zeros(0, np.int64),) * 2
    return Outline(path.name, Batch(cast(Array, range(len(batch.ids))), ends, documents, counts=batch.counts))


class Piece(NamedTuple):
    """Of a part: from and to so many documents, sequences and tokens. With neither, all of it."""

    file: str
    start: Sequence[int] = ()
    stop: Sequence[int] = ()


@frozen
class Delivery:
    folder: Path
    names: dict[str, bool]  # of its volumes
    counts: Counter[str]


def write_share(
    volumes: Volumes, packer: Packer, pieces: Sequence[Piece], parts: Path, text_file: str | None
) -> Delivery:
    """Each attempt has a folder of its own, so one that outlives its job or its worker harms nothing."""
    (folder := parts / uuid.uuid4().hex).mkdir()
    shutil.copymode(parts, folder)
    volumes, state, counts = volumes.afresh_in(folder), State(), Counter[str]()
    for piece in pieces:
        batch = handover.loaded(parts / piece.file)
        packer.pack(batch.between(piece.start, piece.stop) if piece.stop else batch, volumes, state, counts)
    packer.finish(volumes, state, counts)
    for name in list(volumes.names):
        record = files.as_json(asdict(finishing.finish(volumes, name, text_file)))
        volumes.staged(name).file(FINISHED).write_bytes(record)
    return Delivery(folder, volumes.names, counts)


class Ledger:
    """The shares that are not yet written, by volume. It is a `Splitter`'s sink."""

    def __init__(self, packer: Packer, stored: dict[str, Any]) -> None:
        self.shares = {name: [Piece(*piece) for piece in pieces] for name, pieces in stored.items()}
        self._packer, self._file, self._dealt = packer, "", [0, 0, 0]

    @property
    def cuts(self) -> bool:
        return isinstance(self._packer, Splitter)

    @property
    def files(self) -> set[str]:
        return {piece.file for pieces in self.shares.values() for piece in pieces}

    def packer_of(self, name: str) -> Packer:
        return Packer(name) if self.cuts else self._packer

    def deal(self, outline: Outline, state: State, counts: Counter[str]) -> None:
        if isinstance(self._packer, Splitter):
            self._file, self._dealt = outline.file, [0, 0, 0]
            self._packer.pack(outline.batch, self, state, counts)
        else:
            self.shares.setdefault(self._packer.first_volume, []).append(Piece(outline.file))

    def tokens(self, name: str) -> int:
        return sum(piece.stop[-1] - piece.start[-1] for piece in self.shares.get(name, ()))

    def append(self, name: str, batch: Batch) -> None:
        sizes = map(len, (batch.documents, batch.ends, batch.ids))
        start, self._dealt = self._dealt, [before + size for before, size in zip(self._dealt, sizes, strict=True)]
        self.shares.setdefault(name, []).append(Piece(self._file, start, self._dealt))
