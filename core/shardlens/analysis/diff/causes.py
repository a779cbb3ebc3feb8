"""Causes of a difference that take another look at the documents. Each gives a line, or none."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from shardlens.analysis.diff.matching import Matching
from shardlens.analysis.diff.pair import NAMES, Pair
from shardlens.analysis.letters import Letters
from shardlens.wording import count


def may_agree(pair: Pair, found: Matching, seen_as: Callable[[str], bytes]) -> bool:
    """Whether the documents that only one side has may pair up by their text, and so be worth another pass."""
    if not pair.has_text or found.a.count != found.b.count:
        return False
    ours, theirs = (
        sorted(seen_as(it.text or "") for index in only.first if (it := pair.document(side, index)))
        for side, only in enumerate((found.a, found.b))
    )
    return found.a.count > len(ours) or ours == theirs


def cut(pair: Pair, found: Matching) -> Iterator[str]:
    traits, only = [it.traits for it in pair.prints(pair.lens)], (found.a.count, found.b.count)
    short = int(traits[1].longest < traits[0].longest)
    if traits[short].longest < traits[1 - short].longest and 1 < only[short] <= traits[short].at_longest:
        rest = pair.match(replace(pair.lens, cut=traits[short].longest_content))
        left = (rest.a.count, rest.b.count)
        if not left[short]:
            without = f", and without {count(left[1 - short], 'document')}" * bool(left[1 - short])
            yield f"{NAMES[short]} is {NAMES[1 - short]} cut at {traits[short].longest} tokens{without}."


def ending(pair: Pair, found: Matching, by_text: bool) -> Iterator[str]:
    """As where the last row was not full, and was dropped."""
    counts = [it.census.documents for it in pair.any_prints or ()]
    sides = [pair.document(side, found.first_difference) for side in (0, 1)]
    for short, (ours, theirs) in enumerate((sides, sides[::-1])):
        if not (ours and theirs and found.first_difference == counts[short] - 1):
            continue
        own, other = (
            (it.text or "").rstrip() if by_text else it.content.astype(np.int64).tobytes() for it in (ours, theirs)
        )
        if len(own) < len(other) and other[: len(own)] == own:
            after = counts[1 - short] - counts[short]
            lacks = f", and lacks the {count(after, 'document')} after it" * bool(after)
            yield f"{NAMES[short]} is {NAMES[1 - short]}, but ends within its last document{lacks}."


def lost_end(pair: Pair, found: Matching) -> Iterator[str]:
    """The same in another order, where it can't be told which document the piece is from."""
    for side, (own, prints) in enumerate(zip((found.a, found.b), pair.prints(pair.lens), strict=True)):
        if (
            pair.streamed[side]
            and own.first == (prints.census.documents - 1,)
            and own.count == 1 < prints.census.documents
        ):
            yield (
                f"All of {NAMES[side]}'s documents are in {NAMES[1 - side]} but its last, as where a short last "
                "row was dropped."
            )


def spelling(pair: Pair, found: Matching) -> Iterator[str]:
    is_worth_a_pass = may_agree(pair, found, lambda text: Letters.of([text]).codes.tobytes())
    if is_worth_a_pass and pair.match(replace(pair.lens, by="letters")).is_complete:
        yield "The texts differ only in letter case, accents, punctuation or spacing."
