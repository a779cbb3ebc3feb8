"""The end of every form that writes, and a job's card."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from pages import _forms, _state, _widgets
from shardlens import Job, JobResult, cancel_job, list_jobs, wording
from shardlens.arguments import as_list
from shardlens.commands import jobs
from shardlens.commands.previews import Preview, preview
from shardlens.commands.writing import RUN_OPTIONS, Run, job_command, request_for
from shardlens.hosting import server

_FIELD_PIXELS = 220  # wide enough for a scheduler's address
_LIST_PIXELS = 280  # some twelve lines
_MOST_LINES = 12  # of notes or outputs, so that a job with a thousand files keeps a short card
_MOST_CARDS = 30  # all are redrawn every second
_MOST_LINKED = 200  # paths; more would not fit in a URL
_LEVELS = {"done": "ok", "failed": "error", "cancelled": "warning", "interrupted": "warning"}


def _leaving(result: JobResult, replace: str, delete: str) -> None:
    for title, paths in ((replace, result.replaced), (delete, result.deleted)):
        if len(paths) > _MOST_LINES:
            with st.expander(f"{title} {len(paths):,} files", icon=":material/warning:"):
                st.code("\n".join(map(wording.one_line, paths)), language=None, height=_LIST_PIXELS)
        else:
            _widgets.remarks(title, paths, "warning")


def _hub_token(key: str | None = None) -> str | None:
    hint = "Passed to the job, and never stored."
    return st.text_input(
        "Hub token", key=key, type="password", placeholder="Your login's", help=hint, width=_FIELD_PIXELS
    )


def _resume(job: Job) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hub_token = _hub_token(f"token {job.id}") if job.request.options.get("push_to_hub") else None
        if st.button("Resume", f"resume {job.id}", type="primary"):
            jobs.restart(job, hub_token)
            st.rerun()


def _result(job: Job) -> None:
    if job.result is None:
        return
    _widgets.notes(job.result.notes[:_MOST_LINES])
    for loss in job.result.losses:
        _widgets.plain(f"Lost: {loss}.")
    for kept in job.result.overlong:
        _widgets.plain(f"Too long: {kept}.")
    outputs = job.result.outputs
    for output in outputs[:_MOST_LINES]:
        line = f"{'Wrote' if output.status == 'written' else 'Already finished:'} {output.path}"
        if output.tokens is not None:
            line += f" ({output.sequences:,} sequences, {output.tokens:,} tokens, {output.dtype})"
        _widgets.plain(line)
        if output.share_kept is not None:
            share = wording.percent(output.share_kept, 1)
            _widgets.plain(f"Kept {share} of the readable tokens. Full check of the result: {output.verdict}.")
    if len(outputs) > _MOST_LINES:
        _widgets.notes([f"And {len(outputs) - _MOST_LINES:,} more."])
    _leaving(job.result, "Replaced", "Deleted")
    if outputs and outputs[0].dtype:
        paths, tokenizer = job.output_paths, job.request.options.get("target") or job.request.options.get("tokenizer")
        with st.container(horizontal=True):
            if st.button("Check the result", f"check {job.id}", type="primary"):
                _state.go("check", {"path": paths[:_MOST_LINKED], "t": tokenizer})
            if st.button("Decode it", f"decode {job.id}"):
                _state.go("decode", {"path": paths[0], "t": tokenizer, "with": tokenizer})


def card(job: Job) -> None:
    with st.container(border=True), _widgets.errors():
        title = f"{job.request.command.capitalize()}: {job.status}"
        _widgets.banner(_LEVELS.get(job.status, "note"), title, job.error or "")
        _widgets.command(job.command_line)
        if job.is_active:
            status = wording.percent(job.done, job.total) if job.total else "Starting"
            if job.rate:
                status += (
                    f", {job.rate / 1e6:,.1f}M {job.unit} a second, {(job.total - job.done) / job.rate:,.0f} s left"
                )
            st.progress(job.done / max(job.total, 1), status)
            if st.button("Cancel", f"cancel {job.id}"):
                cancel_job(job.id)
        elif job.status != "done":
            _resume(job)
        _result(job)
        with st.expander("Log"):
            _widgets.command(f"Job {job.id} on {job.host}\n{job.log()}")


def live_cards(only: str | None = None) -> int:
    """Redrawn every second for as long as any job is active. Gives the number of jobs."""

    def chosen() -> list[Job]:
        return [job for job in list_jobs() if only in (None, job.id)]

    found = chosen()
    watching = any(job.is_active for job in found)

    @st.fragment(run_every=1 if watching else None)
    def cards() -> None:
        now = chosen()
        if watching and not any(job.is_active for job in now):
            st.rerun()
        for job in now[:_MOST_CARDS]:
            card(job)

    cards()
    return len(found)


def _show_preview(found: Preview) -> None:
    size = f", about {wording.size(found.estimated_bytes)}" if found.estimated_bytes else ""
    forecast = found.forecast
    planned = [output for output in forecast.outputs if output.status == "planned"]
    first, *others = planned or forecast.outputs
    named = first.path + (f" and {len(others):,} more" if others else "")
    title = f"Will write {named}{size}" if planned else f"Already finished: {named}"
    _widgets.banner("note", title, "\n".join(forecast.notes[:_MOST_LINES]))
    shown = {f"Sample {number}": tokens for number, tokens in enumerate(found.after, 1)}
    if found.before and found.after:
        shown = {"First document, before": found.before, "After": found.after[0]}
    for column, (title, tokens) in zip(st.columns(len(shown)), shown.items(), strict=True) if shown else ():
        with column:
            st.caption(title)
            _widgets.passage(tokens)


def finish_form(name: str, values: Mapping[str, Any], uploads: bool = False) -> None:
    """How to run it, the command line, a preview and the button."""
    command = job_command(name)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hub_token = _hub_token() if uploads else None
        shown = [option for option in RUN_OPTIONS if option.name not in ("dry_run", "progress")]  # the page does both
        shown.sort(key=lambda option: option.takes is bool)
        run = Run(**{option.name: _forms.field(option, width=_FIELD_PIXELS) for option in shown})
    if lacking := _forms.lacking(command, values):
        _widgets.banner("note", f"To see a preview, fill in: {', '.join(lacking)}.")
        return
    request = request_for(name, values, run)
    job_id, line = command.job_id(request), command.command_line(request)
    if _state.get("job") == job_id and live_cards(job_id):
        if st.button("Back to the preview", type="tertiary"):
            _state.put({"job": None})
            st.rerun()
        return
    _widgets.command(line)
    start = st.container()
    paths = [path for option in command.settable if option.is_path for path in as_list(values[option.name] or ())]
    key = (line, server.stamp(paths))
    found = _widgets.awaited("Preparing a preview", key, lambda progress: preview(request))
    _show_preview(found)
    with start:  # above the button, so that it is read first
        _leaving(found.forecast, "Will replace", "Will delete")
    if start.button("Start", type="primary", icon=":material/play_arrow:"):
        _state.put({"job": jobs.start(request, hub_token).id})
        st.rerun()
