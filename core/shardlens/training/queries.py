"""The two questions to a run's order, with the tokenizer that they need and the doubts that go with the answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardlens import tokenizers
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress
from shardlens.errors import ShardlensError
from shardlens.phrases import joined, phrase
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.training import diagnoses, tracing
from shardlens.training.assumptions import UNCERTAIN
from shardlens.training.batches import Reader
from shardlens.training.order import Order
from shardlens.training.plan import Plan
from shardlens.training.results import Occurrence, Step, Steps


def _tokenizer(order: Order, is_stated: bool, notes: list[str]) -> tuple[Profile | None, Tokenizer | None]:
    """The run's own, or else the one that the ids are from."""
    vocabulary, profile = order.plan.launch.vocabulary, None
    try:
        if profile := vocabulary.profile():
            return profile, profile.tokenizer or tokenizers.load(vocabulary.spec, latest=False)
    except ShardlensError as error:
        if is_stated:
            raise
        notes.append(error.message)
    largest = max(order.draws, key=lambda draw: draw.tokens).source.opened
    if identified := Member(largest, TokenizerSpec("")).profile:
        try:
            tokenizer = identified.tokenizer or tokenizers.load(identified.name, latest=False)
            notes.append(f"Using {identified.name}, identified from the ids.")
            return identified, tokenizer
        except ShardlensError as error:
            notes.append(error.message)
    notes.append(phrase("To read the ids as text, name a tokenizer with {@tokenizer}."))
    return profile or identified, None


def _warnings(order: Order) -> list[str]:
    faults = [found for found in diagnoses.of_setup(order.plan) if found.severity == "error"]
    warnings = [f"As it stands, the run fails: {found.message}" for found in faults]
    warnings += [joined([it.message, it.fix], " ") for it in order.plan.launch.findings if it.code == UNCERTAIN]
    if stale := [(draw, *found) for draw, found in order.shelf.stale.items()]:
        message = diagnoses.stale_cache(order.plan.launch, stale).message
        warnings.append(f"{message} This is what it would read without that cache.")
    return warnings


@dataclass(frozen=True)
class Query:
    order: Order
    profile: Profile | None
    tokenizer: Tokenizer | None
    notes: Sequence[str]  # on the tokenizer

    @staticmethod
    def of(plan: Plan, is_tokenizer_stated: bool) -> "Query":
        order, notes = Order.of(plan), list[str]()
        return Query(order, *_tokenizer(order, is_tokenizer_stated, notes), notes)

    def _answer(
        self, steps: Sequence[Step] = (), occurrences: Sequence[Occurrence] = (), more: Sequence[str] = ()
    ) -> Steps:
        iterations = sorted({step.iteration for step in steps} | {found.iteration for found in occurrences})
        warnings, name = _warnings(self.order), self.tokenizer.name if self.tokenizer else None
        notes = dict.fromkeys([*warnings, *self.order.plan.launch.notes, *self.notes, *more, *self.order.shelf.notes])
        return Steps(tuple(iterations), tuple(steps), tuple(occurrences), name, tuple(notes), tuple(warnings))

    def steps(self, iterations: range, progress: Progress) -> Steps:
        return self._answer(list(Reader(self.order, self.profile, self.tokenizer).steps(iterations, progress)))

    def tracing(self, text: str, pool: Pool, progress: Progress) -> Steps:
        if self.tokenizer is None:
            raise ShardlensError("A text can't be found without the run's tokenizer.", joined(self.notes, " "))
        return self._answer((), *tracing.find(self.order, text, self.tokenizer, pool, progress))
