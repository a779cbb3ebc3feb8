"""The two datasets of a diff, each read at most once through each lens."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shardlens.analysis.diff.matching import Matching, match
from shardlens.analysis.diff.prints import Lens, Level, Prints
from shardlens.dataset.corpus import Corpus, common_dtype
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, stage
from shardlens.dataset.sections import Packing
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array
from shardlens.storage import spools
from shardlens.tokenizers.identification.ranking import same_text

NAMES = "AB"


class Document(NamedTuple):
    path: str
    number: int
    content: Array  # its ids without the marks
    text: str | None
    spelled: str  # with the marks; where no tokenizer is known, as numbers


def _corpus(members: Sequence[Member]) -> Corpus:
    with suppress(ShardlensError):  # ids can be compared without a tokenizer
        return Corpus.of(members, with_text=True)
    return Corpus.of(members, with_text=False)


@dataclass
class Pair:
    members: tuple[Sequence[Member], Sequence[Member]]
    pool: Pool
    progress: Progress
    files: ExitStack  # that hold the documents' hashes
    _prints: dict[Lens, list[Prints]] = field(default_factory=dict)

    @cached_property
    def corpora(self) -> list[Corpus]:
        return list(map(_corpus, self.members))

    @property
    def has_text(self) -> bool:
        return all(section.spec for corpus in self.corpora for section in corpus.sections)

    @property
    def has_two_tokenizers(self) -> bool:
        known = [member.profile for side in self.members for member in side if member.profile]
        return any(not same_text(known[0], profile) for profile in known)

    @cached_property
    def lens(self) -> Lens:
        every = [member for side in self.members for member in side]
        with_loss = all(section.has_loss for corpus in self.corpora for section in corpus.sections)
        return Lens("ids", common_dtype([member.shard for member in every]), with_loss)

    def prints(self, lens: Lens) -> list[Prints]:
        if lens not in self._prints:
            self._prints[lens] = [
                Prints.of(corpus, lens, self.files.enter_context(spools.spool()), self.pool, stage(self.progress, n, 2))
                for n, corpus in enumerate(self.corpora)
            ]
        return self._prints[lens]

    @property
    def any_prints(self) -> list[Prints] | None:
        """For what every lens sees alike. None where no documents had to be read."""
        return next(iter(self._prints.values()), None)

    def match(self, lens: Lens, level: Level = "content") -> Matching:
        a, b = self.prints(lens)
        return match(a.hashes, b.hashes, level)

    def document(self, side: int, index: int | None) -> Document | None:
        census = (self.any_prints or self.prints(self.lens))[side].census
        if index is None or index >= census.documents:
            return None
        (documents, at), (shards, numbers) = census.read(index), census.named(np.array([index]))
        section, ids, (starts, stops) = documents.section, documents.bare.rows[at], documents.between_marks
        text, spelled = None, " ".join(map(str, ids.tolist()))
        if section.spec:
            text, spelled = documents.text(at), marked_text(ids, section.tokenizer, section.conventions.sentinel)
        path = self.corpora[side].shards[shards[0]].path
        return Document(path, int(numbers[0]), documents.bare.ids[starts[at] : stops[at]], text, spelled)

    @property
    def streamed(self) -> list[bool]:
        """The sides in which only marks tell the documents apart."""
        return [all(it.packing is Packing.RUN_ON for it in corpus.sections) for corpus in self.corpora]
