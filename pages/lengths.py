from dataclasses import replace
from functools import partial

import streamlit as st

from pages import _charts, _forms, _inputs, _links, _results, _state, _widgets
from shardlens import wording
from shardlens.commands.lengths import Distribution, Lengths, length_distributions
from shardlens.commands.registry import COMMANDS
from shardlens.hosting.calls import Call

_EXTREMES = 3  # links that fit in half the page
_MOST_OVERLAID = 5  # as many as there are colours; of more, the chart shows the total
_FIGURES = ("min", "p1", "p5", "p25", "median", "p75", "p95", "p99", "max", "mean")


def measure(of: str, sampled: bool) -> partial[Lengths]:
    options = {name: call.values[name] for name in ("tokenizer", "eos", "column", "dtype", "workers")}
    return partial(length_distributions, call.values["paths"], of, sampled, **options)


def show_extremes(every: list[Distribution]) -> None:
    for column, title in zip(st.columns(2), ("shortest", "longest"), strict=True):
        column.caption(f"Decode the {title}")
        places = [place for distribution in every for place in getattr(distribution, title)]
        with column.container(horizontal=True):
            for place in sorted(places, key=lambda place: place.length, reverse=title == "longest")[:_EXTREMES]:
                values = _links.to_decode(place.path, place.sequence, place.offset) | {"read_on": kind == "documents"}
                _links.link(wording.count(place.length, "token"), "decode", values, help=f"Sequence {place.sequence:,}")


def show_cut(found: Lengths) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="large"):
        plan = found.cut_at(_forms.field(replace(command.option("seq_len"), label="Maximum length"), width=160) or 1)
        counts = {
            "trained tokens": found.measured.answers.tokens if found.measured.answers else None,
            "of them cut off": plan.trained_tokens_cut,
            "examples cut": plan.truncated_documents,
            "answers shortened": plan.answers_shortened,
            "answers lost": plan.answers_lost,
        }
        spell = wording.roughly if found.total and found.total.sampled else "{:,}".format
        _widgets.facts({name: spell(count) for name, count in counts.items() if count is not None})


_widgets.header("Lengths", "How long are the sequences and the documents?")
command = COMMANDS["stats"]
source = _forms.source(command, "Shard", more="Overlay another")
call = Call.of(command, _forms.fields(command, **source, top=None, seq_len=None, batch_size=None))
reading = _results.Reading(call)
task = reading.start(measure("sequences", False), "sequences")
reading.show_time()
found = _results.awaited("Reading the index", task)

with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
    kinds = ["Documents", "Sequences"] if found.rows_are_alike else ["Sequences", "Documents"]
    kinds += ["Trained tokens"] * found.has_answers
    kind = _inputs.choice("Of", "of", kinds, label_visibility="collapsed").lower()
    log_lengths, log_counts = _inputs.switch("Log lengths", "log_x"), _inputs.switch("Log counts", "log_y")
    exactness = st.container(width="content")
if kind != "sequences":
    sampled = not _state.get("exact")
    found = _results.awaited("Finding the documents", reading.start(measure(kind, sampled), kind, sampled))
    if not sampled or any(shard is None or shard.sampled for shard in found.shards):
        with exactness:
            _inputs.switch("Read every token, not just a sample", "exact")
_widgets.remarks_on(found)
for reason in found.reasons:
    _widgets.banner("unreadable", "No figures" if not any(found.shards) else "No figures for some shards", reason)

rows = list(zip(wording.short_names(found.paths), found.shards, strict=True))
known = [(name, shard) for name, shard in rows if shard]
if not known:
    st.stop()
if kind != "sequences" and found.measured.answers:
    show_cut(found)
total = [(f"All {len(rows):,} shards", found.total)] if found.total and len(rows) > 1 else []
charted = total if total and len(rows) > _MOST_OVERLAID else known[:_MOST_OVERLAID]
_charts.show(
    _charts.histogram(charted, unit := "examples" if kind == "trained tokens" else kind, log_lengths, log_counts), 320
)
if len(charted) < len(known) and charted is not total:
    st.caption(f"The chart has the first {len(charted)} of the shards.")
names, every = [name for name, _ in (*total, *rows)], [shard for _, shard in (*total, *rows)]
summaries = [shard.summary() if shard else dict.fromkeys(_FIGURES) for shard in every]
counted = f"{unit}, estimated" if any(shard.sampled for _, shard in known) else unit
figures = {key: [summary.get(key) for summary in summaries] for key in _FIGURES}
_widgets.table("percentiles", {"shard": names, counted: [shard and shard.count for shard in every], **figures})
show_extremes([shard for _, shard in known])
