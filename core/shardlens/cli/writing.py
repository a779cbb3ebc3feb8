"""`retokenize`, `repair`, `convert` and `export`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import shardlens
from shardlens import JobResult, Run, wording
from shardlens.cli import options, terminal
from shardlens.cli.options import flag, tokenizer_option
from shardlens.cli.terminal import STYLES, say

_STATUS = {"written": "Wrote", "finished": "Already finished, so left as it is:", "planned": "Would write"}


def print_result(result: JobResult, json: bool) -> None:
    if json:
        terminal.notes(result.notes)
        return terminal.print_json(result)
    for note in result.notes:
        say(note)
    for output in result.outputs:
        say(f"{_STATUS[output.status]} ", (wording.one_line(output.path), "bold"), wrap=False)
        sizes = (
            (output.sequences, "document" if output.format == "text" else "sequence"),
            (output.tokens, "token"),
        )
        facts = [
            *(wording.count(number, noun) for number, noun in sizes if number is not None),
            *filter(None, [output.dtype]),
        ]
        checked = [", quick check: ", (output.verdict, STYLES[output.verdict])] if output.verdict else []
        say(", ".join(facts), *checked, indent=2)  # type: ignore[arg-type]
    for loss in result.losses:
        say(("Lost: ", "yellow"), loss + ".")
    return None


def run_job(label: str, call: Callable[..., JobResult], run: Run, json: bool) -> None:
    with terminal.progress(label) as progress:
        result = call(run=replace(run, progress=progress))
    print_result(result, json)


def retokenize(
    paths: options.ManyPaths,
    output: options.Prefix,
    target: Annotated[str, tokenizer_option("--to", help="The tokenizer to encode with.")],
    source: Annotated[
        str | None, tokenizer_option("--from", help="The source's tokenizer (default: its manifest's).")
    ] = None,
    map_token: Annotated[
        list[str] | None,
        flag("--map-token", metavar="A=B", help="What a special token becomes; A= drops it."),
    ] = None,
    keep_last_row: Annotated[bool, flag("--keep-last-row", help="Keep the last, partial row of packed rows.")] = False,
    bos: options.Bos = None,
    eos: options.Eos = None,
    pad: options.Pad = None,
    unk: Annotated[str | None, flag("--unk", metavar="TOKEN", help="The source's unknown token.")] = None,
    to_bos: Annotated[str | None, flag("--to-bos", metavar="TOKEN", help="The target's BOS.")] = None,
    to_eos: Annotated[str | None, flag("--to-eos", metavar="TOKEN", help="The target's end mark.")] = None,
    to_pad: Annotated[str | None, flag("--to-pad", metavar="TOKEN", help="The target's padding.")] = None,
    source_dtype: options.SourceDtype = None,
    engine: options.Engine = "auto",
    force: options.Force = False,
    overwrite: options.Overwrite = False,
    dry_run: options.DryRun = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Decode with one tokenizer and encode with another, keeping the structure.

    Example: shardlens retokenize opt/train_0 -o llama/train_0 --from opt --to llama2
    """
    call = partial(
        shardlens.retokenize,
        paths,
        output,
        target,
        source,
        map_tokens=map_token or (),
        keep_last_row=keep_last_row,
        engine=engine,
        force=force,
        bos=bos,
        eos=eos,
        pad=pad,
        unk=unk,
        target_bos=to_bos,
        target_eos=to_eos,
        target_pad=to_pad,
        source_dtype=source_dtype,
    )
    run_job("Retokenizing", call, Run(overwrite, workers, scheduler, dry_run), json)


def repair(
    paths: options.ManyPaths,
    output: options.Prefix,
    tokenizer: options.Tokenizer = None,
    vocab_size: options.VocabSize = None,
    drop_doubled: Annotated[bool, flag("--drop-doubled", help="Keep one of each doubled BOS or end mark.")] = False,
    drop_filler: Annotated[bool, flag("--drop-filler", help="Drop sequences with a run of filler.")] = False,
    drop_duplicates: Annotated[bool, flag("--drop-duplicates", help="Keep the first of equal sequences.")] = False,
    drop_empty: Annotated[bool, flag("--drop-empty", help="Drop empty sequences and documents.")] = False,
    eos: options.Eos = None,
    source_dtype: Annotated[
        str | None, flag("--source-dtype", "--dtype", metavar="D", help="Read the ids as this type.")
    ] = None,
    overwrite: options.Overwrite = False,
    dry_run: options.DryRun = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Write what can be saved of a shard as a healthy one.

    Example: shardlens repair data/train_0 -o repaired/train_0 --dry-run
    """
    call = partial(
        shardlens.repair,
        paths,
        output,
        tokenizer,
        vocab_size=vocab_size,
        drop_doubled=drop_doubled,
        drop_filler=drop_filler,
        drop_duplicates=drop_duplicates,
        drop_empty=drop_empty,
        eos=eos,
        source_dtype=source_dtype,
    )
    run_job("Repairing", call, Run(overwrite, workers, scheduler, dry_run), json)


def convert(
    paths: options.ManyPaths,
    output: options.Prefix,
    format: Annotated[
        str, flag("--format", metavar="F", help="megatron (default), flat, llmc, datatrove or parquet.")
    ] = "megatron",
    dtype: Annotated[
        str | None, flag("--dtype", metavar="D", help="The type to write (default: the source's).")
    ] = None,
    max_tokens: Annotated[int | None, flag("--max-tokens", metavar="N", help="Split at document boundaries.")] = None,
    tokenizer: options.Tokenizer = None,
    eos: options.Eos = None,
    source_dtype: options.SourceDtype = None,
    force: options.Force = False,
    overwrite: options.Overwrite = False,
    dry_run: options.DryRun = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Write the same ids in another layout; merge and split.

    Example: shardlens convert train.bin -o out/train --format megatron
    """
    call = partial(
        shardlens.convert,
        paths,
        output,
        format,
        dtype=dtype,
        max_tokens=max_tokens,
        tokenizer=tokenizer,
        eos=eos,
        source_dtype=source_dtype,
        force=force,
    )
    run_job("Converting", call, Run(overwrite, workers, scheduler, dry_run), json)


def export(
    paths: options.ManyPaths,
    output: Annotated[str, flag("-o", "--output", metavar="FILE", help="A .jsonl or .parquet file.")],
    tokenizer: options.Tokenizer = None,
    eos: options.Eos = None,
    source_dtype: Annotated[
        str | None, flag("--source-dtype", "--dtype", metavar="D", help="Read the ids as this type.")
    ] = None,
    force: options.Force = False,
    overwrite: options.Overwrite = False,
    dry_run: options.DryRun = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Write the documents as text, without their boundary tokens.

    Example: shardlens export data/train_0 -o train.jsonl
    """
    call = partial(shardlens.export, paths, output, tokenizer, eos=eos, source_dtype=source_dtype, force=force)
    run_job("Exporting", call, Run(overwrite, workers, scheduler, dry_run), json)
