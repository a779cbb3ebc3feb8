from collections import Counter
from collections.abc import Sequence
from functools import partial

import streamlit as st

from pages import _charts, _forms, _inputs, _links, _results, _widgets
from shardlens import CheckReport, Finding, ShardReport, wording
from shardlens.commands import report_page, reports
from shardlens.commands.registry import COMMANDS
from shardlens.commands.show import locate
from shardlens.commands.sources import choose_shard
from shardlens.findings import plan_of
from shardlens.hosting.calls import Call
from shardlens.phrases import Action

_ROWS_IN_VIEW = 5  # so that the findings below stay on the screen


def show_map(shard: ShardReport, stage: str) -> None:
    key = f"map {stage} {shard.path}"
    clicked = _charts.show(_charts.health_map(shard), 120, key=key, on_select="rerun", selection_mode="points")
    is_marked = any(found.ranges for found in shard.findings)
    st.caption("The ids, from their first byte to their last." + " Click a marked range to decode it." * is_marked)
    for point in (point for point in clicked.selection.points if "customdata" in point):
        paths = choose_shard(call.values["paths"], shard.path).paths
        place = _links.to_decode(
            shard.path, *locate(paths, int(point["customdata"]), call.values["dtype"], call.values["column"]), marked=1
        )
        _links.switch_to("decode", {**place, "with": shard.tokenizer})


def show_plan(plan: Sequence[Action], errors: Sequence[Finding]) -> None:
    def mends(step: Action) -> str:
        return ", ".join(found.code for found in errors if found.action and found.action.command == step.command)

    with st.container(border=True):
        steps = (f"{number}. {step.command} ({mends(step)})" for number, step in enumerate(plan, 1))
        st.markdown(f"**To get a healthy shard:** {', then '.join(steps)}")
        for step in plan:
            _widgets.step(step, plan[1:], primary=True, is_due=step is plan[0])


def show_findings(shard: ShardReport) -> None:
    errors = [found for found in shard.findings if found.severity == "error"]
    if plan := plan_of(errors) if len(errors) > 1 else ():
        show_plan(plan, errors)
    for found in shard.findings:
        _widgets.finding(found, is_planned=bool(plan) and found in errors)


def show_shard(shard: ShardReport, stage: str) -> None:
    severities = Counter(found.severity for found in shard.findings)
    counted = [wording.count(number, level) for level, number in severities.items() if level != "note"]
    title = _widgets.VERDICTS[shard.verdict] + (f": {', '.join(counted)}" if counted else "")
    if stage == "early" and shard.verdict == "ok":
        _widgets.banner("note", "Nothing wrong so far", shard.path)
    else:
        _widgets.banner(shard.verdict, f"{title} (so far)" if stage == "early" else title, shard.error or shard.path)
    if facts := reports.facts(shard):
        _widgets.facts(facts)
    if shard.data_bytes:
        show_map(shard, stage)
    if stage == "early":  # its advice may yet change, and what it leaves out is being read
        for found in (found for found in shard.findings if found.severity != "note"):
            _widgets.finding(found.with_fix(""))
        return
    show_findings(shard)
    for matches, line in reports.verification([shard]):
        if matches or not any(found.code == "checksum-mismatch" for found in shard.findings):
            _widgets.remarks("verified" if matches else "differs", [line], "ok" if matches else "error")
    _widgets.remarks("not checked", shard.not_checked if facts else (), "unreadable")


def show_skipped(report: CheckReport) -> None:
    skipped = sorted(report.skipped, key=lambda item: not item.may_hold_ids)
    with st.expander(reports.skipped_summary(report), expanded=skipped[0].may_hold_ids):
        names = wording.short_names([report.shards[0].path, *(item.path for item in skipped)])[1:]
        _widgets.table("skipped", {"skipped": names, "what it is": [item.reason for item in skipped]}, _ROWS_IN_VIEW)


def show_report(report: CheckReport, stage: str) -> None:
    shards, chosen = reports.worst_first(report.shards), None
    if len(shards) > 1:
        verified = "".join(f"{line}. " for _, line in reports.verification(shards))
        detail = "{sequences:,} sequences, {tokens:,} tokens. ".format(**report.totals) + verified
        level = "note" if stage == "early" and report.verdict == "ok" else report.verdict
        title = reports.tally(report) + " (so far)" * (stage == "early")
        _widgets.banner(level, title, f"{detail}Tick a row to see its findings below.")
        columns = {
            "shard": wording.short_names(paths := [shard.path for shard in shards]),
            "verdict": [f"{_widgets.SIGNS[shard.verdict]} {shard.verdict}" for shard in shards],
            "findings": list(map(reports.fault_codes, shards)),
            **_widgets.columns_of(shards, "tokenizer", "dtype", "sequences", "tokens"),
        }
        chosen = _widgets.chooser("shard", f"shards-{stage}", columns, paths, rows_in_view=_ROWS_IN_VIEW)
    show_shard(shards[chosen or 0], stage)
    if report.skipped and stage != "early":
        show_skipped(report)


_widgets.header("Check", "Is this shard broken, why, and what should you run next?")
command = COMMANDS["check"]
call = Call.of(command, _forms.fields(command, **_forms.source(command, "Shard or folder")))
quick = call.values["quick"] or not (call.is_local or _inputs.switch("Stream every byte for a full check", "full"))
reading = _results.Reading(call)
task = reading.start(partial(call.run, quick=True, scheduler=None), "quick")
reading.show_time("Check again")
report = _results.awaited("Reading the sizes, the index and a sample", task)
bar, body = st.container(), st.empty()
if not quick:
    if not (task := reading.start()).wait(_results.GLANCE):
        with body.container():
            show_report(report, "early")
    with bar:
        report = _results.awaited("Reading every byte", task)
with body.container():
    show_report(report, "checked")
    saved = partial(report_page.report_html, report, task.began)
    _widgets.download("Save as a report", "shardlens-check.html", saved, mime="text/html")
