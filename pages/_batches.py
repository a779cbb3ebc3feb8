"""The part of the Run page that shows what an iteration reads."""

from functools import partial

import streamlit as st

from pages import _charts, _forms, _inputs, _links, _messages, _results, _state, _widgets
from shardlens import Preflight, Steps, wording
from shardlens.commands import run_reports
from shardlens.commands.registry import COMMANDS
from shardlens.commands.run_reports import Sample
from shardlens.hosting import curves
from shardlens.hosting.calls import Call

_PAGE = 16  # samples; each is several elements
_MOST_LINKS, _MOST_SPIKES, _ROWS_IN_VIEW = 3, 8, 5
_LEVELS = {"damage": "error", "filler": "warning", "repetition": "warning"}


def _go_to(iteration: int) -> None:
    _state.put({"iteration": iteration, "from_sample": None, "found": None})


def _show_curve(path: str, iteration: int, reading: _results.Reading) -> None:
    task = reading.start(lambda progress: curves.read(path), "losses", path, curves.version_of(path))
    curve, key = _results.awaited("Reading the losses", task), _state.key_of(f"losses {iteration}")

    def clicked() -> None:
        _state.catch_up()
        for point in st.session_state[key]["selection"]["points"][:1]:
            _go_to(int(point["x"]))

    _charts.show(_charts.losses(curve, iteration), 260, key=key, on_select=clicked, selection_mode="points")
    spikes = sorted(curve.iterations[curve.spikes[:_MOST_SPIKES]].tolist())
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Click a point to read its batch." + " The highest spikes:" * bool(spikes), width="content")
        for spike in spikes:
            _state.button(f"{spike:,}", f"spike {spike}", partial(_go_to, spike), type="tertiary")
    if curve.interval > 1:
        _widgets.notes(
            [f"A point is {curve.interval:,} iterations after the last, so its cause may lie in any of those."]
        )


def _show_found(found: Steps) -> None:
    _widgets.banner("ok" if found.iterations else "note", run_reports.find_summary(found), "\n".join(found.notes))
    if found.occurrences:
        columns, key = run_reports.occurrences(found), _state.key_of(f"places {hash(found.occurrences)}")

        def ticked() -> None:
            _state.catch_up()
            for row in st.session_state[key]["selection"]["rows"]:
                _state.put(
                    {"iteration": columns["iteration"][row], "from_sample": None, "found": columns["sample"][row]}
                )

        _widgets.table("places", columns, _ROWS_IN_VIEW, key=key, on_select=ticked, selection_mode="single-row")
        st.caption("Tick a row to read its batch.")


def _show_sample(place: int, sample: Sample, tokenizer: str | None) -> None:
    badges = (_widgets.badge(_LEVELS.get(it.kind, "note"), it.kind.replace("-", " ")) for it in sample.unusual)
    messages = (_widgets.escaped(it.message) for it in sample.unusual)
    oddities = "".join(f"<div>{badge}{message}</div>" for badge, message in zip(badges, messages, strict=True))
    before, text = sample.text_or_ids[: sample.odd_from], sample.text_or_ids[sample.odd_from :]
    folded = f"<details><summary>What comes before</summary>{_widgets.escaped(before)}</details>" * bool(before)
    line, end = st.columns([6, 1], vertical_alignment="bottom")
    line.html(
        f'<div class="sl-sample"><div><b>Sample {place:,}</b> <span class="sl-faint">'
        f"{_widgets.escaped(run_reports.origin(sample))}</span></div>{oddities}"
        f'<div class="sl-passage" dir="auto" tabindex="0">{folded}{_widgets.escaped(text)}</div></div>'
    )
    with end, st.container(gap="xsmall"):
        for piece, document in sample.telling_pieces[:_MOST_LINKS]:
            there = _links.to_decode(sample.path, piece.sequence, piece.offset, piece.tokens)
            values = {**there, "path": sample.path, "shard": None, "with": tokenizer}
            _links.link(f"Decode {document:,}", "decode", values, help=f"{piece.tokens:,} tokens of this document")


def _show_batch(found: Steps) -> None:
    (step,), marked = found.steps, _state.number("found", -1)
    samples = sorted(step.unusual_first, key=lambda item: item[0] != marked)
    level = "warning" if any(sample.unusual for sample in step.samples) else "ok"
    _widgets.banner(level, f"Iteration {step.iteration:,}: {run_reports.batch_summary(step)}")
    _widgets.warnings(found.warnings)
    first = min(max(_state.number("from_sample"), 0), len(samples) - 1)
    for place, sample in samples[first : first + _PAGE]:
        _show_sample(place, sample, found.tokenizer)
    with st.container(horizontal=True, vertical_alignment="center"):
        shown = f"{first + 1:,} to {min(first + _PAGE, len(samples)):,} of {wording.count(len(samples), 'sample')}"
        st.caption(f"{shown}, the unusual ones first.", width="content")
        for label, start in (("Earlier", first - _PAGE), ("Later", first + _PAGE)) if len(samples) > _PAGE else ():
            move = partial(_state.put, {"from_sample": max(start, 0) or None})
            _state.button(f"{label} samples", then=move, type="tertiary", disabled=not -_PAGE < start < len(samples))
        _widgets.download_csv(f"iteration-{step.iteration}", run_reports.batch_columns(step))


def section(checked: Call, reading: _results.Reading, run: Preflight) -> None:
    command = COMMANDS["step"]
    call = Call.of(command, {it.name: checked.values.get(it.name) for it in command.settable})
    st.subheader("What it reads", anchor=False)
    left, middle, right = st.columns([2, 5, 3])
    with left:
        iteration = _inputs.number(
            "Iteration", "iteration", None, resets=("from_sample", "found"), placeholder=f"1 to {run.iterations:,}"
        )
    with middle:
        losses = _inputs.path("Loss curve", "losses", placeholder="The trainer's log, or a CSV file")
    with right:
        text = _forms.field(command.option("find"))
    _messages.about.set(command)
    with _widgets.errors():
        if losses:
            _show_curve(losses, iteration or 0, reading)
    with _widgets.errors():
        if text:
            _show_found(_results.awaited("Searching", reading.start(partial(call.run, find=text), "find", text)))
        if iteration:
            task = reading.start(partial(call.run, iterations=iteration), "iteration", iteration)
            found = _results.awaited("Finding the samples", task)
            _show_batch(found)
            _widgets.notes([note for note in found.notes if note not in (*found.warnings, *run.notes)])
    _messages.about.set(checked.command)
