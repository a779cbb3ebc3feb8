"""A job's card."""

from collections.abc import Callable, Sequence

import streamlit as st

from pages import _forms, _links, _messages, _state, _widgets
from shardlens import Job, JobResult, cancel_job, remove_job, wording
from shardlens.commands import jobs
from shardlens.commands.writing import job_command
from shardlens.hosting.calls import Call

FIELD_PIXELS = 220  # wide enough for a scheduler's address
MOST_LINES = 12  # of notes or outputs, so that a job with a thousand files keeps a short card
_LIST_PIXELS = 280  # some twelve lines
_MOST_LINKED = 200  # paths; more would not fit in a URL
_BUSY_SECONDS, _IDLE_SECONDS = 1, 5  # between redraws
_LEVELS = {"done": "ok", "failed": "error", "cancelled": "warning", "interrupted": "warning"}


def leaving(result: JobResult, replace: str, delete: str) -> None:
    for title, paths in ((replace, result.replaced), (delete, result.deleted)):
        if len(paths) > MOST_LINES:
            with st.expander(f"{title} {len(paths):,} files", icon=":material/warning:"):
                st.code("\n".join(map(wording.one_line, paths)), language=None, height=_LIST_PIXELS)
        else:
            _widgets.remarks(title, paths, "warning")


def hub_token(key: str | None = None) -> str | None:
    hint = "Passed to the job, and never stored."
    return st.text_input(
        "Hub token",
        key=key,
        type="password",
        placeholder="Your login's",
        help=hint,
        on_change=_state.catch_up,
        width=FIELD_PIXELS,
    )


def _outputs(result: JobResult, fates: Sequence[str]) -> None:
    def line(number: int) -> str:
        output = result.outputs[number]
        checked = f"Full check of the result: {output.verdict}." if output.kept else ""
        return " ".join(filter(None, [output.path, output.sizes and f"({output.sizes}).", output.kept, checked]))

    titles = {"written": "Wrote", "finished": "Was finished", "is gone": "Gone", "has changed since": "Changed since"}
    for state, title in titles.items():
        numbers = [number for number, fate in enumerate(fates) if (fate or result.outputs[number].status) == state]
        lines = [result.outputs[number].path if fates[number] else line(number) for number in numbers[:MOST_LINES]]
        more = [f"And {len(numbers) - MOST_LINES:,} more."] * (len(numbers) > MOST_LINES)
        _widgets.remarks(title, [*lines, *more], "warning" if state in fates else "ok")


def _call(job: Job) -> Call:
    return Call.of(job_command(job.request.command), job.request.options, job.request.working_folder)


def _next_steps(job: Job) -> None:
    claims = _call(job).claims_on_output
    source = {"path": job.output_paths[:_MOST_LINKED], "t": (tokenizer := claims.pop("tokenizer", None)), **claims}
    if then := _state.get("then") if job.request.command == "repair" else "":
        onward = {**source, "to": then, "suggested": _state.get("then_output")}
        _links.link("Next: Retokenize…", "retokenize", onward, primary=True)
    _links.link("Check the result", "check", source, primary=not then)
    _links.link("Decode it", "decode", {**source, "with": tokenizer})
    if job.request.command in ("convert", "retokenize"):
        values = _call(job).values
        sides = {"path": values["paths"], "t": values.get("source") or tokenizer, "other": source["path"]}
        _links.link("Verify with Diff", "diff", sides)


def _controls(job: Job, has_shards: bool) -> None:
    """Those that end or remove a job stand apart, where the second half of a double click can't land on them."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if job.is_active:
            status = wording.percent(job.done, job.total) if job.total else "Starting"
            if job.rate:
                left = wording.duration((job.total - job.done) / job.rate)
                status += f", {job.rate / 1e6:,.1f}M {job.unit} a second, {left} left"
            st.progress(job.done / max(job.total, 1), status)
            if st.button("Cancel", f"cancel {job.id}"):
                cancel_job(job.id, job.output_folder)
            return
        if job.status != "done":
            token = hub_token(f"token {job.id}") if job.request.options.get("push_to_hub") else None
            if st.button("Resume", f"resume {job.id}", type="primary"):
                jobs.restart(job, token)
                st.rerun()
            if (page := _links.page_of(job.request.command)) and page != st.session_state["page"]:
                _links.link("Open its form", page, _forms.filled_in(_call(job)))
        elif has_shards:
            _next_steps(job)
        st.space("stretch")
        removal("Remove", [job], f"remove {job.id}")


def removal(label: str, ended: Sequence[Job], key: str) -> None:
    with st.popover(label, icon=":material/delete:", type="tertiary", key=f"{key} {len(ended)}"):
        st.caption("Only the entry and its log go. Outputs stay, and so does unfinished work.")
        if st.button(f"Remove {wording.count(len(ended), 'job')} from the list", f"{key} confirm"):
            for job in ended:
                remove_job(job.id, job.output_folder)
            st.rerun()


def _headline(job: Job, fates: Sequence[str]) -> tuple[str, str]:
    title, outputs = f"{job.request.command.capitalize()}: {job.status}", job.result.outputs if job.result else ()
    if fate := next(filter(None, fates), ""):
        return "warning", f"{title}, but {'its' if all(fates) else 'some'} output {fate}"
    if outputs and not any(output.tokens if output.dtype else output.sequences for output in outputs):
        return "warning", f"{title}, but the result is empty"
    if any(output.verdict not in (None, "ok") for output in outputs):
        return "warning", f"{title}, with findings"
    return _LEVELS.get(job.status, "note"), title


def card(job: Job) -> None:
    with st.container(border=True, key=f"job-{job.id}"), _widgets.errors():
        _messages.about.set(job_command(job.request.command))
        fates = list(map(job.fate_of, job.result.outputs)) if job.result else []
        _widgets.banner(*_headline(job, fates), job.error or "")
        ended = "" if job.is_active else f", {job.status} {_widgets.clock(job.heartbeat)}"
        _widgets.notes([f"Started {_widgets.clock(job.created)} on {job.host}{ended}."])
        _widgets.command(jobs.pasteable(job.request))
        if result := job.result:
            _widgets.notes(result.notes[:MOST_LINES])
            _outputs(result, fates)
            _widgets.remarks("Selected", result.selected, "ok")
            _widgets.remarks("Dropped", result.dropped, "note")
            _widgets.remarks("Mended", result.mended, "ok")
            _widgets.remarks("Lost", result.losses, "warning")
            _widgets.remarks("Too long", result.overlong, "note")
            leaving(result, "Replaced", "Deleted")
        _controls(job, bool(result and result.outputs and result.outputs[0].dtype and "is gone" not in fates))
        with st.expander("Log", type="compact"):
            _widgets.command(f"Job {job.id}\n{job.log()}")


def live_cards(chosen: Callable[[], Sequence[Job]]) -> None:
    """Redrawn as the jobs and their outputs change. The whole page is, when one of them starts or ends."""

    def statuses(found: Sequence[Job]) -> list[tuple[str, bool]]:
        return [(job.id, job.is_active) for job in found]

    first = statuses(chosen())

    @st.fragment(run_every=_BUSY_SECONDS if any(is_active for _, is_active in first) else _IDLE_SECONDS)
    def cards() -> None:
        with _widgets.errors():
            if statuses(now := chosen()) != first:
                st.rerun()
            for job in now:
                card(job)

    cards()
