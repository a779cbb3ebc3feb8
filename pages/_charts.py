"""Plotly figures. They get bins and samples, never a value for each sequence."""

import html
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from shardlens import Preflight, ShardReport
from shardlens.commands.lengths import Distribution, bin_edges
from shardlens.commands.run_reports import MOST_EPOCHS
from shardlens.commands.stats import Frequencies
from shardlens.hosting.curves import Curve
from shardlens.wording import one_line, percent, short_names

_COLOURS = ("#1f8fb0", "#e08a1e", "#8d6cd1", "#3fa56b", "#d1588f")
_PATTERNS = ("", "/", ".", "x", "\\")
_DASHES = ("solid", "dash", "dot", "dashdot")
_SOUND = "rgba(33,160,90,.45)"
_SEVERITY = {"error": ("#dc3737", "x"), "warning": ("#d98e04", "triangle-up")}
_MOST_RANGES = 300  # of one finding; more would overlap
_THINNEST = 1 / 400  # of the map: a few pixels
_FEWEST_SLOTS = 12  # so that a lone bar doesn't fill the page
_TICKS = 10  # as many labels as fit
_MOST_SOURCES, _BAR_PIXELS, _LONGEST_NAME = 20, 26, 40  # of a mixture; the last in characters
_MOST_POINTS = 2000  # of a curve: about two for each pixel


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


def mixture(run: Preflight) -> tuple[go.Figure, int]:
    """With its height. Of many sources, it has the largest and the most repeated."""
    by_share = sorted(run.sources, key=lambda source: -source.samples)
    repeated = sorted(by_share[_MOST_SOURCES:], key=lambda source: -(source.epochs or 0))[: _MOST_SOURCES // 2]
    shown = [*by_share[:_MOST_SOURCES], *(source for source in repeated if (source.epochs or 0) > MOST_EPOCHS)]
    rows, names = list(range(len(shown))), short_names([source.path for source in shown])
    shares, epochs = [it.samples / max(run.samples, 1) for it in shown], [it.epochs or 0 for it in shown]
    bars = {"y": rows, "orientation": "h", "textposition": "outside", "cliponaxis": False, "showlegend": False}
    bars |= {"hovertext": [f"{_label(it.path)}: {it.samples:,} samples of {it.train_tokens:,} tokens" for it in shown]}
    figure = go.Figure()
    figure.add_bar(x=shares, text=[percent(share, 1) for share in shares], marker_color=_COLOURS[0], **bars)
    colours = [_SEVERITY["warning"][0] if value > MOST_EPOCHS else _COLOURS[0] for value in epochs]
    figure.add_bar(x=epochs, text=[f"{value:,.2f}" for value in epochs], marker_color=colours, xaxis="x2", **bars)
    others = f" ({len(shown)} of {len(run.sources):,} sources)" * (len(shown) < len(run.sources))
    axis = {"side": "top", "showticklabels": False, "showgrid": False, "fixedrange": True, "title_standoff": 4}
    figure.update_layout(
        xaxis={
            **axis,
            "domain": [0, 0.48],
            "title": f"share of the samples{others}",
            "range": [0, max(shares) * 1.2 or 1],
        },
        xaxis2={**axis, "domain": [0.52, 1], "title": "epochs", "range": [0, max(*epochs, 1) * 1.2], "anchor": "y"},
        bargap=0.3,
    )
    labels = [_label(name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME:]) for name in names]
    figure.update_yaxes(tickvals=rows, ticktext=labels, autorange="reversed", fixedrange=True, showgrid=False)
    return figure.update_traces(hoverinfo="text"), _BAR_PIXELS * (len(shown) + 1) + 12


def losses(curve: Curve, chosen: int) -> go.Figure:
    """A loss that is no number is marked at the top."""
    points, spikes = curve.thinned(_MOST_POINTS), curve.spikes
    hover = {"hovertemplate": "iteration %{x:,}: %{text}<extra></extra>", "unselected": {"marker": {"opacity": 1}}}
    dots = {"color": _COLOURS[0], "size": 5 if len(points) < _MOST_POINTS // 10 else 1}
    figure = go.Figure()
    for places, style in (
        (
            points,
            {"mode": "lines+markers", "marker": dots, "line": {"color": _COLOURS[0], "width": 1.5}, "name": "loss"},
        ),
        (
            spikes,
            {
                "mode": "markers",
                "marker": {"color": _SEVERITY["error"][0], "size": 11, "symbol": "diamond"},
                "name": "spike",
            },
        ),
    ):
        texts = [f"{loss:.4g}" for loss in curve.losses[places].tolist()]
        figure.add_scatter(
            x=curve.iterations[places].tolist(), y=curve.capped[places].tolist(), text=texts, **style, **hover
        )
    if chosen:
        figure.add_vline(chosen, line={"color": "#888", "dash": "dot", "width": 1})
    figure.update_layout(hovermode="closest", hoverdistance=40, dragmode="zoom", showlegend=False)
    return figure.update_xaxes(title="iteration").update_yaxes(title="loss")
