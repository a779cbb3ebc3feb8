"""What is noted of each document of one side, by one way of looking at it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from shardlens.analysis import fingerprints
from shardlens.analysis.letters import Letters
from shardlens.dataset.corpus import Census, Corpus
from shardlens.dataset.passes import Pool, Progress
from shardlens.dataset.sections import Documents
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import Dtype
from shardlens.storage.spools import Spool, records

Level = Literal["content", "ids", "whole"]  # without the marks; with them; and with what is trained


class Marks(NamedTuple):
    """At one end of a document."""

    id: int
    times: int


@dataclass
class Traits:
    """Counts add up."""

    openings: Counter[Marks] = field(default_factory=Counter)
    endings: Counter[Marks] = field(default_factory=Counter)
    longest: int = 0
    at_longest: int = 0  # documents
    longest_content: int = 0

    def absorb(self, other: "Traits") -> None:
        longest = max(self.longest, other.longest)
        self.at_longest = sum(it.at_longest for it in (self, other) if it.longest == longest)
        self.longest, self.longest_content = longest, max(self.longest_content, other.longest_content)
        self.openings += other.openings
        self.endings += other.endings


def _marks(ids: Array, times: Array) -> Counter[Marks]:
    keys, counts = np.unique(np.where(times > 0, ids.astype(np.int64) << 2 | times, 0), return_counts=True)
    return Counter({Marks(key >> 2, key & 3): count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)})


def _traits(documents: Documents) -> Traits:
    (starts, stops), rows, lengths = documents.between_marks, documents.bare.rows, documents.lengths
    firsts, ends = rows.offsets[:-1][stops > starts], rows.offsets[1:][stops > starts]
    return Traits(
        _marks(rows.values[firsts], starts[stops > starts] - firsts),
        _marks(rows.values[ends - 1], ends - stops[stops > starts]),
        longest := int(lengths.max(initial=0)),
        int(np.sum(lengths == longest)),
        int(np.max(stops - starts, initial=0)),
    )


@frozen
class Lens:
    """What of a document is hashed."""

    by: Literal["ids", "text", "letters"]
    dtype: Dtype
    with_loss: bool = False
    cut: int | None = None  # of the content, so many ids are looked at

    def _of_text(self, texts: list[str]) -> Array:
        is_plain = self.by == "text"
        return fingerprints.short(map(str.encode, texts) if is_plain else fingerprints.rows_of(Letters.of(texts).rows))

    def __call__(self, documents: Documents) -> tuple[Array, Traits]:
        if self.by != "ids":
            hashes = np.concatenate([np.zeros(0, np.uint64), *(self._of_text(it) for _, it in documents.texts())])
            return records(content=hashes, ids=hashes, whole=hashes), _traits(documents)
        ids, (starts, stops), offsets = documents.ids_as(self.dtype), documents.between_marks, documents.bare.offsets
        stops = stops if self.cut is None else np.minimum(stops, starts + self.cut)
        whole = of_ids = fingerprints.short(fingerprints.rows_of(Ragged(ids, offsets)))
        if self.with_loss and (trained := documents.trained) is not None:
            whole = fingerprints.combined(of_ids, fingerprints.short(fingerprints.rows_of(Ragged(trained, offsets))))
        content = fingerprints.short(fingerprints.slices(ids, starts, stops))
        return records(content=content, ids=of_ids, whole=whole), _traits(documents)


@frozen
class Prints:
    """The fingerprints of one side's documents."""

    hashes: Spool  # a record of each level for each document
    traits: Traits
    census: Census

    @staticmethod
    def of(corpus: Corpus, lens: Lens, hashes: Spool, pool: Pool, progress: Progress) -> "Prints":
        found = Prints(hashes, Traits(), Census())
        for _, (some, traits) in corpus.each(lens, pool, found.census, progress):
            hashes.add(some)
            found.traits.absorb(traits)
        return found
