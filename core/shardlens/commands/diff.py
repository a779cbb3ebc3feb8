"""`diff`."""

from dataclasses import replace
from typing import Annotated

from shardlens import arguments
from shardlens.analysis.diff.results import Diff, Quoted as Quoted
from shardlens.arguments import SHARD, as_list, as_name
from shardlens.checks.columns import left_unread
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.registry import command
from shardlens.commands.sources import open_all
from shardlens.dataset import others, passes
from shardlens.dataset.passes import no_progress
from shardlens.options import Option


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
    from shardlens.analysis.diff import report

    first = open_all(a, tokenizer, None, eos, column)
    datasets = [first, others.beside(first, as_list(b), as_name(other_tokenizer), eos, column)]
    with passes.pool(workers) as pool:
        found = report.compared(datasets, pool, progress)
    warnings = tuple(dict.fromkeys(line for it in datasets for line in warnings_on(it, None)))
    warnings += tuple(others.guesses(datasets[1], as_name(other_tokenizer)) if found.relation == "different" else ())
    notes = [*warnings, *found.notes, *(line for it in datasets for line in not_entered(it))]
    notes += [] if column else left_unread([shard for it in datasets for shard in it.shards])
    return replace(found, notes=tuple(dict.fromkeys(notes)), warnings=warnings)
