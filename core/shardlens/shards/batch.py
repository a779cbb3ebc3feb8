"""Some ids with its boundaries: what is read from a shard, and what is written to one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged, offsets_of, positions_of


@frozen
class Batch:
    ids: Array
    ends: Array  # of sequences, in tokens; ids past the last one run on into the next batch
    documents: Array  # where documents end, in sequences
    columns: Mapping[str, Array] = field(default_factory=dict)  # per token, beside the ids
    modes: Array | None = None  # per sequence
    fields: Any = None  # an Arrow table with a row for each sequence
    text: bytes = b""  # for a text file written beside, or instead of, the ids
    counts: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(rows: Ragged) -> "Batch":
        """Each row a sequence and a document."""
        return Batch(rows.values, rows.offsets[1:], np.arange(1, len(rows) + 1))

    @property
    def rows(self) -> Ragged:
        return Ragged(self.ids, self.offsets)

    @property
    def offsets(self) -> Array:
        """Where each sequence starts in `ids`, and where the last one ends."""
        return np.append(0, self.ends)

    @property
    def is_open(self) -> bool:
        return len(self.ids) > (self.ends[-1] if len(self.ends) else 0)

    @property
    def document_ends(self) -> Array:
        """In tokens."""
        return np.asarray(self.offsets[self.documents])

    def as_documents(self) -> "Batch":
        """With the sequences of each document joined."""
        documents = np.arange(1, len(self.documents) + 1)
        return replace(self, ends=self.document_ends, documents=documents, modes=None, fields=None)

    def _taken(self, tokens: Array | slice, sequences: Array | slice, ends: Array, documents: Array) -> "Batch":
        return replace(
            self,
            ids=self.ids[tokens],
            ends=ends,
            documents=documents,
            columns={name: values[tokens] for name, values in self.columns.items()},
            modes=None if self.modes is None else self.modes[sequences],
            fields=None if self.fields is None else self.fields.take(np.arange(len(self.ends))[sequences]),
        )

    def between(self, start: Sequence[int], stop: Sequence[int]) -> "Batch":
        """Each is a number of documents, of sequences and of tokens."""
        documents, sequences, tokens = map(slice, start, stop)
        ends, document_ends = self.ends[sequences] - tokens.start, self.documents[documents] - sequences.start
        return self._taken(tokens, sequences, ends, document_ends)

    def split(self, documents: int, tokens: int) -> tuple["Batch", "Batch"]:
        """In two after so many documents, which end `tokens` in."""
        cut = documents, int(self.documents[documents - 1]) if documents else 0, tokens
        return self.between((0, 0, 0), cut), self.between(cut, (len(self.documents), len(self.ends), len(self.ids)))

    def keep_sequences(self, keep: Array, keep_empty_documents: bool = True) -> "Batch":
        """A document that loses all its sequences goes too."""
        lengths = self.rows.lengths[keep]
        documents = offsets_of(keep)[self.documents]
        was_empty = (np.diff(self.documents, prepend=0) == 0) & keep_empty_documents
        documents = documents[(np.diff(documents, prepend=0) > 0) | was_empty]
        return self._taken(positions_of(self.offsets[:-1][keep], lengths), keep, offsets_of(lengths)[1:], documents)

    def keep_tokens(self, keep: Array) -> "Batch":
        ends = self.ends - np.searchsorted(np.flatnonzero(~keep), self.ends)
        return self._taken(keep, slice(None), ends, self.documents)
