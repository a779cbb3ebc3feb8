"""Print a run's verdict and mixture, and the samples of its iterations."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from shardlens import CheckReport, Preflight, Steps, wording
from shardlens.cli import check, terminal
from shardlens.cli.flags import Call, Json, Strict
from shardlens.cli.terminal import STYLES, say
from shardlens.commands import run_reports
from shardlens.commands.run_reports import Sample, Step
from shardlens.options import Option

_MOST_SOURCES, _MOST_UNUSUAL, _MOST_OCCURRENCES = 40, 10, 50  # rows; the JSON has them all
_EXCERPT = 300  # characters
Words = Annotated[Sequence[str], Option(hidden=True)]


def for_typer(words: list[str]) -> list[str]:
    """Typer would take what follows `--` for more of its own arguments."""
    if "--" not in words:
        return words
    return [*words[: words.index("--")], *(f"--argument={word}" for word in words[words.index("--") + 1 :])]


def _print_mixture(run: Preflight) -> None:
    columns = run_reports.mixture(run)
    rows = list(zip(*columns.values(), strict=True))
    if len(rows) > _MOST_SOURCES:
        rows = [row for _, row in sorted(zip(run.sources, rows, strict=True), key=lambda it: -it[0].samples)]
    terminal.table(list(columns), rows[:_MOST_SOURCES])
    if len(rows) > _MOST_SOURCES:
        say((f"And {wording.count(len(rows) - _MOST_SOURCES, 'smaller source')}, which --json lists.", "dim"))


def preflight(call: Call[Preflight], arguments: Words = (), strict: Strict = False, json: Json = False) -> int:
    """Megatron-LM's own arguments, or a script's, can follow a double dash.

    Exits with 0 if the run is fine, 1 if it has a fault, and 2 if it could not be checked."""
    run = call()
    if json:
        terminal.print_json(run)
        terminal.notes(shard.error for shard in run.shards if shard.error)
        return run.exit_status(strict)
    say(", ".join(f"{name} {value}" for name, value in run_reports.facts(run).items()))
    say()
    _print_mixture(run)
    say()
    terminal.notes(run.notes)
    check.print_coverage(CheckReport(run.shards))
    for line in run.not_checked:
        say((f"Not checked: {line}.", "dim"))
    for shard in run.faulty_shards:
        say()
        check.print_shard(shard, shard.findings)
    if run.findings:
        say()
        say(("The run as a whole:", "bold"))
        check.print_findings(run.findings)
    say()
    say((run.verdict, f"bold {STYLES[run.verdict]}"), f": {run_reports.summary(run)}")
    return run.exit_status(strict)


def _sample_parts(place: int, sample: Sample, full: bool) -> Iterator[terminal.Part]:
    yield from ((f"\n  {place}  ", "bold"), (wording.one_line(run_reports.origin(sample)), "cyan"))
    yield from ((f"\n    {oddity.kind}: {oddity.message}", "yellow") for oddity in sample.unusual)
    text = sample.text_or_ids if full else "…" * bool(sample.odd_from) + sample.text_or_ids[sample.odd_from :]
    shown = text if full else wording.one_line(text[:_EXCERPT]) + "…" * (len(text) > _EXCERPT)
    yield f"\n{shown}".replace("\n", "\n    ")


def _print_step(found: Step, full: bool, only_unusual: bool) -> None:
    unusual = [(place, sample) for place, sample in found.unusual_first if sample.unusual]
    shown = unusual if only_unusual else enumerate(found.samples)
    parts = (part for place, sample in shown for part in _sample_parts(place, sample, full))
    say((f"Iteration {found.iteration:,}", "bold"), *parts, wrap=False)
    say()
    say(f"Iteration {found.iteration:,}: {run_reports.batch_summary(found)}")  # last, so that it is by the prompt
    for place, sample in () if only_unusual else unusual[:_MOST_UNUSUAL]:
        line = f"{run_reports.origin(sample)}: {sample.unusual[0].message}"
        say((f"{place}", "bold"), "  ", (wording.one_line(line), "yellow"), indent=2)


def _print_occurrences(found: Steps) -> None:
    columns = run_reports.occurrences(replace(found, occurrences=found.occurrences[:_MOST_OCCURRENCES]))
    if found.occurrences:
        terminal.table(list(columns), zip(*columns.values(), strict=True))
    more = f" The first {_MOST_OCCURRENCES} places are listed." * (len(found.occurrences) > _MOST_OCCURRENCES)
    say(run_reports.find_summary(found) + more)


def step(
    call: Call[Steps],
    configs: Annotated[Sequence[str], Option("The run, then an iteration or a range.", metavar="CONFIG... N[:M]")] = (),
    find: str | None = None,
    arguments: Words = (),
    full: Annotated[bool, Option("Print all of each sample's text.")] = False,
    unusual: Annotated[bool, Option("Print only the unusual samples, the most unusual first.")] = False,
    json: Json = False,
) -> None:
    """Iterations count from 1, as in the trainer's log, and M is left out."""
    configs = list(configs or ())
    has_iterations = bool(configs) and not os.path.isfile(configs[-1]) and (find is None or configs[-1][:1].isdigit())
    found = call(configs=configs[: len(configs) - has_iterations], iterations=configs[-1] if has_iterations else None)
    if json:
        terminal.print_json(found)
    elif find is None:
        for each in found.steps:
            _print_step(each, full, unusual)
    else:
        _print_occurrences(found)
    terminal.notes(found.notes)


PRINTERS = {"preflight": preflight, "step": step}
