from functools import partial

import streamlit as st

from pages import _charts, _inputs, _state, _widgets
from shardlens import wording
from shardlens.commands.stats import length_distributions
from shardlens.hosting import server

_EXTREMES = 3  # buttons that fit in half the page

_widgets.header("Lengths", "How long are the sequences and the documents?")
paths = _inputs.paths("Shard", "Overlay another")
_inputs.require_shard(paths)
stamp = (*paths, server.stamp(paths))
sequences = _widgets.awaited(
    "Reading the index", ("sequences", stamp), partial(length_distributions, paths, "sequences")
)
uniform = all(shard.row_length or shard.distribution.count == 1 for shard in sequences)

with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
    kinds = ["Documents", "Sequences"] if uniform else ["Sequences", "Documents"]
    kind = _inputs.choice("Of", "of", kinds, label_visibility="collapsed").lower()
    log_lengths, log_counts = _inputs.switch("Log lengths", "log_x"), _inputs.switch("Log counts", "log_y")
shards, sampled = sequences, not _state.get("exact")
if kind == "documents":
    measure = partial(length_distributions, paths, kind, sampled)
    shards = _widgets.awaited("Finding the end marks:", ("documents", stamp, sampled), measure)
    if uniform:
        st.caption("The sequences say nothing about length here, so these are the documents between the end marks.")
if any(shard.distribution.sampled for shard in shards) or not sampled:
    _inputs.switch("Read every token, not just a sample", "exact")

names = wording.short_names([shard.path for shard in shards])
named = [(name, shard.distribution) for name, shard in zip(names, shards, strict=True)]
_charts.show(_charts.histogram(named, kind, log_lengths, log_counts), 320)
summaries = [shard.distribution.summary() for shard in shards]
counted = f"{kind} sampled" if any(shard.distribution.sampled for shard in shards) else kind
columns = {
    key: [summary.get(key) for summary in summaries]
    for key in ("min", "p1", "p5", "p25", "median", "p75", "p95", "p99", "max", "mean")
}
_widgets.table("percentiles", {"shard": names, counted: [shard.distribution.count for shard in shards], **columns})

for column, title in zip(st.columns(2), ("shortest", "longest"), strict=True):
    column.caption(f"Decode the {title}")
    places = sorted(
        ((place, shard.path) for shard in shards for place in getattr(shard.distribution, title)),
        key=lambda item: item[0].length,
        reverse=title == "longest",
    )
    with column.container(horizontal=True):
        for number, (place, path) in enumerate(places[:_EXTREMES]):
            if st.button(
                wording.count(place.length, "token"), f"{title} {number}", help=f"Sequence {place.sequence:,}"
            ):
                _state.go("decode", {"path": path, "seq": place.sequence, "offset": place.offset})
