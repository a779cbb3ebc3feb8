"""Decide how two datasets are related, and look for the one cause of a difference."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shardlens.analysis.diff import explanations, stored
from shardlens.analysis.diff.matching import Matching, match
from shardlens.analysis.diff.prints import Lens, Level, Prints
from shardlens.analysis.diff.results import Relation
from shardlens.analysis.letters import Letters
from shardlens.dataset.corpus import Corpus, common_dtype
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, stage
from shardlens.dataset.sections import Packing
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import spools
from shardlens.tokenizers.identification.ranking import same_text
from shardlens.wording import count

_NAMES = "AB"


class Document(NamedTuple):
    path: str
    number: int
    content: Array  # its ids without the marks
    text: str | None
    spelled: str  # with the marks; where no tokenizer is known, as numbers


@frozen
class Outcome:
    relation: Relation
    lines: Sequence[str]
    matching: Matching = field(default_factory=Matching)
    by_text: bool = False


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
    def _lens(self) -> Lens:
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

    def _match(self, lens: Lens, level: Level = "content") -> Matching:
        a, b = self.prints(lens)
        return match(a.hashes, b.hashes, level)

    def document(self, side: int, index: int | None) -> Document | None:
        census = (self.any_prints or self.prints(self._lens))[side].census
        if index is None or index >= census.documents:
            return None
        (documents, at), (shards, numbers) = census.read(index), census.named(np.array([index]))
        section, ids, (starts, stops) = documents.section, documents.bare.rows[at], documents.between_marks
        text, spelled = None, " ".join(map(str, ids.tolist()))
        if section.spec:
            text, spelled = documents.text(at), marked_text(ids, section.tokenizer, section.conventions.sentinel)
        path = self.corpora[side].shards[shards[0]].path
        return Document(path, int(numbers[0]), documents.bare.ids[starts[at] : stops[at]], text, spelled)

    def _may_agree(self, found: Matching, seen_as: Callable[[str], bytes]) -> bool:
        """Whether the documents that only one side has may pair up by their text, and so be worth another pass."""
        if not self.has_text or found.a.count != found.b.count:
            return False
        ours, theirs = (
            sorted(seen_as(it.text or "") for index in only.first if (it := self.document(side, index)))
            for side, only in enumerate((found.a, found.b))
        )
        return found.a.count > len(ours) or ours == theirs

    def _cut(self, found: Matching) -> Iterator[str]:
        traits, only = [it.traits for it in self.prints(self._lens)], (found.a.count, found.b.count)
        short = int(traits[1].longest < traits[0].longest)
        if traits[short].longest < traits[1 - short].longest and 1 < only[short] <= traits[short].at_longest:
            rest = self._match(replace(self._lens, cut=traits[short].longest_content))
            left = (rest.a.count, rest.b.count)
            if not left[short]:
                without = f", and without {count(left[1 - short], 'document')}" * bool(left[1 - short])
                yield f"{_NAMES[short]} is {_NAMES[1 - short]} cut at {traits[short].longest} tokens{without}."

    def _ending(self, found: Matching, by_text: bool) -> Iterator[str]:
        """As where the last row was not full, and was dropped."""
        counts = [it.census.documents for it in self.any_prints or ()]
        pair = [self.document(side, found.first_difference) for side in (0, 1)]
        for short, (ours, theirs) in enumerate((pair, pair[::-1])):
            if not (ours and theirs and found.first_difference == counts[short] - 1):
                continue
            own, other = (
                (it.text or "").rstrip() if by_text else it.content.astype(np.int64).tobytes() for it in (ours, theirs)
            )
            if len(own) < len(other) and other[: len(own)] == own:
                after = counts[1 - short] - counts[short]
                lacks = f", and lacks the {count(after, 'document')} after it" * bool(after)
                yield f"{_NAMES[short]} is {_NAMES[1 - short]}, but ends within its last document{lacks}."

    def _lost_end(self, found: Matching) -> Iterator[str]:
        """The same in another order, where it can't be told which document the piece is from."""
        for side, (own, prints) in enumerate(zip((found.a, found.b), self.prints(self._lens), strict=True)):
            if (
                self._streamed[side]
                and own.first == (prints.census.documents - 1,)
                and own.count == 1 < prints.census.documents
            ):
                yield (
                    f"All of {_NAMES[side]}'s documents are in {_NAMES[1 - side]} but its last, as where a short last "
                    "row was dropped."
                )

    def _spelling(self, found: Matching) -> Iterator[str]:
        may_agree = self._may_agree(found, lambda text: Letters.of([text]).codes.tobytes())
        if may_agree and self._match(replace(self._lens, by="letters")).is_complete:
            yield "The texts differ only in letter case, accents, punctuation or spacing."

    def _by_text(self) -> Outcome:
        if (found := self._match(replace(self._lens, by="text"))).is_complete:
            order = "the same order" if found.first_difference is None else "another order"
            return Outcome("same-text", [f"The documents have the same text in other tokens, in {order}."], found, True)
        lines = [*explanations.of_subsets(found)] or [*self._ending(found, by_text=True)] or [*self._spelling(found)]
        return Outcome("different", lines, found, True)

    def _same_documents(self, found: Matching) -> Outcome:
        how = "in the same order, in other rows" if found.first_difference is None else "in another order"
        return Outcome("same-documents", [f"The documents have the same ids, {how}."], found)

    @property
    def _streamed(self) -> list[bool]:
        """The sides in which only marks tell the documents apart."""
        return [all(it.packing is Packing.RUN_ON for it in corpus.sections) for corpus in self.corpora]

    def _is_mark_moved(self, content: Matching) -> bool:
        """In a stream, the same mark may be taken to open each document or to close it, with an empty one to spare."""
        surplus = [self.document(side, at) for side, it in enumerate((content.a, content.b)) for at in it.first]
        is_complete = content.a.count + content.b.count <= 1 and not any(it and len(it.content) for it in surplus)
        return (
            is_complete
            and any(self._streamed)
            and explanations.is_mark_moved(*(it.traits for it in self.prints(self._lens)))
        )

    def _of_one_stream(self, found: Matching) -> Outcome:
        """The ids are the same, and the documents are not."""
        if any(self._streamed):
            lost = f"{_NAMES[self._streamed.index(True)]} has only marks to divide it, which give other documents."
            return Outcome("same-ids", ["The ids are the same, in the same order.", lost])
        return Outcome("different", ["The ids are the same, in the same order, but make up other documents."], found)

    def _by_ids(self, as_stored: stored.Stored) -> Outcome:
        lens = self._lens
        if (whole := self._match(lens, "whole")).is_complete:
            if as_stored.same_rows and as_stored.same_loss is False:
                return Outcome("different", ["The ids are the same, but other padding or first tokens are trained."])
            return self._same_documents(whole)
        if (found := self._match(lens, "ids") if lens.with_loss else whole).is_complete:
            line = f"The ids are the same, but other tokens are trained in {count(whole.a.count, 'document')}."
            return Outcome("different", [line], whole)
        marks, content = explanations.of_marks(*(it.traits for it in self.prints(lens))), self._match(lens)
        if not lens.with_loss and self._is_mark_moved(content):
            return self._same_documents(Matching(None if as_stored.same_ids else content.first_difference))
        if as_stored.same_ids and as_stored.same_loss is not False:
            return self._of_one_stream(found)
        if not all(self._streamed) and stored.have_same_rows(*self.members, self.pool):
            return Outcome("same-documents", ["The rows are the same, in another order."])
        if content.is_complete:
            shown = replace(content, first_difference=found.first_difference) if marks else found
            return Outcome("different", marks or ["The documents differ only in their marks."], shown)
        found = content if marks else whole
        tried = (explanations.of_subsets(found), self._ending(found, False), self._cut(found), self._lost_end(found))
        causes = next(filter(None, map(list, tried)), list[str]())
        if not causes and self._may_agree(content, str.encode) and (text := self._by_text()).relation == "same-text":
            return text
        return Outcome("different", [*marks, *(causes or self._spelling(content))], found)

    def outcome(self) -> Outcome:
        as_stored = stored.compare(*self.members, self.pool, self.progress)
        same_rows = Outcome("same-ids", ["The ids are the same, row for row."])
        if as_stored.same_rows and (as_stored.same_loss or not all(map(stored.have_loss, self.members))):
            return same_rows
        if self.has_two_tokenizers and not as_stored.same_ids:
            self.corpora = [Corpus.of(side, with_text=True) for side in self.members]  # which must load, then
            return self._by_text()
        found = self._by_ids(as_stored)
        return same_rows if as_stored.same_rows and found.relation == "same-documents" else found
