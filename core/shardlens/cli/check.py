"""Print a check's report, and findings."""

from collections.abc import Iterable
from typing import Annotated

from shardlens import CheckReport, Finding, ShardReport, arguments, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json, Strict
from shardlens.cli.terminal import STYLES, say
from shardlens.commands.reports import facts, save_report
from shardlens.options import Option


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
    columns = ["dtype", "sequences", "tokens", "tokenizer"]
    if any(shard.weight is not None for shard in report.shards):
        columns.append("weight")
    named = zip(wording.short_names([shard.path for shard in report.shards]), report.shards, strict=True)
    rows = []
    for name, shard in sorted(named, key=lambda item: list(STYLES).index(item[1].verdict)):  # the worst by the prompt
        verdict = ("unreadable" if shard.error else shard.verdict, STYLES[shard.verdict])
        rows.append([name, verdict, *(getattr(shard, column) for column in columns)])
    terminal.table(["shard", "verdict", *columns], rows)
    noted: dict[str, list[Finding]] = {}
    for shard in report.shards:
        for found in shard.findings:
            if found.severity == "note":
                noted.setdefault(found.code, []).append(found)
    for code, found_in in noted.items():
        say()
        say((f"note: {code}", STYLES["note"]), f" ({wording.count(len(found_in), 'shard')}): {found_in[0].message}")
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
    call: Call[CheckReport],
    strict: Strict = False,
    data_path: Annotated[bool, Option("Accepted, so that a Megatron blend can be pasted whole.")] = False,
    report_file: Annotated[str | None, Option("Also save a report to share.", "--report", "FILE.html")] = None,
    overwrite: arguments.Overwrite = False,
    json: Json = False,
) -> int:
    """Exits with 0 if they are fine, 1 if the data has a fault, and 2 if it could not be checked."""
    report = call()
    if report_file:
        save_report(report, report_file, overwrite)
    if json:
        terminal.print_json(report)
        terminal.notes(shard.error for shard in report.shards if shard.error)
    elif len(report.shards) == 1:
        _print_shard(report.shards[0], report.findings)
    else:
        _print_many(report)
    return report.exit_status(strict)
