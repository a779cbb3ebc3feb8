"""Print what `vocab` found or wrote."""

from shardlens import VocabReport, VocabResult, wording
from shardlens.cli import terminal
from shardlens.cli.check import print_findings
from shardlens.cli.flags import Call, Json, Strict
from shardlens.cli.terminal import STYLES, say

HELP = "Check, repair and train WordPiece vocabularies.\n\nExample: shardlens vocab check vocab.txt"


def check(call: Call[VocabReport], strict: Strict = False, json: Json = False) -> int:
    report = call()
    if json:
        terminal.print_json(report)
    else:
        verdict = (report.verdict, f"bold {STYLES[report.verdict]}")
        say((wording.one_line(report.path), "bold"), ": ", verdict, wrap=False)
        print_findings(report.findings)
    return 1 if report.verdict == "broken" or (strict and report.verdict == "warning") else 0


def write(call: Call[VocabResult], json: Json = False) -> None:
    result = call()
    if json:
        terminal.print_json(result)
        return
    for line in (*result.notes, *(f"Wrote {file}" for file in result.files), f"{result.summary}."):
        say(line)


PRINTERS = {"vocab check": check, "vocab repair": write, "vocab train": write}
