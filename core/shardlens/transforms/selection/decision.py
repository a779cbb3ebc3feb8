"""From the notes on all the parts, the fate of each document."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shardlens.analysis.overlap.tally import Tally
from shardlens.dataset.corpus import Census, Corpus
from shardlens.dataset.parts import Part
from shardlens.dataset.passes import Pool, Span
from shardlens.dataset.sections import Section
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import spools
from shardlens.storage.spools import records
from shardlens.transforms.selection.criteria import Criteria, Fate, Notes, random_keys

_FOR_SAMPLING = 0


@frozen
class NotedPart:
    section: Section
    part: Part
    file: Path


@dataclass
class Decision:
    fates: Array  # in a mapped file, a byte for each document
    spans: list[Span]  # the documents of each part
    sizes: list[int] = field(default_factory=list)  # of what each part keeps
    counts: Counter[str] = field(default_factory=Counter)

    def drop(self, which: Array, fate: Fate) -> None:
        """Those among some indexes that no earlier filter has dropped."""
        self.fates[which[self.fates[which] == Fate.KEPT]] = fate

    def kept(self, span: Span) -> Array:
        return np.asarray(np.flatnonzero(self.fates[slice(*span)] == Fate.KEPT))


class _Judge:
    def __init__(self, corpus: Corpus, parts: Sequence[NotedPart], criteria: Criteria, folder: Path) -> None:
        self._corpus, self._parts, self._criteria, self._folder = corpus, parts, criteria, folder
        self._census, spans, overlap = Census(), list[Span](), criteria.content.overlap
        self._tally = Tally(overlap) if overlap else None
        for it in parts:
            noted = Notes.load(it.file)
            spans.append(Span(self._census.add(it.section, it.part, noted.count), self._census.documents))
            if self._tally:
                self._tally.add(spans[-1].start, noted.hits)
        with tempfile.TemporaryFile(dir=folder) as file:
            self.decision = Decision(np.memmap(file, np.uint8, "w+", shape=self._census.documents + 1), spans)

    def _notes(self) -> Iterator[tuple[Span, Notes, Section]]:
        return (
            (span, Notes.load(it.file), it.section) for span, it in zip(self.decision.spans, self._parts, strict=True)
        )

    def by_content(self, pool: Pool) -> None:
        decision, criteria, total = self.decision, self._criteria, self._census.documents
        for span, noted, _ in self._notes() if criteria.runs_on and total > 1 else ():
            indexes = np.arange(*span)
            is_followed, is_preceded = (criteria.shuffle | (indexes != end) for end in (total - 1, 0))
            decision.drop(indexes[noted.unclosed & is_followed | noted.unopened & is_preceded], Fate.INCOMPLETE)
        if self._tally:
            shared = self._tally.shared(total)
            decision.drop(shared.pairs["document"], Fate.OVERLAP)
            decision.counts["boilerplate_runs"] = int(shared.is_boilerplate.sum())
        for span, noted, _ in self._notes() if criteria.content.regex else ():
            decision.drop(np.flatnonzero(noted.matching) + span.start, Fate.MATCHING)
        for indexes in criteria.listed.indexes(self._corpus, self._census, pool) if criteria.listed else ():
            decision.drop(indexes, Fate.LISTED)

    def drop_duplicates(self) -> None:
        with spools.sorter(self._folder) as sorter:
            for span, noted, _ in self._notes():
                keys, rests = noted.digests[kept := self.decision.kept(span)].T
                sorter.add(records(key=keys, rest=rests, index=kept + span.start))
            for chunk in sorter.chunks():
                is_repeat = (chunk["key"][1:] == chunk["key"][:-1]) & (chunk["rest"][1:] == chunk["rest"][:-1])
                self.decision.drop(chunk["index"][1:][is_repeat], Fate.DUPLICATE)

    def by_length(self) -> None:
        low, high = self._criteria.min_length, self._criteria.max_length
        for span, noted, _ in self._notes():
            self.decision.drop(np.flatnonzero(noted.lengths < (low or 0)) + span.start, Fate.TOO_SHORT)
            self.decision.drop(np.flatnonzero(noted.lengths > (high or np.inf)) + span.start, Fate.TOO_LONG)

    def sample(self) -> None:
        """Each path's documents are taken in a random order, up to the one that fills its quota."""
        room = dict(self._criteria.quotas)
        with spools.sorter(self._folder) as sorter:
            for span, noted, section in self._notes():
                indexes = (kept := self.decision.kept(span)) + span.start
                keys = random_keys(indexes, self._criteria.seed, _FOR_SAMPLING)
                paths = np.full(len(kept), list(room).index(section.origin), np.int32)
                sorter.add(records(key=keys, index=indexes, length=noted.lengths[kept].astype(np.int32), path=paths))
            for chunk in sorter.chunks():
                for number, origin in enumerate(room):
                    own = chunk[chunk["path"] == number]
                    is_taken = np.cumsum(own["length"]) - own["length"] < room[origin]
                    self.decision.drop(own["index"][~is_taken], Fate.NOT_SAMPLED)
                    room[origin] -= int(own["length"][is_taken].sum())
        self.decision.counts["tokens_short_of_the_sample"] = sum(max(left, 0) for left in room.values())

    def count(self) -> None:
        decision = self.decision
        for span, noted, _ in self._notes():
            fates = decision.fates[slice(*span)]
            documents, tokens = (np.bincount(fates, weights, len(Fate)) for weights in (None, noted.lengths))
            decision.sizes.append(int(noted.sizes[fates == Fate.KEPT].sum()))
            decision.counts.update(source_documents=len(fates), source_tokens=int(noted.lengths.sum()))
            for fate in Fate:
                name = "kept" if fate is Fate.KEPT else f"dropped_{fate.name.lower()}"
                decision.counts.update({name: int(documents[fate]), f"{name}_tokens": int(tokens[fate])})


def decide(corpus: Corpus, parts: Sequence[NotedPart], criteria: Criteria, folder: Path, pool: Pool) -> Decision:
    judge = _Judge(corpus, parts, criteria, folder)
    judge.by_content(pool)
    if criteria.content.compared_as is not None:
        judge.drop_duplicates()
    if criteria.min_length or criteria.max_length:
        judge.by_length()
    if criteria.quotas:
        judge.sample()
    judge.count()
    return judge.decision
