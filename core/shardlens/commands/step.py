"""`step`."""

import re
from typing import Annotated

from shardlens import arguments as shared
from shardlens.commands import runs
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.passes import no_progress
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.training.results import Steps

_ITERATIONS = re.compile(r"(\d{1,15})(?::(\d{1,15}))?")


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
        raise ShardlensError(phrase("Give either an iteration or {@find}."), "The first iteration is 1.")
    wanted = None if iterations is None else _range(iterations)
    plan = runs.plan_of(configs, arguments, settings, tokenizer)

    from shardlens.training.queries import Query

    query = Query.of(plan, is_tokenizer_stated=bool(tokenizer))
    if wanted:
        return query.steps(wanted, progress)
    with passes.pool(workers) as pool:
        return query.tracing(find or "", pool, progress)
