"""`diff`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated

from shardlens import arguments
from shardlens.analysis.diff import stored
from shardlens.analysis.diff.relation import Document, Outcome, Pair, Relation
from shardlens.analysis.excerpts import Excerpt, differing, excerpt
from shardlens.arguments import SHARD, as_list, as_name
from shardlens.checks.columns import left_unread
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all
from shardlens.dataset import others, passes
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.passes import no_progress
from shardlens.options import Option
from shardlens.phrases import phrase

_EXAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Quoted:
    path: str
    document: int  # in that shard
    text: str
    parts: Excerpt = unlisted()  # before, at and after the difference


@dataclass(frozen=True)
class FirstDifference:
    document: int  # counted through all the shards
    a: Quoted | None  # None where that side has ended
    b: Quoted | None


@dataclass(frozen=True)
class Side:
    path: str
    tokenizer: str | None
    sequences: int
    documents: int | None  # None where they did not have to be counted
    tokens: int
    examples: tuple[Quoted, ...]  # of the documents that only it has


@dataclass(frozen=True)
class Diff:
    relation: Relation
    summary: str  # with any systematic difference
    only_a: int
    only_b: int
    first_difference: FirstDifference | None
    a: Side
    b: Side
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # the notes that put the result in doubt


def _text(document: Document | None, by_text: bool) -> str:
    return "" if document is None else document.text or "" if by_text else document.spelled


def _quoted(document: Document, parts: Excerpt) -> Quoted:
    return Quoted(document.path, document.number, "".join(parts), parts)


def _first_difference(pair: Pair, outcome: Outcome) -> FirstDifference | None:
    if (index := outcome.matching.first_difference) is None or outcome.relation != "different":
        return None
    documents = [pair.document(side, index) for side in (0, 1)]
    parts = differing(*(_text(it, outcome.by_text) for it in documents))
    return FirstDifference(index, *(it and _quoted(it, own) for it, own in zip(documents, parts, strict=True)))


def _side(dataset: Dataset, side: int, pair: Pair, outcome: Outcome) -> Side:
    only, prints = (outcome.matching.a, outcome.matching.b)[side], pair.any_prints
    examples = filter(None, (pair.document(side, index) for index in only.first))
    return Side(
        str(dataset),
        next((member.profile.name for member in dataset.readers if member.profile), None),
        sum(shard.boundaries.count for shard in dataset.shards),
        prints[side].census.documents if prints else None,
        sum(shard.readable_tokens for shard in dataset.shards),
        tuple(_quoted(it, excerpt(_text(it, outcome.by_text), 0, 0, _EXAMPLE_CHARACTERS)) for it in examples),
    )


def _uncompared(datasets: Sequence[Dataset], outcome: Outcome) -> Iterator[str]:
    labelled = [name for name, it in zip("AB", datasets, strict=True) if stored.have_loss(it.members)]
    if len(labelled) == 1:
        yield f"Only {labelled[0]} says which tokens are trained."
    elif labelled and outcome.by_text:
        yield "Which tokens are trained was not compared, since the tokens differ."
    unknown = (it for it in datasets if any(member.profile is None for member in it.readers))
    for dataset in unknown if outcome.relation == "different" else ():
        yield f"No known tokenizer fits {dataset}, so only ids were compared. " + phrase(
            "If the two have different ones, name A's with {@tokenizer} and B's with {@other_tokenizer}."
        )


@command("diff", "old/ new/", "Comparing")
def diff(
    a: Annotated[arguments.Paths, SHARD, Option(metavar="A", label="A")],
    b: Annotated[arguments.Paths, SHARD, Option("The one to compare it with.", metavar="B", label="B", url="other")],
    tokenizer: Annotated[arguments.Tokenizer, Option("A's tokenizer; also B's, if that is not identified.")] = None,
    *,
    other_tokenizer: Annotated[
        arguments.OtherTokenizer, Option("B's tokenizer.", label="B's tokenizer", advanced=False)
    ] = None,
    eos: Annotated[arguments.Eos, Option("The end mark of both, as an id or a spelling.")] = None,
    column: arguments.Column = None,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Diff:
    """Say how two datasets differ, whatever their layouts, dtypes and tokenizers."""
    first = open_all(a, tokenizer, None, eos, column)
    datasets = [first, others.beside(first, as_list(b), as_name(other_tokenizer), eos, column)]
    with passes.pool(workers) as pool, ExitStack() as files:
        pair = Pair((first.readers, datasets[1].readers), pool, progress, files)
        outcome = pair.outcome()
    found, sides = outcome.matching, [_side(it, side, pair, outcome) for side, it in enumerate(datasets)]
    warnings = tuple(dict.fromkeys(line for it in datasets for line in warnings_on(it, None)))
    warnings += tuple(others.guesses(datasets[1], as_name(other_tokenizer)) if outcome.relation == "different" else ())
    notes = [*warnings, *_uncompared(datasets, outcome), *(line for it in datasets for line in not_entered(it))]
    notes += [] if column else left_unread([shard for it in datasets for shard in it.shards])
    return Diff(
        outcome.relation,
        " ".join(outcome.lines) or "The documents differ, in no systematic way that was looked for.",
        found.a.count,
        found.b.count,
        _first_difference(pair, outcome),
        sides[0],
        sides[1],
        tuple(dict.fromkeys(notes)),
        warnings,
    )
