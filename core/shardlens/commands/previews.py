"""What a job will do, before it starts."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from shardlens.commands.registry import one_command
from shardlens.commands.writing import job_command
from shardlens.dataset import passes
from shardlens.dataset.decoding import Token, tokens_of
from shardlens.dataset.padding import SHORTEST_RUN
from shardlens.dataset.passes import Progress, no_progress
from shardlens.jobs import forecasts, sites
from shardlens.jobs.requests import Request
from shardlens.jobs.results import JobResult
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, sentinel_of
from shardlens.transforms.plan import Plan

_SAMPLES, _TOKENS = 3, 300  # as many as fit side by side on a screen
_INDEX_BYTES = 12  # for each sequence: its length and its offset


@dataclass(frozen=True)
class Preview:
    forecast: JobResult
    is_exact: bool  # if not, one `in_full` may differ
    estimated_bytes: int | None
    before: tuple[Token, ...]  # the first document of a retokenization's source
    after: tuple[tuple[Token, ...], ...]  # the first documents to be written


def _first_batch(plan: Plan) -> tuple[int, Batch | None]:
    for task in plan.outputs[0].tasks():
        for part in task.parts(plan.outputs[0].part_size):
            if len((batch := task.work(part)).ids) or batch.text:
                return part.size, batch
    return 0, None


def _without_padding(row: Array) -> Array:
    """One id stays of a run at either end, since the pad may be the mark too."""
    changes = np.flatnonzero(row[1:] != row[:-1])
    if not len(changes):
        return row
    first, stop = int(changes[0]), int(changes[-1]) + 2
    return row[first * (first >= SHORTEST_RUN) : stop if len(row) - stop >= SHORTEST_RUN else None]


def _bytes_of(batch: Batch, dtype: Dtype) -> int:
    beside = sum(values.nbytes for values in batch.columns.values()) + (batch.fields.nbytes if batch.fields else 0)
    return len(batch.ids) * dtype.itemsize + _INDEX_BYTES * len(batch.ends) + len(batch.text) + int(beside)


def _first_document(plan: Plan) -> tuple[Token, ...]:
    part = next(iter(next(iter(plan.outputs[0].tasks())).parts(plan.outputs[0].part_size)))
    rows = part.located()[1].rows
    if not len(rows):
        return ()
    return tuple(tokens_of(_without_padding(rows[0])[:_TOKENS], plan.tokenizers[0], part.conventions.sentinel))


@one_command()
def preview(request: Request, in_full: bool = False, progress: Progress = no_progress) -> Preview:
    """Raises what the job would, as far as its plan and the first part can tell. `in_full` checks every byte."""
    command = job_command(request.command)
    with passes.pool(request.workers) as pool:
        plan = command.plan(request, replace(pool, planning=passes.stage(progress, 0, 2)), quick=not in_full)
        found = sites.survey(plan, request)
        sites.require_allowed(found)
        forecast = forecasts.forecast(plan, found, pool, passes.stage(progress, 1, 2))
    share, batch = _first_batch(plan)
    if batch is None:
        return Preview(forecast, plan.is_exact, None, (), ())
    dtype, total = plan.outputs[0].dtype, sum(output.size for output in plan.outputs)
    written = _bytes_of(batch, dtype)
    before = _first_document(plan) if len(plan.tokenizers) == 2 else ()
    shown = [_without_padding(row) if before else row for row in islice(batch.rows, _SAMPLES) if plan.tokenizers]
    after = tuple(tuple(tokens_of(row[:_TOKENS], plan.tokenizers[-1], sentinel_of(dtype))) for row in shown)
    is_counted = forecast.outputs[0].tokens is not None  # then an estimate could only contradict it
    return Preview(
        forecast, plan.is_exact, written * total // share if share and not is_counted else None, before, after
    )
