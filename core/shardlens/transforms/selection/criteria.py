"""What the user asks of the documents, and what a worker notes of each to decide by."""

import io
from enum import IntEnum
from pathlib import Path

import numpy as np

from shardlens.analysis import fingerprints
from shardlens.analysis.overlap.tally import Search
from shardlens.analysis.patterns import Regex
from shardlens.dataset.corpus import Count, Head
from shardlens.dataset.document_lists import DocumentList
from shardlens.dataset.parts import Part
from shardlens.dataset.sections import Documents, Packing, Section
from shardlens.dataset.tuning.examples import AFTER_MARK
from shardlens.frozen import frozen
from shardlens.shards.ragged import GOLDEN_RATIO, Array, Ragged
from shardlens.shards.shard import Dtype
from shardlens.storage.writing import files

_NOTHING = np.zeros(0, bool)


class Fate(IntEnum):
    """A document meets the filters in this order. Manifests have these names."""

    KEPT = 0
    INCOMPLETE = 1
    OVERLAP = 2
    MATCHING = 3
    LISTED = 4
    DUPLICATE = 5
    TOO_SHORT = 6
    TOO_LONG = 7
    NOT_SAMPLED = 8


@frozen
class Notes:
    """Of the documents of one part."""

    heads: Array
    lengths: Array
    sizes: Array  # in tokens as they are written, so with any padding
    unopened: Array  # True for a piece whose document began before the stream did
    unclosed: Array
    matching: Array
    digests: Array
    hits: Array

    @property
    def count(self) -> Count:
        return Count(len(self.lengths), [Head(*head) for head in self.heads.tolist()])

    def save(self, path: Path) -> None:
        np.savez(content := io.BytesIO(), allow_pickle=False, **vars(self))
        files.replace_with(path, content.getvalue())

    @staticmethod
    def load(path: Path) -> "Notes":
        with np.load(path, allow_pickle=False) as stored:
            return Notes(**stored)


def _digests(documents: Documents, dtype: Dtype) -> Array:
    """Two examples are the same only if they train the same tokens, and agree in their other columns of ids."""
    offsets, trained = documents.bare.offsets, documents.trained
    columns = [Ragged(documents.ids_as(dtype), offsets), *([] if trained is None else [Ragged(trained, offsets)])]
    first, *more = (fingerprints.long(fingerprints.rows_of(rows)) for rows in (*columns, *documents.other_ids))
    for digests in more:
        first = fingerprints.combined(first, digests)
    return first


def _unmarked(documents: Documents) -> tuple[Array, Array]:
    conventions, rows, none = documents.section.conventions, documents.bare.rows, np.zeros(len(documents), bool)
    if documents.section.packing is not Packing.RUN_ON or conventions.separator is None:
        return none, none
    if conventions.opening:  # a template may put a line end after the mark
        lasts = rows.values.take(rows.offsets[1:, None] - np.arange(1, AFTER_MARK + 2), mode="clip")
        unopened = ~np.isin(rows.offsets[:-1], conventions.cuts_in(rows.values))
        return unopened, ~np.any(lasts == conventions.separator, axis=1)
    if conventions.separator_leads:
        return rows.values[rows.offsets[:-1]] != conventions.separator, none
    return none, rows.values[rows.offsets[1:] - 1] != conventions.separator


@frozen
class ContentFilters:
    """The part of the criteria that goes to the workers."""

    overlap: Search | None = None
    regex: Regex | None = None
    compared_as: Dtype | None = None  # to find duplicates

    def notes_on(self, section: Section, part: Part) -> Notes:
        documents = section.read(part)
        return Notes(
            np.array(Count.of(documents).heads, np.int64).reshape(-1, 3),
            documents.lengths,
            np.diff(documents.batch.document_ends, prepend=0),
            *_unmarked(documents),
            self.regex.matching(documents) if self.regex else _NOTHING,
            _NOTHING if self.compared_as is None else _digests(documents, self.compared_as),
            self.overlap.hits(documents) if self.overlap else _NOTHING,
        )


@frozen
class Criteria:
    content: ContentFilters
    listed: DocumentList | None
    min_length: int | None
    max_length: int | None
    quotas: dict[int | None, int]  # the tokens to sample from each path of a blend, or from all
    shuffle: bool
    seed: int
    runs_on: bool  # only marks will divide the output, so a piece without its mark would join another document


def random_keys(indexes: Array, seed: int, purpose: int) -> Array:
    """64 bits for each document that depend on nothing else, so on no part or worker. This is SplitMix64."""
    start = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    keys = indexes.astype(np.uint64) * GOLDEN_RATIO + start
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(keys ^ keys >> np.uint64(31))
