from functools import partial

import streamlit as st

from pages import _batches, _charts, _forms, _inputs, _links, _results, _state, _widgets
from shardlens import Preflight, wording
from shardlens.commands import reports, run_reports
from shardlens.commands.registry import COMMANDS
from shardlens.hosting.calls import Call
from shardlens.hosting.sample_run import sample_run

_MOST_SHARDS, _ROWS_IN_VIEW = 10, 8  # with faults, each with its findings; and of the mixture's table
_VERDICTS = {"ok": "Ready to run", "warning": "It can run, with warnings", "broken": "This run is broken"}


def offer_sample() -> None:
    st.subheader("No run at hand? Try a sample", anchor=False)
    with st.container(border=True, width=360):
        if _state.button("Sample run", width="stretch"):
            _state.put(dict(zip(("config", "losses"), sample_run(), strict=True)))
            st.rerun()
        st.caption("Three sources, and a made-up loss curve whose spikes lead to one bad document")
    st.stop()


def show_faults(run: Preflight) -> None:
    for found in run.findings:
        _widgets.finding(found)
    faulty = reports.worst_first(run.faulty_shards)
    for shard in faulty[:_MOST_SHARDS]:
        line, end = st.columns([7, 1], vertical_alignment="center")
        badge = _widgets.badge("error" if shard.verdict == "broken" else shard.verdict, shard.verdict)
        line.html(f"{badge} <b>{_widgets.escaped(shard.error or shard.path)}</b>")
        with end:
            _links.link("Check", "check", {"path": shard.path, "vocab_size": run.vocab_size})
        for found in shard.findings:
            _widgets.finding(found)
    if more := [f"{shard.path}: {reports.fault_codes(shard) or 'no verdict'}" for shard in faulty[_MOST_SHARDS:]]:
        with st.expander(f"{wording.count(len(more), 'more shard')} with faults"):
            _widgets.notes(more)


def show_run(run: Preflight, stage: str) -> None:
    if stage == "early" and run.verdict == "ok":
        _widgets.banner("note", "Nothing wrong so far", run_reports.summary(run))
    else:
        title = _VERDICTS.get(run.verdict, "No verdict") + " (so far)" * (stage == "early")
        _widgets.banner(run.verdict, title, run_reports.summary(run))
    _widgets.facts(run_reports.facts(run))
    show_faults(run)
    figure, height = _charts.mixture(run)
    _charts.show(figure, height, key=f"mixture {stage}")
    with st.expander("The mixture as a table", type="compact"):
        _widgets.table(f"mixture-{stage}", run_reports.mixture(run), _ROWS_IN_VIEW)
    _widgets.notes(run.notes)
    if stage != "early":
        omitted = [*run.not_checked, *reports.omissions(run.shards)]
        _widgets.remarks("not checked", omitted, "unreadable")


_widgets.header("Run", "Will this training run work, and what does it read at each iteration?")
command = COMMANDS["preflight"]
option = command.option("configs")
configs = _inputs.paths(
    option.title, _state.name_of(option), False, "Such as train.sh; it is read, never run", "More YAML"
)
if not configs:
    offer_sample()
call = Call.of(command, _forms.fields(command, configs=configs))
reading = _results.Reading(call)
task = reading.start(partial(call.run, quick=True, scheduler=None), "quick")
reading.show_time("Check again")
run: Preflight = _results.awaited("Reading the launch file, the indexes and a sample", task)
is_remote = any("://" in source.path for source in run.sources)
is_final = call.values["quick"] or (is_remote and not _inputs.switch("Stream every byte for a full check", "full"))
bar, body = st.container(), st.empty()
task = task if is_final else reading.start()
is_checked = task.wait(_results.GLANCE)
with body.container():
    show_run(task.result() if is_checked else run, "checked" if is_checked else "early")
_batches.section(call, reading, run)  # it need not wait for a check of terabytes
if not is_checked:
    with bar:
        run = _results.awaited("Reading every byte", task)
    with body.container():
        show_run(run, "checked")
