"""The end of every form that writes, and a job's card."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from pages import _inputs, _state, _widgets
from shardlens import Job, cancel_job, list_jobs, wording
from shardlens.commands import jobs
from shardlens.commands.previews import Preview, preview
from shardlens.commands.writing import Run, job_command, request_for
from shardlens.hosting import server

_LEVELS = {"done": "ok", "failed": "error", "cancelled": "warning", "interrupted": "warning"}


def _result(job: Job) -> None:
    if job.result is None:
        return
    _widgets.notes(job.result.notes[:20])
    for loss in job.result.losses:
        _widgets.plain(f"Lost: {loss}.")
    outputs = job.result.outputs
    for output in outputs[:10]:
        sizes = (
            f" ({output.sequences:,} sequences, {output.tokens:,} tokens, {output.dtype})"
            if output.tokens is not None
            else ""
        )
        _widgets.plain(f"{'Wrote' if output.status == 'written' else 'Already finished:'} {output.path}{sizes}")
    _widgets.notes([f"And {len(outputs) - 10:,} more."] * (len(outputs) > 10))
    if outputs and outputs[0].format != "text":
        paths, tokenizer = (
            job.output_paths,
            job.request.options.get("target") or job.request.options.get("tokenizer"),
        )
        with st.container(horizontal=True):
            if st.button("Check the result", f"check {job.id}", type="primary"):
                _state.go("check", {"path": paths[:200], "t": tokenizer})
            if st.button("Decode it", f"decode {job.id}"):
                _state.go("decode", {"path": paths[0], "t": tokenizer, "with": tokenizer})


def card(job: Job) -> None:
    with st.container(border=True), _widgets.errors():
        _widgets.banner(
            _LEVELS.get(job.status, "note"),
            f"{job.request.command.capitalize()}: {job.status}",
            job.error or "",
        )
        _widgets.command(job.command_line)
        if job.is_active:
            left = (
                f", {job.rate / 1e6:,.1f}M {job.unit} a second, {(job.total - job.done) / job.rate:,.0f} s left"
                if job.rate
                else ""
            )
            st.progress(
                job.done / max(job.total, 1),
                wording.percent(job.done, job.total) + left if job.total else "Starting",
            )
            if st.button("Cancel", f"cancel {job.id}"):
                cancel_job(job.id)
        elif job.status != "done" and st.button("Resume", f"resume {job.id}", type="primary"):
            jobs.start(job.request)
            st.rerun()
        _result(job)
        with st.expander("Log"):
            _widgets.command(f"Job {job.id} on {job.host}\n{job.log()}")


def live_cards(only: str | None = None, most: int = 30) -> int:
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
        for job in now[:most]:
            card(job)

    cards()
    return len(found)


def _show_preview(found: Preview) -> None:
    size = f", about {wording.size(found.estimated_bytes)}" if found.estimated_bytes else ""
    more = f" and {len(found.outputs) - 1:,} more" * (len(found.outputs) > 1)
    _widgets.banner("note", f"Will write {found.outputs[0]}{more}{size}", "\n".join(found.notes[:12]))
    shown = (
        {"First document, before": found.before, "After": found.after[0]}
        if found.before and found.after
        else {f"Sample {n}": tokens for n, tokens in enumerate(found.after, 1)}
    )
    for column, (title, tokens) in zip(st.columns(len(shown)), shown.items(), strict=True) if shown else ():
        with column:
            st.caption(title)
            _widgets.passage(tokens)


def finish_form(command: str, options: Mapping[str, Any], missing: str = "", hub_token: str | None = None) -> None:
    """Run options, the command line, a preview and the button. `missing` says what isn't filled in."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        workers = _inputs.number(
            "Workers", "workers", min(server.usable_cores(), 4), width=160, help="Login nodes are shared."
        )
        scheduler = st.text_input("Dask scheduler (optional)", placeholder="tcp://HOST:8786", width=280)
        overwrite = st.checkbox("Replace an existing output")
    if missing:
        _widgets.banner("note", missing)
        return
    request = request_for(command, options, Run(overwrite, workers, scheduler.strip() or None))
    job_id, line = job_command(command).job_id(request), job_command(command).command_line(request)
    if _state.get("job") == job_id and live_cards(job_id):
        if st.button("Back to the preview", type="tertiary"):
            _state.put({"job": None})
            st.rerun()
        return
    _widgets.command(line)
    start = st.container()
    key = (
        line,
        server.stamp([*(options.get("paths") or options["inputs"]), options["output"]]),
    )
    _show_preview(_widgets.awaited("Preparing a preview", key, lambda progress: preview(request)))
    if start.button("Start", type="primary", icon=":material/play_arrow:"):
        _state.put({"job": jobs.start(request, hub_token).id})
        st.rerun()
