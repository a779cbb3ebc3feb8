"""Decide how two datasets are related."""

from collections.abc import Sequence
from dataclasses import field, replace

from shardlens.analysis.diff import causes, explanations, stored
from shardlens.analysis.diff.matching import Matching
from shardlens.analysis.diff.pair import NAMES, Pair
from shardlens.analysis.diff.results import Relation
from shardlens.dataset.corpus import Corpus
from shardlens.frozen import frozen
from shardlens.wording import count


@frozen
class Outcome:
    relation: Relation
    lines: Sequence[str]
    matching: Matching = field(default_factory=Matching)
    by_text: bool = False


def _by_text(pair: Pair) -> Outcome:
    if (found := pair.match(replace(pair.lens, by="text"))).is_complete:
        order = "the same order" if found.first_difference is None else "another order"
        return Outcome("same-text", [f"The documents have the same text in other tokens, in {order}."], found, True)
    lines = (
        [*explanations.of_subsets(found)]
        or [*causes.ending(pair, found, by_text=True)]
        or [*causes.spelling(pair, found)]
    )
    return Outcome("different", lines, found, True)


def _same_documents(found: Matching) -> Outcome:
    how = "in the same order, in other rows" if found.first_difference is None else "in another order"
    return Outcome("same-documents", [f"The documents have the same ids, {how}."], found)


def _is_mark_moved(pair: Pair, content: Matching) -> bool:
    """In a stream, the same mark may be taken to open each document or to close it, with an empty one to spare."""
    surplus = [pair.document(side, at) for side, it in enumerate((content.a, content.b)) for at in it.first]
    is_complete = content.a.count + content.b.count <= 1 and not any(it and len(it.content) for it in surplus)
    return (
        is_complete and any(pair.streamed) and explanations.is_mark_moved(*(it.traits for it in pair.prints(pair.lens)))
    )


def _of_one_stream(pair: Pair, found: Matching) -> Outcome:
    """The ids are the same, and the documents are not."""
    if any(pair.streamed):
        lost = f"{NAMES[pair.streamed.index(True)]} has only marks to divide it, which give other documents."
        return Outcome("same-ids", ["The ids are the same, in the same order.", lost])
    return Outcome("different", ["The ids are the same, in the same order, but make up other documents."], found)


def _by_ids(pair: Pair, as_stored: stored.Stored) -> Outcome:
    lens = pair.lens
    if (whole := pair.match(lens, "whole")).is_complete:
        if as_stored.same_rows and as_stored.same_loss is False:
            return Outcome("different", ["The ids are the same, but other padding or first tokens are trained."])
        return _same_documents(whole)
    if (found := pair.match(lens, "ids") if lens.with_loss else whole).is_complete:
        line = f"The ids are the same, but other tokens are trained in {count(whole.a.count, 'document')}."
        return Outcome("different", [line], whole)
    marks, content = explanations.of_marks(*(it.traits for it in pair.prints(lens))), pair.match(lens)
    if not lens.with_loss and _is_mark_moved(pair, content):
        return _same_documents(Matching(None if as_stored.same_ids else content.first_difference))
    if as_stored.same_ids and as_stored.same_loss is not False:
        return _of_one_stream(pair, found)
    if not all(pair.streamed) and stored.have_same_rows(*pair.members, pair.pool):
        return Outcome("same-documents", ["The rows are the same, in another order."])
    if content.is_complete:
        shown = replace(content, first_difference=found.first_difference) if marks else found
        return Outcome("different", marks or ["The documents differ only in their marks."], shown)
    found = content if marks else whole
    tried = (
        explanations.of_subsets(found),
        causes.ending(pair, found, False),
        causes.cut(pair, found),
        causes.lost_end(pair, found),
    )
    lines = next(filter(None, map(list, tried)), list[str]())
    if not lines and causes.may_agree(pair, content, str.encode) and (text := _by_text(pair)).relation == "same-text":
        return text
    return Outcome("different", [*marks, *(lines or causes.spelling(pair, content))], found)


def outcome_of(pair: Pair) -> Outcome:
    as_stored = stored.compare(*pair.members, pair.pool, pair.progress)
    same_rows = Outcome("same-ids", ["The ids are the same, row for row."])
    if as_stored.same_rows and (as_stored.same_loss or not all(map(stored.have_loss, pair.members))):
        return same_rows
    if pair.has_two_tokenizers and not as_stored.same_ids:
        pair.corpora = [Corpus.of(side, with_text=True) for side in pair.members]  # which must load, then
        return _by_text(pair)
    found = _by_ids(pair, as_stored)
    return same_rows if as_stored.same_rows and found.relation == "same-documents" else found
