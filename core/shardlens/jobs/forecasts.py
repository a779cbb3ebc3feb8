"""What a run would do, for a dry run and a preview. Nothing is written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shardlens.dataset.passes import Pool, Progress
from shardlens.jobs import occupants
from shardlens.jobs.results import JobResult, Written
from shardlens.jobs.sites import Site, planned
from shardlens.transforms.plan import Output, Plan, Task


def _sizes(task: Task, part: Any) -> tuple[int, int, int, Counter[str]]:
    batch = task.work(part)
    return part.size, len(batch.ends), len(batch.ids), batch.counts


def _rehearsed(output: Output, counts: Counter[str], pool: Pool, progress: Progress) -> Written:
    """Where the work decides how much is kept, it is done, and its result is only counted."""
    if output.preparation:
        counts.update(output.preparation.rehearse(pool, progress))
    if output.share_kept is None:
        return planned(output)
    done = sequences = tokens = 0
    work = (partial(_sizes, task, part) for task in output.tasks() for part in task.parts(output.part_size))
    for size, more_sequences, more_tokens, counted in pool.ordered(work):
        done, sequences, tokens = done + size, sequences + more_sequences, tokens + more_tokens
        counts.update(counted)
        progress(min(done, output.size), output.size)
    return replace(planned(output), sequences=sequences, tokens=tokens, share_kept=output.share_kept(tokens))


def forecast(plan: Plan, sites: Sequence[Site], pool: Pool, progress: Progress) -> JobResult:
    replaced, deleted, notes = list[str](), list[str](), [*plan.notes]
    outputs, counts = list[Written](), Counter[str]()
    for site in sites:
        output = site.staging.output
        sure = occupants.surely_written(output)
        replaced += (str(path) for path in site.leaving if output.name_of(path) in sure)
        deleted += (others := [str(path) for path in site.leaving if output.name_of(path) not in sure])
        notes += site.notes
        if site.refusal:
            notes.append("The run would be refused: " + site.refusal.text)
        if others and (output.packer.is_series or output.writer.folder):
            notes.append("An old numbered file is listed as deleted, though the new series may reach its number.")
        counts.update(site.counts)
        outputs += site.finished or [_rehearsed(output, counts, pool, progress) if plan.is_exact else planned(output)]
    return JobResult(tuple(outputs), dict(+counts), tuple(dict.fromkeys(notes)), tuple(replaced), tuple(deleted))
