"""Print a check's report, and findings."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from shardlens import CheckReport, Finding, ShardReport, arguments, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json, Strict
from shardlens.cli.terminal import STYLES, say
from shardlens.commands import report_page, reports
from shardlens.options import Option

_NAMED_UNASKED = 5  # files; one dataset can have thousands


def print_findings(findings: Iterable[Finding]) -> None:
    for found in findings:
        say()
        say((f"{found.severity}: {found.code}", f"bold {STYLES[found.severity]}"), indent=2)
        say(found.message, indent=4)
        if found.advice:
            say(found.advice, indent=4)
        if found.action:
            say((str(found.action), "bold"), indent=6, wrap=False)


def print_shard(shard: ShardReport, findings: Iterable[Finding]) -> None:
    say((wording.one_line(shard.path), "bold"), ": ", (shard.verdict, f"bold {STYLES[shard.verdict]}"), wrap=False)
    known = {name: value for name, value in reports.facts(shard).items() if value != "not recorded"}
    words = (value if name in ("format", "dtype") else f"{name} {value}" for name, value in known.items())
    if line := shard.error or ", ".join(words):
        say(line, indent=2)
    print_findings(findings)


def print_coverage(report: CheckReport, indent: int = 0) -> None:
    verified, omitted = reports.verification(report.shards), reports.omissions(report.shards)
    for matches, line in verified:
        say(("Verified: ", "green") if matches else ("Not as published: ", "red"), f"{line}.", indent=indent)
    for line in omitted:
        say((f"Not checked: {line}.", "dim"), indent=indent)


def _print_skipped(report: CheckReport, in_full: bool, indent: int = 0) -> None:
    """What may be data is named unasked, since the verdict says nothing of it."""
    if not report.skipped:
        return
    listed = report.skipped if in_full else [item for item in report.skipped if item.may_hold_ids][:_NAMED_UNASKED]
    hint = " To list them, add --skipped." if len(listed) < len(report.skipped) else ""
    say(reports.skipped_summary(report), hint, indent=indent)
    for item in listed:
        say((wording.one_line(item.path), "yellow" if item.may_hold_ids else ""), f": {item.reason}", indent=indent + 2)


def _print_many(report: CheckReport) -> None:
    columns = ["dtype", "sequences", "tokens", "tokenizer"]
    if any(shard.weight is not None for shard in report.shards):
        columns.append("weight")
    named = zip(wording.short_names([shard.path for shard in report.shards]), report.shards, strict=True)
    rows = []
    for name, shard in sorted(named, key=lambda item: list(STYLES).index(item[1].verdict)):  # the worst by the prompt
        verdict = (shard.verdict, STYLES[shard.verdict])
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
    faults = [[found for found in shard.findings if found.severity != "note"] for shard in report.shards]
    shared = [found for found in faults[0] if all(found in others for others in faults)]  # such as a mistyped -t
    if shared:
        say()
        say(("Every shard:", "bold"))
        print_findings(shared)
    for shard, found_here in zip(report.shards, faults, strict=True):
        if (own := [found for found in found_here if found not in shared]) or shard.error:
            say()
            print_shard(shard, own)


def _print_totals(report: CheckReport) -> None:
    totals = report.totals
    unreadable = f", {totals['unreadable']:,} unreadable" if totals["unreadable"] else ""
    say()
    say(
        (f"{wording.count(totals['shards'], 'shard')}: ", "bold"),
        f"{totals['ok']:,} ok, {totals['warning']:,} with warnings, {totals['broken']:,} broken{unreadable}. ",
        f"{totals['sequences']:,} sequences, {totals['tokens']:,} tokens.",
    )


def check(
    call: Call[CheckReport],
    strict: Strict = False,
    data_path: Annotated[bool, Option("Accepted, so that a Megatron blend can be pasted whole.")] = False,
    report_file: Annotated[str | None, Option("Also save a report to share.", "--report", "FILE.html")] = None,
    skipped: Annotated[bool, Option("List the files and subfolders that were skipped, and why.")] = False,
    overwrite: arguments.Overwrite = False,
    json: Json = False,
) -> int:
    """Exits with 0 if they are fine, 1 if the data has a fault, and 2 if it could not be checked."""
    target = report_page.report_place(report_file, overwrite) if report_file else None
    report = call()
    if target:
        report_page.save_report(report, target, overwrite)
        terminal.notes([f"Wrote {target}"])
    if json:
        terminal.print_json(report)
        terminal.notes(shard.error for shard in report.shards if shard.error)
    elif len(report.shards) == 1:
        print_shard(replace(report.shards[0], error=None), ())
        print_coverage(report, indent=2)
        _print_skipped(report, skipped, indent=2)
        print_findings(report.findings)  # last, so that the command to run is by the prompt
        terminal.notes(filter(None, [report.shards[0].error]))
    else:
        _print_many(report)
        say()
        print_coverage(report)
        _print_skipped(report, skipped)
        _print_totals(report)
    return report.exit_status(strict)


PRINTERS = {"check": check}
