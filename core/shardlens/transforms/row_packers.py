"""Packers that cut the stream into rows of one length."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged
from shardlens.transforms.packers import Packer, State
from shardlens.transforms.volumes import Volumes

_IDS, _COLUMN = "waiting", "waiting in "  # the keys of what does not yet fill a row


@frozen
class RowPacker(Packer):
    """Cuts the stream into rows of one length."""

    length: int
    bos: int | None = None  # starts every row
    overlap: bool = False  # a row repeats the last id of the one before
    keep_last: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        row = {"length": self.length, "bos": self.bos, "overlap": self.overlap, "keep_last": self.keep_last}
        return super().settings | {"kind": "rows", **row}

    def volume_of(self, row: int) -> tuple[str, int | None]:
        """The volume for a row, and how many rows it takes from there on."""
        return self.name, None

    def limit(self, batch: Batch, state: State) -> Batch:
        return batch

    def pack(self, batch: Batch, volumes: Volumes, state: State, counts: Counter[str]) -> None:
        """Columns are cut like the ids. Only rows that add and repeat no id can have any."""
        batch = self.limit(batch, state)
        arriving = {_IDS: batch.ids, **{_COLUMN + name: values for name, values in batch.columns.items()}}
        streams = {key: np.concatenate([np.array(state.get(key, []), new.dtype), new]) for key, new in arriving.items()}
        body = self.length if self.bos is None else self.length - 1
        repeated = int(self.overlap)
        step = body - repeated
        count = max(0, (len(streams[_IDS]) - repeated) // step)
        state.update({key: stream[count * step :].tolist() for key, stream in streams.items()})
        done = 0
        while done < count:
            name, room = self.volume_of(state.get("rows", 0))
            taken = min(room or count, count - done)
            rows = {
                key: sliding_window_view(stream, body)[::step][done : done + taken] for key, stream in streams.items()
            }
            self._write(name, rows, volumes)
            done, state["rows"] = done + taken, state.get("rows", 0) + taken

    def _write(self, name: str, rows: Mapping[str, Array], volumes: Volumes) -> None:
        ids = Ragged(rows[_IDS].ravel(), np.arange(len(rows[_IDS]) + 1) * rows[_IDS].shape[1])
        columns = {
            column: rows[_COLUMN + column].astype(dtype).ravel() for column, dtype in volumes.carried.columns.items()
        }
        volumes.append(name, replace(Batch.of(ids.wrap([] if self.bos is None else [self.bos], [])), columns=columns))

    def finish(self, volumes: Volumes, state: State, counts: Counter[str]) -> None:
        volumes.begin(self.first_volume)
        waiting = state.get(_IDS, [])
        unwritten = len(waiting) - 1 if self.overlap and state.get("rows") else len(waiting)
        if unwritten > 0 and self.keep_last:
            last = {key: np.array([values]) for key, values in state.items() if key.startswith(_IDS)}
            self._write(self.volume_of(state.get("rows", 0))[0], last, volumes)
        elif unwritten > 0:
            counts["tail_tokens_dropped"] += unwritten


@frozen
class NumberedRows(RowPacker):
    """`<name>-00000`, `<name>-00001` and so on."""

    rows_per_volume: int = 200_000
    is_series = True

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"kind": "numbered rows", "rows_per_volume": self.rows_per_volume}

    @property
    def first_volume(self) -> str:
        return self.volume_of(0)[0]

    @property
    def pattern(self) -> str:
        return re.escape(self.name) + r"-\d{5}"

    def volume_of(self, row: int) -> tuple[str, int | None]:
        number, used = divmod(row, self.rows_per_volume)
        return f"{self.name}-{number:05}", self.rows_per_volume - used


@frozen
class ValidThenTrain(RowPacker):
    """MiniLLM's split. Its limit is tested after each document, so a few rows more can be written."""

    valid_rows: int = 0
    train_rows: int | None = None

    @property
    def settings(self) -> dict[str, Any]:
        rows = {"valid_rows": self.valid_rows, "train_rows": self.train_rows}
        return super().settings | {"kind": "valid then train", **rows}

    @property
    def pattern(self) -> str:
        return "(?:valid_0|train_0)"

    @property
    def stems(self) -> tuple[str, ...]:
        return ("valid_0", "train_0")

    @property
    def sure_volumes(self) -> tuple[str, ...]:
        return self.stems if self.valid_rows else (self.name,)

    def volume_of(self, row: int) -> tuple[str, int | None]:
        return ("valid_0", self.valid_rows - row) if row < self.valid_rows else (self.name, None)

    def is_full(self, state: State) -> bool:
        return self.train_rows is not None and state.get("rows", 0) >= self.valid_rows + self.train_rows

    def limit(self, batch: Batch, state: State) -> Batch:
        if self.train_rows is None:
            return batch
        wanted = (self.valid_rows + self.train_rows - state.get("rows", 0)) * self.length - len(state.get(_IDS, []))
        last = int(np.searchsorted(batch.ends, wanted))
        return replace(batch, ids=batch.ids[: batch.ends[last]]) if last < len(batch.ends) else batch
