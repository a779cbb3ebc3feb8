import streamlit as st

import shardlens
from pages import _charts, _forms, _inputs, _state, _widgets
from shardlens import CheckReport, ShardReport, wording
from shardlens.commands import reports
from shardlens.commands.registry import COMMANDS
from shardlens.commands.show import locate
from shardlens.dataset.passes import Progress
from shardlens.hosting import server


def show_shard(shard: ShardReport, stage: str) -> None:
    counted = [
        wording.count(n, level)
        for level in ("error", "warning")
        if (n := sum(f.severity == level for f in shard.findings))
    ]
    title = (
        "Could not be read"
        if shard.error
        else _widgets.VERDICTS[shard.verdict] + f": {', '.join(counted)}" * bool(counted)
    )
    _widgets.banner(shard.verdict, title + " (so far)" * (stage == "early"), shard.error or shard.path)
    _widgets.facts(reports.facts(shard))
    if shard.data_bytes:
        clicked = _charts.show(
            _charts.health_map(shard), 120, key=f"map {stage}", on_select="rerun", selection_mode="points"
        )
        if any(found.ranges for found in shard.findings):
            st.caption("The data from its first byte to its last. Click a marked range to decode it.")
        for point in (point for point in clicked.selection.points if "customdata" in point):
            sequence, offset = locate(shard.path, int(point["customdata"]), dtype)
            _state.go(
                "decode",
                {"path": shard.path, "seq": sequence, "offset": max(0, offset - 32), "with": shard.tokenizer},
            )
    for number, found in enumerate(shard.findings):
        _widgets.finding(found, f"fix {stage} {number}")


def show_report(report: CheckReport, stage: str) -> None:
    shards = sorted(report.shards, key=lambda shard: list(_widgets.VERDICTS).index(shard.verdict), reverse=True)
    chosen = 0
    if len(shards) > 1:
        totals = report.totals
        title = (
            f"{totals['shards']:,} shards: {totals['broken']:,} broken, {totals['warning']:,} "
            f"with warnings, {totals['ok']:,} healthy"
        )
        _widgets.banner(
            report.verdict,
            title,
            f"{totals['sequences']:,} sequences, {totals['tokens']:,} tokens. Tick a row to see its findings below.",
        )
        columns = {
            "shard": wording.short_names([shard.path for shard in shards]),
            "verdict": [f"{_widgets.SIGNS[shard.verdict]} {shard.verdict}" for shard in shards],
            "findings": [", ".join(f.code for f in shard.findings if f.severity != "note") for shard in shards],
            **{
                name: [getattr(shard, name) for shard in shards]
                for name in ("tokenizer", "dtype", "sequences", "tokens")
            },
        }
        chosen = _widgets.table(f"shards-{stage}", columns, selectable=True, height=min(len(shards), 5) * 35 + 38) or 0
    show_shard(shards[chosen], stage)


_widgets.header("Check", "Is this shard broken, why, and what should you run next?")
left, middle, right = st.columns([6, 2, 1], vertical_alignment="bottom")
with left:
    _inputs.path("Shard or folder")
with middle:
    tokenizer = _forms.field(COMMANDS["check"].option("tokenizer"))
with right, st.popover("More", width="stretch"):
    quick, vocab_size, dtype, workers, scheduler = (
        _forms.field(COMMANDS["check"].option(name))
        for name in ("quick", "vocab_size", "dtype", "workers", "scheduler")
    )
paths = st.query_params.get_all("path")
_inputs.require_shard(paths)
key = (*paths, tokenizer, vocab_size, dtype, server.stamp(paths))


def run(quickly: bool, progress: Progress) -> CheckReport:
    return shardlens.check(
        paths,
        tokenizer,
        quick=quickly,
        vocab_size=vocab_size,
        dtype=dtype,
        workers=workers,
        scheduler=None if quickly else scheduler,
        progress=progress,
    )


report = _widgets.awaited(
    "Reading the sizes, the index and a sample", ("quick", key), lambda progress: run(True, progress)
)
if "://" in paths[0] and not quick:
    quick = not _inputs.switch("Stream every byte for a full check", "full")
bar, body = st.container(), st.empty()
if not quick:
    if not server.in_background(("full", key), lambda progress: run(False, progress)).wait(0.2):
        with body.container():
            show_report(report, "early")
    with bar:
        report = _widgets.awaited("Reading every byte:", ("full", key), lambda progress: run(False, progress))
with body.container():
    show_report(report, "checked")
    st.download_button(
        "Save as a report",
        lambda: reports.report_html(report),
        "shardlens-check.html",
        "text/html",
        icon=":material/download:",
        on_click="ignore",
    )
