"""Plotly figures. They get bins and samples, never a value for each sequence."""

import html
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from shardlens import ShardReport
from shardlens.commands.lengths import Distribution, bin_edges
from shardlens.commands.stats import Frequencies
from shardlens.wording import one_line

_COLOURS = ("#1f8fb0", "#e08a1e", "#8d6cd1", "#3fa56b", "#d1588f")
_PATTERNS = ("", "/", ".", "x", "\\")
_DASHES = ("solid", "dash", "dot", "dashdot")
_SOUND = "rgba(33,160,90,.45)"
_SEVERITY = {"error": ("#dc3737", "x"), "warning": ("#d98e04", "triangle-up")}
_MOST_RANGES = 300  # of one finding; more would overlap
_THINNEST = 1 / 400  # of the map: a few pixels
_FEWEST_SLOTS = 12  # so that a lone bar doesn't fill the page
_TICKS = 10  # as many labels as fit


def _label(text: str) -> str:
    return html.escape(one_line(text), quote=False)  # Plotly reads some tags


def show(figure: go.Figure, height: int, **options: Any) -> Any:
    figure.update_layout(
        height=height,
        margin={"l": 0, "r": 10, "t": 10, "b": 0},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    )
    return st.plotly_chart(figure, config={"displayModeBar": False}, **options)


def health_map(shard: ShardReport) -> go.Figure:
    """Each range has a marker too, since one bad id is far thinner than a pixel."""
    end = max([shard.data_bytes, *(place.bytes[1] for found in shard.findings for place in found.ranges), 1])
    figure, bar = go.Figure(), {"orientation": "h", "width": 0.7}
    figure.add_bar(x=[shard.data_bytes], y=[0], marker_color=_SOUND, hoverinfo="skip", showlegend=False, **bar)
    marked = [found for found in shard.findings if found.ranges and found.severity in _SEVERITY]
    marked.sort(key=lambda found: found.ranges[0].bytes[0] - found.ranges[0].bytes[1])  # the widest go underneath
    for found, pattern in zip(marked, cycle(_PATTERNS[1:]), strict=False):
        (colour, symbol), places = _SEVERITY[found.severity], found.ranges[:_MOST_RANGES]
        starts, widths = [p.bytes[0] for p in places], [p.bytes[1] - p.bytes[0] for p in places]
        shared = {
            "customdata": list(map(str, starts)),
            "hovertext": [f"{found.code}: {p}" for p in places],
            "hoverinfo": "text",
        }
        hatching = {"shape": pattern, "fgcolor": "white", "bgcolor": colour, "solidity": 0.12}
        drawn = [max(width, end * _THINNEST) for width in widths]
        marker = {"color": colour, "pattern": hatching}
        figure.add_bar(base=starts, x=drawn, y=[0] * len(places), marker=marker, name=found.code, **bar, **shared)
        middles = [start + width / 2 for start, width in zip(starts, widths, strict=True)]
        figure.add_scatter(
            x=middles,
            y=[0.6] * len(places),
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 10},
            showlegend=False,
            cliponaxis=False,
            **shared,
        )
    figure.update_xaxes(range=[0, end], ticksuffix="B", tickformat="~s", fixedrange=True)
    return figure.update_yaxes(visible=False, range=[-0.4, 0.8], fixedrange=True).update_layout(
        barmode="overlay", showlegend=True
    )


def histogram(named: Sequence[tuple[str, Distribution]], unit: str, log_lengths: bool, log_counts: bool) -> go.Figure:
    edges = bin_edges([found for _, found in named], log_lengths)
    spans = [f"{low:,}" if high - low == 1 else f"{low:,} to {high - 1:,}" for low, high in pairwise(edges.tolist())]
    figure, several = go.Figure(), len(named) > 1
    for (name, found), colour, pattern in zip(named, cycle(_COLOURS), cycle(_PATTERNS), strict=False):
        figure.add_bar(
            x=list(range(len(spans))),
            y=found.histogram(edges),
            name=_label(name),
            customdata=spans,
            opacity=0.6 if several else 1,
            marker={"color": colour, "pattern": {"shape": pattern, "fillmode": "overlay"}},
            hovertemplate="%{customdata} tokens: %{y:,}<extra></extra>",
        )
    ticks = list(range(0, len(spans), max(1, len(spans) // _TICKS)))
    room = max(0, _FEWEST_SLOTS - len(spans)) / 2
    figure.update_xaxes(
        title="tokens (log scale)" if log_lengths else "tokens",
        tickvals=ticks,
        ticktext=[f"{edges[t]:,}" for t in ticks],
        range=[-0.6 - room, len(spans) - 0.4 + room],
    )
    return figure.update_yaxes(title=unit, type="log" if log_counts else "linear").update_layout(
        barmode="overlay", bargap=0.05, showlegend=several
    )


def rank_frequency(named: Sequence[tuple[str, Frequencies]]) -> go.Figure:
    figure = go.Figure()
    for (name, frequencies), colour, dash in zip(named, cycle(_COLOURS), cycle(_DASHES), strict=False):
        ranks, ids = frequencies.rank_curve()
        tokens = frequencies.listed(ids)
        labels = [f"{_label(token.text or '')} (id {token.id}): {token.count:,}" for token in tokens]
        figure.add_scatter(
            x=ranks,
            y=[token.share for token in tokens],
            name=_label(name),
            hovertext=labels,
            hoverinfo="text",
            mode="lines",
            line={"color": colour, "dash": dash},
        )
    return figure.update_xaxes(type="log", title="rank", dtick=1).update_yaxes(
        type="log", title="share of the tokens", dtick=1, exponentformat="power"
    )


def token_counts(counts: Sequence[tuple[int, int]], a: str, b: str) -> go.Figure:
    top = max((max(pair) for pair in counts), default=1)
    figure = go.Figure(
        go.Scatter(x=[0, top], y=[0, top], mode="lines", line={"color": "#888", "dash": "dot"}, name="equally many")
    )
    figure.add_scatter(
        x=[x for x, _ in counts],
        y=[y for _, y in counts],
        mode="markers",
        marker={"color": _COLOURS[0], "opacity": 0.5},
        name="a line or document",
    )
    return figure.update_xaxes(title=f"tokens under {_label(a)}").update_yaxes(title=f"tokens under {_label(b)}")
