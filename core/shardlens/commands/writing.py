"""The commands that write. Each is a job: run the same call again and it resumes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shardlens.commands.arguments import PathLike, Paths, as_list, as_name
from shardlens.dataset import passes
from shardlens.dataset.passes import Progress, no_progress
from shardlens.errors import system_errors
from shardlens.jobs import control, runner
from shardlens.jobs.requests import Request
from shardlens.jobs.results import JobResult
from shardlens.transforms.recipes import hub_upload


@dataclass(frozen=True)
class Run:
    """How a job runs. Nothing here changes the bytes that it writes."""

    overwrite: bool = False
    workers: int | None = None
    scheduler: str | None = None  # a Dask scheduler's address
    dry_run: bool = False
    progress: Progress = no_progress


_PLAIN = Run()


def _text(value: object) -> str | None:
    return None if value is None else str(value)


@system_errors()
def execute(command: str, options: dict[str, Any], run: Run) -> JobResult:
    request = Request(command, options, run.overwrite, run.workers, run.scheduler)
    if not run.dry_run:
        return control.run_here(request, run.progress)
    with passes.pool(run.workers, run.scheduler) as pool:
        plan = request.plan(pool)
    return JobResult(tuple(map(runner.planned, plan.outputs)), {}, tuple(plan.notes))


def retokenize(
    paths: Paths,
    output: PathLike,
    target: PathLike,
    source: PathLike | None = None,
    *,
    map_tokens: Sequence[str] = (),
    keep_last_row: bool = False,
    engine: str = "auto",
    source_dtype: str | None = None,
    force: bool = False,
    run: Run = _PLAIN,
    **roles: int | str | None,
) -> JobResult:
    """Decode with `source` and encode with `target`.

    `roles` are bos, eos, pad and unk for the source, and target_bos, target_eos and target_pad.
    """
    options = {
        "paths": as_list(paths),
        "output": as_name(output),
        "target": as_name(target),
        "source": as_name(source) or None,
        "map_tokens": tuple(map_tokens),
        "keep_last_row": keep_last_row,
        "engine": engine,
        "source_dtype": source_dtype,
        "force": force,
    }
    return execute("retokenize", options | {role: _text(value) for role, value in roles.items()}, run)


def _shard_options(
    paths: Paths,
    output: PathLike,
    tokenizer: PathLike | None,
    eos: int | str | None,
    source_dtype: str | None,
) -> dict[str, Any]:
    named = {"paths": as_list(paths), "output": as_name(output), "tokenizer": as_name(tokenizer) or None}
    return {**named, "eos": _text(eos), "source_dtype": source_dtype}


def repair(
    paths: Paths,
    output: PathLike,
    tokenizer: PathLike | None = None,
    *,
    vocab_size: int | None = None,
    drop_doubled: bool = False,
    drop_filler: bool = False,
    drop_duplicates: bool = False,
    drop_empty: bool = False,
    eos: int | str | None = None,
    source_dtype: str | None = None,
    run: Run = _PLAIN,
) -> JobResult:
    """Write what can be saved of a shard as a healthy one."""
    drops = {
        "drop_doubled": drop_doubled,
        "drop_filler": drop_filler,
        "drop_duplicates": drop_duplicates,
        "drop_empty": drop_empty,
    }
    return execute(
        "repair",
        _shard_options(paths, output, tokenizer, eos, source_dtype) | drops | {"vocab_size": vocab_size},
        run,
    )


def convert(
    paths: Paths,
    output: PathLike,
    format: str = "megatron",
    *,
    dtype: str | None = None,
    max_tokens: int | None = None,
    tokenizer: PathLike | None = None,
    eos: int | str | None = None,
    source_dtype: str | None = None,
    force: bool = False,
    run: Run = _PLAIN,
) -> JobResult:
    """Write the same ids in another layout or dtype, merging several inputs and splitting by `max_tokens`."""
    own = {"format": format, "dtype": dtype, "max_tokens": max_tokens, "force": force}
    return execute("convert", _shard_options(paths, output, tokenizer, eos, source_dtype) | own, run)


def export(
    paths: Paths,
    output: PathLike,
    tokenizer: PathLike | None = None,
    *,
    eos: int | str | None = None,
    source_dtype: str | None = None,
    force: bool = False,
    run: Run = _PLAIN,
) -> JobResult:
    """Write the documents as JSON lines or Parquet, under the key `text`."""
    return execute("export", _shard_options(paths, output, tokenizer, eos, source_dtype) | {"force": force}, run)


def tokenize(
    recipe: str,
    inputs: Paths,
    output: PathLike,
    tokenizer: PathLike | None = None,
    *,
    hub_token: str | None = None,
    run: Run = _PLAIN,
    **options: Any,
) -> JobResult:
    """Build shards from text. `options` are the recipe's flags with underscores, such as `append_eod=True`."""
    named = {"inputs": as_list(inputs), "output": as_name(output), "tokenizer": as_name(tokenizer) or None}
    lists = {name: [options[name]] for name in ("json_keys", "splits") if isinstance(options.get(name), str)}
    previous = hub_upload.access_token.set(hub_token)
    try:
        return execute(f"tokenize {recipe}", options | lists | named, run)
    finally:
        hub_upload.access_token.reset(previous)
