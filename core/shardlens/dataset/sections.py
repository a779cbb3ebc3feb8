"""The documents of a segment, the same however its rows hold them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from functools import cached_property

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.decoding import document_texts, is_in_text
from shardlens.dataset.indexed import IndexedPart
from shardlens.dataset.streams import Stream, StreamPart
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.shards import roles
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, are_among, batches_of
from shardlens.shards.shard import Dtype, widened
from shardlens.tokenizers import Tokenizer, TokenizerSpec

_DECODED_TOKENS = 1 << 18  # at a time; their text is held in several forms
_MOST_MARKS = 3  # at one end of a document


class Packing(Enum):
    NONE = "a row, or some, for each document"
    RUN_ON = "documents that run on from row to row"
    FITTED = "several whole documents in each row"


@frozen
class Section:
    """A segment, with all that a worker needs to read its documents."""

    segment: parts.Segment
    first_shard: int  # its number in the corpus
    packing: Packing
    scheme: Scheme
    has_examples: bool  # the scheme tells where they lie, and not the marks
    spec: TokenizerSpec | None
    origin: int | None  # in a blend, the position of its path

    @property
    def conventions(self) -> Conventions:
        return self.segment.conventions

    @property
    def has_loss(self) -> bool:
        """Whether what is trained can be read. It can't be joined around the ids that rows repeat."""
        repeats_ids = isinstance(self.segment, Stream) and (self.conventions.row_bos or self.conventions.row_overlap)
        return bool(self.scheme.loss) and not repeats_ids

    @property
    def is_undivided(self) -> bool:
        """Whether it is packed, and no mark was seen that would tell its documents apart."""
        conventions = self.conventions
        lacks_marks = conventions.separator is None or not (conventions.marks_seen or conventions.separator_leads)
        return (
            conventions.packed and lacks_marks and not self.has_examples and not self.segment.shards[0].layout.shuffled
        )

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return tokenizers.load(self.spec or "")

    def __getstate__(self) -> dict[str, object]:
        """A cluster's scheduler opens what it is sent, and may lack the tokenizer's files."""
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    def _padding(self, base: int, examples: Examples) -> Array | None:
        stored = examples.batch
        if isinstance(self.segment, Stream):
            return self.segment.padding(base, base + len(stored.ids))
        if self.has_examples:
            return examples.is_padding
        found = (self.conventions.for_batch(stored, self.tokenizer) if self.spec else self.conventions).padding
        return found.positions(stored, self.conventions.eos) if found else None

    def _starts_in_rows(self, examples: Examples) -> Array:
        inner = examples.inner_starts if self.has_examples else self.conventions.cuts_in(examples.batch.ids)
        return np.union1d(examples.row_offsets[:-1], inner)

    def read(self, part: parts.Part) -> "Documents":
        base, stored = part.located()
        parts.require_whole(stored)
        padding = self._padding(base, examples := Examples(stored, self.scheme))
        kept = ~padding if padding is not None and padding.any() else None
        if self.packing is Packing.FITTED:
            ends = np.append(self._starts_in_rows(examples)[1:], len(stored.ids))
            stored = replace(stored, ends=ends, documents=np.arange(1, len(ends) + 1), fields=None)
        bare = stored.as_documents()
        starts, bare = bare.offsets[:-1] + base, bare if kept is None else bare.keep_tokens(kept)
        if self.packing is Packing.NONE:
            return Documents(self, stored, bare, starts, base, kept)
        if not (is_real := bare.rows.lengths > 0).all():  # or only padding
            bare = replace(bare, ends=bare.ends[is_real], documents=np.arange(1, is_real.sum() + 1))
        return Documents(self, bare, bare, starts[is_real], base, kept)

    def ids_at(self, start: int) -> Array:
        """Of the text of the document that starts there."""
        segment = self.segment
        if isinstance(segment, Stream):
            found = self.read(StreamPart(segment, start, start + 1))
        else:
            entry = segment.documents.ended_by(start)
            found = self.read(IndexedPart(segment.shard, segment.conventions, entry, entry + 1))
        return found.of_text[int(np.searchsorted(found.starts, start))]

    def texts(self, rows: Ragged) -> list[str]:
        """As `export` writes them."""
        return document_texts(Batch.of(rows), self.tokenizer, self.conventions.unpadded(), Counter())

    def text_lengths(self, ids: Array) -> Array:
        """The bytes that each id adds to its document's text."""
        is_text = is_in_text(Batch.of(Ragged.of_arrays([ids])), self.tokenizer, self.conventions.unpadded(), Counter())
        return np.asarray(self.tokenizer.table.lengths.take(ids, mode="clip") * is_text)


@frozen
class Documents:
    """Those of one part."""

    section: Section
    batch: Batch  # to write: a row that is one document has its padding and its fields
    bare: Batch  # a sequence for each, with its marks and without padding
    starts: Array  # in the segment
    base: int  # where the part starts
    kept: Array | None  # True for the tokens of the part that are no padding; None for all

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Array:
        return self.bare.rows.lengths

    @cached_property
    def between_marks(self) -> tuple[Array, Array]:
        """The starts and stops in `bare` without the marks at either end."""
        conventions, ids, offsets = self.section.conventions, self.bare.ids, self.bare.offsets
        marks = tuple(mark for mark in (conventions.bos, conventions.eos) if mark is not None)
        starts, stops = offsets[:-1], offsets[1:]
        for _ in range(_MOST_MARKS if len(ids) else 0):
            stops = stops - (are_among(ids.take(stops - 1, mode="clip"), marks) & (starts < stops))
            starts = starts + (are_among(ids.take(starts, mode="clip"), marks) & (starts < stops))
        return starts, stops

    def ids_as(self, dtype: Dtype) -> Array:
        """Those of `bare` in a type that holds them, so that equal documents have equal bytes."""
        return widened(self.bare.ids, dtype, self.section.conventions.sentinel)

    @property
    def trained(self) -> Array | None:
        """For the tokens of `bare`, where a column says so. No document's first token is ever predicted."""
        if not self.section.scheme.loss or not set(self.section.scheme.loss_columns) <= set(self.bare.columns):
            return None
        examples = Examples(self.bare, self.section.scheme.for_documents())
        found = (examples.trained if self.section.scheme.is_shifted else examples.counted).copy()
        found[self.bare.offsets[:-1][self.lengths > 0]] = False
        return found

    @property
    def other_ids(self) -> list[Ragged]:
        """A table's further columns of ids, as far as they were read."""
        fields = self.batch.fields
        names = [] if fields is None else roles.id_columns(lists.integer_lists(fields.schema))
        found = (lists.in_table(fields, name) for name in sorted(names))
        return [Ragged(rows.values.astype(np.int64), rows.offsets) for rows in found]

    @cached_property
    def _is_text(self) -> Array | None:
        """For the tokens of the part, padding included. None where it has no images."""
        return None if self.batch.modes is None else np.repeat(self.batch.modes == 0, self.batch.rows.lengths)

    @cached_property
    def of_text(self) -> Ragged:
        """Without images."""
        if (is_text := self._is_text) is None:
            return self.bare.rows
        return self.bare.rows.keep(is_text if self.kept is None else is_text[self.kept])

    def chunks(self) -> Iterator[tuple[int, Ragged]]:
        """`of_text`, a few documents at a time, with the number of the first."""
        rows = self.of_text
        return ((first, rows.between(first, stop)) for first, stop in batches_of(rows.offsets, _DECODED_TOKENS))

    def texts(self) -> Iterator[tuple[int, list[str]]]:
        return ((first, self.section.texts(rows)) for first, rows in self.chunks())

    def text(self, number: int) -> str:
        return self.section.texts(self.of_text.between(number, number + 1))[0]

    @cached_property
    def _positions(self) -> Array:
        """In the segment, of the tokens of `of_text`."""
        if (is_text := self._is_text) is None:
            is_text = np.ones(len(self.batch.ids if self.kept is None else self.kept), bool)
        return np.flatnonzero(is_text if self.kept is None else is_text & self.kept) + self.base

    def tokens(self, number: int) -> tuple[Array, Array]:
        """The ids that a document's text is decoded from, and where they lie in the segment."""
        return self.of_text[number], Ragged(self._positions, self.of_text.offsets)[number]
