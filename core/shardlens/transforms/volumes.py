"""Append-only staging files for the shards of one output. Their sizes are all a checkpoint needs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried, Staged, Writer, as_stream, column_kind
from shardlens.shards.batch import Batch
from shardlens.shards.columns import LABEL_DTYPE, LABELS
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype
from shardlens.storage.writing.flushing import flush


class Volumes:
    def __init__(
        self,
        folder: Path,
        writer: Writer,
        dtype: Dtype,
        tokenizer: str | None = None,
        records_documents: bool = True,
        carried: Carried | None = None,
        file_tokens: int | None = None,
    ) -> None:
        self.folder, self.writer = folder, writer
        self._pattern = Staged(
            folder, dtype, writer.header_bytes, tokenizer, records_documents, carried or Carried(), file_tokens
        )
        self.names: dict[str, bool] = {}  # in the order begun; True for a label shard
        self._written: Counter[str] = Counter()  # bytes, by file
        self._flushed: dict[str, tuple[int, int]] = {}

    @property
    def carried(self) -> Carried:
        return self._pattern.carried

    def afresh_in(self, folder: Path) -> "Volumes":
        """Of the same kind, and empty."""
        kind = self._pattern
        return Volumes(
            folder, self.writer, kind.dtype, kind.tokenizer, kind.records_documents, kind.carried, kind.file_tokens
        )

    def adopt(self, names: Mapping[str, bool], found: Iterable[Path]) -> None:
        """Volumes that were written in another folder."""
        for path in found:
            os.replace(path, self.folder / path.name)
        self.names |= names

    def staged(self, name: str) -> Staged:
        dtype = LABEL_DTYPE if self.names.get(name) else self._pattern.dtype
        return replace(self._pattern, base=self.folder / name, dtype=dtype)

    def tokens(self, name: str) -> int:
        return self.staged(name).count("ids") if name in self.names else 0

    def begin(self, name: str, labels: bool = False) -> None:
        if name not in self.names:
            self.names[name] = labels
            self._write(name, "ids", bytes(self.writer.header_bytes))

    def _write(self, name: str, kind: str, content: Array | bytes) -> None:
        with (path := self.staged(name).file(kind)).open("ab") as out:
            self._written[path.name] += out.write(
                content if isinstance(content, bytes) else np.ascontiguousarray(content).data
            )

    def append(self, name: str, batch: Batch) -> None:
        self.begin(name)
        staged = self.staged(name)
        self._write(name, "documents", batch.documents.astype("<i8") + staged.count("ends"))
        self._write(name, "ends", batch.ends.astype("<i8") + staged.count("ids"))
        self._write(name, "ids", batch.ids.astype(staged.dtype, copy=False))
        if batch.text:
            self._write(name, "text", batch.text)
        if batch.modes is not None:
            self._write(name, "modes", batch.modes)
        if batch.fields is not None:
            self._write(name, "fields", as_stream(batch.fields))
        for column, values in batch.columns.items():
            if column == LABELS and self.writer.label_shard:
                self.begin(self.writer.label_shard(name), labels=True)
                self.append(self.writer.label_shard(name), Batch(values, batch.ends, batch.documents))
            else:
                self._write(name, column_kind(column), values)

    def close_sequence(self, name: str) -> None:
        """End the sequence that a cut in mid-document left open."""
        staged = self.staged(name)
        count = staged.count("ends")
        last = int(np.fromfile(staged.file("ends"), "<i8", 1, offset=8 * (count - 1))[0]) if count else 0
        if staged.count("ids") > last:
            self.append(name, Batch(np.zeros(0, staged.dtype), np.array([0]), np.array([1])))

    def flushed_sizes(self) -> dict[str, int]:
        """After a crash, a file can have its size but not its bytes. So a checkpoint counts only what is flushed."""
        now = {file.name: file.stat() for file in self.folder.iterdir()}
        if any(name not in now or now[name].st_size != size for name, size in self._written.items()):
            raise ShardlensError(
                f"Something else wrote to {self.folder}, such as a run that was paused, so the work is given up.",
                "Make sure that no other run is left, then run the same command again.",
            )
        for name, status in now.items():
            if self._flushed.get(name) != (stamp := (status.st_size, status.st_mtime_ns)):
                flush(self.folder / name)
                self._flushed[name] = stamp
        flush(self.folder)
        return {name: status.st_size for name, status in now.items()}

    def restore(self, names: Mapping[str, bool], sizes: Mapping[str, int]) -> bool:
        """Go back to a checkpoint, unless the files have lost some of what it counts, or are not ours to add to."""
        now = {file.name: file.stat().st_size for file in self.folder.iterdir()}
        if any(now.get(name, -1) < size for name, size in sizes.items()):
            return False
        if not all(os.access(self.folder / name, os.W_OK) for name in sizes):  # they are another user's
            return False
        for name in now:
            if name in sizes:
                os.truncate(self.folder / name, sizes[name])
            else:
                (self.folder / name).unlink()
        self.names, self._written = dict(names), Counter(sizes)
        return True
