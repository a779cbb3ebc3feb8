"""The `Shard` that every format becomes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import Action, Finding, Range
from shardlens.shards.boundaries import Boundaries, Rows
from shardlens.shards.ragged import Array, Ragged, positions_of
from shardlens.storage import Source, StoredArray
from shardlens.storage.derived import InMemory

Dtype = np.dtype[Any]
IGNORED_LABEL = -100
LARGEST_VOCABULARY = 1 << 21
_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")


def parse_dtype(name: str) -> Dtype:
    if name.lower() not in _DTYPES:
        raise ShardlensError(f"'{name}' is not a dtype for ids.", f"Use one of {', '.join(_DTYPES)}.")
    return np.dtype(name.lower())


def dtype_for(vocabulary: int) -> Dtype:
    """The dtype that Megatron's and MiniLLM's writers pick."""
    return np.dtype("<u2" if vocabulary < 65500 else "<i4")


def sentinel_of(dtype: Dtype) -> int:
    """What MiniLLM stores between prompt and response."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else -1


@dataclass(frozen=True)
class Shard:
    """A picklable description of a shard. Nothing is read until ids or offsets are asked for."""

    path: str
    format: str
    data: Source
    dtype: Dtype
    tokens: int | None  # as declared; None where nothing says
    index: Boundaries | None = None
    declared_sequences: int | None = None
    dialect: str = ""
    header_bytes: int = 0
    stored_offset: int = 0  # added to every id by the writer
    document_starts: StoredArray | None = None  # in sequences, with a last entry for the end
    sequences_are_documents: bool = False
    modes: StoredArray | None = None  # non-zero for a sequence that holds no ids, such as an image
    labels: "Shard | None" = None
    loss_mask: Source | None = None
    stated_tokenizer: str | None = None
    width_evidence: str | None = None  # set where the width was inferred
    files: tuple[Source, ...] = ()
    defects: tuple[Finding, ...] = field(default=(), hash=False)
    gaps: tuple[tuple[int, int], ...] = ()  # token ranges whose bytes are missing
    row_length: int | None = None  # set where all sequences, or all but the last, are equally long
    empty_sequences: int = 0

    @staticmethod
    def unreadable(path: str, format: str, defect: Finding) -> "Shard":
        return Shard(path, format, InMemory.of(path, b""), np.dtype("<u2"), None, defects=(defect,))

    def with_defect(self, defect: Finding) -> "Shard":
        return replace(self, defects=(*self.defects, defect))

    def has_defect(self, *codes: str) -> bool:
        return any(defect.code in codes for defect in self.defects)

    @property
    def width(self) -> int:
        return self.dtype.itemsize

    @property
    def data_name(self) -> str:
        return storage.file_name(self.data.name)

    @property
    def stem(self) -> str:
        name = storage.file_name(self.path)
        return name.rpartition(".")[0] or name

    @property
    def stored_tokens(self) -> int:
        """The whole ids in the data file, whatever the index says."""
        return max(0, self.data.size - self.header_bytes) // self.width

    @property
    def readable_tokens(self) -> int:
        if self.index:
            return min(self.index.offset(self.index.count), self.stored_tokens)
        return self.stored_tokens if self.tokens is None else min(self.tokens, self.stored_tokens)

    @property
    def boundaries(self) -> Boundaries:
        return self.index or Rows(int(self.readable_tokens > 0), self.readable_tokens)

    @property
    def readable_sequences(self) -> int:
        return self.boundaries.ended_by(self.stored_tokens)

    @property
    def documents(self) -> int | None:
        """As recorded. A document table of `[0]` alone records nothing."""
        if self.document_starts and self.document_starts.declared > 1:
            return self.document_starts.declared - 1
        return self.declared_sequences if self.sequences_are_documents else None

    @property
    def is_stream(self) -> bool:
        """Whether documents can run on from one sequence into the next."""
        return self.index is None or self.row_length is not None or self.index.count == 1

    def byte_at(self, token: int) -> int:
        return self.header_bytes + int(token) * self.width

    def ids(self, start: int, stop: int, shift: int = 0) -> Array:
        """The ids from `start` to `stop`, or as many as are there, read `shift` bytes further on."""
        column = StoredArray(self.data, self.header_bytes + shift, self.dtype, self.stored_tokens + abs(shift))
        return self.as_ids(column.read(start, stop))

    def as_ids(self, stored: Array) -> Array:
        if self.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                whole = (stored == np.floor(stored)) & (np.abs(stored) < 2**40)
            return np.where(whole, stored, -1).astype(np.int64)
        if not self.dtype.isnative:
            stored = stored.astype(self.dtype.newbyteorder("="))
        return stored - self.stored_offset if self.stored_offset else stored

    def sequences(self, start: int, stop: int) -> Ragged:
        offsets = self.boundaries.offsets(start, stop)
        return Ragged(self.ids(offsets[0], offsets[-1]), offsets - offsets[0])

    def chunks(self, tokens: int = 1 << 21) -> Iterator[tuple[int, Array]]:
        end = self.readable_tokens
        for start in range(0, end, tokens):
            yield start, self.ids(start, min(start + tokens, end))

    def text_mask(self, start: int, stop: int) -> Array | None:
        """True for the tokens that are ids of text; None where all are."""
        if self.modes is None:
            return None
        first = self.boundaries.ended_by(start)
        last = min(self.boundaries.ended_by(stop - 1) + 1, len(self.modes), self.boundaries.count)
        mask = np.ones(stop - start, bool)
        if first < last:
            offsets = np.clip(self.boundaries.offsets(first, last), start, stop) - start
            other = self.modes.read(first, last) != 0
            mask[positions_of(offsets[:-1][other], np.diff(offsets)[other])] = False
        return mask

    def masked(self, start: int, stop: int) -> Array | None:
        """True for the tokens that a companion leaves out of the loss."""
        if self.labels:
            return np.asarray(self.labels.ids(start, stop) == IGNORED_LABEL)
        return None if self.loss_mask is None else self.loss_mask.read(start, stop - start) == 0

    def range(self, start: int, stop: int) -> Range:
        """Where some tokens lie, as sequences and bytes."""
        index = self.boundaries
        sequences = (index.ended_by(start), min(index.ended_by(max(start, stop - 1)) + 1, index.count))
        return Range((self.byte_at(start), self.byte_at(stop)), sequences)

    def action(self, command: str, suffix: str = "", **options: str | bool) -> Action:
        """A command on this shard. With a suffix, it writes beside the shard under that longer name."""
        if suffix:
            name = f"{suffix}/{self.stem}"
            options = {
                "output": name if storage.is_url(self.path) else storage.sibling(self.path, name),
                **options,
            }
        return Action(command, self.path, options)
