"""A systematic difference in one line. Each is said only of what was counted over all the documents."""

from collections import Counter
from collections.abc import Iterator

from shardlens.analysis.diff.matching import Matching
from shardlens.analysis.diff.prints import Marks, Traits
from shardlens.wording import count

_USUAL = 0.9  # of the documents; or all but one, as at the end of a stream


def _usual(seen: Counter[Marks]) -> tuple[Marks, str] | None:
    """With the words for how many documents have them."""
    marks, documents = (seen.most_common(1) or [(Marks(0, 0), 0)])[0]
    if 2 * documents <= seen.total() or documents < min(_USUAL * seen.total(), seen.total() - 1):
        return None
    return marks, "each document" if documents == seen.total() else "nearly every document"


def _of_one_end(a: Counter[Marks], b: Counter[Marks], name: str, where: str) -> str | None:
    ours, theirs = _usual(a), _usual(b)
    if not (ours and theirs) or ours[0] == theirs[0]:
        return None
    (fewer, _), other, (more, which), side = (
        (ours, "A", theirs, "B") if theirs[0].times >= ours[0].times else (theirs, "B", ours, "A")
    )
    if not fewer.times:
        return f"{side} has {name} {where} {which} (id {more.id}), and {other} has none."
    if fewer.id != more.id:
        return f"{side} has id {more.id} {where} {which}, where {other} has id {fewer.id}."
    return f"{side} has one more of {name} {where} {which} (id {more.id})." if more.times == fewer.times + 1 else None


def of_marks(a: Traits, b: Traits) -> list[str]:
    ends = [(a.openings, b.openings, "BOS", "before"), (a.endings, b.endings, "the end mark", "after")]
    return [line for end in ends if (line := _of_one_end(*end))]


def is_mark_moved(a: Traits, b: Traits) -> bool:
    """Whether one side has after its documents just what the other has before them."""
    ours, theirs = ([it and it[0] for it in map(_usual, (side.openings, side.endings))] for side in (a, b))
    return ours[0] != ours[1] and Marks(0, 0) in ours and None not in ours and ours == theirs[::-1]


def of_subsets(found: Matching) -> Iterator[str]:
    for whole, part, more, fewer in (("A", "B", found.a, found.b), ("B", "A", found.b, found.a)):
        if more.count and not fewer.count:
            lost = count(more.count, "repeat" if more.repeats == more.count else "document")
            yield f"{part} is {whole} without {lost}, order aside."
