"""The shards of some paths in order, with their weights, tokenizer and conventions."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xxhash

from shardlens import wording
from shardlens.dataset import blends, discovery, parts
from shardlens.dataset.arrays import BATCH_TOKENS, Arrays, Track
from shardlens.dataset.decoding import document_texts
from shardlens.dataset.members import Member
from shardlens.dataset.opener import Opener
from shardlens.dataset.passes import spans
from shardlens.dataset.streams import LONGEST_DOCUMENT
from shardlens.errors import ShardlensError
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage.local import held_open
from shardlens.tokenizers import TokenizerSpec


@dataclass(frozen=True, eq=False)
class Dataset:
    """Tokenized data, read lazily. `open_dataset` makes one. Indexed or iterated, it gives its sequences."""

    _paths: Sequence[str]
    _spec: TokenizerSpec = field(default_factory=lambda: TokenizerSpec(""))
    _dtype: Dtype | None = None
    _column: str | None = None
    _whole_index: bool = True  # if not, a remote index is trusted where its last entry agrees with the data
    _folder: str = field(default_factory=os.getcwd)  # that the paths were given in
    _pickled_as: str | None = None  # the files' sizes and times, when this is a copy

    def __reduce__(self) -> tuple[Any, ...]:
        """As its paths, so that its size doesn't follow the number of shards. The copy opens them when it is read."""
        version = self._pickled_as or _version_of(self.members)
        return Dataset, (self._anchored(), self._spec, self._dtype, self._column, self._whole_index, "", version)

    def _anchored(self) -> list[str]:
        return blends.anchored(self._paths, self._folder)

    @cached_property
    def opener(self) -> Opener:
        return Opener(self._paths, self._dtype, self._column, self._whole_index)

    @cached_property
    def members(self) -> tuple[Member, ...]:
        """Label shards that a folder holds come with their token shards, not by themselves."""
        opener = self.opener
        found = [(entry, it) for entry, it in opener.opened if isinstance(it, Shard) and not entry.is_companion(it)]
        if not found:
            raise opener.no_shards(opener.skipped)
        weights = discovery.weights([(entry, shard.readable_tokens) for entry, shard in found])
        members = tuple(
            Member(shard, self._spec, weight, None if weight is None else entry.origin)
            for (entry, shard), weight in zip(found, weights, strict=True)
        )
        if self._pickled_as not in (None, _version_of(members)):
            raise ShardlensError(f"The files of {self} have changed since it was opened.", "Open it again.")
        return members

    @cached_property
    def readers(self) -> list[Member]:
        """Its members. One that is too short to be identified has the tokenizer of all the others."""
        names = {member.profile.name for member in self.members if member.profile}
        name = names.pop() if len(names) == 1 else ""
        return [
            replace(it, spec=replace(it.spec, name=name)) if it.profile is None and it.is_too_short_to_identify else it
            for it in self.members
        ]

    @property
    def shards(self) -> list[Shard]:
        return [member.shard for member in self.members]

    @property
    def is_single(self) -> bool:
        """Whether this is one shard, or the files of a layout that has no shard larger than a chunk."""
        return len(self.members) == 1 or all(shard.layout.series for shard in self.shards)

    def readable(self) -> "Dataset":
        """Itself, unless nothing can be read of one of its shards."""
        for shard in self.shards:
            if shard.defects and not shard.stored_tokens:
                raise ShardlensError(shard.defects[-1].message, shard.defects[-1].fix)
        return self

    def single(self) -> "Dataset":
        if not self.is_single:
            example = wording.quoted(wording.as_argument(self.shards[0].path))
            raise ShardlensError(f"{self} holds {len(self.members):,} shards.", f"Name one, such as {example}")
        return self.readable()

    def __str__(self) -> str:
        return wording.without_secrets(" ".join(self._paths))

    def __repr__(self) -> str:
        return f"<shardlens.Dataset {self}>"

    def __len__(self) -> int:
        return len(self.sequences)

    def __getitem__(self, index: Any) -> Any:
        return self.sequences[index]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.sequences)

    @property
    def tokens(self) -> int:
        """The ids in all the sequences."""
        return sum(shard.boundaries.offset(shard.boundaries.count) for shard in self.shards)

    def _require_all_rows(self) -> None:
        """A program would take the whole rows of a damaged table for all of it."""
        for shard in self.shards if self._whole_index else ():
            if shard.left_out:
                raise ShardlensError(f"{shard.path} is damaged: " + shard.defects[-1].message, shard.see_why)

    def _sequence_tracks(self) -> list[Track]:
        self._require_all_rows()
        return [Track(shard, shard.boundaries, shard.ids) for shard in map(held_open, self.shards)]

    @cached_property
    def sequences(self) -> Arrays:
        """The rows as they are stored. A file with no index is one sequence."""
        return Arrays(self._sequence_tracks)

    def _column_tracks(self, name: str) -> Sequence[Track]:
        self._require_all_rows()
        columns = [(shard, held_open(column)) for shard in self.shards if (column := shard.column(name))]
        if len(columns) < len(self.shards):  # a table's other lists, whose lengths are their own
            return replace(self, _paths=self._anchored(), _column=name).readable().sequences.tracks
        return [Track(shard, column.index or shard.boundaries, column.read) for shard, column in columns]

    @cached_property
    def columns(self) -> Mapping[str, Arrays]:
        """By name, the ids and each other list that all the shards hold, row for row with the sequences."""
        first, *others = (_list_names(shard) for shard in self.shards)
        shared = {
            name: Arrays(partial(self._column_tracks, name)) for name in first[1:] if all(name in o for o in others)
        }
        return {first[0]: self.sequences, **shared}

    @cached_property
    def _segments(self) -> list[parts.Segment]:
        return list(parts.text_segments(self.members, by_index=lambda shard: shard.documents is not None))

    def _document_tracks(self) -> list[Track]:
        self._require_all_rows()
        if all(shard.documents is not None for shard in self.shards):  # then no tokenizer is needed
            return [Track(shard, shard.document_boundaries, shard.ids) for shard in map(held_open, self.shards)]
        return [Track(segment.shards[0], segment.documents, segment.ids) for segment in self._segments]

    @cached_property
    def documents(self) -> Arrays:
        """From the document table, else from the end marks, which takes one pass over the ids. Marks are kept."""
        return Arrays(self._document_tracks)

    def text(self, index: int) -> str:
        """A document's text, without its BOS, end mark and padding.

        Args:
            index: The document's number, as in `documents`.
        """
        number, row = self.documents.locate(index)
        self.documents[index]  # refuses a document that is not all there
        segment = self._segments[number]
        member = next(member for member in self.members if member.shard.path == segment.shards[0].path)
        return document_texts(segment.document(row), member.tokenizer, segment.conventions, Counter())[0]

    def batches(self, tokens: int = BATCH_TOKENS) -> Iterator[Batch]:
        """All the sequences in order, as `batch.ids` and `batch.offsets`, in bounded memory.

        Args:
            tokens: About how many ids a batch holds. Only a sequence of over 33,554,432 ids, as a file with no
                index may be, is split across batches.
        """
        if tokens < 1:
            raise ShardlensError(f"A batch can't hold {tokens} tokens.", "Give a positive number.")
        for track in self.sequences.tracks:
            for offsets in track.batches(tokens):
                start, length = offsets[0], offsets[-1] - offsets[0]
                if np.diff(offsets).max() <= LONGEST_DOCUMENT:
                    yield Batch.of(Ragged(track.read(start, start + length), offsets - start))
                    continue
                for low, high in spans(length, tokens):
                    cuts = np.unique(np.clip(offsets - start, low, high))
                    yield Batch.of(Ragged(track.read(start + low, start + high), cuts - low))


def _list_names(shard: Shard) -> list[str]:
    return list(
        dict.fromkeys([*(column.name for column in shard.columns), *(shard.table.lists if shard.table else ())])
    )


def _version_of(members: Sequence[Member]) -> str:
    files = [(file.size, file.version) for member in members for file in member.shard.files]
    return xxhash.xxh3_64_hexdigest(str(files).encode())
