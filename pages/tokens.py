from collections.abc import Sequence

import streamlit as st

import shardlens
from pages import _charts, _inputs, _widgets
from shardlens import wording
from shardlens.commands.stats import TokenCount, training
from shardlens.hosting import server


def token_table(name: str, tokens: Sequence[TokenCount]) -> None:
    _widgets.table(
        name,
        {
            "token": [token.text and f"“{token.text}”" for token in tokens],
            "id": [token.id for token in tokens],
            "count": [token.count for token in tokens],
            "per million": [round(1e6 * token.share, 1) for token in tokens],
        },
    )


_widgets.header("Tokens", "Which tokens does a shard use, and what would training make of it?")
left, right = st.columns([3, 1])
with left:
    paths = _inputs.paths("Shard", "Compare with another")
with right:
    tokenizer = _inputs.tokenizer()
_inputs.require_shard(paths)
found = _widgets.awaited(
    "Counting tokens:",
    ("stats", *paths, tokenizer, server.stamp(paths)),
    lambda progress: shardlens.stats(paths, tokenizer, top=200, progress=progress),
)
_widgets.notes(found.notes)
shards, names = found.shards, wording.short_names([shard.path for shard in found.shards])
titles = {
    "tokenizer": "tokenizer",
    "tokens": "tokens",
    "distinct_ids": "ids used",
    "unused_ids": "never used",
    "bytes_per_token": "bytes per token",
}
_widgets.table(
    "overview",
    {"shard": names, **{title: [getattr(shard, key) for shard in shards] for key, title in titles.items()}},
)
_charts.show(_charts.rank_frequency(list(zip(names, shards, strict=True))[:12]), 280)

view = _inputs.choice(
    "Show",
    "show",
    [
        "Most frequent",
        "Least frequent",
        "Special",
        "Never used",
        *["Differences"] * bool(found.differences),
        "Training",
    ],
    label_visibility="collapsed",
)
if view == "Differences":
    shifts = found.differences
    rates = {
        "per million, first": [shift.per_million_a for shift in shifts],
        "per million, second": [shift.per_million_b for shift in shifts],
    }
    _widgets.table(
        "differences",
        {"token": [shift.text for shift in shifts], "id": [shift.id for shift in shifts], **rates},
    )
elif view == "Training":
    with st.container(horizontal=True):
        seq_len, batch_size = (
            _inputs.number("Sequence length", "seq_len", 2048, width=180),
            _inputs.number("Batch size", "batch", 32, width=180),
        )
    plans = [training(shard.document_distribution, seq_len or 1, batch_size or 1) for shard in shards]
    steps = {
        "steps an epoch, packed": [plan.steps_packed for plan in plans],
        "steps, a document a row": [plan.steps_padded for plan in plans],
    }
    waste = {
        "padding then": [f"{plan.padding_share:.1%}" for plan in plans],
        "tokens cut off then": [f"{plan.truncated_share:.1%}" for plan in plans],
    }
    _widgets.table("training", {"shard": names, **steps, **waste})
else:
    for number, (column, shard) in enumerate(zip(st.columns(min(len(shards), 2)), shards, strict=False)):
        with column:
            _widgets.notes([names[number]] * (len(shards) > 1))
            if view == "Never used":
                ids = shard.frequencies.unused(shard.distinct_ids + (shard.unused_ids or 0)).tolist()
                _widgets.table(f"unused-{number}", {"token": list(map(shard.frequencies.text, ids)), "id": ids})
            else:
                lists = {
                    "Most frequent": shard.most_frequent,
                    "Least frequent": shard.least_frequent,
                    "Special": shard.special_tokens,
                }
                token_table(f"{view.split()[0].lower()}-{number}", lists[view])
