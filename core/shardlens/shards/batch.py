"""A stretch of ids with its boundaries: what is read from a shard, and what is written to one."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from shardlens.shards.ragged import Array, Ragged, offsets_of, positions_of


@dataclass(frozen=True)
class Batch:
    ids: Array
    ends: Array  # of sequences, in tokens; ids past the last one run on into the next batch
    documents: Array  # where documents end, in sequences
    labels: Array | None = None  # per token; -100 where it is masked
    modes: Array | None = None  # per sequence
    text: bytes = b""  # for a text file written beside, or instead of, the ids
    counts: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def of(rows: Ragged) -> "Batch":
        """Each row a sequence and a document."""
        return Batch(rows.values, rows.offsets[1:], np.arange(1, len(rows) + 1))

    @property
    def rows(self) -> Ragged:
        return Ragged(self.ids, np.append(0, self.ends))

    @property
    def is_open(self) -> bool:
        return len(self.ids) > (self.ends[-1] if len(self.ends) else 0)

    @property
    def document_ends(self) -> Array:
        """In tokens."""
        return np.asarray(np.append(0, self.ends)[self.documents])

    def as_documents(self) -> "Batch":
        """With the sequences of each document joined."""
        return replace(self, ends=self.document_ends, documents=np.arange(1, len(self.documents) + 1), modes=None)

    def split(self, documents: int, tokens: int) -> tuple["Batch", "Batch"]:
        """In two after so many documents, which end `tokens` in."""
        sequences = int(self.documents[documents - 1]) if documents else 0
        labels = (None, None) if self.labels is None else (self.labels[:tokens], self.labels[tokens:])
        modes = (None, None) if self.modes is None else (self.modes[:sequences], self.modes[sequences:])
        rest = (self.ids[tokens:], self.ends[sequences:] - tokens, self.documents[documents:] - sequences)
        return (
            Batch(self.ids[:tokens], self.ends[:sequences], self.documents[:documents], labels[0], modes[0]),
            Batch(*rest, labels[1], modes[1]),
        )

    def keep_sequences(self, keep: Array, keep_empty_documents: bool = True) -> "Batch":
        """A document that loses all its sequences goes too."""
        rows = self.rows
        places = positions_of(rows.offsets[:-1][keep], rows.lengths[keep])
        documents = offsets_of(keep)[self.documents]
        was_empty = (np.diff(self.documents, prepend=0) == 0) & keep_empty_documents
        return replace(
            self,
            ids=self.ids[places],
            ends=offsets_of(rows.lengths[keep])[1:],
            documents=documents[(np.diff(documents, prepend=0) > 0) | was_empty],
            labels=None if self.labels is None else self.labels[places],
            modes=None if self.modes is None else self.modes[keep],
        )

    def keep_tokens(self, keep: Array) -> "Batch":
        rows = self.rows.keep(keep)
        labels = None if self.labels is None else self.labels[keep]
        return replace(self, ids=rows.values, ends=rows.offsets[1:], labels=labels)
