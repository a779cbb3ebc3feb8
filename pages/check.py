from collections import Counter
from functools import partial

import streamlit as st

import shardlens
from pages import _charts, _forms, _inputs, _state, _widgets
from shardlens import CheckReport, ShardReport, wording
from shardlens.commands import reports
from shardlens.commands.registry import COMMANDS
from shardlens.commands.show import locate
from shardlens.hosting import server

_ROWS_IN_VIEW = 5  # so that the findings below stay on the screen
_ROW_PIXELS, _HEADER_PIXELS = 35, 38  # Streamlit's


def show_shard(shard: ShardReport, stage: str) -> None:
    severities = Counter(found.severity for found in shard.findings)
    counted = [wording.count(number, level) for level, number in severities.items() if level != "note"]
    title = "Could not be read" if shard.error else _widgets.VERDICTS[shard.verdict]
    if counted and not shard.error:
        title += f": {', '.join(counted)}"
    _widgets.banner(shard.verdict, f"{title} (so far)" if stage == "early" else title, shard.error or shard.path)
    _widgets.facts(reports.facts(shard))
    if shard.data_bytes:
        clicked = _charts.show(
            _charts.health_map(shard), 120, key=f"map {stage}", on_select="rerun", selection_mode="points"
        )
        if any(found.ranges for found in shard.findings):
            st.caption("The data from its first byte to its last. Click a marked range to decode it.")
        for point in (point for point in clicked.selection.points if "customdata" in point):
            _state.decode_at(
                shard.path, *locate(shard.path, int(point["customdata"]), dtype), {"with": shard.tokenizer}
            )
    for number, found in enumerate(shard.findings):
        _widgets.finding(found, f"fix {stage} {number}")


def show_report(report: CheckReport, stage: str) -> None:
    shards = sorted(report.shards, key=lambda shard: list(_widgets.VERDICTS).index(shard.verdict), reverse=True)
    chosen = 0
    if len(shards) > 1:
        title = "{shards:,} shards: {broken:,} broken, {warning:,} with warnings, {ok:,} healthy"
        detail = "{sequences:,} sequences, {tokens:,} tokens. Tick a row to see its findings below."
        _widgets.banner(report.verdict, title.format(**report.totals), detail.format(**report.totals))
        columns = {
            "shard": wording.short_names([shard.path for shard in shards]),
            "verdict": [f"{_widgets.SIGNS[shard.verdict]} {shard.verdict}" for shard in shards],
            "findings": [", ".join(f.code for f in shard.findings if f.severity != "note") for shard in shards],
            **_widgets.columns_of(shards, "tokenizer", "dtype", "sequences", "tokens"),
        }
        height = min(len(shards), _ROWS_IN_VIEW) * _ROW_PIXELS + _HEADER_PIXELS
        chosen = _widgets.table(f"shards-{stage}", columns, selectable=True, height=height) or 0
    show_shard(shards[chosen], stage)


_widgets.header("Check", "Is this shard broken, why, and what should you run next?")
left, middle, right = st.columns([6, 2, 1], vertical_alignment="bottom")
with left:
    _inputs.path("Shard or folder")
with middle:
    tokenizer = _forms.field(COMMANDS["check"].option("tokenizer"))
with right, st.popover("More", width="stretch"):
    names = ("quick", "vocab_size", "dtype", "workers", "scheduler")
    quick, vocab_size, dtype, workers, scheduler = (_forms.field(COMMANDS["check"].option(name)) for name in names)
paths = st.query_params.get_all("path")
_inputs.require_shard(paths)
key = (*paths, tokenizer, vocab_size, dtype, server.stamp(paths))
check = partial(shardlens.check, paths, tokenizer, vocab_size=vocab_size, dtype=dtype, workers=workers)
report = _widgets.awaited("Reading the sizes, the index and a sample", ("quick", key), partial(check, quick=True))
if "://" in paths[0] and not quick:
    quick = not _inputs.switch("Stream every byte for a full check", "full")
bar, body = st.container(), st.empty()
if not quick:
    in_full = partial(check, scheduler=scheduler)
    if not server.in_background(("full", key), in_full).wait(_widgets.GLANCE):
        with body.container():
            show_report(report, "early")
    with bar:
        report = _widgets.awaited("Reading every byte:", ("full", key), in_full)
with body.container():
    show_report(report, "checked")
    _widgets.download("Save as a report", "shardlens-check.html", lambda: reports.report_html(report), mime="text/html")
