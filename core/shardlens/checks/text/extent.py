"""How much of the sample a fault touches, and whether that is the pipeline's doing or the odd bad page."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from shardlens import wording
from shardlens.checks.text.passages import UNKNOWN, Passage
from shardlens.frozen import frozen

_SHARE_OF_TEXT = 0.1  # crawls have a few percent of bad pages
_SHARE_OF_PASSAGES, _FEWEST_PASSAGES = 0.08, 3  # so that one long page does not decide
_GLANCED_AT = 160  # passages; that share escapes so many once in 600,000 times
_SHORTEST = 24  # characters; a role's name or a scrap at a window's edge shows nothing
_BEFORE, _QUOTED = 25, 70  # characters of an example


@frozen
class Sighting:
    passage: Passage
    place: int  # in its text
    kind: str = ""

    @property
    def example(self) -> str:
        start = max(self.place - _BEFORE, 0)
        return wording.one_line(self.passage.text[start : start + _QUOTED].replace(UNKNOWN, "⁇").strip())


def telling(passages: Sequence[Passage]) -> list[Passage]:
    return [passage for passage in passages if len(passage.text) >= _SHORTEST]


@frozen
class Extent:
    sightings: Sequence[Sighting]
    passages: int
    share: float  # of the text

    @staticmethod
    def of(
        sight: Callable[[Passage], Sighting | None], passages: Sequence[Passage], is_inflated: bool = False
    ) -> "Extent":
        """By bytes, as damaged text takes many more ids. Where it `is_inflated`, each character was a byte."""
        glance = random.Random(0).sample(passages, min(len(passages), _GLANCED_AT))
        if not any(map(sight, glance)):
            return Extent((), len(passages), 0.0)
        sightings = [*filter(None, map(sight, passages))]
        stored = sum(len(seen.passage.text.encode()) for seen in sightings)
        sound = sum(len(passage.text.encode()) for passage in passages) - stored
        damaged = sum(len(seen.passage.text) for seen in sightings) if is_inflated else stored
        return Extent(sightings, len(passages), damaged / max(damaged + sound, 1))

    @property
    def is_systematic(self) -> bool:
        fewest = max(_FEWEST_PASSAGES, _SHARE_OF_PASSAGES * self.passages)
        return self.share >= _SHARE_OF_TEXT and len(self.sightings) >= fewest

    @property
    def kind(self) -> str:
        kinds = [seen.kind for seen in self.sightings]
        return max(dict.fromkeys(kinds), key=kinds.count)

    @property
    def example(self) -> str:
        return next(seen.example for seen in self.sightings if seen.kind == self.kind)

    @property
    def amount(self) -> str:
        passages = wording.count(self.passages, "passage")
        return f"{len(self.sightings):,} of {passages} sampled ({self.share:.0%} of their text)"

    @property
    def evidence(self) -> dict[str, Any]:
        counts = {"passages": len(self.sightings), "passages_sampled": self.passages}
        return {"share": round(self.share, 4), **counts, "example": self.example}
