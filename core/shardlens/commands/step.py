"""`step`."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

from shardlens import arguments as shared
from shardlens import tokenizers
from shardlens.commands import runs
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.members import Member
from shardlens.dataset.passes import no_progress
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import joined, phrase
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.training import diagnoses, tracing
from shardlens.training.batches import Reader, Step
from shardlens.training.order import Order
from shardlens.training.tracing import Occurrence

_ITERATIONS = re.compile(r"(\d{1,15})(?::(\d{1,15}))?")


@dataclass(frozen=True)
class Steps:
    iterations: tuple[int, ...]  # that were asked for, or that train on the text
    steps: tuple[Step, ...]  # none for a text
    occurrences: tuple[Occurrence, ...]  # of a text
    tokenizer: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]  # the notes on why the trainer may do otherwise


def _range(iterations: int | range | str) -> range:
    if isinstance(iterations, range):
        found = iterations
    elif match := _ITERATIONS.fullmatch(re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", str(iterations).strip())):
        found = range(int(match[1]), int(match[2] or int(match[1]) + 1))
    else:
        found = range(0)
    if not found or found.step != 1:
        raise ShardlensError(
            f"'{iterations}' names no iterations.", "Give one such as 120, or 120:123 for it and two more."
        )
    return found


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
    if stale := [(draw, *found) for draw, found in order.shelf.stale.items()]:
        message = diagnoses.stale_cache(order.plan.launch, stale).message
        warnings.append(f"{message} This is what it would read without that cache.")
    return warnings


@command("step", "train.sh 41230", "Finding the samples")
def step(
    configs: runs.Configs = (),
    iterations: Annotated[
        int | range | str | None, Option("As the trainer's log numbers them: one, a range, or 'N:M'.", flags=None)
    ] = None,
    tokenizer: runs.Tokenizer = None,
    *,
    find: Annotated[
        str | None,
        Option(
            "Give the iterations that train on this text.", label="Find a text", placeholder="Which iterations read it?"
        ),
    ] = None,
    settings: runs.Settings = (),
    arguments: runs.Arguments = (),
    workers: shared.Workers = None,
    progress: shared.Progress = no_progress,
) -> Steps:
    """Show the samples that a trainer reads at an iteration, or find the iterations that read a text."""
    if (iterations is None) == (find is None):
        raise ShardlensError(phrase("Give an iteration or {@find}, and not both."), "The first iteration is 1.")
    wanted = None if iterations is None else _range(iterations)
    order = Order.of(runs.plan_of(configs, arguments, settings, tokenizer))
    notes = list(order.plan.launch.notes)
    profile, decoder = _tokenizer(order, bool(tokenizer), notes)
    found = Steps((), (), (), decoder.name if decoder else None, (), ())
    if wanted:
        steps = tuple(Reader(order, profile, decoder).steps(wanted, progress))
        found = replace(found, iterations=tuple(wanted), steps=steps)
    elif decoder is None:
        raise ShardlensError("A text can't be found without the run's tokenizer.", joined(notes, " "))
    else:
        with passes.pool(workers) as pool:
            occurrences, unread = tracing.find(order, find or "", decoder, pool, progress)
        notes += unread
        found = replace(
            found, iterations=tuple(sorted({it.iteration for it in occurrences})), occurrences=tuple(occurrences)
        )
    warnings = _warnings(order)
    return replace(found, notes=tuple(dict.fromkeys([*warnings, *notes, *order.shelf.notes])), warnings=tuple(warnings))
