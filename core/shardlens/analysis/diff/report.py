"""The relation of two datasets, with the documents that show it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from shardlens.analysis.diff import stored
from shardlens.analysis.diff.pair import Document, Pair
from shardlens.analysis.diff.relation import Outcome, outcome_of
from shardlens.analysis.diff.results import Diff, FirstDifference, Quoted, Side
from shardlens.analysis.excerpts import Excerpt, differing, excerpt
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.passes import Pool, Progress
from shardlens.phrases import phrase

_EXAMPLE_CHARACTERS = 200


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


def compared(datasets: Sequence[Dataset], pool: Pool, progress: Progress) -> Diff:
    with ExitStack() as files:
        pair = Pair((datasets[0].readers, datasets[1].readers), pool, progress, files)
        outcome = outcome_of(pair)
    a, b = (_side(dataset, side, pair, outcome) for side, dataset in enumerate(datasets))
    summary = " ".join(outcome.lines) or "The documents differ, in no systematic way that was looked for."
    only, notes = (outcome.matching.a.count, outcome.matching.b.count), tuple(_uncompared(datasets, outcome))
    return Diff(outcome.relation, summary, *only, _first_difference(pair, outcome), a, b, notes)
