"""`check`, and findings as text."""

from collections.abc import Iterable
from typing import Annotated

import typer

import shardlens
from shardlens import CheckReport, Finding, ShardReport, wording
from shardlens.cli import options, terminal
from shardlens.cli.options import flag
from shardlens.cli.terminal import STYLES, say
from shardlens.commands.reports import facts, save_report


def print_findings(findings: Iterable[Finding]) -> None:
    for found in findings:
        say()
        say((f"{found.severity}: {found.code}", f"bold {STYLES[found.severity]}"), indent=2)
        say(found.message, indent=4)
        if found.advice:
            say(found.advice, indent=4)
        if found.action:
            say((str(found.action), "bold"), indent=6, wrap=False)


def _print_shard(shard: ShardReport, findings: Iterable[Finding]) -> None:
    verdict = "unreadable" if shard.error else shard.verdict
    say((wording.one_line(shard.path), "bold"), ": ", (verdict, f"bold {STYLES[shard.verdict]}"), wrap=False)
    known = {name: value for name, value in facts(shard).items() if value != "not recorded"}
    words = (value if name in ("format", "dtype") else f"{name} {value}" for name, value in known.items())
    say(shard.error or ", ".join(words), indent=2)
    print_findings(findings)


def _print_many(report: CheckReport) -> None:
    weighted = any(shard.weight is not None for shard in report.shards)
    named = zip(wording.short_names([shard.path for shard in report.shards]), report.shards, strict=True)
    rows = []
    for name, shard in sorted(named, key=lambda item: list(STYLES).index(item[1].verdict)):  # the worst by the prompt
        verdict = ("unreadable" if shard.error else shard.verdict, STYLES[shard.verdict])
        weight = [shard.weight] if weighted else []
        rows.append([name, verdict, shard.dtype, shard.sequences, shard.tokens, shard.tokenizer, *weight])
    terminal.table(["shard", "verdict", "dtype", "sequences", "tokens", "tokenizer", *["weight"] * weighted], rows)
    noted: dict[str, list[Finding]] = {}
    for shard in report.shards:
        for found in shard.findings:
            if found.severity == "note":
                noted.setdefault(found.code, []).append(found)
    for code, found_in in noted.items():
        say()
        say(
            (f"note: {code}", STYLES["note"]),
            f" ({wording.count(len(found_in), 'shard')}): {found_in[0].message}",
        )
    for shard in report.shards:
        if shard.verdict != "ok":
            say()
            _print_shard(shard, [found for found in shard.findings if found.severity != "note"])
    totals = report.totals
    say()
    say(
        (f"{wording.count(totals['shards'], 'shard')}: ", "bold"),
        f"{totals['ok']:,} ok, {totals['warning']:,} with warnings, {totals['broken']:,} broken. ",
        f"{totals['sequences']:,} sequences, {totals['tokens']:,} tokens.",
    )


def check(
    paths: options.ManyPaths,
    tokenizer: options.Tokenizer = None,
    quick: Annotated[bool, flag("--quick", help="Read the sizes, the index and a sample only.")] = False,
    vocab_size: options.VocabSize = None,
    strict: Annotated[bool, flag("--strict", help="Count warnings as faults.")] = False,
    ignore: Annotated[list[str] | None, flag("--ignore", metavar="CODE", help="Leave out a finding.")] = None,
    data_path: Annotated[
        bool, flag("--data-path", help="Accepted, so that a Megatron blend can be pasted whole.")
    ] = False,
    report_file: Annotated[
        str | None, flag("--report", metavar="FILE.html", help="Also save a report to share.")
    ] = None,
    overwrite: options.Overwrite = False,
    dtype: options.Dtype = None,
    bos: options.Bos = None,
    eos: options.Eos = None,
    pad: options.Pad = None,
    engine: options.Engine = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Say whether shards are broken, why, and what to do.

    Exits with 0 if they are fine, 1 if the data has a fault, and 2 if it could not be checked.

    Example: shardlens check data/train_0.bin -t llama2
    """
    with terminal.progress("Checking") as progress:
        report = shardlens.check(
            paths,
            tokenizer,
            quick=quick,
            vocab_size=vocab_size,
            ignore=ignore or (),
            dtype=dtype,
            bos=bos,
            eos=eos,
            pad=pad,
            engine=engine,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    if report_file:
        save_report(report, report_file, overwrite)
    if json:
        terminal.print_json(report)
        terminal.notes(shard.error for shard in report.shards if shard.error)
    elif len(report.shards) == 1:
        _print_shard(report.shards[0], report.findings)
    else:
        _print_many(report)
    raise typer.Exit(report.exit_status(strict))
