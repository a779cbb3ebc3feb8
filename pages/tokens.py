from collections.abc import Sequence
from functools import partial

import streamlit as st

import shardlens
from pages import _charts, _inputs, _widgets
from pages._widgets import columns_of
from shardlens import wording
from shardlens.commands.stats import TokenCount, training
from shardlens.hosting import server

_LISTED = 200  # tokens in each table, which scrolls
_LISTS = {"Most frequent": "most_frequent", "Least frequent": "least_frequent", "Special": "special_tokens"}


def token_table(name: str, tokens: Sequence[TokenCount]) -> None:
    texts = [token.text and f"“{token.text}”" for token in tokens]
    rates = [round(1e6 * token.share, 1) for token in tokens]
    _widgets.table(name, {"token": texts, **columns_of(tokens, "id", "count"), "per million": rates})


_widgets.header("Tokens", "Which tokens does a shard use, and what would training make of it?")
left, right = st.columns([3, 1])
with left:
    paths = _inputs.paths("Shard", "Compare with another")
with right:
    tokenizer = _inputs.tokenizer()
_inputs.require_shard(paths)
count = partial(shardlens.stats, paths, tokenizer, top=_LISTED)
found = _widgets.awaited("Counting tokens:", ("stats", *paths, tokenizer, server.stamp(paths)), count)
_widgets.notes(found.notes)
shards, names = found.shards, wording.short_names([shard.path for shard in found.shards])
titles = {"distinct_ids": "ids used", "unused_ids": "never used", "bytes_per_token": "bytes per token"}
_widgets.table("overview", {"shard": names, **columns_of(shards, "tokenizer", "tokens", **titles)})
_charts.show(_charts.rank_frequency(list(zip(names, shards, strict=True))), 280)

views = [*_LISTS, "Never used", *(["Differences"] if found.differences else []), "Training"]
view = _inputs.choice("Show", "show", views, label_visibility="collapsed")
if view == "Differences":
    rates = {"per_million_a": "per million, first", "per_million_b": "per million, second"}
    _widgets.table("differences", columns_of(found.differences, text="token", id="id", **rates))
elif view == "Training":
    with st.container(horizontal=True):
        seq_len = _inputs.number("Sequence length", "seq_len", 2048, width=180)
        batch_size = _inputs.number("Batch size", "batch", 32, width=180)
    plans = [training(shard.document_distribution, seq_len or 1, batch_size or 1) for shard in shards]
    steps = columns_of(plans, steps_packed="steps an epoch, packed", steps_padded="steps, a document a row")
    waste = {
        "padding then": [f"{plan.padding_share:.1%}" for plan in plans],
        "tokens cut off then": [f"{plan.truncated_share:.1%}" for plan in plans],
    }
    _widgets.table("training", {"shard": names, **steps, **waste})
else:
    for number, (column, shard) in enumerate(zip(st.columns(min(len(shards), 2)), shards, strict=False)):
        with column:
            _widgets.notes([names[number]] if len(shards) > 1 else [])
            if view == "Never used":
                ids = shard.frequencies.unused(shard.distinct_ids + (shard.unused_ids or 0)).tolist()
                _widgets.table(f"unused-{number}", {"token": list(map(shard.frequencies.text, ids)), "id": ids})
            else:
                token_table(f"{view.split()[0].lower()}-{number}", getattr(shard, _LISTS[view]))
