"""The `Shard` that every format becomes."""

from collections.abc import Collection
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.findings import Finding, Range
from shardlens.frozen import frozen
from shardlens.phrases import Action, Phrase, phrase
from shardlens.shards.boundaries import Boundaries, Grouped, Rows
from shardlens.shards.columns import Column, Dtype as Dtype, Table
from shardlens.shards.layout import UNKNOWN, Layout
from shardlens.shards.ragged import Array, Ragged, positions_of
from shardlens.storage import Source, StoredArray
from shardlens.storage.derived import InMemory
from shardlens.storage.local import LocalFile
from shardlens.storage.source import SECTOR_BYTES

LARGEST_VOCABULARY = 1 << 21  # eight times the largest in common use
ROUND_LENGTH = 64  # trainers' sequence lengths are multiples of it
_LARGEST_NARROW_VOCABULARY = 65_500  # where Megatron's and MiniLLM's writers go from 16 bits to 32
_LARGEST_FLOAT_ID = 2**40  # far past any id, and safe to cast
_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")


def parse_dtype(name: str) -> Dtype:
    if name.lower() not in _DTYPES:
        raise ShardlensError(f"'{name}' is not a dtype for ids.", f"Use one of {', '.join(_DTYPES)}.")
    return np.dtype(name.lower())


def dtype_for(vocabulary: int) -> Dtype:
    return np.dtype("<u2" if vocabulary < _LARGEST_NARROW_VOCABULARY else "<i4")


def sentinel_of(dtype: Dtype) -> int:
    """What MiniLLM stores between prompt and response."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else -1


def widened(ids: Array, dtype: Dtype, sentinel: int | None) -> Array:
    """In a type that holds them all. The sentinel follows it."""
    found = np.ascontiguousarray(ids, dtype)
    if sentinel is not None and ids.dtype != dtype:
        found[ids == sentinel] = sentinel_of(dtype)
    return found


@frozen
class Shard:
    """A picklable description of a shard. Nothing is read until ids or offsets are asked for."""

    path: str
    layout: Layout
    columns: tuple[Column, ...]  # the ids first
    files: tuple[Source, ...] = ()
    tokens: int | None = None  # as declared; None where nothing says
    declared_sequences: int | None = None
    index: Boundaries | None = None
    document_starts: StoredArray | None = None  # in sequences, with a last entry for the end
    modes: StoredArray | None = None  # non-zero for a sequence that holds no ids, such as an image
    table: Table | None = None
    fill: int = 0  # the last ids, where the writer may have added them to bring the file to its size
    stated_tokenizer: str | None = None
    width_evidence: str | None = None  # set where the width was inferred
    defects: tuple[Finding, ...] = field(default=(), hash=False)
    gaps: tuple[tuple[int, int], ...] = ()  # token ranges whose bytes are missing
    row_length: int | None = None  # set where all sequences, or all but the last, are equally long
    empty_sequences: int = 0
    longest: int = 0  # of the sequences, once the index has been read
    left_out: tuple[str, ...] = ()  # the damaged files of a table, whose rows it has only as far as they are whole
    own_checksums: str | None = None  # what the layout records of all its ids, which a full check verifies
    unread: tuple[str, ...] = ()  # what else it holds or records that can't be looked at, each as "what: why"

    @staticmethod
    def unreadable(path: str, defect: Finding, layout: Layout = UNKNOWN) -> "Shard":
        return Shard(path, layout, (Column(InMemory.of(path, b""), np.dtype("<u2")),), defects=(defect,))

    def with_ids(self, **changes: Any) -> "Shard":
        """With other attributes for the column of ids, such as another dtype."""
        ids = replace(self.columns[0], **changes)
        return replace(self, columns=(ids, *self.columns[1:]), fill=self.fill * self.width // ids.dtype.itemsize)

    def with_columns(self, names: Collection[str] = (), fields: tuple[str, ...] = ()) -> "Shard":
        """With only these beside the ids, since whatever a shard has is read with them."""
        columns = (self.columns[0], *(column for column in self.columns[1:] if column.name in names))
        return replace(self, columns=columns, table=self.table and self.table.with_fields(fields))

    def with_defect(self, defect: Finding) -> "Shard":
        return replace(self, defects=(*self.defects, defect))

    def has_defect(self, *codes: str) -> bool:
        return any(defect.code in codes for defect in self.defects)

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns[1:] if column.name == name), None)

    @property
    def companions(self) -> tuple[Column, ...]:
        """The columns that lie in files of their own."""
        return () if self.table else self.columns[1:]

    @property
    def local_paths(self) -> list[str]:
        return [file.path for file in self.files if isinstance(file, LocalFile)]

    @property
    def data(self) -> Source:
        return self.columns[0].data

    @property
    def dtype(self) -> Dtype:
        return self.columns[0].dtype

    @property
    def header_bytes(self) -> int:
        return self.columns[0].header_bytes

    @property
    def width(self) -> int:
        return self.dtype.itemsize

    @property
    def data_name(self) -> str:
        return storage.file_name(self.data.name)

    @property
    def stem(self) -> str:
        name = storage.file_name(self.path)
        return name if self.layout.owns_folder else name.rpartition(".")[0] or name

    @property
    def stored_tokens(self) -> int:
        return self.columns[0].length

    @cached_property
    def readable_tokens(self) -> int:
        if self.index:
            return min(self.index.offset(self.index.count), self.stored_tokens)
        return self.stored_tokens if self.tokens is None else min(self.tokens, self.stored_tokens)

    @property
    def boundaries(self) -> Boundaries:
        return self.index or Rows(int(self.readable_tokens > 0), self.readable_tokens)

    @cached_property
    def readable_sequences(self) -> int:
        return self.boundaries.ended_by(self.stored_tokens)

    @property
    def omits_documents(self) -> bool:
        """Whether the table is `[0]` alone, as MiniLLM and Yuan write it."""
        return self.document_starts is not None and self.document_starts.declared == 1

    @property
    def document_table(self) -> StoredArray | None:
        return self.document_starts if self.document_starts and self.document_starts.declared > 1 else None

    @property
    def document_boundaries(self) -> Boundaries:
        """As the index has them: without a table, each sequence is a document."""
        table = self.document_table
        return Grouped(len(table) - 1, self.boundaries, table) if table else self.boundaries

    @property
    def documents(self) -> int | None:
        """As recorded."""
        if table := self.document_table:
            return table.declared - 1
        return self.declared_sequences if self.layout.sequences_are_documents else None

    @property
    def is_stream(self) -> bool:
        """Whether documents can run on from one sequence into the next."""
        return self.index is None or self.row_length is not None or self.index.count == 1

    @property
    def is_bare(self) -> bool:
        """Whether it is ids alone, with no header or index to declare a size."""
        return self.layout.bare and self.index is None

    @property
    def is_whole(self) -> bool:
        """Whether opening met no damage, and the data has the declared size."""
        return not self.defects and self.byte_at(self.tokens or 0) == self.data.size

    @property
    def withheld(self) -> str | None:
        """Why its index could not be fetched, which is no damage."""
        return next((defect.message for defect in self.defects if defect.code == "index-unavailable"), None)

    @property
    def extra_bytes(self) -> int:
        """Beyond the declared size, or short of it if negative. 0 where no size is declared."""
        return 0 if self.tokens is None else self.data.size - self.byte_at(self.tokens)

    def are_present(self, starts: Array, stops: Array) -> Array:
        """Which ranges of tokens are all there."""
        present = stops <= self.stored_tokens
        for first, last in self.gaps:
            present &= (stops <= first) | (starts >= last)
        return np.asarray(present)

    @property
    def present_spans(self) -> list[tuple[int, int]]:
        """The readable tokens, without the gaps."""
        edges = [min(edge, self.readable_tokens) for gap in sorted(self.gaps) for edge in gap]
        return list(zip([0, *edges[1::2]], [*edges[::2], self.readable_tokens], strict=True))

    @property
    def present_tokens(self) -> int:
        return sum(stop - start for start, stop in self.present_spans)

    def on_sector_edges(self, positions: Array) -> Array:
        return np.asarray((positions * self.width + self.header_bytes) % SECTOR_BYTES == 0)

    def byte_at(self, token: int) -> int:
        return self.header_bytes + int(token) * self.width

    def ids(self, start: int, stop: int, shift: int = 0) -> Array:
        return self.as_ids(self.columns[0].read(start, stop, shift))

    def as_ids(self, stored: Array) -> Array:
        if stored.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                whole = (stored == np.floor(stored)) & (np.abs(stored) < _LARGEST_FLOAT_ID)
            return np.where(whole, stored, -1).astype(np.int64)
        if not stored.dtype.isnative:
            stored = stored.astype(stored.dtype.newbyteorder("="))
        return stored - self.layout.id_offset if self.layout.id_offset else stored

    def sequences(self, start: int, stop: int) -> Ragged:
        offsets = self.boundaries.offsets(start, stop)
        return Ragged(self.ids(offsets[0], offsets[-1]), offsets - offsets[0])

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

    def range(self, start: int, stop: int) -> Range:
        """Where some tokens lie, as sequences and bytes."""
        index = self.boundaries
        sequences = (index.ended_by(start), min(index.ended_by(max(start, stop - 1)) + 1, index.count))
        return Range((self.byte_at(start), self.byte_at(stop)), sequences)

    def action(self, command: str, suffix: str = "", **options: str | bool) -> Action:
        """A command on this shard. With a suffix, it writes beside the shard under that longer name."""
        if suffix:
            name = f"{suffix}/{self.stem}"
            options = {"output": name if storage.is_url(self.path) else storage.sibling(self.path, name), **options}
        return Action(command, self.path, options)

    @property
    def see_why(self) -> Phrase:
        return phrase("To see why: {check}", check=self.action("check"))
