"""Deal batches out to volumes. A packer's whole memory is its JSON state, so that a job can resume."""

import re
from collections import Counter
from typing import Any, ClassVar, Protocol

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.transforms.volumes import Volumes

State = dict[str, Any]


@frozen
class Packer:
    """Keeps the sequences as they come, in one volume."""

    name: str
    is_series: ClassVar[bool] = False  # of numbered volumes, whose count is known only at the end

    @property
    def settings(self) -> dict[str, Any]:
        """As signatures and manifests name them."""
        return {"kind": "whole", "name": self.name}

    @property
    def first_volume(self) -> str:
        return self.name

    @property
    def pattern(self) -> str:
        """Matches the names of the volumes that it may write, up to the 100,000th."""
        return re.escape(self.name)

    @property
    def stems(self) -> tuple[str, ...]:
        """Each of those names starts with one of these."""
        return (self.name,)

    @property
    def sure_volumes(self) -> tuple[str, ...]:
        return (self.first_volume,)

    @property
    def file_tokens(self) -> int | None:
        """The most for each file of a volume that has many."""
        return None

    def pack(self, batch: Batch, volumes: Volumes, state: State, counts: Counter[str]) -> None:
        volumes.append(self.name, batch)

    def is_full(self, state: State) -> bool:
        return False

    def finish(self, volumes: Volumes, state: State, counts: Counter[str]) -> None:
        volumes.begin(self.first_volume)


class Sink(Protocol):
    """Volumes, as far as a `Splitter` needs them."""

    def tokens(self, name: str) -> int: ...

    def append(self, name: str, batch: Batch) -> None: ...


@frozen
class Splitter(Packer):
    """Starts a new volume at the document boundary before `max_tokens` would be passed."""

    max_tokens: int
    is_series = True

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"kind": "split", "max_tokens": self.max_tokens}

    @property
    def first_volume(self) -> str:
        return self._volume(0)

    @property
    def pattern(self) -> str:
        return re.escape(self.name) + r"_\d{5}"

    def _volume(self, number: int) -> str:
        return f"{self.name}_{number:05}"

    def pack(self, batch: Batch, volumes: Sink, state: State, counts: Counter[str]) -> None:
        while len(batch.ids) or len(batch.documents):
            name = self._volume(state.get("volume", 0))
            used, ends = volumes.tokens(name), batch.document_ends
            if len(batch.ids) <= (room := self.max_tokens - used):
                return volumes.append(name, batch)
            fitting = int(np.searchsorted(ends, room, side="right"))
            if not fitting and not used and len(ends):
                fitting = 1
                counts["documents_over_max_tokens"] += 1
            # With no boundary in sight there is nothing to keep whole.
            tokens = int(np.append(0, ends)[fitting]) if len(ends) else max(room, 0)
            head, batch = batch.split(fitting, tokens)
            volumes.append(name, head)
            state["volume"] = state.get("volume", 0) + 1
        return None


@frozen
class FolderPacker(Packer):
    """One volume, which its writer deals out to the files of a folder."""

    name: str = "dataset"
    max_tokens: int | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {"kind": "folder", "max_tokens": self.max_tokens}

    @property
    def file_tokens(self) -> int | None:
        return self.max_tokens

    def pack(self, batch: Batch, volumes: Volumes, state: State, counts: Counter[str]) -> None:
        if self.max_tokens and (too_long := int((batch.rows.lengths > self.max_tokens).sum())):
            counts["documents_over_max_tokens"] += too_long
        volumes.append(self.name, batch)
