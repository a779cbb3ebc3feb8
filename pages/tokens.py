from collections.abc import Sequence
from functools import partial

import streamlit as st

from pages import _charts, _forms, _inputs, _results, _widgets
from pages._widgets import columns_of
from shardlens import wording
from shardlens.commands.registry import COMMANDS
from shardlens.commands.sources import choose_shard
from shardlens.commands.stats import ShardStats, TokenCount
from shardlens.hosting.calls import Call

_ROWS_IN_VIEW = 6
_LISTS = {"Most frequent": "most_frequent", "Least frequent": "least_frequent", "Special": "special_tokens"}


def percents(shares: Sequence[float | None]) -> list[str | None]:
    return [None if share is None else f"{share:.1%}" for share in shares]


def show_tokens(name: str, tokens: Sequence[TokenCount], counted: bool = True) -> None:
    texts = {"token": [token.text and f"“{token.text}”" for token in tokens], **columns_of(tokens, "id")}
    counts = {**columns_of(tokens, "count"), "per million": [round(1e6 * token.share, 1) for token in tokens]}
    _widgets.table(name, texts | counts if counted else texts)


def show_unused(name: str, shard: ShardStats) -> None:
    if shard.vocabulary_size is None:
        _widgets.notes(["Without one known tokenizer there is no vocabulary to count against."])
        return
    if shard.frequencies is None:
        alone = partial(call.run, paths=choose_shard(call.values["paths"], shard.path).paths)
        shard = _results.awaited("Counting tokens", reading.start(alone, shard.path)).total
    _widgets.notes([f"{shard.unused_ids:,} of the {shard.vocabulary_size:,} ids of {shard.tokenizer} never occur."])
    show_tokens(name, shard.never_used(), counted=False)


def show_training() -> None:
    with st.container(horizontal=True):
        sizes = [_forms.field(command.option(name), width=180) or 1 for name in ("seq_len", "batch_size")]
    plans = [shard.trained_at(*sizes) for shard in rows]
    steps = columns_of(plans, steps_packed="steps an epoch, packed", steps_padded="steps, a document a row")
    waste = columns_of(plans, padding_share="padding then", truncated_share="tokens cut off then")
    columns = {"shard": names, **steps, **{title: percents(it) for title, it in waste.items()}}
    if any(shard.trained_tokens is not None for shard in rows):
        columns |= columns_of(plans, answers_shortened="answers shortened", answers_lost="answers lost")
    _widgets.table("training", columns)
    _widgets.notes([found.total.document_basis] if found.total.measured.lengths else [])


_widgets.header("Tokens", "Which tokens does a shard use, and what would training make of it?")
command = COMMANDS["stats"]
source = _forms.source(command, "Shard", more="Compare with another")
call = Call.of(command, _forms.fields(command, **source, seq_len=None, batch_size=None))
reading = _results.Reading(call)
task = reading.start()
reading.show_time()
found = _results.awaited("Counting tokens", task)
_widgets.remarks_on(found)

rows, names = list(found.shards), wording.short_names([shard.path for shard in found.shards])
if len(rows) > 1:
    rows, names = [found.total, *rows], [f"All {len(rows):,} shards", *names]
titles = {"readable_tokens": "tokens", "distinct_ids": "ids used", "unused_ids": "never used"}
columns = {"shard": names, **columns_of(rows, "tokenizer", **titles, bytes_per_token="bytes per token")}
if found.total.padding_tokens:
    columns["padding"] = percents([shard.padding_tokens / max(shard.readable_tokens, 1) for shard in rows])
if any(shard.trained_tokens is not None for shard in rows):
    columns |= columns_of(rows, trained_tokens="trained tokens")
chosen = None
if len(rows) > 1:
    paths = ["all", *(shard.path for shard in found.shards)]
    chosen = _widgets.chooser("shard", "overview", columns, paths, rows_in_view=_ROWS_IN_VIEW)
else:
    _widgets.table("overview", columns)
detailed = [(name, shard) for name, shard in zip(names, rows, strict=True) if shard.frequencies and shard.distinct_ids]
if detailed:
    _charts.show(_charts.rank_frequency([(name, it.frequencies) for name, it in detailed if it.frequencies]), 280)

views = [*_LISTS, "Never used", *(["Differences"] if found.differences else []), "Training"]
view = _inputs.choice("Show", "show", views, label_visibility="collapsed")
if view == "Differences":
    rates = {"per_million_a": "per million, first", "per_million_b": "per million, second"}
    _widgets.table("differences", columns_of(found.differences, text="token", id="id", **rates))
elif view == "Training":
    show_training()
else:
    listed = [1, 2] if chosen is None and len(found.shards) == 2 else [chosen or 0]
    for number, column in zip(listed, st.columns(len(listed)), strict=True):
        with column:
            _widgets.notes([f"{names[number]}. Tick a row above for another."] if len(rows) > 1 else [])
            if view == "Never used":
                show_unused(f"unused-{number}", rows[number])
            else:
                show_tokens(f"{view.split()[0].lower()}-{number}", getattr(rows[number], _LISTS[view]))
