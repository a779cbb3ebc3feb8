"""The end of every form that starts a job: how to run it, its command line, its plan and the button."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from pages import _forms, _inputs, _jobs, _results, _state, _widgets
from shardlens import Job, list_jobs, wording
from shardlens.commands import jobs
from shardlens.commands.previews import Preview, preview
from shardlens.commands.running import RUN_OPTIONS, Run
from shardlens.commands.writing import job_command, request_for
from shardlens.phrases import joined


def _show(found: Preview) -> None:
    forecast = found.forecast
    planned = [output for output in forecast.outputs if output.status == "planned"]
    first, *others = planned or forecast.outputs
    named = first.path + (f" and {len(others):,} more" if others else "")
    size = f", about {wording.size(found.estimated_bytes)}" if found.estimated_bytes else ""
    counts = forecast.planned_sizes
    title = f"Will write {named}{counts and f' ({counts})'}{size}" if planned else f"Already finished: {named}"
    is_empty = bool(planned) and all(output.tokens == 0 for output in planned)
    lines = [*forecast.notes[: _jobs.MOST_LINES], "" if others else first.kept]
    _widgets.banner("warning" if is_empty else "note", title + ": it will be empty" * is_empty, joined(lines, "\n"))
    _widgets.remarks("Will select" if planned else "Selected", forecast.selected, "ok")
    _widgets.remarks("Will drop" if planned else "Dropped", forecast.dropped, "note")
    _widgets.remarks("Will lose" if planned else "Lost", forecast.losses, "warning")
    shown = {f"Sample {number}": tokens for number, tokens in enumerate(found.after, 1)}
    if found.before and found.after:
        shown = {"First document, before": found.before, "After": found.after[0]}
    for column, (title, tokens) in zip(st.columns(len(shown)), shown.items(), strict=True) if shown else ():
        with column:
            st.caption(title)
            _widgets.passage(tokens)


def finish_form(name: str, values: Mapping[str, Any], uploads: bool = False) -> None:
    command = job_command(name)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hub_token = _jobs.hub_token() if uploads else None
        where = (option for option in RUN_OPTIONS if option.advanced)
        how = {option.name: _forms.field(option, width=_jobs.FIELD_PIXELS) for option in where}
        run = Run(_forms.overwrite(command, values), **how)
    call = _forms.completed(command, values, "see a preview")
    request = request_for(name, call.values, run)
    job_id, line, folder = command.job_id(request), jobs.pasteable(request), command.output_folder(request)

    def own() -> list[Job]:
        return [job for job in list_jobs(folder) if job.id == job_id]

    if any(job.is_active or _state.get("job") == job_id for job in own()):
        _jobs.live_cards(own)
        if not any(job.is_active for job in own()):
            _state.button("Back to the preview", then=partial(_state.put, {"job": None}), type="tertiary")
        return
    _widgets.command(line)
    start, reading = st.container(), _results.Reading(call, with_outputs=True)
    in_full = bool(_state.get("exact_plan"))
    task = reading.start(partial(preview, request, in_full), run.overwrite, in_full)
    reading.show_time()
    _show(found := _results.awaited("Working out the plan", task))
    if in_full or not found.is_exact:
        _inputs.switch("Read every byte now, for the exact counts", "exact_plan")
    with start:
        _jobs.leaving(found.forecast, "Will replace", "Will delete")  # above the button, so that it is read first
        key = f"start {line} {found.forecast.replaced} {found.forecast.deleted}"  # a press counts for what was shown
        if _state.button("Start", key, type="primary", icon=":material/play_arrow:"):
            st.session_state["jobs started"] = st.session_state.get("jobs started", 0) + 1
            _state.put({"job": jobs.start(request, hub_token).id})
            st.rerun()
